//! Hides float division and square roots from LLVM, behind calls.
//!
//! Gen only approximates them. LLVM would fold them exactly where it knew the operands, and it knows more at one
//! tier than at the other.

use crate::ir::{Builder, Function, Op, Value};

const PREFIX: &str = "__gen_";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sealed {
    Divide,
    Sqrt,
    ReciprocalSqrt,
}

impl Sealed {
    pub fn of(call: Value<'_>) -> Option<Self> {
        let name = call.callee()?.name();
        let (name, _lanes) = name.strip_prefix(PREFIX)?.split_once('.')?;
        [Self::Divide, Self::Sqrt, Self::ReciprocalSqrt]
            .into_iter()
            .find(|sealed| format!("{sealed:?}") == name)
    }

    fn call<'c>(self, build: &Builder<'c>, operands: &[Value<'c>]) -> Value<'c> {
        let ty = operands[0].ty();
        let name = format!("{PREFIX}{self:?}.{}", ty.lanes().unwrap_or(0));
        let function = build.function().sibling(&name, ty.function(&vec![ty; operands.len()]));
        for attribute in ["memory", "nounwind", "willreturn", "speculatable"] {
            function.add_attribute(attribute);
        }
        build.call(function, operands)
    }
}

pub(super) fn seal(kernel: Function<'_>) {
    let build = Builder::new(kernel);
    for instruction in kernel.instructions() {
        widen_half(&build, instruction);
    }
    for instruction in kernel.instructions() {
        let is_division = instruction.op() == Op::FDiv;
        if !(is_division || instruction.intrinsic() == Some("sqrt")) || instruction.ty().bits() != 32 {
            continue;
        }
        build.before(instruction);
        let a = instruction.operand(0);
        let b = instruction.operand(1);
        let is_root =
            |value: Value<'_>| value.intrinsic() == Some("sqrt") || Sealed::of(value) == Some(Sealed::Sqrt);
        let one = a.ty().float(1.0);
        let sealed = if !is_division {
            Sealed::Sqrt.call(&build, &[a])
        } else if a == one && is_root(b) {
            Sealed::ReciprocalSqrt.call(&build, &[b.operand(0)])
        } else if is_plain_power_of_two(&build, b) {
            build.binary(Op::FMul, a, build.binary(Op::FDiv, one, b))
        } else {
            Sealed::Divide.call(&build, &[a, b])
        };
        instruction.replace_with(sealed);
    }
}

/// Gen computes halves as singles. A division or root then rounds twice, so LLVM must see the singles too.
fn widen_half<'c>(build: &Builder<'c>, instruction: Value<'c>) {
    let name = instruction.intrinsic();
    let half = instruction.ty();
    if !(instruction.op() == Op::FDiv || name == Some("sqrt")) || half.bits() != 16 {
        return;
    }
    let single = half.with_element(build.before(instruction).float_type());
    let halves = instruction.operands().filter(|operand| operand.ty() == half);
    let singles: Vec<_> = halves.map(|operand| build.cast(Op::FpExt, operand, single)).collect();
    let result = match name {
        Some(name) => build.intrinsic(name, single, &singles),
        None => build.binary(Op::FDiv, singles[0], singles[1]),
    };
    instruction.replace_with(build.cast(Op::FpTrunc, result, half));
}

/// Whether `value` is a constant whose reciprocal is exact.
fn is_plain_power_of_two<'c>(build: &Builder<'c>, value: Value<'c>) -> bool {
    let bits = (value.is_constant() && value.ty().is_float())
        .then(|| build.reinterpret(value, build.int_type(32)).as_int());
    bits.flatten().is_some_and(|bits| bits & 0x7f_ffff == 0 && (1..254).contains(&(bits >> 23 & 0xff)))
}
