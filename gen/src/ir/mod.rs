//! Gen IR: one work-item's program in SSA form, where every value is an untyped dword.
//!
//! That is all the hardware has, so everything else is legalised as it is built: vectors are split, an
//! [`Int`] of any width is a list of dwords, and a truth value is 0 or all ones.

mod builder;
mod dword;
mod float;
mod integer;
mod layout;
mod memory;
mod opt_dead;
mod opt_share;
mod opt_unpack;
mod print;

use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

pub use self::builder::{Builder, Parameter, Suspended};
pub use self::integer::{Int, Signedness};
pub(crate) use self::layout::BlockLayout;
pub use self::memory::Address;
pub use crate::kernel::LaunchValue;
use crate::kernel::{PayloadField, Relocation};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(u32);

impl Value {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

impl Block {
    pub(crate) const ENTRY: Self = Self(0);

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Not,
    Negate,
    Abs,
    LeadingZeros,
    CountOnes,
    ReverseBits,
    /// From the low 1 or 2 bytes.
    Extend(u8, Signedness),
    FNegate,
    FAbs,
    Floor,
    Ceil,
    Truncate,
    RoundEven,
    /// These three are the hardware's approximations.
    Reciprocal,
    Sqrt,
    ReciprocalSqrt,
    /// Rounds towards zero and saturates.
    FloatToInt(Signedness),
    IntToFloat(Signedness),
    /// A half is the low 2 bytes of its dword.
    FloatToHalf,
    HalfToFloat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    /// The first operand times the low 16 bits of the second: the multiplier is no wider.
    MultiplyShort,
    /// The upper dword of the unsigned product.
    MultiplyHigh,
    And,
    Or,
    Xor,
    /// Shifts use the low 5 bits of the count.
    ShiftLeft,
    ShiftRight(Signedness),
    Min(Signedness),
    Max(Signedness),
    Quotient(Signedness),
    Remainder(Signedness),
    FAdd,
    /// These two prefer a number to a NaN. Between zeros they give either.
    FMin,
    FMax,
    FMultiply,
}

/// Of floats, only `Ne` holds for a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    Eq,
    Ne,
    Gt,
    Ge,
    Lt,
    Le,
}

impl Condition {
    /// The same test with its operands exchanged.
    pub(crate) fn swapped(self) -> Self {
        match self {
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            symmetric => symmetric,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// Also constant memory. An address is two dwords; in the other spaces it is one.
    Global,
    Local,
    Private,
}

/// How much one message moves for each work-item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Width {
    /// 1, 2 or 4 bytes at any address, in the low end of a dword.
    Bytes(u8),
    /// 1 to 4 aligned dwords.
    Dwords(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    And,
    Or,
    Xor,
    Exchange,
    Add,
    Subtract,
    Min(Signedness),
    Max(Signedness),
    /// The operands are the expected value, then the new one.
    CompareExchange,
}

/// A dword that is not known until registers are allocated, or the kernel is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Late {
    SpillBytes,
    ConstantsLow,
    ConstantsHigh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// Constants and the dwords that a thread starts with belong to no block.
    Constant(u32),
    /// A dword of r0.
    Header(u8),
    /// The dword at this byte of the cross-thread payload.
    Payload(u32),

    Late(Late),
    LocalId(u8),
    /// The work-item's channel in its thread.
    Channel,
    Unary(Unary),
    Binary(Binary),
    Compare(Condition, Signedness),
    FCompare(Condition),
    /// `a * b + c`, rounded once.
    Fma,
    /// `condition ? a : b`
    Select,
    /// Takes the value that was last exported to it.
    Phi,
    /// The operands of memory operations are the address, then the data. What they read comes out through `Part`.
    Load {
        space: Space,
        width: Width,
        is_volatile: bool,
    },
    Part(u8),
    Store(Space, Width),
    Atomic(Space, Atomic),
    Fence(Space),
    Barrier,
}

impl Op {
    pub(crate) fn has_effect(self) -> bool {
        matches!(
            self,
            Self::Load { is_volatile: true, .. }
                | Self::Store(..)
                | Self::Atomic(..)
                | Self::Fence(_)
                | Self::Barrier
        )
    }

    /// Whether the value is there when the thread starts, so that no block computes it.
    pub(crate) fn is_given(self) -> bool {
        matches!(self, Self::Constant(_) | Self::Header(_) | Self::Payload(_))
    }

    /// Whether equal operands give an equal result, wherever it stands.
    pub(crate) fn is_pure(self) -> bool {
        !self.has_effect() && !matches!(self, Self::Phi | Self::Load { .. })
    }

    /// Whether its result can differ between work-items whose operands are equal.
    pub(crate) fn varies(self) -> bool {
        self.has_effect() || matches!(self, Self::LocalId(_) | Self::Channel | Self::Phi)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub(crate) op: Op,
    pub(crate) operands: SmallVec<[Value; 4]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Exit {
    #[default]
    Return,
    Jump(Block),
    /// The condition, then the targets if it is true and if it is false.
    Branch(Value, [Block; 2]),
}

impl Exit {
    pub fn targets(&self) -> &[Block] {
        match self {
            Self::Return => &[],
            Self::Jump(target) => std::slice::from_ref(target),
            Self::Branch(_, targets) => targets,
        }
    }

    pub fn targets_mut(&mut self) -> &mut [Block] {
        match self {
            Self::Return => &mut [],
            Self::Jump(target) => std::slice::from_mut(target),
            Self::Branch(_, targets) => targets,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BlockData {
    pub instructions: Vec<Value>,
    /// (phi, value): what this block hands to phis on leaving, whichever way it goes.
    pub exports: Vec<(Value, Value)>,
    pub exit: Exit,
}

/// A kernel. Once built, its blocks stand in the order of their code.
#[derive(Clone, Debug, Default)]
pub struct Function {
    pub(crate) name: String,
    values: Vec<Instruction>,
    pub(crate) blocks: Vec<BlockData>,
    pub(crate) layout: BlockLayout,
    /// By value: whether all the work-items of a thread agree on it, so that one dword can hold it.
    pub(crate) uniform: Vec<bool>,
    pub(crate) payload: Vec<PayloadField>,
    pub(crate) constants: Vec<u8>,
    pub(crate) constant_pointers: Vec<Relocation>,
    /// Bytes in each work-group.
    pub(crate) local_memory: u32,
    /// Bytes in each work-item.
    pub(crate) private_memory: u32,
    pub(crate) flushes_denormals: bool,
}

impl Function {
    pub(crate) fn value_count(&self) -> usize {
        self.values.len()
    }

    pub(crate) fn instructions(&self) -> impl Iterator<Item = Value> {
        self.blocks.iter().flat_map(|block| block.instructions.iter().copied())
    }

    pub(crate) fn constant(&self, value: Value) -> Option<u32> {
        match self[value].op {
            Op::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    /// The operand of `value`, if it is the result of `op`.
    pub(crate) fn as_unary(&self, value: Value, op: Unary) -> Option<Value> {
        (self[value].op == Op::Unary(op)).then(|| self[value].operands[0])
    }

    pub(crate) fn as_binary(&self, value: Value, op: Binary) -> Option<(Value, Value)> {
        (self[value].op == Op::Binary(op)).then(|| (self[value].operands[0], self[value].operands[1]))
    }

    /// The operands of `value`, if it is the result of `op` with a constant on the right.
    pub(crate) fn as_binary_with_constant(&self, value: Value, op: Binary) -> Option<(Value, u32)> {
        let (left, right) = self.as_binary(value, op)?;
        Some((left, self.constant(right)?))
    }
}

impl Index<Value> for Function {
    type Output = Instruction;

    fn index(&self, value: Value) -> &Instruction {
        &self.values[value.index()]
    }
}

impl IndexMut<Value> for Function {
    fn index_mut(&mut self, value: Value) -> &mut Instruction {
        &mut self.values[value.index()]
    }
}
