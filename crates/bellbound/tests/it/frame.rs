//! What all commands share.

use std::fs::File;
use std::process::Stdio;

use crate::harness::{Run, Sandbox, fixture};

#[test]
fn the_version_is_printed() {
    assert!(Sandbox::new().run("--version").success().contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn bad_shared_options_are_bad_input() {
    Sandbox::new().run("--threads 0").failure(2, &["--threads"]);
    Sandbox::new().run("--set g").failure(2, &["NAME=VALUE"]);
}

#[test]
fn a_name_that_promises_another_format_is_not_written() {
    let sandbox = Sandbox::new();
    sandbox.problem("pendulum.toml");
    sandbox.write("log.csv", "data");
    sandbox.run("solve pendulum.toml --nodes 8 --out log.csv").failure(2, &[".npz"]);
    sandbox.run("solve pendulum.toml --nodes 8 --plot V.PNG").failure(2, &[".svg"]);
    sandbox.run("solve pendulum.toml --nodes 8 --out no/V.npz").failure(2, &["folder"]);
    sandbox.run("solve log.csv").failure(2, &["not a problem file", "--log"]);
    assert_eq!(sandbox.read("log.csv"), "data");
    sandbox.write("problem", sandbox.read("pendulum.toml"));
    sandbox.run("solve problem --nodes 8 --out ./problem").failure(2, &["also uses"]);
}

#[test]
fn any_format_may_be_piped_in() {
    let sandbox = Sandbox::new();
    sandbox.write("cart.toml", "state = [{ name = 'x' }, { name = 'v' }]\naction.name = 'u'");
    for name in ["cart.csv", "cart-float32.npz", "cart-lists.parquet"] {
        let log = File::open(fixture("logs").join(name)).unwrap();
        let report = Run::of(sandbox.command("check cart.toml --log - --json").stdin(log)).json();
        assert_eq!([&report["log"]["steps"], &report["log"]["terminals"]], [7, 1], "{name}");
    }
}

#[test]
fn a_reader_that_has_gone_is_no_error() {
    let (sandbox, (reader, writer)) = (Sandbox::new(), std::io::pipe().unwrap());
    drop(reader);
    sandbox.problem("pendulum.toml");
    let run = Run::of(sandbox.command("solve pendulum.toml --nodes 8").stdout(Stdio::from(writer)));
    assert_eq!((run.status, run.stderr.as_str()), (Some(0), ""));
}
