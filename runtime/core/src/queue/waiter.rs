//! A thread that waits for a command runs it, and all that it depends on, in any queue.
//!
//! Handing a command to another thread and back costs more than a small kernel does. A waiter removes the edges that it
//! walks, so all waits together cost no more than the graph's size. Progress never depends on a waiter: whoever ends a
//! command runs those that this makes ready, or hands them to runners.

use std::sync::Arc;

use smallvec::SmallVec;

use super::node::{Need, Node, Nodes};
use super::start::Starter;
use super::state::{FailureScope, QueueState};
use crate::Result;
use crate::device::StreamPoint;
use crate::workers::spin_until;

#[derive(Default)]
struct Waiter {
    /// Made ready by this thread, and known to no other yet.
    made_ready: Nodes,
    /// The queues that this thread has walked through. They may have ready commands that it has left, so it flushes
    /// them before it blocks.
    queues: SmallVec<[Arc<QueueState>; 2]>,
}

impl Node {
    /// Blocks until the node has ended. The error is one that its queue had not told of yet.
    pub fn wait(self: &Arc<Self>, scope: FailureScope) -> Result<()> {
        Self::wait_for_all([self]);
        self.queue_and_ticket().map_or(Ok(()), |(queue, ticket)| queue.take_failure(ticket, scope))
    }

    pub fn wait_for_all<'a>(goals: impl IntoIterator<Item = &'a Arc<Self>, IntoIter: Clone>) {
        let goals = goals.into_iter().filter(|goal| !goal.has_ended());
        let mut waiter = Waiter::default();
        goals.clone().for_each(|goal| waiter.visit(goal));
        goals.clone().for_each(|goal| waiter.help(goal));
        waiter.hand_over();
        for goal in goals {
            if goal.point().is_none() {
                spin_until(|| goal.has_ended());
            }
            while let Some(point) = goal.sleep() {
                waiter.wait_for_stream(goal, &point);
                waiter.hand_over();
            }
        }
    }

    /// Blocks until the command is in flight or has ended. It does not if a user event holds the command up, since this
    /// very thread may be the one to set that.
    pub(super) fn wait_until_started(self: &Arc<Self>) {
        if self.has_ended() || self.point().is_some() || Self::are_behind_a_user_event(self.context(), [self])
        {
            return;
        }
        let mut waiter = Waiter::default();
        waiter.visit(self);
        waiter.help(self);
        waiter.hand_over();
        self.sleep();
    }

    /// Ends the node if it is in flight and the device has done it. This does not block.
    pub fn poll(&self) {
        if !self.has_ended()
            && let Some(point) = self.point()
        {
            let _scope = self.context().platform().shared.enter();
            point.stream.poll(point.position);
            QueueState::run_now(self.queue().in_flight.try_retire());
        }
    }
}

impl Waiter {
    /// Returns once `goal` has ended or is in flight, or all that it still needs is in other hands.
    fn help(&mut self, goal: &Arc<Node>) {
        let mut path = SmallVec::<[_; 8]>::from_iter([goal.clone()]);
        while let Some(node) = path.last() {
            match node.need() {
                Need::Start => self.start(node),
                Need::HelpFirst(predecessors) => {
                    predecessors.iter().for_each(|node| self.visit(node));
                    path.extend(predecessors.into_iter().rev());
                }
                Need::Stream(point) => {
                    self.hand_over();
                    self.wait_for_stream(node, &point);
                    path.pop();
                }
                Need::Nothing => {
                    path.pop();
                }
            }
        }
    }

    fn visit(&mut self, node: &Node) {
        if let Some((queue, _)) = node.queue_and_ticket()
            && !self.queues.iter().rev().any(|known| Arc::ptr_eq(known, queue))
        {
            queue.mark_flushed();
            self.queues.push(queue.clone());
        }
    }

    fn start(&mut self, node: &Arc<Node>) {
        let Some(claim) = node.claim() else { return };
        node.queue().forget_claimed();
        for other in std::mem::take(&mut self.made_ready).into_iter().filter(|other| other.is_ready()) {
            self.visit(&other);
            other.queue().clone().run_soon(other);
        }
        let queues = &self.queues;
        claim.start(Starter::Dedicated(&|| queues.iter().for_each(QueueState::flush)), &mut self.made_ready);
    }

    fn wait_for_stream(&mut self, node: &Node, point: &StreamPoint) {
        let _scope = node.context().platform().shared.enter();
        // A failure is told through the node.
        point.wait().ok();
        self.made_ready.extend(node.queue().in_flight.retire());
    }

    /// Gives runners all that is ready, since this thread is about to block or to return.
    fn hand_over(&mut self) {
        QueueState::run_now(std::mem::take(&mut self.made_ready));
        self.queues.iter().for_each(QueueState::flush);
    }
}
