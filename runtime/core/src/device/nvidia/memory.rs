//! Memory on the GPU.

use std::sync::Arc;

use super::cuda;
use super::driver::{Gpu, STREAM, trace_failure};
use crate::device::{DeviceAllocation, DeviceError};

/// Room after the end, for kernels that read a last vector a little too far.
const SLACK: usize = 128;

const _: () = assert!(crate::BASE_ALIGNMENT as u64 >= cruller_abi::nvidia::BUFFER_ALIGN);

pub struct Allocation {
    gpu: Arc<Gpu>,
    address: u64,
}

impl Allocation {
    pub fn zeroed(gpu: &Arc<Gpu>, size: usize) -> Result<Self, DeviceError> {
        let mut address = 0;
        // SAFETY: the output is valid.
        gpu.enter(|| unsafe { cuda::cuMemAlloc_v2(&mut address, size + SLACK) })?;
        let allocation = Self { gpu: gpu.clone(), address };
        allocation.fill(0, size + SLACK, &[0]).map(|()| allocation)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: each launch holds its buffers until it has ended.
        trace_failure(self.gpu.enter(|| unsafe { cuda::cuMemFree_v2(self.address) }));
    }
}

impl DeviceAllocation for Allocation {
    fn address(&self) -> u64 {
        self.address
    }

    fn upload(&self, offset: usize, bytes: &[u8]) -> Result<(), DeviceError> {
        // SAFETY: the bytes stay borrowed until the copy has ended.
        self.gpu.complete(|| unsafe {
            cuda::cuMemcpyHtoDAsync_v2(
                self.address + offset as u64,
                bytes.as_ptr().cast(),
                bytes.len(),
                STREAM,
            )
        })
    }

    fn download(&self, offset: usize, bytes: &mut [u8]) -> Result<(), DeviceError> {
        // SAFETY: the bytes stay borrowed until the copy has ended.
        self.gpu.complete(|| unsafe {
            cuda::cuMemcpyDtoHAsync_v2(
                bytes.as_mut_ptr().cast(),
                self.address + offset as u64,
                bytes.len(),
                STREAM,
            )
        })
    }

    fn copy_from(&self, offset: usize, source: u64, size: usize) -> Result<(), DeviceError> {
        // SAFETY: no memory of the host's is involved.
        self.gpu.complete(|| unsafe {
            cuda::cuMemcpyDtoDAsync_v2(self.address + offset as u64, source, size, STREAM)
        })
    }

    fn fill(&self, offset: usize, size: usize, pattern: &[u8]) -> Result<(), DeviceError> {
        let start = self.address + offset as u64;
        // SAFETY: the pattern stays borrowed until the copies have ended.
        self.gpu.complete(|| unsafe {
            if pattern.iter().all(|&byte| byte == pattern[0]) {
                return cuda::cuMemsetD8Async(start, pattern[0], size, STREAM);
            }
            // Each copy doubles what has been filled.
            cuda::cuMemcpyHtoDAsync_v2(start, pattern.as_ptr().cast(), pattern.len().min(size), STREAM)?;
            let mut filled = std::iter::successors(Some(pattern.len()), |done| Some(2 * done))
                .take_while(|&done| done < size);
            filled.try_for_each(|done| {
                cuda::cuMemcpyDtoDAsync_v2(start + done as u64, start, done.min(size - done), STREAM)
            })
        })
    }
}
