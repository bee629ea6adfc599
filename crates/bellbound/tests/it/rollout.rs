//! `bellbound rollout`.

use serde_json::Value;

use crate::harness::Sandbox;
use crate::solve::{REGULATOR, edited, figure};

fn solved(name: &str, nodes: usize) -> Sandbox {
    let sandbox = edited(name, "", "");
    sandbox.run(&format!("solve p.toml --nodes {nodes} --out V.npz")).success();
    sandbox
}

fn rollout(sandbox: &Sandbox, options: &str) -> Value {
    sandbox.run(&format!("rollout p.toml --solution V.npz --json {options}")).json()
}

#[test]
fn the_pendulum_swings_up_and_stays() {
    let sandbox = solved("pendulum.toml", 512);
    let run = rollout(&sandbox, "--from 3,0.1 --plot run.svg");
    assert!(figure(&run, "/achieved") >= 5.0 && figure(&run, "/state/0").abs() < 0.05, "{run}");
    assert!(sandbox.read("run.svg").len() < 200_000);
    let turned = rollout(&sandbox, &format!("--from {},0.1", 3.0 - 4.0 * std::f64::consts::PI));
    assert!((figure(&turned, "/achieved") - figure(&run, "/achieved")).abs() < 1e-3);
}

#[test]
fn both_cars_reach_their_goals() {
    for (name, nodes, discount_rate, starts) in [
        ("hill.toml", 129, 0.5, ["-0.5,0", "0,0", "0.5,-2"]),
        ("dubins.toml", 41, 0.2, ["2,2,0", "-1,0,3", "-2.5,1,-1"]),
    ] {
        let sandbox = solved(name, nodes);
        for start in starts {
            let run = rollout(&sandbox, &format!("--from {start}"));
            assert_eq!((&run["end"], &run["exit"]), (&"exit".into(), &0.into()), "{run}");
            let expected = (-discount_rate * figure(&run, "/time")).exp();
            assert!((figure(&run, "/achieved") - expected).abs() < 1e-12);
            assert!(expected > figure(&run, "/predicted") - 0.02);
        }
    }
}

#[test]
fn a_closed_loop_that_fails_is_pointed_out() {
    // The car's turning circle just misses the goal, which the coarse grid cannot tell.
    let run = solved("dubins.toml", 41).run("rollout p.toml --solution V.npz --from 0.7,0,1.5");
    assert!(run.stderr.contains("far less than predicted"), "{run:?}");
}

#[test]
fn the_trajectory_is_written_as_csv() {
    let sandbox = Sandbox::new();
    let problem = "discount_rate = 1\n[[state]]\nname = 'time'\nrange = [0, 1]\nnodes = 5\n\
                   rate = 'go'\n[[action]]\nname = 'go'\nvalues = ['stay', '=1,2']\n\
                   [[exit]]\nwhen = 'time >= 1'\nreward = 0.5";
    sandbox.write("p.toml", problem);
    sandbox.run("solve p.toml --out V.npz --plot V.svg").success();
    rollout(&sandbox, "--from 0 --step 0.75 --duration 0.75 --out run.csv --plot run.svg");
    let lines = ["time_,time,go,return", "0.0,0.0,\"'=1,2\",0.0", "0.75,0.75,,0.0"];
    assert_eq!(
        sandbox.read("run.csv").replace("0.7499999999999999", "0.75"),
        lines.join("\n") + "\n"
    );
    assert_eq!(rollout(&sandbox, "--from 1 --out run.csv --plot run.svg")["achieved"], 0.5);
    std::fs::rename(sandbox.path("V.npz"), sandbox.path("V")).unwrap();
    sandbox.run("rollout p.toml --solution V --from 0 --out V").failure(2, &["also uses"]);
}

#[test]
fn noisy_runs_are_averaged_and_seeded() {
    let sandbox = Sandbox::new();
    let noisy = REGULATOR.replace("rate = \"u\"", "rate = \"u\"\ndiffusion = 0.3");
    sandbox.write("p.toml", noisy.replacen("[-1, 1]", "[-2, 2]", 1));
    sandbox.run("solve p.toml --out V.npz").success();
    let run = rollout(&sandbox, "--from 0.5 --runs 400");
    let truth = -(5_f64.sqrt() - 1.0) / 2.0 * (0.25 + 0.09);
    let error = figure(&run, "/standard_error");
    assert!((figure(&run, "/achieved") - truth).abs() < 3.0 * error && error < 0.01, "{run}");
    let achieved =
        |options| rollout(&sandbox, &format!("--from 0 --runs 5 {options}"))["achieved"].take();
    assert_eq!(achieved("--threads 1"), achieved("--threads 3"));
    assert_ne!(achieved("--seed 1"), achieved("--seed 2"));
}

#[test]
fn another_system_may_be_tried_and_may_leave_the_grid() {
    let sandbox = solved("pendulum.toml", 64);
    let achieved = |options| figure(&rollout(&sandbox, options), "/achieved");
    assert!(achieved("--from 3,0.1 --set damping=2") < achieved("--from 3,0.1") - 5.0);
    sandbox.write("p.toml", sandbox.read("p.toml").replace("range = [-8, 8]\nedge = \"wall\"", ""));
    let run = sandbox.run("rollout p.toml --solution V.npz --from 0.5,7.9");
    assert!(run.stdout.contains("left the grid"), "{run:?}");
    run.failure(1, &["left the solution's grid at time", "wider `range`"]);
    sandbox.run("rollout p.toml --solution V.npz --from 0,9").failure(2, &["w = 9 is outside"]);
    sandbox
        .run("rollout p.toml --solution V.npz --from 0,0 --duration -1")
        .failure(2, &["duration"]);
}

#[test]
fn evaluating_a_solution_from_a_log_agrees_with_rolling_it_out() {
    let sandbox = solved("pendulum.toml", 64);
    let sample = "sample pendulum --layout uniform --rows 100000 --dt 0.02 --out log.npz";
    sandbox.run(&format!("{sample} --write-problem logged.toml")).success();
    let logged = sandbox.read("logged.toml");
    let (head, _) = logged.split_once("[policy]").unwrap();
    sandbox.write("logged.toml", format!("{head}[policy]\nsolution = 'V.npz'"));
    let estimate =
        figure(&sandbox.run("evaluate logged.toml --json").json(), "/results/0/estimate");
    let run = rollout(&sandbox, "--from 3,0.1 --step 0.02 --duration 0.4");
    assert!((estimate - figure(&run, "/achieved")).abs() < 0.015, "{estimate} against {run}");
}
