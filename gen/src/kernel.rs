//! A compiled kernel: machine code, and what a driver must know to launch it.

use crate::CodegenError;
use crate::ir::{Function, Op};

/// A group has at most 64 threads. This many work-items fit at any SIMD width, so no tier has a lower limit.
pub const MAX_GROUP_SIZE: u32 = 512;
pub const MAX_LOCAL_MEMORY: u32 = 64 << 10;
const MAX_SCRATCH: u64 = 2 << 20;

/// Each thread gets a register of 16-bit local ids for each axis.
pub(crate) const LOCAL_ID_BYTES: u32 = 96;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    pub(crate) name: String,
    pub(crate) simd: u8,
    pub(crate) code: Vec<u8>,
    pub(crate) constants: Vec<u8>,
    pub(crate) relocations: Vec<Relocation>,
    pub(crate) payload: Vec<PayloadField>,
    /// Bytes of the kernel's own `local` variables.
    pub(crate) local_memory: u32,
    /// Bytes for each thread: spills, then the private memory of each channel.
    pub(crate) scratch: u32,
    pub(crate) has_barrier: bool,
}

/// A place that gets the address of the constants once they are loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relocation {
    /// The dword at this offset in the code takes the low half.
    CodeLow(u32),
    CodeHigh(u32),
    /// The 8 bytes at offset `at` in the constants point to offset `target` in them.
    Pointer {
        at: u32,
        target: u32,
    },
}

/// A part of the cross-thread payload, which the walker puts in the registers of every thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PayloadField {
    pub content: Content,
    pub offset: u32,
    pub size: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Implicit(LaunchValue),
    /// These name a kernel argument by its index.
    Value(u32),
    GlobalPointer(u32),
    /// The argument's offset. A field of 8 bytes has the offset of its end too, where Intel's driver leaves zero.
    LocalPointer {
        index: u32,
        alignment: u32,
    },
}

/// What a kernel can ask about its launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchValue {
    GlobalOffset,
    LocalSize,
    GlobalSize,
    GroupCount,
    Dimensions,
    PrintfBuffer,
}

impl LaunchValue {
    pub(crate) fn size(self) -> u32 {
        match self {
            Self::Dimensions => 4,
            Self::PrintfBuffer => 8,
            _ => 12,
        }
    }
}

impl Kernel {
    pub(crate) fn new(
        function: &Function,
        simd: u8,
        code: Vec<u8>,
        mut relocations: Vec<Relocation>,
        spill_bytes: u32,
    ) -> Result<Self, CodegenError> {
        let scratch = u64::from(spill_bytes) + u64::from(function.private_memory) * u64::from(simd);
        if scratch > MAX_SCRATCH {
            return Err(CodegenError::Unsupported(format!(
                "private memory takes {scratch} bytes for {simd} work-items, and a thread has {MAX_SCRATCH}"
            )));
        }
        relocations.extend(&function.constant_pointers);
        Ok(Self {
            name: function.name.clone(),
            simd,
            code,
            constants: function.constants.clone(),
            relocations,
            payload: function.payload.clone(),
            local_memory: function.local_memory,
            scratch: if scratch == 0 { 0 } else { scratch.next_power_of_two().max(1024) as u32 },
            has_barrier: function.instructions().any(|value| function[value].op == Op::Barrier),
        })
    }

    pub fn simd(&self) -> u8 {
        self.simd
    }

    /// The encoded instructions.
    pub fn code(&self) -> &[u8] {
        &self.code
    }

    /// Bytes of scratch space for each thread, which holds spills and private arrays.
    pub fn scratch(&self) -> u32 {
        self.scratch
    }
}

/// Bytes of cross-thread payload, in whole registers.
pub(crate) fn payload_size(fields: &[PayloadField]) -> u32 {
    fields.iter().map(|field| field.offset + field.size).max().unwrap_or(0).next_multiple_of(32)
}
