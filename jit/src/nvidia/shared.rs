//! Aligns a kernel's variables, as far as its `local` ones still fit in static shared memory.

use std::cmp::Reverse;

use cruller_abi::nvidia::LOCAL_MEMORY;
use inkwell::module::Module;

use crate::ir::{Builder, Function, ModuleExt, Value, space};

/// Four neighbouring words can then be read at once.
const VECTOR_ALIGN: u64 = 16;

pub fn align_variables<'c>(module: &Module<'c>, kernel: Function<'c>) {
    let size = |variable: Value<'c>| kernel.layout().size(variable.held_type());
    let mut locals = module.variables();
    locals.retain(|variable| variable.ty().address_space() == Some(space::LOCAL));
    let widest = locals.iter().map(|local| local.align()).fold(VECTOR_ALIGN, u64::max);
    if locals.iter().map(|&local| size(local).next_multiple_of(widest)).sum::<u64>() > LOCAL_MEMORY {
        // One block in this order needs no padding. It is the exception, since LLVM can no longer tell its parts apart.
        locals.sort_by_key(|local| Reverse(local.align()));
        let mut end = 0u64;
        let offsets = locals.iter().map(|&local| {
            let offset = end.next_multiple_of(local.align());
            end = offset + size(local);
            offset
        });
        let offsets: Vec<_> = offsets.collect();
        let build = Builder::new(kernel);
        let block = module.add_variable(build.int_type(8).array(end), space::LOCAL, "").set_align(widest);
        block.set_initializer(block.held_type().poison());
        block.set_exported(false);
        for (local, offset) in locals.into_iter().zip(offsets) {
            local.replace_uses(build.offset_by(block, offset as i64));
            local.erase_global();
        }
    }
    module
        .variables()
        .into_iter()
        .for_each(|variable| _ = variable.set_align(variable.align().max(VECTOR_ALIGN)));
}
