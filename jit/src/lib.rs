//! Cruller's compiler, from OpenCL C to each device's code.

#[cfg_attr(not(test), expect(dead_code, reason = "nothing builds on it yet"))]
mod frontend;

pub use frontend::Source;
