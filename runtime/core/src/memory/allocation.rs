//! The host memory behind a buffer. It starts zeroed, as real kernels read buffers that they never wrote.

use std::alloc::Layout;
use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::{Advice, MmapOptions, MmapRaw};
use parking_lot::Mutex;

use crate::{BASE_ALIGNMENT, Error, ErrorKind, Result};

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// From this size up, a buffer has a mapping of its own.
const MAP_FROM: usize = 256 << 10;

/// Room after the end, for kernels that read a last vector a little too far.
const SLACK: usize = BASE_ALIGNMENT;

/// Mappings start at different offsets. Otherwise element `i` of every large buffer falls in the same cache set,
/// and a load from one looks to the processor like a pending store to another.
const STAGGER: usize = PAGE + 5 * BASE_ALIGNMENT;
const STAGGERS: usize = 16;

/// Some hosts make and release a frame's buffers in every frame. Zeroing one again is several times cheaper than
/// faulting fresh pages in, so the latest few are kept.
const MOST_RECYCLED: usize = 8;
const MOST_RECYCLED_BYTES: usize = 32 << 20;

/// Oldest first.
static RECYCLED: Mutex<VecDeque<Mapping>> = Mutex::new(VecDeque::new());

pub(super) struct Allocation {
    start: NonNull<u8>,
    owner: Owner,
}

enum Owner {
    Heap(Layout),
    Mapping(Mapping),
    Host,
}

struct Mapping {
    pages: MmapRaw,
    /// Where the buffer lies in them.
    offset: usize,
    size: usize,
}

// SAFETY: this is plain memory with no tie to a thread, reached only through raw pointers.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Allocation {
    /// `size` is within a device's largest allocation, so sums with it do not overflow.
    pub(super) fn zeroed(size: usize) -> Result<Self> {
        let allocation =
            if size < MAP_FROM { Self::on_heap(size + SLACK) } else { Self::mapped(size + SLACK) };
        allocation.ok_or_else(|| {
            Error::new(ErrorKind::OutOfMemory, format!("the host has no {size} bytes to spare"))
        })
    }

    pub(super) fn borrowed(start: NonNull<u8>) -> Self {
        Self { start, owner: Owner::Host }
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    fn on_heap(size: usize) -> Option<Self> {
        let layout = Layout::from_size_align(size, BASE_ALIGNMENT).ok()?;
        // SAFETY: the slack makes the size non-zero.
        let start = NonNull::new(unsafe { std::alloc::alloc_zeroed(layout) })?;
        Some(Self { start, owner: Owner::Heap(layout) })
    }

    fn mapped(size: usize) -> Option<Self> {
        let mapping = Mapping::recycled(size).or_else(|| Mapping::fresh(size))?;
        Some(Self { start: NonNull::new(mapping.start())?, owner: Owner::Mapping(mapping) })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        match std::mem::replace(&mut self.owner, Owner::Host) {
            // SAFETY: `on_heap` allocated it with this layout.
            Owner::Heap(layout) => unsafe { std::alloc::dealloc(self.start(), layout) },
            Owner::Mapping(mapping) => mapping.recycle(),
            Owner::Host => {}
        }
    }
}

impl Mapping {
    fn start(&self) -> *mut u8 {
        self.pages.as_mut_ptr().wrapping_add(self.offset)
    }

    fn fresh(size: usize) -> Option<Self> {
        static MAPPINGS: AtomicUsize = AtomicUsize::new(0);
        let stagger = MAPPINGS.fetch_add(1, Ordering::Relaxed) % STAGGERS * STAGGER;
        let alignment = if size >= HUGE_PAGE { HUGE_PAGE } else { PAGE };
        let pages = MmapRaw::from(MmapOptions::new().len(alignment + stagger + size).map_anon().ok()?);
        let aligned = pages.as_mut_ptr().align_offset(alignment);
        if alignment == HUGE_PAGE {
            // A hint, which the system's settings may overrule.
            pages.advise_range(Advice::HugePage, aligned, stagger + size).ok();
        }
        Some(Self { pages, offset: aligned + stagger, size })
    }

    // Neither of these waits for the lock, which a forked child may have inherited while it was held.

    fn recycled(size: usize) -> Option<Self> {
        let mut kept = RECYCLED.try_lock()?;
        let latest = kept.iter().rposition(|mapping| mapping.size == size)?;
        let mapping = kept.remove(latest)?;
        drop(kept);
        // SAFETY: the mapping holds these bytes, and nothing else refers to it.
        unsafe { mapping.start().write_bytes(0, size) };
        Some(mapping)
    }

    fn recycle(self) {
        let Some(mut kept) = RECYCLED.try_lock().filter(|_| self.size <= MOST_RECYCLED_BYTES) else { return };
        kept.push_back(self);
        while kept.len() > MOST_RECYCLED
            || kept.iter().map(|mapping| mapping.size).sum::<usize>() > MOST_RECYCLED_BYTES
        {
            kept.pop_front();
        }
    }
}
