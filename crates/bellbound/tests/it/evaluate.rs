//! `bellbound evaluate`.

use serde_json::Value;

use crate::harness::Sandbox;

/// A log of y = 0.5 x + 0.25 u with the reward x, for x on a lattice and u = −1, 0 and 1.
pub fn halving(sandbox: &Sandbox) {
    let mut log = String::from("x,u,reward,x_next,wanted\n");
    for (x, u) in (-64..=64).flat_map(|x| [-1.0, 0.0, 1.0].map(|u| (f64::from(x) / 64.0, u))) {
        let y: f64 = 0.5 * x + 0.25 * u;
        log += &format!("{x},{u},{x},{y},{}\n", if y > 0.1 { -1 } else { 1 });
    }
    sandbox.write("log.csv", log);
}

/// A problem on that log, with `top` as its first lines and `rest` after its action.
pub fn problem(sandbox: &Sandbox, top: &str, rest: &str) {
    let variables = "[log]\npath = 'log.csv'\n[[state]]\nname = 'x'\n[[action]]\nname = 'u'\n";
    sandbox.write("p.toml", format!("{top}\n{variables}values = [-1, 0, 1]\n{rest}"));
}

const FROM_ONE: &str = "horizon = 3\nstarts = [[1]]";
const CONSTANTS: &str = "[lipschitz]\ndynamics = 0.5\nreward = 1\n";

fn sandbox(top: &str, rest: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    halving(&sandbox);
    problem(&sandbox, top, rest);
    sandbox
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
fn assert_holds(result: &Value, truth: f64, widest: f64) {
    let (lower, upper) = (number(&result["lower"]), number(&result["upper"]));
    assert!(lower <= truth && truth <= upper && upper - lower < widest, "{truth} and {result}");
}

#[test]
fn every_kind_of_policy_is_compared_at_one_bandwidth() {
    let policies = "[[policy]]\nname = 'fixed'\nsequence = [1, -1, 0]\n\
        [[policy]]\nname = 'switching'\nfeedback = ['if(x > 0.1, -1, 1)']\n\
        [[policy]]\nname = 'logged'\ncolumns = ['wanted']\n";
    let sandbox = sandbox(FROM_ONE, &format!("{policies}{CONSTANTS}[kernel]\nbandwidth = 0.01"));
    let report = sandbox.run("evaluate p.toml --json --work 0.01").json();
    let results = report["results"].as_array().unwrap();
    for (result, truth) in results.iter().zip([1.0 + 0.75 + 0.125, 1.125, 1.125]) {
        assert!((number(&result["estimate"]) - truth).abs() < 1e-12, "{result}");
        match result["policy"].as_str().unwrap() {
            "logged" => assert!(result["lower"].is_null() && result["upper"].is_null()),
            _ => assert_holds(result, truth, 0.01),
        }
    }
    assert_eq!((results.len(), number(&report["bandwidth"])), (3, 0.01));
    let text = sandbox.run("evaluate p.toml --work 0.01").success();
    assert!(text.contains("`columns` give the policy's actions at logged states only"), "{text}");
}

#[test]
fn a_saved_solution_is_evaluated_and_bounded() {
    let model = "discount_rate = 1\nreward = '-abs(x)'\n[[state]]\nname = 'x'\nrange = [-1, 1]\nnodes = 201\n\
        rate = 'u'\n[[action]]\nname = 'u'\nvalues = [-1, 0, 1]";
    let rest = format!("[policy]\nsolution = 'V.npz'\n{CONSTANTS}policy = 0");
    let sandbox = sandbox(FROM_ONE, &rest);
    sandbox.write("model.toml", model);
    sandbox.run("solve model.toml --out V.npz").success();
    let report = sandbox.run("evaluate p.toml --json --work 0.01").json();
    assert_holds(&report["results"][0], 1.0 + 0.25 - 0.125, 0.01);
}

#[test]
fn several_starts_have_a_mean_and_a_discount_applies() {
    let sandbox =
        sandbox("horizon = 2\ndiscount = 0.5", &format!("[policy]\nfeedback = [0]\n{CONSTANTS}"));
    sandbox.write("starts.csv", "x\n0.5\n0.25\n");
    let report = sandbox.run("evaluate p.toml --starts starts.csv --json --work 0.01").json();
    assert_holds(&report["results"][1], 0.25 * 1.25, 0.01);
    assert_holds(&report["policies"][0]["mean"], 0.375 * 1.25, 0.01);
    assert_eq!(report["policies"][0]["sensitivity"].as_array().unwrap().len(), 2);
    assert!(
        sandbox.run("evaluate p.toml --starts starts.csv").success().contains("mean of 2 starts")
    );
}

#[test]
fn an_exit_ends_the_return_and_forbids_an_interval_even_if_no_row_enters_it() {
    let rest = |when| {
        format!(
            "[policy]\nfeedback = [0]\n{CONSTANTS}[kernel]\nbandwidth = 0.01\n[[exit]]\nwhen = '{when}'\nreward = 10"
        )
    };
    let sandbox = sandbox("horizon = 9\nstarts = [[0], [1]]", &rest("abs(x) < 0.3"));
    let report = sandbox.run("evaluate p.toml --json").json();
    assert_eq!(number(&report["results"][0]["estimate"]), 10.0);
    assert!((number(&report["results"][1]["estimate"]) - 11.5).abs() < 1e-12);
    problem(&sandbox, FROM_ONE, &rest("x > 0.2001 and x < 0.2002"));
    let report = sandbox.run("evaluate p.toml --json").json();
    assert!(report["results"][0]["lower"].is_null());
    assert!(report["policies"][0]["why_no_interval"].as_str().unwrap().contains("exit"));
}

#[test]
fn a_reward_formula_inherits_the_noise_of_the_states() {
    // The one row was logged 0.1 too high, so the true reward at 0.4 is 0.4 and not 0.5.
    let rest = format!("[policy]\nfeedback = [0]\n{CONSTANTS}[noise]\nstate = 0.1");
    let sandbox = sandbox("horizon = 1\nstarts = [[0.4]]\nreward = '2 * x / 2'", &rest);
    sandbox.write("log.csv", "x,u,x_next\n0.5,0,0.2\n");
    let report = sandbox.run("evaluate p.toml --json").json();
    assert_holds(&report["results"][0], 0.4, 0.61);
    assert!(number(&report["policies"][0]["noise"]["reward"]) >= 0.1);
}

#[test]
fn a_policy_sees_an_angle_within_its_range_however_it_was_logged() {
    let sandbox = Sandbox::new();
    let text = "horizon = 2\nstarts = [[4.5]]\n[log]\npath = 'log.csv'\n[[state]]\nname = 'a'\nrange = [0, 4]\n\
        edge = 'periodic'\n[[action]]\nname = 'u'\n[policy]\nfeedback = ['a']\n[kernel]\nbandwidth = 0.1";
    sandbox.write("p.toml", text);
    sandbox.write("log.csv", "a,u,reward,a_next\n8.5,0.5,1,9\n1,1,2,1\n");
    let report = sandbox.run("evaluate p.toml --json").json();
    assert!((number(&report["results"][0]["estimate"]) - 3.0).abs() < 1e-12);
}

#[test]
fn a_start_far_from_the_data_is_an_error_or_else_a_warning() {
    let far = "horizon = 2\nstarts = [[3]]";
    let sandbox = sandbox(far, "[policy]\nfeedback = [0]\n[kernel]\nbandwidth = 0.1");
    let phrases = ["stage 0", "x = 3", "u = 0", "the nearest is 2 away", "100% of the weight"];
    sandbox.run("evaluate p.toml").failure(1, &phrases);
    problem(&sandbox, far, "[policy]\nfeedback = [0]");
    let run = sandbox.run("evaluate p.toml");
    assert!(run.stderr.contains("far from the data"), "{}", run.stderr);
    assert!(run.success().contains("widened from the cross-validated"));
}

#[test]
fn false_promises_are_refused_at_their_line() {
    let sandbox =
        sandbox(FROM_ONE, "[policy]\nfeedback = [0]\n[lipschitz]\ndynamics = 0.4\nreward = 1");
    let phrases =
        ["log.csv line", "contradict `dynamics = 0.4`", "would fit is `dynamics = 0.", "p.toml:13"];
    let message = sandbox.run("evaluate p.toml").failure(2, &phrases);
    let least = message.split("would fit is `").nth(1).unwrap().split('`').next().unwrap();
    problem(
        &sandbox,
        FROM_ONE,
        &format!("[policy]\nfeedback = [0]\n[lipschitz]\n{least}\nreward = 1"),
    );
    sandbox.run("evaluate p.toml --work 0.01").success();

    let text = sandbox
        .read("p.toml")
        .replace("name = 'x'", "name = 'x'\nrange = [0, 1]\ninvariant = true");
    sandbox.write("p.toml", text);
    sandbox.run("evaluate p.toml").failure(2, &["`x` reaches -1 at log.csv line 2", "invariant"]);
}

#[test]
fn the_plot_shows_the_tube_and_never_replaces_an_input() {
    let sandbox =
        sandbox(FROM_ONE, &format!("[policy]\nname = '<b>'\nfeedback = [0]\n{CONSTANTS}"));
    sandbox.run("evaluate p.toml --plot tube.svg --work 0.01").success();
    let picture = sandbox.read("tube.svg");
    for part in ["Reachable tube", "Guaranteed interval", "<polygon", "&lt;b&gt;"] {
        assert!(picture.contains(part), "no {part}");
    }
    sandbox.write("log", sandbox.read("log.csv"));
    sandbox.run("evaluate p.toml --log log --plot log").failure(2, &["also uses that file"]);
}

/// The first result of a one-action problem with these `top` lines, `state` keys and `rest`.
fn evaluate_log(log: &str, top: &str, state: &str, rest: &str) -> crate::harness::Run {
    let sandbox = Sandbox::new();
    sandbox.write("log.csv", log);
    let variables =
        format!("[[state]]\nname = 'x'\n{state}\n[[action]]\nname = 'u'\nvalues = [0, 1]");
    sandbox.write("p.toml", format!("{top}\nlog.path = 'log.csv'\n{variables}\n{rest}"));
    sandbox.run("evaluate p.toml --json")
}

const HOLD: &str = "[policy]\nfeedback = [0]\n[kernel]\nbandwidth = 0.1\n";

#[test]
fn a_reward_formula_sees_an_angle_within_its_range() {
    let top = "horizon = 1\nstarts = [[-0.25]]\nreward = 'x + 10*x_next'";
    let run =
        evaluate_log("x,u,x_next\n3.75,0,4.5\n", top, "range = [-1, 1]\nedge = 'periodic'", HOLD);
    assert_eq!(run.json()["results"][0]["estimate"], 4.75);
}

#[test]
fn noise_is_carried_through_the_columns_of_a_reward_formula() {
    // The system is y = x/2 at a cost of x, and each reading is off by its whole allowance.
    for (reward, slope, noise, row, truth) in [
        ("-10*cost", 10.0, "reward", "0.5,0,0.25,0.51", -5.0),
        ("10*x_next", 5.0, "state", "0.5,0,0.26,0.5", 2.5),
        ("x_next - x/2", 0.0, "state", "0.49,0,0.26,0.5", 0.0),
    ] {
        let top = format!("horizon = 1\nstarts = [[0.5]]\nreward = '{reward}'");
        let rest =
            format!("{HOLD}[lipschitz]\ndynamics = 0.5\nreward = {slope}\n[noise]\n{noise} = 0.01");
        let report = evaluate_log(&format!("x,u,x_next,cost\n{row}\n"), &top, "", &rest).json();
        assert_holds(&report["results"][0], truth, 0.31);
    }
}

#[test]
fn every_kind_of_rounding_is_allowed_for() {
    let stored: [fn(f64) -> String; 3] = [
        |x| format!("{x:.3}"),
        |x| format!("{:.14e}", f64::from(x as f32)),
        |x| half::f16::from_f64(x).to_f64().to_string(),
    ];
    for store in stored {
        let row = |x: f64| format!("{},0,{},{}\n", store(x), store(0.2 * x), store(0.3 * x));
        let rows: String = (1..200).map(|k| row(f64::from(k) * 0.004_9)).collect();
        let rest = format!("{HOLD}[lipschitz]\ndynamics = 0.3\nreward = 0.2");
        let run = evaluate_log(
            &format!("x,u,r,x_next\n{rows}"),
            "horizon = 1\nstarts = [[0.637]]",
            "",
            &rest,
        );
        assert_holds(&run.json()["results"][0], 0.1274, 0.003);
    }
    let (log, rest) = ("x,u,r,x_next\n0,0,20.703125,0\n", "[lipschitz]\ndynamics = 1\nreward = 1");
    let run = evaluate_log(log, "horizon = 1\nstarts = [[0]]", "", &format!("{HOLD}{rest}"));
    assert_holds(&run.json()["results"][0], 20.7, 0.03);
}

#[test]
fn a_long_last_step_earns_its_exit_and_a_placeholder_does_not() {
    for (end, estimate) in [(1.0, 12.0), (999.0, 2.0)] {
        let log = format!("x,u,r,x_next,terminal\n0,0,1,0.2,0\n0.2,0,1,{end},1\n");
        let rest = format!("{HOLD}[[exit]]\nwhen = 'x >= 1'\nreward = 10");
        let report = evaluate_log(&log, "horizon = 5\nstarts = [[0]]", "", &rest).json();
        assert_eq!(report["results"][0]["estimate"], estimate);
    }
}

#[test]
fn columns_that_give_two_actions_for_one_state_are_refused() {
    let log = "x,u,x_next,r,chosen\n0,0,1,0,0\n0,0,1,0,1\n";
    let run =
        evaluate_log(log, "horizon = 2\nstarts = [[0]]", "", "[policy]\ncolumns = ['chosen']");
    run.failure(2, &["line 2", "line 3", "deterministic"]);
}
