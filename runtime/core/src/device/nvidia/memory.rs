//! Memory on the GPU, and the host's memory that it can reach.
//!
//! Freeing either kind makes the driver wait for all of the GPU's work, so both are kept for reuse.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::{CU_MEMHOSTALLOC_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE};
use parking_lot::RwLock;

use super::cuda;
use super::driver::{Gpu, trace_failure};
use crate::device::{DeviceAllocation, DeviceError};

const _: () = assert!(crate::BASE_ALIGNMENT as u64 >= cruller_abi::nvidia::BUFFER_ALIGN);

/// The driver hands out no less.
const LEAST_ALLOCATION: usize = 512;
/// Sizes are rounded up to one of this many between two powers of two, so that similar ones can be reused.
const SIZES_PER_DOUBLING: usize = 16;
/// A renderer shares the GPU with us, so only this much is kept that no buffer uses.
const MOST_SPARE_BYTES: usize = 256 << 20;
/// Large enough for the workers to share its copy, and small enough for that to overlap the GPU's.
pub const SLAB_BYTES: usize = 2 << 20;

/// The end of each pinned range, by its start. Every GPU can reach them all.
static PINNED: RwLock<BTreeMap<u64, u64>> = RwLock::new(BTreeMap::new());

pub struct GpuAllocation {
    gpu: Arc<Gpu>,
    address: u64,
    size: usize,
}

/// The addresses of released allocations, by size.
#[derive(Default)]
pub struct Spare {
    addresses: HashMap<usize, Vec<u64>>,
    bytes: usize,
}

impl GpuAllocation {
    pub fn new(gpu: &Arc<Gpu>, size: usize) -> Result<Self, DeviceError> {
        let size_step = size.next_power_of_two() / (2 * SIZES_PER_DOUBLING);
        let size = size.next_multiple_of(size_step.max(LEAST_ALLOCATION));
        let mut spare = gpu.spare_memory.lock();
        if let Some(address) = spare.addresses.get_mut(&size).and_then(Vec::pop) {
            spare.bytes -= size;
            return Ok(Self { gpu: gpu.clone(), address, size });
        }
        drop(spare);
        let mut address = 0;
        // SAFETY: the output is valid.
        let mut allocate = || gpu.enter(|| unsafe { cuda::cuMemAlloc_v2(&mut address, size) });
        allocate().or_else(|_| {
            free_spare(gpu);
            allocate()
        })?;
        Ok(Self { gpu: gpu.clone(), address, size })
    }
}

impl Drop for GpuAllocation {
    fn drop(&mut self) {
        if crate::has_lost_threads() {
            return;
        }
        self.gpu.views.forget(self.address..self.address + self.size as u64);
        let mut spare = self.gpu.spare_memory.lock();
        spare.addresses.entry(self.size).or_default().push(self.address);
        spare.bytes += self.size;
        if spare.bytes > MOST_SPARE_BYTES {
            drop(spare);
            free_spare(&self.gpu);
        }
    }
}

fn free_spare(gpu: &Gpu) {
    let spare = std::mem::take(&mut *gpu.spare_memory.lock());
    // SAFETY: each command holds its buffers until it has ended.
    let free = |address| unsafe { cuda::cuMemFree_v2(address) };
    trace_failure(gpu.enter_when_idle(|| spare.addresses.into_values().flatten().try_for_each(free)));
}

impl DeviceAllocation for GpuAllocation {
    fn address(&self) -> u64 {
        self.address
    }
}

/// Pages of a buffer's, which are pinned while this lives.
pub struct Pinned {
    gpu: Arc<Gpu>,
    start: u64,
}

impl Pinned {
    /// # Safety
    /// As for [`Accelerator::pin`](crate::device::Accelerator::pin).
    pub unsafe fn new(gpu: Arc<Gpu>, pages: Range<u64>) -> Result<Self, DeviceError> {
        let size = (pages.end - pages.start) as usize;
        // SAFETY: the caller's promise.
        gpu.enter(|| unsafe { cuda::cuMemHostRegister_v2(pages.start, size, CU_MEMHOSTREGISTER_PORTABLE) })?;
        PINNED.write().insert(pages.start, pages.end);
        Ok(Self { gpu, start: pages.start })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if !crate::has_lost_threads() {
            PINNED.write().remove(&self.start);
            // SAFETY: it was registered above.
            trace_failure(self.gpu.enter_when_idle(|| unsafe { cuda::cuMemHostUnregister(self.start) }));
        }
    }
}

pub fn is_pinned(bytes: &Range<u64>) -> bool {
    PINNED.read().range(..=bytes.start).next_back().is_some_and(|(_, &end)| bytes.end <= end)
}

/// Pinned memory of our own, for bytes on their way to or from pageable memory. It goes with the GPU's context.
#[derive(Default)]
pub struct Staging {
    /// The address of each slab. One that nothing else refers to is free.
    slabs: Vec<Arc<u64>>,
    /// The slab that small transfers are sharing, and how much of it they have had.
    current: Option<(usize, usize)>,
}

/// Some of a slab.
#[derive(Clone)]
pub struct Staged {
    _slab: Arc<u64>,
    pub address: u64,
}

impl Staged {
    /// `size` is at most [`SLAB_BYTES`].
    pub fn new(gpu: &Gpu, size: usize) -> Result<Self, DeviceError> {
        let mut staging = gpu.staging.lock();
        let size = size.next_multiple_of(crate::BASE_ALIGNMENT);
        let (index, used) = match staging.current.filter(|(_, used)| used + size <= SLAB_BYTES) {
            Some(current) => current,
            None => (staging.free_slab(gpu)?, 0),
        };
        staging.current = Some((index, used + size));
        let slab = &staging.slabs[index];
        Ok(Self { _slab: slab.clone(), address: **slab + used as u64 })
    }
}

impl Staging {
    fn free_slab(&mut self, gpu: &Gpu) -> Result<usize, DeviceError> {
        if let Some(free) = self.slabs.iter_mut().position(|slab| Arc::get_mut(slab).is_some()) {
            return Ok(free);
        }
        let mut start = null_mut();
        // SAFETY: the output is valid.
        gpu.enter(|| unsafe { cuda::cuMemHostAlloc(&mut start, SLAB_BYTES, CU_MEMHOSTALLOC_PORTABLE) })?;
        self.slabs.push(Arc::new(start.expose_provenance() as u64));
        Ok(self.slabs.len() - 1)
    }
}
