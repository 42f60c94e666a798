//! The GPUs that the CUDA driver has, and our context on each.

use std::cell::Cell;
use std::ffi::CStr;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUdevice_attribute};
use parking_lot::Mutex;

use super::cuda;
use crate::device::DeviceError;

/// CUDA's handle for "this thread's stream". One thread runs a queue's commands at a time, so each queue
/// that is at work has a stream of its own, and none waits on the default stream.
pub const STREAM: sys::CUstream = 2 as sys::CUstream;

/// CUDA 11.0, the first to read PTX 7.0.
const OLDEST_VERSION: i32 = 11_000;

thread_local! {
    /// The GPU on which this thread's stream is known to be empty.
    static DRAINED: Cell<*const Gpu> = const { Cell::new(null()) };
}

/// For what cannot be reported to a caller, such as a release.
pub fn trace_failure(outcome: Result<(), DeviceError>) {
    if let Err(error) = outcome {
        tracing::debug!(%error, "a release failed");
    }
}

pub struct Gpu {
    device: sys::CUdevice,
    /// Not the primary one, which a host that uses CUDA itself may configure or reset. Made at first use,
    /// as it takes long and much memory.
    context: OnceLock<Context>,
    creating: Mutex<()>,
}

struct Context(sys::CUcontext);

// SAFETY: a context may be current on any number of threads.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: each module and allocation keeps the `Gpu` alive, so none is left.
        trace_failure(unsafe { cuda::cuCtxDestroy_v2(self.0) });
    }
}

fn cuda_version() -> Result<i32, DeviceError> {
    let mut version = 0;
    // SAFETY: the output is valid.
    unsafe { cuda::cuDriverGetVersion(&mut version) }.map(|()| version)
}

impl Gpu {
    /// None where there is no driver.
    pub fn all() -> Result<Vec<Self>, DeviceError> {
        if !cuda::is_installed() {
            return Ok(Vec::new());
        }
        let version = cuda_version()?;
        if version < OLDEST_VERSION {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(DeviceError::Lost(format!(
                "the driver is for CUDA {major}.{minor}, and 11.0 is the least"
            )));
        }
        let mut count = 0;
        // SAFETY: the output is valid.
        unsafe { cuda::cuInit(0).and_then(|()| cuda::cuDeviceGetCount(&mut count)) }?;
        let open = |ordinal| {
            let mut device = 0;
            // SAFETY: the output is valid.
            unsafe { cuda::cuDeviceGet(&mut device, ordinal) }.map(|()| Self {
                device,
                context: OnceLock::new(),
                creating: Mutex::new(()),
            })
        };
        (0..count).map(open).collect()
    }

    pub fn attribute(&self, attribute: CUdevice_attribute) -> Result<u32, DeviceError> {
        let mut value = 0;
        // SAFETY: the output is valid.
        unsafe { cuda::cuDeviceGetAttribute(&mut value, attribute, self.device) }.map(|()| value as u32)
    }

    pub fn name(&self) -> Result<String, DeviceError> {
        let mut name = [0u8; 256];
        // SAFETY: the driver is given one byte less than there is, so a NUL stays.
        unsafe { cuda::cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.device) }?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    pub fn memory(&self) -> Result<u64, DeviceError> {
        let mut bytes = 0;
        // SAFETY: the output is valid.
        unsafe { cuda::cuDeviceTotalMem_v2(&mut bytes, self.device) }.map(|()| bytes as u64)
    }

    /// The CUDA version that the driver speaks, and its own where the kernel module tells it.
    pub fn driver_version(&self) -> Result<(i32, Vec<u8>), DeviceError> {
        Ok((cuda_version()?, std::fs::read("/proc/driver/nvidia/version").unwrap_or_default()))
    }

    /// A failure is not remembered, since a GPU that is full now may have room later.
    fn create_context(&self) -> Result<&Context, DeviceError> {
        let _alone = self.creating.lock();
        if let Some(context) = self.context.get() {
            return Ok(context);
        }
        let mut context = null_mut();
        // SAFETY: the output is valid. Creating a context pushes it.
        unsafe {
            cuda::cuCtxCreate_v2(&mut context, 0, self.device)
                .and_then(|()| cuda::cuCtxPopCurrent_v2(null_mut()))
        }?;
        Ok(self.context.get_or_init(|| Context(context)))
    }

    /// Runs `work` with our context current, and then gives the thread back the one that it had.
    pub fn enter<T>(&self, work: impl FnOnce() -> Result<T, DeviceError>) -> Result<T, DeviceError> {
        let context = self.context.get().map_or_else(|| self.create_context(), Ok)?;
        // SAFETY: the context lives as long as `self`.
        unsafe { cuda::cuCtxPushCurrent_v2(context.0) }?;
        let outcome = work();
        // SAFETY: this pops what was pushed above.
        let popped = unsafe { cuda::cuCtxPopCurrent_v2(null_mut()) };
        outcome.and_then(|value| popped.map(|()| value))
    }

    /// Has `submit` put work on this thread's stream, and leaves it there.
    pub fn begin(&self, submit: impl FnOnce() -> Result<(), DeviceError>) -> Result<(), DeviceError> {
        DRAINED.set(null());
        self.enter(submit)
    }

    /// Has `submit` put work on this thread's stream, and waits for all that is there.
    pub fn complete(&self, submit: impl FnOnce() -> Result<(), DeviceError>) -> Result<(), DeviceError> {
        // SAFETY: the stream is valid wherever a context is current.
        self.begin(|| submit().and(unsafe { cuda::cuStreamSynchronize(STREAM) }))?;
        DRAINED.set(self);
        Ok(())
    }

    /// Waits for this thread's stream. Of a row of launches, only the first to be waited for asks the driver.
    pub fn drain(&self) -> Result<(), DeviceError> {
        if std::ptr::eq(DRAINED.get(), self) { Ok(()) } else { self.complete(|| Ok(())) }
    }
}
