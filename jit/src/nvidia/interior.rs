//! Finds the kernels that test their ids against the edges of the range, as stencils do. Warps that are clear
//! of the edges then get a copy of the kernel in which those tests fold away.

use cruller_abi::Specialisation;
use rustc_hash::FxHashMap;

use crate::ir::{Address, Builder, Function, Op, Value};
use crate::kernel::{Hook, Query};

/// A test further from an edge than this is about something else.
const WIDEST_MARGIN: i64 = 16;
/// Fewer are not worth a copy.
const LEAST_TESTS: usize = 6;

/// For each axis, how far from its edges a work-item must be for no test to matter.
pub fn margins(kernel: Function<'_>, facts: &Specialisation) -> Option<[u64; 3]> {
    let (mut margins, mut tests) = ([0; 3], 0);
    for test in kernel.instructions().filter(|_| facts.zero_offset && facts.small_range) {
        let compares =
            test.op() == Op::ICmp || matches!(test.intrinsic(), Some("smin" | "smax" | "umin" | "umax"));
        if compares
            && let Some((axis, shift)) = shifted_id(test.operand(0))
            && let Some(threshold) = test.operand(1).as_int().and_then(|limit| limit.checked_sub(shift))
            && let Some(size) = facts.global_size[axis].filter(|&size| size > 4 * WIDEST_MARGIN as u64)
            && let distance = threshold.unsigned_abs().min(threshold.abs_diff(size as i64))
            && distance <= WIDEST_MARGIN as u64
        {
            margins[axis] = margins[axis].max(distance + 1);
            tests += 1;
        }
    }
    (tests >= LEAST_TESTS).then_some(margins)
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
