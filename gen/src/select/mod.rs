//! Instruction selection: Gen IR to Gen instructions on virtual registers.
//!
//! Every value is computed into a register of its own. A user that can absorb the computation (a negation, an
//! extension, a comparison, a product) looks through to its operands instead, and a last sweep drops what nobody
//! read. So no pattern needs to know who else uses a value.

mod alu;
mod memory;
mod operands;

use rustc_hash::FxHashMap;

use crate::ir::{self, Function, Op, Space, Value};
use crate::kernel::{LOCAL_ID_BYTES, payload_size};
use crate::machine::message::Message;
use crate::machine::{
    self, Block, Exit, GRF_BYTES, Instruction, MachineProgram, Opcode, Operand, OperandKind, Reg, RegKind,
    Type,
};
use crate::{CodegenError, Mode};

/// Keeps denormals of every precision. Rounding is to nearest from the start.
const FLOAT_MODE: u32 = 0x4c0;
const KEEPS_SINGLE_DENORMALS: u32 = 0x80;

/// r0, then the local ids.
const FIRST_PAYLOAD_REGISTER: u32 = 1 + LOCAL_ID_BYTES / GRF_BYTES as u32;
/// The payload cannot be spilled, and must leave room to compute.
const MAX_PAYLOAD_REGISTERS: u32 = 96;

struct Selector<'a> {
    function: &'a Function,
    program: MachineProgram,
    /// Scalars cannot be spilled, so a compile that spills makes none that live long.
    uses_scalars: bool,
    block: usize,
    /// By value: where it is, as unsigned dwords.
    homes: Vec<Operand>,
    use_counts: Vec<u32>,
    /// By value: the block that computes it.
    defining_blocks: Vec<usize>,
    /// Constants that are in registers, and the block that put each there.
    constants: FxHashMap<u32, (usize, Operand)>,
    /// The dwords that each message gave.
    responses: FxHashMap<Value, Vec<Operand>>,
    phis: FxHashMap<Value, Reg>,
    /// What the condition flag holds, and for how many channels.
    flag: Option<(Value, u8)>,
    /// Whether this block has set the flag of the running channels.
    knows_running_channels: bool,
    /// By block: whether every thread runs it exactly once.
    is_unconditional: Vec<bool>,
}

pub fn select(function: &Function, mode: Mode) -> Result<MachineProgram, CodegenError> {
    let payload_registers = FIRST_PAYLOAD_REGISTER + payload_size(&function.payload) / u32::from(GRF_BYTES);
    if payload_registers > MAX_PAYLOAD_REGISTERS {
        return Err(CodegenError::Unsupported("the kernel's arguments overflow the registers".into()));
    }
    let empty = Block { instructions: Vec::new(), exit: Exit::End };
    let mut selector = Selector {
        function,
        // The first virtual registers are the payload, under their real numbers.
        program: MachineProgram {
            name: function.name.clone(),
            simd: mode.simd,
            regs: (0..payload_registers as u8).map(RegKind::Fixed).collect(),
            blocks: vec![empty; function.blocks.len()],
        },
        uses_scalars: !mode.may_spill,
        block: 0,
        homes: vec![Operand::NULL; function.value_count()],
        use_counts: use_counts(function),
        defining_blocks: vec![0; function.value_count()],
        constants: FxHashMap::default(),
        responses: FxHashMap::default(),
        phis: FxHashMap::default(),
        flag: None,
        knows_running_channels: false,
        is_unconditional: unconditional_blocks(function),
    };
    let mode = if function.flushes_denormals { FLOAT_MODE & !KEEPS_SINGLE_DENORMALS } else { FLOAT_MODE };
    let control = Operand::new(OperandKind::Control, Type::Ud, 0);
    selector.emit(
        Instruction::alu(Opcode::Or, 1, control, &[control, Operand::immediate(mode, Type::Uw)]).unmasked(),
    );
    for (index, block) in function.blocks.iter().enumerate() {
        selector.block = index;
        selector.flag = None;
        selector.knows_running_channels = false;
        for &value in &block.instructions {
            selector.defining_blocks[value.index()] = index;
            selector.instruction(value);
        }
        selector.exit(block);
    }
    let mut program = selector.program;
    drop_unread(&mut program);
    Ok(program)
}

fn use_counts(function: &Function) -> Vec<u32> {
    let mut counts = vec![0; function.value_count()];
    let operands = function.instructions().flat_map(|value| function[value].operands.iter().copied());
    let exported = function.blocks.iter().flat_map(|block| &block.exports).map(|&(_, value)| value);
    for value in operands.chain(exported) {
        counts[value.index()] += 1;
    }
    counts
}

fn unconditional_blocks(function: &Function) -> Vec<bool> {
    let mut furthest_target = 0;
    let blocks = function.blocks.iter().enumerate().map(|(index, block)| {
        let is_unconditional = furthest_target <= index && function.layout.depth[index] == 0;
        furthest_target =
            block.exit.targets().iter().map(|target| target.index()).fold(furthest_target, usize::max);
        is_unconditional
    });
    blocks.collect()
}

/// Dead code elimination. It goes backwards, so that dropping one instruction can free those that it reads.
fn drop_unread(program: &mut MachineProgram) {
    let mut readers = vec![0u32; program.regs.len()];
    for reg in program.instructions().flat_map(Instruction::reads) {
        readers[reg.index()] += 1;
    }
    for block in program.blocks.iter_mut().rev() {
        block.instructions.reverse();
        block.instructions.retain(|instruction| {
            let is_dead = instruction.destination.reg().is_some_and(|reg| readers[reg.index()] == 0);
            if is_dead {
                for reg in instruction.reads() {
                    readers[reg.index()] -= 1;
                }
            }
            !is_dead
        });
        block.instructions.reverse();
    }
}

impl Selector<'_> {
    fn emit(&mut self, instruction: Instruction) {
        self.program.blocks[self.block].instructions.push(instruction);
    }

    /// One channel without the mask for a scalar destination, and otherwise all that are running.
    fn build(&self, opcode: Opcode, destination: Operand, sources: &[Operand]) -> Instruction {
        let is_scalar = destination.stride == 0;
        let width = if is_scalar { 1 } else { self.program.simd };
        Instruction { no_mask: is_scalar, ..Instruction::alu(opcode, width, destination, sources) }
    }

    fn alu(&mut self, opcode: Opcode, destination: Operand, sources: &[Operand]) {
        self.emit(self.build(opcode, destination, sources));
    }

    /// `instruction` as one or two, each of at most 8 channels.
    fn in_eights(instruction: &Instruction) -> impl Iterator<Item = Instruction> {
        (0..instruction.width).step_by(8).map(|first_channel| Instruction {
            width: instruction.width.min(8),
            first_channel,
            destination: instruction.destination.at_channel(first_channel),
            sources: instruction.sources.iter().map(|source| source.at_channel(first_channel)).collect(),
            continues: instruction.continues || first_channel != 0,
            ..instruction.clone()
        })
    }

    fn emit_in_eights(&mut self, instruction: &Instruction) {
        self.program.blocks[self.block].instructions.extend(Self::in_eights(instruction));
    }

    fn is_uniform(&self, value: Value) -> bool {
        self.uses_scalars && self.function.uniform[value.index()]
    }

    fn new_scalar(&mut self) -> Operand {
        Operand::scalar(self.program.new_reg(RegKind::Scalar { alignment: 4 }), 0)
    }

    /// Makes the register that will hold `value`.
    fn define(&mut self, value: Value) -> Operand {
        self.homes[value.index()] = if self.is_uniform(value) {
            self.new_scalar()
        } else {
            Operand::varying(self.program.new_reg(RegKind::Varying))
        };
        self.homes[value.index()]
    }

    /// Predecessors write this register, and the phi copies it (Sreedhar and others, 1999, method I). That needs
    /// no split edge and no care for the order of the copies, and coalescing removes most of them.
    fn phi_register(&mut self, phi: Value) -> Operand {
        Operand::varying(*self.phis.entry(phi).or_insert_with(|| self.program.new_reg(RegKind::Varying)))
    }

    fn instruction(&mut self, value: Value) {
        let ir::Instruction { op, operands } = &self.function[value];
        match *op {
            Op::Constant(_) | Op::Header(_) | Op::Payload(_) => unreachable!("given values are in no block"),
            Op::Late(late) => self.move_to(value, Operand::new(OperandKind::Late(late), Type::Ud, 0)),
            Op::LocalId(axis) => self.move_to(value, operands::local_id(axis)),
            Op::Channel => self.channel(value),
            Op::Phi => {
                let incoming = self.phi_register(value);
                self.move_to(value, incoming);
            }
            Op::Part(index) => self.homes[value.index()] = self.responses[&operands[0]][usize::from(index)],
            Op::Unary(op) => self.unary(value, op, operands[0]),
            Op::Binary(op) => self.binary(value, op, operands[0], operands[1]),
            Op::Compare(..) | Op::FCompare(_) => {
                let destination = self.define(value);
                let comparison = self.comparison(value, destination);
                self.emit(Instruction { flag: machine::Flag::Ignored, ..comparison });
            }
            Op::Fma => self.fma(value, [operands[0], operands[1], operands[2]]),
            Op::Select => self.choose(value, operands[0], operands[1], operands[2]),
            Op::Load { space, width, .. } => self.load(value, space, width, operands),
            Op::Store(space, width) => self.store(space, width, operands),
            Op::Atomic(space, op) => self.atomic(value, space, op, operands),
            Op::Fence(space) => self.fence(space),
            Op::Barrier => self.barrier(),
        }
    }

    fn move_to(&mut self, value: Value, source: Operand) {
        let destination = self.define(value);
        self.alu(Opcode::Mov, destination, &[source]);
    }

    fn channel(&mut self, value: Value) {
        let numbers = Operand::new(OperandKind::Reg(self.program.new_reg(RegKind::Whole(1)), 0), Type::W, 2);
        self.emit(
            Instruction::alu(Opcode::Mov, 8, numbers, &[Operand::immediate(0x7654_3210, Type::V)]).unmasked(),
        );
        if self.program.simd == 16 {
            let upper = Instruction::alu(
                Opcode::Add,
                8,
                numbers.at_channel(8),
                &[numbers, Operand::immediate(8, Type::W)],
            );
            self.emit(Instruction { continues: true, ..upper.unmasked() });
        }
        self.move_to(value, numbers.typed(Type::Uw));
    }

    fn exit(&mut self, block: &ir::BlockData) {
        // The flag is set first, while the old values of the phis are still there to be compared.
        self.program.blocks[self.block].exit = match block.exit {
            ir::Exit::Return => {
                self.end_thread();
                Exit::End
            }
            ir::Exit::Jump(target) => Exit::Jump(target.index()),
            ir::Exit::Branch(_, [yes, no]) if yes == no => Exit::Jump(yes.index()),
            ir::Exit::Branch(condition, [yes, no]) => {
                let is_inverted = self.set_flag(condition, self.program.simd);
                Exit::Branch(if is_inverted { [no.index(), yes.index()] } else { [yes.index(), no.index()] })
            }
        };
        for &(phi, value) in &block.exports {
            let register = self.phi_register(phi);
            self.alu(Opcode::Mov, register, &[self.plain(value)]);
        }
    }

    fn end_thread(&mut self) {
        // As Intel's compiler does: on Gen12LP a thread must not end with writes in flight.
        let function = self.function;
        let writes_global =
            |value| matches!(function[value].op, Op::Store(Space::Global, _) | Op::Atomic(Space::Global, _));
        if function.instructions().any(writes_global) {
            self.wait_for(Message::drain);
        }
        // Wa_14010017096: a thread that has used the accumulator must leave it clear.
        if self
            .program
            .instructions()
            .any(|instruction| instruction.destination.kind == OperandKind::Accumulator)
        {
            let accumulator = Operand::new(OperandKind::Accumulator, Type::F, 4);
            let zero = Operand::immediate(0, Type::F);
            self.emit(Instruction::alu(Opcode::Mov, 16, accumulator, &[zero]).unmasked());
        }
        // The message that ends a thread must come from one of the last 16 registers.
        let header = self.program.new_reg(RegKind::Fixed(127));
        self.emit(Instruction::copy(8, header, Reg::HEADER).unmasked());
        self.emit(Instruction::send(Message::end_thread(header), 8).unmasked());
    }
}
