//! Builds Gen IR, simplifying as it goes.
//!
//! Legalising makes many operations on zeros and on small numbers: the upper half of an index, say. So the
//! builder folds integer constants and keeps an upper bound on every value. It never folds a float, because
//! the tiers see different constants and must get the same bits.

use rustc_hash::FxHashMap;

use super::memory::Recent;
use super::{
    Binary, Block, BlockData, Condition, Exit, Function, Implicit, Instruction, Int, Late, Op, Signedness,
    Unary, Value, layout, opt_dead, opt_share, opt_unpack,
};
use crate::CompileError;
use crate::kernel::{Content, MAX_GROUP_SIZE, MAX_LOCAL_MEMORY, PayloadField, Relocation};

/// How a kernel argument is passed.
#[derive(Clone, Copy, Debug)]
pub enum Parameter {
    Value { size: u32 },
    GlobalPointer,
    LocalPointer { alignment: u32 },
}

#[derive(Clone, Copy)]
struct Facts {
    /// As an unsigned number.
    max: u32,
    /// Whether it follows from the launch alone.
    is_invariant: bool,
}

/// Where a builder was before it went to the entry block.
#[must_use]
pub struct Suspended(Block, Recent);

pub struct Builder {
    pub(super) function: Function,
    pub(super) block: Block,
    pub(super) recent: Recent,
    facts: Vec<Facts>,
    known: FxHashMap<(Block, Instruction), Value>,
}

impl Builder {
    /// Starts in the entry block.
    pub fn new(name: &str) -> Self {
        Self {
            function: Function {
                name: name.into(),
                blocks: vec![BlockData::default()],
                ..Function::default()
            },
            block: Block::ENTRY,
            recent: Recent::default(),
            facts: Vec::new(),
            known: FxHashMap::default(),
        }
    }

    /// The control flow must be reducible.
    pub fn finish(self) -> Result<Function, CompileError> {
        let mut function = self.function;
        if function.local_memory > MAX_LOCAL_MEMORY {
            let size = function.local_memory;
            return Err(CompileError::Unsupported(format!(
                "{size} bytes of local memory, of {MAX_LOCAL_MEMORY}"
            )));
        }
        layout::arrange(&mut function)?;
        opt_dead::remove(&mut function);
        opt_share::share(&mut function);
        opt_unpack::unpack_at_uses(&mut function);
        opt_dead::remove(&mut function);
        Ok(function)
    }

    /// A block that returns, until it is given another exit.
    pub fn new_block(&mut self) -> Block {
        self.function.blocks.push(BlockData::default());
        Block(self.function.blocks.len() as u32 - 1)
    }

    pub fn current_block(&self) -> Block {
        self.block
    }

    pub fn switch_to(&mut self, block: Block) {
        self.block = block;
        self.recent = Recent::default();
    }

    /// Moves to the end of the entry block, where a result is in reach of every other block, until `resume`.
    pub fn enter_entry(&mut self) -> Suspended {
        Suspended(std::mem::replace(&mut self.block, Block::ENTRY), std::mem::take(&mut self.recent))
    }

    pub fn resume(&mut self, Suspended(block, recent): Suspended) {
        (self.block, self.recent) = (block, recent);
    }

    pub fn jump(&mut self, target: Block) {
        self.function.blocks[self.block.index()].exit = Exit::Jump(target);
    }

    pub fn branch(&mut self, condition: Value, if_true: Block, if_false: Block) {
        self.function.blocks[self.block.index()].exit = match self.function.constant(condition) {
            Some(0) => Exit::Jump(if_false),
            None if if_true != if_false => Exit::Branch(condition, [if_true, if_false]),
            _ => Exit::Jump(if_true),
        };
    }

    /// Phis come first in their block, and each predecessor must `export` to them.
    pub fn phi(&mut self) -> Value {
        self.append(Op::Phi, &[])
    }

    pub fn export(&mut self, from: Block, phi: Value, value: Value) {
        let exports = &mut self.function.blocks[from.index()].exports;
        if !exports.contains(&(phi, value)) {
            exports.push((phi, value));
        }
    }

    /// Declares argument number `index`, and gives its dwords. All local variables must have been declared.
    pub fn parameter(&mut self, index: u32, parameter: Parameter) -> Vec<Value> {
        match parameter {
            Parameter::Value { size } => self.payload(Content::Value(index), size),
            Parameter::GlobalPointer => self.payload(Content::GlobalPointer(index), 8),
            Parameter::LocalPointer { alignment } => {
                let offset = self.payload(Content::LocalPointer { index, alignment }, 4)[0];
                // As with Intel's driver, the offset counts from the end of the kernel's own variables.
                self.function.local_memory = self.function.local_memory.next_multiple_of(128);
                let offset = self.binary_with(Binary::Add, offset, self.function.local_memory);
                self.short_pointer(offset).words.to_vec()
            }
        }
    }

    pub fn implicit(&mut self, what: Implicit, dword: usize) -> Value {
        let value = self.payload(Content::Implicit(what), what.size())[dword];
        if what == Implicit::LocalSize {
            self.assume_at_most(value, MAX_GROUP_SIZE);
        }
        value
    }

    fn payload(&mut self, content: Content, size: u32) -> Vec<Value> {
        let fields = &mut self.function.payload;
        let offset =
            fields.iter().find(|field| field.content == content).map(|field| field.offset).unwrap_or_else(
                || {
                    let end = fields.last().map_or(0, |last| last.offset + last.size);
                    let offset = end.next_multiple_of(if size == 8 { 8 } else { 4 });
                    fields.push(PayloadField { content, offset, size });
                    offset
                },
            );
        (offset..offset + size).step_by(4).map(|at| self.pure(Op::Payload(at), &[])).collect()
    }

    pub fn group_id(&mut self, axis: usize) -> Value {
        self.pure(Op::Header([1, 6, 7][axis]), &[])
    }

    pub fn local_id(&mut self, axis: usize) -> Value {
        self.pure(Op::LocalId(axis as u8), &[])
    }

    /// Local and private addresses have 32 bits, and 0 is one of them. A 1 above them tells them from null.
    fn short_pointer(&mut self, address: Value) -> Int {
        Int::new([address, self.constant(1)], 64)
    }

    pub fn local_variable(&mut self, size: u32, alignment: u32) -> Int {
        let offset = self.function.local_memory.next_multiple_of(alignment);
        self.function.local_memory = offset.saturating_add(size).min(1 << 31);
        let offset = self.constant(offset);
        self.short_pointer(offset)
    }

    /// Gives each work-item `size` bytes, a multiple of their alignment, in its thread's scratch space.
    pub fn private_memory(&mut self, size: u32) -> Int {
        self.function.private_memory = size;
        let header = self.pure(Op::Header(5), &[]);
        let scratch = self.binary_with(Binary::And, header, !0x3ff);
        let spills = self.pure(Op::Late(Late::SpillBytes), &[]);
        let start = self.binary(Binary::Add, scratch, spills);
        let (channel, size) = (self.pure(Op::Channel, &[]), self.constant(size));
        let offset = self.multiply(channel, size);
        let address = self.binary(Binary::Add, start, offset);
        self.short_pointer(address)
    }

    /// Makes room among the kernel's constants, and gives its offset.
    pub fn reserve_constants(&mut self, size: u32, alignment: u32) -> u32 {
        let offset = (self.function.constants.len() as u32).next_multiple_of(alignment);
        self.function.constants.resize((offset + size) as usize, 0);
        offset
    }

    pub fn write_constants(&mut self, at: u32, bytes: &[u8]) {
        self.function.constants[at as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Makes the 8 bytes at offset `at` among the constants point to offset `target`.
    pub fn write_constant_pointer(&mut self, at: u32, target: u32) {
        self.function.constant_pointers.push(Relocation::Pointer { at, target });
    }

    pub fn constants_address(&mut self) -> Int {
        Int::new([Late::ConstantsLow, Late::ConstantsHigh].map(|half| self.pure(Op::Late(half), &[])), 64)
    }

    pub fn constant(&mut self, bits: u32) -> Value {
        self.pure(Op::Constant(bits), &[])
    }

    /// Promises a bound on `value`, as an unsigned number, wherever it is computed.
    pub fn assume_at_most(&mut self, value: Value, max: u32) {
        self.facts[value.index()].max = self.max(value).min(max);
    }

    pub(super) fn max(&self, value: Value) -> u32 {
        self.facts[value.index()].max
    }

    pub(super) fn is_invariant(&self, value: Value) -> bool {
        self.facts[value.index()].is_invariant
    }

    pub(super) fn append(&mut self, op: Op, operands: &[Value]) -> Value {
        self.append_to(self.block, Instruction { op, operands: operands.into() })
    }

    fn append_to(&mut self, block: Block, instruction: Instruction) -> Value {
        let value = Value(self.function.values.len() as u32);
        let Instruction { op, operands } = &instruction;
        let is_invariant =
            op.is_pure() && !op.varies() && operands.iter().all(|&operand| self.is_invariant(operand));
        self.facts.push(Facts { max: self.bound(*op, operands).unwrap_or(u32::MAX), is_invariant });
        if !op.is_given() {
            self.function.blocks[block.index()].instructions.push(value);
        }
        self.function.values.push(instruction);
        value
    }

    pub(super) fn pure(&mut self, op: Op, operands: &[Value]) -> Value {
        let key = (
            if operands.is_empty() { Block::ENTRY } else { self.block },
            Instruction { op, operands: operands.into() },
        );
        if let Some(&value) = self.known.get(&key) {
            return value;
        }
        let value = self.append_to(key.0, key.1.clone());
        self.known.insert(key, value);
        value
    }

    fn bound(&self, op: Op, operands: &[Value]) -> Option<u32> {
        let max = |index: usize| self.max(operands[index]);
        let count = || self.function.constant(operands[1]).map(|count| count & 31);
        match op {
            Op::Constant(bits) => Some(bits),
            Op::LocalId(_) => Some(MAX_GROUP_SIZE - 1),
            Op::Channel => Some(15),
            Op::Select => Some(max(1).max(max(2))),
            Op::Unary(Unary::LeadingZeros | Unary::CountOnes) => Some(32),
            Op::Unary(Unary::Extend(bytes, Signedness::Unsigned)) => Some((1 << (8 * bytes)) - 1),
            Op::Binary(Binary::Add) => max(0).checked_add(max(1)),
            Op::Binary(Binary::MultiplyShort) => max(0).checked_mul(max(1).min(0xffff)),
            Op::Binary(Binary::And | Binary::Min(Signedness::Unsigned)) => Some(max(0).min(max(1))),
            Op::Binary(Binary::Or | Binary::Xor | Binary::Max(_) | Binary::Min(_)) => {
                u32::MAX.checked_shr((max(0) | max(1)).leading_zeros())
            }
            Op::Binary(Binary::ShiftLeft) => max(0).checked_mul(1 << count()?),
            Op::Binary(Binary::ShiftRight(Signedness::Unsigned)) => Some(max(0) >> count().unwrap_or(0)),
            _ => None,
        }
    }

    pub fn unary(&mut self, op: Unary, a: Value) -> Value {
        let undone = self.function.as_unary(a, op);
        match (op, self.function.constant(a)) {
            (Unary::Not, Some(bits)) => self.constant(!bits),
            (Unary::Negate, Some(bits)) => self.constant(bits.wrapping_neg()),
            (Unary::FNegate, Some(bits)) => self.constant(bits ^ 1 << 31),
            (Unary::FAbs, Some(bits)) => self.constant(bits & !(1 << 31)),
            (Unary::Extend(bytes, signedness), Some(bits)) => {
                let unused = 32 - 8 * u32::from(bytes);
                self.constant(signedness.shift_right(bits << unused, unused))
            }
            (Unary::Not | Unary::Negate | Unary::FNegate, _) if let Some(original) = undone => original,
            (Unary::Extend(..), _) if undone.is_some() => a,
            (Unary::Extend(bytes, signedness), _)
                if self.max(a) >> (8 * bytes - u8::from(signedness.is_signed())) == 0 =>
            {
                a
            }
            _ => self.pure(Op::Unary(op), &[a]),
        }
    }

    pub fn binary_with(&mut self, op: Binary, a: Value, constant: u32) -> Value {
        let constant = self.constant(constant);
        self.binary(op, a, constant)
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        use Binary::{
            Add, And, FAdd, FMultiply, Max, Min, MultiplyHigh, MultiplyShort, Or, ShiftLeft, ShiftRight, Xor,
        };
        use Signedness::{Signed, Unsigned};

        let commutes = matches!(op, Add | And | Or | Xor | Min(_) | Max(_) | MultiplyHigh | FAdd | FMultiply);
        let rank = |value| (self.function.constant(value).is_some(), value);
        let (a, b) = if commutes && rank(a) > rank(b) { (b, a) } else { (a, b) };
        let (left, right) = (self.function.constant(a), self.function.constant(b));
        if let Some(bits) = left.zip(right).and_then(|(left, right)| fold(op, left, right)) {
            return self.constant(bits);
        }
        match (op, right) {
            (Add | Or | Xor | ShiftLeft | ShiftRight(_), Some(0)) | (MultiplyShort, Some(1)) => a,
            (And | MultiplyShort, Some(0)) | (Or, Some(u32::MAX)) => b,
            (ShiftLeft | ShiftRight(_) | MultiplyShort, _) if left == Some(0) => a,
            (And | Or, _) if a == b => a,
            (Xor, Some(u32::MAX)) => self.unary(Unary::Not, a),
            (And, Some(mask)) if mask & mask.wrapping_add(1) == 0 && self.max(a) <= mask => a,
            (And, Some(0xff)) => self.unary(Unary::Extend(1, Unsigned), a),
            (And, Some(0xffff)) => self.unary(Unary::Extend(2, Unsigned), a),
            (MultiplyHigh, _) if self.max(a).checked_mul(self.max(b)).is_some() => self.constant(0),
            (ShiftRight(Signed), _) if self.max(a) >> 31 == 0 => self.binary(ShiftRight(Unsigned), a, b),
            (ShiftRight(Unsigned), Some(count)) if self.max(a) >> (count & 31) == 0 => self.constant(0),
            (Add, Some(outer)) if let Some((a, inner)) = self.function.as_binary_with_constant(a, Add) => {
                self.binary_with(Add, a, inner.wrapping_add(outer))
            }
            (ShiftRight(Signed), Some(outer @ ..32))
                if let Some((a, inner @ ..32)) = self.function.as_binary_with_constant(a, op) =>
            {
                self.binary_with(op, a, (inner + outer).min(31))
            }
            _ => self.pure(Op::Binary(op), &[a, b]),
        }
    }

    pub fn subtract(&mut self, a: Value, b: Value) -> Value {
        let negated = self.unary(Unary::Negate, b);
        self.binary(Binary::Add, a, negated)
    }

    /// The low dword of the product.
    pub fn multiply(&mut self, a: Value, b: Value) -> Value {
        for (a, b) in [(a, b), (b, a)] {
            match self.function.constant(b) {
                Some(factor) if factor.is_power_of_two() => {
                    return self.binary_with(Binary::ShiftLeft, a, factor.ilog2());
                }
                Some(factor @ 0xffff_0001..) => {
                    let product = self.binary_with(Binary::MultiplyShort, a, factor.wrapping_neg());
                    return self.unary(Unary::Negate, product);
                }
                Some(..=0xffff) => return self.binary(Binary::MultiplyShort, a, b),
                _ => {}
            }
        }
        if let Some((a, b)) = [(a, b), (b, a)].into_iter().find(|&(_, b)| self.max(b) <= 0xffff) {
            return self.binary(Binary::MultiplyShort, a, b);
        }
        // The factor that is shifted should be the one that can be shifted once for the whole thread.
        let (a, b) = if self.is_invariant(b) { (b, a) } else { (a, b) };
        let raised = self.binary_with(Binary::ShiftLeft, a, 16);
        let upper = self.binary_with(Binary::ShiftRight(Signedness::Unsigned), b, 16);
        let low = self.binary(Binary::MultiplyShort, a, b);
        let high = self.binary(Binary::MultiplyShort, raised, upper);
        self.binary(Binary::Add, low, high)
    }

    pub fn compare(&mut self, condition: Condition, signedness: Signedness, a: Value, b: Value) -> Value {
        let (left, right) = (self.function.constant(a), self.function.constant(b));
        if left.is_some() && right.is_none() {
            return self.compare(condition.swapped(), signedness, b, a);
        }
        let is_unsigned = !signedness.is_signed() || self.max(a) | self.max(b) < 1 << 31;
        let order = match (left, right) {
            _ if a == b => Some(std::cmp::Ordering::Equal),
            (Some(left), Some(right)) if is_unsigned => Some(left.cmp(&right)),
            (Some(left), Some(right)) => Some((left as i32).cmp(&(right as i32))),
            (_, Some(right)) if is_unsigned && self.max(a) < right => Some(std::cmp::Ordering::Less),
            (_, Some(0)) if is_unsigned && matches!(condition, Condition::Lt | Condition::Ge) => {
                Some(std::cmp::Ordering::Greater)
            }
            _ => None,
        };
        let Some(order) = order else { return self.pure(Op::Compare(condition, signedness), &[a, b]) };
        let holds = match condition {
            Condition::Eq => order.is_eq(),
            Condition::Ne => order.is_ne(),
            Condition::Gt => order.is_gt(),
            Condition::Ge => order.is_ge(),
            Condition::Lt => order.is_lt(),
            Condition::Le => order.is_le(),
        };
        self.constant(u32::from(holds).wrapping_neg())
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        let constant = |value| self.function.constant(value);
        match (constant(condition), constant(a), constant(b)) {
            (Some(0), ..) => b,
            (Some(_), ..) => a,
            _ if a == b => a,
            (_, _, Some(0)) if self.is_truth(a) => self.binary(Binary::And, condition, a),
            (_, Some(u32::MAX), _) if self.is_truth(b) => self.binary(Binary::Or, condition, b),
            _ if let Some(op) = self.as_float_limit(condition, a, b) => self.pure(Op::Binary(op), &[a, b]),
            _ => self.pure(Op::Select, &[condition, a, b]),
        }
    }

    fn is_truth(&self, value: Value) -> bool {
        matches!(self.function[value].op, Op::Compare(..) | Op::FCompare(_) | Op::Constant(0 | u32::MAX))
    }
}

fn fold(op: Binary, a: u32, b: u32) -> Option<u32> {
    Some(match op {
        Binary::Add => a.wrapping_add(b),
        Binary::MultiplyShort => a.wrapping_mul(b & 0xffff),
        Binary::MultiplyHigh => ((u64::from(a) * u64::from(b)) >> 32) as u32,
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::ShiftLeft => a << (b & 31),
        Binary::ShiftRight(signedness) => signedness.shift_right(a, b & 31),
        _ => return None,
    })
}
