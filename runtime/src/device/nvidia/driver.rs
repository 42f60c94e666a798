//! The CUDA driver, loaded at run time. Every call's result is checked, and becomes an error with the
//! driver's own words.

use std::cell::Cell;
use std::ffi::CStr;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};

use crate::device::DeviceError;

/// CUDA's handle for "this thread's stream". One thread runs a queue's commands at a time, so each queue
/// that is at work has a stream of its own, and none waits on the default stream.
pub const STREAM: sys::CUstream = 2 as sys::CUstream;

thread_local! {
    /// The GPU on which this thread's stream is known to be empty.
    static DRAINED: Cell<*const Gpu> = const { Cell::new(null()) };
}

/// Calls the driver. The caller answers for the arguments, as in any `unsafe` call.
macro_rules! cuda {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::device::nvidia::driver::check(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}
pub(super) use cuda;

pub fn check(call: &str, status: CUresult) -> Result<(), DeviceError> {
    let error = match status {
        CUresult::CUDA_SUCCESS => return Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY
        | CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
        | CUresult::CUDA_ERROR_INVALID_VALUE => DeviceError::OutOfResources,
        _ => DeviceError::Lost,
    };
    let mut text = null();
    // SAFETY: the driver writes a pointer to a static string, or null.
    let text =
        unsafe { sys::cuGetErrorString(status, &mut text).result().ok().map(|()| CStr::from_ptr(text)) };
    Err(error(format!(
        "the GPU's driver failed in {call}: {}",
        text.unwrap_or(c"unknown error").to_string_lossy()
    )))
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
    context: OnceLock<Result<Context, DeviceError>>,
}

struct Context(sys::CUcontext);

// SAFETY: a context may be current on any number of threads.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: each module and allocation keeps the `Gpu` alive, so none is left.
        trace_failure(unsafe { cuda!(cuCtxDestroy_v2(self.0)) });
    }
}

impl Gpu {
    /// None where there is no driver.
    pub fn all() -> Result<Vec<Self>, DeviceError> {
        // SAFETY: the driver is made to be loaded. It stays loaded, and cudarc then finds it.
        if unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY) }.is_null() {
            return Ok(Vec::new());
        }
        let mut count = 0;
        // SAFETY: the output is valid.
        unsafe { cuda!(cuInit(0)).and_then(|()| cuda!(cuDeviceGetCount(&mut count))) }?;
        let open = |ordinal| {
            let mut device = 0;
            // SAFETY: the output is valid.
            unsafe { cuda!(cuDeviceGet(&mut device, ordinal)) }
                .map(|()| Self { device, context: OnceLock::new() })
        };
        (0..count).map(open).collect()
    }

    pub fn attribute(&self, attribute: CUdevice_attribute) -> Result<u32, DeviceError> {
        let mut value = 0;
        // SAFETY: the output is valid.
        unsafe { cuda!(cuDeviceGetAttribute(&mut value, attribute, self.device)) }.map(|()| value as u32)
    }

    pub fn name(&self) -> Result<String, DeviceError> {
        let mut name = [0u8; 256];
        // SAFETY: the driver is given one byte less than there is, so a NUL stays.
        unsafe { cuda!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.device)) }?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    pub fn memory(&self) -> Result<u64, DeviceError> {
        let mut bytes = 0;
        // SAFETY: the output is valid.
        unsafe { cuda!(cuDeviceTotalMem_v2(&mut bytes, self.device)) }.map(|()| bytes as u64)
    }

    /// The CUDA version that the driver speaks, and its own where the kernel module tells it.
    pub fn driver_version(&self) -> Result<(i32, Vec<u8>), DeviceError> {
        let mut version = 0;
        // SAFETY: the output is valid.
        unsafe { cuda!(cuDriverGetVersion(&mut version)) }?;
        Ok((version, std::fs::read("/proc/driver/nvidia/version").unwrap_or_default()))
    }

    /// Runs `work` with our context current, and then gives the thread back the one that it had.
    pub fn enter<T>(&self, work: impl FnOnce() -> Result<T, DeviceError>) -> Result<T, DeviceError> {
        let create = || {
            let mut context = null_mut();
            // SAFETY: the output is valid. Creating a context pushes it.
            unsafe {
                cuda!(cuCtxCreate_v2(&mut context, 0, self.device))
                    .and_then(|()| cuda!(cuCtxPopCurrent_v2(null_mut())))
            }?;
            Ok(Context(context))
        };
        let context = self.context.get_or_init(create).as_ref().map_err(Clone::clone)?;
        // SAFETY: the context lives as long as `self`.
        unsafe { cuda!(cuCtxPushCurrent_v2(context.0)) }?;
        let outcome = work();
        // SAFETY: this pops what was pushed above.
        let popped = unsafe { cuda!(cuCtxPopCurrent_v2(null_mut())) };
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
        self.begin(|| submit().and(unsafe { cuda!(cuStreamSynchronize(STREAM)) }))?;
        DRAINED.set(self);
        Ok(())
    }

    /// Waits for this thread's stream. Of a row of launches, only the first to be waited for asks the driver.
    pub fn drain(&self) -> Result<(), DeviceError> {
        if std::ptr::eq(DRAINED.get(), self) { Ok(()) } else { self.complete(|| Ok(())) }
    }
}
