//! Estimates how much each value changes from one work-item to its neighbour, or from one turn of a loop to the next.
//!
//! Unlike the vectoriser's shapes this proves nothing, and so may assume that no index wraps and no clamp changes its value.

use rustc_hash::FxHashMap;

use crate::ir::{Block, Flow, Loop, Op, Value, space};
use crate::kernel::{Hook, Query};

/// The step of a value that follows no pattern.
pub const SCATTERED: f64 = f64::INFINITY;
/// In bytes.
pub const CACHE_LINE: f64 = 64.0;
/// Stands for a factor that is known only at run time, such as an image's width.
const UNKNOWN_FACTOR: f64 = 1000.0;

pub struct Steps<'c>(FxHashMap<Value<'c>, f64>);

impl<'c> Steps<'c> {
    /// `seed` gives the steps of the values that all others follow from. A value outside `blocks` has the step 0.
    pub fn new(blocks: &[Block<'c>], seed: impl Fn(Value<'c>) -> Option<f64>) -> Self {
        let mut steps = Self(FxHashMap::default());
        // The second pass sees what comes round loops.
        for instruction in [blocks; 2].into_iter().flatten().flat_map(|block| block.instructions()) {
            let step = seed(instruction).or_else(|| steps.derive(instruction)).filter(|step| !step.is_nan());
            steps.0.insert(instruction, step.unwrap_or(SCATTERED));
        }
        steps
    }

    /// From one work-item to the next along `axis`.
    pub fn along(flow: &Flow<'c>, axis: usize) -> Self {
        let is_id = |value| matches!(Hook::of(value), Some(Hook::Range(Query::GlobalId | Query::LocalId, on)) if on == axis);
        Self::new(&flow.blocks, |value| is_id(value).then_some(1.0))
    }

    pub fn between_turns(flow: &Flow<'c>, each: &Loop) -> Self {
        let blocks = &flow.blocks[each.blocks.clone()];
        let is_carried = |value: Value<'c>| value.op() == Op::Phi && value.block() == blocks[0];
        Self::new(blocks, |value| {
            is_carried(value).then(|| counter_step(flow, each, value).unwrap_or(SCATTERED))
        })
    }

    /// The step of `value`. That of a pointer is in bytes.
    pub fn of(&self, value: Value<'c>) -> f64 {
        self.0.get(&value).copied().unwrap_or(0.0)
    }

    fn derive(&self, instruction: Value<'c>) -> Option<f64> {
        let op = instruction.op();
        // Each work-item has its own private memory, so one address there holds unrelated values.
        let is_own = op == Op::Load && instruction.pointer().ty().address_space() == Some(space::PRIVATE);
        if is_own || instruction.is_atomic() || instruction.is_volatile() {
            return None;
        }
        if instruction.operands().all(|operand| self.of(operand) == 0.0) {
            return Some(0.0);
        }
        let step = |index| self.of(instruction.operand(index));
        let factor = |index: usize| {
            let constant = instruction.operand(index).as_int();
            (step(index) == 0.0).then(|| constant.map_or(UNKNOWN_FACTOR, |constant| constant as f64))
        };
        let power = || factor(1).map(|shift| shift.min(UNKNOWN_FACTOR.log2()).exp2());
        let largest = |from| {
            instruction
                .operands()
                .skip(from)
                .map(|value| self.of(value))
                .max_by(|a, b| a.abs().total_cmp(&b.abs()))
        };
        match op {
            Op::Add | Op::Or | Op::Xor => Some(step(0) + step(1)),
            Op::Sub => Some(step(0) - step(1)),
            Op::Mul => factor(1).map(|by| step(0) * by).or_else(|| Some(step(1) * factor(0)?)),
            Op::Shl => Some(step(0) * power()?),
            Op::LShr | Op::AShr => Some(step(0) / power()?),
            Op::UDiv | Op::SDiv => Some(step(0) / factor(1)?),
            Op::And | Op::URem | Op::SRem => factor(1).map(|_| step(0)),
            Op::SExt | Op::ZExt | Op::Trunc | Op::Freeze | Op::AddrSpaceCast => Some(step(0)),
            Op::Phi => largest(0),
            Op::Select => largest(1).filter(|&step| step != 0.0),
            Op::Call if matches!(instruction.intrinsic(), Some("smin" | "smax" | "umin" | "umax")) => {
                largest(0)
            }
            Op::Gep => {
                let (_, scaled) = instruction.block().function().layout().gep_offsets(instruction);
                let of_indices: f64 =
                    scaled.into_iter().map(|(index, scale)| self.of(index) * scale as f64).sum();
                Some(step(0) + of_indices)
            }
            _ => None,
        }
    }
}

/// The value that a header's phi takes from the loop's back edge.
pub fn next_value<'c>(flow: &Flow<'c>, each: &Loop, phi: Value<'c>) -> Option<Value<'c>> {
    let is_within = |block| flow.number(block).is_some_and(|number| each.blocks.contains(&number));
    phi.incoming().find(|&(value, from)| is_within(from) && value.is_instruction()).map(|(value, _)| value)
}

/// The constant that each turn adds to `phi`, if it is an induction variable.
pub fn counter_step<'c>(flow: &Flow<'c>, each: &Loop, phi: Value<'c>) -> Option<f64> {
    let next = next_value(flow, each, phi)
        .filter(|next| matches!(next.op(), Op::Add | Op::Gep) && next.operand(0) == phi)?;
    if next.op() == Op::Add {
        return next.operand(1).as_int().map(|step| step as f64);
    }
    let (constant, scaled) = next.block().function().layout().gep_offsets(next);
    scaled.is_empty().then_some(constant as f64)
}

pub fn size_of_access(access: Value<'_>) -> f64 {
    access.block().function().layout().size(access.accessed_type()) as f64
}
