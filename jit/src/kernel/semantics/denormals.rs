//! Leaves the flushing of denormals to the hardware alone, in kernels built with `-cl-denorms-are-zero`.
//!
//! Even when it is told the mode, LLVM folds some operations with denormals kept, drops `x * 1`, and turns a select,
//! which moves bits, into a minimum, which flushes. Tier 2 would do that in more places than tier 1. So an operand
//! that could lead there goes behind a fence, which is no instruction but which LLVM does not see through.

use super::is_among;
use crate::ir::{Builder, FloatTest, Function, Op, Value};

const ROUNDINGS: [&str; 6] = ["ceil", "floor", "nearbyint", "rint", "roundeven", "trunc"];
/// The builtins that would take a denormal argument as zero in one step, and by its bits in another. Their `native_`
/// and `half_` forms would too.
const MIXING_BUILTINS: &str = "asinpi atan2 atan2pi atanpi cbrt erf fmax fmin fmod log log10 log2 maxmag minmag pow powr remainder remquo";
/// How far back selects are followed.
const DEPTH: u32 = 3;

/// Has a builtin flush its arguments first, if it is one of [`MIXING_BUILTINS`].
pub fn flush_arguments(builtin: Function<'_>) {
    if is_among(builtin, MIXING_BUILTINS) {
        let build = Builder::new(builtin);
        for parameter in builtin.parameters().into_iter().filter(|&parameter| is_flushed_type(parameter)) {
            parameter.pass_through(|given| {
                build.at_start(builtin.entry()).intrinsic("canonicalize", given.ty(), &[given])
            });
        }
    }
}

pub fn fence_flushed_operands(kernel: Function<'_>) {
    let build = Builder::new(kernel);
    for call in kernel.instructions().filter(|&call| is_flushed_type(call)) {
        match call.intrinsic() {
            Some("canonicalize") => call.replace_with(flushed(build.before(call), call.operand(0))),
            // A processor without these instructions calls routines that go by the bits.
            Some("ceil" | "floor") => call.set_operand(0, flushed(build.before(call), call.operand(0))),
            _ => {}
        }
    }
    for instruction in kernel.instructions() {
        let operands: Vec<_> = instruction.operands().filter(|&operand| is_flushed_type(operand)).collect();
        for (index, &operand) in operands.iter().enumerate() {
            let needs_fence = match instruction.op() {
                Op::FCmp if matches!(instruction.float_test(), FloatTest::UNO | FloatTest::ORD) => false,
                // LLVM sees a value's class through a fence, and would take a denormal to differ from zero.
                Op::FCmp if operand.is_constant() => {
                    !holds_for_constant(operand, |single| single.abs() >= f32::MIN_POSITIVE)
                }
                Op::FCmp => may_be_denormal(operand, DEPTH),
                // LLVM would merge a conversion with the arithmetic on its other side.
                Op::FpExt | Op::FpTrunc => true,
                _ if !flushes(instruction) => false,
                _ if operands.iter().take(2).all(|operand| operand.is_constant()) => true,
                _ => !flushes(operand) && !is_inert_constant(instruction, index),
            };
            if needs_fence && operand.intrinsic() != Some("arithmetic.fence") {
                instruction.set_operand(index, build.before(instruction).fence(operand));
            }
        }
    }
}

/// `value`, with zero in place of a denormal, in a function that flushes.
pub fn flushed<'c>(build: &Builder<'c>, value: Value<'c>) -> Value<'c> {
    if may_be_denormal(value, DEPTH) {
        build.binary(Op::FMul, build.fence(value), build.fence(value.ty().float(1.0)))
    } else {
        value
    }
}

/// No device flushes halves.
fn is_flushed_type(value: Value<'_>) -> bool {
    value.ty().scalar().is_float() && value.ty().bits() >= 32
}

/// Whether the hardware flushes the operands and the result. With its operands fenced, it never folds to a constant.
fn flushes(value: Value<'_>) -> bool {
    matches!(value.op(), Op::FAdd | Op::FSub | Op::FMul | Op::FDiv)
        || value.intrinsic().is_some_and(|name| matches!(name, "fma" | "sqrt") || ROUNDINGS.contains(&name))
}

fn may_be_denormal(value: Value<'_>, depth: u32) -> bool {
    match value.op() {
        Op::SiToFp | Op::UiToFp => false,
        Op::Select if depth > 0 => value.operands().skip(1).any(|choice| may_be_denormal(choice, depth - 1)),
        _ => !flushes(value) && !holds_for_constant(value, |single| !single.is_subnormal()),
    }
}

/// Whether an operand is a constant that gives LLVM no way to drop the operation, as it would drop `x * 1`.
fn is_inert_constant(operation: Value<'_>, index: usize) -> bool {
    let is_factor = match operation.op() {
        Op::FAdd | Op::FSub => false,
        Op::FDiv => index == 1,
        _ => index < 2,
    };
    holds_for_constant(operation.operand(index), |single| {
        single.is_normal() && !(is_factor && single.abs() == 1.0)
    })
}

/// Whether `value` is a constant, and each element passes `test` as a single. A double too small for a single fails.
fn holds_for_constant(value: Value<'_>, test: impl Fn(f32) -> bool) -> bool {
    value.all_floats(|wide| (wide == 0.0 || wide as f32 != 0.0) && test(wide as f32))
}
