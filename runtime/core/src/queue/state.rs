//! The part of a queue that its commands share, and that outlives it: its ready list, its streams and its failures.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};

use super::QueueOptions;
use super::in_flight::InFlight;
use super::node::{Claim, Node, Nodes};
use crate::device::{Accelerator, DeviceError, Stream, StreamPoint};
use crate::{Context, Device, Error, ErrorKind, Result, exit};

/// For the independent commands of an out-of-order queue. A GPU has about as many queues in hardware.
const MOST_STREAMS: usize = 8;

/// A command's place in its queue, from 1 on.
pub(crate) type Ticket = u64;

pub(crate) struct QueueState {
    pub context: Context,
    pub device: Device,
    pub options: QueueOptions,
    pub(super) in_flight: Arc<InFlight>,
    accelerator: Option<Arc<dyn Accelerator>>,
    /// Opened from the first on, as they are needed.
    streams: [OnceLock<Arc<dyn Stream>>; MOST_STREAMS],
    /// The tickets of the last command to be enqueued, and of the last to be flushed.
    newest: AtomicU64,
    flushed: AtomicU64,
    /// On an accelerator, how many commands have not ended though nothing holds them up.
    under_way: AtomicU64,
    ready: Mutex<Ready>,
    /// The first failure on the device that no waiting thread has been told of.
    unreported: Mutex<Option<(Ticket, Error)>>,
}

#[derive(Default)]
struct Ready {
    /// A waiting thread claims a node without taking it off this list, so some may no longer be ready.
    nodes: VecDeque<Arc<Node>>,
    /// How many runners have been called for this queue, and not dismissed.
    runners: usize,
    /// How many of them have not arrived yet.
    coming: usize,
    /// While the timer watches this queue, the newest ticket at its last tick.
    timed: Option<Ticket>,
}

/// Which command's failure on the device a waiting thread is told of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FailureScope {
    /// That of the awaited command, or of one ahead of it.
    OwnOrEarlier,
    Own,
}

impl QueueState {
    pub(super) fn new(context: &Context, device: &Device, options: QueueOptions) -> Result<Arc<Self>> {
        let queue = Arc::new(Self {
            in_flight: context.in_flight_on(device)?.clone(),
            context: context.clone(),
            device: device.clone(),
            options,
            accelerator: device.implementation.accelerator(),
            streams: Default::default(),
            newest: AtomicU64::new(0),
            flushed: AtomicU64::new(0),
            under_way: AtomicU64::new(0),
            ready: Mutex::default(),
            unreported: Mutex::default(),
        });
        if queue.accelerator.is_some() {
            exit::QUEUES.add(&queue);
        }
        Ok(queue)
    }

    /// One thread at a time may call this.
    pub(super) fn new_ticket(&self) -> Ticket {
        let ticket = self.newest() + 1;
        self.newest.store(ticket, Ordering::Relaxed);
        ticket
    }

    pub(super) fn newest(&self) -> Ticket {
        self.newest.load(Ordering::Relaxed)
    }

    pub fn has_commands_under_way(&self) -> bool {
        self.under_way.load(Ordering::Acquire) > 0
    }

    /// `change` is 1 or -1.
    pub(super) fn count_under_way(&self, change: i64) {
        if self.accelerator.is_some() {
            self.under_way.fetch_add(change as u64, Ordering::Release);
        }
    }

    pub(super) fn has_flushed(&self, ticket: Ticket) -> bool {
        ticket <= self.flushed.load(Ordering::Relaxed)
    }

    pub(super) fn mark_flushed(&self) {
        self.flushed.fetch_max(self.newest(), Ordering::Relaxed);
    }

    pub(super) fn flush(self: &Arc<Self>) {
        self.mark_flushed();
        self.streams.iter().map_while(OnceLock::get).for_each(|stream| stream.flush());
        self.call_runners(self.ready.lock());
    }

    /// Has runners start commands that are ready.
    pub(super) fn run_now(nodes: Nodes) {
        for node in nodes {
            let queue = node.queue().clone();
            let mut ready = queue.ready.lock();
            ready.nodes.push_back(node);
            queue.call_runners(ready);
        }
    }

    /// Leaves a ready command for a thread that may come to wait for it, or else for the timer.
    pub(super) fn run_soon(self: &Arc<Self>, node: Arc<Node>) {
        let mut ready = self.ready.lock();
        ready.nodes.push_back(node);
        if ready.timed.is_none() {
            ready.timed = Some(0);
            drop(ready);
            self.context.runners().add_to_timer(self);
        }
    }

    /// Calls runners if a command has been ready since the timer's last look. Returns whether to look again.
    pub(super) fn on_timer(self: &Arc<Self>) -> bool {
        let mut ready = self.ready.lock();
        ready.forget_claimed();
        let oldest = ready.nodes.front().and_then(|node| node.queue_and_ticket()).map(|(_, ticket)| ticket);
        let seen = ready.timed.take();
        if oldest > seen {
            ready.timed = Some(self.newest());
            return true;
        }
        self.call_runners(ready);
        false
    }

    fn call_runners(self: &Arc<Self>, mut ready: MutexGuard<'_, Ready>) {
        ready.forget_claimed();
        // Only one command of an in-order queue is ever ready, and a runner that it had may be in another queue now.
        let most = if self.options.out_of_order { self.context.runners().side_by_side } else { usize::MAX };
        let wanted = ready.nodes.len().saturating_sub(ready.coming).min(most - ready.runners);
        ready.runners += wanted;
        ready.coming += wanted;
        drop(ready);
        (0..wanted).for_each(|_| self.context.runners().call(self));
    }

    /// A runner's next command. Without one, the runner is dismissed.
    pub(super) fn next_for_runner(&self, is_new: bool) -> Option<Claim> {
        let mut ready = self.ready.lock();
        ready.coming -= usize::from(is_new);
        let claim = std::iter::from_fn(|| ready.nodes.pop_front()).find_map(|node| node.claim());
        ready.runners -= usize::from(claim.is_none());
        ready.forget_claimed();
        claim
    }

    /// Must be called after anyone but a runner has claimed a node. Left on the list, it would keep its context alive.
    pub(super) fn forget_claimed(&self) {
        self.ready.lock().forget_claimed();
    }

    /// The stream for a command that `follows` these points, if the device has streams.
    pub(super) fn stream_after(
        &self,
        follows: &[StreamPoint],
        is_nonblocking: bool,
    ) -> Result<Option<&Arc<dyn Stream>>, DeviceError> {
        let Some(accelerator) = self.accelerator.as_ref().filter(|_| !exit::has_left_accelerators()) else {
            return Ok(None);
        };
        let slot = if self.options.out_of_order { self.least_loaded(follows) } else { &self.streams[0] };
        let stream = match slot.get() {
            Some(stream) => stream,
            // Opening the first stream may start the driver.
            None if is_nonblocking && self.streams[0].get().is_none() => return Err(DeviceError::WouldBlock),
            None => {
                let opened = accelerator.clone().open_stream()?;
                exit::register_handler();
                slot.get_or_init(|| opened)
            }
        };
        self.in_flight.make_way(stream);
        if stream.is_full() {
            if is_nonblocking {
                return Err(DeviceError::WouldBlock);
            }
            // The driver would block this thread too, but would hold up other threads while it did.
            stream.make_room();
        }
        Ok(Some(stream))
    }

    /// The first stream, open or not, that has the fewest commands which the new one need not wait for.
    fn least_loaded(&self, follows: &[StreamPoint]) -> &OnceLock<Arc<dyn Stream>> {
        let loads = self.in_flight.unrelated_loads(self.streams.each_ref().map(OnceLock::get), follows);
        self.streams
            .iter()
            .zip(loads)
            .min_by_key(|(_, load)| *load)
            .map_or(&self.streams[0], |(slot, _)| slot)
    }

    pub(super) fn note_end(&self, ticket: Ticket, outcome: &Result<()>) {
        if let Err(error) = outcome
            && error.kind() != ErrorKind::Dependency
        {
            self.context.report(error);
            self.unreported.lock().get_or_insert((ticket, error.clone()));
        }
    }

    /// The failure to report to a thread that has waited for `ticket`. Each is reported once.
    pub(super) fn take_failure(&self, ticket: Ticket, scope: FailureScope) -> Result<()> {
        let is_in_scope = |failed: Ticket| match scope {
            FailureScope::OwnOrEarlier => failed <= ticket,
            FailureScope::Own => failed == ticket,
        };
        let failure = self.unreported.lock().take_if(|(failed, _)| is_in_scope(*failed));
        failure.map_or(Ok(()), |(_, error)| Err(error))
    }
}

impl Ready {
    fn forget_claimed(&mut self) {
        while self.nodes.pop_front_if(|node| !node.is_ready()).is_some() {}
    }
}
