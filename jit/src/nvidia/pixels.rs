//! Picks better instructions than LLVM does for two things that kernels do to every pixel.

use std::ops::Range;

use super::hooks::opaque_zero;
use crate::ir::{Builder, Function, Op, Value};

/// A float whose last bit is worth 1.
const BASE: f32 = 8_388_608.0;
/// The factors that can be folded in: far from overflow and from subnormal numbers.
const SCALES: Range<f64> = 1e-20..1e20;

pub fn select_instructions(entry: Function<'_>) {
    let build = Builder::new(entry);
    for instruction in entry.instructions() {
        let better = match instruction.op() {
            Op::UiToFp => byte_to_float(build.before(instruction), instruction),
            Op::Sub => absolute_difference(build.before(instruction), instruction),
            _ => None,
        };
        if let Some(better) = better {
            instruction.replace_with(better);
        }
    }
}

/// Avoids the conversion unit, which runs at an eighth of the rate of the others. Scaling the byte then comes free.
fn byte_to_float<'c>(build: &Builder<'c>, conversion: Value<'c>) -> Option<Value<'c>> {
    let float = Some(conversion.ty()).filter(|&ty| ty == build.float_type())?;
    let (word, byte) = byte_of_word(conversion.operand(0))?;
    // Each digit of the selector names a byte of the two words, from 0 to 7.
    // The instruction has room for one constant. Were that the base, the assembler would load a selector each time.
    let base = build.or(build.i32(BASE.to_bits().into()), opaque_zero(build));
    let sum = build.intrinsic("nvvm.prmt", word.ty(), &[word, base, build.i32(0x7650 + byte)]);
    let sum = build.reinterpret(sum, float);
    for product in conversion.users().into_iter().filter(|user| user.op() == Op::FMul) {
        // The base times such a scale is exact, so this rounds the very same product.
        if let Some(scale) = product.operand(1).as_float().filter(|scale| SCALES.contains(scale)) {
            let operands = [sum, product.operand(1), float.float(-f64::from(BASE) * scale)];
            product.replace_uses(build.intrinsic("fma", float, &operands));
        }
    }
    Some(build.binary(Op::FSub, sum, float.float(BASE.into())))
}

fn byte_of_word(value: Value<'_>) -> Option<(Value<'_>, i64)> {
    let shifted = match value.op() {
        Op::Trunc if value.ty().bits() == 8 => value.operand(0),
        Op::And if value.operand(1).as_int() == Some(0xff) => value.operand(0),
        Op::LShr if value.operand(1).as_int() == Some(24) => value,
        _ => return None,
    };
    let found = match (shifted.op() == Op::LShr).then(|| shifted.operand(1).as_int()).flatten() {
        Some(shift @ (8 | 16 | 24)) => (shifted.operand(0), shift / 8),
        _ => (shifted, 0),
    };
    (shifted.ty().bits() == 32).then_some(found)
}

/// `max(a, b) - min(a, b)` of bytes or shorts, which the GPU would otherwise do in emulated 16-bit arithmetic.
fn absolute_difference<'c>(build: &Builder<'c>, difference: Value<'c>) -> Option<Value<'c>> {
    let larger = difference.operand(0);
    let smaller = difference.operand(1);
    let signed = match (larger.intrinsic()?, smaller.intrinsic()?) {
        ("smax", "smin") => true,
        ("umax", "umin") => false,
        _ => return None,
    };
    let pair = larger.arguments();
    let bits = difference.ty().bits();
    if !difference.ty().is_integer()
        || bits > 16
        || !(pair == smaller.arguments() || [pair[1], pair[0]] == smaller.arguments()[..])
    {
        return None;
    }
    let [a, b] = [0, 1].map(|index| build.resize(pair[index], 32, signed));
    let wide = build.intrinsic("nvvm.sad.i", a.ty(), &[a, b, build.i32(0)]);
    wide.set_range(1 << bits);
    Some(build.resize(wide, bits, false))
}
