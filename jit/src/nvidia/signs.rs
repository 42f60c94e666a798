//! Keeps a NaN's bits through a change of sign.
//!
//! The optimiser turns `as_float(as_uint(x) ^ 1u << 31)` into a negation, and the like with `&` into a magnitude. On the
//! GPU those are arithmetic, which gives a NaN of its own. But they cost nothing as another instruction's operand, so
//! they stay wherever the bits cannot show.

use super::hooks::opaque_zero;
use crate::ir::{Builder, Function, Op};
use crate::kernel::must_keep_payload;

pub fn change_exactly(function: Function<'_>) {
    let build = Builder::new(function);
    for change in function.instructions() {
        let (ty, is_negation) = (change.ty(), change.op() == Op::FNeg);
        let changes_sign = is_negation || change.intrinsic() == Some("fabs");
        // Halves are always changed as integers, in the text of the PTX.
        if !changes_sign || !ty.is_float() || ty.bits() == 16 || !must_keep_payload(change) {
            continue;
        }
        let (build, bits) = (build.before(change), ty.with_bits(ty.bits()));
        let all_but_sign = i64::MAX >> (64 - ty.bits());
        let (op, mask) = if is_negation { (Op::Xor, !all_but_sign) } else { (Op::And, all_but_sign) };
        // Were the mask a plain constant, the code generator would make the float instruction again.
        let mask = build.or(bits.int(mask), build.resize(opaque_zero(build), ty.bits(), false));
        let changed = build.binary(op, build.reinterpret(change.operand(0), bits), mask);
        change.replace_with(build.reinterpret(changed, ty));
    }
}
