//! What all commands share.

use crate::harness::Sandbox;

#[test]
fn the_version_is_printed() {
    assert!(Sandbox::new().run("--version").success().contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn bad_shared_options_are_bad_input() {
    Sandbox::new().run("--threads 0").failure(2, &["--threads"]);
    Sandbox::new().run("--set g").failure(2, &["NAME=VALUE"]);
}
