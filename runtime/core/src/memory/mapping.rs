//! A buffer's elements as a Rust slice.
//!
//! Any clone of a buffer can enqueue a command, so the borrow checker cannot keep commands away from a slice. The
//! storage does, as a `RefCell` would: a command that conflicts with a mapping fails.

use std::ops::{Bound, Deref, DerefMut, Range, RangeBounds};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;
use parking_lot::Mutex;

use super::{Buffer, Intent, Residence, TransferLocks};
use crate::device::{DeviceError, Turn};
use crate::error::ensure;
use crate::{Queue, Result};

/// Elements of a buffer that the host reads in place. Until this is dropped, a command that would write them fails.
pub struct Mapped<T> {
    buffer: Buffer<T>,
    elements: NonNull<[T]>,
    range: MappedRange,
}

/// Elements of a buffer that the host changes in place. Until this is dropped, a command that would use them fails.
pub struct MappedMut<T>(Mapped<T>);

// SAFETY: it is a `&[T]`, or within a `MappedMut` a `&mut [T]`, that keeps its memory alive.
unsafe impl<T: Send + Sync> Send for Mapped<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Mapped<T> {}

/// The bytes of one storage that the host has slices of.
#[derive(Default)]
pub(super) struct MappedRanges {
    /// Lets commands skip the lock in the usual case, where nothing is mapped.
    has_any: AtomicBool,
    open: Mutex<Vec<MappedRange>>,
}

#[derive(Clone, PartialEq)]
struct MappedRange {
    bytes: Range<usize>,
    is_exclusive: bool,
}

impl MappedRanges {
    /// Fails if treating `bytes` as `intent` says would conflict with a slice that the host has.
    pub fn allow(&self, bytes: &Range<usize>, intent: Intent) -> Result<(), DeviceError> {
        if !self.has_any.load(Ordering::Acquire) {
            return Ok(());
        }
        let conflicts = |range: &&MappedRange| {
            let overlaps = range.bytes.start.max(bytes.start) < range.bytes.end.min(bytes.end);
            overlaps && (range.is_exclusive || intent != Intent::Read)
        };
        self.open
            .lock()
            .iter()
            .find(conflicts)
            .map_or(Ok(()), |range| Err(DeviceError::Mapped(range.bytes.clone())))
    }

    fn change(&self, change: impl FnOnce(&mut Vec<MappedRange>)) {
        let mut open = self.open.lock();
        change(&mut open);
        self.has_any.store(!open.is_empty(), Ordering::Release);
    }
}

impl Queue {
    /// Waits for its turn, and lends the host some of a buffer's elements. On the CPU nothing is copied.
    ///
    /// ```
    /// # let context = cruller::Context::open(cruller::Settings::default())?;
    /// let (queue, values) = (context.queue(), context.buffer::<u32>(4)?);
    /// queue.map_slice_mut(&values, 1..3)?.copy_from_slice(&[5, 6]);
    ///
    /// let all = queue.map_slice(&values, ..)?;
    /// assert_eq!(*all, [0, 5, 6, 0]);
    /// assert_eq!(queue.write(&values, 0, &[7]).unwrap_err().kind(), cruller::ErrorKind::Mapped);
    /// drop(all);
    /// queue.write(&values, 0, &[7])?;
    /// # Ok::<(), cruller::Error>(())
    /// ```
    pub fn map_slice<T: Pod>(
        &self,
        buffer: &Buffer<T>,
        elements: impl RangeBounds<usize>,
    ) -> Result<Mapped<T>> {
        self.map_elements(buffer, within(buffer.len(), elements)?, Intent::Read)
    }

    /// Like [`Self::map_slice`], for elements that the host may change too.
    pub fn map_slice_mut<T: Pod>(
        &self,
        buffer: &Buffer<T>,
        elements: impl RangeBounds<usize>,
    ) -> Result<MappedMut<T>> {
        self.map_elements(buffer, within(buffer.len(), elements)?, Intent::Modify).map(MappedMut)
    }

    fn map_elements<T: Pod>(
        &self,
        buffer: &Buffer<T>,
        elements: Range<usize>,
        intent: Intent,
    ) -> Result<Mapped<T>> {
        let start = buffer.host_pointer().wrapping_add(elements.start);
        ensure!(start.is_aligned(), Misaligned, "the buffer is not aligned to {} bytes", align_of::<T>());
        let start = NonNull::new(start).expect("the elements lie in a buffer");
        let bytes = elements.start * size_of::<T>()..elements.end * size_of::<T>();
        let usage = buffer.region.part(bytes.clone(), intent);
        let range = MappedRange { bytes: usage.bytes.clone(), is_exclusive: intent != Intent::Read };
        if !bytes.is_empty() {
            self.map(buffer.at(elements.start), [bytes.len(), 1, 1], intent)?.1.wait()?;
            // Another queue's transfer may have come since. Under the lock none is under way, and later ones see the
            // range.
            let _scope = self.context().platform().shared.enter();
            let turn = Turn::unqueued(self.context().workers());
            let _locks = TransferLocks::take([usage.clone()], &turn)?;
            usage.acquire(Residence::Host, &turn)?;
            usage.storage.mapped_ranges.change(|open| open.push(range.clone()));
        }
        Ok(Mapped {
            buffer: buffer.clone(),
            elements: NonNull::slice_from_raw_parts(start, elements.len()),
            range,
        })
    }
}

fn within(len: usize, elements: impl RangeBounds<usize>) -> Result<Range<usize>> {
    let start = match elements.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match elements.end_bound() {
        Bound::Included(last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    ensure!(start <= end && end <= len, Value, "{start}..{end} is not within 0..{len}");
    Ok(start..end)
}

impl<T> Deref for Mapped<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the elements are plain data in the host's copy, and the mapped range keeps writers away.
        unsafe { self.elements.as_ref() }
    }
}

impl<T> Deref for MappedMut<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for MappedMut<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the mapped range is exclusive, and the host's copy of these bytes is the only current one.
        unsafe { self.0.elements.as_mut() }
    }
}

impl<T> Drop for Mapped<T> {
    fn drop(&mut self) {
        if !crate::has_lost_threads() {
            self.buffer.region.storage.mapped_ranges.change(|open| {
                if let Some(own) = open.iter().position(|range| *range == self.range) {
                    open.swap_remove(own);
                }
            });
        }
    }
}
