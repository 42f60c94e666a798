//! How `printf` travels from a kernel to the host, which does the formatting.
//!
//! A kernel appends records to a buffer that starts with a [`HEADER_SIZE`]-byte header: a `u32` count of
//! the bytes reserved after the header, then their `u32` capacity. A record is the `u64` index of its
//! [`Call`], then the arguments, each padded to 8 bytes. The buffer starts zeroed and indices start at 1,
//! so a zero ends the records even where one did not fit.

use serde::{Deserialize, Serialize};

pub const HEADER_SIZE: usize = 8;

/// The answer to `CL_DEVICE_PRINTF_BUFFER_SIZE`.
pub const BUFFER_SIZE: usize = 4 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// A record with index `n` belongs to `calls[n - 1]`.
    pub calls: Vec<Call>,
    /// The literals that formats and `%s` arguments refer to, without their final NUL.
    pub strings: Vec<Vec<u8>>,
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
    /// A pointer to constant memory, as a `u64`: an index into [`Table::strings`] where it points to a
    /// literal, and otherwise its address.
    String,
}

impl Slot {
    /// The bytes that this slot takes in a record, padding included.
    pub fn size(self) -> usize {
        match self {
            Self::Integer { bytes, lanes } | Self::Float { bytes, lanes } => {
                (usize::from(bytes) * usize::from(lanes)).next_multiple_of(8)
            }
            Self::String => 8,
        }
    }
}
