//! The host memory behind a buffer. It starts zeroed, as real kernels read buffers that they never wrote.

use std::alloc::Layout;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::{Advice, MmapOptions, MmapRaw};

use crate::{BASE_ALIGNMENT, Error, ErrorKind, Result};

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// From this size up, fresh pages from the kernel are cheaper than zeroing recycled ones.
const MAP_FROM: usize = 256 << 10;

/// Room after the end, for kernels that read a last vector a little too far.
const SLACK: usize = BASE_ALIGNMENT;

/// Mappings start at different offsets. Otherwise element `i` of every large buffer falls in the same cache set,
/// and a load from one looks to the processor like a pending store to another.
const STAGGER: usize = PAGE + 5 * BASE_ALIGNMENT;
const STAGGERS: usize = 16;

pub(super) struct Allocation {
    start: NonNull<u8>,
    owner: Owner,
}

enum Owner {
    Heap(Layout),
    Mapping { _unmapped_on_drop: MmapRaw },
    Host,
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
        static MAPPINGS: AtomicUsize = AtomicUsize::new(0);
        let stagger = MAPPINGS.fetch_add(1, Ordering::Relaxed) % STAGGERS * STAGGER;
        let alignment = if size >= HUGE_PAGE { HUGE_PAGE } else { PAGE };
        let mapping = MmapRaw::from(MmapOptions::new().len(alignment + stagger + size).map_anon().ok()?);
        let aligned = mapping.as_mut_ptr().align_offset(alignment);
        if alignment == HUGE_PAGE {
            // A hint, which the system's settings may overrule.
            mapping.advise_range(Advice::HugePage, aligned, stagger + size).ok();
        }
        let start = NonNull::new(mapping.as_mut_ptr().wrapping_add(aligned + stagger))?;
        Some(Self { start, owner: Owner::Mapping { _unmapped_on_drop: mapping } })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Owner::Heap(layout) = self.owner {
            // SAFETY: `on_heap` allocated it with this layout.
            unsafe { std::alloc::dealloc(self.start(), layout) };
        }
    }
}
