//! Tests of `kbe-core` through its public interface.

mod assumptions;
mod coverage;
mod literal;
mod random_system;
mod reference;
mod soundness;
mod widths;
