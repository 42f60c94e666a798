//! Cruller's compiler, from OpenCL C to each device's code.
