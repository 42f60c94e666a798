//! Queues, and the commands that only order others. Transfers and launches add theirs in their own modules.
//!
//! A queue only decides which earlier commands a new one waits for. From there on, all of a context's commands are one
//! graph (`node`), and a command is started (`start`) by the first of these to claim it:
//!
//! - the thread that enqueues it, if nothing holds it up and that takes only a moment;
//! - a thread that waits for it, or for one that depends on it (`waiter`);
//! - a runner (`runners`).
//!
//! On an accelerator, starting a command only puts it on a stream, and it ends later (`in_flight`).

mod in_flight;
mod node;
mod runners;
mod semaphore;
mod start;
mod state;
mod waiter;

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

pub(crate) use self::in_flight::InFlight;
use self::node::Nodes;
pub(crate) use self::node::{Node, NodeOrigin};
pub(crate) use self::runners::Runners;
pub use self::semaphore::Semaphore;
use self::start::Starter;
pub(crate) use self::state::{FailureScope, QueueState};
use crate::command::Command;
use crate::sweep::push_and_sweep;
use crate::{Context, Device, Event, Result, host};

/// How a queue behaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueOptions {
    /// Only wait lists and barriers order commands, and those that are independent may run side by side.
    pub out_of_order: bool,
    /// Events keep their [`Times`](crate::Times).
    pub profiling: bool,
}

/// Commands for one device, which run in order. Clones are handles to the same queue.
///
/// A command that takes only a moment runs as it is enqueued, if its turn has come. Another starts when a thread waits
/// for it, when the queue is flushed, or else about a millisecond later. Dropping the queue cancels nothing.
///
/// ```
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// let options = cruller::QueueOptions { out_of_order: true, profiling: true };
/// let queue = context.queue_on(&context.devices()[0], options)?;
/// let (first, second) = (context.buffer::<u32>(2)?, context.buffer::<u32>(2)?);
///
/// let filled = queue.fill(&first, 7)?;
/// let copied = queue.after([filled]).copy(&first, &second)?;
/// assert_eq!(queue.after([copied.clone()]).read(&second)?, [7, 7]);
/// assert!(copied.times().is_some_and(|times| times.started <= times.ended));
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone)]
pub struct Queue {
    inner: Arc<Inner>,
    waits: SmallVec<[Event; 2]>,
}

struct Inner {
    state: Arc<QueueState>,
    frontier: Mutex<Frontier>,
}

/// The earlier commands that a new one may have to wait for.
#[derive(Default)]
struct Frontier {
    /// The last command that no later one may pass. In an in-order queue, every command is such a barrier.
    barrier: Option<Arc<Node>>,
    /// The commands since the barrier. Those that have ended are dropped now and then.
    open: Vec<Arc<Node>>,
}

/// What a command needs of the others in an out-of-order queue, besides its wait list.
#[derive(Clone, Copy, Default)]
struct Fence {
    after_all_earlier: bool,
    before_all_later: bool,
}

impl Frontier {
    fn add(&mut self, node: &Arc<Node>, fence: Fence) {
        if let Some(barrier) = &self.barrier {
            barrier.precede(node, false);
        }
        if fence.after_all_earlier {
            self.open.drain(..).for_each(|earlier| earlier.precede(node, false));
        }
        if fence.before_all_later {
            self.barrier = Some(node.clone());
            return;
        }
        push_and_sweep(&mut self.open, node.clone(), |earlier| !earlier.has_ended());
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if !crate::has_lost_threads() {
            self.state.flush();
        }
    }
}

impl Context {
    /// A new in-order queue on the first device.
    pub fn queue(&self) -> Queue {
        self.queue_on(&self.devices()[0], QueueOptions::default()).expect("the device is one of ours")
    }

    /// A new queue on one of the context's devices.
    pub fn queue_on(&self, device: &Device, options: QueueOptions) -> Result<Queue> {
        let inner = Inner { state: QueueState::new(self, device, options)?, frontier: Mutex::default() };
        Ok(Queue { inner: Arc::new(inner), waits: SmallVec::new() })
    }
}

impl Queue {
    /// The queue's context.
    pub fn context(&self) -> &Context {
        &self.inner.state.context
    }

    /// The device that runs the queue's launches.
    pub fn device(&self) -> &Device {
        &self.inner.state.device
    }

    /// How the queue behaves.
    pub fn options(&self) -> QueueOptions {
        self.inner.state.options
    }

    /// A handle to this queue whose commands also wait for `events`, and fail if one of those does.
    #[must_use]
    pub fn after(&self, events: impl IntoIterator<Item = Event>) -> Self {
        let mut handle = Self { inner: self.inner.clone(), waits: SmallVec::new() };
        self.waits.iter().cloned().chain(events).for_each(|event| handle.waits.push(event));
        handle
    }

    /// An event that ends after those given to [`after`](Self::after), or without any, after every earlier command.
    pub fn marker(&self) -> Result<Event> {
        self.submit(
            Box::new(Command::Nothing),
            Fence { after_all_earlier: self.waits.is_empty(), before_all_later: false },
        )
    }

    /// A [marker](Self::marker) that no later command passes.
    pub fn barrier(&self) -> Result<Event> {
        self.submit(
            Box::new(Command::Nothing),
            Fence { after_all_earlier: self.waits.is_empty(), before_all_later: true },
        )
    }

    /// A command that does nothing but keep `value` alive until its turn.
    pub fn keep_alive(&self, value: impl Send + 'static) -> Result<Event> {
        self.enqueue(Command::Keep(Box::new(value)))
    }

    /// Whether every command so far has ended.
    pub fn is_idle(&self) -> bool {
        self.unfinished().iter().all(|event| event.outcome().is_some())
    }

    /// Whether some command is held up by a user event, or by a wait for one of Cruller's own semaphores.
    pub fn waits_for_the_host(&self) -> bool {
        Node::are_behind_a_user_event(self.context(), self.unfinished().iter().map(Event::node))
    }

    /// Has the commands so far start as soon as they can, and returns at once.
    pub fn flush(&self) {
        if !crate::has_lost_threads() {
            self.inner.state.flush();
        }
    }

    /// Runs the commands so far to their end. If one failed on the device and no caller has been told, this says so.
    pub fn finish(&self) -> Result<()> {
        host::require_threads()?;
        let state = &self.inner.state;
        let newest = state.newest();
        Node::wait_for_all(self.unfinished().iter().map(Event::node));
        state.take_failure(newest, FailureScope::OwnOrEarlier)
    }

    /// Once these have ended, every command so far has.
    fn unfinished(&self) -> SmallVec<[Event; 1]> {
        let mut frontier = self.inner.frontier.lock();
        frontier.open.retain(|node| !node.has_ended());
        frontier
            .barrier
            .iter()
            .chain(&frontier.open)
            .filter(|node| !node.has_ended())
            .map(Event::observing)
            .collect()
    }

    #[inline]
    pub(crate) fn enqueue(&self, command: Command) -> Result<Event> {
        self.submit(Box::new(command), Fence::default())
    }

    fn submit(&self, command: Box<Command>, fence: Fence) -> Result<Event> {
        host::require_threads()?;
        let Inner { state, frontier } = &*self.inner;
        self.waits.iter().try_for_each(|event| state.context.require_same(event.context(), "event"))?;
        let in_order = Fence { after_all_earlier: false, before_all_later: true };

        let mut frontier = frontier.lock();
        let ticket = state.new_ticket();
        let event = Event::new(NodeOrigin::Queue(state.clone(), ticket));
        frontier.add(event.node(), if state.options.out_of_order { fence } else { in_order });
        drop(frontier);
        self.waits.iter().for_each(|earlier| earlier.node().precede(event.node(), true));

        let mut ready = Nodes::new();
        if let Some(claim) = event.node().arm(command)
            && let Some(declined) = claim.start(Starter::Enqueuer, &mut ready)
        {
            let _scope = state.context.platform().shared.tracer.enter();
            state.run_soon(declined.give_up());
            // Another thread may have come to wait for it meanwhile.
            if state.has_flushed(ticket) {
                state.flush();
            }
        }
        QueueState::run_now(ready);
        Ok(event)
    }
}

impl Node {
    /// Ends a user event, unless it has ended already.
    pub fn end_by_host(self: &Arc<Self>, outcome: Result<()>) -> bool {
        let mut ready = Nodes::new();
        let was_pending = self.end(outcome, &mut ready);
        QueueState::run_now(ready);
        was_pending
    }
}
