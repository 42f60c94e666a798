//! Instructions as bytes. Each takes the full 128 bits, and unused fields are set as Intel's assembler sets them.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::allocate::Assignment;
use super::message::Message;
use super::{
    Branch, GRF_BYTES, Instruction, Label, MachineProgram, Op, Opcode, Operand, OperandKind, Predicate, Reg,
    Sync, Token, Type,
};
use crate::ir::{Condition, Late};
use crate::kernel::Relocation;

const SIZE: u32 = 16;

struct Encoder<'a> {
    program: &'a MachineProgram,
    assignment: &'a Assignment,
    labels: &'a FxHashMap<Label, u32>,
    offset: u32,
    bits: u128,
    relocation: Option<Relocation>,
}

pub fn encode(
    code: &[Instruction],
    program: &MachineProgram,
    assignment: &Assignment,
) -> (Vec<u8>, Vec<Relocation>) {
    let mut labels = FxHashMap::default();
    let mut real = Vec::new();
    for instruction in code {
        match instruction.op {
            Op::Label(label) => {
                labels.insert(label, real.len() as u32 * SIZE);
            }
            _ => real.push(instruction),
        }
    }
    let mut bytes = Vec::new();
    let mut relocations = Vec::new();
    for instruction in real {
        let offset = bytes.len() as u32;
        let mut encoder = Encoder { program, assignment, labels: &labels, offset, bits: 0, relocation: None };
        encoder.instruction(instruction);
        bytes.extend(encoder.bits.to_le_bytes());
        relocations.extend(encoder.relocation);
    }
    (bytes, relocations)
}

/// `<vertical; row, horizontal>` in elements, chosen so that no row leaves its register.
pub(super) fn region(operand: &Operand, width: u8) -> (u16, u16, u16) {
    let step = operand.stride / operand.ty.size();
    let row = u16::from(width).min(GRF_BYTES / operand.ty.size());
    match step {
        _ if width == 1 => (0, 1, 0),
        1 => (row, row, 1),
        _ => (step, 1, 0),
    }
}

/// The vertical and horizontal stride of a three-source instruction's first two sources.
pub(super) fn ternary_region(operand: &Operand, width: u8) -> (u16, u16) {
    if operand.stride == 0 { (0, 0) } else { (width.min(8).into(), 1) }
}

pub(super) fn destination_step(operand: &Operand) -> u16 {
    (operand.stride / operand.ty.size()).max(1)
}

fn stride_code(stride: u16) -> u32 {
    stride.checked_ilog2().map_or(0, |log| log + 1)
}

fn type_code(ty: Type) -> u32 {
    match ty {
        Type::Ub => 0,
        Type::Uw => 1,
        Type::Ud => 2,
        Type::B | Type::V => 4,
        Type::W => 5,
        Type::D => 6,
        Type::Hf => 9,
        Type::F => 10,
    }
}

/// The software scoreboard's field (SWSB).
fn scoreboard_code(distance: u8, token: Option<Token>) -> u8 {
    match (distance, token) {
        (_, None) => distance,
        (0, Some(Token::WaitWritten(token))) => 0x20 | token,
        (0, Some(Token::WaitRead(token))) => 0x30 | token,
        (0, Some(Token::Set(token))) => 0x40 | token,
        (_, Some(Token::Set(token) | Token::WaitWritten(token))) => 0x80 | distance << 4 | token,
        (_, Some(Token::WaitRead(_))) => unreachable!("a wait for a read cannot share its instruction"),
    }
}

fn predicate_code(predicate: Predicate) -> u32 {
    match predicate {
        Predicate::Set => 0x01,
        Predicate::Clear => 0x11,
        Predicate::Any(channels) => 2 * channels.ilog2() + 2,
    }
}

fn condition_code(condition: Condition) -> u32 {
    match condition {
        Condition::Eq => 1,
        Condition::Ne => 2,
        Condition::Gt => 3,
        Condition::Ge => 4,
        Condition::Lt => 5,
        Condition::Le => 6,
    }
}

impl Message {
    /// The descriptor and the extended descriptor.
    pub(super) fn descriptors(&self, program: &MachineProgram) -> (u32, u32) {
        let length =
            |list: &[Reg]| list.iter().map(|&reg| u32::from(program.size(reg) / GRF_BYTES)).sum::<u32>();
        let [address, data, response] = self.lists().map(length);
        (address << 25 | response << 20 | self.function, data << 6)
    }
}

impl Encoder<'_> {
    fn set(&mut self, bits: RangeInclusive<u32>, value: impl Into<u32>) {
        let value = u128::from(value.into());
        assert!(value >> (bits.end() - bits.start()) <= 1, "{value:#x} does not fit bits {bits:?}");
        self.bits |= value << bits.start();
    }

    fn instruction(&mut self, instruction: &Instruction) {
        let &Instruction {
            width, first_channel, no_mask, predicate, condition, flag, distance, token, ..
        } = instruction;
        self.set(8..=15, scoreboard_code(distance, token));
        self.set(16..=18, width.ilog2());
        self.set(19..=21, first_channel / 4);
        if predicate.is_some() || condition.is_some() {
            self.set(22..=23, flag as u32);
        }
        self.set(24..=28, predicate.map_or(0, predicate_code));
        self.set(31..=31, no_mask);
        self.set(92..=95, condition.map_or(0, condition_code));
        let opcode = match &instruction.op {
            &Op::Alu(opcode) => {
                self.set(33..=33, opcode == Opcode::Mach); // AccWrEn, without which it gives the low dword
                if instruction.sources.len() == 3 {
                    self.ternary_operands(instruction)
                } else {
                    self.operands(instruction)
                }
                opcode as u32
            }
            &Op::Math(function) => {
                self.set(92..=95, function as u32);
                self.operands(instruction);
                0x38
            }
            Op::Send(message) => self.send(message),
            &Op::Sync(sync) => self.sync(sync),
            &Op::Branch(branch) => self.branch(branch),
            Op::Label(_) => unreachable!("labels take no bytes"),
        };
        self.set(0..=6, opcode);
    }

    /// From bit `at` up: the file, the byte within the register, and the register's number.
    fn register(&mut self, at: u32, kind: OperandKind) {
        let (is_general, byte) = match kind {
            OperandKind::Reg(reg, offset) => (true, self.assignment.byte(reg) + offset),
            OperandKind::Null => (false, 0),
            OperandKind::Accumulator => (false, 0x20 * GRF_BYTES),
            OperandKind::Flag(flag) => (false, (0x30 + flag as u16 / 2) * GRF_BYTES + 2 * (flag as u16 % 2)),
            OperandKind::Control => (false, 0x80 * GRF_BYTES),
            OperandKind::Immediate(_) | OperandKind::Late(_) => {
                unreachable!("selection puts no immediate here")
            }
        };
        self.set(at..=at, is_general);
        self.set(at + 1..=at + 13, byte);
    }

    fn modifiers(&mut self, at: u32, source: &Operand) {
        self.set(at..=at, source.absolute);
        self.set(at + 1..=at + 1, source.negate);
    }

    fn operands(&mut self, Instruction { destination, sources, width, .. }: &Instruction) {
        self.set(36..=39, type_code(destination.ty));
        self.set(48..=49, stride_code(destination_step(destination)));
        self.register(50, destination.kind);
        for (source, (type_at, immediate_at, modifiers_at, at)) in
            sources.iter().zip([(40, 46, 44, 64), (88, 47, 120, 96)])
        {
            self.set(type_at..=type_at + 3, type_code(source.ty));
            if let Some(immediate) = self.immediate(source) {
                assert!(!(source.negate || source.absolute), "an immediate takes no modifier");
                self.set(immediate_at..=immediate_at, true);
                self.set(96..=127, immediate);
                continue;
            }
            let (vertical, row, horizontal) = region(source, *width);
            self.modifiers(modifiers_at, source);
            self.register(at + 2, source.kind);
            self.set(at..=at + 1, stride_code(horizontal));
            self.set(at + 17..=at + 19, row.ilog2());
            self.set(at + 20..=at + 23, stride_code(vertical));
        }
    }

    fn immediate(&mut self, source: &Operand) -> Option<u32> {
        let at = self.offset + 12;
        match source.kind {
            OperandKind::Immediate(bits) if matches!(source.ty, Type::Uw | Type::W) => {
                // A word must be repeated in both halves of the field.
                return Some((bits & 0xffff) * 0x1_0001);
            }
            OperandKind::Immediate(bits) => return Some(bits),
            OperandKind::Late(Late::SpillBytes) => return Some(self.assignment.spill_bytes),
            OperandKind::Late(Late::ConstantsLow) => self.relocation = Some(Relocation::CodeLow(at)),
            OperandKind::Late(Late::ConstantsHigh) => self.relocation = Some(Relocation::CodeHigh(at)),
            _ => return None,
        }
        Some(0)
    }

    fn ternary_operands(&mut self, Instruction { destination, sources, width, .. }: &Instruction) {
        self.set(36..=39, type_code(destination.ty));
        self.register(50, destination.kind);
        let fields = [(40, 44, 64, Some((43, 35))), (88, 86, 96, Some((91, 83))), (80, 84, 112, None)];
        for (source, (type_at, modifiers_at, at, vertical_at)) in sources.iter().zip(fields) {
            self.set(type_at..=type_at + 2, type_code(source.ty) & 7);
            if let OperandKind::Immediate(bits) = source.kind {
                assert!(vertical_at.is_none(), "selection makes only the last of three sources immediate");
                self.set(47..=47, true);
                self.set(112..=127, bits);
                continue;
            }
            self.modifiers(modifiers_at, source);
            self.register(at + 2, source.kind);
            let Some((high, low)) = vertical_at else {
                self.set(at..=at + 1, stride_code(source.stride / source.ty.size()));
                continue;
            };
            let (vertical, horizontal) = ternary_region(source, *width);
            self.set(at..=at + 1, horizontal);
            self.set(high..=high, vertical >= 4);
            self.set(low..=low, vertical == 8);
        }
    }

    fn send(&mut self, message: &Message) -> u32 {
        for (list, at) in message.lists().into_iter().zip([66, 98, 50]) {
            self.register(at, list.first().map_or(OperandKind::Null, |&reg| OperandKind::Reg(reg, 0)));
        }
        let (descriptor, extended) = message.descriptors(self.program);
        self.set(34..=34, message.ends_thread());
        self.set(92..=95, message.unit as u32);
        self.set(81..=91, descriptor & 0x7ff);
        self.set(113..=121, descriptor >> 11 & 0x1ff);
        self.set(51..=55, descriptor >> 20 & 0x1f);
        self.set(67..=71, descriptor >> 25);
        self.set(99..=103, extended >> 6);
        0x31
    }

    fn sync(&mut self, sync: Sync) -> u32 {
        self.set(48..=49, 1u32);
        self.set(
            92..=95,
            match sync {
                Sync::Nop => 0x0u32,
                Sync::AllRead(_) => 0x2,
                Sync::AllWritten(_) => 0x3,
                Sync::Barrier => 0xe,
            },
        );
        if let Sync::AllRead(tokens) | Sync::AllWritten(tokens) = sync {
            self.set(40..=43, type_code(Type::Ud));
            self.set(46..=46, true);
            self.set(96..=127, tokens);
        }
        0x01
    }

    fn branch(&mut self, branch: Branch) -> u32 {
        let (opcode, jip, uip) = match branch {
            Branch::Goto { next, target } | Branch::GotoBack { next, target } => (0x2e, next, Some(target)),
            Branch::Join { next } => (0x2f, next, None),
            Branch::While { target } => (0x27, target, None),
        };
        self.set(33..=33, matches!(branch, Branch::GotoBack { .. }));
        for (label, immediate_at, at) in [(Some(jip), 46, 96), (uip, 47, 64)] {
            if let Some(label) = label {
                self.set(immediate_at..=immediate_at, true);
                self.set(at..=at + 31, self.labels[&label].wrapping_sub(self.offset));
            }
        }
        opcode
    }
}
