//! One command, or user event, in the graph of what waits for what.
//!
//! A node counts the predecessors that still hold it up, and each of those tells it once. So the cost is in line with
//! the number of waits. A predecessor on the same accelerator lets go as soon as it is on a stream, since the device
//! can keep the order from there.
//!
//! A node is locked before its successors. No command runs under a node's lock.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{Condvar, Mutex, MutexGuard};
use smallvec::SmallVec;

use super::state::{QueueState, Ticket};
use crate::command::Command;
use crate::device::StreamPoint;
use crate::{Context, Error, ErrorKind, Event, Result, Status, Times};

pub(crate) type Nodes = SmallVec<[Arc<Node>; 2]>;
pub(crate) type Callback = Box<dyn FnOnce(&Event) + Send>;

pub(crate) struct Node {
    origin: NodeOrigin,
    pub outcome: OnceLock<Result<()>>,
    /// Nothing holds it up, and no thread has claimed it. It changes only under the lock.
    is_ready: AtomicBool,
    /// How many could wait for this very command: the host's handles, callbacks, and commands of other queues. Without
    /// any, its end needs no mark on a stream.
    pub observers: AtomicU32,
    state: Mutex<NodeState>,
    /// Notified when the command is put in flight, and when it ends.
    moved_on: Condvar,
}

pub(crate) enum NodeOrigin {
    Host(Context),
    Queue(Arc<QueueState>, Ticket),
}

struct NodeState {
    status: Status,
    /// Taken by the thread that claims it.
    command: Option<Box<Command>>,
    /// The predecessors that still hold it up, and one more until it is [armed](Node::arm).
    blockers: usize,
    /// Taken by a thread that waits for this node, which then runs them.
    predecessors: Nodes,
    successors: SmallVec<[Successor; 1]>,
    inherited: Inherited,
    /// Where it ends, while it is in flight.
    point: Option<StreamPoint>,
    times: Option<Times>,
    callbacks: Vec<(Status, Callback)>,
}

struct Successor {
    node: Arc<Node>,
    /// Whether it has this node in its wait list, and so fails with it. Merely coming later in a queue passes on no
    /// failure.
    shares_failure: bool,
}

/// What predecessors leave to a command.
#[derive(Default)]
pub(super) struct Inherited {
    /// Where the predecessors end that were still in flight: the last point on each stream.
    pub follows: SmallVec<[StreamPoint; 1]>,
    /// The first failure in its wait list. Once the command is in flight, this is its own failure, for its successors.
    pub failure: Option<Error>,
}

/// The right, and the duty, to start a command.
pub(super) struct Claim {
    pub node: Arc<Node>,
    pub command: Box<Command>,
    pub inherited: Inherited,
}

/// What a waiting thread can do for a node.
pub(super) enum Need {
    Start,
    HelpFirst(Nodes),
    /// It is in flight, and a successor on another device waits for its end.
    Stream(StreamPoint),
    /// It has ended, holds nothing up, or is in other hands.
    Nothing,
}

impl Node {
    /// A node with one observer. It cannot start until it is [armed](Self::arm), so that its predecessors can be added
    /// first.
    pub fn new(origin: NodeOrigin) -> Arc<Self> {
        let (status, is_timed) = match &origin {
            NodeOrigin::Host(_) => (Status::Submitted, false),
            NodeOrigin::Queue(queue, _) => (Status::Queued, queue.options.profiling),
        };
        let state = NodeState {
            status,
            command: None,
            blockers: 1,
            predecessors: Nodes::new(),
            successors: SmallVec::new(),
            inherited: Inherited::default(),
            point: None,
            times: is_timed.then(|| Times { queued: crate::clock(), ..Times::default() }),
            callbacks: Vec::new(),
        };
        Arc::new(Self {
            origin,
            outcome: OnceLock::new(),
            is_ready: AtomicBool::new(false),
            observers: AtomicU32::new(1),
            state: Mutex::new(state),
            moved_on: Condvar::new(),
        })
    }

    pub fn context(&self) -> &Context {
        match &self.origin {
            NodeOrigin::Host(context) => context,
            NodeOrigin::Queue(queue, _) => &queue.context,
        }
    }

    /// `None` for a user event.
    pub(super) fn queue_and_ticket(&self) -> Option<(&Arc<QueueState>, Ticket)> {
        if let NodeOrigin::Queue(queue, ticket) = &self.origin { Some((queue, *ticket)) } else { None }
    }

    /// For a node that is known to be a command.
    pub(super) fn queue(&self) -> &Arc<QueueState> {
        self.queue_and_ticket().expect("only commands start").0
    }

    pub fn has_ended(&self) -> bool {
        self.outcome.get().is_some()
    }

    pub(super) fn is_ready(&self) -> bool {
        self.is_ready.load(Ordering::Relaxed)
    }

    pub fn status(&self) -> Status {
        let status = self.state.lock().status;
        let is_flushed = self.queue_and_ticket().is_some_and(|(queue, ticket)| queue.has_flushed(ticket));
        if is_flushed { status.max(Status::Submitted) } else { status }
    }

    pub fn times(&self) -> Option<Times> {
        self.state.lock().times
    }

    /// Makes `later`, which is not armed yet, wait for this node.
    pub(super) fn precede(self: &Arc<Self>, later: &Arc<Self>, shares_failure: bool) {
        if self.outcome.get().is_some_and(|outcome| outcome.is_ok() || !shares_failure) {
            return;
        }
        let mut state = self.state.lock();
        let mut theirs = later.state.lock();
        if self.queue_and_ticket().is_some_and(|(queue, _)| !Arc::ptr_eq(queue, later.queue())) {
            self.observers.fetch_add(1, Ordering::Relaxed);
        }
        if self.has_ended() || state.point.is_some() && self.shares_device_with(later) {
            let failure = self.failure_in(&state).filter(|_| shares_failure);
            theirs.inherited.add(state.point.as_ref(), failure);
            return;
        }
        theirs.blockers += 1;
        theirs.predecessors.push(self.clone());
        drop(theirs);
        state.successors.push(Successor { node: later.clone(), shares_failure });
        self.watch_if_in_flight(state);
    }

    fn shares_device_with(&self, other: &Self) -> bool {
        self.queue().device == other.queue().device
    }

    /// Gives the node its command, or hands that back as a claim if nothing holds it up.
    pub(super) fn arm(self: &Arc<Self>, command: Box<Command>) -> Option<Claim> {
        let mut state = self.state.lock();
        if state.unblock(self.queue()) {
            return Some(Claim {
                node: self.clone(),
                command,
                inherited: std::mem::take(&mut state.inherited),
            });
        }
        state.command = Some(command);
        None
    }

    pub(super) fn claim(self: &Arc<Self>) -> Option<Claim> {
        let mut state = self.state.lock();
        let command = state.command.take_if(|_| self.is_ready())?;
        self.is_ready.store(false, Ordering::Relaxed);
        Some(Claim { node: self.clone(), command, inherited: std::mem::take(&mut state.inherited) })
    }

    pub(super) fn need(&self) -> Need {
        if self.has_ended() {
            return Need::Nothing;
        }
        let mut state = self.state.lock();
        match &state.point {
            _ if self.is_ready() => Need::Start,
            Some(point) if !state.successors.is_empty() => Need::Stream(point.clone()),
            _ if state.predecessors.is_empty() => Need::Nothing,
            _ => Need::HelpFirst(std::mem::take(&mut state.predecessors)),
        }
    }

    pub(super) fn point(&self) -> Option<StreamPoint> {
        self.state.lock().point.clone()
    }

    /// Why the command has failed or will, as far as that is known.
    pub(super) fn failure(&self) -> Option<Error> {
        let state = self.state.lock();
        self.failure_in(&state).cloned()
    }

    fn failure_in<'a>(&'a self, state: &'a NodeState) -> Option<&'a Error> {
        match self.outcome.get() {
            Some(outcome) => outcome.as_ref().err(),
            None => state.inherited.failure.as_ref(),
        }
    }

    /// Whether a user event holds up any of `nodes`. The search goes forward from the user events, since waiting
    /// threads take away the edges that lead back.
    pub(super) fn are_behind_a_user_event<'a>(
        context: &Context,
        nodes: impl IntoIterator<Item = &'a Arc<Self>>,
    ) -> bool {
        let mut pending = context.user_events().living();
        let mut seen = HashSet::new();
        while let Some(node) = pending.pop() {
            let state = node.state.lock();
            let unseen = state.successors.iter().filter(|next| seen.insert(Arc::as_ptr(&next.node)));
            pending.extend(unseen.map(|next| next.node.clone()));
        }
        nodes.into_iter().any(|node| seen.contains(&Arc::as_ptr(node)))
    }

    /// Sleeps until the node has ended, or is in flight and gives the point to wait for.
    pub(super) fn sleep(&self) -> Option<StreamPoint> {
        let mut state = self.state.lock();
        self.moved_on.wait_while(&mut state, |state| state.status < Status::Ended && state.point.is_none());
        state.point.clone()
    }

    /// Notes that a thread has begun to do the command, on a device without streams.
    pub(super) fn begin(self: &Arc<Self>) {
        let mut state = self.state.lock();
        state.status = Status::Running;
        if let Some(times) = &mut state.times {
            times.started = crate::clock();
        }
        self.send_due_callbacks(state);
    }

    pub(super) fn set_device_times(&self, during: Range<u64>) {
        if let Some(times) = &mut self.state.lock().times {
            (times.started, times.ended) = (during.start, during.end);
        }
    }

    /// The command is on a stream, up to `point`. The successors that this makes ready go to `ready`.
    pub(super) fn put_in_flight(&self, point: StreamPoint, failure: Option<Error>, ready: &mut Nodes) {
        let mut state = self.state.lock();
        if self.has_ended() {
            return;
        }
        for next in std::mem::take(&mut state.successors) {
            if self.shares_device_with(&next.node) {
                next.release(Some(&point), failure.as_ref(), ready);
            } else {
                state.successors.push(next);
            }
        }
        state.status = state.status.max(Status::Submitted);
        state.inherited.failure = failure;
        state.point = Some(point);
        self.moved_on.notify_all();
        self.watch_if_in_flight(state);
    }

    /// Ends the node, unless it has ended already. The successors that this makes ready go to `ready`.
    pub(super) fn end(self: &Arc<Self>, outcome: Result<()>, ready: &mut Nodes) -> bool {
        let mut state = self.state.lock();
        if let Some(times) = state.times.as_mut().filter(|times| times.ended == 0) {
            times.ended = crate::clock();
            if times.started == 0 {
                times.started = times.ended;
            }
        }
        if self.outcome.set(outcome).is_err() {
            return false;
        }
        state.status = Status::Ended;
        let successors = std::mem::take(&mut state.successors);
        // The point may be the last handle to its stream, so it is dropped after the lock.
        let _point = state.point.take();
        self.send_due_callbacks(state);
        self.moved_on.notify_all();
        let failure = self.outcome.wait().as_ref().err();
        successors.into_iter().for_each(|next| next.release(None, failure, ready));
        true
    }

    pub fn add_callback(self: &Arc<Self>, status: Status, callback: Callback) {
        self.observers.fetch_add(1, Ordering::Relaxed);
        // A flush tells no node, so such a callback would never hear of it. The queue is flushed now instead.
        let to_flush = self.queue_and_ticket().filter(|_| status == Status::Submitted);
        if let Some((queue, _)) = to_flush {
            queue.flush();
        }
        let mut state = self.state.lock();
        if to_flush.is_some() {
            state.status = state.status.max(Status::Submitted);
        }
        let place = state.callbacks.partition_point(|(earlier, _)| *earlier <= status);
        state.callbacks.insert(place, (status, callback));
        self.send_due_callbacks(state);
        self.watch_if_in_flight(self.state.lock());
    }

    /// Has the watcher poll closely if a callback or a successor waits for this command, as no other thread may be
    /// polling its stream.
    fn watch_if_in_flight(&self, state: MutexGuard<'_, NodeState>) {
        let is_awaited = !state.successors.is_empty() || !state.callbacks.is_empty();
        if let Some(position) = state.point.as_ref().filter(|_| is_awaited).map(|point| point.position) {
            drop(state);
            self.queue().in_flight.watch_closely(position);
        }
    }

    /// Queues the callbacks whose status has been reached. That is done under the lock, which keeps their order. They
    /// run without it.
    #[inline]
    fn send_due_callbacks(self: &Arc<Self>, mut state: MutexGuard<'_, NodeState>) {
        let due = state.callbacks.partition_point(|(status, _)| *status <= state.status);
        if due == 0 {
            return;
        }
        let jobs = &self.context().platform().shared.callbacks;
        for (_, callback) in state.callbacks.drain(..due) {
            let event = Event::observing(self);
            jobs.queue(move |_| callback(&event));
        }
        drop(state);
        jobs.dispatch();
    }
}

impl NodeState {
    /// Returns whether that was the last blocker.
    fn unblock(&mut self, queue: &QueueState) -> bool {
        self.blockers -= 1;
        if self.blockers == 0 {
            self.predecessors.clear();
            queue.count_under_way(1);
        }
        self.blockers == 0
    }
}

impl Successor {
    fn release(self, point: Option<&StreamPoint>, failure: Option<&Error>, ready: &mut Nodes) {
        let mut state = self.node.state.lock();
        state.inherited.add(point, failure.filter(|_| self.shares_failure));
        if state.unblock(self.node.queue()) {
            self.node.is_ready.store(true, Ordering::Relaxed);
            drop(state);
            ready.push(self.node);
        }
    }
}

impl Inherited {
    fn add(&mut self, point: Option<&StreamPoint>, failure: Option<&Error>) {
        if let Some(point) = point {
            match self.follows.iter_mut().find(|known| known.is_on(&point.stream)) {
                Some(known) => known.position = known.position.max(point.position),
                None => self.follows.push(point.clone()),
            }
        }
        if let Some(cause) = failure {
            self.failure.get_or_insert_with(|| match cause.kind() {
                ErrorKind::Dependency => cause.clone(),
                _ => Error::new(ErrorKind::Dependency, format!("an event in the wait list failed: {cause}")),
            });
        }
    }
}

impl Claim {
    /// Leaves the command to another thread.
    pub fn give_up(self) -> Arc<Node> {
        let mut state = self.node.state.lock();
        (state.command, state.inherited) = (Some(self.command), self.inherited);
        self.node.is_ready.store(true, Ordering::Relaxed);
        drop(state);
        self.node
    }
}
