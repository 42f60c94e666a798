//! Fused multiply-adds without the instruction.
//!
//! The product is exact in a type that is twice as wide. If the sum is then rounded to odd, a second rounding to the
//! narrow type gives what one rounding would have. See Boldo and Melquiond, "Emulation of FMA and Correctly Rounded Sums".

use crate::ir::{Builder, FloatTest, Function, Op, Value};

/// Spells out each `fma` of vectors of floats, for which LLVM would call a routine once for each lane.
pub fn expand_fused_multiply_adds(function: Function<'_>) {
    let build = Builder::new(function);
    let is_of_floats = |call: &Value<'_>| call.ty().lanes().is_some() && call.ty().bits() == 32;
    for call in function.instructions().filter(|call| call.intrinsic() == Some("fma")).filter(is_of_floats) {
        let wide = call.ty().with_element(build.before(call).double_type());
        let [a, b, c] = [0, 1, 2].map(|index| build.cast(Op::FpExt, call.operand(index), wide));
        let sum = sum_rounded_to_odd(&build, build.binary(Op::FMul, a, b), c);
        call.replace_with(build.cast(Op::FpTrunc, sum, call.ty()));
    }
}

/// `a + b`, rounded towards zero, with the last bit set if anything was lost. The result rounds to a narrower type as the
/// exact sum does.
pub(super) fn sum_rounded_to_odd<'c>(build: &Builder<'c>, a: Value<'c>, b: Value<'c>) -> Value<'c> {
    let (ty, word) = (a.ty(), a.ty().with_bits(a.ty().bits()));
    let minus = |left, right| build.binary(Op::FSub, left, right);
    // This is Knuth's two-sum. The error is a NaN where the sum is not finite.
    let sum = build.binary(Op::FAdd, a, b);
    let part_of_b = minus(sum, a);
    let error = build.binary(Op::FAdd, minus(a, minus(sum, part_of_b)), minus(b, part_of_b));

    let [bits, error_bits] = [sum, error].map(|float| build.reinterpret(float, word));
    let back_if_too_far =
        build.binary(Op::AShr, build.binary(Op::Xor, bits, error_bits), word.int(i64::from(ty.bits()) - 1));
    let odd = build.or(build.add(bits, back_if_too_far), word.int(1));
    let is_inexact = build.compare_floats(FloatTest::ONE, error, ty.zero());
    build.select(is_inexact, build.reinterpret(odd, ty), sum)
}
