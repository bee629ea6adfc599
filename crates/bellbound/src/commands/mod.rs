//! The commands, one a file.

use clap::Subcommand;

use crate::Result;
use crate::cli::Shared;

/// What to do.
#[derive(Debug, Subcommand)]
pub enum Command {}

impl Command {
    /// Does it, and prints the result.
    pub fn run(self, _shared: &Shared) -> Result<()> {
        match self {}
    }
}
