//! Arithmetic, comparisons and conversions, a lane at a time. `None` means that Gen12LP cannot do it.

use cruller_gen::ir::Signedness::{Signed, Unsigned};
use cruller_gen::ir::{self, Binary, Condition, Int, Unary};

use super::lower::{Lowering, Scalars};
use crate::ir::{FloatTest, IntTest, Op, Value};

impl<'c> Lowering<'c, '_> {
    pub(super) fn arithmetic(&mut self, op: Op, value: Value<'c>) -> Result<Option<Scalars>, String> {
        if op == Op::Other {
            return Ok(None);
        }
        let operands: Vec<_> = value.operands().collect();
        self.lanewise(&operands, |this, lane| match (op, lane) {
            (Op::ICmp, [a, b]) => Some(Int::new([this.compare_integers(value.int_test(), a, b)], 1)),
            (Op::FCmp, [a, b]) => {
                let (a, b) = (this.single(a)?, this.single(b)?);
                Some(Int::new([this.compare_floats(value.float_test(), a, b)], 1))
            }
            (Op::And, [a, b]) => Some(this.out.int_bitwise(Binary::And, a, b)),
            (Op::Or, [a, b]) => Some(this.out.int_bitwise(Binary::Or, a, b)),
            (Op::Xor, [a, b]) => Some(this.out.int_bitwise(Binary::Xor, a, b)),
            (_, [a]) => this.unary(op, a, value.ty().bits()).map(|result| this.spread(result)),
            (_, [a, b]) => this.binary(op, a, b).map(|result| this.spread(result)),
            _ => None,
        })
    }

    /// A float in single precision. Halves are computed in that, and rounded after each operation.
    pub(super) fn single(&mut self, float: &Int) -> Option<ir::Value> {
        match float.bits {
            32 => Some(float.low()),
            16 => Some(self.out.unary(Unary::HalfToFloat, float.low())),
            _ => None,
        }
    }

    pub(super) fn rounded_to(&mut self, single: ir::Value, bits: u32) -> Option<Int> {
        match bits {
            32 => Some(Int::new([single], 32)),
            16 => Some(Int::new([self.out.unary(Unary::FloatToHalf, single)], 16)),
            _ => None,
        }
    }

    fn unary(&mut self, op: Op, a: &Int, bits: u32) -> Option<Int> {
        let signedness = if matches!(op, Op::SiToFp | Op::FpToSi) { Signed } else { Unsigned };
        let single = match op {
            // A truth value is held as all ones or all zeros, so it is sign-extended already.
            Op::SExt if a.bits == 1 => return Some(Int::new(std::iter::repeat(a.low()), bits)),
            Op::SExt => return Some(self.out.resize(a, bits, Signed)),
            Op::Trunc | Op::ZExt | Op::PtrToInt | Op::IntToPtr => {
                return Some(self.out.resize(a, bits, Unsigned));
            }
            Op::FpToSi | Op::FpToUi if bits <= 128 => {
                let single = self.single(a)?;
                return Some(self.out.float_to_int(single, bits, signedness));
            }
            Op::SiToFp | Op::UiToFp if a.bits <= 128 => self.out.int_to_float(a, signedness),
            Op::FpExt | Op::FpTrunc => self.single(a)?,
            Op::FNeg if bits == 16 => {
                return Some(Int::new([self.out.binary_with(Binary::Xor, a.low(), 0x8000)], 16));
            }
            Op::FNeg => {
                let single = self.single(a)?;
                self.out.unary(Unary::FNegate, single)
            }
            _ => return None,
        };
        self.rounded_to(single, bits)
    }

    fn binary(&mut self, op: Op, a: &Int, b: &Int) -> Option<Int> {
        let signedness = if matches!(op, Op::SDiv | Op::SRem | Op::AShr) { Signed } else { Unsigned };
        Some(match op {
            Op::Add => self.out.int_add(a, b),
            Op::Sub => self.out.int_subtract(a, b),
            Op::Mul => self.out.int_multiply(a, b),
            Op::Shl => self.out.int_shift_left(a, b),
            Op::LShr | Op::AShr => self.out.int_shift_right(a, b, signedness),
            Op::UDiv | Op::SDiv | Op::URem | Op::SRem => {
                let [quotient, remainder] = self.out.int_divide(a, b, signedness);
                if matches!(op, Op::UDiv | Op::SDiv) { quotient } else { remainder }
            }
            Op::FAdd | Op::FSub | Op::FMul | Op::FDiv => {
                let (x, y) = (self.single(a)?, self.single(b)?);
                let y = if op == Op::FSub { self.out.unary(Unary::FNegate, y) } else { y };
                let result = match op {
                    Op::FMul => self.out.binary(Binary::FMultiply, x, y),
                    Op::FDiv => self.out.divide(x, y),
                    _ => self.out.binary(Binary::FAdd, x, y),
                };
                self.rounded_to(result, a.bits)?
            }
            _ => return None,
        })
    }

    fn compare_integers(&mut self, test: IntTest, a: &Int, b: &Int) -> ir::Value {
        let (condition, signedness) = match test {
            IntTest::EQ => (Condition::Eq, Unsigned),
            IntTest::NE => (Condition::Ne, Unsigned),
            IntTest::UGT => (Condition::Gt, Unsigned),
            IntTest::UGE => (Condition::Ge, Unsigned),
            IntTest::ULT => (Condition::Lt, Unsigned),
            IntTest::ULE => (Condition::Le, Unsigned),
            IntTest::SGT => (Condition::Gt, Signed),
            IntTest::SGE => (Condition::Ge, Signed),
            IntTest::SLT => (Condition::Lt, Signed),
            IntTest::SLE => (Condition::Le, Signed),
        };
        self.out.int_compare(condition, signedness, a, b)
    }

    /// Most unordered tests are the opposite of an ordered one.
    fn compare_floats(&mut self, test: FloatTest, a: ir::Value, b: ir::Value) -> ir::Value {
        use FloatTest::{
            OEQ, OGE, OGT, OLE, OLT, ONE, ORD, PredicateFalse, PredicateTrue, UEQ, UGE, UGT, ULE, ULT, UNE,
            UNO,
        };

        let out = &mut self.out;
        let holds = match test {
            OEQ => out.float_compare(Condition::Eq, a, b),
            UNE => out.float_compare(Condition::Ne, a, b),
            OGT | ULE => out.float_compare(Condition::Gt, a, b),
            OGE | ULT => out.float_compare(Condition::Ge, a, b),
            OLT | UGE => out.float_compare(Condition::Lt, a, b),
            OLE | UGT => out.float_compare(Condition::Le, a, b),
            ONE | UEQ => {
                let [less, greater] =
                    [Condition::Lt, Condition::Gt].map(|condition| out.float_compare(condition, a, b));
                out.binary(Binary::Or, less, greater)
            }
            UNO | ORD => {
                let [first, second] = [a, b].map(|operand| out.is_nan(operand));
                out.binary(Binary::Or, first, second)
            }
            PredicateFalse | PredicateTrue => out.constant(0),
        };
        let is_opposite = matches!(test, ULE | ULT | UGE | UGT | UEQ | ORD | PredicateTrue);
        if is_opposite { out.unary(Unary::Not, holds) } else { holds }
    }
}
