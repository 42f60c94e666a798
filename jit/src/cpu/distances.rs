//! Works round a fault of LLVM 22 on vectors whose elements have no unsigned `max` instruction.
//!
//! Where it sees that `a >= b`, the code generator computes the distance between the two as the signed `abs(a - b)`,
//! which is wrong from half the range up. So distances are put in a form that it does not know for one.

use cruller_abi::cpu::Target;

use crate::ir::{Builder, Function, IntTest, Op, Value};

pub fn spell_out(function: Function<'_>, target: &Target) {
    let lacks_max = |bits| bits == 32 && target.level < 2 || bits == 64 && target.level < 4;
    let build = Builder::new(function);
    for instruction in function.instructions().filter(|each| each.ty().lanes().is_some()) {
        if let Some([a, b]) = ends_of(&build, instruction).filter(|[a, _]| lacks_max(a.ty().bits())) {
            let build = build.before(instruction);
            let flip = build.resize(build.compare(IntTest::ULT, a, b), a.ty().bits(), true);
            instruction.replace_with(build.sub(build.binary(Op::Xor, build.sub(a, b), flip), flip));
        }
    }
}

/// The two values, if this is `max(a, b) - min(a, b)` or `a > b ? a - b : b - a`, unsigned.
fn ends_of<'c>(build: &Builder<'c>, distance: Value<'c>) -> Option<[Value<'c>; 2]> {
    let pair = |value: Value<'c>| [value.operand(0), value.operand(1)];
    let difference = |value: Value<'c>| match value.op() {
        Op::Sub => Some(pair(value)),
        // The builder folds this, and adds no instruction.
        Op::Add if value.operand(1).is_constant() => {
            Some([value.operand(0), build.sub(value.ty().zero(), value.operand(1))])
        }
        _ => None,
    };
    if let Some([larger, smaller]) = difference(distance) {
        let ([a, b], others) = ((larger.intrinsic()? == "umax").then(|| pair(larger))?, smaller.intrinsic()?);
        return (others == "umin" && [[a, b], [b, a]].contains(&pair(smaller))).then_some([a, b]);
    }
    let test =
        (distance.op() == Op::Select).then(|| distance.operand(0)).filter(|test| test.op() == Op::ICmp)?;
    let [a, b] = match (test.int_test(), pair(test)) {
        (IntTest::UGT | IntTest::UGE, [a, b]) | (IntTest::ULT | IntTest::ULE, [b, a]) => [a, b],
        _ => return None,
    };
    (difference(distance.operand(1))? == [a, b] && difference(distance.operand(2))? == [b, a])
        .then_some([a, b])
}
