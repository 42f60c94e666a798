//! Gen instructions on virtual registers, and the passes from there to bytes.
//!
//! A virtual register holds one value. Where a message needs several side by side, it lists them, and the
//! allocator places them so. Instructions keep their virtual registers to the end: allocation only says where
//! each one lives, which is what lets a checker follow them.

pub mod allocate;
pub mod check;
pub mod coalesce;
pub mod encode;
pub mod flow;
pub mod liveness;
pub mod message;
pub mod print;
pub mod scoreboard;
pub mod spill;

use smallvec::SmallVec;

use self::message::Message;
use crate::ir::{Condition, Late};

pub const GRF_BYTES: u16 = 32;
pub const GRF_COUNT: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(pub u32);

impl Reg {
    /// r0, which describes the thread.
    pub const HEADER: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegKind {
    /// A uniform dword. A three-source instruction can only write one that is aligned to 8 bytes.
    Scalar { alignment: u16 },
    /// A dword for each channel.
    Varying,
    /// This many whole registers, laid out in some other way.
    Whole(u16),
    /// This one general register. Those of the payload hold their values from the start.
    Fixed(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Ub,
    B,
    Uw,
    W,
    Ud,
    D,
    Hf,
    F,
    /// Eight 4-bit immediates.
    V,
}

impl Type {
    pub fn size(self) -> u16 {
        match self {
            Self::Ub | Self::B => 1,
            Self::Uw | Self::W | Self::Hf | Self::V => 2,
            Self::Ud | Self::D | Self::F => 4,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandKind {
    Null,
    /// From this byte of the register on.
    Reg(Reg, u16),
    Immediate(u32),
    Late(Late),
    Accumulator,
    Flag(Flag),
    Control,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub kind: OperandKind,
    pub ty: Type,
    /// Bytes from one channel to the next; 0 where all share one element.
    pub stride: u16,
    pub negate: bool,
    pub absolute: bool,
}

impl Operand {
    pub const NULL: Self = Self::new(OperandKind::Null, Type::Ud, 4);

    pub const fn new(kind: OperandKind, ty: Type, stride: u16) -> Self {
        Self { kind, ty, stride, negate: false, absolute: false }
    }

    pub fn immediate(bits: u32, ty: Type) -> Self {
        Self::new(OperandKind::Immediate(bits), ty, 0)
    }

    pub fn varying(reg: Reg) -> Self {
        Self::new(OperandKind::Reg(reg, 0), Type::Ud, 4)
    }

    pub fn scalar(reg: Reg, byte: u16) -> Self {
        Self::new(OperandKind::Reg(reg, byte), Type::Ud, 0)
    }

    pub fn typed(self, ty: Type) -> Self {
        Self { ty, ..self }
    }

    pub fn advanced(self, bytes: u16) -> Self {
        match self.kind {
            OperandKind::Reg(reg, start) => Self { kind: OperandKind::Reg(reg, start + bytes), ..self },
            _ => self,
        }
    }

    /// Starting at the element of this channel.
    pub fn at_channel(self, channel: u8) -> Self {
        self.advanced(u16::from(channel) * self.stride)
    }

    pub fn reg(self) -> Option<Reg> {
        match self.kind {
            OperandKind::Reg(reg, _) => Some(reg),
            _ => None,
        }
    }

    pub fn is_immediate(self) -> bool {
        matches!(self.kind, OperandKind::Immediate(_) | OperandKind::Late(_))
    }
}

/// Flags never live past their block, so each has one job and needs no allocator. The numbers are the hardware's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    /// For `sel` and branches.
    Condition = 0,
    /// Written by comparisons that are wanted for their result alone.
    Ignored = 1,
    /// The channels that are running.
    Running = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Predicate {
    Set,
    Clear,
    /// Any of this many channels.
    Any(u8),
}

/// The numbers are the hardware's opcodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    Add = 0x40,
    Mul = 0x41,
    Rndu = 0x44,
    Rndd = 0x45,
    Rnde = 0x46,
    Rndz = 0x47,
    Mach = 0x49,
    Lzd = 0x4a,
    Cbit = 0x4d,
    Mad = 0x5b,
    Mov = 0x61,
    Sel = 0x62,
    Not = 0x64,
    And = 0x65,
    Or = 0x66,
    Xor = 0x67,
    Shr = 0x68,
    Shl = 0x69,
    Asr = 0x6c,
    Cmp = 0x70,
    Csel = 0x72,
    Bfrev = 0x77,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Math {
    Inv = 1,
    Sqt = 4,
    Rsqt = 5,
    Iqot = 12,
    Irem = 13,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sync {
    Nop,
    /// Until the holders of these tokens have read their sources.
    AllRead(u16),
    AllWritten(u16),
    Barrier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label(pub u32);

/// `next` is where the thread goes if it has no channel left; the hardware calls it JIP, and `target` UIP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Branch {
    Goto { next: Label, target: Label },
    GotoBack { next: Label, target: Label },
    Join { next: Label },
    While { target: Label },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Op {
    Alu(Opcode),
    Math(Math),
    Send(Box<Message>),
    Sync(Sync),
    Branch(Branch),
    /// Takes no bytes.
    Label(Label),
}

/// What an instruction does with one of the scoreboard's 16 tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Set(u8),
    WaitRead(u8),
    WaitWritten(u8),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub op: Op,
    pub width: u8,
    pub first_channel: u8,
    pub no_mask: bool,
    pub predicate: Option<Predicate>,
    pub condition: Option<Condition>,
    pub flag: Flag,
    pub destination: Operand,
    pub sources: SmallVec<[Operand; 3]>,
    /// Writes more of a register that an earlier instruction of the block began.
    pub continues: bool,
    /// Waits for the in-order instruction this far back; 0 for none.
    pub distance: u8,
    pub token: Option<Token>,
}

impl Instruction {
    pub fn new(op: Op, width: u8) -> Self {
        Self {
            op,
            width,
            first_channel: 0,
            no_mask: false,
            predicate: None,
            condition: None,
            flag: Flag::Condition,
            destination: Operand::NULL,
            sources: SmallVec::new(),
            continues: false,
            distance: 0,
            token: None,
        }
    }

    pub fn alu(opcode: Opcode, width: u8, destination: Operand, sources: &[Operand]) -> Self {
        Self { destination, sources: sources.into(), ..Self::new(Op::Alu(opcode), width) }
    }

    pub fn send(message: Message, width: u8) -> Self {
        Self::new(Op::Send(Box::new(message)), width)
    }

    pub fn copy(width: u8, to: Reg, from: Reg) -> Self {
        Self::alu(Opcode::Mov, width, Operand::varying(to), &[Operand::varying(from)])
    }

    pub fn unmasked(self) -> Self {
        Self { no_mask: true, ..self }
    }

    pub fn message(&self) -> Option<&Message> {
        match &self.op {
            Op::Send(message) => Some(message),
            _ => None,
        }
    }

    pub fn reads(&self) -> impl Iterator<Item = Reg> {
        let payloads =
            self.message().into_iter().flat_map(|message| message.address.iter().chain(&message.data));
        self.sources.iter().filter_map(|source| source.reg()).chain(payloads.copied())
    }

    pub fn writes(&self) -> impl Iterator<Item = Reg> {
        self.destination
            .reg()
            .into_iter()
            .chain(self.message().into_iter().flat_map(|message| message.response.iter().copied()))
    }

    /// Sends and math finish out of order, so they are waited for by token.
    pub fn is_out_of_order(&self) -> bool {
        matches!(self.op, Op::Send(_) | Op::Math(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    End,
    Jump(usize),
    /// The targets for channels whose condition flag is set, and clear.
    Branch([usize; 2]),
}

impl Exit {
    pub fn targets(&self) -> &[usize] {
        match self {
            Self::End => &[],
            Self::Jump(target) => std::slice::from_ref(target),
            Self::Branch(targets) => targets,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Block {
    pub instructions: Vec<Instruction>,
    pub exit: Exit,
}

/// The blocks keep the order that `ir::layout` gave them.
#[derive(Clone, Debug)]
pub struct MachineProgram {
    pub name: String,
    pub simd: u8,
    pub regs: Vec<RegKind>,
    pub blocks: Vec<Block>,
}

impl MachineProgram {
    pub fn new_reg(&mut self, kind: RegKind) -> Reg {
        self.regs.push(kind);
        Reg(self.regs.len() as u32 - 1)
    }

    pub fn all_regs(&self) -> impl Iterator<Item = Reg> + use<> {
        (0..self.regs.len() as u32).map(Reg)
    }

    pub fn kind(&self, reg: Reg) -> RegKind {
        self.regs[reg.index()]
    }

    /// In bytes.
    pub fn size(&self, reg: Reg) -> u16 {
        match self.kind(reg) {
            RegKind::Scalar { alignment } => alignment,
            RegKind::Varying => 4 * u16::from(self.simd),
            RegKind::Whole(count) => count * GRF_BYTES,
            RegKind::Fixed(_) => GRF_BYTES,
        }
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.blocks.iter().flat_map(|block| &block.instructions)
    }

    /// (to, from), if `instruction` copies one whole varying register to another.
    pub fn as_copy(&self, instruction: &Instruction) -> Option<(Reg, Reg)> {
        let (to, from) = (instruction.destination.reg()?, instruction.sources.first()?.reg()?);
        let are_varying = self.kind(to) == RegKind::Varying && self.kind(from) == RegKind::Varying;
        (are_varying && *instruction == Instruction::copy(self.simd, to, from)).then_some((to, from))
    }

    /// The first and last block of each loop, inner loops before those around them.
    pub fn loops(&self) -> impl Iterator<Item = (usize, usize)> {
        let header = |(last, block): (usize, &Block)| {
            Some((*block.exit.targets().iter().find(|&&target| target <= last)?, last))
        };
        self.blocks.iter().enumerate().filter_map(header)
    }
}
