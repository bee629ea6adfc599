//! The formula language of problem files.
//!
//! Text is parsed into postfix terms, and a [`Scope`] adds those to one graph that
//! all of a problem's formulas share, in which equal subterms are one node. A [`Program`] is the
//! part of that graph that some results need. It runs at a point, over columns, over a mesh or
//! over a box.
//!
//! A value that is not finite spoils every result computed from it, unless it lies in the branch
//! of an `if` that is not taken.

mod arrays;
mod enclose;
mod graph;
mod operation;
mod parse;
mod program;
mod scope;

pub use arrays::Column;
pub use graph::{Input, NodeId};
pub use parse::Formula;
pub use program::Program;
pub use scope::{Meaning, Scope};

#[cfg(test)]
mod tests;
