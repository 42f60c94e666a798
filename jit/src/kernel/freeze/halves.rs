//! Spells out the two operations on halves that a processor without them would round otherwise than LLVM folds them.
//!
//! The others need nothing: a sum, product, quotient or root that is rounded to a float and then to a half is the
//! nearest half. The product of two halves is even exact as a float.

use crate::ir::{Builder, FloatTest, Function, Op, Value};

pub fn widen_multiply_adds(function: Function<'_>) {
    let build = Builder::new(function);
    for call in function.instructions() {
        let name = match call.intrinsic() {
            Some(name @ ("fma" | "fmuladd")) if call.ty().bits() == 16 => name,
            _ => continue,
        };
        let single = call.ty().with_element(build.before(call).float_type());
        let [a, b, c] = [0, 1, 2].map(|index| build.cast(Op::FpExt, call.operand(index), single));
        let sum = match name {
            "fma" => sum_rounded_to_odd(&build, build.binary(Op::FMul, a, b), c),
            _ => build.intrinsic(name, single, &[a, b, c]),
        };
        call.replace_with(build.cast(Op::FpTrunc, sum, call.ty()));
    }
}

/// Towards zero, with the last bit set if anything was lost. That rounds to a half as the exact sum does.
fn sum_rounded_to_odd<'c>(build: &Builder<'c>, a: Value<'c>, b: Value<'c>) -> Value<'c> {
    let (single, word) = (a.ty(), a.ty().with_bits(32));
    let minus = |left, right| build.binary(Op::FSub, left, right);
    // This is Knuth's two-sum. The error is a NaN where the sum is not finite.
    let sum = build.binary(Op::FAdd, a, b);
    let part_of_b = minus(sum, a);
    let error = build.binary(Op::FAdd, minus(a, minus(sum, part_of_b)), minus(b, part_of_b));

    let [bits, error_bits] = [sum, error].map(|float| build.reinterpret(float, word));
    let back_if_too_far = build.binary(Op::AShr, build.binary(Op::Xor, bits, error_bits), word.int(31));
    let odd = build.or(build.add(bits, back_if_too_far), word.int(1));
    let is_inexact = build.compare_floats(FloatTest::ONE, error, single.zero());
    build.select(is_inexact, build.reinterpret(odd, single), sum)
}
