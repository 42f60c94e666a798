//! Gives each lane its own copy of the private arrays that could not become registers.
//!
//! Where all accesses are known, the copies are interleaved, so that lanes that use one index
//! touch one vector. Otherwise they lie end to end, which is right for any use of the pointer. An array that holds
//! the same in every lane, as the stack of a ray packet does, needs no copies.

use std::ops::Range;

use super::copies::Uses;
use super::divergence;
use super::linearise::ControlPlan;
use super::shape::Shapes;
use crate::ir::{Address, Builder, Flow, Function, Op, Value};
use crate::kernel::Hook;

/// Marks an alloca or an atomic that serves a whole pack.
pub const FOR_THE_PACK: &str = "cruller.pack";

/// Whether `call` sets a known part of a private array to a known byte, for every work-item. Most clear an array at
/// the kernel's start. Interleaved, the lanes' parts are one stretch of memory, and one `memset` serves them all.
pub fn fills_for_all_lanes(call: Value<'_>) -> bool {
    filled_bytes(call).is_some()
}

pub fn filled_bytes(call: Value<'_>) -> Option<Range<i64>> {
    let is_uniform = call.intrinsic() == Some("memset")
        && call.block() == call.block().function().entry()
        && call.operand(1).is_constant();
    let (address, start) = Address::of(is_uniform.then(|| call.operand(0))?, |_| None, &|_| false);
    let length = call.operand(2).as_int()?;
    (address.root.op() == Op::Alloca && address.terms.is_empty()).then_some(start..start + length)
}

fn arrays_of_each_lane(kernel: Function<'_>) -> Vec<Value<'_>> {
    kernel.instructions().filter(|each| each.op() == Op::Alloca && !each.is_marked(FOR_THE_PACK)).collect()
}

/// What is read from an array may decide what is written to it. So all count as uniform until they prove not to be.
pub fn share_uniform_arrays(flow: &Flow<'_>) {
    let arrays = arrays_of_each_lane(flow.blocks[0].function()).into_iter();
    let mut shared: Vec<_> = arrays.filter_map(|array| Some((Uses::of(array)?, array))).collect();
    for (_, array) in &shared {
        array.mark(FOR_THE_PACK);
    }
    while !shared.is_empty() {
        let (shapes, plan) = divergence::analyse(flow);
        let varying: Vec<_> =
            shared.extract_if(.., |(uses, _)| !stays_uniform(flow, &shapes, &plan, &uses.accesses)).collect();
        if varying.is_empty() {
            break;
        }
        for (_, array) in varying {
            array.clear_metadata(FOR_THE_PACK);
        }
    }
}

/// Whether all lanes make the same accesses, and no lane that is idle during a store goes on to read the array.
fn stays_uniform<'c>(
    flow: &Flow<'c>,
    shapes: &Shapes<'c>,
    plan: &ControlPlan,
    accesses: &[Value<'c>],
) -> bool {
    let is_uniform = |access: &Value<'c>| access.is_plain_access() && shapes.is_uniform(*access);
    if !accesses.iter().all(is_uniform) {
        return false;
    }
    let blocks_with = |op| {
        accesses
            .iter()
            .filter(move |access| access.op() == op)
            .filter_map(|access| flow.number(access.block()))
    };
    let mut leads_to_a_read = vec![false; flow.blocks.len()];
    let mut pending = Vec::from_iter(blocks_with(Op::Load));
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut leads_to_a_read[block], true) {
            pending.extend(&flow.predecessors[block]);
        }
    }
    blocks_with(Op::Store).flat_map(|block| &plan.steps[block].waiting).all(|&block| !leads_to_a_read[block])
}

pub fn give_each_lane_its_own(kernel: Function<'_>, lanes: u32) {
    let build = Builder::new(kernel);
    let layout = kernel.layout();
    for array in arrays_of_each_lane(kernel) {
        let uses = Uses::of(array).filter(|uses| uses.can_interleave(layout));
        let granule = uses.as_ref().map_or(array.align(), |uses| uses.granule(layout));
        let size = layout.size(array.held_type()).next_multiple_of(granule);
        let storage = build.variable(build.int_type(8).array(size * u64::from(lanes)));
        storage.set_align(array.align().max(64)).mark(FOR_THE_PACK);
        let lane = Hook::Lane.call(build.after(array));

        let Some(uses) = uses else {
            array.replace_with(build.offset(storage, build.scale(lane, size as i64)));
            continue;
        };
        uses.interleave(&build, array, storage, lane, lanes);
        array.replace_with(storage);
    }
}
