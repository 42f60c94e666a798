//! End-to-end tests. They share one binary, since each binary links LLVM anew.
//!
//! Windows has no compiler, so it runs those that a program binary serves as well as a source.

// Helpers that only Linux's tests use share their files with those that all systems use.
#![cfg_attr(windows, allow(dead_code, unused_imports))]

mod api;
#[cfg(target_os = "linux")]
mod builtins;
#[cfg(target_os = "linux")]
mod c_api;
mod calls;
mod checks;
#[cfg(target_os = "linux")]
mod debugging;
#[cfg(target_os = "linux")]
mod fat_binaries;
#[cfg(target_os = "linux")]
mod first_launch;
#[cfg(target_os = "linux")]
mod guards;
#[cfg(target_os = "linux")]
mod intel;
mod kernels;
mod language;
#[cfg(target_os = "linux")]
mod large;
mod lockstep;
#[cfg(target_os = "linux")]
mod mutated;
#[cfg(target_os = "linux")]
mod nvidia;
#[cfg(target_os = "linux")]
mod processors;
#[cfg(target_os = "linux")]
mod random;
#[cfg(target_os = "linux")]
mod reload;
#[cfg(target_os = "linux")]
mod rules;
#[cfg(target_os = "linux")]
mod spirv;
mod support;
#[cfg(target_os = "linux")]
mod traps;
#[cfg(windows)]
mod windows;
