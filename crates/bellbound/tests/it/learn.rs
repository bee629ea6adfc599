//! `bellbound learn`.

use std::fmt::Write;

use serde_json::Value;

use crate::harness::Sandbox;

fn value_at(report: &Value) -> f64 {
    report["at"][0]["value"].as_f64().unwrap()
}

#[test]
fn the_whirl_is_learned_as_it_is_solved() {
    let sandbox = Sandbox::new();
    sandbox.problem("whirl.toml");
    sandbox.run("sample whirl --rows 150000 --out whirl.csv").success();
    let learned = sandbox.run("learn whirl.toml --at 0.2,0 --json --out V.npz --plot V.svg").json();
    let solved = sandbox.run("solve whirl.toml --at 0.2,0 --json").json();
    assert!((value_at(&learned) - value_at(&solved)).abs() < 1e-3);
    assert_eq!(learned["coverage"], 1.0);
    assert!(sandbox.read("V.svg").contains("actions seen"));
    let run = sandbox.run("rollout whirl.toml --solution V.npz --from 0.2,0 --json").json();
    assert!((run["achieved"].as_f64().unwrap() - 0.5_f64.powf(0.8)).abs() < 0.01);
}

#[test]
fn a_thin_log_is_told_what_it_would_support() {
    let sandbox = Sandbox::new();
    sandbox.problem("whirl.toml");
    sandbox.run("sample whirl --rows 3000 --out whirl.csv").success();
    let warning = sandbox.run("learn whirl.toml --nodes 100").failure(0, &["too thin"]);
    let nodes = warning.split("--nodes ").nth(1).unwrap().trim();
    let report = sandbox.run(&format!("learn whirl.toml --nodes {nodes} --json")).json();
    assert_eq!(report["too_thin"], false);
    assert!(report["unseen"]["max"].as_f64().unwrap() > 0.0);
}

/// Walks at unit speed, with uneven steps, that cost 1 a second and end at x = 1 for 3.
fn walks(per_step: bool) -> String {
    let mut log = "run,t,x,u,r,done\n".to_owned();
    for (run, way) in [1.0, -1.0].into_iter().enumerate() {
        let (mut time, mut x) = (0.0, 0.5 - way / 2.0);
        for row in 0..=200 {
            let (step, done) = ([0.003, 0.007][row % 2], row == 200 && way > 0.0);
            let reward = if per_step { -step } else { -1.0 };
            let reward = if done { 3.0 / if per_step { 1.0 } else { 0.005 } } else { reward };
            writeln!(log, "{run},{time},{x},{way},{reward},{done}").unwrap();
            (time, x) = (time + step, x + way * step);
        }
    }
    log
}

const WALK: &str = r#"
discount_rate = 1
log = { path = "walk.csv", time = "t", episode = "run", terminal = "done" }
state = [{ name = "x", range = [0, 1], edge = ["wall", "exit"], nodes = 101 }]
action = [{ name = "u", values = [-1, 1] }]
"#;

#[test]
fn rewards_and_exits_may_come_from_the_log() {
    let sandbox = Sandbox::new();
    let exact = 4.0 * (-0.5_f64).exp() - 1.0;
    let exit = "exit = [{ when = 'edge', reward = 3 }]";
    for (per_step, settings) in [
        (true, "reward_per = 'step'".to_owned()),
        (false, format!("reward_per = 'time'\n{exit}")),
        (false, format!("reward = -1\n{exit}")),
    ] {
        sandbox.write("walk.csv", walks(per_step));
        sandbox.write("walk.toml", format!("{settings}{WALK}"));
        let value = value_at(&sandbox.run("learn walk.toml --at 0.5 --json").json());
        assert!((value - exact).abs() < 0.01, "{settings}: {value}");
    }
    sandbox.write("walk.toml", WALK);
    sandbox.run("learn walk.toml").failure(2, &["reward_per"]);
}

#[test]
fn a_log_that_misses_the_grid_has_no_answer() {
    let sandbox = Sandbox::new();
    sandbox.write("walk.csv", walks(true));
    sandbox.write("walk.toml", format!("reward = 1{}", WALK.replace("[0, 1]", "[5, 6]")));
    sandbox.run("learn walk.toml").failure(1, &["none of the log's 400 steps", "ranges"]);
    sandbox.run("learn walk.toml --durations 2,1").failure(2, &["durations"]);
    sandbox.run("learn walk.toml --out walk.csv").failure(2, &["walk.csv"]);
}

/// Runs of x' = u − x, a row every 0.2 with the rate −x² read at the row. The last is `done`.
fn drifts(rows: impl Fn(usize) -> usize) -> String {
    let mut log = "run,t,x,u,r,done\n".to_owned();
    for run in 0..300 {
        let mut x = 2.0 * (run as f64 * 0.618).fract() - 1.0;
        for row in 0..rows(run) {
            let u = if (run * 31 + row * row * 7) % 5 < 2 { 1.0 } else { -1.0 };
            let (time, done) = (0.2 * row as f64, row + 1 == rows(run));
            writeln!(log, "{run},{time},{x},{u},{},{done}", -x * x).unwrap();
            x = u + (x - u) * (-0.2_f64).exp();
        }
    }
    log
}

fn drift_problem(top: &str, marks: &str) -> String {
    let state = "state = [{ name = 'x', range = [-1, 1], nodes = 21, rate = 'u - x' }]";
    let action = "action = [{ name = 'u', values = [-1, 1] }]";
    format!("{top}\n{state}\n{action}\n[log]\npath = 'log.csv'\nepisode = 'run'\n{marks}")
}

#[test]
fn a_rate_belongs_to_the_state_of_its_row() {
    let sandbox = Sandbox::new();
    sandbox.write("log.csv", drifts(|_| 10));
    let learn = |reward: &str| {
        let top = format!("discount_rate = 1\n{reward}");
        sandbox.write("p.toml", drift_problem(&top, "truncated = 'done'"));
        value_at(&sandbox.run("learn p.toml --at 0.7 --json").json())
    };
    assert!((learn("reward_per = 'time'") - learn("reward = '-x^2'")).abs() < 0.005);
}

#[test]
fn the_ends_of_recordings_do_not_pass_for_exits() {
    let sandbox = Sandbox::new();
    sandbox.write("log.csv", drifts(|run| 20 + run % 37));
    sandbox.write("p.toml", drift_problem("discount_rate = 1\nreward = '-x^2'", ""));
    sandbox.run("learn p.toml").failure(2, &["300 terminal rows cannot be exits", "truncated"]);
}

#[test]
fn one_column_may_mark_both_time_limits_and_ends() {
    let sandbox = Sandbox::new();
    sandbox.write("log.csv", drifts(|run| if run % 3 == 0 { 5 } else { 10 }));
    sandbox.write("p.toml", drift_problem("", "terminal = 'done'\ntruncated = 'done'"));
    assert!(sandbox.run("check p.toml").success().contains("100 terminal"));
}

#[test]
fn the_logs_time_step_converts_a_discount_in_every_command() {
    let sandbox = Sandbox::new();
    sandbox.write("log.csv", drifts(|_| 3));
    let mut results = Vec::new();
    for discount in ["discount_rate = 3", "discount = 'exp(-0.6)'"] {
        let top = format!("{discount}\nreward = '-x^2'");
        sandbox.write("p.toml", drift_problem(&top, "truncated = 'done'"));
        let solved = value_at(&sandbox.run("solve p.toml --at 0.7 --out V.npz --json").json());
        let run = sandbox.run("rollout p.toml --solution V.npz --from 0.7 --json").json();
        results.push([solved, run["achieved"].as_f64().unwrap()]);
    }
    assert!(results[0].iter().zip(results[1]).all(|(a, b)| (a - b).abs() < 1e-6));
}

#[test]
fn an_exit_that_earlier_ones_hide_is_no_error() {
    let sandbox = Sandbox::new();
    sandbox.problem("whirl.toml");
    sandbox.write("p.toml", sandbox.read("whirl.toml") + "[[exit]]\nwhen = 'edge'\nreward = -1\n");
    assert_eq!(sandbox.run("solve p.toml --json").json()["value"]["max"], 1.0);
}
