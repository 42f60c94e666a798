//! The GPU's address space during one submission: its buffer objects and nothing else.

use std::cell::Cell;

use crate::Refusal;

/// A buffer object, pinned at a GPU address.
#[derive(Clone, Copy, Debug)]
pub struct PinnedObject {
    pub address: u64,
    pub size: u64,
    pub host: *mut u8,
}

/// Addresses have 48 bits; the rest is sign extension.
const ADDRESS_MASK: u64 = (1 << 48) - 1;

pub(crate) struct GpuMemory {
    /// Sorted by address.
    mappings: Vec<PinnedObject>,
    /// The lanes of a message nearly always hit one object.
    last_hit: Cell<PinnedObject>,
}

impl GpuMemory {
    /// # Safety
    /// Each mapping's host memory must be valid for reads and writes while the result lives.
    pub unsafe fn new(mappings: &[PinnedObject]) -> Result<Self, Refusal> {
        let mut mappings: Vec<_> = mappings
            .iter()
            .map(|&mapping| PinnedObject { address: mapping.address & ADDRESS_MASK, ..mapping })
            .collect();
        mappings.sort_by_key(|mapping| mapping.address);
        if let Some(pair) = mappings.windows(2).find(|pair| pair[0].address + pair[0].size > pair[1].address)
        {
            return Err(Refusal::Batch(format!("two objects are pinned at {:#x}", pair[1].address)));
        }
        let nothing = PinnedObject { address: 0, size: 0, host: std::ptr::null_mut() };
        Ok(Self { mappings, last_hit: Cell::new(nothing) })
    }

    #[inline]
    fn translate(&self, address: u64, size: usize) -> Option<*mut u8> {
        let inside = |mapping: PinnedObject, address: u64| {
            let offset = address.wrapping_sub(mapping.address);
            (offset < mapping.size && size as u64 <= mapping.size - offset)
                .then(|| mapping.host.wrapping_add(offset as usize))
        };
        inside(self.last_hit.get(), address).or_else(|| {
            if !matches!(address >> 48, 0 | 0xffff) {
                return None;
            }
            let address = address & ADDRESS_MASK;
            let after = self.mappings.partition_point(|mapping| mapping.address <= address);
            self.last_hit.set(self.mappings[after.checked_sub(1)?]);
            inside(self.last_hit.get(), address)
        })
    }

    /// `None` where the bytes are not all in one object.
    #[inline]
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let host = self.translate(address, bytes.len())?;
        // SAFETY: the range lies in a mapping, which `new` was promised is valid.
        unsafe { host.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        Some(())
    }

    #[inline]
    pub fn write(&self, address: u64, bytes: &[u8]) -> Option<()> {
        let host = self.translate(address, bytes.len())?;
        // SAFETY: as in `read`.
        unsafe { host.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Some(())
    }

    pub fn dwords<const N: usize>(&self, address: u64) -> Option<[u32; N]> {
        let mut dwords = [[0; 4]; N];
        self.read(address, dwords.as_flattened_mut())?;
        Some(dwords.map(u32::from_le_bytes))
    }
}
