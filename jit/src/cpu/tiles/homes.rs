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

/// Finds a place for each of the kernel's allocas, and gives those that each pack needs its own of.
pub fn place_arrays<'c>(
    build: &Builder<'c>,
    kernel: Function<'c>,
    frame: &mut Frame<'c>,
    has_barriers: bool,
    everywhere: &mut FxHashMap<Value<'c>, Value<'c>>,
) -> Vec<(Value<'c>, u64)> {
    let (mut per_pack, mut stack) = (Vec::new(), 0);
    for array in kernel.instructions().filter(|instruction| instruction.op() == Op::Alloca) {
        let (size, is_temporary) = (kernel.layout().size(array.held_type()), array.is_marked(TEMPORARY));
        if has_barriers && !is_temporary {
            per_pack.push((array, frame.per_pack.arena.place(size, array.align())));
        } else if is_temporary || stack + size <= STACK_BUDGET {
            stack += if is_temporary { 0 } else { size };
            everywhere.insert(array, build.variable(array.held_type()).set_align(array.align()));
        } else {
            everywhere.insert(
                array,
                build.offset_by(frame.reused.base, frame.reused.arena.place(size, array.align()) as i64),
            );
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
    let give_home = |&(value, carry): &(Value<'c>, Carry)| {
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
        Carried { value, variable: edit.variable(value.ty()), home }
    };
    let carried: Vec<_> = values.iter().map(give_home).collect();
    for Carried { value, variable, .. } in &carried {
        for (user, operand, block) in
            uses(*value).filter(|&(_, _, block)| block != value.block()).collect::<Vec<_>>()
        {
            // A phi that names one predecessor twice must have one value for it.
            let twin =
                (user.op() == Op::Phi).then(|| user.incoming_from(block)).filter(|first| first != value);
            edit.before(if user.op() == Op::Phi { block.terminator() } else { user });
            user.set_operand(operand, twin.unwrap_or_else(|| edit.read(*variable)));
        }
        edit.after(*value).store(*value, *variable);
    }
    carried
}

fn recipe<'c>(value: Value<'c>) -> Vec<(Value<'c>, Vec<Value<'c>>)> {
    if !value.is_instruction() || value.op() == Op::Alloca {
        return Vec::new();
    }
    value.operands().flat_map(recipe).chain([(value, value.operands().collect())]).collect()
}
