//! Finds a place for what a pack must keep: its private arrays, and the values that cross a barrier.

use rustc_hash::FxHashMap;

use super::crossing::{Carry, uses};
use super::entry::Frame;
use super::scratch::TEMPORARY;
use crate::ir::{Builder, Function, Op, Value};

/// Private arrays beyond this go to scratch memory.
const STACK_BUDGET: u64 = 16 << 10;

/// A value that crosses a barrier.
pub struct Carried<'c> {
    pub value: Value<'c>,
    /// The kernel's alloca that holds it between blocks.
    pub variable: Value<'c>,
    pub home: Home<'c>,
}

pub enum Home<'c> {
    /// Its instructions, operands first, as they were before any of them read a variable.
    Recomputed(Vec<(Value<'c>, Vec<Value<'c>>)>),
    /// Packs read `current` while they write `next`.
    Shared {
        current: Value<'c>,
        next: Value<'c>,
    },
    PerPack {
        offset: u64,
        align: u64,
    },
}

/// Finds a place for each of the kernel's allocas. Those that the packs can use in turn go in `everywhere`, with their
/// addresses. Those of which each pack needs its own are returned, with their offsets in the pack's arena.
pub fn place_arrays<'c>(
    build: &Builder<'c>,
    kernel: Function<'c>,
    frame: &mut Frame<'c>,
    has_barriers: bool,
    everywhere: &mut FxHashMap<Value<'c>, Value<'c>>,
) -> Vec<(Value<'c>, u64)> {
    let mut per_pack = Vec::new();
    let mut stack = 0;
    for array in kernel.instructions().filter(|instruction| instruction.op() == Op::Alloca) {
        let size = kernel.layout().size(array.held_type());
        let is_temporary = array.is_marked(TEMPORARY);
        if has_barriers && !is_temporary {
            per_pack.push((array, frame.per_pack.arena.place(size, array.align())));
        } else if is_temporary || stack + size <= STACK_BUDGET {
            stack += if is_temporary { 0 } else { size };
            everywhere.insert(array, build.variable(array.held_type()).set_align(array.align()));
        } else {
            let offset = frame.reused.arena.place(size, array.align());
            everywhere.insert(array, build.offset_by(frame.reused.base, offset as i64));
        }
    }
    per_pack
}

/// Gives each crossing value a home, and makes its uses in other blocks read a variable.
pub fn carry<'c>(
    build: &Builder<'c>,
    kernel: Function<'c>,
    frame: &mut Frame<'c>,
    values: &[(Value<'c>, Carry)],
) -> Vec<Carried<'c>> {
    let edit = Builder::new(kernel);
    let mut carried = Vec::new();
    for &(value, carry) in values {
        let home = match carry {
            Carry::Recompute => Home::Recomputed(recipe(value)),
            Carry::Shared => {
                Home::Shared { current: build.variable(value.ty()), next: build.variable(value.ty()) }
            }
            Carry::PerPack => {
                let align = kernel.layout().align(value.ty()).min(64);
                Home::PerPack {
                    offset: frame.per_pack.arena.place(kernel.layout().size(value.ty()), align),
                    align,
                }
            }
        };
        carried.push(Carried { value, variable: edit.variable(value.ty()), home });
    }
    for each in &carried {
        demote(&edit, each.value, each.variable);
    }
    carried
}

/// Stores `value` in `variable`, and makes its uses in other blocks read that.
fn demote<'c>(edit: &Builder<'c>, value: Value<'c>, variable: Value<'c>) {
    let elsewhere: Vec<_> = uses(value).filter(|&(_, _, block)| block != value.block()).collect();
    for (user, operand, block) in elsewhere {
        let is_phi = user.op() == Op::Phi;
        // A phi that names one predecessor twice must have one value for it, so it reuses the earlier read.
        let earlier_read = is_phi.then(|| user.incoming_from(block)).filter(|&first| first != value);
        edit.before(if is_phi { block.terminator() } else { user });
        user.set_operand(operand, earlier_read.unwrap_or_else(|| edit.read(variable)));
    }
    edit.after(value).store(value, variable);
}

/// The instructions that compute `value`, as [`Home::Recomputed`] holds them.
fn recipe<'c>(value: Value<'c>) -> Vec<(Value<'c>, Vec<Value<'c>>)> {
    if !value.is_instruction() || value.op() == Op::Alloca {
        return Vec::new();
    }
    value.operands().flat_map(recipe).chain([(value, value.operands().collect())]).collect()
}
