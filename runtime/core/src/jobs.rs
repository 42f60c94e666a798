//! Threads for work that nobody is waiting for: callbacks and background builds. They exist only while needed.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::host;

/// An idle thread waits this long for another job before it ends.
pub(crate) const LINGER: Duration = Duration::from_secs(1);

/// As much as a host's main thread has, since these threads run its callbacks and its kernels.
pub(crate) const STACK_SIZE: usize = 8 << 20;

type Job = Box<dyn FnOnce() + Send>;

/// Starts jobs in the order given, on at most `most_threads` threads.
pub(crate) struct Jobs {
    name: &'static str,
    most_threads: fn() -> usize,
    state: Mutex<State>,
    arrived: Condvar,
}

#[derive(Default)]
struct State {
    queued: VecDeque<Job>,
    threads: usize,
    running: usize,
}

impl Jobs {
    pub(crate) fn new(name: &'static str, most_threads: fn() -> usize) -> Arc<Self> {
        Arc::new(Self { name, most_threads, state: Mutex::default(), arrived: Condvar::new() })
    }

    pub(crate) fn submit(self: &Arc<Self>, job: impl FnOnce() + Send + 'static) {
        self.queue(job);
        self.find_a_thread();
    }

    /// Only gives the job its place, so the caller may hold a lock that the job takes.
    pub(crate) fn queue(&self, job: impl FnOnce() + Send + 'static) {
        self.state.lock().queued.push_back(Box::new(job));
    }

    /// Has the queued jobs run: on this thread, if no other can be started.
    pub(crate) fn find_a_thread(self: &Arc<Self>) {
        let mut state = self.state.lock();
        self.arrived.notify_one();
        if state.queued.len() + state.running > state.threads && state.threads < (self.most_threads)() {
            let jobs = self.clone();
            match host::spawn(self.name, STACK_SIZE, move || jobs.serve()) {
                Ok(()) => state.threads += 1,
                Err(_) if state.threads == 0 => Self::drain(&mut state),
                Err(_) => {}
            }
        }
    }

    fn serve(&self) {
        let mut state = self.state.lock();
        loop {
            Self::drain(&mut state);
            if self.arrived.wait_for(&mut state, LINGER).timed_out() && state.queued.is_empty() {
                break state.threads -= 1;
            }
        }
    }

    fn drain(state: &mut MutexGuard<State>) {
        while let Some(job) = state.queued.pop_front() {
            state.running += 1;
            // The panic hook has told of a panic, and the jobs behind it are still owed their turn.
            MutexGuard::unlocked(state, || drop(catch_unwind(AssertUnwindSafe(job))));
            state.running -= 1;
        }
    }
}
