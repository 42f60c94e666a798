//! The host memory that a launch's `printf` calls and failed checks write to.

use cruller_abi::KernelInfo;
use cruller_abi::printf::{HEADER_SIZE, Header};
use memmap2::MmapMut;

use super::DeviceError;

pub(crate) enum PrintfBuffer {
    /// For a kernel that prints nothing. It is empty unless the kernel is checked, and then too small to repay a
    /// mapping.
    Small(Vec<u64>),
    Mapped(MmapMut),
}

impl PrintfBuffer {
    pub fn for_kernel(kernel: &KernelInfo) -> Result<Self, DeviceError> {
        let Some(header) = Header::for_kernel(kernel) else { return Ok(Self::Small(Vec::new())) };
        let no_memory = |error| DeviceError::OutOfResources(format!("no memory for printf: {error}"));
        let size = HEADER_SIZE + header.capacity as usize;
        let mut buffer = if kernel.printf.calls.is_empty() {
            Self::Small(vec![0; size.div_ceil(size_of::<u64>())])
        } else {
            Self::Mapped(MmapMut::map_anon(size).map_err(no_memory)?)
        };
        buffer.bytes()[..HEADER_SIZE].copy_from_slice(bytemuck::bytes_of(&header));
        Ok(buffer)
    }

    /// 0 if it is empty.
    pub fn address(&mut self) -> u64 {
        if self.bytes().is_empty() { 0 } else { self.bytes().as_mut_ptr() as u64 }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        match self {
            Self::Small(words) => bytemuck::cast_slice_mut(words),
            Self::Mapped(memory) => memory,
        }
    }

    pub fn records(&mut self) -> Vec<u8> {
        let Some((header, records)) = self.bytes().split_at_checked(HEADER_SIZE) else { return Vec::new() };
        let Header { reserved, .. } = bytemuck::pod_read_unaligned(header);
        records[..records.len().min(reserved as usize)].to_vec()
    }
}
