//! The background queue. One thread serves it, so promotions never take more than one core from the host.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

/// The compiling itself is done on the compiler's threads.
const STACK_SIZE: usize = 1 << 20;

/// Is given an error, on the thread that found it, if there is no thread to do its work on.
type Job = Box<dyn FnOnce(Result<(), String>) + Send>;

/// Runs promotions one after another. Its thread exists only while there is work.
#[derive(Clone, Default)]
pub struct Promoter {
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    holds: usize,
    has_thread: bool,
    running: bool,
}

impl Promoter {
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts no further job until each hold is released. A job under way finishes.
    pub fn hold(&self) {
        self.state.lock().holds += 1;
    }

    pub fn release(&self) {
        let mut state = self.state.lock();
        state.holds = state.holds.saturating_sub(1);
        self.wake(state);
    }

    /// Jobs that are queued or under way.
    pub fn pending(&self) -> usize {
        let state = self.state.lock();
        state.jobs.len() + usize::from(state.running)
    }

    pub(crate) fn submit(&self, job: impl FnOnce(Result<(), String>) + Send + 'static) {
        // The job is traced where the launch that asked for it is.
        let dispatch = tracing::dispatcher::get_default(Clone::clone);
        let mut state = self.state.lock();
        state
            .jobs
            .push_back(Box::new(move |turn| tracing::dispatcher::with_default(&dispatch, || job(turn))));
        self.wake(state);
    }

    fn wake(&self, mut state: MutexGuard<State>) {
        if state.has_thread || state.holds > 0 || state.jobs.is_empty() {
            return;
        }
        let promoter = self.clone();
        match cruller_abi::thread::spawn("cruller-promote", STACK_SIZE, move || promoter.serve()) {
            Ok(()) => state.has_thread = true,
            Err(error) => {
                let jobs = std::mem::take(&mut state.jobs);
                drop(state);
                jobs.into_iter().for_each(|job| job(Err(format!("no thread for promotions: {error}"))));
            }
        }
    }

    fn serve(&self) {
        while let Some(job) = self.next() {
            if catch_unwind(AssertUnwindSafe(|| job(Ok(())))).is_err() {
                tracing::error!("a promotion panicked");
            }
        }
    }

    fn next(&self) -> Option<Job> {
        let mut state = self.state.lock();
        let job = if state.holds == 0 { state.jobs.pop_front() } else { None };
        state.running = job.is_some();
        state.has_thread = job.is_some();
        job
    }
}
