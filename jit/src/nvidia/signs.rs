//! Keeps a NaN's bits through a change of sign.
//!
//! On the GPU, a negation or a magnitude is arithmetic, which gives a NaN of its own. But it costs nothing as another
//! instruction's operand, so it stays wherever the bits cannot show.

use super::hooks::opaque_zero;
use crate::ir::{Builder, Function, Op};
use crate::kernel::must_keep_payload;

pub fn change_exactly(function: Function<'_>) {
    let build = Builder::new(function);
    // Halves are always changed as integers, in the text of the PTX.
    let changes = function.instructions().filter(|each| each.ty().is_float() && each.ty().bits() > 16);
    for change in changes.filter(|&each| must_keep_payload(each)) {
        let (build, ty) = (build.before(change), change.ty());
        let bits = ty.with_bits(ty.bits());
        let operand = |index| build.reinterpret(change.operand(index), bits);
        // Were a mask a plain constant, the code generator would make the float instruction again.
        let mask = |ones| build.or(bits.int(ones), build.resize(opaque_zero(build), ty.bits(), false));
        let all_but_sign = i64::MAX >> (64 - ty.bits());
        let magnitude = || build.and(operand(0), mask(all_but_sign));
        let changed = match change.intrinsic() {
            Some("fabs") => magnitude(),
            Some("copysign") => build.or(magnitude(), build.and(operand(1), mask(!all_but_sign))),
            _ => build.binary(Op::Xor, operand(0), mask(!all_but_sign)),
        };
        change.replace_with(build.reinterpret(changed, ty));
    }
}
