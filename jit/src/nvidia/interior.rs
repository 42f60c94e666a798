//! Finds the kernels that test their ids against the edges of the range, as stencils do. Warps that are clear
//! of the edges then get a copy of the kernel in which those tests fold away.

use cruller_abi::Specialisation;
use rustc_hash::FxHashMap;

use crate::ir::{Address, Builder, Function, Op, Value};
use crate::kernel::{Hook, Query};

/// A test further from an edge than this is about something else.
const WIDEST_MARGIN: u64 = 16;
/// Fewer are not worth a copy.
const LEAST_TESTS: usize = 6;

/// For each axis, how far from its edges a work-item must be for no test to matter.
pub fn margins(kernel: Function<'_>, facts: &Specialisation) -> Option<[u64; 3]> {
    if !facts.zero_offset || !facts.small_range {
        return None;
    }
    let mut margins = [0; 3];
    let mut tests = 0;
    for (axis, distance) in kernel.instructions().filter_map(|test| edge_test(test, &facts.global_size)) {
        margins[axis] = margins[axis].max(distance + 1);
        tests += 1;
    }
    (tests >= LEAST_TESTS).then_some(margins)
}

/// If `test` compares a global id with a constant near an edge of the range: the axis, and the distance from that edge.
fn edge_test(test: Value<'_>, global_size: &[Option<u64>; 3]) -> Option<(usize, u64)> {
    if test.op() != Op::ICmp && !matches!(test.intrinsic(), Some("smin" | "smax" | "umin" | "umax")) {
        return None;
    }
    let (axis, shift) = shifted_id(test.operand(0))?;
    let threshold = test.operand(1).as_int()?.checked_sub(shift)?;
    let size = global_size[axis].filter(|&size| size > 4 * WIDEST_MARGIN)?;
    let distance = threshold.unsigned_abs().min(threshold.abs_diff(size as i64));
    (distance <= WIDEST_MARGIN).then_some((axis, distance))
}

/// The axis and the constant, if `value` is a global id plus a constant.
fn shifted_id(value: Value<'_>) -> Option<(usize, i64)> {
    match value.op() {
        Op::Trunc | Op::SExt | Op::ZExt => shifted_id(value.operand(0)),
        Op::Add => {
            let constant = value.operand(1).as_int()?;
            shifted_id(value.operand(0)).map(|(axis, shift)| (axis, shift.wrapping_add(constant)))
        }
        _ => match Hook::of(value)? {
            Hook::Range(Query::GlobalId, axis) => Some((axis, 0)),
            _ => None,
        },
    }
}

/// Writes each load's address as a sum with its constant last. A stencil's taps then share one pointer, and
/// a tap that two of a thread's work-items read is seen to be the same.
pub fn separate_offsets(entry: Function<'_>) {
    let positions: FxHashMap<_, _> =
        entry.parameters().into_iter().chain(entry.instructions()).zip(0..).collect();
    let build = Builder::new(entry);
    for load in entry.instructions().filter(|instruction| instruction.op() == Op::Load) {
        let (address, offset) =
            Address::of(load.pointer(), |value| positions.get(&value).copied(), &|_| true);
        let build = build.before(load);
        let start = address.terms.iter().fold(address.root, |pointer, term| term.add_to(build, pointer));
        load.set_operand(0, build.offset_by(start, offset));
    }
}
