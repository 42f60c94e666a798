//! The threads that share one launch or one large copy: ours, or the host's own.
//!
//! Each thread starts on its own stretch of the parts, which keeps its data in its own cache from one launch to the
//! next, and then helps with the others'. The caller always takes part, and waits only for helpers that have
//! begun. So work ends even if no helper ever comes.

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
/// A launch that has to start threads is slower, so they outlast a pause in the host's work.
const LINGER: Duration = Duration::from_secs(5);
/// Enough that a helper is still awake for a launch that follows the last at once.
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
            // SAFETY: `Workers::share` does not return while a helper is inside.
            unsafe { (*work.body)(Batches { work: &work, thread, visited: 0, call: None }) };
        }
    }
}

/// When helpers are asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Help {
    AtOnce,
    /// Once the work has outlasted [`WORTH_WAKING`].
    IfItLasts,
    /// Parts may wait for each other, so every helper must come. Only our own threads can promise that.
    Together,
}

/// Clones are handles to the same threads.
#[derive(Clone)]
pub(crate) struct Workers {
    /// Counts the caller.
    own_threads: usize,
    helpers: Pool,
    executor: Option<Arc<dyn Executor>>,
}

type Body<'a> = dyn Fn(Batches<'_>) + Sync + 'a;

struct SharedWork {
    body: *const Body<'static>,
    stretches: Box<[CachePadded<Stretch>]>,
    batch: u64,
    /// How many helpers are at work, and [`CLOSED`] once no more may begin.
    inside: AtomicUsize,
    /// Wakes the caller. That may be running a host's thread-exit handler, where Rust can no longer park it.
    all_left: (Mutex<()>, Condvar),
}

const CLOSED: usize = 1 << (usize::BITS - 1);

// SAFETY: the body is `Sync`, and the other fields are both.
unsafe impl Send for SharedWork {}
// SAFETY: as above.
unsafe impl Sync for SharedWork {}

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
    /// Whom the caller has yet to ask for help, and when.
    call: Option<(&'a Workers, Instant)>,
}

impl Workers {
    pub fn new(threads: usize) -> Self {
        let named = PoolOptions::named("cruller-worker");
        let options = PoolOptions { most_threads: threads - 1, alert: ALERT, linger: LINGER, ..named };
        Self { own_threads: threads, helpers: Pool::new(options), executor: None }
    }

    pub fn on(&self, executor: Arc<dyn Executor>) -> Self {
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
            // SAFETY: only the lifetime changes, and `Closing` outlasts every use.
            body: unsafe { std::mem::transmute::<*const Body<'_>, *const Body<'static>>(body) },
            stretches: (0..threads).map(stretch).collect(),
            batch: parts.div_ceil(threads * BATCHES_PER_THREAD),
            inside: AtomicUsize::new(0),
            all_left: Default::default(),
        });
        let _closing = Closing(&work);
        match help {
            Help::AtOnce => self.call(&work),
            Help::IfItLasts => {}
            Help::Together => self.call_own_threads(&work)?,
        }
        let call = (help == Help::IfItLasts).then(|| (self, Instant::now() + WORTH_WAKING));
        body(Batches { work: &work, thread: 0, visited: 0, call });
        Ok(())
    }

    fn call(&self, work: &Arc<SharedWork>) {
        if let Some(executor) = &self.executor {
            work.jobs().for_each(|job| executor.spawn(job));
        } else if let Err(error) = self.call_own_threads(work) {
            tracing::warn!(%error, "the work uses one core");
        }
    }

    /// The jobs all start before any that comes later. Otherwise two launches whose groups wait for each other could
    /// each get some of the helpers, and wait for the rest for ever.
    fn call_own_threads(&self, work: &Arc<SharedWork>) -> io::Result<()> {
        self.helpers.submit_together(work.jobs().map(|job| move || job.run()))
    }
}

impl SharedWork {
    fn jobs(self: &Arc<Self>) -> impl ExactSizeIterator<Item = Job> {
        (1..self.stretches.len()).map(|thread| Job { work: self.clone(), thread })
    }

    fn enter(&self) -> Option<Inside<'_>> {
        let one_more = |inside: usize| (inside & CLOSED == 0).then_some(inside + 1);
        self.inside.fetch_update(Ordering::Acquire, Ordering::Relaxed, one_more).ok().map(|_| Inside(self))
    }
}

/// A helper's hold on the work.
struct Inside<'a>(&'a SharedWork);

impl Drop for Inside<'_> {
    fn drop(&mut self) {
        if self.0.inside.fetch_sub(1, Ordering::Release) == CLOSED + 1 {
            let (lock, all_left) = &self.0.all_left;
            // The caller is now either asleep, or has yet to look at the count.
            drop(lock.lock());
            all_left.notify_one();
        }
    }
}

/// Waits for the helpers that have begun, even after a panic, and turns the others away.
struct Closing<'a>(&'a SharedWork);

impl Drop for Closing<'_> {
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
                if let Some((workers, _)) = self.call.take_if(|(_, when)| Instant::now() > *when) {
                    workers.call(self.work);
                }
                return Some(first..stretch.end.min(first + batch));
            }
            self.visited += 1;
        }
        None
    }
}
