//! The workspace's own tools. Run them with `cargo xtask`.

mod compare;

use std::process::ExitCode;

use bellbound::output;
use clap::Parser;

/// Studies and chores of the Bellbound workspace.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Time the command against other solvers, and check that their answers agree
    Compare(compare::Options),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Compare(options) => compare::run(&options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::message(&error);
            ExitCode::from(error.status())
        }
    }
}
