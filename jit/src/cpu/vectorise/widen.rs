//! Emits one block's instructions for the pack: a scalar for each that is uniform or strided, and a vector
//! for each that is varying. Vectors are computed in idle lanes too, so they get no poison flags.

use super::atomics;
use super::dot_products;
use super::interior::IN_EVERY_LANE;
use super::interleaved::{ShortVectors, SiblingIndex};
use super::lanes::one_at_a_time;
use super::lanewise::lanewise;
use super::memory::MemoryEmitter;
use super::pack::Pack;
use super::products::HighWord;
use super::records::records;
use super::spill::SpillSlots;
use super::sub_groups;
use crate::cpu::workarounds::fence;
use crate::ir::{Block, Op, Value};
use crate::kernel::Hook;

/// `n * (JUST_OVER_ONE / d)`, in doubles, truncates to the exact quotient of two words. The excess outweighs the two
/// roundings, but is too small to reach the next integer.
const JUST_OVER_ONE: f64 = 1.0 + 1.0 / (1u64 << 40) as f64;

/// What lasts from one block to the next.
pub struct Widener<'c> {
    pub memory: MemoryEmitter<'c>,
    short_vectors: ShortVectors<'c>,
    slots: SpillSlots<'c>,
    has_dot_products: bool,
}

impl<'c> Widener<'c> {
    pub fn new(memory: MemoryEmitter<'c>, has_dot_products: bool) -> Self {
        Self {
            memory,
            short_vectors: ShortVectors::default(),
            slots: SpillSlots::default(),
            has_dot_products,
        }
    }

    /// Emits all of `block` but its phis and its terminator.
    pub fn block(&mut self, pack: &mut Pack<'_, 'c>, block: Block<'c>) -> Result<(), String> {
        let mut records = records(pack.shapes, block);
        let in_block = SiblingIndex::of(block);
        for instruction in
            block.instructions().filter(|each| each.op() != Op::Phi && !each.op().is_terminator())
        {
            self.slots.release_all();
            pack.build.on_the_line_of(instruction);
            if let Some(record) = records.by_position.remove(&instruction) {
                self.memory.emit(pack, &mut self.short_vectors, &mut self.slots, &record);
            } else if !records.members.contains(&instruction) {
                let form = self.instruction(pack, &in_block, instruction)?;
                pack.define(instruction, form);
            }
        }
        Ok(())
    }

    /// The pack's form of an instruction that is in no record.
    fn instruction(
        &mut self,
        pack: &mut Pack<'_, 'c>,
        in_block: &SiblingIndex<'c>,
        instruction: Value<'c>,
    ) -> Result<Value<'c>, String> {
        if let Some(result) = sub_groups::across_lanes(pack, instruction) {
            return Ok(result);
        }
        if !pack.shapes.is_varying(instruction) {
            return Ok(scalar(pack, instruction));
        }
        let special = self
            .short_vectors
            .join(pack, in_block, instruction)
            .or_else(|| atomics::for_the_pack(pack, instruction))
            .or_else(|| dot_products::for_the_pack(pack, instruction, self.has_dot_products));
        special.map_or_else(|| vector(pack, &mut self.slots, instruction), Ok)
    }
}

/// Lane 0 of an instruction that is not varying.
fn scalar<'c>(pack: &Pack<'_, 'c>, instruction: Value<'c>) -> Value<'c> {
    let build = &pack.build;
    let operand = |index| pack.scalar(instruction.operand(index));
    if Hook::is_barrier(instruction) {
        // One thread runs the group, so it does not matter which memory the barrier is for.
        return build.copy(instruction, |operand| {
            if operand.as_function().is_some() { operand } else { operand.ty().zero() }
        });
    }
    if instruction.operands().all(|operand| pack.shapes.is_uniform(operand)) {
        return build.copy(instruction, |operand| pack.scalar(operand));
    }
    // Lane 0 may be idle, so the original's flags may not hold for it.
    match instruction.op() {
        Op::Freeze if instruction.is_marked(IN_EVERY_LANE) => {
            build.not(pack.any(build.and(pack.mask, build.not(pack.vector(instruction.operand(0))))))
        }
        Op::Or => build.add(operand(0), operand(1)),
        Op::Gep => build.rebase(instruction, operand(0), |index| pack.scalar(index)),
        op if op.is_binary() => build.binary(op, operand(0), operand(1)),
        op if op.is_cast() => build.cast(op, operand(0), instruction.ty()),
        _ => build.copy(instruction, |operand| pack.scalar(operand)),
    }
}

fn vector<'c>(
    pack: &Pack<'_, 'c>,
    slots: &mut SpillSlots<'c>,
    instruction: Value<'c>,
) -> Result<Value<'c>, String> {
    if instruction.operands().chain([instruction]).any(|value| value.ty().lanes().is_some()) {
        return Err(format!("`{instruction:?}` cannot be split into scalars"));
    }
    let build = &pack.build;
    let ty = pack.widened(instruction.ty());
    let operand = |index| pack.vector(instruction.operand(index));
    let narrowest =
        |value| if pack.shapes.is_uniform(value) { pack.scalar(value) } else { pack.vector(value) };
    Ok(match instruction.op() {
        op if op.is_integer_division() => divide(pack, slots, instruction),
        op if op.is_binary() => build.binary(op, operand(0), operand(1)),
        // x86 converts unsigned integers directly only from AVX-512 on.
        Op::UiToFp if instruction.has_non_negative_operand() => build.cast(Op::SiToFp, operand(0), ty),
        Op::Trunc if let Some(high) = HighWord::of(instruction) => high.vector(pack),
        op if op.is_cast() => build.cast(op, operand(0), ty),
        Op::FNeg => build.negate_float(operand(0)),
        Op::Freeze => build.freeze(operand(0)),
        // `instcombine` would compare offsets instead, and can then put a vector of pointers in a scalar's place.
        Op::ICmp if instruction.operand(0).ty().is_pointer() => {
            build.compare(instruction.int_test(), fence(build, operand(0)), fence(build, operand(1)))
        }
        Op::ICmp => build.compare(instruction.int_test(), operand(0), operand(1)),
        Op::FCmp => build.compare_floats(instruction.float_test(), operand(0), operand(1)),
        Op::Select => pack.blend(narrowest(instruction.operand(0)), operand(1), operand(2)),
        Op::Gep => build.rebase(instruction, narrowest(instruction.operand(0)), narrowest),
        Op::ExtractValue => {
            instruction.member_path().iter().fold(operand(0), |outer, &index| build.member(outer, index))
        }
        Op::InsertValue => insert(pack, operand(0), instruction.member_path(), operand(1)),
        Op::Call => lanewise(build, instruction, ty, |argument| pack.vector(argument))
            .unwrap_or_else(|| one_at_a_time(pack, slots, instruction)),
        _ => one_at_a_time(pack, slots, instruction),
    })
}

fn insert<'c>(pack: &Pack<'_, 'c>, aggregate: Value<'c>, path: &[u32], value: Value<'c>) -> Value<'c> {
    let Some((&target, rest)) = path.split_first() else { return value };
    let members = (0..aggregate.ty().members().len() as u32).map(|index| {
        let member = pack.build.member(aggregate, index);
        if index == target { insert(pack, member, rest, value) } else { member }
    });
    pack.build.build_aggregate(aggregate.ty(), members)
}

/// Neither x86 nor NEON has a vector division of integers. But a float's quotient, truncated, is exact for integers of
/// well under its precision, and it cannot trap in an idle lane.
fn divide<'c>(pack: &Pack<'_, 'c>, slots: &mut SpillSlots<'c>, division: Value<'c>) -> Value<'c> {
    let build = &pack.build;
    let op = division.op();
    let bits = division.ty().bits();
    let dividend = pack.vector(division.operand(0));
    let divisor = pack.vector(division.operand(1));
    if division.operand(1).as_int().is_some_and(|constant| constant > 0) {
        return build.binary(op, dividend, divisor);
    }
    if bits > 32 {
        return one_at_a_time(pack, slots, division);
    }
    let signed = matches!(op, Op::SDiv | Op::SRem);
    let float = if bits <= 16 { build.float_type() } else { build.double_type() }.vector(pack.lanes);
    let (to_float, to_int) = if signed { (Op::SiToFp, Op::FpToSi) } else { (Op::UiToFp, Op::FpToUi) };
    let dividends = build.cast(to_float, dividend, float);
    let ratio = if bits > 16 && pack.shapes.is_uniform(division.operand(1)) {
        let shared = build.cast(to_float, pack.scalar(division.operand(1)), float.element());
        let inverse = build.binary(Op::FDiv, float.element().float(JUST_OVER_ONE), shared);
        build.binary(Op::FMul, dividends, pack.splat(inverse))
    } else {
        build.binary(Op::FDiv, dividends, build.cast(to_float, divisor, float))
    };
    let quotient = build.cast(to_int, ratio, dividend.ty());
    if matches!(op, Op::SDiv | Op::UDiv) {
        quotient
    } else {
        build.sub(dividend, build.mul(quotient, divisor))
    }
}
