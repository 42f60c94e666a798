//! Cruller's compiler, from OpenCL C to each device's code. All use of LLVM at run time is in this crate.
//!
//! A [`Compiler`] answers [requests](cruller_abi::Request). A build gives checked bitcode for a whole program. When a
//! kernel is first needed its untouched module is made, and every tier of every device starts from a clone of that.
//!
//! Each [`LlvmSession`] is an LLVM context of its own, so builds need no lock. LLVM may abort, crash or never end, so the
//! runtime calls this crate only in another process: see `server/`.

// The passes that only GPUs need lie beside those that all devices share.
#![cfg_attr(not(all(feature = "gen", feature = "nvidia")), allow(dead_code, unused_imports))]

mod compiler;
mod cpu;
#[cfg(test)]
mod filetests;
mod frontend;
#[cfg(feature = "gen")]
mod intel;
mod ir;
mod kernel;
#[cfg(feature = "nvidia")]
mod nvidia;
mod passes;
mod program;
mod spirv;

pub use compiler::{Client, Compiler};
pub use cpu::warm_up_cpu;
pub use cruller_stdlib::IMPORTS_ID;
pub use ir::{LlvmSession, on_fatal_error};

/// A hash of the LLVM and Clang that are linked in.
pub const LLVM_ID: &str = env!("CRULLER_LLVM_ID");

/// Clang and LLVM recurse on what they are given. Only the pages that they touch take memory.
pub const STACK_SIZE: usize = 256 << 20;
