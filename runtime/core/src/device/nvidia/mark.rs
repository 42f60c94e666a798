//! CUDA's events, which are called marks here to tell them from OpenCL's, and the GPU's clock.

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::{Arc, Weak};

use cudarc::driver::sys::{self, CUevent_flags};

use super::cuda;
use super::driver::{CudaHandle, Gpu};
use crate::device::DeviceError;

/// A place in a stream, which the host and other streams can wait for.
pub struct Mark {
    event: CudaHandle<sys::CUevent>,
    /// How many calls its stream had been given by then. That tells the stream how far behind the GPU is.
    pub calls_before: u64,
    /// When it was put on its stream, by the host's clock, if the GPU notes when it is reached.
    recorded_at: Option<u64>,
    /// Gets the event back for reuse. It is weak since the GPU's own clock holds a mark.
    gpu: Weak<Gpu>,
}

impl Mark {
    /// Marks the present end of `stream`.
    pub fn record(gpu: &Arc<Gpu>, stream: sys::CUstream, is_timed: bool) -> Result<Self, DeviceError> {
        let flags =
            if is_timed { CUevent_flags::CU_EVENT_DEFAULT } else { CUevent_flags::CU_EVENT_DISABLE_TIMING };
        let spare = gpu.spare_events[usize::from(is_timed)].lock().pop();
        // SAFETY: the output is valid, and so is the stream while its owner calls this.
        gpu.enter(|| unsafe {
            let mut event = spare.unwrap_or(CudaHandle(null_mut()));
            if event.0.is_null() {
                cuda::cuEventCreate(&mut event.0, flags as u32)?;
            }
            let mark = Self {
                event,
                calls_before: 0,
                recorded_at: is_timed.then(crate::clock),
                gpu: Arc::downgrade(gpu),
            };
            cuda::cuEventRecord(event.0, stream).map(|()| mark)
        })
    }

    pub fn is_reached(&self, gpu: &Gpu) -> Result<bool, DeviceError> {
        // SAFETY: the event is valid.
        match gpu.enter(|| unsafe { cuda::cuEventQuery(self.event.0) }) {
            Err(DeviceError::WouldBlock) => Ok(false),
            other => other.map(|()| true),
        }
    }

    pub fn wait(&self, gpu: &Gpu) -> Result<(), DeviceError> {
        // SAFETY: the event is valid.
        gpu.enter(|| unsafe { cuda::cuEventSynchronize(self.event.0) })
    }

    /// Makes later work on `stream` wait for this mark.
    pub fn hold_up(&self, gpu: &Gpu, stream: sys::CUstream) -> Result<(), DeviceError> {
        // SAFETY: both are valid. The wait is for this recording, whatever the event is used for later.
        gpu.enter(|| unsafe { cuda::cuStreamWaitEvent(stream, self.event.0, 0) })
    }

    /// Nanoseconds from `earlier` to this mark. Both are timed, and have been reached.
    fn since(&self, earlier: &Self, gpu: &Gpu) -> Result<i64, DeviceError> {
        let mut milliseconds = 0.0;
        // SAFETY: the events and the output are valid.
        gpu.enter(|| unsafe { cuda::cuEventElapsedTime(&mut milliseconds, earlier.event.0, self.event.0) })?;
        Ok((f64::from(milliseconds) * 1e6) as i64)
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        if let Some(gpu) = self.gpu.upgrade() {
            gpu.spare_events[usize::from(self.recorded_at.is_some())].lock().push(self.event);
        }
    }
}

/// Puts the GPU's times on the host's clock.
///
/// The driver only gives the time between two marks, so each is measured from the last. A mark is reached after it is
/// recorded and before it is read, and holding each time to those bounds keeps the two clocks together.
#[derive(Default)]
pub struct Clock {
    last: Option<(Mark, u64)>,
}

impl Clock {
    /// The times of two marks that have been reached.
    pub fn read(&mut self, gpu: &Gpu, start: &Mark, end: Mark) -> Result<Range<u64>, DeviceError> {
        let length = end.since(start, gpu)?.max(0) as u64;
        let measured = match &self.last {
            Some((last, time)) => time.saturating_add_signed(start.since(last, gpu)?),
            None => 0,
        };
        let started = measured.min(crate::clock().saturating_sub(length)).max(start.recorded_at.unwrap_or(0));
        self.last = Some((end, started + length));
        Ok(started..started + length)
    }
}
