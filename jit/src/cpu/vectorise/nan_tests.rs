//! Takes the tests for NaN off the chains of arithmetic that unrolling has joined.
//!
//! A sum in a private array is tested at each store. Once it is a register, `instcombine` moves the next step of
//! the sum inside that test, as `isnan(x) ? NAN : x + y`, where [`sink_nan_tests`] no longer knows it.

use crate::ir::{Builder, FloatTest, Function, Op, Value};
use crate::kernel::sink_nan_tests;

const MAX_DEPTH: u32 = 4;

pub fn restore_nan_tests(kernel: Function<'_>) {
    let (build, mut has_changed) = (Builder::new(kernel), false);
    for select in kernel.instructions().filter(|each| each.op() == Op::Select) {
        let result = select.operand(2);
        if tested(select).is_some_and(|value| value != result && spreads_nan(value, result, MAX_DEPTH)) {
            select.set_operand(
                0,
                build.before(select).compare_floats(FloatTest::UNO, result, result.ty().zero()),
            );
            has_changed = true;
        }
    }
    if has_changed {
        sink_nan_tests(kernel);
    }
}

/// The `x` of `isnan(x) ? NAN : y`.
fn tested(select: Value<'_>) -> Option<Value<'_>> {
    let [is_nan, nan] = (select.op() == Op::Select).then(|| [0, 1].map(|index| select.operand(index)))?;
    // As a double, a float's `NAN` has these bits and no more.
    let canonical = if select.ty().bits() == 32 { 0x7fff_ffff_e000_0000 } else { u64::MAX >> 1 };
    let is_test = nan.as_float()?.to_bits() == canonical
        && is_nan.op() == Op::FCmp
        && is_nan.float_test() == FloatTest::UNO
        && is_nan.operand(1) == is_nan.operand(1).ty().zero();
    is_test.then(|| is_nan.operand(0))
}

/// Whether `result` is arithmetic that gives a NaN if `value` is one.
fn spreads_nan<'c>(value: Value<'c>, result: Value<'c>, depth: u32) -> bool {
    let is_same = |operand| operand == value || tested(value) == Some(operand) && value.operand(2) == operand;
    (matches!(result.op(), Op::FAdd | Op::FSub | Op::FMul | Op::FDiv) || result.intrinsic() == Some("fma"))
        && result
            .operands()
            .any(|operand| is_same(operand) || depth > 0 && spreads_nan(value, operand, depth - 1))
}
