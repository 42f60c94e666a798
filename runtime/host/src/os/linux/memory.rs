//! How much memory the host has, how much of it this process may use, and which pages it has touched.

use std::ops::Range;
use std::sync::LazyLock;

use memmap2::{Advice, MmapRaw};

use super::cgroup::ControlGroups;

/// Bytes of physical memory.
pub fn physical() -> u64 {
    static BYTES: LazyLock<u64> = LazyLock::new(|| {
        // SAFETY: `sysconf` has no precondition.
        let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
        pages.max(0) as u64 * page_size() as u64
    });
    *BYTES
}

/// Bytes of physical memory, or the limit of the process's container if that is lower.
pub fn usable() -> u64 {
    ControlGroups::of_this_process().most_memory().unwrap_or(u64::MAX).min(physical())
}

/// Bytes in a page.
pub fn page_size() -> usize {
    // SAFETY: `sysconf` has no precondition.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Asks for huge pages at these offsets. It is a hint, which the system's settings may overrule.
pub fn prefer_huge_pages(mapping: &MmapRaw, bytes: Range<usize>) {
    mapping.advise_range(Advice::HugePage, bytes.start, bytes.len()).ok();
}

/// Zeroes those of the `bytes` that cost nothing to zero, because their pages are not in memory. Returns the rest.
///
/// # Safety
/// The addresses must lie in a private, anonymous mapping, and nothing else may use them meanwhile.
pub unsafe fn discard_absent_pages(bytes: Range<usize>) -> Vec<Range<usize>> {
    let page = page_size();
    let first = bytes.start.next_multiple_of(page);
    let last = bytes.end / page * page;
    let mut states = vec![0u8; last.saturating_sub(first) / page];
    let pointer = std::ptr::with_exposed_provenance_mut::<libc::c_void>;
    // SAFETY: there is one state for each page.
    if states.is_empty() || unsafe { libc::mincore(pointer(first), last - first, states.as_mut_ptr()) } != 0 {
        return vec![bytes];
    }
    let mut to_zero = Vec::new();
    let mut discarded_up_to = bytes.start;
    let mut start = first;
    // The low bit of a state says whether the page is resident.
    for run in states.chunk_by(|a, b| a & 1 == b & 1) {
        let size = run.len() * page;
        let is_absent = run[0] & 1 == 0;
        // SAFETY: the caller's promise. An absent page may be in swap, and this makes it read as zeros too.
        if is_absent && unsafe { libc::madvise(pointer(start), size, libc::MADV_DONTNEED) } == 0 {
            to_zero.push(discarded_up_to..start);
            discarded_up_to = start + size;
        }
        start += size;
    }
    to_zero.push(discarded_up_to..bytes.end);
    to_zero.retain(|part| !part.is_empty());
    to_zero
}
