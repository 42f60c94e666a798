//! Makes libclc fit to be linked with our builtins and run on a CPU.

use std::iter;

use inkwell::IntPredicate;
use inkwell::builder::Builder;
use inkwell::llvm_sys::core::{LLVMBuildFreeze, LLVMReplaceAllUsesWith, LLVMSetOperand};
use inkwell::module::{Linkage, Module};
use inkwell::types::AnyTypeEnum;
use inkwell::values::{AsValueRef, BasicValue, InstructionOpcode, InstructionValue};

use crate::Result;
use crate::merge::{builtins, name};

/// A builtin of ours calls the one that it replaces by this prefix, as our `tanpi` calls `libclc_tanpi`.
const ORIGINAL: &str = "libclc_";

/// Lets each of `ours` replace libclc's builtin of that name when they are linked.
pub fn make_overridable(libclc: &Module<'_>, ours: &Module<'_>) -> Result {
    for function in builtins(libclc) {
        function.set_linkage(Linkage::WeakAny);
    }
    for wanted in ours.get_functions().map(name) {
        let Some((length, rest)) = wanted.strip_prefix("_Z").and_then(|rest| rest.split_once(ORIGINAL))
        else {
            continue;
        };
        let original = format!("_Z{}{rest}", length.parse::<usize>()? - ORIGINAL.len());
        libclc
            .get_function(&original)
            .ok_or(format!("libclc has no {original}"))?
            .as_global_value()
            .set_name(&wanted);
    }
    Ok(())
}

pub fn is_replaced(name: &str) -> bool {
    name.contains(ORIGINAL)
}

/// libclc was written for GPUs. Given an infinity or a NaN, it converts it to an integer, indexes a table
/// with that, and then discards what it read. On a CPU the read faults, and on a constant LLVM takes the
/// conversion for undefined behaviour. So each conversion is frozen, and each index clamped.
pub fn harden(libclc: &Module<'_>) -> Result {
    let build = libclc.get_context().create_builder();
    for block in libclc.get_functions().flat_map(|function| function.get_basic_blocks()) {
        for instruction in block.get_instructions() {
            if matches!(instruction.get_opcode(), InstructionOpcode::FPToSI | InstructionOpcode::FPToUI) {
                freeze(&build, instruction)?;
            }
        }
    }
    for table in libclc.get_globals() {
        let AnyTypeEnum::ArrayType(array) = table.get_value_type() else { continue };
        let uses = iter::successors(table.as_pointer_value().get_first_use(), |each| each.get_next_use());
        for each in uses {
            let address =
                each.get_user().into_pointer_value().as_instruction().ok_or("a table's use is unknown")?;
            let index =
                address.get_operand(1).and_then(|index| index.value()).ok_or("a table has no index")?;
            let index = index.into_int_value();
            let length = index.get_type().const_int(array.len().into(), false);
            build.position_before(&address);
            let inside = build.build_int_compare(IntPredicate::ULT, index, length, "")?;
            address.set_operand(1, build.build_select(inside, index, index.get_type().const_zero(), "")?);
        }
    }
    Ok(())
}

fn freeze(build: &Builder<'_>, conversion: InstructionValue<'_>) -> Result {
    build.position_before(&conversion.get_next_instruction().ok_or("a block has no end")?);
    let value = conversion.as_value_ref();
    // SAFETY: the builder is placed in the conversion's block, and the freeze has the conversion's type.
    unsafe {
        let frozen = LLVMBuildFreeze(build.as_mut_ptr(), value, c"".as_ptr());
        LLVMReplaceAllUsesWith(value, frozen);
        LLVMSetOperand(frozen, 0, value);
    }
    Ok(())
}
