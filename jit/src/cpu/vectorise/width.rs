//! Chooses how many work-items make a pack.
//!
//! A pack of several machine vectors gives the processor independent chains to overlap, and spreads the
//! scalar work of loops and guards more thinly. It pays until the values are well beyond what the
//! registers hold.

use cruller_abi::cpu::MAX_LANES;

use super::linearise::is_rare;
use super::request::PackRequest;
use super::shape::Shapes;
use crate::ir::{Flow, Op, Value};

const MIN_LANES: u32 = 4;
const MAX_VECTORS: u32 = 4;
/// A kernel with more has work enough to overlap, and a record's elements all arrive at once.
const MANY_LOADS: usize = 20;
/// For a kernel that is bound by its loads. Fewer would leave even the smallest register half empty of bytes.
const MOST_LANES_FOR_LOADS: u32 = 16;
/// The most that the private arrays of one pack may take.
const MAX_PRIVATE_BYTES: u64 = 1 << 20;

pub fn choose<'c>(flow: &Flow<'c>, shapes: &Shapes<'c>, request: &PackRequest) -> u32 {
    let native = request.isa.vector_bytes() / 4;
    let vectors =
        (request.isa.vector_registers() * 3 / 2 / peak_live_words(flow, shapes).max(1)).clamp(1, MAX_VECTORS);
    let kernel = flow.blocks[0].function();
    let usual = (0..flow.blocks.len())
        .filter(|&block| !is_rare(flow, block))
        .flat_map(|block| flow.blocks[block].instructions());
    let (loads, others): (Vec<_>, Vec<_>) =
        usual.filter(|&instruction| shapes.is_varying(instruction)).partition(|each| each.op() == Op::Load);
    // An operation on halves waits for two conversions, so a chain of them leaves the loads time enough.
    let rounds_to_half =
        |each: &&Value<'c>| (each.op().is_binary() || each.op() == Op::FpTrunc) && each.ty().is_half();
    let is_bound_by_loads = loads.len() > MANY_LOADS.max(others.iter().filter(rounds_to_half).count());
    let by_registers = native << vectors.ilog2();
    let mut lanes = if loads.iter().any(|load| shapes.comes_from_data(load.pointer())) {
        (2 * native).min(MOST_LANES_FOR_LOADS)
    } else {
        by_registers.min(if is_bound_by_loads { MOST_LANES_FOR_LOADS } else { MAX_LANES })
    };
    let arrays = kernel.instructions().filter(|instruction| instruction.op() == Op::Alloca);
    let private_bytes: u64 = arrays.map(|array| kernel.layout().size(array.held_type())).sum();
    // For rows of any length. One NEON vector would leave most of the registers and pipes idle.
    let for_any_row = if request.isa.has_neon() { 2 * native } else { native };
    let is_too_wide = |lanes: u32| {
        let leaves_lanes_idle = |row: u64| {
            if lanes > native {
                !row.is_multiple_of(lanes.into())
                    && (row.is_multiple_of(native.into()) || row < 8 * u64::from(lanes))
            } else {
                row <= u64::from(lanes / 2)
            }
        };
        request.row.map_or(lanes > for_any_row, leaves_lanes_idle)
            || lanes > request.most_lanes
            || private_bytes * u64::from(lanes) > MAX_PRIVATE_BYTES
    };
    while lanes > MIN_LANES && is_too_wide(lanes) {
        lanes /= 2;
    }
    lanes
}

/// The most varying data that is live at once, in 32-bit words for each lane.
fn peak_live_words<'c>(flow: &Flow<'c>, shapes: &Shapes<'c>) -> u32 {
    let position = |value: Value<'c>| shapes.position(value).unwrap_or(0);
    let end_of = |block: usize| position(flow.blocks[block].terminator());
    let live_until = |value: Value<'c>, home: usize, user: Value<'c>| {
        let mut last = position(user);
        let mut within = flow.number(user.block()).and_then(|block| flow.loop_of[block]);
        // A value from outside a loop, or one that a phi carries round, lives to the loop's end.
        while let Some(each) = within.map(|index| &flow.loops[index]) {
            if !each.blocks.contains(&home) || last <= position(value) {
                last = end_of(each.blocks.end - 1);
            }
            within = each.parent;
        }
        last
    };
    let mut changes = vec![0i64; end_of(flow.blocks.len() - 1) + 2];
    for (home, block) in flow.blocks.iter().enumerate().filter(|&(number, _)| !is_rare(flow, number)) {
        // Masks have registers of their own, and most varying addresses turn out to be contiguous.
        let is_data =
            |value: &Value<'c>| value.ty().is_scalar() && value.ty().bits() > 1 && !value.ty().is_pointer();
        for value in block.instructions().filter(is_data).filter(|&value| shapes.is_varying(value)) {
            let last_use = value.users().into_iter().map(|user| live_until(value, home, user));
            let bits = i64::from(value.ty().bits());
            changes[position(value)] += bits;
            changes[last_use.max().unwrap_or(0).max(position(value))] -= bits;
        }
    }
    let live = changes.iter().scan(0, |live, change| {
        *live += change;
        Some(*live)
    });
    (live.max().unwrap_or(0) as u32).div_ceil(32)
}
