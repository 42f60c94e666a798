//! Arithmetic, comparisons and the condition flag.

use super::Selector;
use super::operands::dword_type;
use crate::ir::Signedness::{Signed, Unsigned};
use crate::ir::{self, Binary, Condition, Unary, Value};
use crate::machine::{Instruction, Math, Op, Opcode, Operand, OperandKind, Predicate, RegKind, Type};

impl Selector<'_> {
    pub(super) fn unary(&mut self, value: Value, op: Unary, a: Value) {
        let (bits, float) = (self.plain(a), self.float(a));
        let sign = |mask| Operand::immediate(mask, Type::Ud);
        let (opcode, ty, source) = match op {
            Unary::Not => (Opcode::Not, Type::Ud, bits),
            Unary::Negate => (Opcode::Mov, Type::D, Operand { negate: true, ..bits.typed(Type::D) }),
            Unary::Abs => (Opcode::Mov, Type::D, Operand { absolute: true, ..bits.typed(Type::D) }),
            Unary::LeadingZeros => (Opcode::Lzd, Type::Ud, bits),
            Unary::CountOnes => (Opcode::Cbit, Type::Ud, bits),
            Unary::ReverseBits => (Opcode::Bfrev, Type::Ud, bits),
            Unary::Extend(bytes, signedness) => (Opcode::Mov, Type::D, self.low_bytes(a, bytes, signedness)),
            // On their own these are done to the bits, which keeps those of a NaN.
            Unary::FNegate => return self.finish(value, Opcode::Xor, Type::Ud, &[bits, sign(1 << 31)]),
            Unary::FAbs => return self.finish(value, Opcode::And, Type::Ud, &[bits, sign(!(1 << 31))]),
            Unary::Floor => (Opcode::Rndd, Type::F, float),
            Unary::Ceil => (Opcode::Rndu, Type::F, float),
            Unary::Truncate => (Opcode::Rndz, Type::F, float),
            Unary::RoundEven => (Opcode::Rnde, Type::F, float),
            Unary::Reciprocal => return self.math(value, Math::Inv, Type::F, &[float]),
            Unary::Sqrt => return self.math(value, Math::Sqt, Type::F, &[float]),
            Unary::ReciprocalSqrt => return self.math(value, Math::Rsqt, Type::F, &[float]),
            Unary::FloatToInt(signedness) => (Opcode::Mov, dword_type(signedness), float),
            Unary::IntToFloat(signedness) => (Opcode::Mov, Type::F, self.integer(a, signedness, true)),
            Unary::FloatToHalf => (Opcode::Mov, Type::Hf, float),
            Unary::HalfToFloat => (Opcode::Mov, Type::F, bits.typed(Type::Hf)),
        };
        let source = self.in_register(source);
        self.finish(value, opcode, ty, &[source]);
    }

    /// Emits the one instruction that defines `value`.
    fn finish(&mut self, value: Value, opcode: Opcode, ty: Type, sources: &[Operand]) {
        let destination = self.define(value).typed(ty);
        let is_scalar = destination.stride == 0;
        if sources.len() == 3
            && is_scalar
            && let Some(reg) = destination.reg()
        {
            self.program.regs[reg.index()] = RegKind::Scalar { alignment: 8 };
        }
        self.alu(opcode, destination, sources);
    }

    fn math(&mut self, value: Value, function: Math, ty: Type, sources: &[Operand]) {
        let sources: Vec<_> = sources.iter().map(|&source| self.in_register(source.typed(ty))).collect();
        let destination = self.define(value).typed(ty);
        let instruction =
            Instruction { op: Op::Math(function), ..self.build(Opcode::Mov, destination, &sources) };
        if ty == Type::F { self.emit(instruction) } else { self.emit_in_eights(&instruction) }
    }

    pub(super) fn binary(&mut self, value: Value, op: Binary, a: Value, b: Value) {
        let signed = |this: &Self, value, may_be_bytes| this.integer(value, Signed, may_be_bytes);
        let float = |this: &Self, value, _| this.float(value);
        let (opcode, ty, sources) = match op {
            Binary::Add => {
                if let Some(sources) = self.multiply_add(a, b).or_else(|| self.multiply_add(b, a)) {
                    return self.finish(value, Opcode::Mad, Type::D, &sources);
                }
                (Opcode::Add, Type::D, self.either_order(a, b, Self::term).0)
            }
            Binary::MultiplyShort => (
                Opcode::Mul,
                Type::D,
                [self.in_register(self.integer(a, Signed, true)), self.short_factor(b)],
            ),
            Binary::MultiplyHigh => return self.multiply_high(value, a, b),
            Binary::And => (Opcode::And, Type::D, self.either_order(a, b, signed).0),
            Binary::Or => (Opcode::Or, Type::D, self.either_order(a, b, signed).0),
            Binary::Xor => (Opcode::Xor, Type::D, self.either_order(a, b, signed).0),
            Binary::ShiftLeft => {
                (Opcode::Shl, Type::D, [self.in_register(self.integer(a, Signed, true)), self.plain(b)])
            }
            Binary::ShiftRight(signedness) => {
                let opcode = if signedness.is_signed() { Opcode::Asr } else { Opcode::Shr };
                let ty = dword_type(signedness);
                (opcode, ty, [self.in_register(self.plain(a).typed(ty)), self.plain(b)])
            }
            Binary::Min(_) | Binary::Max(_) | Binary::FMin | Binary::FMax => {
                return self.min_or_max(value, op, a, b);
            }
            Binary::Quotient(signedness) | Binary::Remainder(signedness) => {
                let function = if op == Binary::Quotient(signedness) { Math::Iqot } else { Math::Irem };
                return self.math(value, function, dword_type(signedness), &[self.plain(a), self.plain(b)]);
            }
            Binary::FAdd => (Opcode::Add, Type::F, self.either_order(a, b, float).0),
            Binary::FMultiply => (Opcode::Mul, Type::F, self.either_order(a, b, float).0),
        };
        self.finish(value, opcode, ty, &sources);
    }

    /// A `sel` with a condition in place of a predicate compares its own sources.
    fn min_or_max(&mut self, value: Value, op: Binary, a: Value, b: Value) {
        let (ty, (sources, _)) = match op {
            Binary::Min(signedness) | Binary::Max(signedness) => {
                let name = |this: &Self, value, may_be_bytes| this.integer(value, signedness, may_be_bytes);
                (dword_type(signedness), self.either_order(a, b, name))
            }
            _ => (Type::F, self.either_order(a, b, |this, value, _| this.float(value))),
        };
        let destination = self.define(value).typed(ty);
        let condition =
            if matches!(op, Binary::Min(_) | Binary::FMin) { Condition::Lt } else { Condition::Ge };
        self.emit(Instruction {
            condition: Some(condition),
            ..self.build(Opcode::Sel, destination, &sources)
        });
    }

    fn short_factor(&self, value: Value) -> Operand {
        match self.function.constant(value) {
            Some(bits) => Operand::immediate(bits & 0xffff, Type::Uw),
            None => self.low_bytes(value, 2, Unsigned),
        }
    }

    /// Whether computing `value` again here would leave the first computation unread.
    pub(super) fn is_absorbable(&self, value: Value) -> bool {
        self.use_counts[value.index()] == 1
            && self.defining_blocks[value.index()] == self.block
            && !self.is_uniform(value)
    }

    fn multiply_add(&mut self, product: Value, addend: Value) -> Option<[Operand; 3]> {
        let (a, b) = self
            .function
            .as_binary(product, Binary::MultiplyShort)
            .filter(|_| self.is_absorbable(product))?;
        let [addend, a] = [addend, a].map(|value| self.in_register(self.plain(value).typed(Type::D)));
        Some([addend, a, self.short_factor(b)])
    }

    /// `mul` leaves the product with the low half of `b` in the accumulator, and `mach` adds that with the high half.
    fn multiply_high(&mut self, value: Value, a: Value, b: Value) {
        let a = self.in_register(self.plain(a));
        let short = self.short_factor(b);
        let b = self.plain(b);
        let destination = self.define(value);
        let accumulator = Operand { kind: OperandKind::Accumulator, ..destination };
        let first = self.build(Opcode::Mul, accumulator, &[a, short]);
        let second = self.build(Opcode::Mach, destination, &[a, b]);
        for (first, second) in Self::in_eights(&first).zip(Self::in_eights(&second)) {
            self.emit(first.unmasked());
            self.emit(second);
        }
    }

    pub(super) fn fma(&mut self, value: Value, [a, b, c]: [Value; 3]) {
        let sources = [c, a, b].map(|source| self.in_register(self.float(source)));
        self.finish(value, Opcode::Mad, Type::F, &sources);
    }

    pub(super) fn choose(&mut self, value: Value, condition: Value, a: Value, b: Value) {
        let (sources, is_exchanged) = self.either_order(a, b, |this, value, _| this.plain(value));
        let destination = self.define(value);
        let choice = self.build(Opcode::Sel, destination, &sources);
        let is_inverted = self.set_flag(condition, choice.width) != is_exchanged;
        self.emit(Instruction {
            predicate: Some(if is_inverted { Predicate::Clear } else { Predicate::Set }),
            ..choice
        });
    }

    /// The `cmp` for `value`, which is a comparison.
    pub(super) fn comparison(&mut self, value: Value, destination: Operand) -> Instruction {
        let ir::Instruction { op, operands } = &self.function[value];
        let (a, b) = (operands[0], operands[1]);
        let (condition, ty, (sources, is_exchanged)) = match *op {
            ir::Op::Compare(condition, signedness) => {
                let name = |this: &Self, value, may_be_bytes| this.integer(value, signedness, may_be_bytes);
                (condition, Type::D, self.either_order(a, b, name))
            }
            ir::Op::FCompare(condition) => {
                (condition, Type::F, self.either_order(a, b, |this, value, _| this.float(value)))
            }
            op => unreachable!("{op:?} is no comparison"),
        };
        let condition = Some(if is_exchanged { condition.swapped() } else { condition });
        Instruction { condition, ..self.build(Opcode::Cmp, destination.typed(ty), &sources) }
    }

    /// Whether `value` is a comparison that is worth repeating for the flag. That costs no more than testing its stored
    /// result, but keeps its operands alive, so it must be in this block.
    fn is_nearby_comparison(&self, value: Value, width: u8) -> bool {
        matches!(self.function[value].op, ir::Op::Compare(..) | ir::Op::FCompare(_))
            && self.defining_blocks[value.index()] == self.block
            && (width > 1 || self.is_uniform(value))
    }

    /// A predicated comparison leaves the other channels' flags alone, which gives `and` and `or` for nothing. If `value`
    /// suits that, this gives the truth value to put in the flag first, the comparison, and its predicate.
    fn as_chained_comparison(&self, value: Value, width: u8) -> Option<(Value, Value, Predicate)> {
        let instruction = &self.function[value];
        let predicate = match instruction.op {
            ir::Op::Binary(Binary::And) => Predicate::Set,
            ir::Op::Binary(Binary::Or) => Predicate::Clear,
            _ => return None,
        };
        if self.defining_blocks[value.index()] != self.block || self.use_counts[value.index()] > 1 {
            return None;
        }
        let (a, b) = (instruction.operands[0], instruction.operands[1]);
        let is_plain = |value| self.function.as_unary(value, Unary::Not).is_none();
        let (first, last) = [(a, b), (b, a)]
            .into_iter()
            .find(|&(first, last)| self.is_nearby_comparison(last, width) && is_plain(first))?;
        Some((first, last, predicate))
    }

    /// Puts the truth `value` in the condition flag, for `width` channels. Says whether the flag is its opposite.
    pub(super) fn set_flag(&mut self, value: Value, width: u8) -> bool {
        if self.flag == Some((value, width)) {
            return false;
        }
        if let Some(opposite) = self.function.as_unary(value, Unary::Not) {
            return !self.set_flag(opposite, width);
        }
        let nowhere = Operand { stride: if width == 1 { 0 } else { 4 }, ..Operand::NULL };
        let test = match self.as_chained_comparison(value, width) {
            Some((first, last, predicate)) => {
                self.set_flag(first, width);
                Instruction { predicate: Some(predicate), ..self.comparison(last, nowhere) }
            }
            None if self.is_nearby_comparison(value, width) => self.comparison(value, nowhere),
            None => {
                let sources = [self.in_register(self.plain(value)), Operand::immediate(0, Type::Ud)];
                Instruction { condition: Some(Condition::Ne), ..self.build(Opcode::Cmp, nowhere, &sources) }
            }
        };
        self.emit(test);
        self.flag = Some((value, width));
        false
    }
}
