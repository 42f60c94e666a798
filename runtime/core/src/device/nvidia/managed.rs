//! Shared virtual memory is CUDA's managed memory, whose pages the driver moves to whoever touches them.

use std::sync::Arc;

use cudarc::driver::sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL;

use super::cuda;
use super::driver::{Gpu, trace_failure};
use crate::device::{DeviceAllocation, DeviceError};

pub struct Managed {
    gpu: Arc<Gpu>,
    address: u64,
}

impl Managed {
    pub fn new(gpu: &Arc<Gpu>, size: usize) -> Result<Self, DeviceError> {
        let mut address = 0;
        // SAFETY: the output is valid.
        gpu.enter(|| unsafe { cuda::cuMemAllocManaged(&mut address, size, CU_MEM_ATTACH_GLOBAL as u32) })?;
        // SAFETY: the memory is new, and the host can reach it.
        unsafe { std::ptr::with_exposed_provenance_mut::<u8>(address as usize).write_bytes(0, size) };
        Ok(Self { gpu: gpu.clone(), address })
    }
}

impl DeviceAllocation for Managed {
    fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Managed {
    fn drop(&mut self) {
        if !crate::has_lost_threads() {
            // SAFETY: the memory is ours, and no launch holds it any more.
            trace_failure(self.gpu.enter_when_idle(|| unsafe { cuda::cuMemFree_v2(self.address) }));
        }
    }
}
