//! Defines private memory: it starts as zero, and may be read and written at any alignment.

use inkwell::module::Module;
use rustc_hash::FxHashMap;

use crate::ir::{Builder, Function, ModuleExt, Op, Value, space};

/// No access gains from a wider alignment.
const WIDEST_ALIGN: u64 = 16;

fn is_private_pointer(value: Value<'_>) -> bool {
    value.ty().address_space() == Some(space::PRIVATE)
}

/// Padding, and whatever else a kernel copies without having written it, then has the same bytes everywhere. Most
/// of these stores are dead, and go when the variable moves to registers.
pub fn clear_private_memory(kernel: Function<'_>) {
    let build = Builder::new(kernel);
    let start = kernel.after_variables();
    for array in Vec::from_iter(kernel.instructions().filter(|instruction| instruction.op() == Op::Alloca)) {
        let size = kernel.layout().size(array.held_type());
        // More can then be proved of the accesses to an array of bytes.
        let align = array.align().max(size.next_power_of_two().min(WIDEST_ALIGN));
        let hoisted = build.variable(array.held_type()).set_align(align);
        build.before(start).clear(hoisted, build.i64(size as i64), align);
        array.replace_with(hoisted);
    }
}

/// Clang gives `*(uint *)(bytes + 1)` the alignment of a `uint`. A GPU would fault on that or round it down, and the
/// vectoriser interleaves arrays on the strength of it. So each access keeps only the alignment that is proved.
pub fn prove_private_alignment(module: &Module<'_>) {
    let alignments = Alignments::of(module);
    for access in module.instructions().filter(|access| !access.is_atomic()) {
        for index in access.address_operands().filter(|&index| is_private_pointer(access.operand(index))) {
            let proved = alignments.get(access.operand(index));
            match access.op() {
                Op::Call => {
                    access.set_argument_align(index as u32, access.argument_align(index as u32).min(proved))
                }
                _ => access.set_align(access.align().min(proved)),
            };
        }
    }
}

/// Each private pointer's alignment. They all start at the best, and fall until none changes.
struct Alignments<'c> {
    pointers: FxHashMap<Value<'c>, u64>,
    /// The least among the pointers that are kept in memory or returned, any of which a load or a call may give.
    stored: u64,
}

impl<'c> Alignments<'c> {
    fn of(module: &Module<'c>) -> Self {
        let mut known = Self { pointers: FxHashMap::default(), stored: WIDEST_ALIGN };
        let mut has_changed = true;
        while has_changed {
            has_changed = false;
            for instruction in module.instructions() {
                has_changed |= known.update_parameters(instruction);
                has_changed |= known.update(instruction);
            }
        }
        known
    }

    /// Lowers the alignments of a real call's parameters to those of its arguments. Says whether any has changed.
    fn update_parameters(&mut self, call: Value<'c>) -> bool {
        let Some(callee) = call.defined_callee() else { return false };
        let mut has_changed = false;
        for (parameter, argument) in callee.parameters().into_iter().zip(call.operands()) {
            if self.get(argument) < self.get(parameter) {
                self.pointers.insert(parameter, self.get(argument));
                has_changed = true;
            }
        }
        has_changed
    }

    /// Notes the pointer that `instruction` makes, or the one that it stores or returns. Says whether anything has changed.
    fn update(&mut self, instruction: Value<'c>) -> bool {
        if is_private_pointer(instruction) {
            let align = self.transfer(instruction);
            return self.pointers.insert(instruction, align).unwrap_or(WIDEST_ALIGN) != align;
        }
        let kept = match instruction.op() {
            Op::Store | Op::PtrToInt | Op::Ret => instruction.operands().next(),
            Op::InsertValue => instruction.operands().nth(1),
            _ => None,
        };
        let Some(kept) = kept.filter(|&kept| is_private_pointer(kept)) else { return false };
        let is_lower = self.get(kept) < self.stored;
        if is_lower {
            self.stored = self.get(kept);
        }
        is_lower
    }

    /// The kernel's own parameters keep the widest alignment. They are structs passed by value, which it only copies from.
    fn get(&self, pointer: Value<'c>) -> u64 {
        self.pointers.get(&pointer).copied().unwrap_or(WIDEST_ALIGN)
    }

    fn transfer(&self, pointer: Value<'c>) -> u64 {
        let function = pointer.block().function();
        match pointer.op() {
            Op::Alloca => pointer.align().min(WIDEST_ALIGN),
            Op::Gep => {
                let (constant, scaled) = function.layout().gep_offsets(pointer);
                let steps = scaled
                    .into_iter()
                    .map(|(index, scale)| scale.trailing_zeros() + function.known_trailing_zeros(index));
                let zeros = steps.fold(constant.trailing_zeros(), u32::min);
                self.get(pointer.operand(0)).min(1 << zeros.min(WIDEST_ALIGN.ilog2()))
            }
            Op::Phi | Op::Select | Op::Freeze => {
                let choices = pointer.operands().filter(|&choice| is_private_pointer(choice));
                choices.map(|choice| self.get(choice)).fold(WIDEST_ALIGN, u64::min)
            }
            Op::Load | Op::ExtractValue => self.stored,
            _ if pointer.defined_callee().is_some() => self.stored,
            _ => 1,
        }
    }
}
