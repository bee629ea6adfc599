//! Tests of the public interface.

mod learning;
mod literal;
mod online;
mod operator;
mod queries;
mod rollouts;
mod solver;
mod support;
mod theory;
