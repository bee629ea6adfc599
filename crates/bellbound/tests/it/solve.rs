//! `bellbound solve`.

use std::fs;

use serde_json::Value;

use crate::harness::{Sandbox, fixture};

/// Under u = −k x its value is −x² (1 + k²) / (1 + 2k), and the best k is 0.618.
pub const REGULATOR: &str = r#"discount_rate = 1
reward = "-x^2 - u^2"
[[state]]
name = "x"
range = [-1, 1]
nodes = 201
rate = "u"
[[action]]
name = "u"
range = [-1, 1]
levels = 41
"#;

/// A folder with `p.toml`: a fixture, with one piece of its text replaced.
pub fn edited(name: &str, from: &str, to: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.problem(name);
    assert!(sandbox.read(name).contains(from));
    sandbox.write("p.toml", sandbox.read(name).replacen(from, to, 1));
    sandbox
}

/// The number at a JSON pointer.
#[track_caller]
pub fn figure(report: &Value, pointer: &str) -> f64 {
    report.pointer(pointer).and_then(Value::as_f64).unwrap()
}

/// Checks each reference case whose number of nodes is `wanted`, and returns how many there were.
fn check_references(wanted: impl Fn(usize) -> bool) -> usize {
    let reference = fs::read_to_string(fixture("reference/grid_control.json")).unwrap();
    let reference: Value = serde_json::from_str(&reference).unwrap();
    let items = |list: &Value| list.as_array().unwrap().clone();
    let mut cases = items(&reference["cases"]);
    cases.retain(|case| {
        wanted(figure(case, "/size").powi(items(&case["axes"]).len() as i32) as usize)
    });
    for case in &cases {
        let (sandbox, name) = (Sandbox::new(), case["workload"].as_str().unwrap());
        sandbox.problem(&format!("{name}.toml"));
        let command = format!("solve {name}.toml --nodes {} --json --out V.npz", case["size"]);
        let report = sandbox.run(&command).json();
        let file = fs::File::open(sandbox.path("V.npz")).unwrap();
        let values: ndarray::ArrayD<f64> =
            ndarray_npy::NpzReader::new(file).unwrap().by_name("value").unwrap();
        let probe = |probe: Value| {
            let index: Vec<usize> = serde_json::from_value(probe["index"].clone()).unwrap();
            values[&index[..]] - figure(&probe, "/value")
        };
        let summary = |key| figure(&report["value"], key) - figure(case, key);
        let errors = items(&case["probes"]).into_iter().map(probe);
        let errors = errors.chain(["/min", "/max", "/mean"].map(summary));
        let error = errors.map(f64::abs).max_by(f64::total_cmp).unwrap();
        let (range, bound) =
            (figure(case, "/max") - figure(case, "/min"), figure(&report, "/error_bound"));
        println!("{command}: {:.1e} of the range, proven {:.1e}", error / range, bound / range);
        assert!(error <= 1e-6 * range && bound <= 1.00001e-6 * range, "{command}");
        assert!(error <= bound + figure(case, "/error_bound") + 1e-11, "{command}");
    }
    cases.len()
}

#[test]
fn the_problem_files_match_their_references() {
    assert_eq!(check_references(|nodes| nodes < 100_000), 5);
}

#[test]
#[ignore = "a million nodes each"]
fn the_problem_files_match_their_references_on_large_grids() {
    assert_eq!(check_references(|nodes| nodes >= 100_000), 6);
}

#[test]
fn the_two_errors_are_kept_apart() {
    let sandbox = Sandbox::new();
    sandbox.write("p.toml", REGULATOR);
    let report = sandbox.run("solve p.toml --json --grid-error --at -1 --at 0.5").json();
    let truth = (figure(&report, "/at/0/value") + (5_f64.sqrt() - 1.0) / 2.0).abs();
    assert!(figure(&report, "/error_bound") < 1e-3 * truth);
    assert!((0.5..2.0).contains(&(figure(&report, "/grid_error/max/estimate") / truth)));
    assert!((figure(&report, "/at/1/action/0") + 0.3).abs() < 1e-9);
    assert!(sandbox.run("solve p.toml --json").json()["grid_error"].is_null());
}

#[test]
fn a_given_policy_is_valued() {
    let sandbox = Sandbox::new();
    let policies = "[[policy]]\nname = 'stiff'\nfeedback = '-2*x'\n\
                    [[policy]]\nname = 'saved'\nsolution = 'V.npz'\n\
                    [[policy]]\nname = 'timed'\nfeedback = '-x*t'\n";
    sandbox.write("best.toml", REGULATOR);
    sandbox.write("p.toml", REGULATOR.replace("range = [-1, 1]\nlevels = 41\n", policies));
    let value = |command: &str| figure(&sandbox.run(command).json(), "/value/min");
    let best = value("solve best.toml --out V.npz --json");
    assert!((value("solve p.toml --policy saved --json") - best).abs() < 1e-5);
    assert!(
        (value("solve p.toml --policy stiff --json --out W.npz --plot W.svg") + 1.0).abs() < 0.01
    );
    sandbox.run("rollout p.toml --solution W.npz --from 0").failure(2, &["no policy"]);
    sandbox.run("solve p.toml --policy timed").failure(2, &["the state alone", "-x*t"]);
    sandbox.run("solve p.toml --policy").failure(2, &["several", "`stiff`"]);
    sandbox.run("solve best.toml --policy").failure(2, &["needs a [policy]"]);
}

#[test]
fn an_unfinished_answer_is_kept_marked_and_can_be_continued() {
    let sandbox = edited("pendulum.toml", "", "");
    let run = sandbox.run("solve p.toml --max-sweeps 2 --out V.npz");
    assert!(run.stdout.contains("UNFINISHED"), "{}", run.stdout);
    run.failure(1, &["reached its limit", "--warm-start V.npz"]);
    let run = sandbox.run("solve p.toml --warm-start V.npz --out W.npz --json");
    assert!(run.stderr.contains("V.npz is unfinished"));
    assert!((figure(&run.json(), "/value/mean") - 7.85348983869).abs() < 6e-6);
    let again = sandbox.run("solve p.toml --warm-start W.npz --tolerance 1e-5 --json").json();
    assert!(figure(&again, "/sweeps") <= 2.0);
    sandbox.run("solve p.toml --warm-start W.npz --nodes 150,90").success();
    sandbox.write("wide.toml", sandbox.read("p.toml").replace("[-8, 8]", "[-9, 9]"));
    sandbox
        .run("solve wide.toml --warm-start W.npz")
        .failure(2, &["another `range`", "wide.toml:"]);
}

#[cfg(target_os = "linux")]
#[test]
fn an_interrupt_keeps_the_best_answer() {
    use std::process::{Command, Stdio};

    let sandbox = edited("cartpole.toml", "", "");
    let mut command = sandbox.command("solve p.toml --nodes 30 --tolerance 0 --out V.npz --json");
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let catches_interrupts = || {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        u64::from_str_radix(mask.trim(), 16).unwrap() & 2 != 0
    };
    let pause = |_: &_| std::thread::sleep(std::time::Duration::from_millis(2));
    assert!((0..10_000).inspect(pause).any(|_| catches_interrupts()));
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    let output = child.wait_with_output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &report["finished"]), (Some(1), &Value::Bool(false)));
    let run = sandbox.run("rollout p.toml --solution V.npz --from 0,0,0,0 --duration 0.1");
    assert!(run.stderr.contains("V.npz is unfinished: the solver was interrupted"), "{run:?}");
}

#[test]
fn faults_point_at_their_line() {
    let fails = |name, from, to, phrases: &[&str]| {
        edited(name, from, to).run("solve p.toml --nodes 9").failure(2, phrases);
    };
    fails("hill.toml", "\"edge\"", "\"p <= -1\"", &["no exit holds there", "edge = \"exit\""]);
    fails("hill.toml", "p >= 1 and", "p > 1 and", &["holds at no node", "p > 1 and"]);
    fails("hill.toml", "reward = 1", "reward = \"1/s\"", &["not finite at p = 1, s = 0", "1/s"]);
    fails("pendulum.toml", "\"w\"\n\n", "\"ln(w)\"\n\n", &["rate of `th` is not finite", "ln(w)"]);
    fails("pendulum.toml", "discount_rate = 0.1", "", &["needs a discount"]);
}

#[test]
fn the_printed_form_is_offered_where_it_applies() {
    let sandbox = edited("whirl.toml", "", "");
    let at_centre = |form: &str| {
        let report = sandbox.run(&format!("solve p.toml --form {form} --at 0,0 --json")).json();
        figure(&report, "/at/0/value")
    };
    let (printed, regular) = (at_centre("printed"), at_centre("regular"));
    assert!((1e-3..0.02).contains(&(regular - printed)) && (printed - 0.5).abs() < 0.05);
    sandbox.write("p.toml", REGULATOR);
    sandbox.run("solve p.toml --form printed").failure(2, &["at rest", "leave out --form"]);
}

#[test]
fn bad_options_are_refused_before_any_work() {
    let sandbox = edited("dubins.toml", "", "");
    for (options, phrase) in [
        ("--nodes 1", "at least 2"),
        ("--nodes 5,5", "2 counts"),
        ("--nodes 100000", "would fit"),
        ("--nodes 18446744073709551615", "would fit"),
        ("--at 0,0", "x,y,th"),
        ("--at 0,4,0", "y = 4 is outside"),
        ("--at 0,nan,0", "needs a number"),
        ("--tolerance -1", "tolerance"),
        ("--plot f.svg --slice theta=0", "`th`"),
        ("--plot f.svg --slice x=0,y=0,th=0", "no state to draw"),
        ("--out p.toml", ".npz file"),
        ("--out same --plot same", "also uses"),
    ] {
        sandbox.run(&format!("solve p.toml {options}")).failure(2, &[phrase]);
    }
}

#[test]
fn plots_are_labelled_sliced_and_small() {
    let plot = |name, options: &str| {
        let sandbox = edited(name, "", "");
        sandbox.run(&format!("solve p.toml --plot f.svg --tolerance 0.1 {options}")).success();
        sandbox.read("f.svg")
    };
    let flat = plot("hill.toml", "--nodes 1001");
    assert!(flat.len() < 100_000 && flat.matches("<image").count() == 2);
    assert!(
        ["\np\n", "\ns\n", "\nvalue\n", "\npolicy: u\n"].iter().all(|text| flat.contains(text))
    );
    assert_eq!(plot("dubins.toml", "--nodes 13").matches("<image").count(), 6);
    let chosen = plot("cartpole.toml", "--nodes 7 --slice x=0.7,v=0");
    assert!(chosen.contains("value at x = 0.8, v = 0") && chosen.contains("\nth\n"));
    assert!(!plot("pendulum.toml", "--nodes 9 --slice w=0").contains("<image"));
}
