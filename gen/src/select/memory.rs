//! Messages: loads, stores, atomics, fences and barriers.

use super::Selector;
use crate::ir::{Atomic, Binary, Condition, Space, Value, Width};
use crate::machine::message::{Message, Regs};
use crate::machine::{
    Flag, Instruction, Op, Opcode, Operand, OperandKind, Predicate, Reg, RegKind, Sync, Type,
};

/// r0.2 holds the group's barrier id in these bits.
const BARRIER_ID: u32 = 0x7f00_0000;

/// The address, and the data.
fn split(space: Space, operands: &[Value]) -> (&[Value], &[Value]) {
    operands.split_at(if space == Space::Global { 2 } else { 1 })
}

impl Selector<'_> {
    fn new_registers(&mut self, count: u16) -> Reg {
        self.program.new_reg(RegKind::Whole(count))
    }

    /// The instruction that writes one half of a 64-bit address to its place among the others.
    fn address_half(&mut self, half: Value, payload: Reg, is_upper: bool) -> Instruction {
        let destination = Operand::new(OperandKind::Reg(payload, if is_upper { 4 } else { 0 }), Type::Ud, 8);
        let instruction =
            match self.function.as_binary(half, Binary::Add).filter(|_| self.is_absorbable(half)) {
                Some((a, b)) => {
                    let (sources, _) = self.either_order(a, b, |this, value, _| this.term(value, false));
                    self.build(Opcode::Add, destination.typed(Type::D), &sources)
                }
                None => self.build(Opcode::Mov, destination, &[self.plain(half)]),
            };
        Instruction { continues: is_upper, ..instruction }
    }

    fn address(&mut self, address: &[Value]) -> Reg {
        let &[low, high] = address else { return self.copy_of(address[0]) };
        let payload = self.new_registers(u16::from(self.program.simd) / 4);
        for (half, is_upper) in [(low, false), (high, true)] {
            let instruction = self.address_half(half, payload, is_upper);
            self.emit_in_eights(&instruction);
        }
        payload
    }

    fn new_response(&mut self, value: Value, count: u8) -> Regs {
        let response: Regs = (0..count).map(|_| self.program.new_reg(RegKind::Varying)).collect();
        self.responses.insert(value, response.iter().copied().map(Operand::varying).collect());
        response
    }

    pub(super) fn load(&mut self, value: Value, space: Space, width: Width, address: &[Value]) {
        if self.is_uniform(value) {
            return self.load_once(value, space, width, address);
        }
        let address = self.address(address);
        let response = self.new_response(value, width.dwords());
        let simd = self.program.simd;
        self.emit(Instruction::send(
            Message::scattered(space, width, simd, address, Regs::new(), response),
            simd,
        ));
    }

    /// A gather with one channel.
    fn load_once(&mut self, value: Value, space: Space, width: Width, address: &[Value]) {
        let payload = self.new_registers(address.len() as u16);
        for (&half, byte) in address.iter().zip([0, 4]) {
            let instruction = self.build(Opcode::Mov, Operand::scalar(payload, byte), &[self.plain(half)]);
            self.emit(Instruction { continues: byte != 0, ..instruction });
        }
        let response = self.new_registers(width.dwords().into());
        let message = Message::scattered(space, width, 8, payload, Regs::new(), [response][..].into());
        self.send_if_running(message);
        let dwords = (0..width.dwords()).map(|index| {
            let scalar = self.new_scalar();
            self.alu(Opcode::Mov, scalar, &[Operand::scalar(response, 32 * u16::from(index))]);
            scalar
        });
        let dwords = dwords.collect();
        self.responses.insert(value, dwords);
    }

    /// Sends for the whole thread, unless the thread is only being dragged through this block by its fused partner.
    fn send_if_running(&mut self, message: Message) {
        let send = Instruction::send(message, 1).unmasked();
        if self.is_unconditional[self.block] {
            return self.emit(send);
        }
        let simd = self.program.simd;
        if !std::mem::replace(&mut self.knows_running_channels, true) {
            // A comparison that always holds sets the cleared flag in just the channels that are running.
            let flag = Operand::new(OperandKind::Flag(Flag::Running), Type::Uw, 0);
            let anything = Operand::scalar(Reg::HEADER, 0).typed(Type::Uw);
            self.alu(Opcode::Mov, flag, &[Operand::immediate(0, Type::Uw)]);
            let always = Instruction::alu(
                Opcode::Cmp,
                simd,
                Operand::new(OperandKind::Null, Type::Uw, 2),
                &[anything; 2],
            );
            self.emit(Instruction { condition: Some(Condition::Eq), flag: Flag::Running, ..always });
        }
        self.emit(Instruction { predicate: Some(Predicate::Any(simd)), flag: Flag::Running, ..send });
    }

    pub(super) fn store(&mut self, space: Space, width: Width, operands: &[Value]) {
        let (address, data) = split(space, operands);
        let address = self.address(address);
        let data = data.iter().map(|&dword| self.copy_of(dword)).collect();
        let simd = self.program.simd;
        self.emit(Instruction::send(
            Message::scattered(space, width, simd, address, data, Regs::new()),
            simd,
        ));
    }

    pub(super) fn atomic(&mut self, value: Value, space: Space, op: Atomic, operands: &[Value]) {
        let (address, data) = split(space, operands);
        let is_read = self.use_counts[value.index()] != 0;
        let response = self.new_response(value, is_read.into());
        let simd = self.program.simd;
        if space == Space::Global && simd != 8 {
            return self.atomic_in_halves(op, address, data, &response);
        }
        let address = self.address(address);
        let data = data.iter().map(|&dword| self.copy_of(dword)).collect();
        self.emit(Instruction::send(Message::atomic(space, op, simd, address, data, response), simd));
    }

    /// With 64-bit addresses an atomic message takes only 8 channels, so at SIMD16 each half gets payloads of its own.
    fn atomic_in_halves(&mut self, op: Atomic, address: &[Value], data: &[Value], response: &[Reg]) {
        for first_channel in [0, 8] {
            let move_half = |to: Operand, from: Operand, continues| Instruction {
                first_channel,
                continues,
                ..Instruction::alu(Opcode::Mov, 8, to, &[from])
            };
            let [addresses, payload, result] =
                [2, data.len() as u16, 1].map(|registers| self.new_registers(registers));
            // The two dwords of each address are interleaved, while each operand has a register of its own.
            let parts = [(addresses, address, 4, 8), (payload, data, 32, 4)];
            for (reg, values, step, stride) in parts {
                for (&part, index) in values.iter().zip(0..) {
                    let to = Operand::new(OperandKind::Reg(reg, step * index), Type::Ud, stride);
                    self.emit(move_half(to, self.plain(part).at_channel(first_channel), index != 0));
                }
            }
            let message = Message::atomic(
                Space::Global,
                op,
                8,
                addresses,
                [payload][..].into(),
                response.iter().map(|_| result).collect(),
            );
            self.emit(Instruction { first_channel, ..Instruction::send(message, 8) });
            if let Some(&whole) = response.first() {
                self.emit(move_half(
                    Operand::varying(whole).at_channel(first_channel),
                    Operand::varying(result),
                    first_channel != 0,
                ));
            }
        }
    }

    pub(super) fn fence(&mut self, space: Space) {
        self.wait_for(|response| Message::fence(space, response));
    }

    /// Sends a message, and reads its answer so that the scoreboard waits for it.
    pub(super) fn wait_for(&mut self, message: impl FnOnce(Reg) -> Message) {
        let response = self.new_registers(1);
        self.emit(Instruction::send(message(response), 8).unmasked());
        self.emit(Instruction::alu(Opcode::Mov, 8, Operand::NULL, &[Operand::varying(response)]).unmasked());
    }

    pub(super) fn barrier(&mut self) {
        let payload = self.new_registers(1);
        let sources = [Operand::scalar(Reg::HEADER, 8), Operand::immediate(BARRIER_ID, Type::Ud)];
        self.emit(Instruction::alu(Opcode::And, 8, Operand::varying(payload), &sources).unmasked());
        self.send_if_running(Message::signal_barrier(payload));
        self.emit(Instruction::new(Op::Sync(Sync::Barrier), 1).unmasked());
    }
}
