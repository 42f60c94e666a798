//! Gives each lane its own copy of the private arrays that could not become registers.
//!
//! Where all accesses are in plain sight the copies are interleaved, so that lanes that use one index
//! touch one vector. Otherwise they lie end to end, which is right for any use of the pointer.

use std::ops::Range;

use super::copies::Uses;
use crate::ir::{Address, Builder, Function, Op, Value};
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

pub fn give_each_lane_its_own(kernel: Function<'_>, lanes: u32) {
    let (build, layout) = (Builder::new(kernel), kernel.layout());
    let arrays =
        kernel.instructions().filter(|each| each.op() == Op::Alloca && !each.is_marked(FOR_THE_PACK));
    for array in arrays.collect::<Vec<_>>() {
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
