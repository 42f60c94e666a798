//! Linux, with glibc.

pub mod calls;
mod cgroup;
pub mod clock;
pub mod debugger;
pub mod descriptor;
pub mod executable;
pub mod file;
pub mod helper;
pub mod memory;
pub mod output;
pub mod permissions;
pub mod process;
pub mod processor;
pub mod stack;
pub mod thread;
