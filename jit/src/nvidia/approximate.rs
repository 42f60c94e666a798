//! Lowers the special functions, after LLVM has optimised round them.
//!
//! A compiler that learns such an operand's value would fold the operation more exactly than the hardware
//! does it, and tier 2 learns more than tier 1. So LLVM sees only calls, and an operand that the driver might
//! work out is mixed with a zero that only the launch knows.

use super::hooks::opaque_zero;
use crate::ir::{Builder, Function, Op, Value};
use crate::kernel::{Approximation, Hook, hook_calls};

/// How far back an operand is followed.
const DEPTH: u32 = 8;

pub fn lower(function: Function<'_>) {
    let build = Builder::new(function);
    let parameters = function.parameters();
    let is_input = |value: Value<'_>| match value.op() {
        // The driver may inline a call, and then learns its arguments.
        _ if !function.is_kernel() => false,
        Op::Load => (0..parameters.len()).any(|index| {
            parameters[index] == base(value) && function.has_parameter_attribute(index, "readonly")
        }),
        _ => value.is_parameter(),
    };
    for (hook, call) in hook_calls(function) {
        let Hook::Approximate(kind) = hook else { continue };
        let build = build.before(call);
        let word = build.int_type(32);
        let mut operands = call.arguments();
        let operand = operands.last_mut().expect("an approximation takes a value");
        let [keeping, flushing] = intrinsics(kind);
        // Keeping subnormals takes a reciprocal root three more instructions.
        let may_flush = kind == Approximation::ReciprocalRoot && is_never_subnormal(*operand);
        let name = if may_flush || function.flushes_denormals() { flushing } else { keeping };
        if !follows_from(*operand, &is_input, DEPTH) {
            let zero = opaque_zero(build);
            *operand =
                build.reinterpret(build.binary(Op::Xor, build.reinterpret(*operand, word), zero), call.ty());
        }
        call.replace_with(build.intrinsic(name, call.ty(), &operands));
    }
}

/// The intrinsic that keeps subnormal numbers, and the one that flushes them.
fn intrinsics(kind: Approximation) -> [&'static str; 2] {
    match kind {
        Approximation::Quotient => ["nvvm.div.full", "nvvm.div.full.ftz"],
        Approximation::ReciprocalRoot => ["nvvm.rsqrt.approx.f", "nvvm.rsqrt.approx.ftz.f"],
        Approximation::Root => ["nvvm.sqrt.approx.f", "nvvm.sqrt.approx.ftz.f"],
        Approximation::Exp2 => ["nvvm.ex2.approx", "nvvm.ex2.approx.ftz"],
        Approximation::NormalExp2 => ["nvvm.ex2.approx.ftz"; 2],
        Approximation::Log2 => ["nvvm.lg2.approx.f", "nvvm.lg2.approx.ftz.f"],
        Approximation::Sine => ["nvvm.sin.approx.f", "nvvm.sin.approx.ftz.f"],
        Approximation::Cosine => ["nvvm.cos.approx.f", "nvvm.cos.approx.ftz.f"],
    }
}

fn base(load: Value<'_>) -> Value<'_> {
    let mut pointer = load.pointer();
    while pointer.op() == Op::Gep {
        pointer = pointer.operand(0);
    }
    pointer
}

/// Whether an input reaches `value` through float arithmetic alone, which no compiler may see through.
fn follows_from<'c>(value: Value<'c>, is_input: &impl Fn(Value<'c>) -> bool, depth: u32) -> bool {
    let operands = match value.op() {
        Op::FAdd | Op::FSub | Op::FMul | Op::FNeg => value.operands().collect(),
        Op::ExtractElement => vec![value.operand(0)],
        Op::Call if matches!(value.intrinsic(), Some("fma" | "fabs" | "arithmetic.fence")) => {
            value.arguments()
        }
        _ => return is_input(value),
    };
    depth > 0 && operands.into_iter().any(|operand| follows_from(operand, is_input, depth - 1))
}

/// Recognises a sum of squares plus a positive constant, such as the softened distance of an n-body kernel.
fn is_never_subnormal(value: Value<'_>) -> bool {
    lower_bound(value, DEPTH).is_some_and(|bound| bound >= f32::MIN_POSITIVE.into())
}

/// For a value that is never negative, a number that it is never below. A NaN is below nothing.
fn lower_bound(value: Value<'_>, depth: u32) -> Option<f64> {
    let bound = |index| lower_bound(value.operand(index), depth.checked_sub(1)?);
    let is_square = || value.operand(0) == value.operand(1);
    match value.op() {
        Op::FAdd => Some(bound(0)?.max(bound(1)?)),
        Op::FMul if is_square() => Some(0.0),
        Op::Call if value.intrinsic() == Some("fma") && is_square() => bound(2),
        _ => value.as_float().filter(|&constant| constant >= 0.0),
    }
}
