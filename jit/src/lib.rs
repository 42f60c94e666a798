//! Cruller's compiler, from OpenCL C to each device's code. All use of LLVM is in this crate.
//!
//! A build ([`build`], or [`compile`] and [`link`]) gives checked bitcode for a whole program. When a
//! kernel is first needed, [`isolate`] makes its untouched module, and every tier of every device starts
//! from a clone of that ([`with_untouched`]).
//!
//! Each call has an LLVM context of its own and runs on one of our threads, so builds need no lock.

pub mod cpu;
#[cfg(test)]
mod filetests;
mod frontend;
pub mod intel;
mod ir;
mod kernel;
pub mod nvidia;
mod passes;
mod program;
mod threads;

pub use cruller_stdlib::IMPORTS_ID;
pub use frontend::Source;
pub use kernel::{Level, Semantics, Untouched, isolate, with_untouched};
pub use program::{build, compile, link, link_library, rebuild};
pub use threads::{Priority, is_exiting};
