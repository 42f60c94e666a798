//! Boxes of bytes: `extent[2]` slices of `extent[1]` rows of `extent[0]` bytes, somewhere in a buffer or the host.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;

use super::{Buffer, BufferRegion, Intent, Use};
use crate::error::ensure;
use crate::pitched::{Extent, Pitched, volume};
use crate::{Context, Error, ErrorKind, Result};

/// The corner of a box of bytes, with the distances between its rows and between its slices.
///
/// ```
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// let (queue, grid) = (context.queue(), context.buffer_from(b"abcdefghijkl")?);
/// let tile = context.buffer::<u8>(4)?;
/// // Two rows of two bytes, from the middle of a grid that is four wide.
/// queue.copy_box(grid.at(0).pitches(4, 0).moved([1, 1, 0]), tile.at(0), [2, 2, 1])?;
/// assert_eq!(queue.read(&tile)?, b"fgjk");
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone)]
pub struct Place {
    backing: Backing,
    offset: usize,
    /// The distances between rows and between slices; 0 leaves no gap.
    pitches: [usize; 2],
}

#[derive(Clone)]
enum Backing {
    Buffer(Arc<BufferRegion>),
    /// An exposed address.
    Host(usize),
}

impl<T: Pod> Buffer<T> {
    /// The place of element `index`, for [`Queue::copy_box`](crate::Queue::copy_box).
    pub fn at(&self, index: usize) -> Place {
        let offset = index.saturating_mul(size_of::<T>());
        Place { backing: Backing::Buffer(self.region.clone()), offset, pitches: [0; 2] }
    }
}

impl Place {
    /// A place in the host's own memory.
    ///
    /// # Safety
    /// Until each command that is given this place has ended, its box must stay valid and nothing else may write
    /// to it, nor read it if the command writes.
    pub unsafe fn host(start: *const u8) -> Self {
        Self { backing: Backing::Host(start.expose_provenance()), offset: 0, pitches: [0; 2] }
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
    pub(crate) fn with_extent(mut self, context: &Context, extent: [usize; 3]) -> Result<CheckedBox> {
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
        match &self.backing {
            Backing::Buffer(region) => {
                context.require_same(&region.context, "memory object")?;
                let size = region.range.len();
                ensure!(span.end <= size, Value, "bytes {span:?} are not within the buffer's {size}");
            }
            Backing::Host(address) => {
                address.checked_add(span.end).ok_or_else(overflow)?;
            }
        }
        Ok(CheckedBox { place: self, extent, span })
    }
}

/// A box that is known to fit its memory. Its rows ascend and do not overlap.
#[derive(Clone)]
pub(crate) struct CheckedBox {
    place: Place,
    pub extent: Extent,
    /// From the first byte to the last.
    span: Range<usize>,
}

impl CheckedBox {
    pub fn is_empty(&self) -> bool {
        self.span.is_empty()
    }

    fn region(&self) -> Option<&Arc<BufferRegion>> {
        match &self.place.backing {
            Backing::Buffer(region) => Some(region),
            Backing::Host(_) => None,
        }
    }

    /// The use of the box's buffer, if it lies in one. Overwriting a box with gaps only modifies its span, as the gaps
    /// keep their bytes.
    pub fn usage(&self, intent: Intent) -> Option<Use<'_>> {
        let keeps_gaps = intent == Intent::Overwrite && self.span.len() > volume(self.extent);
        Some(self.region()?.part(self.span.clone(), if keeps_gaps { Intent::Modify } else { intent }))
    }

    /// The box, with its first byte at `start`.
    pub fn starting_at(&self, start: u64) -> Pitched {
        Pitched { start, pitches: self.place.pitches }
    }

    /// The box in the host's own memory, or in the host's copy of its buffer.
    pub fn in_host(&self) -> Pitched {
        let base = match &self.place.backing {
            Backing::Buffer(region) => region.host_pointer().expose_provenance(),
            Backing::Host(address) => *address,
        };
        self.starting_at((base + self.span.start) as u64)
    }

    /// Whether two boxes of one extent, in the same storage, share a byte.
    pub fn overlaps(&self, other: &Self) -> bool {
        let in_one_storage =
            self.region().zip(other.region()).is_some_and(|(a, b)| Arc::ptr_eq(&a.storage, &b.storage));
        if !in_one_storage {
            return false;
        }
        let [mut ours, mut theirs] = [self, other].map(|side| side.in_host().rows(side.extent).peekable());
        // The rows of both boxes ascend, so one merging pass finds any two that meet.
        while let (Some(a), Some(b)) = (ours.peek(), theirs.peek()) {
            if a.start.abs_diff(b.start) < self.extent[0] as u64 {
                return true;
            }
            let lower = if a.start < b.start { &mut ours } else { &mut theirs };
            lower.next();
        }
        false
    }
}
