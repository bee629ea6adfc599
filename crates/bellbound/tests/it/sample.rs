//! `bellbound sample`, and the problem files that it writes.

use std::fs::File;

use bellbound::builtin::{Builtin, SYSTEMS, System};
use bellbound::problem::Problem;
use control_core::ContinuousSystem;
use ndarray::{Array1, Array2};
use ndarray_npy::NpzReader;
use sim::{DampedPendulum, Sampler};

use crate::harness::Sandbox;

fn numbers(csv: &str) -> Vec<Vec<f64>> {
    let row = |line: &str| line.split(',').map(|cell| cell.parse().unwrap()).collect();
    csv.lines().skip(1).map(row).collect()
}

#[test]
fn both_formats_hold_the_librarys_log_exactly() {
    let sandbox = Sandbox::new();
    let log = Sampler::new(4).uniform(&DampedPendulum::default(), 6000).unwrap();
    let said = sandbox.run("sample damped --rows 6000 --seed 4 --out d.csv --threads 3").success();
    assert_eq!(said, "log  d.csv: 6,000 rows of th, w, u, r, th_next, w_next\n");
    let rows = numbers(&sandbox.read("d.csv"));
    assert_eq!(rows.len(), 6000);
    for (i, row) in rows.iter().enumerate() {
        let (x, y) = (log.states(), log.next_states());
        let (u, r) = (log.actions()[[i, 0]], log.rewards()[i]);
        assert_eq!(row, &[x[[i, 0]], x[[i, 1]], u, r, y[[i, 0]], y[[i, 1]]]);
    }
    let piped = sandbox.run("sample damped --rows 6000 --seed 4 --out - --threads 1").success();
    assert_eq!(piped, sandbox.read("d.csv"));

    sandbox.run("sample damped --rows 6000 --seed 4 --out d.npz").success();
    let mut archive = NpzReader::new(File::open(sandbox.path("d.npz")).unwrap()).unwrap();
    let next: Array2<f64> = archive.by_name("next_observations").unwrap();
    let rewards: Array1<f64> = archive.by_name("rewards").unwrap();
    assert!(next == log.next_states() && rewards == log.rewards());
}

#[test]
fn each_written_problem_states_the_equations_of_its_system() {
    let sandbox = Sandbox::new();
    for (name, _) in SYSTEMS {
        sandbox
            .run(&format!("sample {name} --rows 99 --out l.csv --write-problem p.toml"))
            .success();
        let problem = Problem::load(&sandbox.path("p.toml"), &[]).unwrap();
        let System::Continuous(system, _) = Builtin::new(name, &[]).unwrap().system else {
            continue;
        };
        let (written, facts) = (problem.system().unwrap(), system.facts().unwrap());
        assert_eq!(problem.axes().unwrap(), facts.axes(), "{name}");
        assert_eq!(problem.action_table().unwrap().column(0).to_vec(), facts.action.values());
        for row in numbers(&sandbox.read("l.csv")) {
            let (state, action) = row[2..row.len() - 1].split_at(facts.states.len());
            let all = |system: &dyn ContinuousSystem| {
                let (mut rate, mut diffusion) = (state.to_vec(), state.to_vec());
                system.rate(state, action, &mut rate);
                system.diffusion(state, action, &mut diffusion);
                let exit = system.exit(state).map_or(99.0, |exit| exit.reward);
                [rate, diffusion, vec![system.reward(state, action), exit]].concat()
            };
            let same = all(&written).iter().zip(all(&*system)).all(|(a, b)| (a - b).abs() < 1e-9);
            assert!(same, "{name} at {row:?}");
        }
    }
}

#[test]
fn each_written_problem_is_evaluated_to_an_interval_that_holds_its_stated_return() {
    let sandbox = Sandbox::new();
    for options in [
        "contracting --set dimension=1",
        "expanding --finite-actions",
        "sine --bounded-noise 0.001 --layout episodes",
        "damped-step",
        "counterexample-closed --layout lattice",
    ] {
        let files = "--rows 2000 --out l.npz --write-problem p.toml";
        sandbox.run(&format!("sample {options} {files}")).success();
        let text = sandbox.read("p.toml");
        let stated = text.lines().find_map(|line| line.strip_prefix("# The true return is "));
        let truth: f64 = stated.unwrap().trim_end_matches('.').parse().unwrap();
        let report = sandbox.run("evaluate p.toml --work 0.01 --json").json();
        let [lower, upper] =
            ["lower", "upper"].map(|end| report["results"][0][end].as_f64().unwrap());
        assert!((lower - 1e-4..upper + 1e-4).contains(&truth), "{options}: {lower} to {upper}");
    }
}

#[test]
fn logs_fit_the_problem_files_of_their_names() {
    let sandbox = Sandbox::new();
    for (name, command) in [
        ("damped", "check"),
        ("damped-step", "check"),
        ("whirl", "learn --nodes 9"),
        ("pendulum", "learn --nodes 9"),
    ] {
        sandbox.problem(&format!("{name}.toml"));
        for log in ["l.csv", "l.npz"] {
            sandbox.run(&format!("sample {name} --rows 3000 --out {log}")).success();
            sandbox.run(&format!("{command} {name}.toml --log {log}")).success();
        }
    }
}

#[test]
fn parameters_and_options_shape_the_log() {
    let sandbox = Sandbox::new();
    let run = |options: &str| sandbox.run(&format!("sample {options} --out l.csv --json")).json();
    let wide = run("expanding --set dimension=3 --set gain=2 --layout lattice --rows 300");
    assert_eq!((&wide["rows"], &wide["columns"][2]), (&256.into(), &"x3".into()));

    run("corridor --rows 50 --dt 0.001 --episode-rows 5 --hold 4");
    for episode in numbers(&sandbox.read("l.csv")).chunks(5) {
        let (first, last) = (&episode[0], &episode[4]);
        assert!(first[0] == last[0] && (last[1] - 0.004).abs() < 1e-15);
        assert!((last[2] - first[2] - 0.004 * first[3]).abs() < 1e-12);
    }

    let first_states = |noise: &str| {
        run(&format!("sine --rows 2000 {noise}"));
        Array1::from_iter(numbers(&sandbox.read("l.csv")).iter().map(|row| row[0]))
    };
    let clean = first_states("");
    assert!(((first_states("--noise 0.1") - &clean).std(0.0) - 0.1).abs() < 0.005);
    let most = (first_states("--bounded-noise 0.1") - &clean).fold(0.0, |m, e| e.abs().max(m));
    assert!((0.099..=0.1).contains(&most));
}

#[test]
fn a_bad_request_is_refused_with_its_cure_and_writes_nothing() {
    let sandbox = Sandbox::new();
    for (arguments, phrase) in [
        ("pendulm --out l.csv", "did you mean `pendulum`?"),
        ("rocket --out l.csv", "`whirl`, `double-integrator`"),
        ("--out l.csv", "the choices are `contracting`"),
        ("whirl", "--out whirl.csv"),
        ("whirl --out l.xlsx", ".csv or .npz"),
        ("whirl --out l.csv --write-problem ./l.csv", ".toml file"),
        ("whirl --out l.csv --set swirls=1", "did you mean `swirl`?"),
        ("whirl --out l.csv --set headings=2.5", "a whole number"),
        ("whirl --out l.csv --set swirl=inf", "a finite number"),
        ("whirl --out l.csv --noise -1", "0 or more"),
        ("whirl --out l.csv --rows 99999999999", "from 1 to"),
        ("sine --out l.csv --dt 1", "discrete time"),
        ("sine --out l.csv --hold 2", "--layout episodes"),
        ("sine --out l.csv --layout lattice --rows 3", "raise --rows"),
    ] {
        sandbox.run(&format!("sample {arguments}")).failure(2, &[phrase]);
    }
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 0);
    assert_eq!(sandbox.run("sample --list").success().lines().count(), 1 + SYSTEMS.len());
}
