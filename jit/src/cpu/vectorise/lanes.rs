//! Doing a thing for each active lane in turn: the way that works for anything.

use super::pack::Pack;
use super::scattered::Scattered;
use super::spill::Slots;
use crate::ir::{IntTest, TypeKind, Value};

/// Emits a loop whose body gets each active lane's number. There must be at least one.
pub fn for_each_active<'c>(pack: &Pack<'_, 'c>, body: impl FnOnce(Value<'c>)) {
    let build = &pack.build;
    if pack.is_full() {
        build.counted_loop(build.i64(pack.lanes.into()), 1, body);
        return;
    }
    let (all, before, head) =
        (build.resize(pack.bits(pack.mask), 64, false), build.block(), build.new_block());
    build.jump(head);
    let left = build.at_end(head).phi(all.ty(), &[(all, before)]);
    body(pack.first_lane(left));
    let rest = build.and(left, build.sub(left, build.i64(1)));
    left.add_incoming(rest, build.block());
    let after = build.new_block();
    build.branch(build.compare(IntTest::NE, rest, build.i64(0)), head, after);
    build.at_end(after);
}

/// Runs a copy of the scalar instruction for each active lane.
pub fn one_at_a_time<'c>(pack: &Pack<'_, 'c>, slots: &mut Slots<'c>, instruction: Value<'c>) -> Value<'c> {
    let (build, ty) = (&pack.build, instruction.ty());
    let pointer = (instruction.is_atomic() || instruction.is_volatile()).then(|| instruction.pointer());
    let spill = |operand: Value<'c>| {
        let scattered = pointer.filter(|&pointer| pointer == operand).map(|pointer| {
            let (address, offset) = pack.shapes.address(pointer);
            Scattered::new(pack, &address, offset)
        });
        let vector = scattered.as_ref().map_or_else(|| pack.vector(operand), |scattered| scattered.indices);
        (operand, slots.spill(pack, vector), scattered)
    };
    let inputs: Vec<_> =
        instruction.operands().filter(|&operand| !pack.shapes.is_uniform(operand)).map(spill).collect();
    let parts = match ty.kind() {
        _ if !instruction.is_used() => Vec::new(),
        TypeKind::Struct => ty.members(),
        _ => vec![ty],
    };
    let outputs: Vec<_> = parts.into_iter().map(|part| slots.reserve(pack, pack.widened(part))).collect();
    for_each_active(pack, |lane| {
        let result =
            build.copy(instruction, |operand| match inputs.iter().find(|(input, ..)| *input == operand) {
                Some((_, spill, Some(scattered))) => scattered.at(build, spill.get(pack, lane)),
                Some((_, spill, None)) => spill.get(pack, lane),
                None => pack.scalar(operand),
            });
        for (output, index) in outputs.iter().zip(0..) {
            output.set(pack, lane, if ty.is_scalar() { result } else { build.member(result, index) });
        }
    });
    match &outputs[..] {
        // Nothing will ask for it.
        [] => instruction,
        [only] if ty.is_scalar() => only.whole(pack),
        members => build.build_aggregate(pack.widened(ty), members.iter().map(|member| member.whole(pack))),
    }
}
