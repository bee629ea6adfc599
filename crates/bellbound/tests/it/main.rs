//! Tests of the command, as its users run it.

mod frame;
pub mod harness;
mod problem_file;
mod sample;
