//! The GPUs that the CUDA driver has, and our context on each.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUdevice_attribute};
use parking_lot::Mutex;

use super::cuda;
use super::external::{ImportedMemory, ImportedSemaphore};
use super::graph::CudaGraph;
use super::managed::Managed;
use super::mark::Clock;
use super::memory::{GpuAllocation, Pinned, Spare, Staging};
use super::stream::CudaStream;
use super::textures::Views;
use super::transfer::Undelivered;
use crate::ExternalMemory;
use crate::device::{Accelerator, DeviceAllocation, DeviceError, DeviceSemaphore, Graph, Pin, Stream};
use crate::sweep::WeakList;

/// CUDA 11.0, the first to read PTX 7.0.
const OLDEST_VERSION: i32 = 11_000;

/// A GPU that clears its work in this time is idle enough for a call that blocks other threads.
const NEARLY_IDLE: Duration = Duration::from_millis(2);
const MOST_IDLE_WAITS: u32 = 3;

/// For what cannot be reported to a caller, such as a release.
pub fn trace_failure(outcome: Result<(), DeviceError>) {
    if let Err(error) = outcome {
        tracing::debug!(%error, "a release failed");
    }
}

/// Its context owns all that is kept here for reuse, and frees it in the end.
#[derive(Default)]
pub struct Gpu {
    ordinal: i32,
    /// Not the primary one, which a host that uses CUDA itself may configure or reset. Made at first use,
    /// as it takes long and much memory.
    context: OnceLock<CudaContext>,
    creating: Mutex<()>,
    last_number: AtomicU64,
    /// Held while streams' deferred actions run, some of which read this clock.
    pub retiring: Mutex<Clock>,
    /// Why work on a stream has failed. The driver refuses all work after that.
    pub failure: OnceLock<DeviceError>,
    pub streams: WeakList<CudaStream>,
    /// Unloaded with the next load, as both need an idle GPU.
    pub unused_modules: Mutex<Vec<CudaHandle<sys::CUmodule>>>,
    pub undelivered: Mutex<VecDeque<Undelivered>>,
    pub views: Views,
    pub staging: Mutex<Staging>,
    pub spare_memory: Mutex<Spare>,
    pub spare_streams: Mutex<Vec<CudaHandle<sys::CUstream>>>,
    /// Those without timing, and those with.
    pub spare_events: [Mutex<Vec<CudaHandle<sys::CUevent>>>; 2],
}

/// A context, a module, a stream or an event.
#[derive(Clone, Copy)]
pub struct CudaHandle<T>(pub T);

// SAFETY: the driver lets any number of threads use each of these at once.
unsafe impl<T> Send for CudaHandle<*mut T> {}
// SAFETY: as above.
unsafe impl<T> Sync for CudaHandle<*mut T> {}

struct CudaContext(CudaHandle<sys::CUcontext>);

impl Drop for CudaContext {
    fn drop(&mut self) {
        // SAFETY: each module and allocation keeps the `Gpu` alive, so none is left.
        trace_failure(unsafe { cuda::cuCtxDestroy_v2(self.0.0) });
    }
}

fn cuda_version() -> Result<i32, DeviceError> {
    let mut version = 0;
    // SAFETY: the output is valid.
    unsafe { cuda::cuDriverGetVersion(&mut version) }.map(|()| version)
}

impl Gpu {
    /// Starts nothing. There may be no such GPU.
    pub fn new(ordinal: i32) -> Self {
        Self { ordinal, ..Self::default() }
    }

    /// Starts CUDA, and asks it how many GPUs there are.
    pub fn count() -> Result<i32, DeviceError> {
        let version = cuda_version()?;
        if version < OLDEST_VERSION {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(DeviceError::Lost(format!(
                "the driver is for CUDA {major}.{minor}, and 11.0 is the least"
            )));
        }
        let mut count = 0;
        // SAFETY: the output is valid.
        unsafe { cuda::cuInit(0).and_then(|()| cuda::cuDeviceGetCount(&mut count)) }.map(|()| count)
    }

    /// Starts CUDA, unless it has been started.
    fn device(&self) -> Result<sys::CUdevice, DeviceError> {
        let mut device = 0;
        // SAFETY: the output is valid.
        unsafe { cuda::cuInit(0).and_then(|()| cuda::cuDeviceGet(&mut device, self.ordinal)) }
            .map(|()| device)
    }

    pub fn attribute(&self, attribute: CUdevice_attribute) -> Result<u32, DeviceError> {
        let mut value = 0;
        // SAFETY: the output is valid.
        unsafe { cuda::cuDeviceGetAttribute(&mut value, attribute, self.device()?) }.map(|()| value as u32)
    }

    pub fn name(&self) -> Result<String, DeviceError> {
        let mut name = [0u8; 256];
        // SAFETY: the driver is given one byte less than there is, so a NUL stays.
        unsafe { cuda::cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.device()?) }?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    pub fn uuid(&self) -> Result<[u8; 16], DeviceError> {
        let mut uuid = [0; 16];
        // SAFETY: the output is valid.
        unsafe { cuda::cuDeviceGetUuid(&mut uuid, self.device()?) }?;
        Ok(uuid)
    }

    pub fn memory(&self) -> Result<u64, DeviceError> {
        let mut bytes = 0;
        // SAFETY: the output is valid.
        unsafe { cuda::cuDeviceTotalMem_v2(&mut bytes, self.device()?) }.map(|()| bytes as u64)
    }

    /// The CUDA version that the driver speaks, and its own where the kernel module tells it.
    pub fn driver_version(&self) -> Result<(i32, Vec<u8>), DeviceError> {
        Ok((cuda_version()?, std::fs::read("/proc/driver/nvidia/version").unwrap_or_default()))
    }

    /// A failure is not remembered, since a GPU that is full now may have room later.
    fn create_context(&self) -> Result<&CudaContext, DeviceError> {
        let _alone = self.creating.lock();
        if let Some(context) = self.context.get() {
            return Ok(context);
        }
        let mut context = null_mut();
        // SAFETY: the output is valid. Creating a context pushes it.
        unsafe {
            cuda::cuCtxCreate_v2(&mut context, 0, self.device()?)
                .and_then(|()| cuda::cuCtxPopCurrent_v2(null_mut()))
        }?;
        Ok(self.context.get_or_init(|| CudaContext(CudaHandle(context))))
    }

    pub fn context(&self) -> Result<sys::CUcontext, DeviceError> {
        self.context.get().map_or_else(|| self.create_context(), Ok).map(|CudaContext(handle)| handle.0)
    }

    /// Runs `work` with our context current, and then gives the thread back the one that it had.
    pub fn enter<T>(&self, work: impl FnOnce() -> Result<T, DeviceError>) -> Result<T, DeviceError> {
        // SAFETY: the context lives as long as `self`.
        unsafe { cuda::cuCtxPushCurrent_v2(self.context()?) }?;
        let outcome = work();
        // SAFETY: this pops what was pushed above.
        let popped = unsafe { cuda::cuCtxPopCurrent_v2(null_mut()) };
        outcome.and_then(|value| popped.map(|()| value))
    }

    /// Like [`Self::enter`], for calls in which the driver waits for the GPU to be idle, and holds up every other
    /// thread meanwhile. This waits outside the driver first.
    pub fn enter_when_idle<T>(
        &self,
        work: impl FnOnce() -> Result<T, DeviceError>,
    ) -> Result<T, DeviceError> {
        for _ in 0..MOST_IDLE_WAITS {
            let began = Instant::now();
            let marks: Vec<_> =
                self.streams.living().iter().filter_map(|stream| stream.mark_if_busy()).collect();
            while marks.iter().any(|mark| mark.is_reached(self) == Ok(false)) {
                std::thread::sleep((began.elapsed() / 16).min(NEARLY_IDLE));
            }
            if began.elapsed() < NEARLY_IDLE {
                break;
            }
        }
        self.enter(work)
    }

    /// Returns a higher number each time, for a stream's position or the id of loaded code.
    pub fn new_number(&self) -> u64 {
        self.last_number.fetch_add(1, Ordering::Relaxed) + 1
    }
}

impl Accelerator for Gpu {
    fn allocate(self: Arc<Self>, size: usize) -> Result<Box<dyn DeviceAllocation>, DeviceError> {
        Ok(Box::new(GpuAllocation::new(&self, size)?))
    }

    fn allocate_shared(self: Arc<Self>, size: usize) -> Result<Box<dyn DeviceAllocation>, DeviceError> {
        Ok(Box::new(Managed::new(&self, size)?))
    }

    unsafe fn pin(self: Arc<Self>, pages: Range<u64>) -> Result<Pin, DeviceError> {
        // SAFETY: the caller's promise is the same.
        Ok(Box::new(unsafe { Pinned::new(self, pages) }?))
    }

    fn import_memory(
        self: Arc<Self>,
        descriptor: OwnedFd,
        memory: &ExternalMemory,
        size: usize,
    ) -> Result<Box<dyn DeviceAllocation>, DeviceError> {
        Ok(Box::new(ImportedMemory::new(self, descriptor, memory, size as u64)?))
    }

    fn import_semaphore(
        self: Arc<Self>,
        descriptor: OwnedFd,
    ) -> Result<Arc<dyn DeviceSemaphore>, DeviceError> {
        Ok(Arc::new(ImportedSemaphore::new(self, descriptor)?))
    }

    fn open_stream(self: Arc<Self>) -> Result<Arc<dyn Stream>, DeviceError> {
        Ok(CudaStream::open(self)?)
    }

    fn graph(self: Arc<Self>) -> Box<dyn Graph> {
        Box::new(CudaGraph::new(self))
    }
}
