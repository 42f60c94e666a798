//! The geometry of a box of bytes. Its extent is `[bytes in a row, rows in a slice, slices]`.

use std::ops::Range;

pub(crate) type Extent = [usize; 3];

/// Where a box lies, in the host's memory or a device's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pitched {
    /// The address of the first byte.
    pub start: u64,
    /// The distances between rows and between slices.
    pub pitches: [usize; 2],
}

impl Pitched {
    /// A box without gaps.
    pub fn solid(start: u64, [width, rows, _]: Extent) -> Self {
        Self { start, pitches: [width, width * rows] }
    }

    /// For a box in the host's memory.
    pub fn pointer(self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.start as usize)
    }

    /// The box that starts some bytes, rows and slices further on.
    #[must_use]
    pub fn at(self, [x, y, z]: Extent) -> Self {
        Self { start: self.start + (x + y * self.pitches[0] + z * self.pitches[1]) as u64, ..self }
    }

    /// The addresses from the first byte to the last, with the gaps between rows.
    pub fn span(self, [width, rows, slices]: Extent) -> Range<u64> {
        self.start..self.at([width, rows - 1, slices - 1]).start
    }

    pub fn rows(self, [_, rows, slices]: Extent) -> impl Iterator<Item = Self> {
        (0..slices).flat_map(move |z| (0..rows).map(move |y| self.at([0, y, z])))
    }
}

/// The same boxes with as few rows and slices as they can have, since rows that follow without a gap are one row.
pub(crate) fn merged<const N: usize>(mut boxes: [Pitched; N], extent: Extent) -> ([Pitched; N], Extent) {
    let [mut width, mut rows, mut slices] = extent;
    if rows == 1 || boxes.iter().all(|each| each.pitches[0] == width) {
        (width, rows, slices) = (width * rows, slices, 1);
        boxes.iter_mut().for_each(|each| each.pitches[0] = each.pitches[1]);
    }
    if slices == 1 || boxes.iter().all(|each| each.pitches[1] == each.pitches[0] * rows) {
        (rows, slices) = (rows * slices, 1);
        if boxes.iter().all(|each| each.pitches[0] == width) {
            (width, rows) = (width * rows, 1);
        }
    }
    (boxes, [width, rows, slices])
}

pub(crate) fn volume(extent: Extent) -> usize {
    extent.iter().product()
}

pub(crate) fn overlap<T: PartialOrd>(a: &Range<T>, b: &Range<T>) -> bool {
    a.start < b.end && b.start < a.end
}

/// A box, cut into smaller ones in the order of memory.
pub(crate) struct Subdivision {
    whole: Extent,
    piece: Extent,
    counts: Extent,
}

impl Subdivision {
    /// A row that is longer than `most_bytes` is cut at multiples of that.
    pub fn new(whole: Extent, most_bytes: usize) -> Self {
        // A piece takes as much as fits along each axis, and grows along the next only if it spans this one.
        let mut room = most_bytes;
        let piece = whole.map(|size| {
            let taken = size.min(room).max(1);
            room /= size;
            taken
        });
        Self { whole, piece, counts: std::array::from_fn(|axis| whole[axis].div_ceil(piece[axis])) }
    }

    pub fn count(&self) -> u64 {
        volume(self.counts) as u64
    }

    /// The origin and the extent of one piece.
    pub fn get(&self, index: u64) -> (Extent, Extent) {
        let mut rest = index as usize;
        let origin = std::array::from_fn(|axis| {
            let place = rest % self.counts[axis];
            rest /= self.counts[axis];
            place * self.piece[axis]
        });
        (origin, std::array::from_fn(|axis| self.piece[axis].min(self.whole[axis] - origin[axis])))
    }
}

#[cfg(test)]
mod tests {
    use super::{Extent, Pitched, Subdivision, merged, volume};

    fn addresses(place: Pitched, extent: Extent) -> impl Iterator<Item = u64> {
        place.rows(extent).flat_map(move |row| row.start..row.start + extent[0] as u64)
    }

    #[test]
    fn merging_and_cutting_keep_every_byte_in_its_place() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let extent = [(); 3].map(|()| random.usize(1..5));
            let boxes = [(); 2].map(|()| {
                let row = extent[0] + random.usize(..2);
                Pitched { start: 0, pitches: [row, row * extent[1] + random.usize(..2)] }
            });
            let ((simpler, whole), most) = (merged(boxes, extent), random.usize(1..40));
            let pieces = Subdivision::new(whole, most);
            for (before, after) in boxes.into_iter().zip(simpler) {
                let cut = (0..pieces.count()).map(|index| pieces.get(index));
                assert!(cut.clone().all(|(_, piece)| volume(piece) <= most));
                let bytes = cut.flat_map(|(origin, piece)| addresses(after.at(origin), piece));
                assert!(bytes.eq(addresses(before, extent)), "{before:?} {extent:?}");
            }
        }
    }
}
