//! Boxes of bytes: `extent[2]` slices of `extent[1]` rows of `extent[0]` bytes, somewhere in a buffer or the host.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;

use super::storage::Storage;
use super::{Buffer, Intent, Region};
use crate::error::ensure;
use crate::{Context, Error, ErrorKind, Result};

/// The corner of a box of bytes, with the distances between its rows and between its slices.
#[derive(Clone)]
pub struct Place {
    memory: Memory,
    offset: usize,
    /// The distances between rows and between slices; 0 leaves no gap.
    pitches: [usize; 2],
}

#[derive(Clone)]
enum Memory {
    Buffer(Arc<Region>),
    /// An exposed address.
    Host(usize),
}

impl<T: Pod> Buffer<T> {
    /// The place of element `index`, for [`Queue::copy_box`](crate::Queue::copy_box).
    pub fn at(&self, index: usize) -> Place {
        let offset = index.saturating_mul(size_of::<T>());
        Place { memory: Memory::Buffer(self.region.clone()), offset, pitches: [0; 2] }
    }
}

impl Place {
    /// A place in the host's own memory.
    ///
    /// # Safety
    /// Until each command that is given this place has ended, its box must stay valid and nothing else may write
    /// to it, nor read it if the command writes.
    pub unsafe fn host(start: *const u8) -> Self {
        Self { memory: Memory::Host(start.expose_provenance()), offset: 0, pitches: [0; 2] }
    }

    /// Sets the bytes from one row to the next and from one slice to the next. With 0, they follow without a gap.
    #[must_use]
    pub fn pitches(self, row: usize, slice: usize) -> Self {
        Self { pitches: [row, slice], ..self }
    }

    /// Moves the corner by some bytes, rows and slices of the pitches that have been set.
    #[must_use]
    pub fn moved(self, [bytes, rows, slices]: [usize; 3]) -> Self {
        let steps = [bytes, rows.saturating_mul(self.pitches[0]), slices.saturating_mul(self.pitches[1])];
        Self { offset: steps.into_iter().fold(self.offset, usize::saturating_add), ..self }
    }

    /// Checks that a box of `extent` fits here. An empty one fits if its corner does.
    pub(super) fn with_extent(mut self, context: &Context, extent: [usize; 3]) -> Result<Cuboid> {
        let extent = if extent.contains(&0) { [0, 1, 1] } else { extent };
        let overflow =
            || Error::new(ErrorKind::Value, format!("the region {extent:?} overflows the address space"));
        let mut size = extent[0];
        let mut least_pitch = extent[0];
        for (pitch, count) in self.pitches.iter_mut().zip([extent[1], extent[2]]) {
            ensure!(
                *pitch == 0 || *pitch >= least_pitch,
                Value,
                "a pitch of {pitch} bytes is under {least_pitch}"
            );
            *pitch = least_pitch.max(*pitch);
            size = pitch
                .checked_mul(count - 1)
                .and_then(|before| before.checked_add(size))
                .ok_or_else(overflow)?;
            least_pitch = pitch.saturating_mul(count);
        }
        let span = self.offset..self.offset.checked_add(size).ok_or_else(overflow)?;
        match &self.memory {
            Memory::Buffer(region) => {
                context.require_same(&region.context, "memory object")?;
                let size = region.range.len();
                ensure!(span.end <= size, Value, "bytes {span:?} are not within the buffer's {size}");
            }
            Memory::Host(address) => _ = address.checked_add(span.end).ok_or_else(overflow)?,
        }
        Ok(Cuboid { place: self, extent, span })
    }
}

/// A box that is known to fit its memory. Its rows ascend and do not overlap.
pub(super) struct Cuboid {
    place: Place,
    extent: [usize; 3],
    /// From the first byte to the last.
    span: Range<usize>,
}

impl Cuboid {
    pub(super) fn region(&self) -> Option<&Arc<Region>> {
        match &self.place.memory {
            Memory::Buffer(region) => Some(region),
            Memory::Host(_) => None,
        }
    }

    /// The box's size, if it has no gap.
    pub(super) fn solid_size(&self) -> Option<usize> {
        Some(self.span.len()).filter(|&size| size == self.extent.iter().product::<usize>())
    }

    /// The storage and the bytes of it, for a box in a buffer that has no gap.
    pub(super) fn solid_range(&self) -> Option<(&Storage, Range<usize>)> {
        let (region, size) = self.region().zip(self.solid_size())?;
        let start = region.range.start + self.span.start;
        Some((&region.storage, start..start + size))
    }

    /// The host address of each row.
    pub(super) fn rows(&self) -> impl Iterator<Item = *mut u8> + use<> {
        let corner = self.corner();
        let ([_, rows, slices], [row_pitch, slice_pitch]) = (self.extent, self.place.pitches);
        (0..slices)
            .flat_map(move |z| (0..rows).map(move |y| corner.wrapping_add(z * slice_pitch + y * row_pitch)))
    }

    pub(super) fn corner(&self) -> *mut u8 {
        let start = match &self.place.memory {
            Memory::Buffer(region) => region.host_pointer(),
            Memory::Host(address) => std::ptr::with_exposed_provenance_mut(*address),
        };
        start.wrapping_add(self.span.start)
    }

    /// Makes the host's copy of the box current.
    pub(super) fn acquire(&self, intent: Intent) -> Result<()> {
        let keeps_gaps = intent == Intent::Overwrite && self.solid_size().is_none();
        let intent = if keeps_gaps { Intent::Modify } else { intent };
        self.region().map_or(Ok(()), |region| region.acquire(None, self.span.clone(), intent).map(drop))
    }

    /// Whether two boxes of one extent, in the same storage, share a byte.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let in_one_storage =
            self.region().zip(other.region()).is_some_and(|(a, b)| Arc::ptr_eq(&a.storage, &b.storage));
        if !in_one_storage {
            return false;
        }
        let (mut ours, mut theirs) = (self.rows().peekable(), other.rows().peekable());
        while let (Some(&a), Some(&b)) = (ours.peek(), theirs.peek()) {
            if a.addr().abs_diff(b.addr()) < self.extent[0] {
                return true;
            }
            _ = if a < b { ours.next() } else { theirs.next() };
        }
        false
    }
}
