//! Linux, with glibc.

mod cgroup;
pub mod clock;
pub mod debugger;
pub mod executable;
pub mod file;
pub mod helper;
pub mod memory;
pub mod permissions;
pub mod printf;
pub mod process;
pub mod processor;
pub mod thread;
