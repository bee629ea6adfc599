//! hjb-fd
