//! The limits in `docs/problem-file.md`.

use std::fs::File;

use crate::harness::Sandbox;

const VARIABLES: &str = "
state = [{ name = 'x', range = [0, 1], nodes = 3, rate = 'u' }]
action = [{ name = 'u', values = [0, 1] }]
";

fn list(count: usize, item: impl Fn(usize) -> String, separator: &str) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

#[test]
fn a_problem_past_a_limit_is_refused() {
    let solvable = |reward: String| format!("discount_rate = 1\nreward = '{reward}'{VARIABLES}");
    let nested = |depth: usize| solvable("(".repeat(depth) + "x" + &")".repeat(depth));
    let with = |old: &str, new: String| nested(0).replace(old, &new);
    let states = |count| {
        let state = |k| format!("{{ name = 'x{k}', range = [0, 1], nodes = 2, rate = 1 }}, ");
        with("state = [", format!("state = [{}", list(count, state, "")))
    };
    let levels = "range = [0, 1], levels = 256";
    let sandbox = Sandbox::new();
    for (problem, phrase) in [
        (nested(0) + &" ".repeat(4 << 20), "4 MiB"),
        (nested(201), "more than 200 deep"),
        (solvable("-".repeat(100_000) + "x"), "more than 200 deep"),
        (solvable(list(100_002, |_| "x".into(), "+")), "over 100,000 operations"),
        (nested(0) + "starts = " + &"[".repeat(100_000), "not valid TOML"),
        (nested(0) + "horizon = 100001", "100,000"),
        (nested(0) + &"[[exit]]\nwhen = 'x > 1'\n".repeat(1001), "over 1,000 exits"),
        (states(1000), "over 1,000 states"),
        (states(12), "12"),
        (with("values = [0, 1]", format!("{levels} }}, {{ name = 'w', {levels}")), "65,535"),
    ] {
        sandbox.write("p.toml", problem);
        let message = sandbox.run("solve p.toml").failure(2, &[phrase]);
        assert!(message.len() < 2000, "{message}");
    }
    sandbox.write("p.toml", nested(200));
    sandbox.run("solve p.toml").success();
}

#[test]
fn a_log_past_a_limit_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("p.toml", format!("horizon = 1\npolicy.feedback = 0{VARIABLES}"));
    let rows = "x,u,reward,x_next\n0,0,1,0\n";
    sandbox.write("log.csv", rows);
    sandbox.write("wide.csv", rows.to_owned() + &"1".repeat(25 << 20));
    sandbox.run("check p.toml --log wide.csv").failure(2, &["line 3 is over 16 MiB"]);

    // The file has no blocks on the disk.
    let header = "{'descr': '|u1', 'fortran_order': False, 'shape': (1000000001, 1)}\n";
    let head = [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes()].concat();
    let file = File::options().write(true).open(sandbox.write("huge.npy", &head)).unwrap();
    file.set_len(head.len() as u64 + 1_000_000_001).unwrap();
    let run = sandbox.run("evaluate p.toml --log log.csv --starts huge.npy");
    run.failure(2, &["over 1,000,000,000 numbers"]);
}
