//! Messages to the data ports and the gateway.
//!
//! A descriptor is first read into one of a few shapes. The lengths that it states must be exactly what the
//! shape needs: the hardware would hang, or read registers that were not meant for it.

use super::{Thread, channels};
use crate::Refusal;
use crate::batch::Bases;
use crate::isa::{Instruction, Send, Span};
use crate::memory::GpuMemory;
use crate::walker::POISON;

const GATEWAY: u32 = 0x3;
const THREAD_SPAWNER: u32 = 0x7;
const DATA_PORT_0: u32 = 0xa;
const DATA_PORT_1: u32 = 0xc;

/// Intel's compiler tags local pointers with this bit, which the data port ignores.
const LOCAL_TAG: u64 = 1 << 28;

/// Atomics on floats have a message of their own. We number them after those on integers.
const ON_FLOATS: u32 = 16;
const FLOAT_MAX: u32 = ON_FLOATS | 1;
const FLOAT_MIN: u32 = ON_FLOATS | 2;

/// What the threads of a work-group share.
pub(crate) struct Ports<'a> {
    pub memory: &'a GpuMemory,
    pub bases: Bases,
    pub binding_table: u32,
    pub local: Vec<u8>,
    pub scratch_size: u32,
    /// The group's barrier id, if the interface descriptor asked for one.
    pub barrier: Option<u32>,
}

#[derive(Clone, Copy)]
enum Surface {
    Local,
    /// Addresses are offsets from this base.
    Stateless(u64),
    /// Outside it, reads give zero and writes are dropped.
    Buffer {
        base: u64,
        size: u64,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum MessageAction {
    Read,
    Write,
    Atomic { operation: u32, returns: bool },
}

/// A message with an address for each channel.
struct ScatteredMessage {
    action: MessageAction,
    simd: usize,
    address_size: usize,
    alignment: u64,
    /// The bytes of one element in memory. In registers it takes a dword or more.
    element_size: usize,
    /// A bit for each of the elements behind an address that is transferred.
    elements: u32,
}

pub(super) fn end_thread(instruction: &Instruction, send: &Send) -> Result<(), Refusal> {
    if send.unit == THREAD_SPAWNER && send.descriptor == 0x10 {
        return check_lengths(instruction, send, 32, 0);
    }
    Err(instruction.illegal("a compute thread ends with a message to the thread spawner"))
}

fn length(span: Span) -> usize {
    usize::from(span.end - span.start)
}

fn check_lengths(
    instruction: &Instruction,
    send: &Send,
    payload: usize,
    response: usize,
) -> Result<(), Refusal> {
    let stated = (length(send.payload[0]) + length(send.payload[1]), length(send.response));
    if stated == (payload, response) {
        return Ok(());
    }
    Err(instruction
        .illegal(format!("the message sends {payload} bytes and gets {response}, but states {stated:?}")))
}

/// Where byte `index` of the message lies in the registers.
fn payload_offset(send: &Send, index: usize) -> usize {
    match index.checked_sub(length(send.payload[0])) {
        None => usize::from(send.payload[0].start) + index,
        Some(rest) => usize::from(send.payload[1].start) + rest,
    }
}

/// Reads the descriptors of gathers, scatters and atomics.
fn scattered(unit: u32, descriptor: u32) -> Option<ScatteredMessage> {
    let control = |high: u32, low: u32| descriptor >> low & ((2 << (high - low)) - 1);
    let kind = control(18, 14);
    let action = |is_write| if is_write { MessageAction::Write } else { MessageAction::Read };
    let dwords = ScatteredMessage {
        action: MessageAction::Read,
        simd: 8,
        address_size: 4,
        alignment: 4,
        element_size: 4,
        elements: 1,
    };
    let atomic = MessageAction::Atomic { operation: control(11, 8), returns: control(13, 13) == 1 };
    Some(match (unit, kind) {
        _ if control(19, 19) == 1 => return None,
        // Byte scattered reads and writes.
        (DATA_PORT_0, 0x04 | 0x0c) if control(11, 10) < 3 => ScatteredMessage {
            action: action(kind == 0x0c),
            simd: 8 << control(8, 8),
            alignment: 1,
            element_size: 1 << control(11, 10),
            ..dwords
        },
        // Untyped surface reads and writes, with addresses of 32 or 64 bits.
        (DATA_PORT_1, 0x01 | 0x09 | 0x11 | 0x19) if matches!(control(13, 12), 1 | 2) => ScatteredMessage {
            action: action(kind & 8 != 0),
            simd: 32 >> control(13, 12),
            address_size: 4 << (kind >> 4),
            elements: !control(11, 8) & 0xf,
            ..dwords
        },
        // Scattered reads and writes with 64-bit addresses.
        (DATA_PORT_1, 0x10 | 0x1a) => {
            let count = 1 << control(11, 10);
            let (alignment, element_size, elements) = match control(9, 8) {
                0 if count < 8 => (1, count, 1),
                1 => (4, 4, (1 << count) - 1),
                2 => (8, 8, (1 << count) - 1),
                _ => return None,
            };
            let simd = 8 << control(12, 12);
            ScatteredMessage {
                action: action(kind == 0x1a),
                simd,
                address_size: 8,
                alignment,
                element_size,
                elements,
            }
        }
        // Atomics: on integers with addresses of 32 bits and of 64, and then on floats.
        (DATA_PORT_1, 0x02) => ScatteredMessage { action: atomic, simd: 16 >> control(12, 12), ..dwords },
        (DATA_PORT_1, 0x12) if control(12, 12) == 0 => {
            ScatteredMessage { action: atomic, address_size: 8, ..dwords }
        }
        (DATA_PORT_1, 0x1d) if control(12, 12) == 0 => {
            let action = MessageAction::Atomic {
                operation: ON_FLOATS | control(11, 8),
                returns: control(13, 13) == 1,
            };
            ScatteredMessage { action, address_size: 8, ..dwords }
        }
        _ => return None,
    })
}

fn atomic_operand_count(operation: u32) -> usize {
    match operation {
        5 | 6 | 15 => 0, // increment and the two decrements
        14 => 2,         // compare and exchange
        _ => 1,
    }
}

fn atomic_result(operation: u32, old: u32, [a, b]: [u32; 2]) -> Option<u32> {
    Some(match operation {
        1 => old & a,
        2 => old | a,
        3 => old ^ a,
        4 => a,
        5 => old.wrapping_add(1),
        6 => old.wrapping_sub(1),
        7 => old.wrapping_add(a),
        8 => old.wrapping_sub(a),
        9 => a.wrapping_sub(old),
        10 => (old as i32).max(a as i32) as u32,
        11 => (old as i32).min(a as i32) as u32,
        12 => old.max(a),
        13 => old.min(a),
        14 if old == a => b,
        14 => old,
        FLOAT_MAX => f32::from_bits(old).max(f32::from_bits(a)).to_bits(),
        FLOAT_MIN => f32::from_bits(old).min(f32::from_bits(a)).to_bits(),
        _ => return None,
    })
}

impl Ports<'_> {
    fn surface(
        &self,
        instruction: &Instruction,
        index: u32,
        address_size: usize,
    ) -> Result<Surface, Refusal> {
        match (index, address_size) {
            (253 | 255, 8) => Ok(Surface::Stateless(0)),
            (_, 8) => Err(instruction.illegal("a 64-bit address on a surface that is not stateless")),
            (253 | 255, _) => Ok(Surface::Stateless(self.bases.general)),
            (254, _) => Ok(Surface::Local),
            _ => self
                .bound_buffer(index)
                .ok_or_else(|| instruction.stray(format!("no buffer is bound at {index}"))),
        }
    }

    fn bound_buffer(&self, index: u32) -> Option<Surface> {
        let [entry] = self.memory.dwords(self.bases.surface + u64::from(self.binding_table + 4 * index))?;
        let state: [u32; 10] = self.memory.dwords(self.bases.surface + u64::from(entry & !0x3f))?;
        let last = state[2] & 0x7f | (state[2] >> 16 & 0x3fff) << 7 | state[3] & !0x1f_ffff;
        let base = u64::from(state[8]) | u64::from(state[9]) << 32;
        // Surface type 4 is a buffer, and 7 is null.
        match state[0] >> 29 {
            4 => Some(Surface::Buffer { base, size: u64::from(last) + 1 }),
            7 => Some(Surface::Buffer { base, size: 0 }),
            _ => None,
        }
    }

    /// Moves `bytes` from memory, or to it.
    #[inline(always)]
    fn transfer(&mut self, surface: Surface, address: u64, bytes: &mut [u8], is_write: bool) -> Option<()> {
        let address = match surface {
            Surface::Local => {
                let local = self.local.get_mut((address & !LOCAL_TAG) as usize..)?.get_mut(..bytes.len())?;
                if is_write {
                    local.copy_from_slice(bytes);
                } else {
                    bytes.copy_from_slice(local);
                }
                return Some(());
            }
            Surface::Buffer { size, .. } if address + bytes.len() as u64 > size => {
                if !is_write {
                    bytes.fill(0);
                }
                return Some(());
            }
            Surface::Stateless(base) | Surface::Buffer { base, .. } => base.wrapping_add(address),
        };
        if is_write { self.memory.write(address, bytes) } else { self.memory.read(address, bytes) }
    }
}

fn stray(instruction: &Instruction, surface: Surface, address: u64) -> Refusal {
    let space = if matches!(surface, Surface::Local) { "local" } else { "global" };
    instruction.stray(format!("{space} address {address:#x} is outside the kernel's memory"))
}

impl Thread {
    pub(super) fn send(
        &mut self,
        instruction: &Instruction,
        send: &Send,
        enabled: u32,
        ports: &mut Ports,
    ) -> Result<(), Refusal> {
        let descriptor = send.descriptor;
        if let Some(message) = scattered(send.unit, descriptor) {
            return self.scatter(instruction, send, &message, enabled, ports);
        }
        if enabled == 0 {
            return Ok(());
        }
        let header = |index: usize| self.registers.dword(usize::from(send.payload[0].start) + 4 * index);
        let block_size = [16, 0, 32, 64, 128, 0, 0, 0][descriptor as usize >> 8 & 7];
        let (surface, address) = match (send.unit, descriptor >> 14) {
            (GATEWAY, 0) if descriptor == 4 => {
                if ports.barrier != Some(header(2) >> 24 & 0x7f) || self.signalled_barrier {
                    return Err(Refusal::Hang(
                        "a thread signals a barrier that is not its group's to signal".into(),
                    ));
                }
                self.signalled_barrier = true;
                return check_lengths(instruction, send, 32, 0);
            }
            // A fence, which answers if it is asked to commit.
            (DATA_PORT_0, 0x27) => {
                return check_lengths(instruction, send, 32, 32 * (descriptor as usize >> 13 & 1));
            }
            (DATA_PORT_0, 0x30..) => return self.scratch_block(instruction, send, enabled, ports),
            // Block reads: at an offset in units of 16 bytes, at one in bytes, and at a 64-bit address.
            (DATA_PORT_0, 0x20) => {
                (ports.surface(instruction, descriptor & 0xff, 4)?, u64::from(header(2) << 4))
            }
            (DATA_PORT_0, 0x21) => (ports.surface(instruction, descriptor & 0xff, 4)?, u64::from(header(2))),
            (DATA_PORT_1, 0x34) => (
                ports.surface(instruction, descriptor & 0xff, 8)?,
                u64::from(header(0)) | u64::from(header(1)) << 32,
            ),
            (unit, _) => {
                return Err(instruction.illegal(format!("unknown message {descriptor:#x} to unit {unit:#x}")));
            }
        };
        if block_size == 0 || !address.is_multiple_of(4) {
            return Err(instruction.illegal("a block read is misaligned, or of a size that is not simulated"));
        }
        check_lengths(instruction, send, 32, block_size.max(32))?;
        let dwords = self.registers.span(send.response)[..block_size].chunks_mut(4);
        for (dword, address) in dwords.zip((address..).step_by(4)) {
            ports
                .transfer(surface, address, dword, false)
                .ok_or_else(|| stray(instruction, surface, address))?;
        }
        Ok(())
    }

    fn scratch_block(
        &mut self,
        instruction: &Instruction,
        send: &Send,
        enabled: u32,
        ports: &mut Ports,
    ) -> Result<(), Refusal> {
        let is_write = send.descriptor & 1 << 17 != 0;
        let offset = 32 * (send.descriptor & 0xfff);
        let size = 32 << (send.descriptor >> 12 & 3);
        let (payload, response) = if is_write { (32 + size, 0) } else { (32, size) };
        check_lengths(instruction, send, payload, response)?;
        let base = self.registers.dword(usize::from(send.payload[0].start) + 20) & !0x3ff;
        if base != self.scratch || offset + size as u32 > ports.scratch_size {
            return Err(
                instruction.stray(format!("offset {offset:#x} is outside the thread's scratch space"))
            );
        }
        let surface = Surface::Stateless(ports.bases.general + u64::from(base));
        for index in 0..size / 4 {
            // A write in dword mode obeys the execution mask.
            let is_masked = is_write && send.descriptor & 1 << 16 != 0;
            if is_masked && enabled & 1 << (index % instruction.width as usize) == 0 {
                continue;
            }
            let at = if is_write {
                payload_offset(send, 32 + 4 * index)
            } else {
                usize::from(send.response.start) + 4 * index
            };
            let address = u64::from(offset) + 4 * index as u64;
            let bytes = self.registers.span(Span { start: at as u16, end: at as u16 + 4 });
            ports
                .transfer(surface, address, bytes, is_write)
                .ok_or_else(|| stray(instruction, surface, address))?;
        }
        Ok(())
    }

    fn scatter(
        &mut self,
        instruction: &Instruction,
        send: &Send,
        message: &ScatteredMessage,
        enabled: u32,
        ports: &mut Ports,
    ) -> Result<(), Refusal> {
        let &ScatteredMessage { action, simd, address_size, alignment, element_size, elements } = message;
        let slot_size = element_size.max(4);
        let addresses_size = simd * address_size;
        let row = simd * slot_size;
        let (sent, received) = match action {
            MessageAction::Read => (0, elements.count_ones() as usize),
            MessageAction::Write => (elements.count_ones() as usize, 0),
            MessageAction::Atomic { operation, returns } => (atomic_operand_count(operation), returns.into()),
        };
        check_lengths(instruction, send, addresses_size + sent * row, received * row)?;
        if instruction.width as usize > simd {
            return Err(instruction.illegal("the instruction has more channels than its message"));
        }
        let surface = ports.surface(instruction, send.descriptor & 0xff, address_size)?;

        // The response may replace the payload, so all addresses are read first.
        let mut addresses = [0; 16];
        for channel in channels(enabled) {
            let at = payload_offset(send, channel * address_size);
            let high = if address_size == 8 { self.registers.dword(at + 4) } else { 0 };
            addresses[channel] = u64::from(self.registers.dword(at)) | u64::from(high) << 32;
            if addresses[channel] & (alignment - 1) != 0 {
                return Err(instruction.stray(format!("address {:#x} is misaligned", addresses[channel])));
            }
        }
        for (index, element) in channels(elements).enumerate() {
            for channel in channels(enabled) {
                let slot = index * row + channel * slot_size;
                let sent_at = addresses_size + slot;
                let response_at = usize::from(send.response.start) + slot;
                for part in (0..slot_size).step_by(4) {
                    let address = addresses[channel] + (element * element_size + part) as u64;
                    let mut transfer = |value: u32, is_write| {
                        let mut bytes = value.to_le_bytes();
                        let done = match element_size {
                            4.. => ports.transfer(surface, address, &mut bytes, is_write),
                            _ => ports.transfer(surface, address, &mut bytes[..element_size], is_write),
                        };
                        done.map(|()| u32::from_le_bytes(bytes))
                            .ok_or_else(|| stray(instruction, surface, address))
                    };
                    let operand =
                        |index| self.registers.dword(payload_offset(send, sent_at + index * row + part));
                    // The bytes above a narrow element are undefined.
                    let undefined = u32::from_le_bytes([POISON; 4]);
                    let value = if action == MessageAction::Write {
                        transfer(operand(0), true)?
                    } else {
                        transfer(undefined, false)?
                    };
                    if let MessageAction::Atomic { operation, .. } = action {
                        let operands =
                            std::array::from_fn(|index| if index < sent { operand(index) } else { 0 });
                        let unknown = || instruction.illegal(format!("unknown atomic operation {operation}"));
                        transfer(atomic_result(operation, value, operands).ok_or_else(unknown)?, true)?;
                    }
                    if received != 0 {
                        self.registers.set_dword(response_at + part, value);
                    }
                }
            }
        }
        Ok(())
    }
}
