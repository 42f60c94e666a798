//! Events tell how far a command has come. Each is the host's handle to a node of the queues' graph.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::queue::{FailureScope, Node, NodeOrigin};
use crate::{Context, Error, ErrorKind, Result, host};

/// How far a command has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// It is waiting for its turn, and its queue has not been flushed.
    Queued,
    /// It has been flushed, or is on a GPU's stream. A [`UserEvent`] starts here.
    Submitted,
    /// It is under way.
    Running,
    /// It has finished or failed: see [`Event::outcome`].
    Ended,
}

/// When a command passed each stage, by [`clock`](crate::clock).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times {
    /// When it was enqueued.
    pub queued: u64,
    /// When it began to run.
    pub started: u64,
    /// When it had finished.
    pub ended: u64,
}

/// A command's progress. Clones are handles to the same event.
///
/// ```
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// let filled = context.queue().fill(&context.buffer::<f32>(1 << 20)?, 1.0)?;
/// let (sender, told) = std::sync::mpsc::channel();
/// filled.on(cruller::Status::Ended, move |event| sender.send(event.outcome().cloned()).unwrap());
/// filled.wait()?;
/// assert_eq!(told.recv().unwrap(), Some(Ok(())));
/// # Ok::<(), cruller::Error>(())
/// ```
pub struct Event(Arc<Node>);

impl Event {
    pub(crate) fn new(origin: NodeOrigin) -> Self {
        Self(Node::new(origin))
    }

    pub(crate) fn observing(node: &Arc<Node>) -> Self {
        node.observers.fetch_add(1, Ordering::Relaxed);
        Self(node.clone())
    }

    pub(crate) fn node(&self) -> &Arc<Node> {
        &self.0
    }

    /// The context of the command.
    pub fn context(&self) -> &Context {
        self.0.context()
    }

    /// How far the command has come.
    pub fn status(&self) -> Status {
        if self.outcome().is_some() { Status::Ended } else { self.0.status() }
    }

    /// Whether the command succeeded, once it has ended. This never waits for it.
    pub fn outcome(&self) -> Option<&Result<()>> {
        if !crate::has_lost_threads() {
            self.0.poll();
        }
        self.0.outcome.get()
    }

    /// The command's times, if it has succeeded in a queue with [profiling](crate::QueueOptions::profiling).
    pub fn times(&self) -> Option<Times> {
        self.outcome()?.as_ref().ok().and(self.0.times())
    }

    /// Blocks until the command has ended. Meanwhile this thread runs it, and those that it waits for in any queue.
    /// The error is the command's own, or else that of one ahead of it in its queue, if no caller has been told yet.
    pub fn wait(&self) -> Result<()> {
        self.wait_reporting(FailureScope::OwnOrEarlier)
    }

    /// Like [`Self::wait`], but the error is only ever the command's own. An earlier one is left for the next wait.
    pub fn wait_for_outcome(&self) -> Result<()> {
        self.wait_reporting(FailureScope::Own)
    }

    /// Blocks until all these commands have ended, which lets independent ones run side by side. The error is the first
    /// of their own.
    pub fn wait_for_all<'a>(events: impl IntoIterator<Item = &'a Self, IntoIter: Clone>) -> Result<()> {
        host::require_threads()?;
        let events = events.into_iter();
        Node::wait_for_all(events.clone().map(Self::node));
        events.map(Self::wait_for_outcome).fold(Ok(()), Result::and)
    }

    fn wait_reporting(&self, scope: FailureScope) -> Result<()> {
        host::require_threads()?;
        let earlier = self.0.wait(scope);
        self.0.outcome.wait().clone().and(earlier)
    }

    /// Calls `callback` on a thread of Cruller's, once the command has reached `status` or passed it.
    pub fn on(&self, status: Status, callback: impl FnOnce(&Self) + Send + 'static) {
        self.0.add_callback(status, Box::new(callback));
    }
}

impl Clone for Event {
    fn clone(&self) -> Self {
        Self::observing(&self.0)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.0.observers.fetch_sub(1, Ordering::Relaxed);
    }
}

/// An event that the host ends, to hold commands back until then. Dropping it first fails them.
///
/// ```
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// let (assets_loaded, values) = (context.user_event(), context.buffer::<u8>(1)?);
/// let filled = context.queue().after([assets_loaded.event().clone()]).fill(&values, 1)?;
/// assert!(filled.outcome().is_none());
/// assets_loaded.complete();
/// filled.wait()?;
/// # Ok::<(), cruller::Error>(())
/// ```
pub struct UserEvent(Event);

impl Context {
    /// A new event for the host to end.
    pub fn user_event(&self) -> UserEvent {
        let event = Event::new(NodeOrigin::Host(self.clone()));
        // Another thread may have held the list's lock at the fork.
        if !crate::has_lost_threads() {
            self.user_events().add(event.node());
        }
        UserEvent(event)
    }
}

impl UserEvent {
    /// The event for commands to wait for.
    pub fn event(&self) -> &Event {
        &self.0
    }

    /// Lets the waiting commands run. Returns `false`, and does nothing, if the event had ended.
    pub fn complete(&self) -> bool {
        self.0.node().end_by_host(Ok(()))
    }

    /// Fails the waiting commands. Returns `false`, and does nothing, if the event had ended.
    pub fn fail(&self, code: i32) -> bool {
        self.0.node().end_by_host(Err(Error::new(
            ErrorKind::User(code),
            format!("the host failed a user event with {code}"),
        )))
    }
}

impl Drop for UserEvent {
    fn drop(&mut self) {
        if !crate::has_lost_threads() {
            self.0.node().end_by_host(Err(Error::new(
                ErrorKind::Dependency,
                "a user event was released before it was set",
            )));
        }
    }
}
