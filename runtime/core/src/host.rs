//! Manners for living in someone else's process: its threads, its forks and its exit.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::subscriber::NoSubscriber;

use crate::Result;
use crate::error::ensure;

/// Starts a detached thread that traces where the calling thread does.
pub(crate) fn spawn(
    name: &str,
    stack_size: usize,
    body: impl FnOnce() + Send + 'static,
) -> std::io::Result<()> {
    let dispatch =
        tracing::dispatcher::get_default(|current| (!current.is::<NoSubscriber>()).then(|| current.clone()));
    cruller_abi::thread::spawn(name, stack_size, move || {
        let _scope = dispatch.as_ref().map(tracing::dispatcher::set_default);
        body();
    })
}

static FORKED: AtomicBool = AtomicBool::new(false);

/// From now on there may be threads, which a forked child would wait for in vain.
pub(crate) fn watch_for_forks() {
    extern "C" fn in_child() {
        FORKED.store(true, Ordering::Relaxed);
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the handler only stores to an atomic, which is safe in a child.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

/// Whether this process was forked from one that had made a [`Context`](crate::Context). Such a child has none of
/// Cruller's threads, so builds and commands fail in it.
pub fn is_forked_child() -> bool {
    FORKED.load(Ordering::Relaxed)
}

pub(crate) fn refuse_forked_child() -> Result<()> {
    ensure!(
        !is_forked_child(),
        Forked,
        "this process was forked after its first context; fork before that, or exec"
    );
    Ok(())
}

/// Nanoseconds on the clock of [`Times`](crate::Times), which is `CLOCK_MONOTONIC`.
pub fn clock() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Runs `handler` when the process exits.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler outlives the process, as the C library is linked so that it is never unloaded.
    unsafe { libc::atexit(handler) };
}
