//! Images and samplers as kernels see them. The stdlib does the sampling.

use bytemuck::{Pod, Zeroable};

/// What an image argument points to. The stdlib reads the fields after `data` as numbered words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct ImageDescriptor {
    /// The device address of the first texel.
    pub data: u64,
    /// A `cl_channel_order`.
    pub channel_order: u32,
    /// A `cl_channel_type`.
    pub channel_type: u32,
    pub width: u32,
    /// 1 for the one-dimensional types, arrays included.
    pub height: u32,
    /// The depth of a 3D image or the length of an array; otherwise 1.
    pub depth: u32,
    /// Bytes in one texel.
    pub texel_size: u32,
    /// Bytes between rows. An image is under 2 GiB, so every offset fits an `int`.
    pub row_pitch: u32,
    /// Bytes between slices or array layers.
    pub slice_pitch: u32,
}

/// The bits of a `sampler_t`, as Clang's `opencl-c-base.h` defines them.
pub mod sampler_bits {
    pub const NORMALIZED_COORDS: u32 = 1;
    pub const ADDRESS_NONE: u32 = 0;
    pub const ADDRESS_CLAMP_TO_EDGE: u32 = 2;
    pub const ADDRESS_CLAMP: u32 = 4;
    pub const ADDRESS_REPEAT: u32 = 6;
    pub const ADDRESS_MIRRORED_REPEAT: u32 = 8;
    pub const FILTER_NEAREST: u32 = 0x10;
    pub const FILTER_LINEAR: u32 = 0x20;
}
