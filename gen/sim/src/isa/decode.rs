//! The bit layout of an uncompacted instruction, and the rules on regions that only its fields show.

use super::{
    ACCUMULATOR, ADDRESS, Alu, AluOp, Branch, BranchOp, CONTROL, Condition, FLAGS, GRF_END, Instruction,
    InstructionKind, Math, Operand, OperandKind, Predicate, Send, Span, Token, Type,
};

type Decoded<T> = Result<T, String>;

pub(super) fn field(bits: u128, high: u32, low: u32) -> u32 {
    (bits >> low & ((2 << (high - low)) - 1)) as u32
}

fn bit(bits: u128, index: u32) -> bool {
    bits >> index & 1 != 0
}

pub(super) fn has_three_sources(opcode: u32) -> bool {
    matches!(opcode, 0x5b | 0x72)
}

pub(super) fn instruction(bits: u128, offset: u32) -> Decoded<Instruction> {
    let width = 1 << field(bits, 18, 16);
    let first_channel = 4 * field(bits, 21, 19);
    if first_channel + width > 32 || !first_channel.is_multiple_of(width) {
        return Err(format!("execution size {width} at channel {first_channel}"));
    }
    let branch = |op| {
        let target = |low| offset.wrapping_add(field(bits, low + 31, low));
        let has_uip = !matches!(op, BranchOp::Endif | BranchOp::While | BranchOp::Join);
        InstructionKind::Branch(Branch { op, jip: target(96), uip: target(if has_uip { 64 } else { 96 }) })
    };
    let kind = match field(bits, 6, 0) {
        0x01 => sync(bits)?,
        0x22 => branch(BranchOp::If),
        0x24 => branch(BranchOp::Else),
        0x25 => branch(BranchOp::Endif),
        0x27 => branch(BranchOp::While),
        0x28 => branch(BranchOp::Break),
        0x2e => branch(if bit(bits, 33) { BranchOp::GotoBack } else { BranchOp::Goto }),
        0x2f => branch(BranchOp::Join),
        0x31 => InstructionKind::Send(send(bits)?),
        0x60 => InstructionKind::Nop,
        opcode => InstructionKind::Alu(Box::new(alu(bits, opcode, width as u16)?)),
    };
    let (reads, writes) = match &kind {
        InstructionKind::Alu(alu) => (
            alu.sources.iter().fold(0, |set, source| set | source.span.registers()),
            alu.destination.span.registers(),
        ),
        InstructionKind::Send(send) => {
            (send.payload[0].registers() | send.payload[1].registers(), send.response.registers())
        }
        _ => (0, 0),
    };
    let predicate = match field(bits, 27, 24) {
        0 => Predicate::None,
        1 => Predicate::PerChannel,
        code @ 4..=13 if code % 2 == 0 => Predicate::Any(1 << (code / 2 - 1)),
        code @ 4..=13 => Predicate::All(1 << (code / 2 - 1)),
        code => return Err(format!("predicate control {code}")),
    };
    let mut instruction = Instruction {
        offset,
        kind,
        width,
        first_channel,
        no_mask: bit(bits, 31),
        predicate,
        invert: bit(bits, 28),
        flag: field(bits, 23, 22),
        distance: 0,
        token: Token::None,
        reads,
        writes,
    };
    let marks = field(bits, 15, 8) as u8;
    let token = marks & 0xf;
    (instruction.distance, instruction.token) = match marks {
        0x00..=0x07 => (marks, Token::None),
        0x20..=0x2f => (0, Token::Destination(token)),
        0x30..=0x3f => (0, Token::Source(token)),
        0x40..=0x4f => (0, Token::Set(token)),
        0x90.. if instruction.is_out_of_order() => (marks >> 4 & 7, Token::Set(token)),
        0x90.. => (marks >> 4 & 7, Token::Destination(token)),
        _ => return Err(format!("scoreboard marks {marks:#x}")),
    };
    Ok(instruction)
}

fn sync(bits: u128) -> Decoded<InstructionKind> {
    let tokens = if bit(bits, 46) { field(bits, 111, 96) as u16 } else { u16::MAX };
    match field(bits, 95, 92) {
        0x0 => Ok(InstructionKind::Sync { tokens: 0, finished: false }),
        0x2 => Ok(InstructionKind::Sync { tokens, finished: false }),
        0x3 => Ok(InstructionKind::Sync { tokens, finished: true }),
        0xe => Ok(InstructionKind::WaitForBarrier),
        function => Err(format!("sync function {function:#x}")),
    }
}

fn send(bits: u128) -> Decoded<Send> {
    if field(bits, 49, 48) != 0 {
        return Err("message descriptors in registers are not simulated".into());
    }
    let registers = |is_general: bool, first: u32, count: u32| match (is_general, count) {
        (_, 0) => Ok(Span::default()),
        (true, _) if first + count <= 128 => Ok(Span::of_registers(first as u16, count as u16)),
        _ => Err(format!("a message's {count} registers from {first} on do not exist")),
    };
    Ok(Send {
        unit: field(bits, 95, 92),
        descriptor: field(bits, 121, 113) << 11 | field(bits, 91, 81),
        response: registers(bit(bits, 50), field(bits, 63, 56), field(bits, 55, 51))?,
        payload: [
            registers(bit(bits, 66), field(bits, 79, 72), field(bits, 70, 67))?,
            registers(bit(bits, 98), field(bits, 111, 104), field(bits, 103, 99))?,
        ],
        ends_thread: bit(bits, 34),
    })
}

fn operation(opcode: u32, function: u32) -> Decoded<(AluOp, usize)> {
    Ok(match (opcode, function) {
        (0x38, 1) => (AluOp::Math(Math::Inv), 1),
        (0x38, 2) => (AluOp::Math(Math::Log), 1),
        (0x38, 3) => (AluOp::Math(Math::Exp), 1),
        (0x38, 4) => (AluOp::Math(Math::Sqrt), 1),
        (0x38, 5) => (AluOp::Math(Math::Rsqrt), 1),
        (0x38, 6) => (AluOp::Math(Math::Sin), 1),
        (0x38, 7) => (AluOp::Math(Math::Cos), 1),
        (0x38, 12) => (AluOp::Math(Math::Quotient), 2),
        (0x38, 13) => (AluOp::Math(Math::Remainder), 2),
        (0x38, _) => return Err(format!("unknown math function {function}")),
        (0x40, _) => (AluOp::Add, 2),
        (0x41, _) => (AluOp::Mul, 2),
        (0x43, _) => (AluOp::Frc, 1),
        (0x44, _) => (AluOp::Rndu, 1),
        (0x45, _) => (AluOp::Rndd, 1),
        (0x46, _) => (AluOp::Rnde, 1),
        (0x47, _) => (AluOp::Rndz, 1),
        (0x49, _) => (AluOp::Mach, 2),
        (0x4a, _) => (AluOp::Lzd, 1),
        (0x4c, _) => (AluOp::Fbl, 1),
        (0x4d, _) => (AluOp::Cbit, 1),
        (0x4e, _) => (AluOp::Addc, 2),
        (0x4f, _) => (AluOp::Subb, 2),
        (0x5b, _) => (AluOp::Mad, 3),
        (0x61, _) => (AluOp::Mov, 1),
        (0x62, _) => (AluOp::Sel, 2),
        (0x64, _) => (AluOp::Not, 1),
        (0x65, _) => (AluOp::And, 2),
        (0x66, _) => (AluOp::Or, 2),
        (0x67, _) => (AluOp::Xor, 2),
        (0x68, _) => (AluOp::Shr, 2),
        (0x69, _) => (AluOp::Shl, 2),
        (0x6c, _) => (AluOp::Asr, 2),
        (0x6e, _) => (AluOp::Ror, 2),
        (0x6f, _) => (AluOp::Rol, 2),
        (0x70, _) => (AluOp::Cmp, 2),
        (0x72, _) => (AluOp::Csel, 3),
        (0x77, _) => (AluOp::Bfrev, 1),
        _ => return Err(format!("unknown opcode {opcode:#x}")),
    })
}

fn alu(bits: u128, opcode: u32, width: u16) -> Decoded<Alu> {
    let (op, count) = operation(opcode, field(bits, 95, 92))?;
    let condition = match field(bits, 95, 92) {
        _ if matches!(op, AluOp::Math(_)) => None,
        0 => None,
        1 => Some(Condition::Eq),
        2 => Some(Condition::Ne),
        3 => Some(Condition::Gt),
        4 => Some(Condition::Ge),
        5 => Some(Condition::Lt),
        6 => Some(Condition::Le),
        code => return Err(format!("condition modifier {code}")),
    };
    let fields = OperandFields { bits, width };
    let (destination, sources) =
        if count == 3 { fields.ternary_operands()? } else { fields.operands(count)? };
    Ok(Alu {
        op,
        destination,
        sources,
        condition,
        saturate: bit(bits, 34),
        writes_accumulator: bit(bits, 33),
    })
}

fn data_type(code: u32) -> Decoded<Type> {
    match code {
        0 => Ok(Type::Ub),
        1 => Ok(Type::Uw),
        2 => Ok(Type::Ud),
        4 => Ok(Type::B),
        5 => Ok(Type::W),
        6 => Ok(Type::D),
        9 => Ok(Type::Hf),
        10 => Ok(Type::F),
        3 | 7 | 11 => Err("Gen12LP has no 64-bit types".into()),
        _ => Err(format!("unknown type {code}")),
    }
}

fn stride(code: u32) -> u16 {
    (1 << code) >> 1
}

fn operand_of(kind: OperandKind, ty: Type) -> Operand {
    Operand { kind, ty, negate: false, absolute: false, offsets: [0; 32], span: Span::default() }
}

/// `<vertical; row, horizontal>`, in elements.
#[derive(Clone, Copy)]
struct RegisterRegion {
    vertical: u16,
    row: u16,
    horizontal: u16,
}

impl RegisterRegion {
    fn linear(stride: u16) -> Self {
        Self { vertical: stride, row: 1, horizontal: 0 }
    }
}

struct OperandFields {
    bits: u128,
    width: u16,
}

impl OperandFields {
    fn get(&self, high: u32, low: u32) -> u32 {
        field(self.bits, high, low)
    }

    fn operands(&self, count: usize) -> Decoded<(Operand, Vec<Operand>)> {
        if bit(self.bits, 35) {
            return Err("indirect destinations are not simulated".into());
        }
        if self.get(49, 48) == 0 {
            return Err("a destination with stride 0".into());
        }
        if count == 2 && bit(self.bits, 46) {
            return Err("only the last source may be immediate".into());
        }
        let destination = self.register(
            50,
            data_type(self.get(39, 36))?,
            RegisterRegion::linear(stride(self.get(49, 48))),
        )?;
        let mut sources = vec![self.source(64, self.get(43, 40), bit(self.bits, 46), 44)?];
        if count == 2 {
            sources.push(self.source(96, self.get(91, 88), bit(self.bits, 47), 120)?);
        }
        Ok((destination, sources))
    }

    fn source(&self, at: u32, type_code: u32, is_immediate: bool, modifiers_at: u32) -> Decoded<Operand> {
        if is_immediate {
            let value = self.get(127, 96);
            return Ok(match type_code {
                0 => operand_of(OperandKind::Nibbles(value), Type::Uw),
                4 => operand_of(OperandKind::Nibbles(value), Type::W),
                _ => operand_of(OperandKind::Immediate(value), data_type(type_code)?),
            });
        }
        let ty = data_type(type_code)?;
        let vertical = self.get(at + 23, at + 20);
        let row = 1 << self.get(at + 19, at + 17);
        if bit(self.bits, at + 16) {
            let addresses = match (vertical, row) {
                (0xf, 1) => self.width,
                (0, 1) => 1,
                _ => {
                    return Err(
                        "only indirect sources with one address, or one for each channel, are simulated"
                            .into(),
                    );
                }
            };
            let first = self.get(at + 15, at + 12) as u16;
            if first + addresses > 16 {
                return Err("more channels than address sub-registers".into());
            }
            let displacement = (self.get(at + 11, at + 2) << 6) as i16 >> 6;
            let offsets = std::array::from_fn(|channel| ADDRESS + 2 * (first + channel as u16 % addresses));
            return Ok(self.modified(
                Operand { offsets, ..operand_of(OperandKind::Indirect(displacement), ty) },
                modifiers_at,
            ));
        }
        let region =
            RegisterRegion { vertical: stride(vertical), row, horizontal: stride(self.get(at + 1, at)) };
        let is_legal = vertical <= 6
            && row <= self.width
            && (row != 1 || region.horizontal == 0)
            && (row != self.width || region.horizontal == 0 || region.vertical == row * region.horizontal)
            && (region.vertical != 0 || region.horizontal != 0 || row == 1);
        if !is_legal {
            return Err(format!(
                "region <{};{row},{}> on {} channels",
                region.vertical, region.horizontal, self.width
            ));
        }
        let operand = self.register(at + 2, ty, region)?;
        let mut rows = operand.offsets[..self.width.into()].chunks(row.into());
        if rows.any(|row| row[0] / 32 != row[row.len() - 1] / 32) {
            return Err("a row of a region crosses from one register to the next".into());
        }
        Ok(self.modified(operand, modifiers_at))
    }

    fn ternary_operands(&self) -> Decoded<(Operand, Vec<Operand>)> {
        let ty = |low| data_type(self.get(39, 39) << 3 | self.get(low + 2, low));
        let region = |high_bit, low_bit, at| {
            let vertical =
                [0, 1, 4, 8][(self.get(high_bit, high_bit) << 1 | self.get(low_bit, low_bit)) as usize];
            let horizontal = stride(self.get(at + 1, at));
            RegisterRegion { vertical, row: vertical.checked_div(horizontal).unwrap_or(1).max(1), horizontal }
        };
        let source = |is_immediate: bool, at: u32, ty: Type, region, modifiers_at| {
            if !is_immediate {
                Ok(self.modified(self.register(at + 2, ty, region)?, modifiers_at))
            } else if ty.size() == 2 {
                Ok(operand_of(OperandKind::Immediate(self.get(at + 15, at)), ty))
            } else {
                Err("the immediates of a three-source instruction have 16 bits".to_owned())
            }
        };
        let sources = vec![
            source(bit(self.bits, 46), 64, ty(40)?, region(43, 35, 64), 44)?,
            source(false, 96, ty(88)?, region(91, 83, 96), 86)?,
            source(bit(self.bits, 47), 112, ty(80)?, RegisterRegion::linear(stride(self.get(113, 112))), 84)?,
        ];
        if self.get(53, 51) != 0 {
            return Err("the destination of a three-source instruction is aligned to 8 bytes".into());
        }
        Ok((self.register(50, ty(36)?, RegisterRegion::linear(1 << self.get(48, 48)))?, sources))
    }

    fn modified(&self, operand: Operand, at: u32) -> Operand {
        Operand { absolute: bit(self.bits, at), negate: bit(self.bits, at + 1), ..operand }
    }

    /// From bit `at` up: the file, 5 bits of byte offset, 8 bits of register number.
    fn register(&self, at: u32, ty: Type, region: RegisterRegion) -> Decoded<Operand> {
        let byte = self.get(at + 5, at + 1) as u16;
        let number = self.get(at + 13, at + 6) as u16;
        let (base, limit) = match (bit(self.bits, at), number) {
            (true, _) => (number * 32, GRF_END),
            (false, 0x00) => return Ok(operand_of(OperandKind::Null, ty)),
            (false, 0x10) => (ADDRESS, ADDRESS + 32),
            (false, 0x20 | 0x21) => (ACCUMULATOR + (number & 1) * 32, ACCUMULATOR + 64),
            (false, 0x30 | 0x31) => (FLAGS + (number & 1) * 4, FLAGS + 8),
            (false, 0x80) => (CONTROL, CONTROL + 4),
            (false, _) => return Err(format!("architecture register {number:#x} is not simulated")),
        };
        // Channels past the execution size repeat the first, so that reading them is harmless.
        let offsets: [u16; 32] = std::array::from_fn(|channel| {
            let channel = if channel < self.width.into() { channel as u16 } else { 0 };
            base + byte
                + ty.size()
                    * (channel / region.row * region.vertical + channel % region.row * region.horizontal)
        });
        let span =
            Span { start: offsets[0], end: offsets.iter().fold(0, |end, &at| end.max(at + ty.size())) };
        if !byte.is_multiple_of(ty.size()) || span.end > limit || span.end > base + 64 {
            return Err("an operand is misaligned, covers more than two registers, or leaves its file".into());
        }
        let is_packed =
            (0..self.width).all(|channel| offsets[usize::from(channel)] == span.start + channel * ty.size());
        let kind = if span.end - span.start == ty.size() {
            OperandKind::Scalar
        } else if is_packed {
            OperandKind::Packed
        } else {
            OperandKind::Strided
        };
        Ok(Operand { offsets, span, ..operand_of(kind, ty) })
    }
}
