//! A thread's registers, read and written a whole operand at a time.
//!
//! The number of channels is a constant parameter, so that these loops become a few vector instructions.

use std::array;

use super::channels;
use crate::isa::{CONTROL, FILE_END, FLAGS, GRF_END, Operand, OperandKind, Span, Type};
use crate::walker::POISON;

/// Room for reading 32 dwords from any offset, with no check on each.
const SIZE: usize = FILE_END as usize + 128;

pub(super) struct Registers {
    bytes: Box<[u8; SIZE]>,
    /// The accumulator keeps all of an integer product, for `mach` to finish.
    pub products: [i64; 8],
}

impl Registers {
    pub fn new() -> Self {
        Self { bytes: Box::new([0; SIZE]), products: [0; 8] }
    }

    pub fn reset(&mut self, payload: &[&[u8]]) {
        self.bytes.fill(POISON);
        self.set_dword(CONTROL.into(), 0);
        let mut at = 0;
        for part in payload {
            self.bytes[at..at + part.len()].copy_from_slice(part);
            at += part.len();
        }
    }

    #[inline]
    pub fn dword(&self, at: usize) -> u32 {
        u32::from_le_bytes(array::from_fn(|byte| self.bytes[at..at + 4][byte]))
    }

    #[inline]
    pub fn set_dword(&mut self, at: usize, value: u32) {
        self.bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
    }

    pub fn span(&mut self, span: Span) -> &mut [u8] {
        &mut self.bytes[span.start.into()..span.end.into()]
    }

    #[inline]
    pub fn flags(&self, flag: u32) -> u32 {
        self.dword(usize::from(FLAGS) + 4 * (flag as usize / 2)) >> (16 * (flag % 2))
    }

    pub fn set_flags(&mut self, flag: u32, which: u32, values: u32) {
        let at = usize::from(FLAGS) + 4 * (flag as usize / 2);
        let shift = 16 * (flag % 2);
        self.set_dword(at, self.dword(at) & !(which << shift) | (values & which) << shift);
    }

    /// The bits of each channel, extended from the operand's type. `None` if an enabled channel of an indirect
    /// operand points outside the registers.
    #[inline]
    pub fn read<const N: usize>(&self, operand: &Operand, enabled: u32) -> Option<[u32; N]> {
        let at = |channel: usize| usize::from(operand.offsets[channel]);
        let bits: [u32; N] = match operand.kind {
            OperandKind::Null => [0; N],
            OperandKind::Immediate(value) => [value; N],
            OperandKind::Nibbles(packed) => array::from_fn(|channel| {
                let top = packed << (28 - 4 * (channel % 8));
                if operand.ty.is_signed() { (top as i32 >> 28) as u32 } else { top >> 28 }
            }),
            OperandKind::Scalar => [self.dword(at(0)); N],
            OperandKind::Packed if operand.ty.size() == 4 => {
                let (dwords, _) = self.bytes[at(0)..at(0) + 4 * N].as_chunks();
                return Some(array::from_fn(|channel| u32::from_le_bytes(dwords[channel])));
            }
            OperandKind::Packed | OperandKind::Strided => array::from_fn(|channel| self.dword(at(channel))),
            OperandKind::Indirect(displacement) => {
                let mut bits = [0; N];
                for channel in channels(enabled) {
                    let target = (self.dword(at(channel)) as u16).wrapping_add_signed(displacement);
                    if target >= GRF_END || !target.is_multiple_of(operand.ty.size()) {
                        return None;
                    }
                    bits[channel] = self.dword(target.into());
                }
                bits
            }
        };
        Some(extend(bits, operand.ty))
    }

    #[inline]
    pub fn write<const N: usize>(&mut self, operand: &Operand, enabled: u32, bits: [u32; N]) {
        let at = |channel: usize| usize::from(operand.offsets[channel]);
        match (operand.kind, operand.ty.size()) {
            (OperandKind::Null, _) => {}
            (OperandKind::Packed, 4) => {
                let (dwords, _) = self.bytes[at(0)..at(0) + 4 * N].as_chunks_mut();
                for channel in 0..N {
                    let keep = u32::from(enabled & 1 << channel != 0).wrapping_sub(1);
                    dwords[channel] =
                        (u32::from_le_bytes(dwords[channel]) & keep | bits[channel] & !keep).to_le_bytes();
                }
            }
            (_, size) => {
                let mask = u32::MAX >> (32 - 8 * size);
                for channel in channels(enabled) {
                    self.set_dword(at(channel), self.dword(at(channel)) & !mask | bits[channel] & mask);
                }
            }
        }
    }
}

/// Extends the low bits of each dword as `ty` says.
#[inline]
pub(super) fn extend<const N: usize>(bits: [u32; N], ty: Type) -> [u32; N] {
    let unused = 32 - 8 * u32::from(ty.size());
    if ty.is_signed() {
        array::from_fn(|channel| ((bits[channel] << unused) as i32 >> unused) as u32)
    } else {
        array::from_fn(|channel| bits[channel] << unused >> unused)
    }
}
