//! A queue of jobs, with threads that exist only while it needs them.

use std::collections::VecDeque;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::thread;
use crate::trace::Trace;

/// What a [`Pool`] is like.
#[derive(Clone, Copy)]
pub struct PoolOptions {
    /// The name of its threads.
    pub name: &'static str,
    /// The bytes of stack that each has.
    pub stack_size: usize,
    /// The most threads that it may have.
    pub most_threads: usize,
    /// How many jobs may start without waiting for one another.
    pub side_by_side: usize,
    /// A job beyond those starts when the newest has run for this long.
    pub patience: Duration,
    /// How long an idle thread yields before it sleeps, for jobs that come in quick succession.
    pub alert: Duration,
    /// How long an idle thread sleeps before it ends.
    pub linger: Duration,
}

impl PoolOptions {
    /// One thread, with a stack that is enough for our own code.
    pub const fn named(name: &'static str) -> Self {
        Self {
            name,
            stack_size: 1 << 20,
            most_threads: 1,
            side_by_side: usize::MAX,
            patience: Duration::ZERO,
            alert: Duration::ZERO,
            linger: thread::LINGER,
        }
    }
}

/// Tells a job where it runs. `Ok` is one of the pool's threads. If the pool has none and can start none, the job runs
/// on the caller's thread, and is told why.
pub type JobThread<'a> = Result<(), &'a io::Error>;

/// Starts jobs in the order given. Each is traced where it was queued. Clones are handles to the same pool.
#[derive(Clone)]
pub struct Pool(Arc<PoolCore>);

struct PoolCore {
    options: PoolOptions,
    state: Mutex<State>,
    /// Wakes the pool's threads.
    work: Condvar,
    /// Counts the calls for work, so that a thread which is still yielding can notice one without the lock.
    calls: AtomicUsize,
    /// Wakes the threads in [`Pool::wait_until_idle`].
    idle: Condvar,
}

#[derive(Default)]
struct State {
    queued: VecDeque<QueuedJob>,
    threads: usize,
    running: usize,
    /// The idle threads that are yielding, and will notice a job by themselves.
    alert: usize,
    holds: usize,
    /// When patience with the newest job ends, while that job is running.
    next_start: Option<Instant>,
}

struct QueuedJob {
    trace: Trace,
    body: Box<dyn FnOnce(JobThread) + Send>,
}

impl QueuedJob {
    fn new(body: impl FnOnce(JobThread) + Send + 'static) -> Self {
        Self { trace: Trace::current(), body: Box::new(body) }
    }

    fn run(self, thread: JobThread, pool: &str) {
        let _scope = self.trace.enter();
        // The jobs behind this one are still owed their turn.
        if catch_unwind(AssertUnwindSafe(|| (self.body)(thread))).is_err() {
            tracing::error!(pool, "a job panicked");
        }
    }
}

impl Pool {
    /// Starts no thread yet.
    pub fn new(options: PoolOptions) -> Self {
        Self(Arc::new(PoolCore {
            options,
            state: Mutex::default(),
            work: Condvar::new(),
            calls: AtomicUsize::new(0),
            idle: Condvar::new(),
        }))
    }

    /// Queues `job`, and [dispatches](Self::dispatch) it.
    pub fn submit(&self, job: impl FnOnce(JobThread) + Send + 'static) {
        self.queue(job);
        self.dispatch();
    }

    /// Only gives the job its place, so the caller may hold a lock that the job takes.
    pub fn queue(&self, job: impl FnOnce(JobThread) + Send + 'static) {
        let job = QueuedJob::new(job);
        self.0.state.lock().queued.push_back(job);
    }

    /// Has the queued jobs run: on this thread, if the pool has none and can start none.
    pub fn dispatch(&self) {
        let mut state = self.0.state.lock();
        match self.start_threads(&mut state, 0) {
            Err(error) if state.threads == 0 => {
                while state.holds == 0
                    && let Some(job) = state.queued.pop_front()
                {
                    self.run(&mut state, job, Err(&error));
                }
            }
            _ => self.call_for_work(state),
        }
    }

    /// Submits jobs that may wait for each other, with no other job between them. If a thread that they could use
    /// cannot be started, none of them runs.
    pub fn submit_together(
        &self,
        jobs: impl ExactSizeIterator<Item = impl FnOnce() + Send + 'static>,
    ) -> io::Result<()> {
        let mut state = self.0.state.lock();
        self.start_threads(&mut state, jobs.len())?;
        state.queued.extend(jobs.map(|job| QueuedJob::new(move |_| job())));
        self.call_for_work(state);
        Ok(())
    }

    /// Starts no further job until each hold is released. A job under way finishes.
    pub fn hold(&self) {
        self.0.state.lock().holds += 1;
    }

    /// Ends one [hold](Self::hold).
    pub fn release(&self) {
        let mut state = self.0.state.lock();
        state.holds = state.holds.saturating_sub(1);
        drop(state);
        self.dispatch();
    }

    /// Jobs that are queued or under way.
    pub fn pending(&self) -> usize {
        self.0.state.lock().pending()
    }

    /// Waits until no job is [pending](Self::pending).
    pub fn wait_until_idle(&self) {
        self.0.idle.wait_while(&mut self.0.state.lock(), |state| state.pending() > 0);
    }

    /// Starts the threads that the queued jobs can use, with `coming` more.
    fn start_threads(&self, state: &mut State, coming: usize) -> io::Result<()> {
        let PoolOptions { name, stack_size, most_threads, side_by_side, .. } = self.0.options;
        let waiting = if state.holds == 0 { state.queued.len() + coming } else { 0 };
        // Where jobs take turns, one thread is enough to stand by for the next.
        let wanted = state.running + waiting.min(side_by_side.saturating_sub(state.running).max(1));
        while state.threads < wanted.min(most_threads) {
            let pool = self.clone();
            thread::spawn_untraced(name, stack_size, move || pool.serve())?;
            state.threads += 1;
        }
        Ok(())
    }

    fn call_for_work(&self, state: MutexGuard<State>) {
        let idle = state.threads.saturating_sub(state.running);
        let useful = state.queued.len().min(idle).saturating_sub(state.alert);
        drop(state);
        self.0.calls.fetch_add(1, Ordering::Relaxed);
        self.wake(useful);
    }

    /// Waking a thread takes the waker some microseconds, so each wakes only a few, and those wake the rest.
    fn wake(&self, wanted: usize) {
        for _ in 0..wanted.min(2) {
            self.0.work.notify_one();
        }
    }

    /// The life of one of the pool's threads.
    fn serve(&self) {
        let mut state = self.0.state.lock();
        loop {
            if !state.has_work() {
                self.yield_for_work(&mut state);
                self.0.work.wait_while_for(&mut state, |state| !state.has_work(), self.0.options.linger);
            }
            if !state.has_work() {
                state.threads -= 1;
                return;
            }
            if let Some(next_start) = state.next_start.filter(|&start| Instant::now() < start) {
                self.0.work.wait_until(&mut state, next_start);
            } else if let Some(job) = state.queued.pop_front() {
                self.run(&mut state, job, Ok(()));
            }
        }
    }

    fn yield_for_work(&self, state: &mut MutexGuard<State>) {
        let calls = || self.0.calls.load(Ordering::Relaxed);
        let seen = calls();
        let sleep_at = Instant::now() + self.0.options.alert;
        state.alert += 1;
        MutexGuard::unlocked(state, || {
            while calls() == seen && Instant::now() < sleep_at {
                std::thread::yield_now();
            }
        });
        state.alert -= 1;
    }

    fn run(&self, state: &mut MutexGuard<State>, job: QueuedJob, thread: JobThread) {
        let PoolOptions { side_by_side, patience, .. } = self.0.options;
        state.running += 1;
        let patience_ends = (state.running >= side_by_side).then(|| Instant::now() + patience);
        state.next_start = patience_ends;
        if patience_ends.is_some() && state.has_work() {
            // A failure does no harm: with no thread standing by, the next job waits until this one ends.
            self.start_threads(state, 0).ok();
            self.0.work.notify_one();
        }
        let waiting = if patience_ends.is_none() && state.has_work() {
            state.queued.len().saturating_sub(state.alert)
        } else {
            0
        };
        MutexGuard::unlocked(state, || {
            self.wake(waiting);
            job.run(thread, self.0.options.name);
        });
        state.running -= 1;
        if state.running < side_by_side || state.next_start == patience_ends {
            state.next_start = None;
        }
        if state.pending() == 0 {
            self.0.idle.notify_all();
        }
    }
}

impl State {
    fn has_work(&self) -> bool {
        self.holds == 0 && !self.queued.is_empty()
    }

    fn pending(&self) -> usize {
        self.queued.len() + self.running
    }
}
