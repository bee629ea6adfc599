//! kbe-core
