//! Keeps LLVM 22's code generator from turning comparisons into minima and maxima that give other bits.
//!
//! On AArch64 it does so for `x > c ? x : c` and for `a > c || b > c`. But `fminnm` and `fmaxnm` give a NaN for a
//! signalling NaN, which a comparison treats like any other, and they tell the two zeros apart. On x86, `minps` and
//! `maxps` are exact unless the kernel flushes: they then flush a denormal that the select would only move.
//!
//! So a comparison gets operands that are not seen to be the values among which a select chooses. An earlier fence
//! does not ensure that, since the optimiser merges it with any other fence on the same value.

use cruller_abi::cpu::Architecture;

use crate::ir::{Builder, FloatTest, Function, Op, Value};
use crate::kernel::changes_sign;

/// How far back selects are followed.
const MAX_DEPTH: u32 = 4;

pub fn keep_apart_from_extrema(function: Function<'_>, architecture: Architecture) {
    let build = Builder::new(function);
    for comparison in function.instructions().filter(|&each| is_ordering(each)) {
        let build = build.before(comparison);
        for (index, operand) in comparison.operands().enumerate().filter(|(_, each)| !each.is_constant()) {
            let hidden = if architecture == Architecture::X86_64 || is_computed(operand, MAX_DEPTH) {
                build.fence(operand)
            } else {
                // Multiplying quiets a signalling NaN. The fence keeps the factor from being folded away.
                build.binary(Op::FMul, operand, build.fence(operand.ty().float(1.0)))
            };
            comparison.set_operand(index, hidden);
        }
    }
}

fn is_ordering(instruction: Value<'_>) -> bool {
    use FloatTest::{OGE, OGT, OLE, OLT, UGE, UGT, ULE, ULT};
    instruction.op() == Op::FCmp
        && matches!(instruction.float_test(), OGE | OGT | OLE | OLT | UGE | UGT | ULE | ULT)
}

/// Whether `value` can hold no NaN but one that arithmetic has made, which is quiet.
fn is_computed(value: Value<'_>, depth: u32) -> bool {
    // An operation on 0 or 1 may be folded to its other operand.
    let may_fold = |operand: Value<'_>| {
        operand.is_constant() && !operand.all_floats(|each| each != 0.0 && each.abs() != 1.0)
    };
    match value.op() {
        Op::FAdd | Op::FSub | Op::FMul | Op::FDiv => !value.operands().any(may_fold),
        Op::SiToFp | Op::UiToFp => true,
        _ if changes_sign(value) => is_computed(value.operand(0), depth),
        Op::Select if depth > 0 => value.operands().skip(1).all(|choice| is_computed(choice, depth - 1)),
        _ => match value.intrinsic() {
            Some("fma" | "sqrt") => true,
            Some("arithmetic.fence") => is_computed(value.operand(0), depth),
            _ => value.all_floats(|each| !each.is_nan()),
        },
    }
}
