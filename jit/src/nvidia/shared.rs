//! Lays out static shared memory: a kernel's `local` variables, and its `local` arguments where their sizes are known.

use std::cmp::Reverse;

use cruller_abi::Specialisation;
use cruller_abi::nvidia::{LOCAL_ALIGN, LOCAL_MEMORY};
use inkwell::module::Module;

use crate::ir::{Builder, Function, ModuleExt, Type, Value, space};
use crate::kernel::local_variables;

/// Four neighbouring words can then be read at once.
const VECTOR_ALIGN: u64 = 16;

pub fn add_variable<'c>(module: &Module<'c>, ty: Type<'c>, align: u64) -> Value<'c> {
    let variable = module.add_variable(ty, space::LOCAL, "").set_align(align);
    variable.set_initializer(ty.poison());
    variable.set_exported(false);
    variable
}

/// The distance between copies of a variable that lie in a row.
pub fn stride<'c>(kernel: Function<'c>, variable: Value<'c>) -> u64 {
    kernel.layout().size(variable.held_type()).next_multiple_of(variable.align().max(VECTOR_ALIGN))
}

fn widest_align(locals: &[Value<'_>]) -> u64 {
    locals.iter().map(|local| local.align()).fold(VECTOR_ALIGN, u64::max)
}

/// The most bytes that the variables take, in any order.
pub fn padded_size<'c>(module: &Module<'c>, kernel: Function<'c>) -> u64 {
    let locals = local_variables(module);
    let widest = widest_align(&locals);
    locals.iter().map(|local| kernel.layout().size(local.held_type()).next_multiple_of(widest)).sum()
}

/// Makes a variable of each `local` argument, if `facts` has all their sizes and there is room. Their addresses are
/// then constants, and a block can have them for several groups. Says whether it did, and notes what it `relied_on`.
pub fn hold_arguments<'c>(
    module: &Module<'c>,
    kernel: Function<'c>,
    facts: &Specialisation,
    relied_on: &mut Specialisation,
) -> bool {
    let mut arguments = Vec::from_iter(kernel.parameters().into_iter().enumerate());
    arguments.retain(|(_, each)| each.ty().address_space() == Some(space::LOCAL) && each.is_used());
    let size_of = |index| Some(facts.arg(index)?.bytes()?.next_multiple_of(VECTOR_ALIGN));
    let sizes = arguments.iter().map(|&(index, _)| Some((index, size_of(index)?)));
    let Some(sizes) = sizes.collect::<Option<Vec<_>>>() else { return false };
    let variables = local_variables(module);
    let widest = widest_align(&variables).max(LOCAL_ALIGN);
    let declared = variables.iter().map(|variable| kernel.layout().size(variable.held_type()));
    let all = declared.chain(sizes.iter().map(|&(_, size)| size));
    if all.map(|size| size.next_multiple_of(widest)).sum::<u64>() > LOCAL_MEMORY {
        return false;
    }
    for (index, size) in sizes {
        let bytes = Builder::new(kernel).int_type(8).array(size);
        kernel.parameter(index).replace_uses(add_variable(module, bytes, LOCAL_ALIGN));
        relied_on.args[index] = facts.arg(index);
    }
    true
}

/// Aligns all variables, as far as the `local` ones still fit.
pub fn align_variables<'c>(module: &Module<'c>, kernel: Function<'c>) {
    let size = |variable: Value<'c>| kernel.layout().size(variable.held_type());
    if padded_size(module, kernel) > LOCAL_MEMORY {
        let mut locals = local_variables(module);
        // One block in this order needs no padding. It is a last resort, since LLVM cannot tell its parts apart.
        locals.sort_by_key(|local| Reverse(local.align()));
        let mut end = 0u64;
        let offsets = locals.iter().map(|&local| {
            let offset = end.next_multiple_of(local.align());
            end = offset + size(local);
            offset
        });
        let offsets: Vec<_> = offsets.collect();
        let build = Builder::new(kernel);
        let block = add_variable(module, build.int_type(8).array(end), widest_align(&locals));
        for (local, offset) in locals.into_iter().zip(offsets) {
            local.replace_uses(build.offset_by(block, offset as i64));
            local.erase_global();
        }
    }
    for variable in module.variables() {
        variable.set_align(variable.align().max(VECTOR_ALIGN));
    }
}
