//! Gen12LP instructions, decoded once for each walker into a form that is quick to execute.
//!
//! Every register lives in one array of bytes, so an operand is a type and an offset for each channel.

mod compact;
mod decode;
mod rules;

use crate::Refusal;
use crate::memory::GpuMemory;

pub(crate) const GRF_BYTES: usize = 32;
/// Where each register file starts in a thread's bytes. The general registers come first.
pub(crate) const GRF_END: u16 = 4096;
pub(crate) const ACCUMULATOR: u16 = GRF_END;
pub(crate) const FLAGS: u16 = ACCUMULATOR + 64;
pub(crate) const ADDRESS: u16 = FLAGS + 32;
pub(crate) const CONTROL: u16 = ADDRESS + 32;
pub(crate) const FILE_END: u16 = CONTROL + 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Ub,
    B,
    Uw,
    W,
    Ud,
    D,
    Hf,
    F,
}

impl Type {
    pub fn size(self) -> u16 {
        match self {
            Self::Ub | Self::B => 1,
            Self::Uw | Self::W | Self::Hf => 2,
            Self::Ud | Self::D | Self::F => 4,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Hf | Self::F)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::B | Self::W | Self::D)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OperandKind {
    Null,
    Immediate(u32),
    /// Eight 4-bit integers.
    Nibbles(u32),
    /// Every channel reads the first offset.
    Scalar,
    /// Elements follow each other from the first offset.
    Packed,
    Strided,
    /// The offsets are those of address sub-registers, which hold the real ones less this displacement.
    Indirect(i16),
}

#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub kind: OperandKind,
    pub ty: Type,
    pub negate: bool,
    pub absolute: bool,
    pub offsets: [u16; 32],
    /// From the first byte touched to just past the last; empty for what is no register.
    pub span: Span,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: u16,
    pub end: u16,
}

impl Span {
    pub fn of_registers(first: u16, count: u16) -> Self {
        Self { start: first * 32, end: (first + count) * 32 }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    /// One bit for each general register that it touches.
    pub fn registers(self) -> u128 {
        if self.start >= GRF_END || self.start == self.end {
            return 0;
        }
        (self.start / 32..self.end.div_ceil(32)).fold(0, |set, register| set | 1 << register)
    }

    pub fn is_accumulator(self) -> bool {
        (ACCUMULATOR..FLAGS).contains(&self.start)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AluOp {
    Mov,
    Sel,
    Csel,
    Not,
    And,
    Or,
    Xor,
    Shr,
    Shl,
    Asr,
    Ror,
    Rol,
    Cmp,
    Bfrev,
    Add,
    Mul,
    Frc,
    Rndu,
    Rndd,
    Rnde,
    Rndz,
    Mach,
    Lzd,
    Fbl,
    Cbit,
    Addc,
    Subb,
    Mad,
    Math(Math),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Math {
    Inv,
    Log,
    Exp,
    Sqrt,
    Rsqrt,
    Sin,
    Cos,
    Quotient,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    Eq,
    Ne,
    Gt,
    Ge,
    Lt,
    Le,
}

#[derive(Clone, Debug)]
pub(crate) struct Alu {
    pub op: AluOp,
    pub destination: Operand,
    pub sources: Vec<Operand>,
    pub condition: Option<Condition>,
    pub saturate: bool,
    pub writes_accumulator: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Send {
    pub unit: u32,
    pub descriptor: u32,
    pub response: Span,
    pub payload: [Span; 2],
    pub ends_thread: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BranchOp {
    If,
    Else,
    Endif,
    While,
    Break,
    Goto,
    GotoBack,
    Join,
}

/// Targets are byte offsets as decoded, and instruction indices in a finished [`DecodedProgram`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Branch {
    pub op: BranchOp,
    /// Where the thread goes when no channel is left.
    pub jip: u32,
    /// Where the channels that take the branch go.
    pub uip: u32,
}

#[derive(Clone, Debug)]
pub(crate) enum InstructionKind {
    Alu(Box<Alu>),
    Send(Send),
    Branch(Branch),
    Nop,
    /// Waits until the instructions with these tokens have read their sources, or have finished.
    Sync {
        tokens: u16,
        finished: bool,
    },
    WaitForBarrier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Predicate {
    None,
    PerChannel,
    /// Over aligned groups of this many channels.
    Any(u32),
    All(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    None,
    Set(u8),
    Source(u8),
    Destination(u8),
}

#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    pub offset: u32,
    pub kind: InstructionKind,
    pub width: u32,
    pub first_channel: u32,
    pub no_mask: bool,
    pub predicate: Predicate,
    pub invert: bool,
    /// In units of 16 bits: f0.0, f0.1, f1.0, f1.1.
    pub flag: u32,
    /// Waits for the in-order instruction this far back; 0 for none.
    pub distance: u8,
    pub token: Token,
    /// The general registers that it names.
    pub reads: u128,
    pub writes: u128,
}

impl Instruction {
    /// Sends and extended math finish out of order, and are tracked by tokens.
    pub fn is_out_of_order(&self) -> bool {
        match &self.kind {
            InstructionKind::Send(_) => true,
            InstructionKind::Alu(alu) => matches!(alu.op, AluOp::Math(_)),
            _ => false,
        }
    }

    pub fn illegal(&self, reason: impl Into<String>) -> Refusal {
        Refusal::Illegal { offset: self.offset, reason: reason.into() }
    }

    pub fn stray(&self, reason: String) -> Refusal {
        Refusal::Stray { offset: self.offset, reason }
    }
}

pub(crate) struct DecodedProgram {
    pub instructions: Vec<Instruction>,
}

impl DecodedProgram {
    /// Reads as far as the first end of thread that no branch leads past.
    pub fn decode(memory: &GpuMemory, start: u64) -> Result<Self, Refusal> {
        let mut instructions = Vec::new();
        let mut offset = 0;
        let mut furthest_target = 0;
        loop {
            let illegal = |reason: String| Refusal::Illegal { offset, reason };
            let mut bytes = [0; 16];
            memory
                .read(start + u64::from(offset), &mut bytes)
                .ok_or_else(|| illegal("the code runs into unmapped memory".into()))?;
            let bits = u128::from_le_bytes(bytes);
            let is_compacted = bits & 1 << 29 != 0;
            let (bits, size) = if is_compacted { (compact::expand(bits as u64), 8) } else { (bits, 16) };
            let instruction = decode::instruction(bits, offset).map_err(illegal)?;
            rules::check(&instruction).map_err(|reason| instruction.illegal(reason))?;
            let mut is_last = false;
            match instruction.kind {
                InstructionKind::Branch(branch) => {
                    furthest_target = furthest_target.max(branch.jip).max(branch.uip)
                }
                InstructionKind::Send(send) => is_last = send.ends_thread && furthest_target <= offset,
                _ => {}
            }
            instructions.push(instruction);
            offset += size;
            if is_last {
                return Self::resolve_targets(instructions);
            }
        }
    }

    fn resolve_targets(mut instructions: Vec<Instruction>) -> Result<Self, Refusal> {
        for index in 0..instructions.len() {
            let InstructionKind::Branch(Branch { op, jip, uip }) = instructions[index].kind else { continue };
            let find = |target| {
                let found = instructions.binary_search_by_key(&target, |instruction| instruction.offset);
                found.map_err(|_| instructions[index].illegal("a branch into the middle of an instruction"))
            };
            let (jip, uip) = (find(jip)?, find(uip)?);
            let is_join =
                matches!(instructions[uip].kind, InstructionKind::Branch(Branch { op: BranchOp::Join, .. }));
            let is_sound = match op {
                BranchOp::Goto => index < jip && jip <= uip && is_join,
                BranchOp::GotoBack => index < jip && uip <= index,
                BranchOp::While => jip <= index,
                _ => index < jip,
            };
            if !is_sound {
                return Err(
                    instructions[index].illegal(format!("the targets of this {op:?} are out of place"))
                );
            }
            instructions[index].kind =
                InstructionKind::Branch(Branch { op, jip: jip as u32, uip: uip as u32 });
        }
        Ok(Self { instructions })
    }
}
