//! Memory and semaphores that another API has exported on this GPU.

use std::any::Any;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUexternalMemoryHandleType, CUexternalSemaphoreHandleType};

use super::cuda;
use super::driver::{CudaHandle, Gpu, trace_failure};
use super::stream::CudaStream;
use crate::ExternalMemory;
use crate::device::{DeviceAllocation, DeviceError, DeviceSemaphore, SemaphoreAction, Stream};

pub struct ImportedMemory {
    gpu: Arc<Gpu>,
    handle: CudaHandle<sys::CUexternalMemory>,
    /// Zero until it is mapped.
    address: u64,
    size: u64,
}

/// The driver owns a descriptor from the moment that it has imported it.
fn give_away(descriptor: OwnedFd) {
    std::mem::forget(descriptor);
}

impl ImportedMemory {
    pub fn new(
        gpu: Arc<Gpu>,
        descriptor: OwnedFd,
        memory: &ExternalMemory,
        size: u64,
    ) -> Result<Self, DeviceError> {
        let whole = sys::CUDA_EXTERNAL_MEMORY_HANDLE_DESC {
            type_: CUexternalMemoryHandleType::CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD,
            handle: sys::CUDA_EXTERNAL_MEMORY_HANDLE_DESC_st__bindgen_ty_1 { fd: descriptor.as_raw_fd() },
            size: memory.size,
            flags: if memory.is_dedicated { sys::CUDA_EXTERNAL_MEMORY_DEDICATED } else { 0 },
            reserved: [0; 16],
        };
        let mut handle = CudaHandle(null_mut());
        // SAFETY: the description and the output are valid.
        gpu.enter(|| unsafe { cuda::cuImportExternalMemory(&mut handle.0, &whole) })?;
        give_away(descriptor);

        let mut imported = Self { gpu: gpu.clone(), handle, address: 0, size };
        let part = sys::CUDA_EXTERNAL_MEMORY_BUFFER_DESC {
            offset: memory.offset,
            size,
            flags: 0,
            reserved: [0; 16],
        };
        // SAFETY: as above.
        gpu.enter(|| unsafe {
            cuda::cuExternalMemoryGetMappedBuffer(&mut imported.address, handle.0, &part)
        })?;
        Ok(imported)
    }
}

impl DeviceAllocation for ImportedMemory {
    fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for ImportedMemory {
    fn drop(&mut self) {
        if crate::has_lost_threads() {
            return;
        }
        self.gpu.views.forget(self.address..self.address + self.size);
        // SAFETY: each command holds its buffers until it has ended. The mapping must go before the import.
        trace_failure(self.gpu.enter_when_idle(|| unsafe {
            let unmapped = if self.address == 0 { Ok(()) } else { cuda::cuMemFree_v2(self.address) };
            cuda::cuDestroyExternalMemory(self.handle.0).and(unmapped)
        }));
    }
}

pub struct ImportedSemaphore {
    gpu: Arc<Gpu>,
    handle: CudaHandle<sys::CUexternalSemaphore>,
}

impl ImportedSemaphore {
    pub fn new(gpu: Arc<Gpu>, descriptor: OwnedFd) -> Result<Self, DeviceError> {
        let description = sys::CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC {
            type_: CUexternalSemaphoreHandleType::CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD,
            handle: sys::CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC_st__bindgen_ty_1 { fd: descriptor.as_raw_fd() },
            flags: 0,
            reserved: [0; 16],
        };
        let mut handle = CudaHandle(null_mut());
        // SAFETY: the description and the output are valid.
        gpu.enter(|| unsafe { cuda::cuImportExternalSemaphore(&mut handle.0, &description) })?;
        give_away(descriptor);
        Ok(Self { gpu, handle })
    }
}

impl DeviceSemaphore for ImportedSemaphore {
    unsafe fn pass(&self, action: SemaphoreAction, stream: &dyn Stream) -> Result<(), DeviceError> {
        let stream: &CudaStream =
            (stream as &dyn Any).downcast_ref().expect("only its own GPU passes a semaphore");
        let semaphore = &self.handle.0;
        let stream = stream.handle()?;
        // SAFETY: the caller keeps the semaphore alive. The parameters are plain data, and all zero for a binary one.
        self.gpu.enter(|| unsafe {
            match action {
                SemaphoreAction::Signal => {
                    cuda::cuSignalExternalSemaphoresAsync(semaphore, &std::mem::zeroed(), 1, stream)
                }
                SemaphoreAction::Wait => {
                    cuda::cuWaitExternalSemaphoresAsync(semaphore, &std::mem::zeroed(), 1, stream)
                }
            }
        })
    }
}

impl Drop for ImportedSemaphore {
    fn drop(&mut self) {
        if !crate::has_lost_threads() {
            // SAFETY: each command holds its semaphores until it has ended.
            trace_failure(self.gpu.enter(|| unsafe { cuda::cuDestroyExternalSemaphore(self.handle.0) }));
        }
    }
}
