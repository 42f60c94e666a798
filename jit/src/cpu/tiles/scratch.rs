//! Laying out a thread's scratch memory. A kernel's stack is small, so anything large lives here.

use cruller_abi::cpu::SCRATCH_ALIGN;

/// Marks an alloca that holds nothing across a barrier, and is small.
pub const TEMPORARY: &str = "cruller.temporary";

#[derive(Default)]
pub struct GroupScratchSize {
    pub fixed: u64,
    pub per_pack: u64,
}

/// Hands out aligned offsets.
#[derive(Default)]
pub struct Arena {
    end: u64,
    align: u64,
}

impl Arena {
    pub fn place(&mut self, size: u64, align: u64) -> u64 {
        self.align = self.align.max(align);
        let offset = self.end.next_multiple_of(align);
        self.end = offset + size;
        offset
    }

    pub fn align(&self) -> u64 {
        self.align.max(1)
    }

    /// The distance between the arenas of an array.
    pub fn stride(&self) -> u64 {
        self.end.next_multiple_of(self.align())
    }

    /// The bytes to ask the runtime for: room for a stricter alignment than its own comes on top.
    pub fn padded(&self) -> u64 {
        self.stride() + self.align().saturating_sub(SCRATCH_ALIGN)
    }
}
