//! Moves a program's `global` variables into one buffer.
//!
//! Each kernel and each tier is compiled apart, and would otherwise have a copy of its own. The runtime makes the
//! buffer, zeroed, and runs the [initialiser](KernelInfo::INITIALISER) on it once.

use cruller_abi::KernelInfo;
use inkwell::module::Module;

use crate::ir::{Builder, DataLayout, Function, ModuleExt, Op, Type, TypeKind, Value, space};
use crate::kernel::Hook;
use crate::kernel::checks::label;

pub struct ProgramVariables<'c> {
    /// Each with its offset in the buffer.
    placed: Vec<(Value<'c>, u64)>,
    bytes: u64,
}

impl<'c> ProgramVariables<'c> {
    pub fn of(module: &Module<'c>) -> Self {
        let mut variables = Self { placed: Vec::new(), bytes: 0 };
        let Some(layout) = module.functions().first().map(|function| function.layout()) else {
            return variables;
        };
        let mut defined = module.variables();
        defined
            .retain(|each| each.initializer().is_some() && each.ty().address_space() != Some(space::LOCAL));
        // A constant moves too if an initial value in the buffer points to it, or if its own initial value points there.
        while let Some(at) = defined.iter().position(|&variable| variables.must_take(variable)) {
            variables.place(defined.remove(at), layout);
        }
        variables
    }

    pub fn holds(&self, variable: Value<'c>) -> bool {
        self.placed.iter().any(|&(placed, _)| placed == variable)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    fn must_take(&self, variable: Value<'c>) -> bool {
        let points_to = |from: Value<'c>, to| {
            from.initializer().is_some_and(|value| has_address_of(value, &|named| named == to))
        };
        variable.ty().address_space() == Some(space::GLOBAL)
            || self
                .placed
                .iter()
                .any(|&(placed, _)| points_to(placed, variable) || points_to(variable, placed))
    }

    fn place(&mut self, variable: Value<'c>, layout: DataLayout<'c>) {
        let ty = variable.held_type();
        let offset = self.bytes.next_multiple_of(variable.align().max(layout.align(ty)));
        self.placed.push((variable, offset));
        self.bytes = offset.saturating_add(layout.size(ty).max(1));
    }

    /// Adds the kernel that writes the variables' initial values. Gives `None` if those are all zero.
    pub fn add_initialiser(&self, module: &Module<'c>) -> Option<Function<'c>> {
        let first_values =
            self.placed.iter().filter_map(|&(variable, _)| Some((variable, variable.initializer()?)));
        let first_values: Vec<_> =
            first_values.filter(|(_, value)| !value.is_null() && !value.is_undefined()).collect();
        if first_values.is_empty() {
            return None;
        }
        let any = module.functions()[0];
        let kernel = any.sibling(KernelInfo::INITIALISER, Builder::new(any).void_type().function(&[]));
        kernel.set_kernel(true);
        let build = Builder::new(kernel);
        build.at_end(kernel.append_block());
        for (variable, value) in first_values {
            write(module, &build, in_space(&build, variable, build.pointer_type(space::GLOBAL)), value);
        }
        build.ret();
        Some(kernel)
    }

    /// Says whether there was any variable.
    pub fn move_to_a_buffer(&self, module: &Module<'c>, is_checked: bool) -> bool {
        for &(variable, _) in &self.placed {
            variable.set_initializer(variable.held_type().zero());
        }
        for &(variable, offset) in &self.placed {
            variable.describe_as_moved(offset);
            variable.expand_constant_users();
            for function in module.definitions() {
                let uses = variable
                    .uses_where(|user, _| user.is_instruction() && user.block().function() == function);
                if uses.is_empty() {
                    continue;
                }
                let build = Builder::new(function);
                let start = Hook::Variables.call(build.before(function.after_variables()));
                let mut address = in_space(&build, build.offset_by(start, offset as i64), variable.ty());
                if is_checked {
                    let bytes = function.layout().size(variable.held_type()).max(1);
                    address = label::alias(&build, address, &label::name_of_global(variable), Some(bytes));
                }
                uses.into_iter().for_each(|(user, index)| user.set_operand(index, address));
            }
        }
        !self.placed.is_empty()
    }
}

/// Whether a constant has the address of a variable that `is_wanted` picks.
fn has_address_of<'c>(constant: Value<'c>, is_wanted: &dyn Fn(Value<'c>) -> bool) -> bool {
    if constant.is_global_variable() {
        is_wanted(constant)
    } else {
        constant.as_function().is_none() && constant.operands().any(|part| has_address_of(part, is_wanted))
    }
}

/// Not every back end can cast between `global` and `constant`, but in each they share their addresses.
fn in_space<'c>(build: &Builder<'c>, address: Value<'c>, ty: Type<'c>) -> Value<'c> {
    if address.ty() == ty {
        address
    } else {
        build.cast(Op::IntToPtr, build.cast(Op::PtrToInt, address, build.int_type(64)), ty)
    }
}

/// An address is known only at run time, so an aggregate that has one is written member by member.
fn write<'c>(module: &Module<'c>, build: &Builder<'c>, place: Value<'c>, value: Value<'c>) {
    let (ty, layout) = (value.ty(), build.function().layout());
    if !matches!(ty.kind(), TypeKind::Struct | TypeKind::Array(_)) {
        build.store(value, place).set_align(1);
    } else if has_address_of(value, &|_| true) {
        for (index, member) in (0..).zip(value.operands()) {
            let offset = layout.member_offset(ty, index);
            write(module, build, build.offset_by(place, offset as i64), member);
        }
    } else if !value.is_null() {
        let copy = module.add_variable(ty, space::CONSTANT, "cruller.first");
        copy.define_constant(value);
        let arguments = [place, copy, build.i64(layout.size(ty) as i64), build.bool(false)];
        build.intrinsic("memcpy", build.void_type(), &arguments);
    }
}
