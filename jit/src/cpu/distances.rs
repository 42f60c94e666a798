//! Works round a fault of LLVM 22 on vectors whose elements have no unsigned `max` instruction.
//!
//! Where it sees that `a >= b`, the code generator computes the distance between the two as the signed `abs(a - b)`,
//! which is wrong from half the range up. So distances are put in a form that it does not recognise.

use cruller_abi::cpu::Isa;

use crate::ir::{Builder, Function, IntTest, Op, Value};

/// The unsigned distance between two values, which an instruction may widen or negate.
struct Distance<'c> {
    ends: [Value<'c>; 2],
    is_negated: bool,
}

pub fn spell_out(function: Function<'_>, isa: Isa) {
    let lacks_max = |bits| bits == 32 && isa == Isa::Sse2 || bits == 64 && isa != Isa::Avx512;
    let build = Builder::new(function);
    for instruction in function.instructions().filter(|each| each.ty().lanes().is_some()) {
        let distance = match instruction.op() {
            Op::Sub => between_bounds(instruction),
            Op::Select => by_choice(&build, instruction),
            _ => of_widened(instruction),
        };
        let Some(Distance { ends, is_negated }) = distance else { continue };
        let bits = ends[0].ty().bits().max(ends[1].ty().bits());
        if !lacks_max(bits) {
            continue;
        }
        let build = build.before(instruction);
        let [a, b] = ends.map(|end| build.resize(end, bits, false));
        let test = if is_negated { IntTest::UGT } else { IntTest::ULT };
        // `(x ^ flip) - flip` negates `x` in the lanes where `flip` is all ones.
        let flip = build.resize(build.compare(test, a, b), bits, true);
        let spelt = build.sub(build.binary(Op::Xor, build.sub(a, b), flip), flip);
        instruction.replace_with(build.resize(spelt, instruction.ty().bits(), false));
    }
}

fn pair(value: Value<'_>) -> [Value<'_>; 2] {
    [value.operand(0), value.operand(1)]
}

/// `max(a, b) - min(a, b)`, or the other way round.
fn between_bounds(difference: Value<'_>) -> Option<Distance<'_>> {
    let [first, second] = pair(difference);
    let is_negated = match (first.intrinsic()?, second.intrinsic()?) {
        ("umax", "umin") => false,
        ("umin", "umax") => true,
        _ => return None,
    };
    let [a, b] = pair(first);
    [[a, b], [b, a]].contains(&pair(second)).then_some(Distance { ends: [a, b], is_negated })
}

/// `a > b ? a - b : b - a`, or the other way round.
fn by_choice<'c>(build: &Builder<'c>, choice: Value<'c>) -> Option<Distance<'c>> {
    let difference = |value: Value<'c>| match value.op() {
        Op::Sub => Some(pair(value)),
        // The builder folds this, and adds no instruction.
        Op::Add if value.operand(1).is_constant() => {
            Some([value.operand(0), build.sub(value.ty().zero(), value.operand(1))])
        }
        _ => None,
    };
    let test = Some(choice.operand(0)).filter(|test| test.op() == Op::ICmp)?;
    let [a, b] = match (test.int_test(), pair(test)) {
        (IntTest::UGT | IntTest::UGE, [a, b]) | (IntTest::ULT | IntTest::ULE, [b, a]) => [a, b],
        _ => return None,
    };
    let arms = [difference(choice.operand(1))?, difference(choice.operand(2))?];
    let is_negated = arms == [[b, a], [a, b]];
    (is_negated || arms == [[a, b], [b, a]]).then_some(Distance { ends: [a, b], is_negated })
}

/// `abs((wide)a - (wide)b)`.
fn of_widened(magnitude: Value<'_>) -> Option<Distance<'_>> {
    let difference = (magnitude.intrinsic()? == "abs").then(|| magnitude.operand(0))?;
    let ends = (difference.op() == Op::Sub).then(|| pair(difference))?;
    let [a, b] = ends.map(|end| (end.op() == Op::ZExt).then(|| end.operand(0)));
    Some(Distance { ends: [a?, b?], is_negated: false })
}
