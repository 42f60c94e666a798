//! Finds the parameters whose buffer or image a kernel may write.
//!
//! Every use of a global pointer counts as a write, unless it is known only to read or to pass the pointer on. So one
//! that becomes an integer or is kept in memory counts too, as the distance to it leads there from any other buffer.
//! The written pointers are then followed back to where they come from, whatever the order of the instructions.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Address, Function, Op, Type, Value, space};

/// The starts of the names of builtins that write through none of their arguments.
const READERS: [&str; 6] =
    ["intel_sub_group_block_read", "vload", "prefetch", "printf", "read_image", "get_image_"];

/// Where some of a function's pointers come from.
#[derive(Default)]
pub struct Origins {
    parameters: FxHashSet<usize>,
    /// Whether one was loaded or made from an integer, so that it may point into any buffer.
    is_unknown: bool,
}

impl Origins {
    pub fn may_include(&self, parameter: usize) -> bool {
        self.is_unknown || self.parameters.contains(&parameter)
    }

    fn arguments_of<'c>(&self, call: Value<'c>) -> impl Iterator<Item = Value<'c>> {
        self.parameters.iter().map(move |&index| call.operand(index))
    }
}

/// What a function does with pointers, together with all that it calls.
pub struct Summary {
    pub written: Origins,
    returned: Origins,
}

#[derive(Default)]
pub struct Writes<'c> {
    known: FxHashMap<Function<'c>, Rc<Summary>>,
    /// The variables that only hold a global pointer. Clang makes one for every parameter.
    variables: FxHashSet<Value<'c>>,
}

impl<'c> Writes<'c> {
    /// The function must have passed the checks of its calls.
    pub fn summary(&mut self, function: Function<'c>) -> Rc<Summary> {
        if let Some(known) = self.known.get(&function) {
            return known.clone();
        }
        self.variables.extend(function.instructions().filter(|&each| is_pointer_variable(each)));
        let mut written = Vec::new();
        let mut returned = Vec::new();
        let mut writes_anywhere = false;
        for instruction in function.instructions() {
            let pointers = instruction.operands().enumerate().filter(|&(_, operand)| is_global(operand));
            if let Some(callee) = instruction.defined_callee() {
                let inner = &self.summary(callee).written;
                written.extend(inner.arguments_of(instruction));
                writes_anywhere |= inner.is_unknown;
            } else if instruction.op() == Op::Ret {
                returned.extend(pointers.map(|(_, pointer)| pointer));
            } else {
                let harmful = pointers.filter(|&(index, _)| !self.is_harmless(instruction, index));
                written.extend(harmful.map(|(_, pointer)| pointer));
            }
        }
        let mut written = self.origins(function, written);
        written.is_unknown |= writes_anywhere;
        let summary = Rc::new(Summary { written, returned: self.origins(function, returned) });
        self.known.insert(function, summary.clone());
        summary
    }

    /// Whether `user` only reads through this operand, or hands it to where [`Self::origins`] finds it.
    fn is_harmless(&self, user: Value<'c>, operand: usize) -> bool {
        match user.op() {
            Op::Load | Op::ICmp => true,
            Op::Store => self.variables.contains(&user.pointer()),
            Op::Call => user.callee().is_some_and(|builtin| only_reads(builtin, operand)),
            _ => passes_pointers_on(user),
        }
    }

    fn origins(&self, function: Function<'c>, mut pending: Vec<Value<'c>>) -> Origins {
        let mut seen = FxHashSet::default();
        let mut is_unknown = false;
        while let Some(value) = pending.pop() {
            let is_in_a_variable = Address::of(value, |_| None, &|_| false).0.root.is_global_variable();
            if !seen.insert(value) || value.is_parameter() || is_in_a_variable {
                continue;
            }
            if passes_pointers_on(value) {
                pending.extend(value.operands().filter(|&operand| is_global(operand)));
            } else if value.op() == Op::Load && self.variables.contains(&value.pointer()) {
                pending.push(value.pointer());
            } else if self.variables.contains(&value) {
                let stores = value.users().into_iter().filter(|user| user.op() == Op::Store);
                pending.extend(stores.map(|store| store.operand(0)));
            } else if let Some(callee) = value.defined_callee() {
                let inner = &self.known[&callee].returned;
                pending.extend(inner.arguments_of(value));
                is_unknown |= inner.is_unknown;
            } else {
                // Null is among these, as an index may be a whole address.
                is_unknown = true;
            }
        }
        let parameters = function.parameters().into_iter().enumerate();
        let reached = parameters.filter(|(_, parameter)| seen.contains(parameter));
        Origins { parameters: reached.map(|(index, _)| index).collect(), is_unknown }
    }
}

fn is_global(value: Value<'_>) -> bool {
    may_point_to_buffers(value.ty())
}

/// Images are such pointers too.
fn may_point_to_buffers(ty: Type<'_>) -> bool {
    matches!(ty.address_space(), Some(space::GLOBAL | space::GENERIC))
}

fn passes_pointers_on(value: Value<'_>) -> bool {
    matches!(value.op(), Op::Gep | Op::Phi | Op::Select | Op::Freeze | Op::AddrSpaceCast) && is_global(value)
}

fn is_pointer_variable(value: Value<'_>) -> bool {
    let moves_pointer = |user: Value<'_>| {
        matches!(user.op(), Op::Load | Op::Store) && may_point_to_buffers(user.accessed_type())
    };
    value.op() == Op::Alloca
        && may_point_to_buffers(value.held_type())
        && value.users().into_iter().all(moves_pointer)
}

fn only_reads(builtin: Function<'_>, argument: usize) -> bool {
    let name = builtin.intrinsic().map_or_else(|| builtin.source_name(), String::from);
    let is_copy = matches!(&*name, "memcpy" | "memmove") || name.starts_with("async_work_group");
    is_copy && argument == 1 || READERS.iter().any(|start| name.starts_with(start))
}
