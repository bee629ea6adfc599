//! The inside of the `bellbound` command: problem files, formulas, logs, reports and plots.
//!
//! This library target exists for the workspace's own tools. It is internal: any release may
//! change any of it. Programs should use `kbe-core`, `hjb-fd` and `bellbound-sim`.

pub mod builtin;
pub mod cli;
pub mod commands;
pub mod error;
pub mod evaluation;
pub mod files;
pub mod formula;
pub mod grid;
pub mod log;
pub mod output;
pub mod plot;
pub mod problem;
pub mod progress;
mod text;

pub use error::{Error, Result};
