//! Guesses where the lanes' addresses lie relative to each other, with a cheap scalar test of the guess.
//!
//! `src[clamp(x + 1, 0, w - 1)]` is not strided, but away from the edges it is contiguous. `chroma[x / 2]`
//! goes 0, 0, 1, 1 whenever the pack starts at an even x. Each rule here is exact under its test.

use std::cell::Cell;
use std::ops::Range;

use super::pack::Pack;
use super::shape::Shape;
use crate::ir::{Address, IntTest, Op, Value};
use crate::kernel::{Hook, Query};

/// The instructions that one address is followed through.
const MAX_STEPS: u32 = 64;
/// Keeps all arithmetic on offsets far from overflow.
const MAX_OFFSET: i64 = 1 << 40;
/// A constant up to this size joins the offsets, which leaves the base aligned for a later shift.
const SMALL_CONSTANT: i64 = 64;

/// Where `holds`, each active lane has `base` plus its offset, wrapping.
#[derive(Clone)]
pub struct Guess<'c> {
    pub base: Value<'c>,
    pub offsets: Vec<i64>,
    pub holds: Value<'c>,
}

impl Guess<'_> {
    pub fn lowest(&self) -> i64 {
        self.offsets.iter().copied().min().unwrap_or(0)
    }

    pub fn highest(&self) -> i64 {
        self.offsets.iter().copied().max().unwrap_or(0)
    }

    /// The step from each lane to the next, if there is only one.
    pub fn stride(&self) -> Option<i64> {
        let step = self.offsets[1] - self.offsets[0];
        self.offsets.windows(2).all(|pair| pair[1] - pair[0] == step).then_some(step)
    }

    /// Changes each lane's offset. `None` if one becomes too large.
    fn map(mut self, change: impl Fn(usize, i64) -> Option<i64>) -> Option<Self> {
        for (lane, offset) in self.offsets.iter_mut().enumerate() {
            *offset = change(lane, *offset).filter(|changed| changed.unsigned_abs() < MAX_OFFSET as u64)?;
        }
        Some(self)
    }
}

/// A guess for `lanes`, whose base is a pointer and whose offsets are bytes. `small_range` says that every global id
/// fits an `int`.
pub fn address<'c>(
    pack: &Pack<'_, 'c>,
    address: &Address<'c>,
    lanes: Range<u32>,
    small_range: bool,
) -> Option<Guess<'c>> {
    let guesser = Guesser { pack, lanes, small_range, steps: Cell::new(0) };
    let mut sum = guesser.known(address.root)?;
    for term in &address.terms {
        let guess = guesser.guess(term.value)?;
        let guess = if guesser.is_id(term.value) {
            Guess { base: pack.build.resize(guess.base, 64, false), ..guess }
        } else {
            guesser.extend(term.value, guess, 64, term.signed)?
        };
        let guess = guesser.scale(guess, term.scale)?;
        sum = guesser.join(pack.build.offset(sum.base, guess.base), sum, &guess, 1)?;
    }
    Some(sum)
}

struct Guesser<'a, 'c> {
    pack: &'a Pack<'a, 'c>,
    lanes: Range<u32>,
    small_range: bool,
    steps: Cell<u32>,
}

impl<'c> Guesser<'_, 'c> {
    /// The guess for a value that is uniform or strided, which needs no test.
    fn known(&self, value: Value<'c>) -> Option<Guess<'c>> {
        let Shape::Strided(stride) = self.pack.shapes.of(value) else { return None };
        let build = &self.pack.build;
        let first = self.pack.scalar(value);
        let skipped = stride.wrapping_mul(self.lanes.start.into());
        let base = if first.ty().is_pointer() {
            build.offset_by(first, skipped)
        } else {
            build.add(first, first.ty().int(skipped))
        };
        self.flat(base, build.bool(true)).map(|lane, _| stride.checked_mul(lane as i64))
    }

    /// The guess that every lane has `base`.
    fn flat(&self, base: Value<'c>, holds: Value<'c>) -> Guess<'c> {
        Guess { base, offsets: vec![0; self.lanes.len()], holds }
    }

    /// Whether `value` is an id that fits an `int` in every lane, idle or not.
    fn is_id(&self, value: Value<'c>) -> bool {
        value.op() == Op::Trunc
            && value.ty().bits() >= 32
            && match Hook::of(value.operand(0)) {
                Some(Hook::Range(Query::GlobalId, _)) => self.small_range,
                hook => matches!(hook, Some(Hook::Range(Query::LocalId, _))),
            }
    }

    fn guess(&self, value: Value<'c>) -> Option<Guess<'c>> {
        let shapes = self.pack.shapes;
        if value.ty().bits() > 64 {
            return None;
        }
        if shapes.is_uniform(value) || self.steps.get() == MAX_STEPS {
            return self.known(value);
        }
        self.steps.update(|steps| steps + 1);
        match small_addend(value) {
            Some(addend) => self.guess(value.operand(0))?.map(|_, offset| Some(offset + addend)),
            None if shapes.is_varying(value) => self.apply_rule(value),
            None => self.known(value),
        }
    }

    /// Guesses a varying instruction from the guesses for its operands.
    fn apply_rule(&self, value: Value<'c>) -> Option<Guess<'c>> {
        let build = &self.pack.build;
        let op = value.op();
        let bits = value.ty().bits();
        let operand = |index| self.guess(value.operand(index));
        let constant = || value.operand(1).as_int();
        match op {
            _ if is_sum(value) => self.add(operand(0)?, &operand(1)?),
            Op::Sub => self.subtract(operand(0)?, &operand(1)?),
            Op::Mul if constant().is_some() => self.scale(operand(0)?, constant()?),
            Op::Mul => self.multiply(&operand(0)?, &operand(1)?),
            Op::Shl => self.scale(operand(0)?, power_of_two(constant()?)?),
            Op::Freeze => operand(0),
            // A signed division treats a divisor of -1 apart, with a select. Guess that the divisor is not -1.
            Op::Select if self.tests_for_minus_one(value.operand(0)) => {
                let usual = operand(2)?;
                let is_minus_one = self.pack.scalar(value.operand(0));
                Some(self.provided(usual, IntTest::EQ, is_minus_one, build.bool(false)))
            }
            Op::Trunc => {
                operand(0).map(|guess| Guess { base: build.resize(guess.base, bits, false), ..guess })
            }
            Op::SExt | Op::ZExt => self.extend(value.operand(0), operand(0)?, bits, op == Op::SExt),
            Op::And => {
                self.mask(operand(0)?, constant()?).or_else(|| self.bitwise(op, operand(0)?, operand(1)?))
            }
            // LLVM makes an `or` of a sum whose bits do not overlap, and often forgets that they do not.
            Op::Or => self.bitwise(op, operand(0)?, operand(1)?),
            Op::Xor if constant().is_some() => self.bitwise(op, operand(0)?, operand(1)?),
            Op::LShr | Op::AShr => self.shift(operand(0)?, op, constant()?),
            _ if op.is_integer_division() && self.pack.shapes.is_uniform(value.operand(1)) => {
                self.quotient_or_remainder(operand(0)?, op, self.pack.scalar(value.operand(1)))
            }
            Op::Call => match value.intrinsic()? {
                name @ ("smin" | "smax" | "umin" | "umax") => self.clamp(name, operand(0)?, operand(1)?),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether `condition` asks, for all lanes alike, if an integer is -1.
    fn tests_for_minus_one(&self, condition: Value<'c>) -> bool {
        self.pack.shapes.is_uniform(condition)
            && condition.op() == Op::ICmp
            && condition.int_test() == IntTest::EQ
            && condition.operand(1).as_int() == Some(-1)
    }

    fn add(&self, left: Guess<'c>, right: &Guess<'c>) -> Option<Guess<'c>> {
        self.join(self.pack.build.binary(Op::Add, left.base, right.base), left, right, 1)
    }

    fn subtract(&self, left: Guess<'c>, right: &Guess<'c>) -> Option<Guess<'c>> {
        self.join(self.pack.build.sub(left.base, right.base), left, right, -1)
    }

    /// A product has constant offsets only if each factor is guessed to be the same in all lanes.
    fn multiply(&self, left: &Guess<'c>, right: &Guess<'c>) -> Option<Guess<'c>> {
        let build = &self.pack.build;
        let is_flat = left.offsets.iter().chain(&right.offsets).all(|&offset| offset == 0);
        is_flat.then(|| self.flat(build.mul(left.base, right.base), build.and(left.holds, right.holds)))
    }

    fn quotient_or_remainder(&self, dividend: Guess<'c>, op: Op, divisor: Value<'c>) -> Option<Guess<'c>> {
        let division = if matches!(op, Op::SDiv | Op::SRem) { Op::SDiv } else { Op::UDiv };
        let quotient = self.divide(dividend.clone(), division, divisor, divisor.as_int())?;
        if op == division {
            return Some(quotient);
        }
        // If the divisor is no constant, the quotient's offsets are all 0.
        let factor = divisor.as_int().unwrap_or(0);
        let multiple = Guess { base: self.pack.build.mul(quotient.base, divisor), ..quotient };
        self.subtract(dividend, &multiple.map(|_, offset| offset.checked_mul(factor))?)
    }

    /// `left` plus or minus `right`, whose bases the caller has combined into `base`.
    fn join(&self, base: Value<'c>, left: Guess<'c>, right: &Guess<'c>, sign: i64) -> Option<Guess<'c>> {
        let holds = self.pack.build.and(left.holds, right.holds);
        Guess { base, holds, ..left }.map(|lane, offset| Some(offset + sign * right.offsets[lane]))
    }

    fn scale(&self, guess: Guess<'c>, factor: i64) -> Option<Guess<'c>> {
        Guess { base: self.pack.build.scale(guess.base, factor), ..guess }
            .map(|_, offset| offset.checked_mul(factor))
    }

    /// Adds a comparison to the guess's test.
    fn provided(&self, guess: Guess<'c>, test: IntTest, left: Value<'c>, right: Value<'c>) -> Guess<'c> {
        Guess { holds: self.pack.build.and(guess.holds, self.pack.build.compare(test, left, right)), ..guess }
    }

    /// Adds the test that no lane wraps, so that the lanes are ordered as their offsets are.
    fn without_wrapping(&self, mut guess: Guess<'c>, signed: bool) -> Option<Guess<'c>> {
        let base = guess.base;
        let ty = base.ty();
        let (lowest, highest) = (guess.lowest(), guess.highest());
        let half = 1i128 << (ty.bits() - 1);
        if i128::from(highest.max(-lowest)) >= half {
            return None;
        }
        let (least, greatest) = if signed { (-half, half - 1) } else { (0, 2 * half - 1) };
        let (at_least, at_most) =
            if signed { (IntTest::SGE, IntTest::SLE) } else { (IntTest::UGE, IntTest::ULE) };
        if lowest < 0 {
            guess = self.provided(guess, at_least, base, ty.int((least - i128::from(lowest)) as i64));
        }
        if highest > 0 {
            guess = self.provided(guess, at_most, base, ty.int((greatest - i128::from(highest)) as i64));
        }
        Some(guess)
    }

    /// Extends `guess`, the guess for `value`, to `bits`.
    fn extend(&self, value: Value<'c>, guess: Guess<'c>, bits: u32, signed: bool) -> Option<Guess<'c>> {
        if guess.base.ty().bits() == bits {
            return Some(guess);
        }
        let pack = self.pack;
        let build = &pack.build;
        let (guess, signed) = match guess.stride() {
            // In `if (x >= d) tile[x - d]`, only idle lanes wrap. If no active lane is negative, a signed extension
            // gives the same as an unsigned one, and it does not wrap at zero.
            Some(stride @ 1..)
                if !signed && !pack.is_full() && self.lanes == (0..pack.lanes) && is_difference(value) =>
            {
                let lane = build.resize(pack.first_lane(pack.bits(pack.mask)), value.ty().bits(), false);
                let least_active = build.add(self.lane_at(&guess, guess.lowest()), build.scale(lane, stride));
                (self.provided(guess, IntTest::SGE, least_active, value.ty().zero()), true)
            }
            _ => (guess, signed),
        };
        let guess = self.without_wrapping(guess, signed)?;
        Some(Guess { base: build.resize(guess.base, bits, signed), ..guess })
    }

    fn lane_at(&self, guess: &Guess<'c>, offset: i64) -> Value<'c> {
        self.pack.build.add(guess.base, guess.base.ty().int(offset))
    }

    /// Guesses that a limit which is the same for all lanes limits none of them.
    fn clamp(&self, name: &str, left: Guess<'c>, right: Guess<'c>) -> Option<Guess<'c>> {
        let build = &self.pack.build;
        let (moving, limit) = if left.stride() == Some(0) { (right, left) } else { (left, right) };
        let bound = (limit.stride() == Some(0)).then(|| self.lane_at(&limit, limit.lowest()))?;
        let moving = Guess { holds: build.and(moving.holds, limit.holds), ..moving };
        if moving.stride() == Some(0) {
            let clamped = build.intrinsic(name, bound.ty(), &[self.lane_at(&moving, moving.lowest()), bound]);
            return Some(self.flat(clamped, moving.holds));
        }
        let (test, nearest) = match name {
            "smin" => (IntTest::SLE, moving.highest()),
            "umin" => (IntTest::ULE, moving.highest()),
            "smax" => (IntTest::SGE, moving.lowest()),
            _ => (IntTest::UGE, moving.lowest()),
        };
        let nearest = self.lane_at(&moving, nearest);
        Some(self.provided(self.without_wrapping(moving, name.starts_with('s'))?, test, nearest, bound))
    }

    fn shift(&self, guess: Guess<'c>, op: Op, amount: i64) -> Option<Guess<'c>> {
        let ty = guess.base.ty();
        let divisor = power_of_two(amount)?;
        if amount >= ty.bits().into() {
            return None;
        }
        self.divide(guess, op, ty.int(amount), Some(divisor))
    }

    /// A division or a right shift by `operand`, which divides by `divisor` if that is known.
    fn divide(
        &self,
        guess: Guess<'c>,
        op: Op,
        operand: Value<'c>,
        divisor: Option<i64>,
    ) -> Option<Guess<'c>> {
        let build = &self.pack.build;
        let guess = self.without_wrapping(guess, matches!(op, Op::SDiv | Op::AShr))?;
        let base = guess.base;
        let (lowest, highest) = (guess.lowest(), guess.highest());
        let quotient = |dividend| build.binary(op, dividend, operand);
        match divisor {
            Some(..=0) => None,
            // The quotient steps within the pack. If the base divides evenly, the steps are in known places.
            Some(divisor) if divisor <= highest - lowest => {
                let remainder = build.sub(base, build.scale(quotient(base), divisor));
                let mut guess = self.provided(guess, IntTest::EQ, remainder, base.ty().zero());
                if op == Op::SDiv {
                    guess = self.provided(guess, IntTest::SGE, base, base.ty().int(-lowest.min(0)));
                }
                Guess { base: quotient(base), ..guess }.map(|_, offset| Some(offset.div_euclid(divisor)))
            }
            // Otherwise, guess that all lanes have the same quotient.
            _ => {
                let first = quotient(self.lane_at(&guess, lowest));
                let last = quotient(self.lane_at(&guess, highest));
                Some(self.provided(self.flat(first, guess.holds), IntTest::EQ, first, last))
            }
        }
    }

    /// Where no base has a bit that any offset has, bases and offsets go through `op` by themselves.
    fn bitwise(&self, op: Op, left: Guess<'c>, right: Guess<'c>) -> Option<Guess<'c>> {
        let build = &self.pack.build;
        let ty = left.base.ty();
        let moving = left.offsets.iter().chain(&right.offsets).fold(0, |all, offset| all | offset);
        if moving < 0 || moving >> (ty.bits() - 1) != 0 {
            return None;
        }
        let right = match right.base.as_int() {
            Some(constant) if right.highest() == 0 => {
                Guess { base: ty.int(constant & !moving), ..right }.map(|_, _| Some(constant & moving))?
            }
            _ => right,
        };
        let overlap = build.and(build.or(left.base, right.base), ty.int(moving));
        let base = build.binary(op, left.base, right.base);
        let holds = build.and(left.holds, right.holds);
        let combined = Guess { base, holds, ..left }.map(|lane, offset| match op {
            Op::And => Some(offset & right.offsets[lane]),
            Op::Or => Some(offset | right.offsets[lane]),
            _ => Some(offset ^ right.offsets[lane]),
        })?;
        Some(self.provided(combined, IntTest::EQ, overlap, ty.zero()))
    }

    /// `and` with one run of ones, as arithmetic: subtracts the bits above the run, and shifts out those below it.
    fn mask(&self, mut guess: Guess<'c>, mask: i64) -> Option<Guess<'c>> {
        let low = mask.trailing_zeros();
        let high = low + mask.checked_shr(low)?.trailing_ones();
        if mask > 0 && mask >> high != 0 || mask < 0 && high < 64 {
            return None;
        }
        let without_low = |guess, bits: u32| {
            self.scale(self.shift(guess, Op::LShr, bits.into())?, power_of_two(bits.into())?)
        };
        if mask > 0 {
            let above = without_low(guess.clone(), high)?;
            guess = self.subtract(guess, &above)?;
        }
        if low > 0 { without_low(guess, low) } else { Some(guess) }
    }
}

fn is_sum(value: Value<'_>) -> bool {
    value.op() == Op::Add || value.is_disjoint_or()
}

/// Whether `value` is `a - b`, or `a` plus a negative constant.
pub fn is_difference(value: Value<'_>) -> bool {
    value.op() == Op::Sub
        || value.op() == Op::Add && value.operand(1).as_int().is_some_and(|addend| addend < 0)
}

/// The constant that `value` adds to its first operand, if that is small.
fn small_addend(value: Value<'_>) -> Option<i64> {
    let addend = is_sum(value).then(|| value.operand(1))?.as_int()?;
    (addend.unsigned_abs() <= SMALL_CONSTANT as u64).then_some(addend)
}

fn power_of_two(exponent: i64) -> Option<i64> {
    (0..63).contains(&exponent).then(|| 1 << exponent)
}
