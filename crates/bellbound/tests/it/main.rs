//! Tests of the command, as its users run it.

mod check;
#[cfg(unix)]
mod docs;
mod evaluate;
mod frame;
pub mod harness;
mod learn;
mod limits;
mod logs;
mod problem_file;
mod rollout;
mod sample;
mod saved;
mod solve;
