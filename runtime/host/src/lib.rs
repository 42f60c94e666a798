//! Threads, memory, clocks and files, for a guest in someone else's process.
//!
//! What is public here is the same everywhere. What differs lies in `os/` and `arch/`, so a port adds a folder to one
//! of those.

#![warn(missing_docs)]

mod arch;
mod os;
pub mod output;
pub mod pool;
pub mod stack;
pub mod thread;
mod trace;

pub use arch::{code, float};
#[cfg(target_os = "linux")]
pub use os::helper;
pub use os::{calls, clock, debugger, descriptor, executable, file, memory, permissions, process};

/// What the processor is and can do, found without LLVM, which a warm start never calls.
pub mod processor {
    pub use crate::arch::processor::{brand, copy_past_the_cache, fence_streamed_stores, fingerprint, level};
    pub use crate::os::processor::{cache_size, clock_mhz, cores};
}
