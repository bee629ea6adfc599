//! Tests of the workspace's tools, as their users run them.

mod harness;
mod studies;
mod workflow;
