//! Turns each access through a generic pointer into one in a named address space, so that no back end meets any.
//!
//! LLVM follows most such pointers back to their casts. The others carry their space in their top bits, and each access
//! through one branches on those:
//!
//! ```text
//! p = (generic int *)tile;      p = (long)tile + LOCAL_TAG;
//! x = *p;                       x = tag(p) == LOCAL_TAG ? *(local int *)(p - LOCAL_TAG) : *(global int *)p;
//! ```

use std::collections::BTreeSet;

use inkwell::module::Module;
use rustc_hash::FxHashSet;

use super::{Hook, hook_calls};
use crate::ir::{Builder, Function, IntTest, ModuleExt, Op, Value, space};

/// No address reaches this bit. A global pointer has no tag, so the host can share one.
const TAG_SHIFT: i64 = 60;
/// The bits that are left when the tag is taken off.
pub const ADDRESS_BITS: u64 = (1 << TAG_SHIFT) - 1;
const NAMED_SPACES: [u32; 3] = [space::GLOBAL, space::LOCAL, space::PRIVATE];

type Spaces = BTreeSet<u32>;

pub fn resolve(module: &Module<'_>) -> Result<(), String> {
    if module.instructions().any(|instruction| instruction.operands().any(is_generic)) {
        // A variable whose address was generic may now move to registers.
        module.optimise(
            &format!("function(infer-from-space-{0},sroa,infer-from-space-{0},adce)", space::GENERIC),
            None,
        )?;
        module.variables().into_iter().for_each(Value::expand_constant_users);
        let mut escaped = Spaces::from([space::GLOBAL]);
        escaped.extend(module.instructions().filter_map(space_cast_from));
        module.definitions().into_iter().for_each(|function| lower(function, &escaped));
    }
    module.definitions().into_iter().for_each(rename_nulls);
    Ok(())
}

fn is_generic(value: Value<'_>) -> bool {
    value.ty().address_space() == Some(space::GENERIC)
}

fn space_cast_from(value: Value<'_>) -> Option<u32> {
    (value.operation() == Op::AddrSpaceCast && is_generic(value))
        .then(|| value.operand(0).ty().address_space())?
}

fn tag_of(space: u32) -> i64 {
    NAMED_SPACES.iter().position(|&each| each == space).unwrap_or(0) as i64
}

/// The null pointer of a space, as Clang spells it in a source without generic pointers.
fn null_in<'c>(build: &Builder<'c>, space: u32) -> Value<'c> {
    let ty = build.pointer_type(space);
    if space == space::LOCAL {
        build.reinterpret(build.pointer_type(space::PRIVATE).zero(), ty)
    } else {
        ty.zero()
    }
}

/// Where there are generic pointers, Clang makes a local null pointer of the generic one.
fn rename_nulls(function: Function<'_>) {
    let build = Builder::new(function);
    NAMED_SPACES.into_iter().for_each(|space| function.replace_null(space::GENERIC, null_in(&build, space)));
}

/// Lowers one function's hooks, accesses and casts. A pointer of unknown origin may point into any of the `escaped` spaces.
fn lower(function: Function<'_>, escaped: &Spaces) {
    let build = Builder::new(function);
    for (hook, call) in hook_calls(function) {
        match hook {
            Hook::CastTo(space) => call.replace_with(to_named(build.before(call), call.operand(0), space)),
            Hook::SpaceOf => call.replace_with(space_number(build.before(call), call.operand(0), escaped)),
            _ => {}
        }
    }
    // A copy has two addresses, so what is made of an access is looked at again.
    let mut pending: Vec<_> = function.instructions().collect();
    while let Some(access) = pending.pop() {
        if let Some(operand) = access.address_operands().find(|&at| is_generic(access.operand(at))) {
            pending.extend(dispatch(&build, access, operand, &spaces_of(access.operand(operand), escaped)));
        }
    }
    for instruction in function.instructions() {
        // The only constants that are still cast are null pointers.
        let is_cast_constant =
            |&(_, operand): &(usize, Value<'_>)| operand.is_constant() && space_cast_from(operand).is_some();
        for (index, null) in instruction.operands().enumerate().filter(is_cast_constant) {
            instruction.set_operand(index, null.ty().zero());
        }
        if instruction.op() == Op::AddrSpaceCast {
            lower_cast(build.before(instruction), instruction);
        }
    }
}

fn spaces_of(pointer: Value<'_>, escaped: &Spaces) -> Spaces {
    let mut spaces = Spaces::new();
    let mut pending = vec![pointer];
    let mut seen = FxHashSet::default();
    while let Some(pointer) = pending.pop() {
        match pointer.op() {
            _ if !seen.insert(pointer) => {}
            Op::Gep | Op::Phi | Op::Select | Op::Freeze => {
                pending.extend(pointer.operands().filter(|&each| is_generic(each)))
            }
            Op::AddrSpaceCast => spaces.extend(space_cast_from(pointer)),
            _ => spaces.extend(escaped),
        }
    }
    // A cycle of phis in code that nothing reaches has no origin.
    if spaces.is_empty() { escaped.clone() } else { spaces }
}

/// Tests the pointer's tag. It is rounded first, since a pointer may have gone below the start of its space.
fn points_into<'c>(build: &Builder<'c>, pointer: Value<'c>, space: u32) -> Value<'c> {
    let rounded = build.add(build.reinterpret(pointer, build.int_type(64)), build.i64(1 << (TAG_SHIFT - 1)));
    build.compare(
        IntTest::EQ,
        build.binary(Op::LShr, rounded, build.i64(TAG_SHIFT)),
        build.i64(tag_of(space)),
    )
}

fn space_number<'c>(build: &Builder<'c>, pointer: Value<'c>, escaped: &Spaces) -> Value<'c> {
    let mut spaces = spaces_of(pointer, escaped).into_iter();
    let mut number = build.i32(spaces.next().expect("there is a space").into());
    for space in spaces {
        number = build.select(points_into(build, pointer, space), build.i32(space.into()), number);
    }
    number
}

/// The pointer as one into `space`. It must not be null.
fn untagged<'c>(build: &Builder<'c>, pointer: Value<'c>, space: u32) -> Value<'c> {
    let bits =
        build.sub(build.reinterpret(pointer, build.int_type(64)), build.i64(tag_of(space) << TAG_SHIFT));
    build.reinterpret(bits, build.pointer_type(space))
}

fn to_named<'c>(build: &Builder<'c>, pointer: Value<'c>, space: u32) -> Value<'c> {
    if space_cast_from(pointer) == Some(space) {
        return pointer.operand(0);
    }
    let is_null = build.compare(IntTest::EQ, pointer, pointer.ty().zero());
    build.select(is_null, null_in(build, space), untagged(build, pointer, space))
}

fn lower_cast<'c>(build: &Builder<'c>, cast: Value<'c>) {
    let pointer = cast.operand(0);
    if let Some(space) = space_cast_from(cast) {
        let bits =
            build.add(build.reinterpret(pointer, build.int_type(64)), build.i64(tag_of(space) << TAG_SHIFT));
        let is_null = build.compare(IntTest::EQ, pointer, null_in(build, space));
        cast.replace_with(build.select(is_null, cast.ty().zero(), build.reinterpret(bits, cast.ty())));
    } else if let Some(space) = cast.ty().address_space().filter(|_| is_generic(pointer)) {
        cast.replace_with(to_named(build, pointer, space));
    }
}

/// Replaces an access with one for each of the `spaces` that its `operand` may point into, and gives the new ones.
fn dispatch<'c>(build: &Builder<'c>, access: Value<'c>, operand: usize, spaces: &Spaces) -> Vec<Value<'c>> {
    let pointer = access.operand(operand);
    let before = access.block();
    let after = access.split_block();
    before.terminator().erase();
    build.at_end(before);
    let mut copies = Vec::new();
    for &space in spaces {
        let otherwise = (Some(&space) != spaces.last()).then(|| build.new_block());
        if let Some(otherwise) = otherwise {
            let then = build.new_block();
            build.branch(points_into(build, pointer, space), then, otherwise);
            build.at_end(then);
        }
        copies.push((with_operand(build, access, operand, untagged(build, pointer, space)), build.block()));
        build.jump(after);
        if let Some(otherwise) = otherwise {
            build.at_end(otherwise);
        }
    }
    if access.is_used() {
        access.replace_uses(build.at_start(after).phi(access.ty(), &copies));
    }
    access.erase();
    copies.into_iter().map(|(copy, _)| copy).collect()
}

fn with_operand<'c>(build: &Builder<'c>, access: Value<'c>, operand: usize, pointer: Value<'c>) -> Value<'c> {
    // An intrinsic's name has the address spaces in it.
    if let Some(name) = access.intrinsic() {
        let mut arguments = access.arguments();
        arguments[operand] = pointer;
        return build.intrinsic(name, access.ty(), &arguments);
    }
    let copy = build.copy(access, |each| each);
    copy.set_operand(operand, pointer);
    copy
}
