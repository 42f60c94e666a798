//! Float operations, and the sequences for those that the hardware lacks.

use super::Signedness::Unsigned;
use super::{Binary, Builder, Condition, Int, Op, Signedness, Unary, Value};

impl Builder {
    fn float(&mut self, value: f32) -> Value {
        self.constant(value.to_bits())
    }

    fn power_of_two(&mut self, exponent: i32) -> Value {
        self.constant(((127 + exponent) as u32) << 23)
    }

    pub fn fma(&mut self, a: Value, b: Value, c: Value) -> Value {
        self.pure(Op::Fma, &[a, b, c])
    }

    pub fn float_compare(&mut self, condition: Condition, a: Value, b: Value) -> Value {
        if self.function.constant(a).is_some() {
            return self.pure(Op::FCompare(condition.swapped()), &[b, a]);
        }
        self.pure(Op::FCompare(condition), &[a, b])
    }

    pub fn is_nan(&mut self, a: Value) -> Value {
        match self.function.constant(a) {
            Some(bits) => self.constant(u32::from(f32::from_bits(bits).is_nan()).wrapping_neg()),
            None => self.float_compare(Condition::Ne, a, a),
        }
    }

    /// The minimum or maximum that gives the same bits as `condition ? a : limit`, if there is one. The limit must be a
    /// constant other than zero or a NaN, where the two would differ.
    pub(super) fn as_float_limit(&self, condition: Value, a: Value, limit: Value) -> Option<Binary> {
        let is_ordinary = f32::from_bits(self.function.constant(limit)?).abs() > 0.0;
        match self.function[condition].op {
            // A minimum is arithmetic, and so would flush what a select only moves.
            _ if self.function.flushes_denormals => None,
            _ if !is_ordinary || self.function[condition].operands[..] != [a, limit] => None,
            Op::FCompare(Condition::Lt | Condition::Le) => Some(Binary::FMin),
            Op::FCompare(Condition::Gt | Condition::Ge) => Some(Binary::FMax),
            _ => None,
        }
    }

    /// `a / b`, from the hardware's reciprocal. One step of refinement makes exact quotients exact, and nearly
    /// all others correctly rounded.
    pub fn divide(&mut self, a: Value, b: Value) -> Value {
        // The reciprocal of a very large or small divisor would leave the normal range, so such a one is scaled first.
        let size = self.unary(Unary::FAbs, b);
        let mut scale = self.float(1.0);
        for (condition, exponent) in [(Condition::Gt, 96), (Condition::Lt, -96)] {
            let (limit, factor) = (self.power_of_two(exponent), self.power_of_two(-exponent / 3));
            let is_extreme = self.float_compare(condition, size, limit);
            scale = self.select(is_extreme, factor, scale);
        }
        let divisor = self.binary(Binary::FMultiply, b, scale);
        let reciprocal = self.unary(Unary::Reciprocal, divisor);
        let estimate = self.binary(Binary::FMultiply, a, reciprocal);
        let negated = self.unary(Unary::FNegate, divisor);
        let error = self.fma(negated, estimate, a);
        let refined = self.fma(error, reciprocal, estimate);
        // Refining turns an infinity into a NaN, and loses the sign of a zero.
        let (size, zero) = (self.unary(Unary::FAbs, refined), self.float(0.0));
        let is_ordinary = self.float_compare(Condition::Gt, size, zero);
        let quotient = self.select(is_ordinary, refined, estimate);
        self.binary(Binary::FMultiply, quotient, scale)
    }

    /// Rounds to nearest. `a` has at most 128 bits.
    pub fn int_to_float(&mut self, a: &Int, signedness: Signedness) -> Value {
        if let Some(word) = self.narrow(a, Unsigned).filter(|_| a.bits > 32) {
            return self.unary(Unary::IntToFloat(Unsigned), word);
        }
        if let Some(word) = self.narrow(a, signedness) {
            return self.unary(Unary::IntToFloat(signedness), word);
        }
        let is_negative = if signedness.is_signed() { self.int_is_negative(a) } else { self.constant(0) };
        let size = self.int_negate_if(is_negative, a);
        let zeros = self.int_leading_zeros(&size);
        let normal = self.int_shift_left(&size, &Int::new([zeros], 32));
        // Converting only the top dword rounds correctly, if its lowest bit is a sticky bit for all that lies below.
        let top = self.field(&normal.words, a.bits - 32, 32).low();
        let nothing = self.int(0, a.bits - 32);
        let is_inexact = self.int_compare(Condition::Ne, Unsigned, &normal.truncated(a.bits - 32), &nothing);
        let sticky = self.binary_with(Binary::And, is_inexact, 1);
        let top = self.binary(Binary::Or, top, sticky);
        let rounded = self.unary(Unary::IntToFloat(Unsigned), top);

        let bias = self.constant(127 + a.bits - 32);
        let exponent = self.subtract(bias, zeros);
        let scale = self.binary_with(Binary::ShiftLeft, exponent, 23);
        let sign = self.binary_with(Binary::And, is_negative, 1 << 31);
        let scale = self.binary(Binary::Or, scale, sign);
        self.binary(Binary::FMultiply, rounded, scale)
    }

    /// Rounds towards zero. `bits` is at most 128, and the result is arbitrary where it does not fit.
    pub fn float_to_int(&mut self, a: Value, bits: u32, signedness: Signedness) -> Int {
        if bits <= 32 {
            return Int::new([self.unary(Unary::FloatToInt(signedness), a)], bits);
        }
        let mut rest = self.unary(Unary::FAbs, a);
        let mut words = Vec::new();
        for index in (0..bits.div_ceil(32) as i32).rev() {
            let (down, up) = (self.power_of_two(-32 * index), self.power_of_two(32 * index));
            let scaled = self.binary(Binary::FMultiply, rest, down);
            words.push(self.unary(Unary::FloatToInt(Unsigned), scaled));
            let whole = self.unary(Unary::Truncate, scaled);
            let whole = self.unary(Unary::FNegate, whole);
            rest = self.fma(whole, up, rest);
        }
        let is_negative =
            if signedness.is_signed() { self.int_is_negative(&Int::new([a], 32)) } else { self.constant(0) };
        self.int_negate_if(is_negative, &Int::new(words.into_iter().rev(), bits))
    }
}
