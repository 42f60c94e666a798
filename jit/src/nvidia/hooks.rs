//! Answers the stdlib's hooks from PTX's special registers and the launch's geometry, and gives each
//! atomic the narrowest scope that OpenCL allows.

use std::mem::offset_of;

use cruller_abi::nvidia::{Geometry, MAX_GRID};
use cruller_abi::{ImageDescriptor, Specialisation};

use crate::ir::{Builder, Function, Op, Type, Value, space};
use crate::kernel::{Approximation, Hook, Query, hook_calls};

struct Lowering<'a, 'c> {
    build: Builder<'c>,
    geometry: Value<'c>,
    facts: &'a Specialisation,
}

pub fn lower(entry: Function<'_>, facts: &Specialisation) {
    let geometry = *entry.parameters().last().expect("the entry point takes the geometry");
    let lowering = Lowering { build: Builder::new(entry), geometry, facts };
    for (hook, call) in hook_calls(entry) {
        lowering.build.before(call);
        call.replace_with(lowering.answer(hook, call));
    }
    for atomic in entry.instructions().filter(|instruction| instruction.is_atomic()) {
        match (atomic.op() != Op::Fence).then(|| atomic.pointer().ty().address_space()).flatten() {
            Some(space::PRIVATE) if matches!(atomic.op(), Op::AtomicRmw | Op::CmpXchg) => {
                atomic.lower_atomic()
            }
            Some(space::LOCAL) => atomic.set_scope("block"),
            _ => atomic.set_scope("device"),
        }
    }
}

impl<'c> Lowering<'_, 'c> {
    fn answer(&self, hook: Hook, call: Value<'c>) -> Value<'c> {
        let build = &self.build;
        match hook {
            Hook::Range(query, axis) => build.resize(self.range(query, axis), 64, false),
            Hook::WorkDim => self.field(call.ty(), offset_of!(Geometry, dimensions)),
            Hook::PrintfBuffer => self.field(call.ty(), offset_of!(Geometry, printf_buffer)),
            // It orders both kinds of memory among the block's threads.
            Hook::Barrier => build.intrinsic("nvvm.barrier.cta.sync.aligned.all", call.ty(), &[build.i32(0)]),
            Hook::ImageData | Hook::ImageWord => {
                let image = call.operand(0);
                let descriptor = if image.op() == Op::AddrSpaceCast {
                    image.operand(0)
                } else {
                    build.reinterpret(image, self.geometry.ty())
                };
                let words = || build.offset_by(descriptor, offset_of!(ImageDescriptor, channel_order) as i64);
                build.load(
                    call.ty(),
                    if hook == Hook::ImageData {
                        descriptor
                    } else {
                        build.index(call.ty(), words(), call.operand(1))
                    },
                )
            }
            Hook::Approximate(function) => self.approximate(function, call.operand(0)),
            Hook::FloatToInt | Hook::Lane | Hook::ItemsLeft => {
                unreachable!("{hook:?} is not in an untouched module")
            }
        }
    }

    fn field(&self, ty: Type<'c>, offset: usize) -> Value<'c> {
        self.build.load(ty, self.build.offset_by(self.geometry, offset as i64))
    }

    /// In 32 bits if the range is known to be small.
    fn range(&self, query: Query, axis: usize) -> Value<'c> {
        let (build, facts) = (&self.build, self.facts);
        let ty = build.int_type(if facts.small_range { 32 } else { 64 });
        let register = |name| {
            let value = build.intrinsic(
                &format!("nvvm.read.ptx.sreg.{name}.{}", ["x", "y", "z"][axis]),
                build.int_type(32),
                &[],
            );
            build.resize(value, ty.bits(), false)
        };
        let field = |offset| self.field(ty, offset + 8 * axis);
        let local_size = facts.local_size.map(|size| u64::from(size[axis]));
        match query {
            Query::LocalId => register("tid"),
            Query::LocalSize => local_size.map_or_else(|| register("ntid"), |size| ty.int(size as i64)),
            Query::NumGroups => field(offset_of!(Geometry, groups)),
            Query::GlobalOffset if facts.zero_offset => ty.zero(),
            Query::GlobalOffset => field(offset_of!(Geometry, offset)),
            Query::GlobalSize => {
                build.mul(self.range(Query::NumGroups, axis), self.range(Query::LocalSize, axis))
            }
            Query::GroupId => {
                let most_items =
                    facts.global_size[axis].or(facts.small_range.then_some(Specialisation::SMALL_RANGE));
                let is_one_grid =
                    most_items.is_some_and(|items| items / local_size.unwrap_or(1) <= MAX_GRID[axis]);
                if is_one_grid {
                    register("ctaid")
                } else {
                    build.add(register("ctaid"), field(offset_of!(Geometry, first_group)))
                }
            }
            Query::GlobalId => {
                let start = build.mul(self.range(Query::GroupId, axis), self.range(Query::LocalSize, axis));
                let id = build.add(build.add(start, register("tid")), self.range(Query::GlobalOffset, axis));
                if facts.small_range {
                    let is_small = build.compare(crate::ir::IntTest::SGE, id, ty.zero());
                    build.intrinsic("assume", build.void_type(), &[is_small]);
                }
                id
            }
        }
    }

    /// Tier 2 may learn that the operand is a constant, and a compiler would then fold the operation more
    /// exactly than the hardware does it. So the operand is mixed with a zero that only the launch knows.
    fn approximate(&self, function: Approximation, operand: Value<'c>) -> Value<'c> {
        let (build, word) = (&self.build, self.build.int_type(32));
        let hidden = build.binary(
            Op::Xor,
            build.reinterpret(operand, word),
            self.field(word, offset_of!(Geometry, zero)),
        );
        let hidden = build.reinterpret(hidden, operand.ty());
        let name = match function {
            Approximation::Reciprocal => {
                return build.intrinsic("nvvm.div.full", operand.ty(), &[operand.ty().float(1.0), hidden]);
            }
            Approximation::ReciprocalRoot => "nvvm.rsqrt.approx.f",
            Approximation::Root => "nvvm.sqrt.approx.f",
            Approximation::Exp2 => "nvvm.ex2.approx",
            Approximation::Log2 => "nvvm.lg2.approx.f",
            Approximation::Sine => "nvvm.sin.approx.f",
            Approximation::Cosine => "nvvm.cos.approx.f",
        };
        build.intrinsic(name, operand.ty(), &[hidden])
    }
}
