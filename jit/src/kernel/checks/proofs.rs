//! Drops the checks that cannot fail.
//!
//! Tier 2 knows the range, the integer arguments and the buffers' sizes, so the least and the greatest offset of most
//! accesses can be worked out. Scalar evolution bounds the loops' counters, but knows nothing of the tests on the way to
//! an access, such as `if (x < width)`. This pass combines both.

use inkwell::module::Module;
use rustc_hash::{FxHashMap, FxHashSet};

use super::stop::stops;
use crate::ir::{Flow, Function, IntTest, ModuleExt, Op, TypeKind, Value};

/// How far back a value is followed.
const MAX_DEPTH: u32 = 24;

/// The least and the greatest that an integer can be, as a signed one.
type SignedRange = [i128; 2];

/// A comparison that is known to hold in all that `block` dominates.
struct Fact<'c> {
    block: usize,
    test: IntTest,
    other: Value<'c>,
}

struct Prover<'a, 'c> {
    flow: &'a Flow<'c>,
    /// Keyed by the value on the left side of the comparison.
    facts: FxHashMap<Value<'c>, Vec<Fact<'c>>>,
    /// What holds everywhere, by scalar evolution.
    general: FxHashMap<Value<'c>, SignedRange>,
    /// The block that the questions are about, and the answers for it so far.
    block: usize,
    known: FxHashMap<Value<'c>, SignedRange>,
}

pub fn drop_proved_checks(module: &Module<'_>) -> Result<(), String> {
    let stopping: FxHashSet<_> = stops(module).into_iter().map(Value::block).collect();
    for function in module.definitions() {
        let Some(flow) = Flow::of(function) else { continue };
        let mut checks: Vec<_> = flow.blocks.iter().map(|block| block.terminator()).enumerate().collect();
        checks.retain(|(_, branch)| {
            branch.condition().is_some() && branch.block().successors().any(|to| stopping.contains(&to))
        });
        let mut prover = Prover::new(function, &flow, checks.iter().map(|(_, branch)| branch.operand(0)));
        for (block, branch) in checks {
            prover.block = block;
            prover.known = FxHashMap::default();
            if let Some(outcome) = prover.truth(branch.operand(0), MAX_DEPTH) {
                branch.set_operand(0, branch.operand(0).ty().int(outcome.into()));
            }
        }
    }
    // The passes that follow then see the blocks that they would without checks.
    module.optimise("function(simplifycfg,adce)", None)
}

fn is_followed(value: Value<'_>) -> bool {
    matches!(value.ty().kind(), TypeKind::Integer(..=64))
}

fn all_of(bits: u32) -> SignedRange {
    [-(1 << (bits - 1)), (1 << (bits - 1)) - 1]
}

fn intersection(left: SignedRange, right: SignedRange) -> SignedRange {
    [left[0].max(right[0]), left[1].min(right[1])]
}

/// The two sides of an `and` or an `or`, in either of its forms, with the outcome that implies the same of both sides.
fn sides(condition: Value<'_>) -> Option<([Value<'_>; 2], bool)> {
    let operand = |index| condition.operand(index);
    match condition.op() {
        op @ (Op::And | Op::Or) => Some(([operand(0), operand(1)], op == Op::And)),
        Op::Select if operand(2).as_int() == Some(0) => Some(([operand(0), operand(1)], true)),
        Op::Select if operand(1).as_int() == Some(-1) => Some(([operand(0), operand(2)], false)),
        _ => None,
    }
}

fn negated(condition: Value<'_>) -> Option<Value<'_>> {
    (condition.op() == Op::Xor && condition.operand(1).as_int() == Some(-1)).then(|| condition.operand(0))
}

/// The test that holds wherever this one does not.
fn inverse(test: IntTest) -> IntTest {
    use IntTest::{EQ, NE, SGE, SGT, SLE, SLT, UGE, UGT, ULE, ULT};
    match test {
        EQ => NE,
        NE => EQ,
        SLT => SGE,
        SLE => SGT,
        SGT => SLE,
        SGE => SLT,
        ULT => UGE,
        ULE => UGT,
        UGT => ULE,
        UGE => ULT,
    }
}

/// The test that gives the same answer with its operands swapped.
fn swapped(test: IntTest) -> IntTest {
    use IntTest::{EQ, NE, SGE, SGT, SLE, SLT, UGE, UGT, ULE, ULT};
    match test {
        EQ | NE => test,
        SLT => SGT,
        SLE => SGE,
        SGT => SLT,
        SGE => SLE,
        ULT => UGT,
        ULE => UGE,
        UGT => ULT,
        UGE => ULE,
    }
}

/// The part of `own` that can pass a test against some number in `other`. It may be empty.
fn narrowed(own: SignedRange, test: IntTest, other @ [low, high]: SignedRange) -> SignedRange {
    let allowed = match test {
        IntTest::EQ => other,
        IntTest::NE if low == high && own[0] == low => [low + 1, own[1]],
        IntTest::NE if low == high && own[1] == low => [own[0], low - 1],
        IntTest::SLT => [own[0], high - 1],
        IntTest::SLE => [own[0], high],
        IntTest::SGT => [low + 1, own[1]],
        IntTest::SGE => [low, own[1]],
        IntTest::ULT if low >= 0 => [0, high - 1],
        IntTest::ULE if low >= 0 => [0, high],
        IntTest::UGT if low >= 0 && own[0] >= 0 => [low + 1, own[1]],
        IntTest::UGE if low >= 0 && own[0] >= 0 => [low, own[1]],
        _ => own,
    };
    intersection(own, allowed)
}

impl<'a, 'c> Prover<'a, 'c> {
    fn new(function: Function<'c>, flow: &'a Flow<'c>, conditions: impl Iterator<Item = Value<'c>>) -> Self {
        let (facts, general, known) = Default::default();
        let mut prover = Self { flow, facts, general, block: 0, known };
        for (block, ways_in) in flow.predecessors.iter().enumerate() {
            // A loop's later turns come after the test on its way in, too.
            let mut from_above = ways_in.iter().filter(|&&from| from < block);
            if let (Some(&from), None) = (from_above.next(), from_above.next())
                && let Some(condition) = flow.blocks[from].terminator().condition()
            {
                prover.learn(block, condition, flow.successors[from][0] == block, MAX_DEPTH);
            }
        }

        // Scalar evolution is asked once, and only about what the conditions rest on.
        let mut pending = Vec::from_iter(conditions);
        let mut seen = FxHashSet::default();
        let mut values = Vec::new();
        while let Some(value) = pending.pop() {
            if is_followed(value) && value.as_int().is_none() && seen.insert(value) {
                values.push(value);
                pending.extend(prover.facts.get(&value).into_iter().flatten().map(|fact| fact.other));
                pending.extend(value.operands().filter(|_| value.op() != Op::Phi));
            }
        }
        let ranges = function.signed_ranges(&values).into_iter().map(|range| range.map(i128::from));
        prover.general = values.into_iter().zip(ranges).collect();
        prover
    }

    fn learn(&mut self, block: usize, condition: Value<'c>, outcome: bool, depth: u32) {
        let Some(depth) = depth.checked_sub(1) else { return };
        if let Some(inner) = negated(condition) {
            self.learn(block, inner, !outcome, depth);
        } else if let Some((sides, _)) = sides(condition).filter(|&(_, settles)| settles == outcome) {
            sides.into_iter().for_each(|side| self.learn(block, side, outcome, depth));
        } else if condition.op() == Op::ICmp {
            let test = if outcome { condition.int_test() } else { inverse(condition.int_test()) };
            let left = condition.operand(0);
            let right = condition.operand(1);
            for (value, test, other) in [(left, test, right), (right, swapped(test), left)] {
                self.facts.entry(value).or_default().push(Fact { block, test, other });
            }
        }
    }

    fn truth(&mut self, condition: Value<'c>, depth: u32) -> Option<bool> {
        if let Some(constant) = condition.as_int() {
            return Some(constant != 0);
        }
        let depth = depth.checked_sub(1)?;
        if let Some(inner) = negated(condition) {
            return self.truth(inner, depth).map(|outcome| !outcome);
        } else if let Some((sides, settles)) = sides(condition) {
            let outcomes = sides.map(|side| self.truth(side, depth / 2));
            if outcomes.contains(&Some(!settles)) {
                return Some(!settles);
            }
            return (outcomes == [Some(settles); 2]).then_some(settles);
        }
        if condition.op() != Op::ICmp || !is_followed(condition.operand(0)) {
            return None;
        }
        let [left, right] = [0, 1].map(|side| self.interval(condition.operand(side), depth));
        let never = |test| matches!(narrowed(left, test, right), [low, high] if low > high);
        let test = condition.int_test();
        if never(inverse(test)) {
            Some(true)
        } else if never(test) {
            Some(false)
        } else {
            None
        }
    }

    fn interval(&mut self, value: Value<'c>, depth: u32) -> SignedRange {
        if let Some(constant) = value.as_int() {
            return [constant.into(); 2];
        } else if let Some(&known) = self.known.get(&value) {
            return known;
        }
        let all = all_of(value.ty().bits());
        let mut interval = self.general.get(&value).copied().unwrap_or(all);
        let Some(depth) = depth.checked_sub(1) else { return interval };
        // Facts can lead back to the value itself.
        self.known.insert(value, interval);
        // An operation that may wrap tells nothing.
        if let Some(exact) = self.computed(value, depth).filter(|&exact| intersection(exact, all) == exact) {
            interval = intersection(interval, exact);
        }
        let facts = self.facts.get(&value).into_iter().flatten();
        let holding = facts.filter(|fact| self.flow.dominates(fact.block, self.block));
        for (test, other) in Vec::from_iter(holding.map(|fact| (fact.test, fact.other))) {
            interval = narrowed(interval, test, self.interval(other, depth));
        }
        // Facts that contradict each other are those of a block that never runs.
        let interval = if interval[0] > interval[1] { all } else { interval };
        self.known.insert(value, interval);
        interval
    }

    /// What an operation gives for the intervals of its operands, if nothing wraps.
    fn computed(&mut self, value: Value<'c>, depth: u32) -> Option<SignedRange> {
        let op = value.op();
        if op == Op::Select {
            let outcome = self.truth(value.operand(0), depth);
            let [then, otherwise] = [1, 2].map(|side| self.interval(value.operand(side), depth));
            let either = [then[0].min(otherwise[0]), then[1].max(otherwise[1])];
            return Some(outcome.map_or(either, |outcome| if outcome { then } else { otherwise }));
        }
        if !(op.is_binary() || op.is_cast()) || !is_followed(value.operand(0)) {
            return None;
        }
        let left @ [low, high] = self.interval(value.operand(0), depth);
        if op.is_cast() {
            return (op != Op::ZExt || low >= 0).then_some(left);
        }
        let right = self.interval(value.operand(1), depth);
        let corners = |apply: fn(i128, i128) -> i128| {
            let corners =
                [apply(low, right[0]), apply(low, right[1]), apply(high, right[0]), apply(high, right[1])];
            Some([corners.into_iter().min()?, corners.into_iter().max()?])
        };
        let is_shift = right[0] >= 0 && right[1] < value.ty().bits().into();
        match op {
            Op::Add => corners(|left, right| left + right),
            Op::Sub => corners(|left, right| left - right),
            Op::Mul => corners(|left, right| left * right),
            Op::Shl if is_shift => corners(|left, right| left << right),
            Op::AShr | Op::LShr if is_shift && (op == Op::AShr || low >= 0) => {
                corners(|left, right| left >> right)
            }
            Op::SDiv | Op::UDiv if right[0] > 0 && (op == Op::SDiv || low >= 0) => {
                corners(|left, right| left / right)
            }
            Op::SRem | Op::URem if right[0] > 0 && low >= 0 => Some([0, high.min(right[1] - 1)]),
            Op::And if low >= 0 => Some([0, high]),
            _ => None,
        }
    }
}
