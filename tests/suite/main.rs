//! End-to-end tests. They share one binary, since each binary links LLVM anew.

mod api;
mod builtins;
mod c_api;
mod calls;
mod checks;
mod debugging;
mod fat_binaries;
mod first_launch;
mod guards;
mod intel;
mod kernels;
mod language;
mod large;
mod lockstep;
mod mutated;
mod nvidia;
mod random;
mod reload;
mod rules;
mod spirv;
mod support;
mod traps;
