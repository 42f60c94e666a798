//! The threads that start the commands that nobody waits for. A platform's queues share them, so an idle queue
//! costs none.
//!
//! Waking a runner costs more than a small kernel does. So an unflushed command is first left for a thread that may
//! come to wait for it, and a timer calls a runner after [`GRACE`]. While commands keep arriving the timer keeps
//! ticking, so that enqueueing need not wake it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use cruller_host::pool::{JobThread, Pool, PoolOptions};
use cruller_host::thread::CALLBACK_STACK_SIZE;
use parking_lot::Mutex;

use super::node::Nodes;
use super::start::Starter;
use super::state::QueueState;

const GRACE: Duration = Duration::from_micros(400);
/// How many ticks without a command end the timer.
pub(super) const IDLE_TICKS: u32 = 8;
/// How long a ready command waits for a busy runner before it gets a new one. Commands of different queues may wait for
/// each other, so each must get a thread in the end.
const PATIENCE: Duration = Duration::from_millis(1);
const MOST_THREADS: usize = 1024;
/// How long an idle runner spins, so that it is still awake for a command that is flushed as soon as the last has
/// ended.
const ALERT: Duration = Duration::from_micros(50);

pub(crate) struct Runners {
    /// How many commands of one out-of-order queue may run at once.
    pub(super) side_by_side: usize,
    runners: Pool,
    /// For the timer, and the threads that watch streams.
    watchers: Pool,
    /// The queues that the timer looks at, while it ticks.
    timed: Arc<Mutex<Option<Vec<Weak<QueueState>>>>>,
}

impl Runners {
    pub fn new(threads: usize) -> Self {
        // Whoever ends a command may free a buffer, and so run the host's callback.
        let options = |name| PoolOptions {
            stack_size: CALLBACK_STACK_SIZE,
            most_threads: MOST_THREADS,
            ..PoolOptions::named(name)
        };
        let runners = PoolOptions {
            side_by_side: threads,
            patience: PATIENCE,
            alert: ALERT,
            ..options("cruller-queue")
        };
        Self {
            side_by_side: threads,
            runners: Pool::new(runners),
            watchers: Pool::new(options("cruller-watch")),
            timed: Arc::default(),
        }
    }

    pub(super) fn call(&self, queue: &Arc<QueueState>) {
        let queue = queue.clone();
        self.runners.submit(move |_| run(&queue));
    }

    pub(super) fn watch(&self, watcher: impl FnOnce(JobThread) + Send + 'static) {
        self.watchers.submit(watcher);
    }

    /// Has the timer call [`QueueState::on_timer`] at each tick, until that returns `false`.
    pub(super) fn add_to_timer(&self, queue: &Arc<QueueState>) {
        let mut timed = self.timed.lock();
        let is_ticking = timed.is_some();
        timed.get_or_insert_default().push(Arc::downgrade(queue));
        drop(timed);
        if !is_ticking {
            let timed = self.timed.clone();
            // If no thread can be started, the timer runs on the caller's, and must not put that to sleep.
            self.watch(move |thread| tick(&timed, if thread.is_ok() { GRACE } else { Duration::ZERO }));
        }
    }
}

fn tick(timed: &Mutex<Option<Vec<Weak<QueueState>>>>, pause: Duration) {
    let mut queues = Vec::new();
    let mut idle_ticks = 0;
    loop {
        std::thread::sleep(pause);
        let mut timed = timed.lock();
        queues.append(timed.get_or_insert_default());
        idle_ticks = if queues.is_empty() { idle_ticks + 1 } else { 0 };
        if idle_ticks == IDLE_TICKS {
            *timed = None;
            return;
        }
        drop(timed);
        queues.retain(|queue| queue.upgrade().is_some_and(|queue| queue.on_timer()));
    }
}

/// A runner's job. It goes on with a command that its last one has made ready, which saves waking another thread.
fn run(queue: &Arc<QueueState>) {
    let mut next = queue.next_for_runner(true);
    while let Some(claim) = next {
        let mut ready = Nodes::new();
        claim.start(Starter::Dedicated(&|| {}), &mut ready);
        // An out-of-order queue has only so many runners, so they stay in it.
        let may_follow = |other: &Arc<QueueState>| !queue.options.out_of_order || Arc::ptr_eq(queue, other);
        next = ready.iter().filter(|node| may_follow(node.queue())).find_map(|node| node.claim());
        ready.retain(|node| node.is_ready());
        QueueState::run_now(ready);
        next = next.or_else(|| queue.next_for_runner(false));
    }
}
