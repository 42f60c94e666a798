//! Works round a fault of LLVM 22, whose code generator turns `x < 0 ? x : 0` into `min`.
//!
//! The comparison takes the two zeros to be equal, so the select gives +0 for -0. But `min` orders them, and gives -0.

use crate::ir::{Builder, FloatTest, Function, Op, Value};

/// Hides the zero in a select's comparison. A fence on the other operand would merge with one that the choice has, as
/// a square root does.
pub fn keep_chosen_zeros(function: Function<'_>) {
    let build = Builder::new(function);
    for select in function.instructions().filter(|each| each.op() == Op::Select) {
        let comparison = select.operand(0);
        if comparison.op() != Op::FCmp || is_exact_maximum(select) {
            continue;
        }
        for (index, zero) in comparison.operands().enumerate().filter(|&(_, each)| has_zero(each)) {
            comparison.set_operand(index, build.before(comparison).fence(zero));
        }
    }
}

/// Whether `select` is `x > 0 ? x : 0`, which is common, and which gives +0 for either zero just as `max` does.
fn is_exact_maximum(select: Value<'_>) -> bool {
    let [comparison, chosen, other] = [0, 1, 2].map(|index| select.operand(index));
    let is_maximum = comparison.float_test() == FloatTest::OGT
        && comparison.operand(0) == chosen
        && other == other.ty().zero();
    // The assembler takes `max(min(x, 1), 0)` for a saturation, which turns a NaN into 0 and not into 1.
    is_maximum && !may_be_bounded(chosen)
}

/// Whether `value` may be a minimum or maximum with a constant.
fn may_be_bounded(value: Value<'_>) -> bool {
    let is_transparent = value.op() == Op::FNeg || value.intrinsic() == Some("arithmetic.fence");
    if is_transparent {
        return may_be_bounded(value.operand(0));
    }
    value.op() == Op::Select && value.operands().any(Value::is_constant)
}

/// Whether `value` is a constant that may be zero in some lane.
fn has_zero(value: Value<'_>) -> bool {
    value.is_constant() && !value.all_floats(|each| each != 0.0)
}
