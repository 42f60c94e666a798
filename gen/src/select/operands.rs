//! The ways to name a value as a source, from the plainest to those that absorb its computation.

use super::{FIRST_PAYLOAD_REGISTER, Selector};
use crate::ir::{Binary, Op, Signedness, Unary, Value};
use crate::machine::{GRF_BYTES, Instruction, Opcode, Operand, OperandKind, Reg, RegKind, Type};

pub(super) fn local_id(axis: u8) -> Operand {
    Operand::new(OperandKind::Reg(Reg(1 + u32::from(axis)), 0), Type::Uw, 2)
}

pub(super) fn dword_type(signedness: Signedness) -> Type {
    if signedness.is_signed() { Type::D } else { Type::Ud }
}

impl Selector<'_> {
    /// A register or an immediate, as unsigned dwords.
    pub(super) fn plain(&self, value: Value) -> Operand {
        match self.function[value].op {
            Op::Constant(bits) => Operand::immediate(bits, Type::Ud),
            Op::Header(dword) => Operand::scalar(Reg::HEADER, 4 * u16::from(dword)),
            Op::Payload(byte) => {
                let register = Reg(FIRST_PAYLOAD_REGISTER + byte / u32::from(GRF_BYTES));
                Operand::scalar(register, byte as u16 % GRF_BYTES)
            }
            _ => self.homes[value.index()],
        }
    }

    /// Moves an immediate to a scalar register, before any loop that this block is in.
    pub(super) fn in_register(&mut self, operand: Operand) -> Operand {
        let OperandKind::Immediate(bits) = operand.kind else { return operand };
        let layout = &self.function.layout;
        let known = self
            .constants
            .get(&bits)
            .filter(|&&(block, _)| self.uses_scalars && layout.dominates(block, self.block));
        let scalar = known.map(|&(_, scalar)| scalar).unwrap_or_else(|| {
            let block = if self.uses_scalars { layout.outside_loops(self.block) } else { self.block };
            let scalar = self.new_scalar();
            let load = Instruction::alu(Opcode::Mov, 1, scalar, &[Operand::immediate(bits, Type::Ud)]);
            self.program.blocks[block].instructions.push(load.unmasked());
            self.constants.insert(bits, (block, scalar));
            scalar
        });
        Operand { kind: scalar.kind, ..operand }
    }

    /// A varying register that holds `value` and is `value`'s alone.
    pub(super) fn copy_of(&mut self, value: Value) -> Reg {
        let copy = self.program.new_reg(RegKind::Varying);
        self.alu(Opcode::Mov, Operand::varying(copy), &[self.plain(value)]);
        copy
    }

    /// As a float, with its sign operations absorbed.
    pub(super) fn float(&self, value: Value) -> Operand {
        let negated = self.function.as_unary(value, Unary::FNegate);
        let absolute = self.function.as_unary(negated.unwrap_or(value), Unary::FAbs);
        let source = self.plain(absolute.or(negated).unwrap_or(value));
        Operand { ty: Type::F, negate: negated.is_some(), absolute: absolute.is_some(), ..source }
    }

    /// The low `bytes` of `value`, read from wherever a shift took them from.
    pub(super) fn low_bytes(&self, mut value: Value, bytes: u8, signedness: Signedness) -> Operand {
        let ty = match (bytes, signedness) {
            (1, Signedness::Signed) => Type::B,
            (1, Signedness::Unsigned) => Type::Ub,
            (_, Signedness::Signed) => Type::W,
            (_, Signedness::Unsigned) => Type::Uw,
        };
        let size = u32::from(bytes);
        let mut offset = 0;
        while let Some((inner, count)) =
            self.function.as_binary_with_constant(value, Binary::ShiftRight(Signedness::Unsigned))
            && count.is_multiple_of(8 * size)
            && offset + count / 8 + size <= 4
        {
            value = inner;
            offset += count / 8;
        }
        match self.function[value].op {
            Op::LocalId(axis) if offset == 0 && bytes == 2 => local_id(axis).typed(ty),
            _ => self.plain(value).advanced(offset as u16).typed(ty),
        }
    }

    /// As an integer of this signedness, with an extension absorbed. Only a first source may be bytes.
    pub(super) fn integer(&self, value: Value, signedness: Signedness, may_be_bytes: bool) -> Operand {
        match (self.function[value].op, self.function.as_extension(value)) {
            (Op::LocalId(axis), _) => local_id(axis),
            (_, Some((whole, bytes, from)))
                if (bytes == 2 || may_be_bytes) && (signedness.is_signed() || !from.is_signed()) =>
            {
                self.low_bytes(whole, bytes, from)
            }
            _ => self.plain(value).typed(dword_type(signedness)),
        }
    }

    /// A term of a sum, with a negation absorbed as well.
    pub(super) fn term(&self, value: Value, may_be_bytes: bool) -> Operand {
        let negated = self.function.as_unary(value, Unary::Negate);
        Operand {
            negate: negated.is_some(),
            ..self.integer(negated.unwrap_or(value), Signedness::Signed, may_be_bytes)
        }
    }

    /// Two sources for an instruction that takes them in either order, and whether they were exchanged. Only the second
    /// may be an immediate, and only the first may be bytes. `name` makes an operand, and is told whether it may be bytes.
    pub(super) fn either_order(
        &mut self,
        a: Value,
        b: Value,
        name: impl Fn(&Self, Value, bool) -> Operand,
    ) -> ([Operand; 2], bool) {
        let is_bytes = |value| name(self, value, true).ty.size() == 1;
        let exchanges = self.plain(a).is_immediate() || (is_bytes(b) && !is_bytes(a));
        let (a, b) = if exchanges { (b, a) } else { (a, b) };
        let (first, second) = (name(self, a, true), name(self, b, false));
        ([self.in_register(first), second], exchanges)
    }
}
