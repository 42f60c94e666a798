//! Lets a whole row of work-items add to a shared counter with one atomic.
//!
//! Even one atomic for each pack makes the threads fight over the counter's cache line. So a work-item that gets to
//! the atomic stops there, and leaves what it still needs in a queue. When the queue is full or the row ends, one
//! atomic takes all the tickets, and the queued work-items run on to their end, in packs that have no idle lanes:
//!
//! ```text
//! if (visible(i))                           if (visible(i)) queue[waiting++] = i;
//!     list[atomic_inc(count)] = i;          if (is_due) {
//!                                               first = atomic_add(count, waiting);
//!                                               for (k = lane; k < waiting; k += lanes) list[first + k] = queue[k];
//!                                           }
//! ```
//!
//! That changes only the order in which work-items reach the atomic. The kernel must have no waits.

use rustc_hash::{FxHashMap, FxHashSet};

use super::private::FOR_THE_PACK;
use crate::ir::{Address, AtomicOp, Block, Builder, Flow, Function, IntTest, Op, Type, Value, space};
use crate::kernel::{Hook, Query};

/// Marks the atomics and stores that put work-items in a queue.
const QUEUE: &str = "cruller.queue";
/// Shared among the queue's arrays, and small enough to stay in the first cache.
const QUEUE_BYTES: u64 = 12 << 10;
const MAX_QUEUED_VALUES: usize = 16;
/// Queued work-items are no neighbours, so what they load after the atomic is gathered.
const MAX_GATHERED_ARRAYS: usize = 2;
const MAX_DEPTH: u32 = 4;

/// Says whether it changed the kernel, which must have no barrier.
pub fn take_tickets_in_batches(flow: &Flow<'_>, lanes: u32) -> bool {
    let kernel = flow.blocks[0].function();
    let mut tails: Vec<Tail<'_>> = Vec::new();
    for (number, block) in flow.blocks.iter().enumerate() {
        if flow.loop_of[number].is_none() && !tails.iter().any(|tail| tail.later_blocks.contains(block)) {
            tails.extend(block.instructions().find_map(|atomic| Tail::after(flow, atomic)));
        }
    }
    let Some(ret) = kernel.instructions().find(|each| each.op() == Op::Ret && !tails.is_empty()) else {
        return false;
    };
    // If the return lies within a tail, it gets a block of its own, which the other work-items can jump to.
    let end = if tails.iter().any(|tail| tail.holds(ret)) { ret.split_block() } else { ret.block() };
    let queues: Vec<_> = tails.iter().map(|tail| TicketQueue::new(kernel, tail, lanes)).collect();
    for (tail, queue) in tails.iter().zip(&queues) {
        queue.divert(tail, end, ret);
    }
    true
}

/// Whether `access` is a pack's way into a queue. With no lane active it does nothing.
pub fn enqueues(access: Value<'_>) -> bool {
    access.is_marked(QUEUE)
}

/// An atomic, and all that a work-item does after it.
struct Tail<'c> {
    atomic: Value<'c>,
    later_blocks: Vec<Block<'c>>,
    /// The instructions after the atomic, in its own block and in the later ones.
    instructions: Vec<Value<'c>>,
}

impl<'c> Tail<'c> {
    /// `None` if other work-items join these before the kernel's end, or a queue would not pay.
    fn after(flow: &Flow<'c>, atomic: Value<'c>) -> Option<Self> {
        let is_counter = atomic.op() == Op::AtomicRmw
            && atomic.atomic_op() == AtomicOp::Add
            && !atomic.is_volatile()
            && atomic.pointer().ty().address_space() == Some(space::GLOBAL)
            && is_same_along_row(atomic.pointer(), MAX_DEPTH);
        if !is_counter {
            return None;
        }
        let head = flow.number(atomic.block())?;
        let own: Vec<_> = (head..flow.blocks.len()).filter(|&block| flow.dominates(head, block)).collect();
        let only_returns = |block: usize| flow.blocks[block].instructions().all(|each| each.op() == Op::Ret);
        let mut reached = own.iter().flat_map(|&block| &flow.successors[block]);
        if !reached.all(|&block| flow.dominates(head, block) || only_returns(block)) {
            return None;
        }

        let later_blocks: Vec<_> = own[1..].iter().map(|&block| flow.blocks[block]).collect();
        let rest_of_head = std::iter::successors(atomic.next(), |each| each.next());
        let instructions = rest_of_head.chain(later_blocks.iter().flat_map(|block| block.instructions()));
        Some(Self { atomic, instructions: instructions.collect(), later_blocks }).filter(Self::suits_a_queue)
    }

    fn holds(&self, instruction: Value<'c>) -> bool {
        self.instructions.contains(&instruction)
    }

    /// What the tail takes from before the atomic, and the ids that it asks for itself.
    fn inputs(&self) -> Vec<Value<'c>> {
        let mut seen: FxHashSet<_> = self.instructions.iter().copied().filter(|&each| !is_id(each)).collect();
        seen.insert(self.atomic);
        let operands = self.instructions.iter().flat_map(|each| each.operands());
        operands.filter(|&operand| operand.is_instruction() && seen.insert(operand)).collect()
    }

    fn queued_inputs(&self) -> Vec<Value<'c>> {
        self.inputs().into_iter().filter(|&input| !is_same_along_row(input, MAX_DEPTH)).collect()
    }

    fn varying_amount(&self) -> Option<Value<'c>> {
        Some(self.atomic.operand(1)).filter(|amount| amount.as_int().is_none())
    }

    fn suits_a_queue(&self) -> bool {
        // Later packs use the same private memory.
        let is_private =
            |value: Value<'c>| value.is_instruction() && value.ty().address_space() == Some(space::PRIVATE);
        let fits = |ty: Type<'c>| ty.is_scalar() && ty.bits() <= 64 && (ty.is_integer() || ty.bits() >= 32);
        let gathered: FxHashSet<_> = (self.instructions.iter())
            .filter(|each| each.op() == Op::Load && !is_same_along_row(each.pointer(), MAX_DEPTH))
            .map(|load| Address::of(load.pointer(), |_| None, &|_| false).0.root)
            .collect();
        let queued = self.queued_inputs();
        queued.len() <= MAX_QUEUED_VALUES
            && queued.iter().all(|input| fits(input.ty()))
            && !self.instructions.iter().flat_map(|each| each.operands()).any(is_private)
            && gathered.len() <= MAX_GATHERED_ARRAYS
    }
}

fn is_id(value: Value<'_>) -> bool {
    matches!(Hook::of(value), Some(Hook::Range(Query::GlobalId | Query::LocalId, 0)))
}

/// Whether any pack of a row can compute `value` for all the others.
fn is_same_along_row(value: Value<'_>, depth: u32) -> bool {
    if !value.is_instruction() {
        return true;
    }
    let is_pure = match Hook::of(value) {
        Some(hook) => matches!(hook, Hook::Range(..)) && !is_id(value),
        None => {
            !matches!(value.op(), Op::Phi | Op::Load | Op::Freeze | Op::Alloca) && value.is_speculatable()
        }
    };
    is_pure && depth > 0 && value.operands().all(|operand| is_same_along_row(operand, depth - 1))
}

/// The work-items of a row that wait at one atomic. Its variables last from pack to pack.
struct TicketQueue<'c> {
    build: Builder<'c>,
    lanes: i64,
    capacity: u64,
    length: Value<'c>,
    /// What they will add between them.
    total: Value<'c>,
}

impl<'c> TicketQueue<'c> {
    fn new(kernel: Function<'c>, tail: &Tail<'c>, lanes: u32) -> Self {
        let build = Builder::new(kernel);
        let [length, total] =
            [build.int_type(32), tail.atomic.ty()].map(|ty| build.variable(ty).mark(FOR_THE_PACK));
        build.before(kernel.after_variables());
        let [id, lane] = [Hook::Range(Query::LocalId, 0), Hook::Lane].map(|hook| hook.call(&build));
        let starts_row = build.compare(IntTest::EQ, build.sub(id, lane), build.i64(0));
        for variable in [length, total] {
            let so_far = build.select(starts_row, variable.held_type().zero(), build.read(variable));
            build.store(so_far, variable);
        }
        let queued = tail.queued_inputs().into_iter().chain(tail.varying_amount());
        let bytes: u64 = queued.map(|input| kernel.layout().size(stored_type(input.ty()))).sum();
        let capacity = (QUEUE_BYTES / bytes.max(1)).max(4 * u64::from(lanes));
        Self { build, lanes: lanes.into(), capacity, length, total }
    }

    /// Sends the work-items from the atomic straight to `end`, and runs `tail` for them just before `ret`.
    fn divert(&self, tail: &Tail<'c>, end: Block<'c>, ret: Value<'c>) {
        let build = &self.build;
        let atomic = tail.atomic;
        let amount = atomic.operand(1);
        let inputs = tail.inputs();
        let queued = tail.queued_inputs();
        let head = atomic.block();
        let start = atomic.split_block();

        // In place of the atomic, each work-item joins the queue.
        head.terminator().set_successor(0, end);
        let place = build.before(head.terminator()).atomic_add(self.length, build.i32(1)).mark(QUEUE);
        let arrays: FxHashMap<_, _> = queued.iter().map(|&input| (input, self.put(input, place))).collect();
        let shares = tail
            .varying_amount()
            .map(|amount| self.put(build.atomic_add(self.total, amount).mark(QUEUE), place));

        let length = self.once_due(ret);
        let first = self.take_all_tickets(atomic, length);

        // The tail then runs for the queued work-items, on the values that they left.
        let (place, next) = self.for_each_place(length, ret.block());
        let share = match shares {
            Some(shares) => self.get(shares, amount.ty(), place),
            None => build.mul(build.resize(place, amount.ty().bits(), false), amount),
        };
        let mut values = FxHashMap::from_iter([(atomic, build.add(first, share))]);
        values.extend(inputs.into_iter().map(|input| match arrays.get(&input) {
            Some(&array) => (input, self.get(array, input.ty(), place)),
            None => (input, build.compute_again(input)),
        }));
        build.jump(start);
        for &instruction in tail.instructions.iter().filter(|&&each| each != ret) {
            for (index, operand) in instruction.operands().enumerate() {
                if let Some(&value) = values.get(&operand) {
                    instruction.set_operand(index, value);
                }
            }
        }
        atomic.erase();
        for block in tail.later_blocks.iter().chain([&start]) {
            block.redirect(end, next);
        }
    }

    /// Does `atomic` once for the `length` work-items in the queue, which it empties. Returns the counter's old value.
    fn take_all_tickets(&self, atomic: Value<'c>, length: Value<'c>) -> Value<'c> {
        let build = &self.build;
        let amount = atomic.operand(1);
        let total = match amount.as_int() {
            Some(each) => build.scale(build.resize(length, amount.ty().bits(), false), each),
            None => build.read(self.total),
        };
        let counter = build.compute_again(atomic.pointer());
        let first =
            build.copy(atomic, |each| if each == amount { total } else { counter }).mark(FOR_THE_PACK);
        for variable in [self.length, self.total] {
            build.store(variable.held_type().zero(), variable);
        }
        first
    }

    /// Stores `value` in an array of its own, which it gives.
    fn put(&self, value: Value<'c>, place: Value<'c>) -> Value<'c> {
        let build = &self.build;
        let ty = stored_type(value.ty());
        let array = build.variable(ty.array(self.capacity)).set_align(64).mark(FOR_THE_PACK);
        // The tail's own call for an id has not run yet.
        let value = if is_id(value) { build.compute_again(value) } else { value };
        let stored = if ty == value.ty() { value } else { build.resize(value, ty.bits(), false) };
        build.store(stored, build.index(ty, array, place)).mark(QUEUE);
        array
    }

    fn get(&self, array: Value<'c>, ty: Type<'c>, place: Value<'c>) -> Value<'c> {
        let build = &self.build;
        let stored = stored_type(ty);
        let loaded = build.load(stored, build.index(stored, array, place));
        if stored == ty { loaded } else { build.resize(loaded, ty.bits(), false) }
    }

    /// Goes on in a block that runs before `ret` if the queue must be emptied, and gives the queue's length.
    fn once_due(&self, ret: Value<'c>) -> Value<'c> {
        let build = &self.build;
        let before = ret.block();
        let after = ret.split_block();
        before.terminator().erase();
        let length = build.at_end(before).read(self.length);
        // A row's last pack may have few lanes, so the one before it empties the queue too.
        let is_near_end = build.compare(IntTest::ULT, Hook::ItemsLeft.call(build), build.i64(2 * self.lanes));
        let most = build.select(is_near_end, build.i32(0), build.i32(self.capacity as i64 - self.lanes));
        let due = build.new_block();
        build.branch(build.compare(IntTest::UGT, length, most), due, after);
        build.at_end(due);
        length
    }

    /// Goes on in the body of a loop that shares `length` places among the lanes, and ends at `after`. Gives the
    /// lane's place, and the block at which the body must end.
    fn for_each_place(&self, length: Value<'c>, after: Block<'c>) -> (Value<'c>, Block<'c>) {
        let build = &self.build;
        let before = build.block();
        let left = Hook::ItemsLeft.call(build);
        let active =
            build.resize(build.intrinsic("umin", left.ty(), &[left, build.i64(self.lanes)]), 32, false);
        let [header, body, next, latch] = [(); 4].map(|()| build.new_block());
        build.jump(header);
        let first = build.at_end(header).phi(length.ty(), &[(build.i32(0), before)]);
        let place = build.add_counts(first, build.resize(Hook::Lane.call(build), 32, false));
        build.branch(build.compare(IntTest::ULT, place, length), body, next);
        let following = build.at_end(next).add(first, active);
        build.branch(build.compare(IntTest::ULT, following, length), latch, after);
        build.at_end(latch).jump(header);
        first.add_incoming(following, latch);
        build.at_end(body);
        (place, next)
    }
}

/// Only words and longs are appended at once.
fn stored_type(ty: Type<'_>) -> Type<'_> {
    if ty.is_integer() { ty.with_bits(ty.bits().next_power_of_two().max(32)) } else { ty }
}
