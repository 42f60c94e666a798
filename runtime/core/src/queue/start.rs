//! Starts one command, on whichever thread has claimed it, and ends it or leaves it in flight.

use std::cell::{Cell, OnceCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::node::{Claim, Node, Nodes};
use crate::command::Command;
use crate::device::{DeviceError, ExpectedTime, Stopwatch, Stream, Turn};
use crate::error::PANICKED;
use crate::{Error, Result};

/// Why a thread starts a command.
#[derive(Clone, Copy)]
pub(super) enum Starter<'a> {
    /// It has just enqueued the command, and must not block.
    Enqueuer,
    /// It is a runner or waits for a command, and so may block. Before long work it calls the function, which hands its
    /// other ready commands to runners.
    Dedicated(&'a dyn Fn()),
}

impl Claim {
    /// Starts the command, and adds the successors that this makes ready to `ready`. If an
    /// [enqueuer](Starter::Enqueuer) would have to block, it gets the claim back.
    pub fn start(self, starter: Starter<'_>, ready: &mut Nodes) -> Option<Self> {
        let node = &self.node;
        let inherited = &self.inherited;
        let queue = node.queue();
        let is_nonblocking = matches!(starter, Starter::Enqueuer);
        let has_work = self.command.has_work() && inherited.failure.is_none();
        if !has_work && inherited.follows.is_empty() {
            end(&self.node, self.command, self.inherited.failure.map_or(Ok(()), Err), ready);
            return None;
        }

        let _scope = queue.context.platform().shared.enter();
        let first_followed = || inherited.follows.first().map(|point| &point.stream);
        let (stream, started) = match queue.stream_after(&inherited.follows, is_nonblocking) {
            Ok(stream) => (stream, self.start_on(stream, has_work, starter)),
            // Even a command that fails must not end before those ahead of it.
            Err(error) => (first_followed(), Err(error)),
        };
        if started == Err(DeviceError::WouldBlock) {
            return Some(self);
        }
        let outcome = inherited.failure.clone().map_or_else(|| started.map_err(Error::from), Err);
        match stream {
            Some(stream) => {
                let point = queue.in_flight.add(stream, node, self.command, outcome.clone());
                node.put_in_flight(point, outcome.err(), ready);
                // A stream holds small launches back to batch them. That is of no use unless another command follows at
                // once.
                if !is_nonblocking && ready.is_empty() {
                    stream.flush();
                }
            }
            None => end(node, self.command, outcome, ready),
        }
        None
    }

    fn start_on(
        &self,
        stream: Option<&Arc<dyn Stream>>,
        has_work: bool,
        starter: Starter<'_>,
    ) -> Result<(), DeviceError> {
        let node = &self.node;
        let queue = self.node.queue();
        let is_nonblocking = matches!(starter, Starter::Enqueuer);
        let has_begun = Cell::new(false);
        let stopwatch = OnceCell::<Result<Box<dyn Stopwatch>, _>>::new();
        let begin = |length| {
            if let (ExpectedTime::Long, Starter::Dedicated(hand_over)) = (length, starter) {
                hand_over();
            }
            if has_begun.replace(true) {
                return;
            }
            match stream {
                // Nobody has the event yet, so only its times could show that it has begun.
                None if is_nonblocking && !queue.options.profiling => {}
                None => node.begin(),
                Some(stream) if queue.options.profiling => {
                    stopwatch.set(stream.start_stopwatch()).ok();
                }
                Some(_) => {}
            }
        };
        let turn = Turn { workers: queue.context.workers(), stream, is_nonblocking, begin: &begin };
        let start = || {
            self.inherited.follows.iter().try_for_each(|point| point.precede(&turn))?;
            // SAFETY: the host has made its promises, and the command is dropped only when its node ends.
            if has_work { unsafe { self.command.start(&turn) } } else { Ok(()) }
        };
        let panicked = |_| Err(DeviceError::OutOfResources(PANICKED.into()));
        catch_unwind(AssertUnwindSafe(start)).unwrap_or_else(panicked)?;
        // A command with no work has not called this itself.
        begin(ExpectedTime::Short);
        if let Some(stopwatch) = stopwatch.into_inner() {
            let node = node.clone();
            stopwatch?.stop(Box::new(move |during| node.set_device_times(during)));
        }
        Ok(())
    }
}

/// The command lets go of its buffers, and its failure is noted, before anyone can see it end.
pub(super) fn end(node: &Arc<Node>, command: Box<Command>, outcome: Result<()>, ready: &mut Nodes) {
    // This may free a buffer, and so run the host's callback. The panic hook has told of a panic in it.
    drop(catch_unwind(AssertUnwindSafe(|| drop(command))));
    if let Some((queue, ticket)) = node.queue_and_ticket() {
        queue.note_end(ticket, &outcome);
    }
    node.end(outcome, ready);
    node.queue().count_under_way(-1);
}
