//! The calls that are left once everything is inlined: the stdlib's hooks, and LLVM's intrinsics.

use cruller_gen::ir::Signedness::{Signed, Unsigned};
use cruller_gen::ir::{self, Binary, Condition, Int, LaunchValue, Signedness, Space, Unary};

use super::lower::{Lowering, Scalars};
use super::seal::Sealed;
use crate::ir::Value;
use crate::kernel::{Hook, LOCAL_MEM_FENCE, Query};

impl<'c> Lowering<'c, '_> {
    pub(super) fn call(&mut self, call: Value<'c>) -> Result<Option<Scalars>, String> {
        if let Some(hook) = Hook::of(call) {
            return self.hook(hook, call);
        }
        let arguments = call.arguments();
        if let Some(sealed) = Sealed::of(call) {
            return self.lanewise(&arguments, |this, lane| {
                let result = match sealed {
                    Sealed::Divide => this.out.divide(lane[0].low(), lane[1].low()),
                    Sealed::Sqrt => this.out.unary(Unary::Sqrt, lane[0].low()),
                    Sealed::ReciprocalSqrt => this.out.unary(Unary::ReciprocalSqrt, lane[0].low()),
                };
                Some(Int::new([result], 32))
            });
        }
        let Some(name) = call.intrinsic() else { return Ok(None) };
        match name {
            "assume"
            | "experimental.noalias.scope.decl"
            | "lifetime.start"
            | "lifetime.end"
            | "prefetch"
            | "sideeffect"
            | "donothing" => Ok(Some(Scalars::new())),
            "expect" | "expect.with.probability" | "arithmetic.fence" => self.scalars(arguments[0]).map(Some),
            "memcpy" | "memmove" | "memset" => self.copy_bytes(call, name == "memset"),
            "is.fpclass" => {
                let classes = arguments[1].as_int().unwrap_or(0);
                self.lanewise(&arguments[..1], |this, lane| this.is_in_class(&lane[0], classes))
            }
            _ if let Some(operation) = name.strip_suffix(".with.overflow") => {
                self.with_overflow(operation, &arguments)
            }
            _ if let Some(operation) = name.strip_prefix("vector.reduce.") => self.reduce(operation, call),
            _ if arguments.is_empty() || !call.ty().scalar().is_scalar() => Ok(None),
            _ if call.ty().scalar().is_float() => {
                self.lanewise(&arguments, |this, lane| this.float_intrinsic(name, lane))
            }
            _ => self.lanewise(&arguments, |this, lane| {
                this.integer_intrinsic(name, lane, call.ty().bits()).map(|result| this.spread(result))
            }),
        }
    }

    /// The wrapped result of each lane, followed by each lane's overflow flag.
    fn with_overflow(&mut self, operation: &str, arguments: &[Value<'c>]) -> Result<Option<Scalars>, String> {
        let wrapped = self.lanewise(arguments, |this, lane| {
            Some(this.exactly(operation, lane)?.0.truncated(lane[0].bits))
        })?;
        let overflows = self.lanewise(arguments, |this, lane| {
            let (exact, signedness) = this.exactly(operation, lane)?;
            let wrapped = this.out.resize(&exact.truncated(lane[0].bits), exact.bits, signedness);
            Some(Int::new([this.out.int_compare(Condition::Ne, signedness, &exact, &wrapped)], 1))
        })?;
        Ok(wrapped.zip(overflows).map(|(wrapped, overflows)| wrapped.into_iter().chain(overflows).collect()))
    }

    fn reduce(&mut self, operation: &str, call: Value<'c>) -> Result<Option<Scalars>, String> {
        let mut lanes = self.scalars(call.operand(0))?.into_iter();
        let Some(first) = lanes.next().filter(|_| call.ty().is_integer()) else { return Ok(None) };
        let total = lanes.try_fold(first, |total, lane| self.combine(operation, total, lane));
        Ok(total.map(|total| [self.spread(total)].into()))
    }

    fn hook(&mut self, hook: Hook, call: Value<'c>) -> Result<Option<Scalars>, String> {
        let words = match hook {
            Hook::Range(query, axis) => {
                let outer = self.out.enter_entry();
                let words = [self.range_query(query, axis), self.out.constant(0)];
                self.out.resume(outer);
                words.into()
            }
            Hook::WorkDim => vec![self.out.implicit(LaunchValue::Dimensions, 0)],
            Hook::LocalArgumentBytes => vec![self.out.local_argument_bytes()],
            Hook::PrintfBuffer => {
                [0, 1].map(|half| self.out.implicit(LaunchValue::PrintfBuffer, half)).into()
            }
            Hook::ImageData => self.image_descriptor(call.operand(0))?.words[..2].into(),
            Hook::ImageWord => {
                let Some(index @ 0..8) = call.operand(1).as_int() else { return Ok(None) };
                vec![self.image_descriptor(call.operand(0))?.words[2 + index as usize]]
            }
            Hook::Barrier => {
                let flags = call.operand(0).as_int().unwrap_or(-1);
                for (space, mask) in [(Space::Local, LOCAL_MEM_FENCE), (Space::Global, !LOCAL_MEM_FENCE)] {
                    if flags & mask != 0 {
                        self.out.fence(space);
                    }
                }
                self.out.barrier();
                return Ok(Some(Scalars::new()));
            }
            _ => return Ok(None),
        };
        Ok(Some([Int::new(words, call.ty().bits())].into()))
    }

    /// Ids and sizes have 32 bits: the dispatcher refuses a larger range.
    fn range_query(&mut self, query: Query, axis: usize) -> ir::Value {
        match query {
            Query::LocalId => self.out.local_id(axis),
            Query::GroupId => self.out.group_id(axis),
            Query::LocalSize => match self.facts.local_size {
                Some(size) => self.out.constant(size[axis]),
                None => self.out.implicit(LaunchValue::LocalSize, axis),
            },
            Query::GlobalSize => self.out.implicit(LaunchValue::GlobalSize, axis),
            Query::NumGroups => self.out.implicit(LaunchValue::GroupCount, axis),
            Query::GlobalOffset if self.facts.zero_offset => self.out.constant(0),
            Query::GlobalOffset => self.out.implicit(LaunchValue::GlobalOffset, axis),
            Query::GlobalId => {
                let [group, size, offset, local] =
                    [Query::GroupId, Query::LocalSize, Query::GlobalOffset, Query::LocalId]
                        .map(|query| self.range_query(query, axis));
                let first = self.out.multiply(group, size);
                let first = self.out.binary(Binary::Add, first, offset);
                let id = self.out.binary(Binary::Add, first, local);
                if let Some(size) = self.facts.global_size[axis].filter(|_| self.facts.zero_offset) {
                    self.out.assume_at_most(id, u32::try_from(size - 1).unwrap_or(u32::MAX));
                }
                id
            }
        }
    }

    /// `sadd`, `umul` and the like, in enough bits that nothing is lost.
    fn exactly(&mut self, operation: &str, operands: &[Int]) -> Option<(Int, Signedness)> {
        let signedness = if operation.starts_with('s') { Signed } else { Unsigned };
        let [a, b] =
            [0, 1].map(|index| self.out.resize(&operands[index], 2 * operands[0].bits.max(16), signedness));
        Some((self.combine(&operation[1..], a, b)?, signedness))
    }

    /// An operation on two integers, by the name that it has in intrinsics.
    fn combine(&mut self, operation: &str, a: Int, b: Int) -> Option<Int> {
        let signedness = if operation.starts_with('s') { Signed } else { Unsigned };
        Some(match operation {
            "add" => self.out.int_add(&a, &b),
            "sub" => self.out.int_subtract(&a, &b),
            "mul" => self.out.int_multiply(&a, &b),
            "and" => self.out.int_bitwise(Binary::And, &a, &b),
            "or" => self.out.int_bitwise(Binary::Or, &a, &b),
            "xor" => self.out.int_bitwise(Binary::Xor, &a, &b),
            "smin" | "umin" => self.out.int_extreme(Condition::Lt, signedness, &a, &b),
            "smax" | "umax" => self.out.int_extreme(Condition::Gt, signedness, &a, &b),
            _ => return None,
        })
    }

    fn integer_intrinsic(&mut self, name: &str, operands: &[Int], bits: u32) -> Option<Int> {
        let a = &operands[0];
        let out = &mut self.out;
        let signedness = if name.starts_with('s') { Signed } else { Unsigned };
        let count = match name {
            "abs" => return Some(out.int_abs(a)),
            "smin" | "umin" | "smax" | "umax" => return self.combine(name, a.clone(), operands[1].clone()),
            "bitreverse" => return Some(out.int_reverse_bits(a)),
            "bswap" => {
                let bytes: Vec<_> =
                    (0..bits / 8).rev().map(|byte| out.field(&a.words, 8 * byte, 8)).collect();
                return Some(out.concatenate(&bytes));
            }
            "fshl" | "fshr" => {
                let both = out.concatenate(&[operands[1].clone(), a.clone()]);
                let width = out.int(bits.into(), bits);
                let [_, count] = out.int_divide(&operands[2], &width, Unsigned);
                if name == "fshr" {
                    return Some(out.int_shift_right(&both, &count, Unsigned).truncated(bits));
                }
                let shifted = out.int_shift_left(&both, &count);
                return Some(out.field(&shifted.words, bits, bits));
            }
            "scmp" | "ucmp" => {
                let [less, greater] = [Condition::Lt, Condition::Gt]
                    .map(|condition| out.int_compare(condition, signedness, a, &operands[1]));
                let order = Int::new([out.subtract(less, greater)], 32);
                return Some(out.resize(&order, bits, Signed));
            }
            "ctpop" => out.int_count_ones(a),
            "ctlz" => out.int_leading_zeros(a),
            "cttz" => {
                let reversed = out.int_reverse_bits(a);
                out.int_leading_zeros(&reversed)
            }
            _ => return self.saturating(name.strip_suffix(".sat")?, operands, bits),
        };
        Some(self.out.resize(&Int::new([count], 32), bits, Unsigned))
    }

    fn saturating(&mut self, operation: &str, operands: &[Int], bits: u32) -> Option<Int> {
        if bits >= 127 || operands.len() != 2 {
            return None;
        }
        let (mut exact, signedness) = self.exactly(operation, operands)?;
        let end = 1i128 << (bits - u32::from(signedness == Signed));
        let least = if signedness == Signed { -end } else { 0 };
        for (condition, limit) in [(Condition::Lt, end - 1), (Condition::Gt, least)] {
            let limit = self.out.int(limit, exact.bits);
            exact = self.out.int_extreme(condition, Signed, &exact, &limit);
        }
        Some(exact.truncated(bits))
    }

    fn float_intrinsic(&mut self, name: &str, operands: &[Int]) -> Option<Int> {
        if operands[0].bits == 16 && matches!(name, "fabs" | "copysign") {
            // LLVM makes these of bit operations, so a NaN must keep its payload.
            let size = self.out.binary_with(Binary::And, operands[0].low(), 0x7fff);
            let Some(signed) = operands.get(1) else { return Some(Int::new([size], 16)) };
            let sign = self.out.binary_with(Binary::And, signed.low(), 0x8000);
            return Some(Int::new([self.out.binary(Binary::Or, size, sign)], 16));
        }
        let singles = operands.iter().map(|operand| self.single(operand)).collect::<Option<Vec<_>>>()?;
        let out = &mut self.out;
        let result = match (name, &singles[..]) {
            ("fabs", &[a]) => out.unary(Unary::FAbs, a),
            ("floor", &[a]) => out.unary(Unary::Floor, a),
            ("ceil", &[a]) => out.unary(Unary::Ceil, a),
            ("trunc", &[a]) => out.unary(Unary::Truncate, a),
            ("rint" | "nearbyint" | "roundeven", &[a]) => out.unary(Unary::RoundEven, a),
            ("canonicalize", &[a]) => a,
            ("fma", &[a, b, c]) => out.fma(a, b, c),
            ("copysign", &[a, b]) => {
                let size = out.unary(Unary::FAbs, a);
                let sign = out.binary_with(Binary::And, b, 1 << 31);
                out.binary(Binary::Or, size, sign)
            }
            // LLVM only makes these where the sign of a zero cannot matter.
            ("minnum" | "minimumnum", &[a, b]) => out.binary(Binary::FMin, a, b),
            ("maxnum" | "maximumnum", &[a, b]) => out.binary(Binary::FMax, a, b),
            _ => return None,
        };
        self.rounded_to(result, operands[0].bits)
    }

    /// `classes` has a bit each for signalling and quiet NaNs, and then for the classes from -inf up to +inf.
    fn is_in_class(&mut self, float: &Int, classes: i64) -> Option<Int> {
        let (infinity, normal, sign): (u32, u32, u32) = match float.bits {
            32 => (0x7f80_0000, 0x0080_0000, 1 << 31),
            16 => (0x7c00, 0x0400, 1 << 15),
            _ => return None,
        };
        let quiet = infinity + normal / 2;
        // Where each class starts, in the order of the bits, with its bit in `classes` if positive and if negative.
        let starts =
            [(0, 6, 5), (1, 7, 4), (normal, 8, 3), (infinity, 9, 2), (infinity + 1, 0, 0), (quiet, 1, 1)];
        let positive = starts.map(|(start, bit, _)| (start, classes >> bit & 1 != 0));
        let negative = starts.map(|(start, _, bit)| (sign + start, classes >> bit & 1 != 0));
        let ignores_sign = positive.map(|(_, is_in)| is_in) == negative.map(|(_, is_in)| is_in);
        let bits = self.out.binary_with(
            Binary::And,
            float.low(),
            if ignores_sign { sign - 1 } else { sign | (sign - 1) },
        );

        // Each border between a class that is in and one that is out flips the answer.
        let mut answer = self.out.constant(0);
        let mut was_in = false;
        for (start, is_in) in positive.into_iter().chain(negative) {
            if std::mem::replace(&mut was_in, is_in) != is_in {
                let start = self.out.constant(start);
                let is_past = self.out.compare(Condition::Ge, Unsigned, bits, start);
                answer = self.out.binary(Binary::Xor, answer, is_past);
            }
        }
        Some(Int::new([answer], 1))
    }
}
