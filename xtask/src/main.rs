//! The workspace's own tools. Run them with `cargo xtask`.

mod compare;
mod sweep;

use std::process::ExitCode;

use bellbound::output;
use clap::Parser;

/// Studies and chores of the Bellbound workspace.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Time the command against other solvers, and check that their answers agree
    Compare(compare::Options),
    /// Study how errors and bounds fall with the bandwidth, the sample size and the grid's step
    Sweep(sweep::Options),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Compare(options) => compare::run(&options),
        Task::Sweep(options) => sweep::run(&options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::message(&error);
            ExitCode::from(error.status())
        }
    }
}
