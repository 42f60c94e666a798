//! The host memory that a launch's `printf` calls write to.

use cruller_abi::KernelInfo;
use cruller_abi::printf::{BUFFER_SIZE, HEADER_SIZE};
use memmap2::MmapMut;

use super::DeviceError;

/// Holds no memory for a kernel that prints nothing.
pub(crate) struct PrintfBuffer(Option<MmapMut>);

impl PrintfBuffer {
    pub fn for_kernel(kernel: &KernelInfo) -> Result<Self, DeviceError> {
        if kernel.printf.calls.is_empty() {
            return Ok(Self(None));
        }
        let no_memory = |error| DeviceError::OutOfResources(format!("no memory for printf: {error}"));
        let mut memory = MmapMut::map_anon(HEADER_SIZE + BUFFER_SIZE).map_err(no_memory)?;
        memory[4..HEADER_SIZE].copy_from_slice(&(BUFFER_SIZE as u32).to_le_bytes());
        Ok(Self(Some(memory)))
    }

    pub fn address(&mut self) -> u64 {
        self.0.as_mut().map_or(0, |memory| memory.as_mut_ptr() as u64)
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        self.0.as_deref_mut().unwrap_or_default()
    }

    pub fn records(&self) -> Vec<u8> {
        let Some(memory) = &self.0 else { return Vec::new() };
        let reserved = u32::from_le_bytes(bytemuck::pod_read_unaligned(&memory[..4])) as usize;
        memory[HEADER_SIZE..][..reserved.min(BUFFER_SIZE)].to_vec()
    }
}
