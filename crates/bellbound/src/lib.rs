//! bellbound
