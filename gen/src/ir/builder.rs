//! Builds Gen IR: its blocks and phis, and what a kernel is given or declares.
//!
//! The operations are in `dword`, `integer`, `float` and `memory`.

use rustc_hash::FxHashMap;

use super::memory::Recent;
use super::{
    Binary, Block, BlockData, Exit, Function, Instruction, Int, Late, LaunchValue, Op, Value, layout,
    opt_dead, opt_share, opt_unpack,
};
use crate::CodegenError;
use crate::kernel::{Content, MAX_GROUP_SIZE, MAX_LOCAL_MEMORY, PayloadField, Relocation};

/// How a kernel argument is passed.
#[derive(Clone, Copy, Debug)]
pub enum Parameter {
    Value { size: u32 },
    GlobalPointer,
    LocalPointer { alignment: u32 },
}

#[derive(Clone, Copy)]
struct ValueInfo {
    /// An upper bound on the value, as an unsigned number.
    max: u32,
    /// Whether it follows from the launch and the group alone, and so is the same in all of a thread's work-items.
    is_invariant: bool,
}

/// Where a builder was before it went to the entry block.
#[must_use]
pub struct Suspended(Block, Recent);

pub struct Builder {
    pub(super) function: Function,
    pub(super) block: Block,
    pub(super) recent: Recent,
    info: Vec<ValueInfo>,
    /// Value numbering: the pure instructions that each block has already.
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
            info: Vec::new(),
            known: FxHashMap::default(),
        }
    }

    /// Says whether arithmetic takes denormal singles as zero, and gives zero for them.
    pub fn flushing_denormals(mut self, flushes: bool) -> Self {
        self.function.flushes_denormals = flushes;
        self
    }

    /// The control flow must be reducible.
    pub fn finish(self) -> Result<Function, CodegenError> {
        let mut function = self.function;
        if function.local_memory > MAX_LOCAL_MEMORY {
            let size = function.local_memory;
            return Err(CodegenError::Unsupported(format!(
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
        self.block = block;
        self.recent = recent;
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
                let offset = self.payload(Content::LocalPointer { index, alignment }, 8)[0];
                // As with Intel's driver, the offset counts from the end of the kernel's own variables.
                self.function.local_memory = self.function.local_memory.next_multiple_of(128);
                let offset = self.binary_with(Binary::Add, offset, self.function.local_memory);
                self.short_pointer(offset).words.to_vec()
            }
        }
    }

    /// Where the last `local` argument ends, counted from the first one's start.
    pub fn local_argument_bytes(&mut self) -> Value {
        let mut contents = self.function.payload.iter().map(|field| field.content);
        match contents.rfind(|content| matches!(content, Content::LocalPointer { .. })) {
            Some(last) => self.payload(last, 8)[1],
            None => self.constant(0),
        }
    }

    pub fn implicit(&mut self, what: LaunchValue, dword: usize) -> Value {
        let value = self.payload(Content::Implicit(what), what.size())[dword];
        if what == LaunchValue::LocalSize {
            self.assume_at_most(value, MAX_GROUP_SIZE);
        }
        value
    }

    fn payload(&mut self, content: Content, size: u32) -> Vec<Value> {
        let fields = &mut self.function.payload;
        let known = fields.iter().find(|field| field.content == content).map(|field| field.offset);
        let offset = known.unwrap_or_else(|| {
            let end = fields.last().map_or(0, |last| last.offset + last.size);
            let offset = end.next_multiple_of(if size == 8 { 8 } else { 4 });
            fields.push(PayloadField { content, offset, size });
            offset
        });
        (offset..offset + size).step_by(4).map(|at| self.pure(Op::Payload(at), &[])).collect()
    }

    pub fn group_id(&mut self, axis: usize) -> Value {
        // The hardware puts the ids in r0.1, r0.6 and r0.7.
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
        // The upper bits of r0.5 are the offset of the thread's scratch space. Spills come first in it.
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
        self.info[value.index()].max = self.max(value).min(max);
    }

    pub(super) fn max(&self, value: Value) -> u32 {
        self.info[value.index()].max
    }

    pub(super) fn is_invariant(&self, value: Value) -> bool {
        self.info[value.index()].is_invariant
    }

    pub(super) fn append(&mut self, op: Op, operands: &[Value]) -> Value {
        self.append_to(self.block, Instruction { op, operands: operands.into() })
    }

    fn append_to(&mut self, block: Block, instruction: Instruction) -> Value {
        let value = Value(self.function.values.len() as u32);
        let Instruction { op, operands } = &instruction;
        let is_invariant =
            op.is_pure() && !op.varies() && operands.iter().all(|&operand| self.is_invariant(operand));
        self.info.push(ValueInfo { max: self.bound(*op, operands).unwrap_or(u32::MAX), is_invariant });
        if !op.is_given() {
            self.function.blocks[block.index()].instructions.push(value);
        }
        self.function.values.push(instruction);
        value
    }

    /// Appends an instruction that has no effect, unless the block has its like already. One without operands goes to
    /// the entry block, where every block can use it.
    pub(super) fn pure(&mut self, op: Op, operands: &[Value]) -> Value {
        let block = if operands.is_empty() { Block::ENTRY } else { self.block };
        let key = (block, Instruction { op, operands: operands.into() });
        if let Some(&value) = self.known.get(&key) {
            return value;
        }
        let value = self.append_to(block, key.1.clone());
        self.known.insert(key, value);
        value
    }
}
