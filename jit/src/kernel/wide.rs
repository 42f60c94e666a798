//! Converts between floats and integers of over 64 bits, such as `long long`, with 64-bit conversions.
//!
//! LLVM would call C's run-time library, which no device has. This runs after `define_semantics`, which has clamped each
//! float to the range of its integer.

use crate::ir::{Builder, FloatTest, Function, IntTest, Op, Type, Value};

const TWO_TO_THE_64: f64 = (1u128 << 64) as f64;

pub fn split_wide_conversions(kernel: Function<'_>) {
    let build = Builder::new(kernel);
    for conversion in kernel.instructions() {
        let (op, to) = (conversion.op(), conversion.ty());
        let from = || conversion.operand(0);
        let converted = match op {
            Op::SiToFp | Op::UiToFp if from().ty().bits() > 64 => {
                to_float(build.before(conversion), from(), to, op == Op::SiToFp)
            }
            Op::FpToSi | Op::FpToUi if to.bits() > 64 => to_integer(build.before(conversion), from(), to),
            _ => continue,
        };
        conversion.replace_with(converted);
    }
}

fn to_float<'c>(build: &Builder<'c>, integer: Value<'c>, to: Type<'c>, signed: bool) -> Value<'c> {
    if to.bits() < 32 {
        // Every integer that a half can hold is exact as a single, so this rounds once.
        let single = to_float(build, integer, to.with_element(build.float_type()), signed);
        return build.cast(Op::FpTrunc, single, to);
    }
    let integer = build.resize(integer, 128, signed);
    let wide = integer.ty();
    if signed {
        let is_negative = build.compare(IntTest::SLT, integer, wide.zero());
        let magnitude = build.select(is_negative, build.sub(wide.zero(), integer), integer);
        let magnitude = to_float(build, magnitude, to, false);
        return build.select(is_negative, build.negate_float(magnitude), magnitude);
    }
    // The top 64 bits round as the whole does, if the last of them tells whether any below is set.
    let high = build.resize(build.binary(Op::LShr, integer, wide.int(64)), 64, false);
    let zeros = build.intrinsic("ctlz", high.ty(), &[high, build.bool(false)]);
    let dropped = build.resize(build.sub(high.ty().int(64), zeros), 128, false);
    let top = build.binary(Op::LShr, integer, dropped);
    let is_inexact = build.compare(IntTest::NE, build.binary(Op::Shl, top, dropped), integer);
    let top = build.or(build.resize(top, 64, false), build.resize(is_inexact, 64, false));

    let (bias, fraction_bits) = if to.bits() == 32 { (127, 23) } else { (1023, 52) };
    let dropped = build.resize(dropped, to.bits(), false);
    let exponent = build.add(dropped, dropped.ty().int(bias));
    let scale = build.reinterpret(build.binary(Op::Shl, exponent, exponent.ty().int(fraction_bits)), to);
    build.binary(Op::FMul, build.cast(Op::UiToFp, top, to), scale)
}

/// Converts the high and the low 64 bits apart. Each step is exact.
fn to_integer<'c>(build: &Builder<'c>, float: Value<'c>, to: Type<'c>) -> Value<'c> {
    let (real, wide) = (float.ty(), to.with_bits(128));
    let magnitude = build.intrinsic("fabs", real, &[float]);
    let high = build.binary(Op::FMul, magnitude, real.float(1.0 / TWO_TO_THE_64));
    let high = build.intrinsic("trunc", real, &[high]);
    let low = build.binary(Op::FSub, magnitude, build.binary(Op::FMul, high, real.float(TWO_TO_THE_64)));
    let [high, low] =
        [high, low].map(|half| build.resize(build.cast(Op::FpToUi, half, to.with_bits(64)), 128, false));
    let whole = build.or(build.binary(Op::Shl, high, wide.int(64)), low);
    let is_negative = build.compare_floats(FloatTest::OLT, float, real.zero());
    build.resize(build.select(is_negative, build.sub(wide.zero(), whole), whole), to.bits(), true)
}
