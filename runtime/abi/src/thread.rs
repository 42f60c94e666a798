//! What every thread that works for Cruller keeps to, in a process that is someone else's.

use std::arch::asm;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// Starts a detached thread that has neither the host's signals nor its floating-point modes.
pub fn spawn(name: &str, stack_size: usize, body: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let _inherited = BlockedSignals::enter();
    let thread = std::thread::Builder::new().name(name.into()).stack_size(stack_size).spawn(move || {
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
pub struct DefaultFloatMode {
    host: u32,
    _this_thread: PhantomData<*const ()>,
}

impl DefaultFloatMode {
    const MXCSR: u32 = 0x1f80;

    pub fn enter() -> Self {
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
