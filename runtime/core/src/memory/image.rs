//! An image is a buffer with a shape and a format. Its texels lie row by row, as the host sees them.

use cruller_abi::{ImageDescriptor, ImageType};

use super::{Buffer, Format, Place};
use crate::error::ensure;
use crate::{Context, Result};

/// The type and size of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageShape {
    /// What kernels must declare it as.
    pub kind: ImageType,
    /// Texels in a row.
    pub width: usize,
    /// Rows in a slice; 1 for the one-dimensional types.
    pub height: usize,
    /// Slices of a 3D image or layers of an array; otherwise 1.
    pub depth: usize,
}

impl ImageShape {
    /// Images are under 2 GiB, so that kernels can compute offsets in 32 bits.
    const MOST_BYTES: usize = i32::MAX as usize;

    /// The shape of an `image2d_t`.
    pub fn d2(width: usize, height: usize) -> Self {
        Self { kind: ImageType::D2, width, height, depth: 1 }
    }

    /// The largest width, height and depth of a type.
    pub fn limits(kind: ImageType) -> [usize; 3] {
        match kind {
            ImageType::D1 => [16384, 1, 1],
            ImageType::D1Buffer => [1 << 26, 1, 1],
            ImageType::D1Array => [16384, 1, 2048],
            ImageType::D2 => [16384, 16384, 1],
            ImageType::D2Array => [16384, 16384, 2048],
            ImageType::D3 => [2048, 2048, 2048],
        }
    }

    /// Width, height and depth.
    pub fn extent(self) -> [usize; 3] {
        [self.width, self.height, self.depth]
    }

    /// Checks the shape, and returns its row pitch, slice pitch and size. A pitch of 0 leaves no gap.
    pub fn layout(self, format: Format, [row_pitch, slice_pitch]: [usize; 2]) -> Result<[usize; 3]> {
        let kind = self.kind;
        let extent = self.extent();
        let limits = Self::limits(self.kind);
        ensure!(format.is_supported(), ImageFormat, "no device reads images of {format:?}");
        ensure!(
            extent.iter().zip(limits).all(|(size, limit)| (1..=limit).contains(size)),
            ImageSize,
            "a {kind:?} image of {extent:?} texels is not within [1, 1, 1] and {limits:?}"
        );
        let pitch = |given: usize, least: usize| {
            ensure!(given == 0 || given >= least, ImageSize, "a pitch of {given} bytes is under {least}");
            Ok(given.max(least))
        };
        let row_pitch = pitch(row_pitch, self.width * format.texel_size())?;
        let slice_pitch = pitch(slice_pitch, row_pitch.saturating_mul(self.height))?;
        let size = slice_pitch.saturating_mul(self.depth);
        ensure!(
            size <= Self::MOST_BYTES,
            OutOfMemory,
            "an image must be under 2 GiB, but this has {size} bytes"
        );
        Ok([row_pitch, slice_pitch, size])
    }
}

/// Texels that kernels read through a [`Sampler`](crate::Sampler). Clones are handles to the same memory.
///
/// ```
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// use cruller::{Addressing, Filter, Format, ImageShape, Sampler};
///
/// let source = "kernel void sample(global float *red, read_only image2d_t image, sampler_t sampler) {
///     *red = read_imagef(image, sampler, (float2)(0.5f, 0.5f)).x;
/// }";
/// let (queue, red) = (context.queue(), context.buffer::<f32>(1)?);
/// let image = context.image(ImageShape::d2(2, 1), Format::RGBA8)?;
/// queue.write_image(&image, &[[0u8; 4], [255; 4]])?;
/// let sampler = Sampler { normalized: true, addressing: Addressing::ClampToEdge, filter: Filter::Linear };
/// // SAFETY: one work-item writes the one element.
/// unsafe { queue.launch(&context.build(source)?.kernel("sample")?, 1, &[&red, &image, &sampler]) }?;
/// assert_eq!(queue.read(&red)?, [0.5]);
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone)]
pub struct Image {
    buffer: Buffer<u8>,
    shape: ImageShape,
    format: Format,
    pitches: [usize; 2],
}

impl Context {
    /// An image of zeroed texels.
    pub fn image(&self, shape: ImageShape, format: Format) -> Result<Image> {
        let [.., size] = shape.layout(format, [0; 2])?;
        Image::over(&self.buffer(size)?, shape, format, [0; 2])
    }
}

impl Image {
    /// An image whose texels are the bytes of `buffer`, with these row and slice pitches; 0 leaves no gap.
    pub fn over(buffer: &Buffer<u8>, shape: ImageShape, format: Format, pitches: [usize; 2]) -> Result<Self> {
        let [row_pitch, slice_pitch, size] = shape.layout(format, pitches)?;
        ensure!(
            size <= buffer.size(),
            ImageSize,
            "the image has {size} bytes, but its buffer only {}",
            buffer.size()
        );
        let buffer = buffer.view(0..size, buffer.region.kernels_write);
        Ok(Self { buffer, shape, format, pitches: [row_pitch, slice_pitch] })
    }

    /// The memory of the texels.
    pub fn buffer(&self) -> &Buffer<u8> {
        &self.buffer
    }

    /// The type and size.
    pub fn shape(&self) -> ImageShape {
        self.shape
    }

    /// How texels are stored.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The bytes from one row to the next, and from one slice or layer to the next.
    pub fn pitches(&self) -> [usize; 2] {
        self.pitches
    }

    /// The place, and the extent in bytes, rows and slices, of a box of texels.
    pub fn cut(&self, origin: [usize; 3], texels: [usize; 3]) -> Result<(Place, [usize; 3])> {
        let whole = self.shape.extent();
        ensure!(
            (0..3).all(|axis| texels[axis] > 0 && origin[axis].saturating_add(texels[axis]) <= whole[axis]),
            Value,
            "{texels:?} texels at {origin:?} are not within the image's {whole:?}"
        );
        let in_bytes = |[x, y, z]: [usize; 3]| [x * self.format.texel_size(), y, z];
        Ok((
            self.buffer.at(0).pitches(self.pitches[0], self.pitches[1]).moved(in_bytes(origin)),
            in_bytes(texels),
        ))
    }

    /// What a kernel is given, for texels at `data`. The layout's limit keeps every number within 32 bits.
    pub(crate) fn descriptor(&self, data: u64) -> ImageDescriptor {
        ImageDescriptor {
            data,
            channel_order: self.format.order as u32,
            channel_type: self.format.channel as u32,
            width: self.shape.width as u32,
            height: self.shape.height as u32,
            depth: self.shape.depth as u32,
            texel_size: self.format.texel_size() as u32,
            row_pitch: self.pitches[0] as u32,
            slice_pitch: self.pitches[1] as u32,
        }
    }
}
