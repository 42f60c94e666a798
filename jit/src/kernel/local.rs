//! Local memory on a GPU: its null pointer, and its first contents.

use inkwell::module::Module;

use super::{Hook, linear_id_and_size, readable_bytes};
use crate::ir::{Builder, Function, IntTest, ModuleExt, Op, Value, space};

/// A barrier's `CLK_LOCAL_MEM_FENCE`.
pub const LOCAL_MEM_FENCE: i64 = 1;
const WORD: i64 = 4;

pub fn local_variables<'c>(module: &Module<'c>) -> Vec<Value<'c>> {
    module
        .variables()
        .into_iter()
        .filter(|variable| variable.ty().address_space() == Some(space::LOCAL))
        .collect()
}

/// A `local` variable of the compiler's own. Like any other, it is zero when a group starts.
pub fn add_local_integer<'c>(module: &Module<'c>, kernel: Function<'c>, bits: u32) -> Value<'c> {
    let ty = Builder::new(kernel).int_type(bits);
    let variable = module.add_variable(ty, space::LOCAL, "cruller.local").set_align((bits / 8).into());
    variable.set_initializer(ty.poison());
    variable
}

/// Local memory starts at address 0, so null must be something else.
pub fn move_local_null(kernel: Function<'_>) {
    let build = Builder::new(kernel);
    kernel.replace_null(space::PRIVATE, build.reinterpret(build.i64(-1), build.pointer_type(space::LOCAL)));
}

/// Has the work-group clear its local memory before it uses any. What an earlier group left there would show through
/// padding, and through elements that the kernel copies without having written them.
///
/// The back end must lay the `local` arguments out in their order, starting at a multiple of a word.
pub fn clear_local_memory<'c>(module: &Module<'c>, kernel: Function<'c>, local_size: Option<[u32; 3]>) {
    let variables = local_variables(module);
    let mut arguments = kernel.parameters();
    arguments.retain(|each| each.ty().address_space() == Some(space::LOCAL));
    let arguments = arguments.first().copied().filter(|_| arguments.iter().any(|each| each.is_used()));
    if variables.is_empty() && arguments.is_none() {
        return;
    }
    let build = Builder::new(kernel);
    let sizes = readable_bytes(kernel, &variables);
    // The loads that come before any use of local memory are then under way while it is cleared.
    let may_come_first = |instruction: &Value<'_>| match instruction.op() {
        Op::Alloca => true,
        Op::Load => instruction.pointer().ty().address_space() != Some(space::LOCAL),
        _ => instruction.is_speculatable() || matches!(Hook::of(*instruction), Some(Hook::Range(..))),
    };
    let first_use = kernel.entry().instructions().find(|instruction| !may_come_first(instruction));
    let body = first_use.expect("a block has a terminator").split_block();
    kernel.entry().terminator().erase();
    build.at_end(kernel.entry());

    let [item, items] = linear_id_and_size(&build, local_size);
    for (variable, bytes) in variables.into_iter().zip(sizes) {
        let bytes = bytes as i64;
        // The widest stores that fit. They stay within the variable, which may be followed by another.
        let width = 1 << (bytes | (4 * WORD)).trailing_zeros();
        variable.set_align(variable.align().max(width as u64));
        clear(&build, variable, build.i32(bytes), width, [item, items]);
    }
    if let Some(first) = arguments {
        clear(&build, first, Hook::LocalArgumentBytes.call(&build), WORD, [item, items]);
    }
    Hook::Barrier.call_with(&build, &[build.i32(LOCAL_MEM_FENCE)]);
    build.jump(body);
}

/// The work-items take turns to store `width` bytes.
fn clear<'c>(
    build: &Builder<'c>,
    start: Value<'c>,
    bytes: Value<'c>,
    width: i64,
    [item, items]: [Value<'c>; 2],
) {
    let ty = if width > WORD {
        build.int_type(32).vector((width / WORD) as u32)
    } else {
        build.int_type(8 * width as u32)
    };
    let zero = ty.zero();
    let first = build.scale(item, width);
    let step = build.scale(items, width);
    let before = build.block();
    let turn = build.new_block();
    let after = build.new_block();
    build.branch(build.compare(IntTest::ULT, first, bytes), turn, after);
    let offset = build.at_end(turn).phi(first.ty(), &[(first, before)]);
    build.store(zero, build.offset(start, offset));
    let next = build.add_counts(offset, step);
    offset.add_incoming(next, turn);
    // The loop mostly runs once, so unrolling it would only add code.
    build.branch(build.compare(IntTest::ULT, next, bytes), turn, after).request_unrolling(Some(1));
    build.at_end(after);
}
