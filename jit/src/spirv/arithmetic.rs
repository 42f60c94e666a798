//! Arithmetic, bits, logic and comparisons.

use rspirv::spirv::Op;

use super::builtins::{BuiltinArg, Sign};
use super::instruction::Instruction;
use super::{MaybeValue, Reader, Result};
use crate::ir::{self, FloatTest, IntTest, Value};

/// What OpenCL allows a division of singles, unless an option asks for more.
const DIVISION_ULP: f64 = 2.5;

/// The instructions that are one of LLVM's, on two operands of one type.
enum Simple {
    Integers(ir::Op),
    Floats(ir::Op),
    IntTest(IntTest),
    FloatTest(FloatTest),
}

fn simple(op: Op) -> Option<Simple> {
    Some(match op {
        Op::IAdd => Simple::Integers(ir::Op::Add),
        Op::ISub => Simple::Integers(ir::Op::Sub),
        Op::IMul => Simple::Integers(ir::Op::Mul),
        Op::UDiv => Simple::Integers(ir::Op::UDiv),
        Op::SDiv => Simple::Integers(ir::Op::SDiv),
        Op::UMod => Simple::Integers(ir::Op::URem),
        Op::SRem => Simple::Integers(ir::Op::SRem),
        Op::BitwiseAnd | Op::LogicalAnd => Simple::Integers(ir::Op::And),
        Op::BitwiseOr | Op::LogicalOr => Simple::Integers(ir::Op::Or),
        Op::BitwiseXor => Simple::Integers(ir::Op::Xor),
        Op::FAdd => Simple::Floats(ir::Op::FAdd),
        Op::FSub => Simple::Floats(ir::Op::FSub),
        Op::FMul => Simple::Floats(ir::Op::FMul),
        Op::FDiv => Simple::Floats(ir::Op::FDiv),
        Op::IEqual | Op::LogicalEqual => Simple::IntTest(IntTest::EQ),
        Op::INotEqual | Op::LogicalNotEqual => Simple::IntTest(IntTest::NE),
        Op::UGreaterThan => Simple::IntTest(IntTest::UGT),
        Op::SGreaterThan => Simple::IntTest(IntTest::SGT),
        Op::UGreaterThanEqual => Simple::IntTest(IntTest::UGE),
        Op::SGreaterThanEqual => Simple::IntTest(IntTest::SGE),
        Op::ULessThan => Simple::IntTest(IntTest::ULT),
        Op::SLessThan => Simple::IntTest(IntTest::SLT),
        Op::ULessThanEqual => Simple::IntTest(IntTest::ULE),
        Op::SLessThanEqual => Simple::IntTest(IntTest::SLE),
        Op::FOrdEqual => Simple::FloatTest(FloatTest::OEQ),
        Op::FUnordEqual => Simple::FloatTest(FloatTest::UEQ),
        Op::FOrdNotEqual | Op::LessOrGreater => Simple::FloatTest(FloatTest::ONE),
        Op::FUnordNotEqual => Simple::FloatTest(FloatTest::UNE),
        Op::FOrdLessThan => Simple::FloatTest(FloatTest::OLT),
        Op::FUnordLessThan => Simple::FloatTest(FloatTest::ULT),
        Op::FOrdGreaterThan => Simple::FloatTest(FloatTest::OGT),
        Op::FUnordGreaterThan => Simple::FloatTest(FloatTest::UGT),
        Op::FOrdLessThanEqual => Simple::FloatTest(FloatTest::OLE),
        Op::FUnordLessThanEqual => Simple::FloatTest(FloatTest::ULE),
        Op::FOrdGreaterThanEqual => Simple::FloatTest(FloatTest::OGE),
        Op::FUnordGreaterThanEqual => Simple::FloatTest(FloatTest::UGE),
        Op::Ordered => Simple::FloatTest(FloatTest::ORD),
        Op::Unordered => Simple::FloatTest(FloatTest::UNO),
        _ => return None,
    })
}

impl<'m, 'c> Reader<'m, 'c> {
    pub(super) fn arithmetic(&mut self, it: &Instruction<'m>) -> MaybeValue<'c> {
        Ok(Some(match it.op {
            op if let Some(simple) = simple(op) => self.simple(it, simple)?,
            Op::SNegate => self.integers(it, 0).map(|value| self.build.sub(value.ty().zero(), value))?,
            Op::FNegate => self.floats(it, 0).map(|value| self.build.negate_float(value))?,
            Op::Not | Op::LogicalNot => self.integers(it, 0).map(|value| self.build.not(value))?,
            Op::ShiftLeftLogical => self.shift(it, ir::Op::Shl)?,
            Op::ShiftRightLogical => self.shift(it, ir::Op::LShr)?,
            Op::ShiftRightArithmetic => self.shift(it, ir::Op::AShr)?,
            Op::SMod => self.integer_modulo(it)?,
            Op::FRem => self.two_floats(it).and_then(|[left, right]| self.float_remainder(left, right))?,
            Op::FMod => self.float_modulo(it)?,
            Op::VectorTimesScalar => {
                let vector = self.floats(it, 0)?;
                let scalar = self.operand_of(it, 1, vector.ty().scalar())?;
                let lanes = vector.ty().lanes().ok_or("its first operand is no vector")?;
                self.build.binary(ir::Op::FMul, vector, self.build.splat(scalar, lanes))
            }
            Op::Dot => {
                self.two_floats(it).and_then(|vectors| self.call("dot", &vectors.map(BuiltinArg::signed)))?
            }
            Op::IsNan => self.classify(it, "isnan")?,
            Op::IsInf => self.classify(it, "isinf")?,
            Op::IsFinite => self.classify(it, "isfinite")?,
            Op::IsNormal => self.classify(it, "isnormal")?,
            Op::SignBitSet => self.classify(it, "signbit")?,
            Op::IAddCarry | Op::ISubBorrow | Op::UMulExtended | Op::SMulExtended => {
                self.with_high_part(it)?
            }
            Op::BitCount => {
                let bits = BuiltinArg::unsigned(self.integers(it, 0)?);
                self.as_stated_integer(it, self.call("popcount", &[bits])?)?
            }
            Op::BitReverse => {
                self.integers(it, 0).map(|bits| self.build.intrinsic("bitreverse", bits.ty(), &[bits]))?
            }
            Op::BitFieldInsert => self.bit_field(it, "bitfield_insert", 2, Sign::Unsigned)?,
            Op::BitFieldSExtract => self.bit_field(it, "bitfield_extract_signed", 1, Sign::Signed)?,
            Op::BitFieldUExtract => self.bit_field(it, "bitfield_extract_unsigned", 1, Sign::Unsigned)?,
            Op::SDot | Op::SDotAccSat => self.integer_dot(it, [Sign::Signed; 2])?,
            Op::UDot | Op::UDotAccSat => self.integer_dot(it, [Sign::Unsigned; 2])?,
            Op::SUDot | Op::SUDotAccSat => self.integer_dot(it, [Sign::Signed, Sign::Unsigned])?,
            _ => return Ok(None),
        }))
    }

    fn two_integers(&mut self, it: &Instruction<'m>) -> Result<[Value<'c>; 2]> {
        let left = self.integers(it, 0)?;
        Ok([left, self.operand_of(it, 1, left.ty())?])
    }

    fn two_floats(&mut self, it: &Instruction<'m>) -> Result<[Value<'c>; 2]> {
        let left = self.floats(it, 0)?;
        Ok([left, self.operand_of(it, 1, left.ty())?])
    }

    /// Resizes `value` to the instruction's result type, which may be an integer of any width.
    pub(super) fn as_stated_integer(&self, it: &Instruction<'m>, value: Value<'c>) -> Result<Value<'c>> {
        let ty = self.result_type(it)?.scalar();
        check!(ty.is_integer(), "its result is not of integers");
        Ok(self.build.resize(value, ty.bits(), false))
    }

    fn simple(&mut self, it: &Instruction<'m>, simple: Simple) -> Result<Value<'c>> {
        let [left, right] = match simple {
            Simple::Integers(_) | Simple::IntTest(_) => self.two_integers(it)?,
            Simple::Floats(_) | Simple::FloatTest(_) => self.two_floats(it)?,
        };
        let result = match simple {
            Simple::Integers(op) | Simple::Floats(op) => self.build.binary(op, left, right),
            Simple::IntTest(test) => self.build.compare(test, left, right),
            Simple::FloatTest(test) => self.build.compare_floats(test, left, right),
        };
        let single = self.build.float_type();
        if result.op() == ir::Op::FDiv
            && result.ty().scalar() == single
            && !self.input.options.exact_division()
        {
            result.set_metadata("fpmath", &[single.float(DIVISION_ULP)]);
        }
        Ok(result)
    }

    /// SPIR-V leaves a shift by too much open. It wraps as in OpenCL C, so that the tiers agree.
    fn shift(&mut self, it: &Instruction<'m>, op: ir::Op) -> Result<Value<'c>> {
        let value = self.integers(it, 0)?;
        let (ty, bits) = (value.ty(), value.ty().bits());
        let by = self.operand_that(it, 1, "a count for each lane", |by| {
            by.scalar().is_integer() && by.lanes() == ty.lanes()
        })?;
        let wrapped = self.build.and(self.build.resize(by, bits, false), ty.int(i64::from(bits) - 1));
        Ok(self.build.binary(op, value, wrapped))
    }

    /// The remainder that has the sign of the divisor.
    fn integer_modulo(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let [left, right] = self.two_integers(it)?;
        let build = &self.build;
        let rest = build.binary(ir::Op::SRem, left, right);
        let signs_differ =
            build.compare(IntTest::SLT, build.binary(ir::Op::Xor, rest, right), rest.ty().zero());
        Ok(build.select(build.and(signs_differ, self.is_not_zero(rest)), build.add(rest, right), rest))
    }

    fn float_modulo(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let [left, right] = self.two_floats(it)?;
        let build = &self.build;
        let rest = self.float_remainder(left, right)?;
        let zero = left.ty().zero();
        let [rest_is_negative, right_is_negative] =
            [rest, right].map(|each| build.compare_floats(FloatTest::OLT, each, zero));
        let signs_differ = build.binary(ir::Op::Xor, rest_is_negative, right_is_negative);
        let is_off = build.and(signs_differ, build.compare_floats(FloatTest::ONE, rest, zero));
        Ok(build.select(is_off, build.binary(ir::Op::FAdd, rest, right), rest))
    }

    /// Folds the remainder of constants, which a specialisation constant needs. A remainder is exact, so the host's `double`
    /// serves for every type.
    fn float_remainder(&self, left: Value<'c>, right: Value<'c>) -> Result<Value<'c>> {
        let fold = |(left, right): (Value<'c>, Value<'c>)| {
            Some(left.ty().float(left.as_float()? % right.as_float()?))
        };
        let folded = (left.is_constant() && right.is_constant()).then(|| {
            self.lanes(left).into_iter().zip(self.lanes(right)).map(fold).collect::<Option<Vec<_>>>()
        });
        match folded.flatten() {
            Some(lanes) => Ok(self.join_lanes(&lanes)),
            None => self.call("fmod", &[left, right].map(BuiltinArg::signed)),
        }
    }

    fn classify(&mut self, it: &Instruction<'m>, name: &str) -> Result<Value<'c>> {
        let value = self.floats(it, 0)?;
        self.test(name, &[BuiltinArg::signed(value)])
    }

    /// Gives a struct of the low part and the high part.
    fn with_high_part(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let [left, right] = self.two_integers(it)?;
        let build = &self.build;
        let ty = left.ty();
        let is_less = |left, right| build.resize(build.compare(IntTest::ULT, left, right), ty.bits(), false);
        let parts = match it.op {
            Op::IAddCarry => [build.add(left, right), is_less(build.not(left), right)],
            Op::ISubBorrow => [build.sub(left, right), is_less(left, right)],
            Op::UMulExtended => {
                [build.mul(left, right), self.call("mul_hi", &[left, right].map(BuiltinArg::unsigned))?]
            }
            _ => [build.mul(left, right), self.call("mul_hi", &[left, right].map(BuiltinArg::signed))?],
        };
        Ok(build.build_aggregate(ty.structure(&[ty, ty]), parts))
    }

    /// The field's offset and width follow the `values`.
    fn bit_field(
        &mut self,
        it: &Instruction<'m>,
        name: &str,
        values: usize,
        sign: Sign,
    ) -> Result<Value<'c>> {
        let mut arguments = Vec::new();
        for index in 0..values {
            arguments.push(BuiltinArg::new(self.integers(it, index)?, sign));
        }
        for index in values..values + 2 {
            arguments.push(BuiltinArg::unsigned(self.count(it, index, 32)?));
        }
        self.call(name, &arguments)
    }

    fn integer_dot(&mut self, it: &Instruction<'m>, signs: [Sign; 2]) -> Result<Value<'c>> {
        let operands = self.two_integers(it)?;
        // Four bytes that are packed in an integer are the same bits as their vector.
        let bytes = self.build.int_type(8).vector(4);
        let unpack = |value: Value<'c>| match value.ty().kind() {
            ir::TypeKind::Integer(32) => self.build.reinterpret(value, bytes),
            _ => value,
        };
        let [left, right] = operands.map(unpack);
        let mut arguments = vec![BuiltinArg::new(left, signs[0]), BuiltinArg::new(right, signs[1])];
        if matches!(it.op, Op::SDot | Op::UDot | Op::SUDot) {
            return self.call("dot", &arguments);
        }
        arguments.push(BuiltinArg::new(self.integers(it, 2)?, signs[0]));
        self.call("dot_acc_sat", &arguments)
    }
}
