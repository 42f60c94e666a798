//! A tiered OpenCL runtime for game and media engines.

#[allow(dead_code)]
mod device;
mod output;
#[allow(dead_code)]
pub mod settings;
