//! One launch, as the runtime hands it to a device: validated, with every address resolved.

use serde::{Deserialize, Serialize};

use crate::ImageDescriptor;

/// Few kernels have more arguments than this, so lists of them have this much room without allocating.
pub const USUAL_ARGS: usize = 16;

/// The work-items of a launch. Unused dimensions have size 1 and offset 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range {
    pub dimensions: u32,
    pub offset: [u64; 3],
    /// No size is zero. A device gets only ranges that are [uniform](Self::is_uniform).
    pub global: [u64; 3],
    pub local: [u32; 3],
}

impl Range {
    pub fn groups(&self) -> [u64; 3] {
        std::array::from_fn(|axis| self.global[axis] / u64::from(self.local[axis]))
    }

    /// Whether all its work-groups have one size.
    pub fn is_uniform(&self) -> bool {
        (0..3).all(|axis| self.global[axis].is_multiple_of(self.local[axis].into()))
    }

    /// Cuts the range into uniform ones: along each axis, the whole groups and then the rest.
    pub fn uniform_parts(&self) -> impl Iterator<Item = UniformPart> {
        (0..8).map(|corner| self.part(corner)).filter(|part| !part.range.global.contains(&0))
    }

    /// Along each axis, that bit of `corner` picks the rest if it is set, and otherwise the whole groups.
    fn part(&self, corner: usize) -> UniformPart {
        let mut part = UniformPart { range: *self, places: [0; 3] };
        for (axis, groups) in self.groups().into_iter().enumerate() {
            let local = u64::from(self.local[axis]);
            let rest = self.global[axis] % local;
            if corner >> axis & 1 == 0 {
                part.range.global[axis] = groups * local;
                part.places[axis] = rest;
            } else {
                part.range.offset[axis] += groups * local;
                part.range.global[axis] = rest;
                part.range.local[axis] = rest as u32;
                part.places[axis] = groups << UniformPart::GROUPS_BEFORE_SHIFT | (local - rest) << 16;
            }
        }
        part
    }

    pub fn work_items(&self) -> u64 {
        self.global.iter().fold(1, |product, &size| product.saturating_mul(size))
    }
}

/// A piece of a range whose groups all have one size.
pub struct UniformPart {
    pub range: Range,
    /// Where it lies in the whole, along each axis. From the top: the groups before it in 32 bits, what its groups lack
    /// of the enqueued size in 16, and the work-items after it in 16. All are zero for a range that is uniform itself.
    pub places: [u64; 3],
}

impl UniformPart {
    pub const GROUPS_BEFORE_SHIFT: u32 = 32;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument<'a> {
    /// The bytes of a scalar, vector or struct.
    Value(&'a [u8]),
    /// A device address and the size of what lies there; both are 0 for a null pointer. The size may be
    /// [unknown](Self::UNKNOWN_SIZE).
    Buffer {
        address: u64,
        size: u64,
    },
    /// Bytes of local memory for each work-group.
    Local(u64),
    Image(ImageDescriptor),
    /// See [`crate::sampler_bits`].
    Sampler(u32),
}

impl Argument<'_> {
    /// The size of a pointer to shared memory, from which a kernel may reach any distance to either side.
    pub const UNKNOWN_SIZE: u64 = u64::MAX;

    /// The device addresses of a buffer or an image.
    pub fn extent(&self) -> Option<std::ops::Range<u64>> {
        match *self {
            Self::Buffer { size: Self::UNKNOWN_SIZE, .. } => Some(0..u64::MAX),
            Self::Buffer { address, size } => Some(address..address + size),
            Self::Image(image) => {
                let rows = u64::from(image.depth.saturating_sub(1)) * u64::from(image.slice_pitch)
                    + u64::from(image.height.saturating_sub(1)) * u64::from(image.row_pitch);
                Some(image.data..image.data + rows + u64::from(image.width) * u64::from(image.texel_size))
            }
            _ => None,
        }
    }
}
