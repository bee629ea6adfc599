//! One query of a solution at a random state, and one rollout.

use std::hint::black_box;

use criterion::Criterion;
use hjb_fd::{Actions, Grid, Rollout, Scheme, Solution};
use sim::{CartPole, ContinuousBenchmark, Pendulum};

fn solve(system: &dyn ContinuousBenchmark, nodes: usize) -> Result<Solution, hjb_fd::Error> {
    let facts = system.facts()?;
    let grid = Grid::new(facts.axes().into_iter().map(|axis| (axis, nodes)))?;
    Scheme::new(grid, Actions::of(&facts.action.values())?, facts.discount_rate)?.solve(system)
}

/// States scattered over the whole grid, so that the cache helps no more than it would in use.
fn scattered(grid: &Grid) -> Vec<f64> {
    let coordinate = |point: u32, axis: usize| {
        let share = (f64::from(point) * [2.0_f64, 3.0, 5.0, 7.0][axis].sqrt()).fract();
        grid.axes()[axis].low * (1.0 - share) + grid.axes()[axis].high * share
    };
    (0..1 << 18)
        .flat_map(|point| (0..grid.dimension()).map(move |i| coordinate(point, i)))
        .collect()
}

fn main() -> Result<(), hjb_fd::Error> {
    let mut criterion = Criterion::default().configure_from_args();
    let pendulum = Pendulum::default();
    let (flat, deep) = (solve(&pendulum, 1024)?, solve(&CartPole::default(), 32)?);
    for (name, solution) in [("2-D", &flat), ("4-D", &deep)] {
        let states = scattered(solution.grid());
        let mut states = states.chunks(solution.grid().dimension()).cycle();
        let mut next = || black_box(states.next().unwrap_or_default());
        criterion.bench_function(&format!("value {name}"), |b| b.iter(|| solution.value(next())));
        criterion.bench_function(&format!("action {name}"), |b| b.iter(|| solution.action(next())));
    }
    let rollout = Rollout::new(&flat).with_step(1e-3).with_duration(10.0);
    criterion.bench_function("rollout of 10,000 steps", |b| {
        b.iter(|| rollout.run(&pendulum, &[3.0, 0.1]));
    });
    criterion.final_summary();
    Ok(())
}
