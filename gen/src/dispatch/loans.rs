//! Picks the pages that i915 is lent as they are, and those that it is lent a copy of.
//!
//! A copy is pinned at the GPU address of its original, so a kernel cannot tell. Two kinds of page need one:
//! - i915 pins only writable pages. It has a flag for read-only ones, but refuses that on Gen12.
//! - The GPU's L3 is not coherent with the CPU, so it must not hold a line that a buffer shares with other data of the
//!   host's. Intel's driver keeps such memory out of L3 too.

use std::ops::Range;

use memmap2::MmapMut;
use rangemap::RangeSet;

use super::{DispatchError, PAGE, allocate, extent};

const CACHE_LINE: u64 = 64;

pub(super) struct PageLoan {
    /// Where the GPU sees it.
    pub pages: Range<u64>,
    copy: Option<MmapMut>,
}

fn pages_of(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / PAGE as u64 * PAGE as u64..bytes.end.next_multiple_of(PAGE as u64)
}

/// The pages under `memory` that the process may not write.
pub(super) fn read_only_pages(memory: &[Range<u64>]) -> Result<Vec<Range<u64>>, region::Error> {
    let mut found = Vec::new();
    for pages in memory.iter().map(pages_of) {
        for region in region::query_range(pages.start as *const u8, (pages.end - pages.start) as usize)? {
            let region = region?;
            let Range { start, end } = region.as_range();
            if region.is_readable() && !region.is_writable() {
                found.push(pages.start.max(start as u64)..pages.end.min(end as u64));
            }
        }
    }
    Ok(found)
}

/// Covers `memory` with loans that do not overlap.
///
/// # Safety
/// All of `memory` must be valid for reads.
pub(super) unsafe fn lend(
    memory: &[Range<u64>],
    read_only: &[Range<u64>],
) -> Result<Vec<PageLoan>, DispatchError> {
    let ends = memory.iter().flat_map(|bytes| [bytes.start, bytes.end]);
    let shared = ends.filter(|end| !end.is_multiple_of(CACHE_LINE)).map(|end| pages_of(&(end..end)));
    let copied: RangeSet<u64> = shared.chain(read_only.iter().cloned()).collect();
    let mut direct: RangeSet<u64> = memory.iter().map(pages_of).collect();
    for pages in copied.iter() {
        direct.remove(pages.clone());
    }

    let mut loans: Vec<_> = direct.into_iter().map(|pages| PageLoan { pages, copy: None }).collect();
    for pages in copied {
        let mut copy = allocate((pages.end - pages.start) as usize)?;
        for (original, part) in parts(&pages, memory) {
            // SAFETY: the caller's promise. The copy is a mapping of its own.
            unsafe { original.copy_to_nonoverlapping(copy[part.clone()].as_mut_ptr(), part.len()) };
        }
        loans.push(PageLoan { pages, copy: Some(copy) });
    }
    Ok(loans)
}

/// Each piece of `memory` within `pages`: its address, and its place in a copy of them.
fn parts(pages: &Range<u64>, memory: &[Range<u64>]) -> impl Iterator<Item = (*mut u8, Range<usize>)> {
    let within = memory.iter().map(|bytes| bytes.start.max(pages.start)..bytes.end.min(pages.end));
    within.filter(|part| !part.is_empty()).map(|part| {
        (part.start as *mut u8, (part.start - pages.start) as usize..(part.end - pages.start) as usize)
    })
}

impl PageLoan {
    pub fn host_address(&self) -> u64 {
        self.copy.as_ref().map_or(self.pages.start, |copy| extent(copy).start)
    }

    /// Gives the host what the GPU changed in a copy.
    ///
    /// # Safety
    /// `memory` must be as it was lent, and valid for writes wherever a kernel wrote.
    pub unsafe fn write_back(&self, memory: &[Range<u64>]) {
        let Some(copy) = &self.copy else { return };
        for (original, part) in parts(&self.pages, memory) {
            // SAFETY: the caller's promise. Memory that was only read is only read here too.
            unsafe {
                if std::slice::from_raw_parts(original, part.len()) != &copy[part.clone()] {
                    original.copy_from_nonoverlapping(copy[part.clone()].as_ptr(), part.len());
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{PAGE, allocate, extent, lend};

    #[test]
    fn the_gpu_never_holds_a_cache_line_that_a_buffer_shares() {
        let mut host = allocate(4 * PAGE).unwrap();
        host.fill(1);
        let (start, page) = (extent(&host).start, PAGE as u64);
        let memory = [start + 8..start + 2 * page + 4, start + 3 * page + 64..start + 3 * page + 128];
        // SAFETY: the memory is that of `host`.
        let mut loans = unsafe { lend(&memory, &[]) }.unwrap();
        let (copied, direct): (Vec<_>, Vec<_>) = loans.iter_mut().partition(|loan| loan.copy.is_some());
        assert!(direct.iter().map(|loan| loan.host_address()).eq([start + page, start + 3 * page]));

        for loan in copied {
            loan.copy.as_mut().unwrap().fill(2);
            // SAFETY: as above.
            unsafe { loan.write_back(&memory) };
        }
        assert_eq!([host[7], host[8], host[2 * PAGE + 3], host[2 * PAGE + 4]], [1, 2, 2, 1]);
    }
}
