//! Solving and learning on a grid, model construction included.

use std::path::Path;

use bellbound::grid;
use bellbound::problem::Problem;
use criterion::{Criterion, SamplingMode};
use hjb_fd::{ContinuousSystem, Learner};
use sim::{CarOnHill, CartPole, ContinuousBenchmark, DubinsCar, Pendulum, Sampler, Whirl};

fn load(path: &str) -> Problem {
    Problem::load(&Path::new(env!("CARGO_MANIFEST_DIR")).join(path), &[]).unwrap()
}

/// The workloads that peers are compared on, from formulas and from the same model in Rust.
fn usual(criterion: &mut Criterion) {
    let noisy = Pendulum { noise: 0.5, ..Pendulum::default() };
    let workloads: [(&str, usize, &dyn ContinuousBenchmark); 6] = [
        ("pendulum", 1024, &Pendulum::default()),
        ("pendulum", 32, &Pendulum::default()),
        ("hill", 1025, &CarOnHill::default()),
        ("dubins", 101, &DubinsCar::default()),
        ("cartpole", 32, &CartPole::default()),
        ("diffusion", 512, &noisy),
    ];
    let mut group = criterion.benchmark_group("solve");
    group.sampling_mode(SamplingMode::Flat);
    for (name, nodes, rust) in workloads {
        let problem = load(&format!("../fixtures/problems/{name}.toml"));
        let scheme = grid::scheme(&problem, &[nodes], None).unwrap();
        let formulas = problem.system().unwrap();
        for (written, system) in [("formulas", &formulas as &dyn ContinuousSystem), ("rust", rust)]
        {
            group.bench_function(format!("{name}-{nodes}/{written}"), |bencher| {
                bencher.iter(|| scheme.solve(system).unwrap());
            });
        }
    }
}

/// Problems that are unlike those.
fn unusual(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("unusual");
    group.sampling_mode(SamplingMode::Flat);
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("problems");
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    paths.sort();
    for path in paths {
        let problem = Problem::load(&path, &[]).unwrap();
        let (scheme, system) =
            (grid::scheme(&problem, &[], None).unwrap(), problem.system().unwrap());
        group.bench_function(path.file_stem().unwrap().to_string_lossy(), |bencher| {
            bencher.iter(|| scheme.solve(&system).unwrap());
        });
    }
}

fn learning(criterion: &mut Criterion) {
    let workloads: [(&str, usize, usize, &dyn ContinuousBenchmark); 4] = [
        ("whirl", 37, 1_500_000, &Whirl::default()),
        ("pendulum", 64, 20_000, &Pendulum::default()),
        ("pendulum", 512, 5_000_000, &Pendulum::default()),
        ("cartpole", 20, 1_000_000, &CartPole::default()),
    ];
    let mut group = criterion.benchmark_group("learn");
    group.sampling_mode(SamplingMode::Flat);
    for (name, nodes, rows, system) in workloads {
        let problem = load(&format!("../fixtures/problems/{name}.toml"));
        let learner = Learner::new(grid::scheme(&problem, &[nodes], None).unwrap())
            .with_reward(|state, action| system.reward(state, action))
            .with_exit(|state| system.exit(state).map(|exit| exit.reward));
        group.bench_function(format!("{name}-{nodes}/{rows}-rows"), |bencher| {
            let log = Sampler::new(0).trajectories(system, rows).unwrap();
            bencher.iter(|| learner.learn(&log).unwrap());
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    usual(&mut criterion);
    unusual(&mut criterion);
    learning(&mut criterion);
    criterion.final_summary();
}
