//! The commands, one a file.

mod check;
mod evaluate;
mod learn;
mod rollout;
mod sample;
mod solve;

use clap::Subcommand;

use crate::Result;
use crate::cli::Shared;

/// What to do.
#[derive(Debug, Subcommand)]
pub enum Command {
    /// Estimate a policy's return from a log, with a guaranteed interval
    Evaluate(evaluate::Args),
    /// Show how a log is read, how well it covers the policy, and which constants it rules out
    Check(check::Args),
    /// Find the optimal value and policy of a known system
    Solve(solve::Args),
    /// Find the optimal value and policy from logged trajectories
    Learn(learn::Args),
    /// Simulate a saved solution's policy, and compare its return with the prediction
    Rollout(rollout::Args),
    /// Write a log of a built-in system
    Sample(sample::Args),
}

impl Command {
    /// Does it, and prints the result.
    pub fn run(self, shared: &Shared) -> Result<()> {
        match self {
            Self::Evaluate(args) => evaluate::run(&args, shared),
            Self::Check(args) => check::run(&args, shared),
            Self::Learn(args) => learn::run(&args, shared),
            Self::Sample(args) => sample::run(&args, shared),
            Self::Solve(args) => solve::run(&args, shared),
            Self::Rollout(args) => rollout::run(&args, shared),
        }
    }
}
