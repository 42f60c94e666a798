//! Spells out `fma` and `fmuladd` of halves, which a processor without halves would round differently from LLVM's folding.
//!
//! Other operations need nothing: a sum, product, quotient or root that is rounded to a float and then to a half is the
//! nearest half. The product of two halves is even exact as a float.

use crate::ir::{Builder, Function, Op};
use crate::kernel::multiply_add::sum_rounded_to_odd;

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
