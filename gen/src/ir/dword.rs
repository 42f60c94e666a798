//! Operations on single dwords, simplified as they are built.
//!
//! Legalising makes many operations on zeros and on small numbers: the upper half of an index, say. So the
//! builder folds integer constants and keeps an upper bound on every value. It never folds float arithmetic,
//! because the tiers see different constants and must get the same bits.

use super::{Binary, Builder, Condition, Function, Op, Signedness, Unary, Value};
use crate::kernel::MAX_GROUP_SIZE;

impl Builder {
    /// The most that `op` can give, as an unsigned number.
    pub(super) fn bound(&self, op: Op, operands: &[Value]) -> Option<u32> {
        let max = |index: usize| self.max(operands[index]);
        let count = || self.function.constant(operands[1]).map(|count| count & 31);
        match op {
            Op::Constant(bits) => Some(bits),
            Op::LocalId(_) => Some(MAX_GROUP_SIZE - 1),
            Op::Channel => Some(15),
            Op::Select => Some(max(1).max(max(2))),
            Op::Unary(Unary::LeadingZeros | Unary::CountOnes) => Some(32),
            Op::Unary(Unary::Extend(bytes, Signedness::Unsigned)) => Some((1 << (8 * bytes)) - 1),
            Op::Binary(Binary::Add) => max(0).checked_add(max(1)),
            Op::Binary(Binary::MultiplyShort) => max(0).checked_mul(max(1).min(0xffff)),
            Op::Binary(Binary::And | Binary::Min(Signedness::Unsigned)) => Some(max(0).min(max(1))),
            Op::Binary(Binary::Or | Binary::Xor | Binary::Max(_) | Binary::Min(_)) => {
                u32::MAX.checked_shr((max(0) | max(1)).leading_zeros())
            }
            Op::Binary(Binary::ShiftLeft) => max(0).checked_mul(1 << count()?),
            Op::Binary(Binary::ShiftRight(Signedness::Unsigned)) => Some(max(0) >> count().unwrap_or(0)),
            _ => None,
        }
    }

    pub fn unary(&mut self, op: Unary, a: Value) -> Value {
        if let Some(bits) = self.function.fold(Op::Unary(op), &[a]) {
            return self.constant(bits);
        }
        // If `a` is itself the result of `op`, this is what that was applied to.
        let inner = self.function.as_unary(a, op);
        match op {
            Unary::Not | Unary::Negate | Unary::FNegate if let Some(original) = inner => original,
            Unary::Extend(..) if inner.is_some() => a,
            Unary::Extend(bytes, signedness)
                if self.max(a) >> (8 * bytes - u8::from(signedness.is_signed())) == 0 =>
            {
                a
            }
            _ => self.pure(Op::Unary(op), &[a]),
        }
    }

    pub fn binary_with(&mut self, op: Binary, a: Value, constant: u32) -> Value {
        let constant = self.constant(constant);
        self.binary(op, a, constant)
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        use Binary::{
            Add, And, FAdd, FMultiply, Max, Min, MultiplyHigh, MultiplyShort, Or, ShiftLeft, ShiftRight, Xor,
        };
        use Signedness::{Signed, Unsigned};

        let commutes = matches!(op, Add | And | Or | Xor | Min(_) | Max(_) | MultiplyHigh | FAdd | FMultiply);
        // One order for commutative operands lets value numbering match them, and puts a constant on the right.
        let rank = |value| (self.function.constant(value).is_some(), value);
        let (a, b) = if commutes && rank(a) > rank(b) { (b, a) } else { (a, b) };
        if let Some(bits) = self.function.fold(Op::Binary(op), &[a, b]) {
            return self.constant(bits);
        }
        let (left, right) = (self.function.constant(a), self.function.constant(b));
        match (op, right) {
            (Add | Or | Xor | ShiftLeft | ShiftRight(_), Some(0)) | (MultiplyShort, Some(1)) => a,
            (And | MultiplyShort, Some(0)) | (Or, Some(u32::MAX)) => b,
            (ShiftLeft | ShiftRight(_) | MultiplyShort, _) if left == Some(0) => a,
            (And | Or, _) if a == b => a,
            (Xor, Some(u32::MAX)) => self.unary(Unary::Not, a),
            (And, Some(mask)) if mask & mask.wrapping_add(1) == 0 && self.max(a) <= mask => a,
            (And, Some(0xff)) => self.unary(Unary::Extend(1, Unsigned), a),
            (And, Some(0xffff)) => self.unary(Unary::Extend(2, Unsigned), a),
            (MultiplyHigh, _) if self.max(a).checked_mul(self.max(b)).is_some() => self.constant(0),
            (ShiftRight(Signed), _) if self.max(a) >> 31 == 0 => self.binary(ShiftRight(Unsigned), a, b),
            (ShiftRight(Unsigned), Some(count)) if self.max(a) >> (count & 31) == 0 => self.constant(0),
            (Add, Some(outer)) if let Some((a, inner)) = self.function.as_binary_with_constant(a, Add) => {
                self.binary_with(Add, a, inner.wrapping_add(outer))
            }
            (ShiftRight(Signed), Some(outer @ ..32))
                if let Some((a, inner @ ..32)) = self.function.as_binary_with_constant(a, op) =>
            {
                self.binary_with(op, a, (inner + outer).min(31))
            }
            _ => self.pure(Op::Binary(op), &[a, b]),
        }
    }

    pub fn subtract(&mut self, a: Value, b: Value) -> Value {
        let negated = self.unary(Unary::Negate, b);
        self.binary(Binary::Add, a, negated)
    }

    /// The low dword of the product.
    pub fn multiply(&mut self, a: Value, b: Value) -> Value {
        for (a, b) in [(a, b), (b, a)] {
            match self.function.constant(b) {
                Some(factor) if factor.is_power_of_two() => {
                    return self.binary_with(Binary::ShiftLeft, a, factor.ilog2());
                }
                Some(factor @ 0xffff_0001..) => {
                    let product = self.binary_with(Binary::MultiplyShort, a, factor.wrapping_neg());
                    return self.unary(Unary::Negate, product);
                }
                Some(..=0xffff) => return self.binary(Binary::MultiplyShort, a, b),
                _ => {}
            }
        }
        if let Some((a, b)) = [(a, b), (b, a)].into_iter().find(|&(_, b)| self.max(b) <= 0xffff) {
            return self.binary(Binary::MultiplyShort, a, b);
        }
        // If a factor is invariant, it becomes `a`, whose shift is then done once for the whole thread.
        let (a, b) = if self.is_invariant(b) { (b, a) } else { (a, b) };
        // a * b = a * low(b) + (a << 16) * high(b), as the multiplier takes only 16 bits of its second operand.
        let raised = self.binary_with(Binary::ShiftLeft, a, 16);
        let upper = self.binary_with(Binary::ShiftRight(Signedness::Unsigned), b, 16);
        let low = self.binary(Binary::MultiplyShort, a, b);
        let high = self.binary(Binary::MultiplyShort, raised, upper);
        self.binary(Binary::Add, low, high)
    }

    pub fn compare(&mut self, condition: Condition, signedness: Signedness, a: Value, b: Value) -> Value {
        let (left, right) = (self.function.constant(a), self.function.constant(b));
        if left.is_some() && right.is_none() {
            return self.compare(condition.swapped(), signedness, b, a);
        }
        let is_unsigned = !signedness.is_signed() || self.max(a) | self.max(b) < 1 << 31;
        let order = match (left, right) {
            _ if a == b => Some(std::cmp::Ordering::Equal),
            (Some(left), Some(right)) if is_unsigned => Some(left.cmp(&right)),
            (Some(left), Some(right)) => Some((left as i32).cmp(&(right as i32))),
            (_, Some(right)) if is_unsigned && self.max(a) < right => Some(std::cmp::Ordering::Less),
            (_, Some(0)) if is_unsigned && matches!(condition, Condition::Lt | Condition::Ge) => {
                // Nothing unsigned is below zero, and these two conditions take `Equal` as they take `Greater`.
                Some(std::cmp::Ordering::Greater)
            }
            _ => None,
        };
        let Some(order) = order else { return self.pure(Op::Compare(condition, signedness), &[a, b]) };
        let holds = match condition {
            Condition::Eq => order.is_eq(),
            Condition::Ne => order.is_ne(),
            Condition::Gt => order.is_gt(),
            Condition::Ge => order.is_ge(),
            Condition::Lt => order.is_lt(),
            Condition::Le => order.is_le(),
        };
        self.constant(u32::from(holds).wrapping_neg())
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        let constant = |value| self.function.constant(value);
        match (constant(condition), constant(a), constant(b)) {
            (Some(0), ..) => b,
            (Some(_), ..) => a,
            _ if a == b => a,
            (_, _, Some(0)) if self.is_truth(a) => self.binary(Binary::And, condition, a),
            (_, Some(u32::MAX), _) if self.is_truth(b) => self.binary(Binary::Or, condition, b),
            _ if let Some(op) = self.as_float_limit(condition, a, b) => self.pure(Op::Binary(op), &[a, b]),
            _ => self.pure(Op::Select, &[condition, a, b]),
        }
    }

    /// Whether `value` is known to be 0 or all ones.
    fn is_truth(&self, value: Value) -> bool {
        matches!(self.function[value].op, Op::Compare(..) | Op::FCompare(_) | Op::Constant(0 | u32::MAX))
    }
}

impl Function {
    /// The result of `op`, if its operands are constants and it is one that is folded.
    pub(super) fn fold(&self, op: Op, operands: &[Value]) -> Option<u32> {
        let constant = |index: usize| self.constant(operands[index]);
        match op {
            Op::Unary(op) => fold_unary(op, constant(0)?),
            Op::Binary(op) => fold_binary(op, constant(0)?, constant(1)?),
            _ => None,
        }
    }
}

fn fold_unary(op: Unary, a: u32) -> Option<u32> {
    Some(match op {
        Unary::Not => !a,
        Unary::Negate => a.wrapping_neg(),
        Unary::FNegate => a ^ 1 << 31,
        Unary::FAbs => a & !(1 << 31),
        Unary::Extend(bytes, signedness) => {
            let unused = 32 - 8 * u32::from(bytes);
            signedness.shift_right(a << unused, unused)
        }
        _ => return None,
    })
}

fn fold_binary(op: Binary, a: u32, b: u32) -> Option<u32> {
    Some(match op {
        Binary::Add => a.wrapping_add(b),
        Binary::MultiplyShort => a.wrapping_mul(b & 0xffff),
        Binary::MultiplyHigh => ((u64::from(a) * u64::from(b)) >> 32) as u32,
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::ShiftLeft => a << (b & 31),
        Binary::ShiftRight(signedness) => signedness.shift_right(a, b & 31),
        _ => return None,
    })
}
