//! Doing a thing for each active lane in turn: the way that works for anything.

use super::pack::Pack;
use super::scattered::Scattered;
use crate::ir::{IntTest, Type, TypeKind, Value};

/// A vector in memory, where a variable lane of it is one load or store away.
pub struct Spill<'c> {
    memory: Value<'c>,
    /// As the vector's user sees it. Memory holds whole bytes.
    ty: Type<'c>,
}

impl<'c> Spill<'c> {
    pub fn empty(pack: &Pack<'_, 'c>, ty: Type<'c>) -> Self {
        let stored =
            if ty.scalar().is_integer() { ty.with_bits(ty.bits().next_power_of_two().max(8)) } else { ty };
        Self { memory: pack.temporary(stored), ty }
    }

    pub fn of(pack: &Pack<'_, 'c>, vector: Value<'c>) -> Self {
        let spill = Self::empty(pack, vector.ty());
        pack.build
            .store(fit(pack, vector, spill.memory.held_type()), spill.memory)
            .set_align(spill.memory.align());
        spill
    }

    /// The address of an element.
    pub fn at(&self, pack: &Pack<'_, 'c>, element: Value<'c>) -> Value<'c> {
        pack.build.index(self.memory.held_type().element(), self.memory, element)
    }

    pub fn get(&self, pack: &Pack<'_, 'c>, lane: Value<'c>) -> Value<'c> {
        fit(pack, pack.build.load(self.memory.held_type().element(), self.at(pack, lane)), self.ty)
    }

    /// A load that LLVM may not turn back into an extraction.
    pub fn reload(&self, pack: &Pack<'_, 'c>, lane: u32) -> Value<'c> {
        let at = self.at(pack, pack.build.i64(lane.into()));
        fit(pack, pack.build.load(self.memory.held_type().element(), at).set_volatile(true), self.ty)
    }

    fn set(&self, pack: &Pack<'_, 'c>, lane: Value<'c>, value: Value<'c>) {
        pack.build.store(fit(pack, value, self.memory.held_type()), self.at(pack, lane));
    }

    pub fn whole(&self, pack: &Pack<'_, 'c>) -> Value<'c> {
        fit(pack, pack.build.read(self.memory).set_align(self.memory.align()), self.ty)
    }
}

fn fit<'c>(pack: &Pack<'_, 'c>, value: Value<'c>, like: Type<'c>) -> Value<'c> {
    if value.ty().bits() == like.bits() { value } else { pack.build.resize(value, like.bits(), false) }
}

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
    body(build.intrinsic("cttz", left.ty(), &[left, build.bool(true)]));
    let rest = build.and(left, build.sub(left, build.i64(1)));
    left.add_incoming(rest, build.block());
    let after = build.new_block();
    build.branch(build.compare(IntTest::NE, rest, build.i64(0)), head, after);
    build.at_end(after);
}

/// Runs a copy of the scalar instruction for each active lane.
pub fn one_at_a_time<'c>(pack: &Pack<'_, 'c>, instruction: Value<'c>) -> Value<'c> {
    let (build, ty) = (&pack.build, instruction.ty());
    let pointer = (instruction.is_atomic() || instruction.is_volatile()).then(|| instruction.pointer());
    let spill = |operand: Value<'c>| {
        let scattered = pointer.filter(|&pointer| pointer == operand).map(|pointer| {
            let (address, offset) = pack.shapes.address(pointer);
            Scattered::new(pack, &address, offset)
        });
        (
            operand,
            Spill::of(
                pack,
                scattered.as_ref().map_or_else(|| pack.vector(operand), |scattered| scattered.indices),
            ),
            scattered,
        )
    };
    let inputs: Vec<_> =
        instruction.operands().filter(|&operand| !pack.shapes.is_uniform(operand)).map(spill).collect();
    let parts = match ty.kind() {
        _ if !instruction.is_used() => Vec::new(),
        TypeKind::Struct => ty.members(),
        _ => vec![ty],
    };
    let outputs: Vec<_> = parts.into_iter().map(|part| Spill::empty(pack, pack.widened(part))).collect();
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
