//! What differs between operating systems.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::{
    clock, debugger, executable, file, helper, memory, permissions, printf, process, processor, thread,
};
