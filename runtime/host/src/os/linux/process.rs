//! The host's forks and its exit.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

/// Why calls fail once the process [has lost its threads](has_lost_threads).
pub const WHY_THREADS_ARE_LOST: &str =
    "this process was forked after its first context; fork before that, or exec";

static FORKED: AtomicBool = AtomicBool::new(false);

/// Must be called before our first thread starts. A child forked after that would wait for those threads in vain.
pub fn watch_for_forks() {
    extern "C" fn in_child() {
        FORKED.store(true, Ordering::Relaxed);
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the handler only stores to an atomic, which is safe in a child.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

/// Whether this process was forked from one that had made a context. Such a child has none of Cruller's threads, so
/// builds and commands fail in it.
#[inline]
pub fn is_forked_child() -> bool {
    FORKED.load(Ordering::Relaxed)
}

/// Whether Cruller's threads are gone, with whatever locks they held. Builds and commands then fail.
#[inline]
pub fn has_lost_threads() -> bool {
    is_forked_child()
}

/// Runs `handler` when the process exits, even if that has already begun.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler outlives the process, as our shared library is linked so that it is never unloaded.
    unsafe { libc::atexit(handler) };
}
