//! `bellbound check`.

use crate::evaluate::{halving, problem};
use crate::harness::Sandbox;

#[test]
fn it_finds_the_constants_of_a_linear_system_and_labels_them_as_lower_limits() {
    let sandbox = Sandbox::new();
    halving(&sandbox);
    problem(&sandbox, "horizon = 3\nstarts = [[1]]", "[policy]\nfeedback = [0]");
    let report = sandbox.run("check p.toml --json").json();
    for (function, slope) in [("dynamics", 0.5), ("step", 0.5), ("reward", 1.0)] {
        let least = report["lower_limits"][0][function]["single"]["value"].as_f64().unwrap();
        assert!((slope - 1e-4..=slope).contains(&least), "{function}: {least}");
    }
    assert_eq!(report["coverage"][0]["covered"], true);
    assert!(sandbox.run("check p.toml").success().contains("They are not safe values"));
}

#[test]
fn it_reports_a_gap_and_then_fails_on_a_contradiction() {
    let sandbox = Sandbox::new();
    halving(&sandbox);
    let rest = "[policy]\nfeedback = [0]\n[kernel]\nbandwidth = 0.1\n[lipschitz]\ndynamics = 0.5\nreward = 0.5";
    problem(&sandbox, "horizon = 3\nstarts = [[2]]", rest);
    let run = sandbox.run("check p.toml");
    assert!(
        run.stdout.contains("not covered") && run.stdout.contains("the nearest is 1 away"),
        "{run:?}"
    );
    run.failure(2, &["contradict `reward = 0.5`"]);
}

#[test]
fn a_measured_log_needs_no_reward_or_policy_and_its_noise_shows() {
    let sandbox = Sandbox::new();
    sandbox.write("log.csv", "x,u\n1,0\n1.2,0\n1,0\n1.4,0\n");
    problem(&sandbox, "", "");
    let text = sandbox.run("check p.toml").success();
    for phrase in ["none fits", "log.csv line 2 and log.csv line 4 share a state", "end 0.2 apart"]
    {
        assert!(text.contains(phrase), "no `{phrase}` in:\n{text}");
    }
}
