//! Integers of any width, as lists of dwords.
//!
//! One set of rules serves `char`, `long`, and the `i33` or `i128` that an optimiser invents. The bits above an
//! integer's width are left undefined, and are cleaned only for the operations that would see them.

use smallvec::SmallVec;

use self::Signedness::{Signed, Unsigned};
use super::{Binary, Builder, Condition, Unary, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Signedness {
    Signed,
    Unsigned,
}

impl Signedness {
    pub(crate) fn is_signed(self) -> bool {
        self == Signed
    }

    pub(super) fn shift_right(self, bits: u32, count: u32) -> u32 {
        if self.is_signed() { (bits as i32 >> count) as u32 } else { bits >> count }
    }
}

/// An integer of any width. It also holds the bits of a float or a pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Int {
    /// The least significant first.
    pub words: SmallVec<[Value; 2]>,
    pub bits: u32,
}

impl Int {
    /// Takes as many of `words` as `bits` need.
    pub fn new(words: impl IntoIterator<Item = Value>, bits: u32) -> Self {
        Self { words: words.into_iter().take(bits.div_ceil(32) as usize).collect(), bits }
    }

    pub fn low(&self) -> Value {
        self.words[0]
    }

    fn top(&self) -> Value {
        self.words[self.words.len() - 1]
    }

    pub fn truncated(&self, bits: u32) -> Self {
        Self::new(self.words.iter().copied(), bits)
    }
}

impl Builder {
    /// `value`, sign-extended or cut to `bits`.
    pub fn int(&mut self, value: i128, bits: u32) -> Int {
        Int::new((0..).map(|word: u32| self.constant((value >> (32 * word).min(127)) as u32)), bits)
    }

    fn int_constant(&mut self, a: &Int, signedness: Signedness) -> Option<i128> {
        if a.bits >= 128 || a.words.iter().any(|&word| self.function.constant(word).is_none()) {
            return None;
        }
        let words = self.resize(a, 128, signedness).words;
        words
            .iter()
            .rev()
            .try_fold(0, |value, &word| Some(value << 32 | i128::from(self.function.constant(word)?)))
    }

    pub fn resize(&mut self, a: &Int, bits: u32, signedness: Signedness) -> Int {
        if bits <= a.bits {
            return a.truncated(bits);
        }
        let top = match (a.bits % 32, signedness) {
            (0, _) => a.top(),
            (used @ (8 | 16), _) => self.unary(Unary::Extend(used as u8 / 8, signedness), a.top()),
            (used, Unsigned) => self.binary_with(Binary::And, a.top(), (1 << used) - 1),
            (used, Signed) => {
                let raised = self.binary_with(Binary::ShiftLeft, a.top(), 32 - used);
                self.binary_with(Binary::ShiftRight(Signed), raised, 32 - used)
            }
        };
        let fill = self.fill(top, signedness);
        let lower = a.words[..a.words.len() - 1].iter().copied();
        Int::new(lower.chain([top]).chain(std::iter::repeat(fill)), bits)
    }

    /// The dword above `word` when that is extended: copies of its sign, or zero.
    fn fill(&mut self, word: Value, signedness: Signedness) -> Value {
        if signedness.is_signed() {
            self.binary_with(Binary::ShiftRight(Signed), word, 31)
        } else {
            self.constant(0)
        }
    }

    /// `a` extended to whole dwords, so that no bit of it is undefined.
    fn clean(&mut self, a: &Int, signedness: Signedness) -> Int {
        self.resize(a, a.bits.next_multiple_of(32), signedness)
    }

    /// The low dword of `a`, if the others are known to be only its extension.
    pub(super) fn narrow(&mut self, a: &Int, signedness: Signedness) -> Option<Value> {
        let a = self.clean(a, signedness);
        let fill = self.fill(a.low(), signedness);
        a.words[1..].iter().all(|&word| word == fill).then(|| a.low())
    }

    /// `op` is `And`, `Or` or `Xor`.
    pub fn int_bitwise(&mut self, op: Binary, a: &Int, b: &Int) -> Int {
        Int::new(a.words.iter().zip(&b.words).map(|(&a, &b)| self.binary(op, a, b)), a.bits)
    }

    pub fn int_select(&mut self, condition: Value, a: &Int, b: &Int) -> Int {
        Int::new(a.words.iter().zip(&b.words).map(|(&a, &b)| self.select(condition, a, b)), a.bits)
    }

    /// The sum, and whether it wrapped.
    fn add_with_carry(&mut self, a: Value, b: Value) -> (Value, Value) {
        let sum = self.binary(Binary::Add, a, b);
        if self.max(a).checked_add(self.max(b)).is_some() {
            return (sum, self.constant(0));
        }
        // A sum that has wrapped is below both terms. An invariant one takes no register for each channel.
        let cheaper = if self.is_invariant(b) { b } else { a };
        (sum, self.compare(Condition::Lt, Unsigned, sum, cheaper))
    }

    pub fn int_add(&mut self, a: &Int, b: &Int) -> Int {
        let mut carry = self.constant(0);
        let words = a.words.iter().zip(&b.words).map(|(&a, &b)| {
            let (partial, first) = self.add_with_carry(a, b);
            // The carry is a truth value, so its negation is 0 or 1.
            let one = self.unary(Unary::Negate, carry);
            let (sum, second) = self.add_with_carry(partial, one);
            carry = self.binary(Binary::Or, first, second);
            sum
        });
        Int::new(words, a.bits)
    }

    pub fn int_subtract(&mut self, a: &Int, b: &Int) -> Int {
        let mut borrow = self.constant(0);
        let words = a.words.iter().zip(&b.words).map(|(&a, &b)| {
            let partial = self.subtract(a, b);
            let difference = self.binary(Binary::Add, partial, borrow);
            let below = self.compare(Condition::Lt, Unsigned, a, b);
            let equal = self.compare(Condition::Eq, Unsigned, a, b);
            let passed_on = self.binary(Binary::And, equal, borrow);
            borrow = self.binary(Binary::Or, below, passed_on);
            difference
        });
        Int::new(words, a.bits)
    }

    pub(super) fn int_negate_if(&mut self, condition: Value, a: &Int) -> Int {
        let mask = Int::new(std::iter::repeat(condition), a.bits);
        let flipped = self.int_bitwise(Binary::Xor, a, &mask);
        self.int_subtract(&flipped, &mask)
    }

    pub(super) fn int_is_negative(&mut self, a: &Int) -> Value {
        let top = self.clean(a, Signed).top();
        self.fill(top, Signed)
    }

    pub fn int_abs(&mut self, a: &Int) -> Int {
        if a.words.len() == 1 {
            let word = self.clean(a, Signed).low();
            return Int::new([self.unary(Unary::Abs, word)], a.bits);
        }
        let is_negative = self.int_is_negative(a);
        self.int_negate_if(is_negative, a)
    }

    pub fn int_multiply(&mut self, a: &Int, b: &Int) -> Int {
        if let Some(factor @ 1..) = self.int_constant(b, Unsigned)
            && factor.count_ones() == 1
        {
            return self.int_shift_left_by(a, factor.ilog2());
        }
        let zero = self.constant(0);
        let mut product = self.int(0, a.bits);
        for (row, &factor) in b.words.iter().enumerate() {
            let low: Vec<_> = a.words.iter().map(|&word| self.multiply(word, factor)).collect();
            let high: Vec<_> =
                a.words.iter().map(|&word| self.binary(Binary::MultiplyHigh, word, factor)).collect();
            for (words, shift) in [(low, row), (high, row + 1)] {
                product =
                    self.int_add(&product, &Int::new(std::iter::repeat_n(zero, shift).chain(words), a.bits));
            }
        }
        product
    }

    /// The dword that starts `shift` bits into `low`, and goes on into `high`.
    fn funnel(&mut self, high: Value, low: Value, shift: u32) -> Value {
        if shift == 0 {
            return low;
        }
        if high == self.fill(low, Signed) {
            return self.binary_with(Binary::ShiftRight(Signed), low, shift);
        }
        let low = self.binary_with(Binary::ShiftRight(Unsigned), low, shift);
        let high = self.binary_with(Binary::ShiftLeft, high, 32 - shift);
        self.binary(Binary::Or, high, low)
    }

    /// `bits` bits from bit `start` of `words`, which go on as `fill` above and as zeros below.
    fn window(&mut self, words: &[Value], fill: Value, start: i64, bits: u32) -> Int {
        let zero = self.constant(0);
        let word =
            |index: i64| usize::try_from(index).map_or(zero, |index| *words.get(index).unwrap_or(&fill));
        let shift = start.rem_euclid(32) as u32;
        let pieces = (0..bits).step_by(32).map(|done| {
            let index = start.div_euclid(32) + i64::from(done / 32);
            let needs_next = shift + (bits - done) > 32;
            self.funnel(if needs_next { word(index + 1) } else { zero }, word(index), shift)
        });
        Int::new(pieces, bits)
    }

    /// `bits` bits from bit `start` of `words`.
    pub fn field(&mut self, words: &[Value], start: u32, bits: u32) -> Int {
        let zero = self.constant(0);
        self.window(words, zero, start.into(), bits)
    }

    /// The bits of all `parts`, the first lowest.
    pub fn concatenate(&mut self, parts: &[Int]) -> Int {
        let bits: u32 = parts.iter().map(|part| part.bits).sum();
        let mut whole = self.int(0, bits);
        let mut start = 0;
        for part in parts {
            let wide = self.resize(part, (start % 32 + part.bits).next_multiple_of(32), Unsigned);
            let is_last = start + part.bits == bits;
            let placed = self
                .int_shift_left_by(if is_last && wide.words.len() == 1 { part } else { &wide }, start % 32);
            for (word, piece) in whole.words[start as usize / 32..].iter_mut().zip(placed.words) {
                *word = self.binary(Binary::Or, *word, piece);
            }
            start += part.bits;
        }
        whole
    }

    fn int_shift_left_by(&mut self, a: &Int, count: u32) -> Int {
        let zero = self.constant(0);
        self.window(&a.words, zero, -i64::from(count), a.bits.next_multiple_of(32)).truncated(a.bits)
    }

    /// A count of the whole width or more gives an arbitrary result.
    pub fn int_shift_left(&mut self, a: &Int, count: &Int) -> Int {
        let count = self.shift_count(count);
        if let Some(count) = self.function.constant(count) {
            return self.int_shift_left_by(a, count);
        }
        let zero = self.constant(0);
        let words: Vec<_> = a.words.iter().rev().copied().collect();
        let (left, right) = (Binary::ShiftLeft, Binary::ShiftRight(Unsigned));
        Int::new(self.barrel(words, zero, count, [left, right, left]).into_iter().rev(), a.bits)
    }

    pub fn int_shift_right(&mut self, a: &Int, count: &Int, signedness: Signedness) -> Int {
        let count = self.shift_count(count);
        let clean = self.clean(a, signedness);
        let fill = self.fill(clean.top(), signedness);
        if let Some(count) = self.function.constant(count) {
            return self.window(&clean.words, fill, count.into(), clean.bits).truncated(a.bits);
        }
        let ops = [Binary::ShiftRight(Unsigned), Binary::ShiftLeft, Binary::ShiftRight(signedness)];
        Int::new(self.barrel(clean.words.to_vec(), fill, count, ops), a.bits)
    }

    fn shift_count(&mut self, count: &Int) -> Value {
        let is_constant = self.function.constant(count.low()).is_some();
        if count.bits < 8 || is_constant { self.clean(count, Unsigned).low() } else { count.low() }
    }

    /// A barrel shifter that moves bits towards the front of `words`: first by the count's low 5 bits, and then by whole
    /// words. `forward` shifts a word that way and `back` the other way. `last` is `forward` for the last word.
    fn barrel(
        &mut self,
        words: Vec<Value>,
        fill: Value,
        count: Value,
        [forward, back, last]: [Binary; 3],
    ) -> Vec<Value> {
        let rest = self.unary(Unary::Not, count);
        let shift = |index: usize| match words.get(index + 1) {
            None => self.binary(last, words[index], count),
            // The next word goes back by 32 - count. That takes two steps, as a count of 32 would be taken for 0.
            Some(&next) => {
                let next = self.binary_with(back, next, 1);
                let incoming = self.binary(back, next, rest);
                let own = self.binary(forward, words[index], count);
                self.binary(Binary::Or, own, incoming)
            }
        };
        let mut words: Vec<_> = (0..words.len()).map(shift).collect();
        for step in (0..words.len().next_power_of_two().ilog2()).map(|level| 1 << level) {
            let bit = self.binary_with(Binary::And, count, 32 * step as u32);
            let zero = self.constant(0);
            let moves = self.compare(Condition::Ne, Unsigned, bit, zero);
            for index in 0..words.len() {
                words[index] = self.select(moves, *words.get(index + step).unwrap_or(&fill), words[index]);
            }
        }
        words
    }

    pub fn int_compare(&mut self, condition: Condition, signedness: Signedness, a: &Int, b: &Int) -> Value {
        if let (Some(a), Some(b)) = (self.narrow(a, signedness), self.narrow(b, signedness)) {
            return self.compare(condition, signedness, a, b);
        }
        let (a, b) = (self.clean(a, signedness), self.clean(b, signedness));
        let mut holds = self.compare(condition, Unsigned, a.low(), b.low());
        for index in 1..a.words.len() {
            let signedness = if index == a.words.len() - 1 { signedness } else { Unsigned };
            let here = self.compare(condition, signedness, a.words[index], b.words[index]);
            holds = match condition {
                Condition::Eq => self.binary(Binary::And, holds, here),
                Condition::Ne => self.binary(Binary::Or, holds, here),
                _ => {
                    let tie = self.compare(Condition::Eq, Unsigned, a.words[index], b.words[index]);
                    self.select(tie, holds, here)
                }
            };
        }
        holds
    }

    /// The lesser for `Lt`, the greater for `Gt`.
    pub fn int_extreme(&mut self, condition: Condition, signedness: Signedness, a: &Int, b: &Int) -> Int {
        if let (Some(x), Some(y)) = (self.narrow(a, signedness), self.narrow(b, signedness)) {
            let op =
                if condition == Condition::Lt { Binary::Min(signedness) } else { Binary::Max(signedness) };
            let extreme = Int::new([self.binary(op, x, y)], 32);
            return self.resize(&extreme, a.bits, signedness);
        }
        let takes_first = self.int_compare(condition, signedness, a, b);
        self.int_select(takes_first, a, b)
    }

    /// The quotient and the remainder. Wide operands need a loop, so this may leave the current block.
    pub fn int_divide(&mut self, a: &Int, b: &Int, signedness: Signedness) -> [Int; 2] {
        if let Some(divisor @ 2..) = self.int_constant(b, signedness)
            && divisor.count_ones() == 1
        {
            let is_negative = if signedness.is_signed() { self.int_is_negative(a) } else { self.constant(0) };
            // A shift rounds down, so a negative dividend first gets `divisor - 1` added, to round towards zero.
            let rounding = self.int(divisor - 1, a.bits);
            let count = self.int(divisor.ilog2().into(), 32);
            let rounding =
                self.int_bitwise(Binary::And, &rounding, &Int::new(std::iter::repeat(is_negative), a.bits));
            let biased = self.int_add(a, &rounding);
            let quotient = self.int_shift_right(&biased, &count, signedness);
            let multiple = self.int_shift_left(&quotient, &count);
            return [quotient, self.int_subtract(a, &multiple)];
        }
        // A wide signed quotient need not fit a dword even where its operands do.
        let narrow = if a.words.len() == 1 { signedness } else { Unsigned };
        if let (Some(x), Some(y)) = (self.narrow(a, narrow), self.narrow(b, narrow)) {
            return [Binary::Quotient(narrow), Binary::Remainder(narrow)].map(|op| {
                let result = Int::new([self.binary(op, x, y)], 32);
                self.resize(&result, a.bits, narrow)
            });
        }
        if !signedness.is_signed() {
            return self.long_division(a, b);
        }
        let (a_sign, b_sign) = (self.int_is_negative(a), self.int_is_negative(b));
        let (a, b) = (self.int_negate_if(a_sign, a), self.int_negate_if(b_sign, b));
        let [quotient, remainder] = self.long_division(&a, &b);
        let signs_differ = self.binary(Binary::Xor, a_sign, b_sign);
        [self.int_negate_if(signs_differ, &quotient), self.int_negate_if(a_sign, &remainder)]
    }

    /// Restoring division, a bit at a time: the dividend moves into the remainder, and the quotient follows it in.
    fn long_division(&mut self, a: &Int, b: &Int) -> [Int; 2] {
        let width = a.bits;
        let bits = a.bits.next_multiple_of(32);
        let (a, b) = (self.clean(a, Unsigned), self.resize(b, bits, Unsigned));
        let initial = self.resize(&a, 2 * bits, Unsigned);
        let (before, body, after) = (self.current_block(), self.new_block(), self.new_block());
        self.jump(body);
        self.switch_to(body);
        let state = Int::new(std::iter::repeat_with(|| self.phi()), 2 * bits);
        let left = self.phi();

        let overflows = self.int_is_negative(&state);
        let shifted = self.int_shift_left_by(&state, 1);
        let mut quotient = shifted.truncated(bits);
        let partial = self.field(&shifted.words, bits, bits);
        let reaches = self.int_compare(Condition::Ge, Unsigned, &partial, &b);
        let fits = self.binary(Binary::Or, overflows, reaches);
        let reduced = self.int_subtract(&partial, &b);
        let remainder = self.int_select(fits, &reduced, &partial);
        // `fits` is 0 or -1, so subtracting it sets the quotient's new bit.
        quotient.words[0] = self.subtract(quotient.low(), fits);

        let next = quotient.words.iter().chain(&remainder.words);
        for ((&phi, &first), &next) in state.words.iter().zip(&initial.words).zip(next) {
            self.export(before, phi, first);
            self.export(body, phi, next);
        }
        let (steps, zero) = (self.constant(bits), self.constant(0));
        let fewer = self.binary_with(Binary::Add, left, u32::MAX);
        self.export(before, left, steps);
        self.export(body, left, fewer);
        let goes_on = self.compare(Condition::Ne, Unsigned, fewer, zero);
        self.branch(goes_on, body, after);
        self.switch_to(after);
        [quotient.truncated(width), remainder.truncated(width)]
    }

    pub fn int_leading_zeros(&mut self, a: &Int) -> Value {
        let (clean, zero) = (self.clean(a, Unsigned), self.constant(0));
        let mut count = self.unary(Unary::LeadingZeros, clean.low());
        for &word in &clean.words[1..] {
            let is_empty = self.compare(Condition::Eq, Unsigned, word, zero);
            let further = self.binary_with(Binary::Add, count, 32);
            let here = self.unary(Unary::LeadingZeros, word);
            count = self.select(is_empty, further, here);
        }
        self.binary_with(Binary::Add, count, a.bits.wrapping_sub(clean.bits))
    }

    pub fn int_count_ones(&mut self, a: &Int) -> Value {
        let zero = self.constant(0);
        self.clean(a, Unsigned).words.into_iter().fold(zero, |count, word| {
            let ones = self.unary(Unary::CountOnes, word);
            self.binary(Binary::Add, count, ones)
        })
    }

    pub fn int_reverse_bits(&mut self, a: &Int) -> Int {
        let words: Vec<_> = a.words.iter().rev().map(|&word| self.unary(Unary::ReverseBits, word)).collect();
        self.field(&words, a.bits.next_multiple_of(32) - a.bits, a.bits)
    }
}
