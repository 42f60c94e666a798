//! End-to-end tests. They share one binary, since each binary links LLVM anew.

mod builtins;
mod guards;
mod kernels;
mod nvidia;
mod random;
mod rules;
mod support;
mod traps;
