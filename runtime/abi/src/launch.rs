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
    /// No size is zero, and each is a multiple of its local size.
    pub global: [u64; 3],
    pub local: [u32; 3],
}

impl Range {
    pub fn groups(&self) -> [u64; 3] {
        std::array::from_fn(|axis| self.global[axis] / u64::from(self.local[axis]))
    }

    pub fn work_items(&self) -> u64 {
        self.global.iter().fold(1, |product, &size| product.saturating_mul(size))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument<'a> {
    /// The bytes of a scalar, vector or struct.
    Value(&'a [u8]),
    /// A device address and the size of what lies there; both are 0 for a null pointer.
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
    /// The device addresses of a buffer or an image.
    pub fn extent(&self) -> Option<std::ops::Range<u64>> {
        match *self {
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
