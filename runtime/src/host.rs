//! Manners for living in someone else's process: its signals, its floating-point modes and its forks.

use std::arch::asm;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::subscriber::NoSubscriber;

use crate::Result;
use crate::error::ensure;

/// Starts a detached thread that takes none of the host's signals and traces where the calling thread does.
pub(crate) fn spawn(
    name: &str,
    stack_size: usize,
    body: impl FnOnce() + Send + 'static,
) -> std::io::Result<()> {
    let dispatch =
        tracing::dispatcher::get_default(|current| (!current.is::<NoSubscriber>()).then(|| current.clone()));
    let _inherited = BlockedSignals::enter();
    let thread = std::thread::Builder::new().name(name.into()).stack_size(stack_size).spawn(move || {
        let _scope = dispatch.as_ref().map(tracing::dispatcher::set_default);
        let _mode = DefaultFloatMode::enter();
        body();
    });
    thread.map(drop)
}

struct BlockedSignals(libc::sigset_t);

impl BlockedSignals {
    fn enter() -> Self {
        let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::zeroed());
        // SAFETY: `sigfillset` initialises `blocked`, and a zeroed set is valid.
        unsafe {
            libc::sigfillset(blocked.as_mut_ptr());
            // The host's crash reporter and profiler should see our threads too.
            for signal in
                [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGPROF]
            {
                libc::sigdelset(blocked.as_mut_ptr(), signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
            Self(before.assume_init())
        }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the set is the one that `enter` was given back.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}

/// While this lives, the thread rounds to nearest, keeps denormals and traps on nothing. Afterwards the host has
/// its own modes and sticky flags again.
pub(crate) struct DefaultFloatMode {
    host: u32,
    _this_thread: PhantomData<*const ()>,
}

impl DefaultFloatMode {
    const MXCSR: u32 = 0x1f80;

    pub(crate) fn enter() -> Self {
        let mut host = 0u32;
        // SAFETY: both operands are `u32`s, and the new mode is the one that Rust assumes.
        unsafe {
            asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut host, in(reg) &Self::MXCSR, options(nostack))
        };
        Self { host, _this_thread: PhantomData }
    }
}

impl Drop for DefaultFloatMode {
    fn drop(&mut self) {
        // SAFETY: this is the value that the register had.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &self.host, options(nostack)) };
    }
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
