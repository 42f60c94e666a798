//! Who runs a queue's commands, and when.
//!
//! Handing a command to another thread and back costs more than a small kernel does. So a thread that waits for
//! commands runs them itself, and the queue's own thread takes only those that nobody comes for: at once after a
//! flush, and otherwise after [`GRACE`]. While commands keep arriving, that thread dozes on a timer, so that
//! enqueueing need not wake it. One thread at a time runs a queue's commands; a launch has all the cores anyway.
//! On a device with streams, that thread starts a row of launches before it waits for the first.
//!
//! Locks are taken in this order: a scheduler's, an event's, the callback thread's. No command runs under any.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use cruller_host::thread::{self, CALLBACK_STACK_SIZE, LINGER};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::QueueOptions;
use crate::error::contain;
use crate::{Context, Error, ErrorKind, Event, Result};

/// How long an unflushed command is left for a thread that may come to wait for it.
const GRACE: Duration = Duration::from_micros(500);

/// A command's place in its queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

/// Which failure on the device a waiting thread is told of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tell {
    /// That of the awaited command, or of one ahead of it.
    AnyFailure,
    OwnFailure,
}

/// What a command needs of the others in an out-of-order queue, besides its wait list.
#[derive(Clone, Copy, Default)]
pub(super) struct Fence {
    pub after_all_earlier: bool,
    pub before_all_later: bool,
}

/// The launches that are started before the first of them is waited for.
const MOST_IN_FLIGHT: usize = 64;

/// Waits for a command that is still under way, on the thread that started it.
pub(crate) type InFlight = Box<dyn FnOnce() -> Result<()>>;

pub(super) struct Work {
    /// Whether it may start behind launches that are in flight.
    pub is_launch: bool,
    pub start: Box<dyn FnOnce() -> Result<Option<InFlight>> + Send>,
}

struct Command {
    ticket: Ticket,
    event: Event,
    waits: Vec<Event>,
    fence: Fence,
    work: Work,
}

impl Command {
    fn is_unblocked(&self) -> bool {
        self.waits.iter().all(|event| event.outcome().is_some())
    }
}

pub(crate) struct Scheduler {
    options: QueueOptions,
    state: Mutex<State>,
    /// Wakes the threads in [`Self::help_until`].
    progress: Condvar,
    /// Wakes the queue's own thread.
    summons: Condvar,
}

#[derive(Default)]
struct State {
    pending: VecDeque<Command>,
    running: Option<Ticket>,
    newest: Ticket,
    /// How many commands have ended.
    ended: u64,
    /// Commands up to this one are past their grace.
    due: Ticket,
    /// What each thread in [`Scheduler::help_until`] waits for.
    awaited: Vec<Ticket>,
    worker: Worker,
    /// The queue has been dropped, so no command will be added.
    closed: bool,
    /// The first failure on the device that no waiting thread has been told of.
    untold: Option<(Ticket, Error)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Worker {
    #[default]
    Absent,
    /// Running a command or dozing: it will look at the queue again by itself.
    Alert,
    Asleep,
}

impl State {
    /// The place of the first command that can start now.
    fn runnable(&self, options: QueueOptions) -> Option<usize> {
        if self.running.is_some() {
            return None;
        }
        for (place, command) in self.pending.iter().enumerate() {
            let has_turn = place == 0 || !command.fence.after_all_earlier;
            if has_turn && command.is_unblocked() {
                return Some(place);
            }
            if !options.out_of_order || command.fence.before_all_later {
                break;
            }
        }
        None
    }

    /// Like [`Self::runnable`], for a command that is due and that no waiting thread will run.
    fn unclaimed(&self, options: QueueOptions) -> Option<usize> {
        self.runnable(options).filter(|&place| {
            let ticket = self.pending[place].ticket;
            ticket <= self.due && self.awaited.iter().all(|&awaited| awaited < ticket)
        })
    }

    fn has_ended_all_up_to(&self, ticket: Ticket) -> bool {
        self.running.into_iter().chain(self.pending.front().map(|next| next.ticket)).all(|open| open > ticket)
    }
}

impl Scheduler {
    pub(super) fn new(options: QueueOptions) -> Arc<Self> {
        Arc::new(Self { options, state: Mutex::default(), progress: Condvar::new(), summons: Condvar::new() })
    }

    pub(super) fn submit(
        self: &Arc<Self>,
        context: &Context,
        waits: Vec<Event>,
        fence: Fence,
        work: Work,
    ) -> Result<Event> {
        waits.iter().filter_map(|event| event.watch(self)).for_each(Self::flush);
        let mut state = self.state.lock();
        if state.worker != Worker::Alert {
            self.summon(&mut state).map_err(|error| {
                Error::new(ErrorKind::OutOfResources, format!("cannot start the queue's thread: {error}"))
            })?;
        }
        state.newest.0 += 1;
        let ticket = state.newest;
        let event = Event::new(context.clone(), Some((self.clone(), ticket)), self.options.profiling);
        state.pending.push_back(Command { ticket, event: event.clone(), waits, fence, work });
        Ok(event)
    }

    /// Starts whatever can start, without waiting for it.
    pub(crate) fn flush(self: &Arc<Self>) {
        let mut state = self.state.lock();
        self.progress.notify_all();
        state.due = state.newest;
        self.summon_if_needed(&mut state);
    }

    pub(super) fn close(self: &Arc<Self>) {
        let mut state = self.state.lock();
        (state.closed, state.due) = (true, state.newest);
        self.summons.notify_one();
    }

    pub(super) fn is_idle(&self) -> bool {
        let state = self.state.lock();
        state.ended == state.newest.0
    }

    pub(super) fn finish(self: &Arc<Self>) -> Result<()> {
        let newest = self.state.lock().newest;
        self.help_until(newest, None, Tell::AnyFailure)
    }

    /// Runs commands up to `ticket` until `event` has ended, or without one until they all have.
    pub(crate) fn help_until(
        self: &Arc<Self>,
        ticket: Ticket,
        event: Option<&Event>,
        tell: Tell,
    ) -> Result<()> {
        let mut state = self.state.lock();
        state.due = state.newest;
        state.awaited.push(ticket);
        while !state.has_ended_all_up_to(ticket) && event.is_none_or(|event| event.outcome().is_none()) {
            match state.runnable(self.options).filter(|&place| state.pending[place].ticket <= ticket) {
                Some(place) => self.run(&mut state, place, ticket),
                None => {
                    self.summon_if_needed(&mut state);
                    self.progress.wait(&mut state);
                }
            }
        }
        let own = state.awaited.iter().position(|&awaited| awaited == ticket).expect("pushed above");
        state.awaited.swap_remove(own);
        self.summon_if_needed(&mut state);
        let is_told = |failed: Ticket| failed == ticket || failed < ticket && tell == Tell::AnyFailure;
        state.untold.take_if(|(failed, _)| is_told(*failed)).map_or(Ok(()), |(_, error)| Err(error))
    }

    fn summon_if_needed(&self, state: &mut State) {
        // The thread stays for as long as a command is pending, so there is one to wake.
        if state.unclaimed(self.options).is_some() {
            state.worker = Worker::Alert;
            self.summons.notify_one();
        }
    }

    fn summon(self: &Arc<Self>, state: &mut State) -> std::io::Result<()> {
        if state.worker == Worker::Absent {
            let scheduler = self.clone();
            thread::spawn("cruller-queue", CALLBACK_STACK_SIZE, move || scheduler.serve())?;
        }
        state.worker = Worker::Alert;
        self.summons.notify_one();
        Ok(())
    }

    /// The life of the queue's own thread.
    fn serve(&self) {
        let mut state = self.state.lock();
        let mut seen = Ticket::default();
        loop {
            if let Some(place) = state.unclaimed(self.options) {
                let due = state.due;
                self.run(&mut state, place, due);
                // Those enqueued meanwhile have nobody waiting for them either.
                state.due = state.newest;
            } else if state.closed && state.pending.is_empty() {
                break;
            } else if state.newest > seen || state.due < seen {
                seen = state.newest;
                if self.summons.wait_for(&mut state, GRACE).timed_out() {
                    state.due = state.due.max(seen);
                }
            } else {
                state.worker = Worker::Asleep;
                let idle = self.summons.wait_for(&mut state, LINGER).timed_out();
                if idle && state.worker == Worker::Asleep && state.pending.is_empty() {
                    break;
                }
                state.worker = Worker::Alert;
            }
        }
        state.worker = Worker::Absent;
    }

    /// Runs the command at `place`. While it is in flight, launches up to `last` may follow it onto the device.
    fn run(&self, state: &mut MutexGuard<State>, place: usize, last: Ticket) {
        let mut command = state.pending.remove(place).expect("a runnable place");
        state.running = Some(command.ticket);
        let mut ahead = Vec::new();
        let newest = loop {
            let Command { ticket, event, waits, work, .. } = command;
            let started = MutexGuard::unlocked(state, || Self::start(&event, waits, work));
            // Times would include the wait for those ahead.
            let has_room =
                matches!(started, Ok(Some(_))) && !self.options.profiling && ahead.len() + 1 < MOST_IN_FLIGHT;
            let follows = |next: &mut Command| {
                has_room
                    && next.work.is_launch
                    && ticket < next.ticket
                    && next.ticket <= last
                    && next.is_unblocked()
            };
            let Some(next) = state.pending.pop_front_if(follows) else { break (ticket, event, started) };
            ahead.push((ticket, event, started));
            command = next;
        };
        for (ticket, event, started) in ahead.into_iter().chain([newest]) {
            let outcome = match started {
                Ok(Some(wait)) => MutexGuard::unlocked(state, || Self::reporting(&event, wait)),
                ended => ended.map(drop),
            };
            // Both are noted before the event ends, so that whoever sees it end finds them too.
            state.ended += 1;
            if let Err(error) = &outcome
                && error.kind() != ErrorKind::Dependency
            {
                state.untold.get_or_insert((ticket, error.clone()));
            }
            MutexGuard::unlocked(state, || event.end(outcome));
            self.progress.notify_all();
        }
        state.running = None;
    }

    /// The command's hold on its buffers goes with `work`, or with what that returns, and so before the event ends.
    fn start(event: &Event, waits: Vec<Event>, work: Work) -> Result<Option<InFlight>> {
        if let Some(cause) = waits.iter().find_map(|event| event.outcome()?.as_ref().err()) {
            // This may free a buffer, and so run the host's callback. The panic hook has told of a panic in it.
            drop(catch_unwind(AssertUnwindSafe(|| drop(work))));
            return Err(match cause.kind() {
                ErrorKind::Dependency => cause.clone(),
                _ => Error::new(ErrorKind::Dependency, format!("an event in the wait list failed: {cause}")),
            });
        }
        event.start();
        Self::reporting(event, work.start)
    }

    fn reporting<T>(event: &Event, step: impl FnOnce() -> Result<T>) -> Result<T> {
        let context = event.context();
        let _scope = context.platform().shared.enter();
        contain(step).inspect_err(|error| context.report(error))
    }
}
