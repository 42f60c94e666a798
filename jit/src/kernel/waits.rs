//! Finds the loops in which a work-item may wait for another: for a lock, a ticket or a flag.
//!
//! Lanes that run in lock step leave a loop together. If one of them waits there for what another does after the
//! loop, neither ever gets out.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::Hook;
use crate::ir::{Address, Flow, IntTest, Op, Value, space};

/// Gives indices into the flow's loops. A loop that is in doubt counts as waiting.
pub fn waiting_loops(flow: &Flow<'_>) -> Vec<usize> {
    let may_wait = |&index: &usize| {
        let body = LoopBody { flow, blocks: flow.loops[index].blocks.clone() };
        let exits = || flow.exits(&flow.loops[index]);
        let synchronises =
            || body.instructions().any(sees_other_items) && !exits().all(|exit| body.ends_by_itself(exit));
        (synchronises() || exits().all(|exit| body.only_polls(exit))) && !body.has_barrier_in_each_turn()
    };
    (0..flow.loops.len()).filter(may_wait).collect()
}

/// Whether `instruction` may observe another work-item: an atomic or volatile read, or a fence. Any other read of what a
/// running work-item writes is a data race. But code from CUDA polls plain memory with a fence in the loop, and that works
/// one work-item at a time.
pub fn sees_other_items(instruction: Value<'_>) -> bool {
    instruction.op() == Op::Fence
        || (instruction.is_atomic() || instruction.is_volatile()) && instruction.is_used()
}

/// What runs between the waiting loop of these `blocks` and the next write to a word that it polls, which would be a lock's
/// release. It is empty if no such write follows.
pub fn critical_section<'c>(flow: &Flow<'c>, blocks: Range<usize>) -> Vec<Value<'c>> {
    // Two computed addresses in the same array are taken to be the same word.
    let word_of = |access: Value<'c>| {
        let is_shared = access.op() != Op::Fence && (access.is_atomic() || access.is_volatile());
        let (address, offset) = Address::of(is_shared.then(|| access.pointer())?, |_| None, &|_| false);
        Some((address.root, address.terms.is_empty().then_some(offset)))
    };
    let polled: Vec<_> =
        LoopBody { flow, blocks: blocks.clone() }.instructions().filter_map(word_of).collect();
    let releases = |access: Value<'c>| {
        access.op() != Op::Load && word_of(access).is_some_and(|word| polled.contains(&word))
    };

    let (mut section, mut is_released) = (Vec::new(), false);
    let mut seen: FxHashSet<_> = blocks.clone().collect();
    let mut pending: Vec<_> = blocks.flat_map(|block| &flow.successors[block]).collect();
    while let Some(&block) = pending.pop() {
        if seen.insert(block) {
            section.extend(flow.blocks[block].instructions().take_while(|&each| !releases(each)));
            if flow.blocks[block].instructions().any(releases) {
                is_released = true;
            } else {
                pending.extend(&flow.successors[block]);
            }
        }
    }
    if is_released { section } else { Vec::new() }
}

struct LoopBody<'a, 'c> {
    flow: &'a Flow<'c>,
    blocks: Range<usize>,
}

impl<'c> LoopBody<'_, 'c> {
    fn instructions(&self) -> impl Iterator<Item = Value<'c>> {
        self.flow.blocks[self.blocks.clone()].iter().flat_map(|block| block.instructions())
    }

    fn holds(&self, value: Value<'c>) -> bool {
        value.is_instruction() && self.flow.number(value.block()).is_some_and(|at| self.blocks.contains(&at))
    }

    fn is_in_each_turn(&self, block: usize) -> bool {
        self.flow.latches(self.blocks.start).all(|latch| self.flow.dominates(block, latch))
    }

    /// With a barrier in each turn, the whole group goes round together at every tier.
    fn has_barrier_in_each_turn(&self) -> bool {
        self.blocks
            .clone()
            .any(|at| self.flow.blocks[at].instructions().any(Hook::is_barrier) && self.is_in_each_turn(at))
    }

    fn ends_by_itself(&self, exit: usize) -> bool {
        let Some(condition) = self.flow.blocks[exit].terminator().condition() else { return false };
        self.is_in_each_turn(exit)
            && (self.only_counts(condition)
                || self.counts_to_a_stored_bound(condition)
                || self.retries_an_update(exit, condition))
    }

    /// Whether each turn gives the same answer at this exit, unless another work-item writes memory. Such a poll is a
    /// data race, but it works one work-item at a time.
    fn only_polls(&self, exit: usize) -> bool {
        let is_own = |address: Value<'c>| {
            address.ty().address_space() == Some(space::PRIVATE)
                || self.instructions().any(|store| store.op() == Op::Store && store.pointer() == address)
        };
        let advances = |value: Value<'c>| match value.op() {
            Op::Load => is_own(value.pointer()),
            op => op == Op::Phi || value.may_read(),
        };
        let condition = self.flow.blocks[exit].terminator().condition();
        condition.is_some_and(|condition| !self.follows_from(condition, advances))
    }

    /// Whether anything in the loop that `value` is computed from passes `test`.
    fn follows_from(&self, value: Value<'c>, test: impl Fn(Value<'c>) -> bool) -> bool {
        let mut pending = vec![value];
        let mut seen = FxHashSet::default();
        while let Some(value) = pending.pop() {
            if self.holds(value) && seen.insert(value) {
                if test(value) {
                    return true;
                }
                pending.extend(value.operands());
            }
        }
        false
    }

    /// Recognises `i < settings->count`, which LLVM reads anew in each turn of a loop that writes memory.
    fn counts_to_a_stored_bound(&self, condition: Value<'c>) -> bool {
        let is_step = |value: Value<'c>| {
            value.op() == Op::Add && value.operand(1).as_int().is_some_and(|step| step != 0)
        };
        let is_counter = |value: Value<'c>| {
            let phi = if is_step(value) { value.operand(0) } else { value };
            let advances = |latch: usize| {
                let next = phi.incoming_from(self.flow.blocks[latch]);
                is_step(next) && next.operand(0) == phi
            };
            phi.op() == Op::Phi
                && phi.block() == self.flow.blocks[self.blocks.start]
                && self.flow.latches(self.blocks.start).all(advances)
        };
        let is_bound = |value: Value<'c>| value.op() == Op::Load && value.is_plain_access();
        condition.op() == Op::ICmp
            && !matches!(condition.int_test(), IntTest::EQ | IntTest::NE)
            && [[0, 1], [1, 0]].into_iter().any(|[counter, bound]| {
                is_counter(condition.operand(counter)) && is_bound(condition.operand(bound))
            })
            && !self.instructions().any(|instruction| instruction.op() == Op::Fence)
    }

    /// Whether `value` follows from the number of the turn and from what was known before the loop.
    fn only_counts(&self, value: Value<'c>) -> bool {
        let has_one_latch = self.flow.latches(self.blocks.start).count() == 1;
        !self.follows_from(value, |value| {
            // Any other phi depends on the way that the turn took.
            let is_counter = has_one_latch && value.block() == self.flow.blocks[self.blocks.start];
            value.may_read() || value.op() == Op::Phi && !is_counter
        })
    }

    /// Recognises the usual atomic add of floats: a compare-and-swap that expects what the same address last held, and is
    /// tried until it succeeds. It fails only where another has succeeded, so some lane leaves in each turn.
    fn retries_an_update(&self, exit: usize, condition: Value<'c>) -> bool {
        let stays_if_true = self.blocks.contains(&self.flow.successors[exit][0]);
        let Some((swap, true_on_success)) = swap_tested_by(condition) else { return false };
        let address = swap.pointer();
        let is_fresh = |value: Value<'c>| {
            let value = without_casts(value);
            let is_read = value.op() == Op::Load && value.pointer() == address;
            self.holds(value) && (is_read || swap_giving(value, 0) == Some(swap))
        };
        let expected = without_casts(swap.operand(1));
        let comes_round = expected.op() == Op::Phi
            && expected.block() == self.flow.blocks[self.blocks.start]
            && self
                .flow
                .latches(self.blocks.start)
                .all(|at| is_fresh(expected.incoming_from(self.flow.blocks[at])));
        stays_if_true != true_on_success && !self.holds(address) && (is_fresh(expected) || comes_round)
    }
}

fn without_casts(value: Value<'_>) -> Value<'_> {
    if value.op() == Op::BitCast { without_casts(value.operand(0)) } else { value }
}

/// The compare-and-swap whose old value (member 0) or success (member 1) `value` is.
fn swap_giving(value: Value<'_>, member: u32) -> Option<Value<'_>> {
    let is_member = value.op() == Op::ExtractValue && value.member_path() == [member];
    is_member.then(|| value.operand(0)).filter(|swap| swap.op() == Op::CmpXchg)
}

/// The compare-and-swap whose outcome `condition` tells, and whether it is true for success.
fn swap_tested_by(condition: Value<'_>) -> Option<(Value<'_>, bool)> {
    if condition.op() != Op::ICmp {
        return swap_giving(condition, 1).map(|swap| (swap, true));
    }
    let swap = condition.operands().find_map(|operand| swap_giving(operand, 0))?;
    let is_equality = matches!(condition.int_test(), IntTest::EQ | IntTest::NE);
    let is_outcome = is_equality && condition.operands().any(|operand| operand == swap.operand(1));
    is_outcome.then(|| (swap, condition.int_test() == IntTest::EQ))
}
