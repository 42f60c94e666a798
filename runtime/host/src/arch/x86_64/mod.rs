//! x86-64.

pub mod float;
pub mod processor;
