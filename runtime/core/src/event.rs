//! Events tell how far a command has come. They order nothing themselves: a queue looks at them when it is poked.

use std::sync::{Arc, OnceLock};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::queue::{Scheduler, Tell, Ticket};
use crate::{Context, Error, ErrorKind, Result, host};

/// How far a command has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// It is waiting for its turn.
    Queued,
    /// It has been handed to the device. A [`UserEvent`] starts here.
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
#[derive(Clone)]
pub struct Event(Arc<Inner>);

struct Inner {
    context: Context,
    /// `None` for a user event.
    command: Option<(Arc<Scheduler>, Ticket)>,
    outcome: OnceLock<Result<()>>,
    state: Mutex<State>,
    user_event_ended: Condvar,
}

type Callback = Box<dyn FnOnce(&Event) + Send>;

struct State {
    status: Status,
    times: Option<Times>,
    callbacks: Vec<(Status, Callback)>,
    /// Other queues, in which a command waits for this event.
    watchers: Vec<Arc<Scheduler>>,
}

impl Event {
    pub(crate) fn new(context: Context, command: Option<(Arc<Scheduler>, Ticket)>, timed: bool) -> Self {
        let status = if command.is_some() { Status::Queued } else { Status::Submitted };
        let times = timed.then(|| Times { queued: crate::clock(), ..Times::default() });
        let state = Mutex::new(State { status, times, callbacks: Vec::new(), watchers: Vec::new() });
        Self(Arc::new(Inner {
            context,
            command,
            outcome: OnceLock::new(),
            state,
            user_event_ended: Condvar::new(),
        }))
    }

    /// The context of the command.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// How far the command has come.
    pub fn status(&self) -> Status {
        self.0.state.lock().status
    }

    /// Whether the command succeeded, once it has ended. This never blocks.
    pub fn outcome(&self) -> Option<&Result<()>> {
        self.0.outcome.get()
    }

    /// The command's times, if it has succeeded in a queue with [profiling](crate::QueueOptions::profiling).
    pub fn times(&self) -> Option<Times> {
        self.0.state.lock().times.filter(|_| self.outcome() == Some(&Ok(())))
    }

    /// Blocks until the command has ended. Meanwhile this thread runs it, and those ahead of it in its queue.
    /// The error is the command's own, or else that of one of those, if no caller has been told of it yet.
    pub fn wait(&self) -> Result<()> {
        self.wait_and(Tell::AnyFailure)
    }

    /// Like [`Self::wait`], but the error is only ever the command's own. An earlier one is left for the next wait.
    pub fn wait_for_outcome(&self) -> Result<()> {
        self.wait_and(Tell::OwnFailure)
    }

    fn wait_and(&self, tell: Tell) -> Result<()> {
        host::refuse_forked_child()?;
        let earlier = match &self.0.command {
            Some((scheduler, ticket)) => scheduler.help_until(*ticket, Some(self), tell),
            None => {
                self.0
                    .user_event_ended
                    .wait_while(&mut self.0.state.lock(), |state| state.status < Status::Ended);
                Ok(())
            }
        };
        self.0.outcome.wait().clone().and(earlier)
    }

    /// Calls `callback` on a thread of Cruller's, once the command has reached `status` or passed it.
    pub fn on(&self, status: Status, callback: impl FnOnce(&Self) + Send + 'static) {
        let mut state = self.0.state.lock();
        state.callbacks.push((status, Box::new(callback)));
        self.send_due_callbacks(state);
    }

    /// Has `watcher` poked when this event ends. Returns the queue to flush for that to happen soon.
    pub(crate) fn watch(&self, watcher: &Arc<Scheduler>) -> Option<&Arc<Scheduler>> {
        let own = self.0.command.as_ref().map(|(scheduler, _)| scheduler);
        let mut state = self.0.state.lock();
        if state.status == Status::Ended
            || own.into_iter().chain(&state.watchers).any(|known| Arc::ptr_eq(known, watcher))
        {
            return None;
        }
        state.watchers.push(watcher.clone());
        own
    }

    pub(crate) fn start(&self) {
        let mut state = self.0.state.lock();
        state.status = Status::Running;
        if let Some(times) = &mut state.times {
            times.started = crate::clock();
        }
        self.send_due_callbacks(state);
    }

    /// Ends the event, unless it has ended already.
    pub(crate) fn end(&self, outcome: Result<()>) -> bool {
        let mut state = self.0.state.lock();
        if self.0.outcome.set(outcome).is_err() {
            return false;
        }
        state.status = Status::Ended;
        if let Some(times) = &mut state.times {
            times.ended = crate::clock();
        }
        let watchers = std::mem::take(&mut state.watchers);
        self.send_due_callbacks(state);
        self.0.user_event_ended.notify_all();
        watchers.iter().for_each(Scheduler::flush);
        true
    }

    /// They are queued under the lock, which keeps their order, and run without it.
    fn send_due_callbacks(&self, mut state: MutexGuard<'_, State>) {
        let (reached, waiting) = (state.status, state.callbacks.len());
        let jobs = &self.context().platform().shared.callbacks;
        state.callbacks.sort_by_key(|(status, _)| *status);
        for (_, callback) in state.callbacks.extract_if(.., |(status, _)| *status <= reached) {
            let event = self.clone();
            jobs.queue(move |_| callback(&event));
        }
        if state.callbacks.len() < waiting {
            drop(state);
            jobs.dispatch();
        }
    }
}

/// An event that the host ends, to hold commands back until then. Dropping it first fails them.
pub struct UserEvent(Event);

impl Context {
    /// A new event for the host to end.
    pub fn user_event(&self) -> UserEvent {
        UserEvent(Event::new(self.clone(), None, false))
    }
}

impl UserEvent {
    /// The event for commands to wait for.
    pub fn event(&self) -> &Event {
        &self.0
    }

    /// Lets the waiting commands run. Returns `false`, and does nothing, if the event had ended.
    pub fn complete(&self) -> bool {
        self.0.end(Ok(()))
    }

    /// Fails the waiting commands. Returns `false`, and does nothing, if the event had ended.
    pub fn fail(&self, code: i32) -> bool {
        self.0
            .end(Err(Error::new(ErrorKind::User(code), format!("the host failed a user event with {code}"))))
    }
}

impl Drop for UserEvent {
    fn drop(&mut self) {
        if !crate::is_forked_child() {
            self.0.end(Err(Error::new(ErrorKind::Dependency, "a user event was released before it was set")));
        }
    }
}
