//! Finds a barrier that only part of a group reaches, by counting the work-items that arrive.
//!
//! ```text
//! earlier = atomic_add(&arrivals, step);            // Each barrier and each turn of its loops has a step of its own.
//! if (earlier != count(earlier) * step) stop();     // Some are waiting at another barrier.
//! if (count(earlier) + 1 == group_size) arrivals = 0;
//! barrier();
//! if (arrivals != 0) stop();                        // Some have returned.
//! barrier();                                        // Nobody counts again until all have looked.
//! ```
//!
//! Most kernels plainly reach each barrier with the whole group, and get none of this.

use cruller_abi::checks::CheckKind;
use cruller_abi::cpu::MAX_GROUP_SIZE;
use inkwell::module::Module;
use rustc_hash::FxHashMap;

use super::divergence::divergent_blocks;
use super::if_then;
use super::stop::{FailedCheck, Stops};
use crate::ir::{Builder, Flow, Function, IntTest, Value};
use crate::kernel::{Hook, LOCAL_MEM_FENCE, add_local_integer, is_collective, linear_id_and_size};

/// The low bits of `arrivals`, which count work-items.
const COUNT_BITS: u32 = MAX_GROUP_SIZE.ilog2() + 1;

/// The bits of `arrivals` between the count and this one tell the barriers apart. The rest tell apart the turns of the
/// loops round a barrier.
const TURN_SHIFT: i64 = 24;

pub struct Barrier<'c> {
    call: Value<'c>,
    /// A number that depends on which turn each loop round it is in.
    turns: Value<'c>,
    /// Whether some work-items may come here without the others.
    is_suspect: bool,
}

/// Puts a barrier before each collective, to check that the whole group reaches it. In a group of one sub-group, the
/// collective has no barrier of its own.
pub fn add_before_collectives(function: Function<'_>) {
    let build = Builder::new(function);
    let is_builtin = |callee: Function<'_>| cruller_stdlib::bitcode_for(&callee.name()).is_some();
    let calls_collective =
        |call: &Value<'_>| call.callee().is_some_and(|callee| is_collective(callee) && is_builtin(callee));
    for call in function.instructions().filter(calls_collective).collect::<Vec<_>>() {
        Hook::Barrier.call_with(build.before(call), &[build.i32(LOCAL_MEM_FENCE)]);
    }
}

/// The barriers to count at: none, unless one may be divergent. Then all count, since the work-items that miss that one
/// may be waiting at any other.
pub fn find(function: Function<'_>) -> Vec<Barrier<'_>> {
    let calls: Vec<_> = function.instructions().filter(|&each| Hook::is_barrier(each)).collect();
    let divergent = if calls.is_empty() { Default::default() } else { divergent_blocks(function) };
    if !calls.iter().any(|call| divergent.contains(&call.block())) {
        return Vec::new();
    }
    let flow = Flow::of(function);
    let mut counters = FxHashMap::default();
    let build = Builder::new(function);
    let mut barriers = Vec::new();
    for call in calls {
        let is_suspect = divergent.contains(&call.block());
        let mut turns = build.i32(0);
        if let Some(flow) = flow.as_ref().filter(|_| is_suspect) {
            let innermost = flow.number(call.block()).and_then(|block| flow.loop_of[block]);
            for index in std::iter::successors(innermost, |&inner| flow.loops[inner].parent) {
                let turn = *counters.entry(index).or_insert_with(|| count_turns(flow, index));
                turns = build.before(call).add(build.scale(turns, 3), turn);
            }
        }
        barriers.push(Barrier { call, turns, is_suspect });
    }
    barriers
}

/// Gives a loop a counter that is 0 in its first turn.
fn count_turns<'c>(flow: &Flow<'c>, index: usize) -> Value<'c> {
    let header = flow.loops[index].blocks.start;
    let build = Builder::new(flow.blocks[header].function());
    let turn = build.at_start(flow.blocks[header]).phi(build.int_type(32), &[]);
    let next = build.after(turn).add(turn, build.i32(1));
    for &from in &flow.predecessors[header] {
        turn.add_incoming(if from >= header { next } else { build.i32(0) }, flow.blocks[from]);
    }
    turn
}

pub fn count_arrivals<'c>(
    module: &Module<'c>,
    barriers: &[Barrier<'c>],
    locations: &FxHashMap<Value<'c>, Value<'c>>,
    stops: &Stops<'c>,
) {
    let Some(first) = barriers.first() else { return };
    let build = Builder::new(first.call.block().function());
    let [arrivals, last_suspect] = [32, 64].map(|bits| add_local_integer(module, build.function(), bits));
    for (index, &Barrier { call, turns, is_suspect }) in barriers.iter().enumerate().rev() {
        let location = locations[&call];
        if is_suspect {
            build.before(call).store(location, last_suspect);
        }
        let failure = |build: &Builder<'c>| {
            FailedCheck::new(CheckKind::Barrier, if is_suspect { location } else { build.read(last_suspect) })
        };
        let turn_bits = build.before(call).scale(turns, 1 << TURN_SHIFT);
        let step = build.add(turn_bits, build.i32(1 + ((index as i64) << COUNT_BITS)));
        let earlier = build.atomic_add(arrivals, step);
        let count = build.and(earlier, build.i32((1 << COUNT_BITS) - 1));
        stops.unless(call, build.compare(IntTest::EQ, earlier, build.mul(count, step)), failure);

        let [_, group_size] = linear_id_and_size(build.before(call), None);
        let is_last = build.compare(IntTest::EQ, build.add(count, build.i32(1)), group_size);
        if_then(call, is_last, |build| _ = build.store(build.i32(0), arrivals));
        Hook::Barrier.call_with(build.before(call), &[build.i32(LOCAL_MEM_FENCE)]);
        stops.unless(call, build.compare(IntTest::EQ, build.read(arrivals), build.i32(0)), failure);
    }
}
