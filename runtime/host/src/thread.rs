//! What every thread that works for Cruller keeps to, in a process that is someone else's.
//!
//! Our threads block the host's signals, so one that stayed after the host's own threads had left would keep the
//! process alive, with no thread to take a signal. Each must therefore end once it has been idle for a while.

use std::io;
use std::time::Duration;

use crate::float::DefaultFloatMode;
use crate::os;
pub use crate::os::thread::{id, name};
use crate::trace::Trace;

/// How long an idle thread usually waits for more work before it ends.
pub const LINGER: Duration = Duration::from_secs(1);

/// The stack for a thread that runs the host's callbacks: as much as a main thread has.
pub const CALLBACK_STACK_SIZE: usize = 8 << 20;

/// Starts a detached thread that traces where the calling thread does. It has the process's cores and an ordinary
/// priority, and none of the caller's signals or floating-point modes.
pub fn spawn(name: &str, stack_size: usize, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let trace = Trace::current();
    spawn_untraced(name, stack_size, move || {
        let _scope = trace.enter();
        body();
    })
}

pub(crate) fn spawn_untraced(
    name: &str,
    stack_size: usize,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    os::thread::spawn(std::thread::Builder::new().name(name.into()).stack_size(stack_size), move || {
        let _mode = DefaultFloatMode::enter();
        body();
    })
}
