//! Gives arithmetic one answer for every input.
//!
//! LLVM is free to answer some operations differently when it folds them, runs them as scalars and runs
//! them as vectors. Each of those becomes operations that have one answer. Integer division also stops
//! trapping, since we may not install a signal handler in someone's game.
//!
//! `shim/frontend_folding.h` gives the same answers where Clang works a constant out itself.

use cruller_abi::Semantics;

use crate::ir::{Builder, FloatTest, Function, IntTest, Op, Value};
use crate::kernel::{Approximation, Hook};

pub fn define_operations(function: Function<'_>, semantics: Semantics) {
    let build = Builder::new(function);
    for instruction in function.instructions() {
        match rewrite(build.before(instruction), instruction, semantics) {
            Some(defined) => instruction.replace_with(defined),
            None => instruction.clear_metadata("fpmath"),
        }
    }
}

fn rewrite<'c>(build: &Builder<'c>, instruction: Value<'c>, semantics: Semantics) -> Option<Value<'c>> {
    let operand = |index| instruction.operand(index);
    match instruction.op() {
        Op::FpToSi | Op::FpToUi => Some(float_to_integer(build, instruction)),
        op if op.is_integer_division() => divide(build, op, operand(0), operand(1)),
        Op::FDiv if semantics.has_special_functions => approximate_division(build, instruction),
        Op::Call if Hook::of(instruction) == Some(Hook::FloatToInt) => {
            Some(build.cast(Op::FpToSi, operand(0), instruction.ty()))
        }
        Op::Call => match instruction.intrinsic()? {
            "fmuladd" if semantics.fuses_multiply_add => {
                Some(build.intrinsic("fma", instruction.ty(), &instruction.arguments()))
            }
            "fmuladd" => {
                Some(build.binary(Op::FAdd, build.binary(Op::FMul, operand(0), operand(1)), operand(2)))
            }
            "minnum" | "minimumnum" => Some(number_that_is(build, FloatTest::OLT, operand(0), operand(1))),
            "maxnum" | "maximumnum" => Some(number_that_is(build, FloatTest::OGT, operand(0), operand(1))),
            _ => None,
        },
        _ => None,
    }
}

/// Uses the device's approximate division, where the source allows an error of 2.5 ulp.
fn approximate_division<'c>(build: &Builder<'c>, division: Value<'c>) -> Option<Value<'c>> {
    if !division.is_marked("fpmath") || division.ty().scalar() != build.float_type() {
        return None;
    }
    let divide = |pair: [Value<'c>; 2]| Hook::Approximate(Approximation::Quotient).call_with(build, &pair);
    let operands = [0, 1].map(|index| division.operand(index));
    let lane = |lane| divide(operands.map(|vector| build.lane(vector, lane)));
    Some(match division.ty().lanes() {
        Some(lanes) => build.build_vector(&(0..lanes).map(lane).collect::<Vec<_>>()),
        None => divide(operands),
    })
}

/// `first` if it passes `test` against `second`, and otherwise `second`: x86's minimum or maximum.
fn choose<'c>(build: &Builder<'c>, test: FloatTest, first: Value<'c>, second: Value<'c>) -> Value<'c> {
    build.select(build.compare_floats(test, first, second), first, second)
}

/// A minimum or maximum that ignores a NaN. Between zeros, it takes the second.
fn number_that_is<'c>(
    build: &Builder<'c>,
    test: FloatTest,
    first: Value<'c>,
    second: Value<'c>,
) -> Value<'c> {
    // The test for NaN folds away when the second is a constant.
    let (first, second) = if first.is_constant() { (second, first) } else { (first, second) };
    let is_nan = build.compare_floats(FloatTest::UNO, second, second);
    let chosen = choose(build, test, first, second);
    if is_nan == is_nan.ty().zero() { chosen } else { build.select(is_nan, first, chosen) }
}

/// Clamps to the floats that fit, with NaN as the lowest. Types narrower than `int` wrap from `int`, as
/// they do in C on x86.
fn float_to_integer<'c>(build: &Builder<'c>, conversion: Value<'c>) -> Value<'c> {
    let mut value = conversion.operand(0);
    let bits = conversion.ty().bits();
    if value.ty().bits() < 32 {
        value = build.cast(Op::FpExt, value, value.ty().with_element(build.float_type()));
    }
    let wide = bits.max(32);
    let signed = conversion.op() == Op::FpToSi || bits < 32;
    let limit = 2f64.powi((wide - u32::from(signed)).min(127) as i32);
    let highest = if value.ty().bits() == 32 { (limit as f32).next_down().into() } else { limit.next_down() };
    let lowest = if signed { -limit } else { 0.0 };
    let value = choose(build, FloatTest::OGT, value, value.ty().float(lowest));
    let value = choose(build, FloatTest::OLT, value, value.ty().float(highest));
    let converted =
        build.cast(if signed { Op::FpToSi } else { Op::FpToUi }, value, conversion.ty().with_bits(wide));
    build.resize(converted, bits, signed)
}

/// Divides by 1 in place of 0 and -1. Only the divisor is tested, so a uniform one stays uniform.
fn divide<'c>(build: &Builder<'c>, op: Op, dividend: Value<'c>, divisor: Value<'c>) -> Option<Value<'c>> {
    if divisor.as_int().is_some_and(|constant| constant > 0) {
        return None;
    }
    let ty = divisor.ty();
    let signed = matches!(op, Op::SDiv | Op::SRem);
    let traps = if signed {
        build.compare(IntTest::ULE, build.add(divisor, ty.int(1)), ty.int(1))
    } else {
        build.compare(IntTest::EQ, divisor, ty.zero())
    };
    let result = build.binary(op, dividend, build.select(traps, ty.int(1), divisor));
    Some(match op {
        Op::SDiv => build.select(
            build.compare(IntTest::EQ, divisor, ty.int(-1)),
            build.sub(ty.zero(), dividend),
            result,
        ),
        _ => result,
    })
}
