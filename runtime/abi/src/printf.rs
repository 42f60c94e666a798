//! How `printf` travels from a kernel to the host, which does the formatting.
//!
//! A kernel appends records to a buffer that starts with a [`HEADER_SIZE`]-byte header: a `u32` count of
//! the bytes reserved after the header, then their `u32` capacity. A record is the `u64` index of its
//! [`Call`], then the arguments, each padded to 8 bytes. The buffer starts zeroed and indices start at 1,
//! so a zero ends the records even where one did not fit.
//!
//! For a checked kernel, the first bytes after the header are reserved from the start, for a [`checks::FaultRecord`].

use serde::{Deserialize, Serialize};

use crate::{KernelInfo, checks};

pub const HEADER_SIZE: usize = size_of::<Header>();

/// The answer to `CL_DEVICE_PRINTF_BUFFER_SIZE`.
pub const BUFFER_SIZE: usize = 4 << 20;

/// The two words that a launch's buffer starts with.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Header {
    pub reserved: u32,
    pub capacity: u32,
}

impl Header {
    /// `None` if the kernel needs no buffer.
    pub fn for_kernel(kernel: &KernelInfo) -> Option<Self> {
        let reserved = if kernel.checks.is_some() { size_of::<checks::FaultRecord>() } else { 0 };
        let capacity = reserved + if kernel.printf.calls.is_empty() { 0 } else { BUFFER_SIZE };
        (capacity > 0).then_some(Self { reserved: reserved as u32, capacity: capacity as u32 })
    }
}

// Program binaries of release 0.1.0 store this and the types in it, so their layout stays.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// A record with index `n` belongs to `calls[n - 1]`.
    pub calls: Vec<Call>,
    /// The bytes of each `constant` variable that a format or a `%s` may point into, without the zeros at its end.
    pub constants: Vec<Vec<u8>>,
}

/// Tells a [`constant_id`] from an address. No address on any device has this bit.
const IN_A_CONSTANT: u64 = 1 << 63;

/// What a [`Slot::String`] holds for the start of `constants[index]`. An offset in bytes may be added.
pub fn constant_id(index: usize) -> u64 {
    IN_A_CONSTANT | (index as u64) << 32
}

impl Table {
    /// The string that `id` points to, without its NUL, if it lies in one of the program's constants.
    pub fn string(&self, slot: Slot, id: u64) -> Option<&[u8]> {
        let (index, offset) = match slot {
            Slot::String => (id.checked_sub(IN_A_CONSTANT)? >> 32, id as u32),
            Slot::Literal => (id, 0),
            Slot::Integer { .. } | Slot::Float { .. } => return None,
        };
        let rest = self.constants.get(index as usize)?.get(offset as usize..).unwrap_or_default();
        rest.split(|&byte| byte == 0).next()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// The format, which is a [`Slot::String`], and then the arguments.
    pub slots: Vec<Slot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Slot {
    /// `lanes` integers of `bytes` each, packed. A pointer is one integer of 8 bytes.
    Integer { bytes: u8, lanes: u8 },
    /// `lanes` floats of `bytes` each, packed.
    Float { bytes: u8, lanes: u8 },
    /// What code of release 0.1.0 writes for a string: an index into [`Table::constants`], or else an address.
    Literal,
    /// A pointer to constant memory, as a `u64`: a [`constant_id`] plus an offset where it points into a variable
    /// of the program, and otherwise its address.
    String,
}

impl Slot {
    /// The bytes that this slot takes in a record, padding included.
    pub fn size(self) -> usize {
        match self {
            Self::Integer { bytes, lanes } | Self::Float { bytes, lanes } => {
                (usize::from(bytes) * usize::from(lanes)).next_multiple_of(8)
            }
            Self::Literal | Self::String => 8,
        }
    }
}
