//! AArch64.

pub mod code;
pub mod float;
pub mod processor;
