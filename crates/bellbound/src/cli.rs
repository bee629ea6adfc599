//! The command line, and the options that every command takes.

use std::process::ExitCode;

use clap::{Args, Parser};

use crate::commands::Command;
use crate::{Error, Result, output};

/// Certify a policy from a log, and solve or learn optimal control on a grid.
#[derive(Debug, Parser)]
#[command(name = "bellbound", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    shared: Shared,
}

/// The options that every command takes.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Shared options")]
pub struct Shared {
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    /// Give a constant another value (may be repeated)
    #[arg(long, global = true, value_name = "NAME=VALUE", value_parser = assignment)]
    pub set: Vec<(String, String)>,
    /// Use this many threads [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

/// Reads `NAME=VALUE`.
pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE, such as g=9.8")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

/// Runs the command that the process was started with, and reports any error.
pub fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::message(&error);
            ExitCode::from(error.status())
        }
    }
}

fn run(Cli { command, shared }: Cli) -> Result<()> {
    // The threads start while the files are read. A count of 0 is one for each core.
    rayon::ThreadPoolBuilder::new()
        .num_threads(shared.threads.map_or(0, usize::from))
        .build_global()
        .map_err(|cause| Error::input(format!("cannot start the threads: {cause}")))?;
    command.run(&shared)
}
