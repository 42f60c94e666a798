//! The simulator as a driver.

use std::ops::Range;

use cruller_gen_sim::{Counters, EXECUTION_UNITS, HardwareContext, PinnedObject, SimOptions};

use super::{DispatchError, Driver, merged};

/// The runtime pads its buffers to this, and published kernels count on a little slack behind theirs.
const GRANULE: u64 = 128;

/// Maps far less than the hardware's whole pages, so a kernel that overruns a buffer fails instead of harming
/// its host.
#[derive(Default)]
pub struct Simulated {
    context: HardwareContext,
}

impl Simulated {
    pub fn new(options: SimOptions) -> Self {
        Self { context: HardwareContext::new(options) }
    }
}

impl Driver for Simulated {
    fn execution_units(&self) -> u32 {
        EXECUTION_UNITS
    }

    unsafe fn submit(&mut self, memory: &[Range<u64>], batch: u64) -> Result<(), DispatchError> {
        let padded = merged(memory.iter().map(|range| range.start..range.end.next_multiple_of(GRANULE)));
        let mapping = |range: &Range<u64>| PinnedObject {
            address: range.start,
            size: range.end - range.start,
            host: range.start as *mut u8,
        };
        let mappings: Vec<_> = padded.iter().map(mapping).collect();
        // SAFETY: the caller keeps the memory valid, and the padding is in the same pages.
        let report = unsafe { self.context.execute(&mappings, batch) }
            .map_err(|refusal| DispatchError::Failed(format!("Gen12 simulator: {refusal}")))?;
        let Counters { threads, instructions, messages } =
            report.walks.last().map(|walk| walk.counters).unwrap_or_default();
        tracing::debug!(threads, instructions, messages, "simulated");
        Ok(())
    }
}
