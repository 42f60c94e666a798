//! Works round a fault of the assembler, which forgets that a comparison flushes denormals when it merges that with the
//! test of a branch.

use crate::ir::{Builder, FloatTest, Function, Op, Value};
use crate::kernel::flushed;

/// In a function that flushes, leaves no denormal for a comparison to flush.
pub fn flush_compared_operands(function: Function<'_>) {
    if !function.flushes_denormals() {
        return;
    }
    let build = Builder::new(function);
    for comparison in function.instructions().filter(|&each| depends_on_flushing(each)) {
        for (index, operand) in comparison.operands().enumerate() {
            comparison.set_operand(index, flushed(build.before(comparison), operand));
        }
    }
}

/// A test for a NaN, or against a normal number, gives a denormal the same answer as zero. The GPU flushes only singles.
fn depends_on_flushing(instruction: Value<'_>) -> bool {
    let is_normal = |operand: Value<'_>| operand.all_floats(|each| each.abs() >= f32::MIN_POSITIVE.into());
    instruction.op() == Op::FCmp
        && instruction.operand(0).ty().bits() == 32
        && !matches!(instruction.float_test(), FloatTest::UNO | FloatTest::ORD)
        && !instruction.operands().any(is_normal)
}
