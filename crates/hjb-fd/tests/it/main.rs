//! Tests of the public interface.

mod learning;
mod literal;
mod online;
mod operator;
mod solver;
mod support;
mod theory;
