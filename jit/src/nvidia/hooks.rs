//! Answers the stdlib's hooks from PTX's special registers and the launch's geometry, and gives each
//! atomic the narrowest scope that OpenCL allows.

use std::mem::offset_of;

use cruller_abi::nvidia::{FilteredImage, Geometry, MAX_GRID};
use cruller_abi::{ImageDescriptor, Specialisation};
use inkwell::module::Module;

use super::entry::EntryPlan;
use crate::ir::{Block, Builder, Function, IntTest, Op, Type, Value, space};
use crate::kernel::{Hook, Query, add_parameters, callees, hook_calls};

pub struct HookLowering<'a, 'c> {
    build: Builder<'c>,
    geometry: Value<'c>,
    plan: &'a EntryPlan<'a>,
    /// Which of the thread's work-items this is.
    item: u32,
}

/// This is the geometry in the entry point, and the opaque zero in any other function.
fn last_parameter(function: Function<'_>) -> Value<'_> {
    *function.parameters().last().expect("one has been added")
}

/// A 32-bit zero that no compiler can see through. Outside the entry point, it needs [`pass_zero_on`].
pub fn opaque_zero<'c>(build: &Builder<'c>) -> Value<'c> {
    let given = last_parameter(build.function());
    if build.function().is_kernel() {
        build.load(build.int_type(32), build.offset_by(given, offset_of!(Geometry, zero) as i64))
    } else {
        given
    }
}

/// Gives each function that stays a call the opaque zero, as its last parameter.
pub fn pass_zero_on(module: &Module<'_>) {
    let callees = callees(module).into_iter();
    let callees =
        Vec::from_iter(callees.map(|callee| add_parameters(callee, &[Builder::new(callee).int_type(32)])));
    for call in callees.into_iter().flat_map(|callee| callee.as_value().users()) {
        let zero = opaque_zero(Builder::new(call.block().function()).before(call));
        call.set_operand(call.arguments().len() - 1, zero);
    }
}

pub fn scope_atomics(function: Function<'_>) {
    for atomic in function.instructions().filter(|instruction| instruction.is_atomic()) {
        let address_space =
            if atomic.op() == Op::Fence { None } else { atomic.pointer().ty().address_space() };
        match address_space {
            Some(space::PRIVATE) if matches!(atomic.op(), Op::AtomicRmw | Op::CmpXchg) => {
                atomic.lower_atomic()
            }
            Some(space::LOCAL) => atomic.set_scope("block"),
            _ => atomic.set_scope("device"),
        }
    }
}

/// PTX's barrier orders both kinds of memory among the block's threads.
pub fn lower_barriers(entry: Function<'_>) {
    let build = Builder::new(entry);
    for (_, call) in hook_calls(entry).into_iter().filter(|&(hook, _)| hook == Hook::Barrier) {
        build.before(call).intrinsic("nvvm.barrier.cta.sync.aligned.all", call.ty(), &[build.i32(0)]);
        call.erase();
    }
}

impl<'a, 'c> HookLowering<'a, 'c> {
    pub fn new(entry: Function<'c>, plan: &'a EntryPlan<'a>, item: u32) -> Self {
        Self { build: Builder::new(entry), geometry: last_parameter(entry), plan, item }
    }

    /// Leaves the barriers and the single instructions, which later passes look for.
    pub fn lower_hooks(&self, entry: Function<'c>) {
        for (hook, call) in hook_calls(entry).into_iter().filter(|(hook, _)| {
            *hook != Hook::Barrier && !hook.is_launch_independent() && !hook.is_cross_lane()
        }) {
            self.build.before(call);
            call.replace_with(self.answer(hook, call));
        }
    }

    /// Adds to `block` the tests that the work-item is clear of each margin.
    pub fn are_inside(&self, block: Block<'c>, margins: [u64; 3]) -> Vec<Value<'c>> {
        let build = self.build.at_end(block);
        let tests = (0..3).filter(|&axis| margins[axis] > 0).filter_map(|axis| {
            let id = self.range(Query::GlobalId, axis);
            let size = self.plan.facts.global_size[axis]?;
            let margin = margins[axis];
            let [first, end] = [margin, size - margin].map(|bound| id.ty().int(bound as i64));
            Some([build.compare(IntTest::UGE, id, first), build.compare(IntTest::ULT, id, end)])
        });
        tests.flatten().collect()
    }

    fn answer(&self, hook: Hook, call: Value<'c>) -> Value<'c> {
        let build = &self.build;
        match hook {
            Hook::Range(query, axis) => build.resize(self.range(query, axis), 64, false),
            Hook::WorkDim => self.field(call.ty(), offset_of!(Geometry, dimensions)),
            Hook::PrintfBuffer => self.field(call.ty(), offset_of!(Geometry, printf_buffer)),
            Hook::LocalArgumentBytes => {
                build.intrinsic("nvvm.read.ptx.sreg.dynamic_smem_size", call.ty(), &[])
            }
            Hook::ImageData => self.image_field(call, offset_of!(ImageDescriptor, data)),
            Hook::ImageWord => self.image_field(call, offset_of!(ImageDescriptor, channel_order)),
            Hook::ImageTexture => self.image_field(call, offset_of!(FilteredImage, textures)),
            _ => {
                unreachable!("{hook:?} is lowered later, or is not in an untouched module")
            }
        }
    }

    /// The element that `call` asks for, of the array at `offset` in an image's parameter.
    fn image_field(&self, call: Value<'c>, offset: usize) -> Value<'c> {
        let build = &self.build;
        let image = call.operand(0);
        let start = match image.op() {
            Op::AddrSpaceCast => image.operand(0),
            _ => build.reinterpret(image, self.geometry.ty()),
        };
        let index = call.arguments().get(1).copied().unwrap_or(build.i32(0));
        build.load(call.ty(), build.index(call.ty(), build.offset_by(start, offset as i64), index))
    }

    fn field(&self, ty: Type<'c>, offset: usize) -> Value<'c> {
        self.build.load(ty, self.build.offset_by(self.geometry, offset as i64))
    }

    /// Answers a query about ids or sizes, in 32 bits if the range is known to be small.
    fn range(&self, query: Query, axis: usize) -> Value<'c> {
        let build = &self.build;
        let &EntryPlan { target, facts, grid, .. } = self.plan;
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
        let block = || {
            let most_items =
                facts.global_size[axis].or(facts.small_range.then_some(Specialisation::SMALL_RANGE));
            let is_one_grid =
                most_items.is_some_and(|items| items / local_size.unwrap_or(1) <= MAX_GRID[axis]);
            if is_one_grid && !target.has_watchdog {
                register("ctaid")
            } else {
                build.add(register("ctaid"), field(offset_of!(Geometry, first_group)))
            }
        };
        let share_out = |first| {
            if axis == grid.axis {
                build.add(build.scale(first, grid.items.into()), ty.int(self.item.into()))
            } else {
                first
            }
        };
        match query {
            Query::LocalId => register("tid"),
            Query::LocalSize => local_size.map_or_else(|| register("ntid"), |size| ty.int(size as i64)),
            Query::NumGroups => field(offset_of!(Geometry, groups)),
            Query::GlobalOffset if facts.zero_offset => ty.zero(),
            Query::GlobalOffset => field(offset_of!(Geometry, offset)),
            Query::GlobalSize => {
                build.mul(self.range(Query::NumGroups, axis), self.range(Query::LocalSize, axis))
            }
            Query::GroupId => share_out(block()),
            Query::GlobalId => {
                let size = self.range(Query::LocalSize, axis);
                let id = if self.plan.strides_by_blocks() {
                    build.add(build.mul(share_out(block()), size), register("tid"))
                } else {
                    share_out(build.add(build.mul(block(), size), register("tid")))
                };
                let id = build.add(id, self.range(Query::GlobalOffset, axis));
                if facts.small_range {
                    let is_small = build.compare(IntTest::SGE, id, ty.zero());
                    build.intrinsic("assume", build.void_type(), &[is_small]);
                }
                id
            }
        }
    }
}
