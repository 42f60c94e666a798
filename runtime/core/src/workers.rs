//! The threads that share one launch or one large copy: ours, or the host's own.
//!
//! Each thread starts on its own stretch of the parts, which keeps its data in its own cache from one launch to the
//! next, and then steals from the others'. The caller always takes part, and waits only for workers that have
//! begun. So work ends even if no worker ever comes.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use cruller_host::float::DefaultFloatMode;
use cruller_host::pool::{Pool, PoolOptions};
use parking_lot::{Condvar, Mutex};

/// Work that is shorter than this is over before a sleeping thread could join it.
pub(crate) const WORTH_WAKING: Duration = Duration::from_micros(25);
/// How long a thread spins for another before it sleeps.
const WORTH_SPINNING: Duration = Duration::from_micros(100);
/// Enough to even out uneven work, and to change tier midway.
pub(crate) const BATCHES_PER_THREAD: u64 = 32;
/// How long an idle worker lives. Starting threads slows a launch, so they outlast a pause in the host's work.
const LINGER: Duration = Duration::from_secs(5);
/// How long an idle worker spins before it sleeps, so that it is still awake for a launch that follows at once.
const ALERT: Duration = Duration::from_micros(200);

/// The host's own job system, to help with launches and large copies in place of Cruller's threads. See
/// [`Context::set_executor`](crate::Context::set_executor).
///
/// ```
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// /// An engine would put the job in the queue of a thread that it has already.
/// struct Threads;
///
/// impl cruller::Executor for Threads {
///     fn threads(&self) -> usize {
///         4
///     }
///
///     fn spawn(&self, job: cruller::Job) {
///         std::thread::spawn(move || job.run());
///     }
/// }
///
/// context.set_executor(Threads)?;
/// context.queue().fill(&context.buffer::<u32>(1 << 22)?, 1)?.wait()?;
/// # Ok::<(), cruller::Error>(())
/// ```
pub trait Executor: Send + Sync + 'static {
    /// How many threads may work on one launch, counting the one that began it.
    fn threads(&self) -> usize;

    /// Has [`Job::run`] called on some thread, soon. Nothing waits for a job that has not begun, so one that is
    /// late or dropped costs only speed.
    fn spawn(&self, job: Job);
}

/// One thread's share in a launch or a copy.
pub struct Job {
    work: Arc<SharedWork>,
    thread: usize,
}

impl Job {
    /// Helps until no part is left to start. It never waits for another job, and needs little stack.
    pub fn run(self) {
        let Self { work, thread } = self;
        let _mode = DefaultFloatMode::enter();
        if let Some(_inside) = work.enter() {
            // SAFETY: `Workers::share` does not return while a worker is inside.
            unsafe { (*work.body)(Batches { work: &work, thread, visited: 0, wake_later: None }) };
        }
    }
}

/// When workers are asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Help {
    AtOnce,
    /// Once the work has outlasted [`WORTH_WAKING`].
    IfItLasts,
    /// Parts may wait for each other, so every worker must come. Only our own threads can promise that.
    Together,
}

/// Clones are handles to the same threads.
#[derive(Clone)]
pub(crate) struct Workers {
    /// How many threads share work when there is no executor, counting the caller.
    own_threads: usize,
    pool: Pool,
    executor: Option<Arc<dyn Executor>>,
}

type Body<'a> = dyn Fn(Batches<'_>) + Sync + 'a;

struct SharedWork {
    body: *const Body<'static>,
    stretches: Box<[CachePadded<Stretch>]>,
    /// How many parts a thread takes at a time.
    batch: u64,
    /// How many workers are at work, and [`CLOSED`] once no more may begin.
    inside: AtomicUsize,
    /// Wakes the caller. Parking would not do: the caller may be in a thread-exit handler of the host's, where Rust can
    /// no longer park a thread.
    all_left: (Mutex<()>, Condvar),
}

const CLOSED: usize = 1 << (usize::BITS - 1);

// SAFETY: the body is `Sync`, and the other fields are `Send` and `Sync`.
unsafe impl Send for SharedWork {}
// SAFETY: as above.
unsafe impl Sync for SharedWork {}

/// The parts that one thread starts on, and that others may steal from.
struct Stretch {
    next: AtomicU64,
    end: u64,
}

/// The parts that one thread gets, a few at a time.
pub(crate) struct Batches<'a> {
    work: &'a Arc<SharedWork>,
    thread: usize,
    /// How many stretches this thread has found empty.
    visited: usize,
    /// Under [`Help::IfItLasts`], the workers that the caller will wake, and from what time on.
    wake_later: Option<(&'a Workers, Instant)>,
}

impl Workers {
    pub fn new(threads: usize) -> Self {
        let named = PoolOptions::named("cruller-worker");
        let options = PoolOptions { most_threads: threads - 1, alert: ALERT, linger: LINGER, ..named };
        Self { own_threads: threads, pool: Pool::new(options), executor: None }
    }

    pub fn with_executor(&self, executor: Arc<dyn Executor>) -> Self {
        Self { executor: Some(executor), ..self.clone() }
    }

    /// How many threads get a stretch of the work, counting the caller.
    pub fn threads(&self, help: Help) -> usize {
        match &self.executor {
            Some(executor) if help != Help::Together => executor.threads().max(1),
            _ => self.own_threads,
        }
    }

    /// The most threads that could be at work on one launch.
    pub fn most_threads(&self) -> usize {
        self.own_threads.max(self.threads(Help::AtOnce))
    }

    /// Has each thread that joins in call `body`, the caller among them, and returns once they all have. The parts
    /// `0..parts` are each given to one of them. Only [`Help::Together`] can fail, and then nothing has run.
    pub fn share(&self, parts: u64, help: Help, body: &Body<'_>) -> io::Result<()> {
        let threads = parts.min(self.threads(help) as u64);
        let boundary = |thread: u64| (u128::from(parts) * u128::from(thread) / u128::from(threads)) as u64;
        let stretch = |thread| Stretch { next: boundary(thread).into(), end: boundary(thread + 1) }.into();
        let work = Arc::new(SharedWork {
            // SAFETY: only the lifetime changes, and `JoinGuard` outlasts every use.
            body: unsafe { std::mem::transmute::<*const Body<'_>, *const Body<'static>>(body) },
            stretches: (0..threads).map(stretch).collect(),
            batch: parts.div_ceil(threads * BATCHES_PER_THREAD),
            inside: AtomicUsize::new(0),
            all_left: Default::default(),
        });
        let _join = JoinGuard(&work);
        match help {
            Help::AtOnce => self.wake(&work),
            Help::IfItLasts => {}
            Help::Together => self.wake_own_threads(&work)?,
        }
        let wake_later = (help == Help::IfItLasts).then(|| (self, Instant::now() + WORTH_WAKING));
        body(Batches { work: &work, thread: 0, visited: 0, wake_later });
        Ok(())
    }

    fn wake(&self, work: &Arc<SharedWork>) {
        if let Some(executor) = &self.executor {
            work.jobs().for_each(|job| executor.spawn(job));
        } else if let Err(error) = self.wake_own_threads(work) {
            tracing::warn!(%error, "the work uses one core");
        }
    }

    /// The jobs all start before any that comes later. Otherwise two launches whose groups wait for each other could
    /// each get some of the workers, and wait for the rest for ever.
    fn wake_own_threads(&self, work: &Arc<SharedWork>) -> io::Result<()> {
        self.pool.submit_together(work.jobs().map(|job| move || job.run()))
    }
}

impl SharedWork {
    fn jobs(self: &Arc<Self>) -> impl ExactSizeIterator<Item = Job> {
        (1..self.stretches.len()).map(|thread| Job { work: self.clone(), thread })
    }

    fn enter(&self) -> Option<WorkGuard<'_>> {
        let one_more = |inside: usize| (inside & CLOSED == 0).then_some(inside + 1);
        self.inside.fetch_update(Ordering::Acquire, Ordering::Relaxed, one_more).ok().map(|_| WorkGuard(self))
    }
}

/// A worker's hold on the work.
struct WorkGuard<'a>(&'a SharedWork);

impl Drop for WorkGuard<'_> {
    fn drop(&mut self) {
        if self.0.inside.fetch_sub(1, Ordering::Release) == CLOSED + 1 {
            let (lock, all_left) = &self.0.all_left;
            // The caller is now either asleep, or has yet to look at the count.
            drop(lock.lock());
            all_left.notify_one();
        }
    }
}

/// Waits for the workers that have begun, even after a panic, and turns the others away.
struct JoinGuard<'a>(&'a SharedWork);

impl Drop for JoinGuard<'_> {
    fn drop(&mut self) {
        let SharedWork { inside, all_left: (lock, all_left), .. } = self.0;
        inside.fetch_or(CLOSED, Ordering::Relaxed);
        let have_left = || inside.load(Ordering::Acquire) == CLOSED;
        if !spin_until(have_left) {
            all_left.wait_while(&mut lock.lock(), |()| !have_left());
        }
    }
}

/// Returns whether the condition came true in less time than sleeping would cost.
pub(crate) fn spin_until(condition: impl Fn() -> bool) -> bool {
    let mut since = None;
    while !condition() {
        if since.get_or_insert_with(Instant::now).elapsed() > WORTH_SPINNING {
            return false;
        }
        std::hint::spin_loop();
    }
    true
}

impl Batches<'_> {
    /// How many parts this thread gets if all take equally long.
    pub fn fair_share(&self) -> u64 {
        self.work.stretches[0].end
    }
}

impl Iterator for Batches<'_> {
    type Item = Range<u64>;

    fn next(&mut self) -> Option<Range<u64>> {
        let SharedWork { stretches, batch, .. } = &**self.work;
        while self.visited < stretches.len() {
            let stretch = &stretches[(self.thread + self.visited) % stretches.len()];
            let first = stretch.next.fetch_add(*batch, Ordering::Relaxed);
            if first < stretch.end {
                if let Some((workers, _)) = self.wake_later.take_if(|(_, when)| Instant::now() > *when) {
                    workers.wake(self.work);
                }
                return Some(first..stretch.end.min(first + batch));
            }
            self.visited += 1;
        }
        None
    }
}
