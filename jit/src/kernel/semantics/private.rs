//! Defines private memory: it starts as zero, and may be read and written at any alignment.

use inkwell::module::Module;
use rustc_hash::FxHashMap;

use crate::ir::{Builder, Function, ModuleExt, Op, Value, space};

/// No access gains from more.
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
        while std::mem::take(&mut has_changed) {
            for instruction in module.instructions() {
                if let Some(callee) = instruction.defined_callee() {
                    for (parameter, argument) in callee.parameters().into_iter().zip(instruction.operands()) {
                        if known.get(argument) < known.get(parameter) {
                            known.pointers.insert(parameter, known.get(argument));
                            has_changed = true;
                        }
                    }
                }
                if is_private_pointer(instruction) {
                    let align = known.transfer(instruction);
                    has_changed |= known.pointers.insert(instruction, align).unwrap_or(WIDEST_ALIGN) != align;
                } else if let Op::Store | Op::PtrToInt | Op::InsertValue | Op::Ret = instruction.op()
                    && let Some(kept) =
                        instruction.operands().nth(usize::from(instruction.op() == Op::InsertValue))
                    && is_private_pointer(kept)
                    && known.get(kept) < known.stored
                {
                    (known.stored, has_changed) = (known.get(kept), true);
                }
            }
        }
        known
    }

    /// A parameter of the kernel's is a struct that is passed by value, which the kernel only copies from.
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
