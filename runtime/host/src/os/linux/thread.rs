//! Starts threads without what Linux hands down from the caller: its signals, cores, policy and niceness.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::thread::JoinHandleExt;
use std::sync::Arc;
use std::thread::Builder;

use parking_lot::Mutex;

use super::processor::PROCESS_CORES;

/// The caller sets the new thread's cores and policy. Left to do that itself, the thread might never run: it starts
/// on the caller's cores, and a real-time caller that is pinned to one would starve it.
pub fn spawn(builder: Builder, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let cores = &*PROCESS_CORES;
    let gate = Arc::new(Mutex::new(()));
    let _inherited = BlockedSignals::enter();
    let _closed = gate.lock();
    let gate = gate.clone();
    let thread = builder.spawn(move || {
        drop(gate.lock());
        take_main_thread_niceness();
        body();
    })?;
    // SAFETY: the thread cannot end while the gate is closed. If Linux refuses a change, as it refuses to lift an
    // unprivileged thread from `SCHED_IDLE`, the thread still works.
    unsafe {
        cores.give_to(thread.as_pthread_t());
        let priority = libc::sched_param { sched_priority: 0 };
        libc::pthread_setschedparam(thread.as_pthread_t(), libc::SCHED_OTHER, &priority);
    }
    Ok(())
}

fn take_main_thread_niceness() {
    // SAFETY: no memory is involved. On Linux both calls are about one thread, and 0 is the calling one.
    unsafe {
        libc::setpriority(libc::PRIO_PROCESS, 0, libc::getpriority(libc::PRIO_PROCESS, std::process::id()))
    };
}

/// The calling thread's number, as profilers show it.
pub fn id() -> u32 {
    // SAFETY: the call has no precondition. glibc has a wrapper for it only from 2.30 on.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// The calling thread's name, even if the host gave it.
pub fn name() -> String {
    std::fs::read_to_string("/proc/thread-self/comm").unwrap_or_default().trim().into()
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
