//! The host memory behind a buffer. It starts zeroed, as real kernels read buffers that they never wrote.

use std::alloc::Layout;
use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once};

use cruller_host::memory::{discard_absent_pages, page_size, prefer_huge_pages};
use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;

use crate::device::{Accelerator, DeviceAllocation, DeviceError, Pin, Turn};
use crate::pitched::Pitched;
use crate::{BASE_ALIGNMENT, Error, ErrorKind, Result, bulk};

const HUGE_PAGE: usize = 2 << 20;

/// From this size up, a buffer has a mapping of its own.
const MAP_FROM: usize = 256 << 10;

/// Room after the end, for kernels that read a last vector a little too far.
pub(super) const SLACK: usize = BASE_ALIGNMENT;

/// Mappings start at different offsets. Otherwise element `i` of every large buffer falls in the same cache set,
/// and a load from one looks to the processor like a pending store to another.
const STAGGER: usize = (4 << 10) + 5 * BASE_ALIGNMENT;
const STAGGERS: usize = 16;

const MOST_RECYCLED: usize = 16;
/// The recycler keeps as many bytes as the host still has in use, within these bounds.
const RECYCLED_BYTES: Range<usize> = 32 << 20..256 << 20;

/// The latest mappings that were released, oldest first. Some hosts make and release a frame's buffers in every
/// frame, and zeroing one again is several times cheaper than faulting fresh pages in and pinning them.
#[derive(Default)]
pub(crate) struct Recycler {
    kept: Mutex<VecDeque<PageMapping>>,
    bytes_in_use: AtomicUsize,
}

pub(super) struct HostAllocation {
    start: NonNull<u8>,
    owner: Owner,
    /// A recycled mapping is cleared only once the host's copy is used, and then only where it must be.
    clearing: Option<Once>,
}

enum Owner {
    Heap(Layout),
    Mapping(PageMapping, Arc<Recycler>),
    Host,
}

struct PageMapping {
    /// Comes first, so that it is dropped before the pages.
    pin: Mutex<Option<Pin>>,
    pages: MmapRaw,
    /// Where the buffer lies in them.
    offset: usize,
    size: usize,
}

// SAFETY: this is plain memory with no tie to a thread, reached only through raw pointers.
unsafe impl Send for HostAllocation {}
// SAFETY: as above.
unsafe impl Sync for HostAllocation {}

impl HostAllocation {
    /// `size` is within a device's largest allocation, so sums with it do not overflow.
    pub(super) fn new(size: usize, recycler: &Arc<Recycler>) -> Result<Self> {
        let allocation = if size < MAP_FROM {
            Self::on_heap(size + SLACK, BASE_ALIGNMENT)
        } else {
            Self::mapped(size + SLACK, recycler)
        };
        allocation.ok_or_else(|| out_of_memory(size))
    }

    /// An allocation whose [block](Self::heap_block) starts and ends at multiples of `alignment`.
    pub(super) fn in_pages(size: usize, alignment: usize) -> Result<Self> {
        Self::on_heap((size + SLACK).next_multiple_of(alignment), alignment)
            .ok_or_else(|| out_of_memory(size))
    }

    pub(super) fn heap_block(&self) -> Option<NonNull<[u8]>> {
        let Owner::Heap(layout) = self.owner else { return None };
        Some(NonNull::slice_from_raw_parts(self.start, layout.size()))
    }

    pub(super) fn borrowed(start: NonNull<u8>) -> Self {
        Self { start, owner: Owner::Host, clearing: None }
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// The address of byte `offset`, which may be used once the allocation is [ready](Self::ready).
    pub(super) fn address(&self, offset: usize) -> u64 {
        (self.start().expose_provenance() + offset) as u64
    }

    /// Clears a recycled mapping, and so must be called before each use. It leaves out `overwritten`, which the caller
    /// is about to write.
    pub(super) fn ready(&self, overwritten: Range<usize>, turn: &Turn) -> Result<(), DeviceError> {
        if let Some(clearing) = self.clearing.as_ref().filter(|clearing| !clearing.is_completed())
            && let Owner::Mapping(mapping, _) = &self.owner
        {
            turn.may_block()?;
            clearing.call_once(|| {
                for part in [0..overwritten.start, overwritten.end..mapping.size] {
                    let addresses = self.address(part.start) as usize..self.address(part.end) as usize;
                    // SAFETY: the part lies in the mapping, and every other user waits for this call.
                    for used in unsafe { discard_absent_pages(addresses) } {
                        let extent = [used.len(), 1, 1];
                        // SAFETY: as above.
                        unsafe {
                            bulk::fill(turn.workers, Pitched::solid(used.start as u64, extent), extent, &[0])
                        };
                    }
                }
            });
        }
        Ok(())
    }

    /// Lets accelerators reach the memory without a copy, if it has pages of its own. The host's own memory is
    /// left alone, since the host may pin that itself.
    pub(super) fn pin(&self, accelerator: Arc<dyn Accelerator>, turn: &Turn) -> Result<(), DeviceError> {
        let Owner::Mapping(mapping, _) = &self.owner else { return Ok(()) };
        let mut pin = mapping.pin.lock();
        if pin.is_none() {
            turn.may_block()?;
            // Clearing discards pages, which must not happen to pinned ones.
            self.ready(0..0, turn)?;
            let page = page_size() as u64;
            let pages = self.address(0) / page * page..self.address(mapping.size).next_multiple_of(page);
            // SAFETY: the pages are the mapping's, which outlives the pin.
            let pinned = unsafe { accelerator.pin(pages) };
            *pin = pinned.inspect_err(|error| tracing::debug!(%error, "a buffer stays pageable")).ok();
        }
        Ok(())
    }

    fn on_heap(size: usize, alignment: usize) -> Option<Self> {
        let layout = Layout::from_size_align(size, alignment).ok()?;
        // SAFETY: the slack makes the size non-zero.
        let start = NonNull::new(unsafe { std::alloc::alloc_zeroed(layout) })?;
        Some(Self { start, owner: Owner::Heap(layout), clearing: None })
    }

    fn mapped(size: usize, recycler: &Arc<Recycler>) -> Option<Self> {
        let recycled = recycler.take(size);
        let clearing = recycled.is_some().then(Once::new);
        let mapping = recycled.or_else(|| PageMapping::fresh(size))?;
        let start = NonNull::new(mapping.pages.as_mut_ptr().wrapping_add(mapping.offset))?;
        recycler.bytes_in_use.fetch_add(size, Ordering::Relaxed);
        Some(Self { start, owner: Owner::Mapping(mapping, recycler.clone()), clearing })
    }
}

fn out_of_memory(size: usize) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("the host has no {size} bytes to spare"))
}

impl DeviceAllocation for HostAllocation {
    fn address(&self) -> u64 {
        Self::address(self, 0)
    }
}

impl Drop for HostAllocation {
    fn drop(&mut self) {
        match std::mem::replace(&mut self.owner, Owner::Host) {
            // SAFETY: `on_heap` allocated it with this layout.
            Owner::Heap(layout) => unsafe { std::alloc::dealloc(self.start(), layout) },
            Owner::Mapping(mapping, recycler) => recycler.keep(mapping),
            Owner::Host => {}
        }
    }
}

impl PageMapping {
    fn fresh(size: usize) -> Option<Self> {
        static MAPPINGS: AtomicUsize = AtomicUsize::new(0);
        let stagger = MAPPINGS.fetch_add(1, Ordering::Relaxed) % STAGGERS * STAGGER;
        let alignment = if size >= HUGE_PAGE { HUGE_PAGE } else { page_size() };
        let pages = MmapRaw::from(MmapOptions::new().len(alignment + stagger + size).map_anon().ok()?);
        let aligned = pages.as_mut_ptr().align_offset(alignment);
        if alignment == HUGE_PAGE {
            prefer_huge_pages(&pages, aligned..aligned + stagger + size);
        }
        Some(Self { pin: Mutex::default(), pages, offset: aligned + stagger, size })
    }
}

/// Neither of these waits for the lock, which a forked child may have inherited while it was held.
impl Recycler {
    fn take(&self, size: usize) -> Option<PageMapping> {
        let mut kept = self.kept.try_lock()?;
        let latest = kept.iter().rposition(|mapping| mapping.size == size)?;
        kept.remove(latest)
    }

    fn keep(&self, mapping: PageMapping) {
        let in_use = self.bytes_in_use.fetch_sub(mapping.size, Ordering::Relaxed) - mapping.size;
        let most_bytes = in_use.clamp(RECYCLED_BYTES.start, RECYCLED_BYTES.end);
        let Some(mut kept) = self.kept.try_lock() else { return };
        if mapping.size <= most_bytes {
            kept.push_back(mapping);
        }
        while kept.len() > MOST_RECYCLED
            || kept.iter().map(|mapping| mapping.size).sum::<usize>() > most_bytes
        {
            kept.pop_front();
        }
    }
}
