//! Gives a function that stays a call all that it needs as plain parameters, so that no back end has to.
//!
//! ```text
//! f(image) { global_id_x(); image_word(image, 2); }      f(image, id, width) { }
//! f(picture);                                            f(picture, global_id_x(), image_word(picture, 2));
//! ```

use crate::ir::{Builder, Function, Type, Value};
use crate::kernel::hook_calls;

/// The calls to the hooks that only the kernel can answer.
fn launch_queries<'c>(function: Function<'c>) -> impl Iterator<Item = Value<'c>> {
    let calls = hook_calls(function).into_iter();
    calls.filter(|(hook, _)| !hook.is_launch_independent()).map(|(_, call)| call)
}

/// Whether callers could call the function's hooks for it. They cannot if it computes a hook's argument, as it does when
/// it chooses between images.
pub fn can_hoist_hooks(function: Function<'_>) -> bool {
    launch_queries(function).all(|query| query.operands().all(|operand| !operand.is_instruction()))
}

/// Replaces the function with one whose callers call its hooks for it.
pub fn hoist_hooks_to_callers<'c>(function: Function<'c>) {
    // Calls of one hook with the same arguments share a parameter.
    let mut distinct: Vec<Value<'c>> = Vec::new();
    let mut numbered = Vec::new();
    for query in launch_queries(function) {
        let known = distinct.iter().position(|known| known.operands().eq(query.operands()));
        numbered.push((query, known.unwrap_or(distinct.len())));
        if known.is_none() {
            distinct.push(query);
        }
    }

    let types: Vec<_> = distinct.iter().map(|query| query.ty()).collect();
    let first = function.parameters().len();
    let function = add_parameters(function, &types);
    let parameters = function.parameters();
    for call in function.as_value().users() {
        let build = Builder::new(call.block().function());
        let in_caller = |operand| match parameters.iter().position(|&parameter| parameter == operand) {
            Some(index) => call.operand(index),
            None => operand,
        };
        for (index, &query) in (first..).zip(&distinct) {
            call.set_operand(index, build.before(call).copy(query, in_caller));
        }
    }
    for (query, number) in numbered {
        query.replace_with(parameters[first + number]);
    }
}

/// Replaces a function that stays a call. Its calls must then be given the new arguments.
pub fn add_parameters<'c>(function: Function<'c>, types: &[Type<'c>]) -> Function<'c> {
    let flushes = function.flushes_denormals();
    let function = function.add_parameters(types);
    ["noinline", "nounwind"].into_iter().for_each(|name| function.add_attribute(name));
    function.flush_denormals_if(flushes);
    function
}

/// Has the function copy the structs that it takes by value. The copies are then private variables like any other.
pub fn copy_structs(function: Function<'_>) {
    let build = Builder::new(function);
    for (index, parameter) in function.parameters().into_iter().enumerate() {
        let Some(ty) = function.by_value_type(index) else { continue };
        let (layout, copy) = (function.layout(), build.variable(ty));
        let align = function.parameter_align(index).unwrap_or(1).max(layout.align(ty));
        parameter.replace_uses(copy.set_align(align));
        let arguments = [copy, parameter, build.i64(layout.size(ty) as i64), build.bool(false)];
        let call =
            build.before(function.after_variables()).intrinsic("memcpy", build.void_type(), &arguments);
        for pointer in 0..2 {
            call.set_argument_align(pointer, align);
        }
    }
}
