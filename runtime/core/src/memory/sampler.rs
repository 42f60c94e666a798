//! A sampler is only a few bits, which the builtins read.

use cruller_abi::sampler_bits;

/// How a kernel reads an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sampler {
    /// Whether coordinates run from 0 to 1, in place of counting texels.
    pub normalized: bool,
    /// What lies outside the image.
    pub addressing: Addressing,
    /// What lies between texels.
    pub filter: Filter,
}

/// What lies outside an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum Addressing {
    /// The kernel promises not to look.
    None = sampler_bits::ADDRESS_NONE,
    /// The nearest texel.
    #[default]
    ClampToEdge = sampler_bits::ADDRESS_CLAMP_TO_EDGE,
    /// The border colour.
    Clamp = sampler_bits::ADDRESS_CLAMP,
    /// The image again. Needs normalized coordinates.
    Repeat = sampler_bits::ADDRESS_REPEAT,
    /// The image's mirror image. Needs normalized coordinates.
    MirroredRepeat = sampler_bits::ADDRESS_MIRRORED_REPEAT,
}

/// What lies between texels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum Filter {
    /// The nearest one.
    #[default]
    Nearest = sampler_bits::FILTER_NEAREST,
    /// A blend of those around.
    Linear = sampler_bits::FILTER_LINEAR,
}

impl Sampler {
    pub(crate) fn bits(self) -> u32 {
        let normalized = if self.normalized { sampler_bits::NORMALIZED_COORDS } else { 0 };
        normalized | self.addressing as u32 | self.filter as u32
    }
}
