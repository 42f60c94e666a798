//! Moves `constant` memory to global memory. PTX's own constant space is 64 KiB in all, and a buffer
//! cannot be passed in it.
//!
//! Each read is rebuilt on a global pointer. Whatever else is done with a `constant` pointer sees the same
//! address as a plain number.

use inkwell::module::Module;
use rustc_hash::FxHashMap;

use crate::ir::{Builder, Function, ModuleExt, Op, Value, space};
use crate::kernel::callees;

/// The global pointer that stands for each `constant` one.
struct GlobalPointers<'c> {
    build: Builder<'c>,
    moved: FxHashMap<Value<'c>, Value<'c>>,
}

fn is_constant_pointer(value: Value<'_>) -> bool {
    value.ty().address_space() == Some(space::CONSTANT)
}

pub fn move_to_global_memory<'c>(module: &Module<'c>, entry: Function<'c>) {
    let mut pointers = GlobalPointers { build: Builder::new(entry), moved: FxHashMap::default() };
    let variables: Vec<_> =
        module.variables().into_iter().filter(|&variable| is_constant_pointer(variable)).collect();
    for &variable in &variables {
        variable.expand_constant_users();
        let twin = module.add_variable(variable.held_type(), space::GLOBAL, "").set_align(variable.align());
        twin.define_constant(variable.initializer().expect("the program was checked"));
        pointers.moved.insert(variable, twin);
    }
    // The entry point made these casts, of its `constant` arguments.
    let casts: Vec<_> = entry
        .instructions()
        .filter(|&cast| cast.op() == Op::AddrSpaceCast && is_constant_pointer(cast))
        .collect();
    pointers.moved.extend(casts.iter().map(|&cast| (cast, cast.operand(0))));

    for callee in callees(module) {
        let build = Builder::new(callee);
        let parameters = callee.parameters().into_iter().filter(|&parameter| is_constant_pointer(parameter));
        build.before(callee.after_variables());
        pointers.moved.extend(parameters.map(|pointer| (pointer, renumber(&build, pointer, space::GLOBAL))));
    }

    for instruction in Vec::from_iter(module.instructions()) {
        if instruction.op() == Op::Load && is_constant_pointer(instruction.pointer()) {
            instruction.set_operand(0, pointers.global(instruction.pointer()));
            instruction.mark("invariant.load");
        } else if let Some(name @ ("memcpy" | "memmove")) = instruction.intrinsic()
            && is_constant_pointer(instruction.operand(1))
        {
            let mut arguments = instruction.arguments();
            arguments[1] = pointers.global(arguments[1]);
            let copy = pointers.build.before(instruction).intrinsic(name, instruction.ty(), &arguments);
            for index in 0..2 {
                copy.set_argument_align(index, instruction.argument_align(index));
            }
            instruction.erase();
        }
    }
    for &cast in &casts {
        cast.replace_with(renumber(pointers.build.before(cast), pointers.moved[&cast], space::CONSTANT));
    }
    for variable in variables {
        variable.replace_uses(renumber(&pointers.build, pointers.moved[&variable], space::CONSTANT));
        variable.erase_global();
    }
}

/// The same address in another space. A cast would translate it.
fn renumber<'c>(build: &Builder<'c>, pointer: Value<'c>, space: u32) -> Value<'c> {
    build.reinterpret(build.reinterpret(pointer, build.int_type(64)), build.pointer_type(space))
}

impl<'c> GlobalPointers<'c> {
    fn global(&mut self, pointer: Value<'c>) -> Value<'c> {
        if let Some(&moved) = self.moved.get(&pointer) {
            return moved;
        }
        let moved = match pointer.op() {
            Op::Gep => {
                let base = self.global(pointer.operand(0));
                self.build.before(pointer).rebase(pointer, base, |index| index)
            }
            Op::None => renumber(&self.build, pointer, space::GLOBAL),
            _ => renumber(self.build.after(pointer), pointer, space::GLOBAL),
        };
        self.moved.insert(pointer, moved);
        moved
    }
}
