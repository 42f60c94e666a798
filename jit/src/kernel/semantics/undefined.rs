//! Takes away each licence to treat a value as undefined.
//!
//! Signed overflow then wraps, a pointer may leave its array on the way to an element, `restrict` promises
//! nothing, and the fourth element of a 3-vector is zero. Tier 2 gets back what it can prove or guard.

use crate::ir::{Builder, Function, IntTest, Op, Value};

pub fn define_initializer(variable: Value<'_>) {
    // Only LLVM's own name for "no initialiser" is valid for local memory.
    let is_local = variable.ty().address_space() == Some(crate::ir::space::LOCAL);
    if let Some(initializer) = variable.initializer().filter(|_| !is_local) {
        variable.set_initializer(initializer.fully_defined());
    }
}

pub fn define_values(function: Function<'_>) {
    let build = Builder::new(function);
    (0..function.parameters().len()).for_each(|index| function.remove_parameter_attribute(index, "noalias"));
    for instruction in function.instructions() {
        instruction.clear_flags();
        for (index, operand) in
            instruction.operands().enumerate().filter(|(_, operand)| operand.is_constant())
        {
            instruction.set_operand(index, operand.fully_defined());
        }
        match instruction.op() {
            Op::Shuffle => define_lanes(&build, instruction),
            Op::ExtractElement | Op::InsertElement => define_element(&build, instruction),
            Op::Call => define_call(&build, instruction),
            _ => {}
        }
    }
}

/// Clang widens a 3-vector with a shuffle whose last lane is poison.
fn define_lanes<'c>(build: &Builder<'c>, shuffle: Value<'c>) {
    let is_defined: Vec<_> = shuffle.shuffle_mask().map(|pick| pick.is_some()).collect();
    if is_defined.contains(&false) {
        let partial = build.before(shuffle).copy(shuffle, |operand| operand);
        let zero = is_defined.len() as u32;
        let picks = is_defined
            .into_iter()
            .zip(0..)
            .map(|(is_defined, lane)| Some(if is_defined { lane } else { zero }));
        shuffle.replace_with(build.shuffle(partial, partial.ty().zero(), picks));
    }
}

/// `.hi` and `.odd` name the fourth element of a 3-vector. An element that is not there reads as zero, and keeps nothing.
fn define_element<'c>(build: &Builder<'c>, access: Value<'c>) {
    let vector = access.operand(0);
    let index = access.operand(access.operands().len() - 1);
    let lanes = index.ty().int(vector.ty().lanes().unwrap_or(1).into());
    let is_there = build.before(access).compare(IntTest::ULT, index, lanes);
    if is_there != build.bool(true) {
        let otherwise = if access.op() == Op::InsertElement { vector } else { access.ty().zero() };
        let copy = build.copy(access, |operand| operand);
        let safe_index = build.before(copy).select(is_there, index, index.ty().zero());
        copy.set_operand(access.operands().len() - 1, safe_index);
        access.replace_with(build.before(access).select(is_there, copy, otherwise));
    }
}

fn define_call<'c>(build: &Builder<'c>, call: Value<'c>) {
    match call.intrinsic() {
        // Their flag makes the result poison for zero, or for the least value.
        Some("ctlz" | "cttz" | "abs") => call.set_operand(1, build.bool(false)),
        Some("assume" | "experimental.noalias.scope.decl") => call.erase(),
        _ => {
            for index in 0..call.arguments().len() {
                call.remove_argument_attribute(index as u32, "noalias");
            }
        }
    }
}
