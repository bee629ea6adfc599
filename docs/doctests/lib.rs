//! Runs the Rust blocks of the README and the manual as doctests.
//!
//! The pages lie outside the published crates, which therefore cannot include them. Their
//! `console` blocks are run by `crates/bellbound/tests/it/docs.rs`.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
