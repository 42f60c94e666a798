//! Scalarisation: runs an instruction for each active lane in turn, which is slow but works for any instruction.

use super::pack::Pack;
use super::scattered::Scattered;
use super::spill::{Spill, SpillSlots};
use crate::ir::{IntTest, TypeKind, Value};

/// Emits a loop whose body gets each active lane's number. There must be at least one.
pub fn for_each_active<'c>(pack: &Pack<'_, 'c>, body: impl FnOnce(Value<'c>)) {
    let build = &pack.build;
    if pack.is_full() {
        build.counted_loop(build.i64(pack.lanes.into()), 1, body);
        return;
    }
    let all = build.resize(pack.bits(pack.mask), 64, false);
    let before = build.block();
    let head = build.new_block();
    build.jump(head);
    let left = build.at_end(head).phi(all.ty(), &[(all, before)]);
    body(pack.first_lane(left));
    let rest = build.and(left, build.sub(left, build.i64(1)));
    left.add_incoming(rest, build.block());
    let after = build.new_block();
    build.branch(build.compare(IntTest::NE, rest, build.i64(0)), head, after);
    build.at_end(after);
}

/// An operand that differs between lanes, in memory from where each lane can read its own.
struct SpilledOperand<'c> {
    original: Value<'c>,
    spill: Spill<'c>,
    /// Set for the pointer of an atomic or volatile access. The spill then holds indices.
    addresses: Option<Scattered<'c>>,
}

impl<'c> SpilledOperand<'c> {
    fn new(pack: &Pack<'_, 'c>, slots: &mut SpillSlots<'c>, original: Value<'c>, is_address: bool) -> Self {
        let addresses = is_address.then(|| {
            let (address, offset) = pack.shapes.address(original);
            Scattered::new(pack, &address, offset)
        });
        let vector = addresses.as_ref().map_or_else(|| pack.vector(original), |addresses| addresses.indices);
        Self { original, spill: slots.spill(pack, vector), addresses }
    }

    fn in_lane(&self, pack: &Pack<'_, 'c>, lane: Value<'c>) -> Value<'c> {
        let value = self.spill.get(pack, lane);
        self.addresses.as_ref().map_or(value, |addresses| addresses.at(&pack.build, value))
    }
}

/// Runs a copy of the scalar instruction for each active lane.
pub fn one_at_a_time<'c>(
    pack: &Pack<'_, 'c>,
    slots: &mut SpillSlots<'c>,
    instruction: Value<'c>,
) -> Value<'c> {
    let build = &pack.build;
    let ty = instruction.ty();
    let pointer = (instruction.is_atomic() || instruction.is_volatile()).then(|| instruction.pointer());
    let inputs: Vec<_> = instruction
        .operands()
        .filter(|&operand| !pack.shapes.is_uniform(operand))
        .map(|operand| SpilledOperand::new(pack, slots, operand, pointer == Some(operand)))
        .collect();
    let parts = match ty.kind() {
        _ if !instruction.is_used() => Vec::new(),
        TypeKind::Struct => ty.members(),
        _ => vec![ty],
    };
    let outputs: Vec<_> = parts.into_iter().map(|part| slots.reserve(pack, pack.widened(part))).collect();
    for_each_active(pack, |lane| {
        let result =
            build.copy(instruction, |operand| match inputs.iter().find(|input| input.original == operand) {
                Some(input) => input.in_lane(pack, lane),
                None => pack.scalar(operand),
            });
        for (output, index) in outputs.iter().zip(0..) {
            output.set(pack, lane, if ty.is_scalar() { result } else { build.member(result, index) });
        }
    });
    match &outputs[..] {
        // The result is unused, so any value can stand for it.
        [] => instruction,
        [only] if ty.is_scalar() => only.whole(pack),
        members => build.build_aggregate(pack.widened(ty), members.iter().map(|member| member.whole(pack))),
    }
}
