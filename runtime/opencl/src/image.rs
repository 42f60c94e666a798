//! Making images, and asking about them.

use std::ptr::NonNull;

use cruller::{Buffer, Format, Image, ImageShape, ImageType};
use opencl_sys as cl;

use crate::context::Context;
use crate::entry::create;
use crate::failure::{Failure, Result, failure, require};
use crate::handle::{Handle, Shared};
use crate::image_format::{RawFormat, parse_format, raw};
use crate::memory::{Memory, MemoryBody, MemoryFlags};
use crate::pointer::{Out, Properties};
use crate::query::{Answer, handle, list, query, size, uint, unknown};

const TYPES: [(ImageType, u32); 6] = [
    (ImageType::D1, cl::CL_MEM_OBJECT_IMAGE1D),
    (ImageType::D1Array, cl::CL_MEM_OBJECT_IMAGE1D_ARRAY),
    (ImageType::D1Buffer, cl::CL_MEM_OBJECT_IMAGE1D_BUFFER),
    (ImageType::D2, cl::CL_MEM_OBJECT_IMAGE2D),
    (ImageType::D2Array, cl::CL_MEM_OBJECT_IMAGE2D_ARRAY),
    (ImageType::D3, cl::CL_MEM_OBJECT_IMAGE3D),
];

pub fn object_type(kind: ImageType) -> u32 {
    TYPES.iter().find(|pair| pair.0 == kind).expect("every type is listed").1
}

pub fn image_type(object_type: u32) -> Option<ImageType> {
    TYPES.iter().find(|pair| pair.1 == object_type).map(|pair| pair.0)
}

fn has_rows(kind: ImageType) -> bool {
    matches!(kind, ImageType::D2 | ImageType::D2Array | ImageType::D3)
}

pub fn has_slices(kind: ImageType) -> bool {
    matches!(kind, ImageType::D1Array | ImageType::D2Array | ImageType::D3)
}

pub fn slice_pitch_of(image: &Image) -> usize {
    if has_slices(image.shape().kind) { image.pitches()[1] } else { 0 }
}

/// A `cl_image_desc`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ImageDescription {
    object_type: u32,
    width: usize,
    height: usize,
    depth: usize,
    layers: usize,
    row_pitch: usize,
    slice_pitch: usize,
    mip_levels: u32,
    samples: u32,
    memory: Handle<Memory>,
}

impl ImageDescription {
    fn shape(&self) -> Result<ImageShape> {
        let Some(kind) = image_type(self.object_type) else {
            return Err(failure!(
                CL_INVALID_IMAGE_DESCRIPTOR,
                "{:#x} is not a type of image",
                self.object_type
            ));
        };
        require!(
            self.mip_levels == 0 && self.samples == 0,
            CL_INVALID_IMAGE_DESCRIPTOR,
            "images have neither mip levels nor samples"
        );
        let height = if has_rows(kind) { self.height } else { 1 };
        let depth = match kind {
            ImageType::D3 => self.depth,
            ImageType::D1Array | ImageType::D2Array => self.layers,
            _ => 1,
        };
        let shape = ImageShape { kind, width: self.width, height, depth };
        require!(
            !shape.extent().contains(&0),
            CL_INVALID_IMAGE_DESCRIPTOR,
            "an image of {:?} texels is empty",
            shape.extent()
        );
        Ok(shape)
    }

    /// The row pitch, slice pitch and size of the memory that the caller has brought.
    fn layout(&self, shape: ImageShape, format: Format) -> Result<[usize; 3]> {
        shape.layout(format, [0; 2])?;
        let slice_pitch = if has_slices(shape.kind) { self.slice_pitch } else { 0 };
        let layout = shape.layout(format, [self.row_pitch, slice_pitch]).map_err(Failure::from);
        let [row_pitch, slice_pitch, size] =
            layout.map_err(|bad| bad.recoded(cl::CL_INVALID_IMAGE_SIZE, cl::CL_INVALID_IMAGE_DESCRIPTOR))?;
        let whole = row_pitch.is_multiple_of(format.texel_size()) && slice_pitch.is_multiple_of(row_pitch);
        require!(
            whole,
            CL_INVALID_IMAGE_DESCRIPTOR,
            "pitches of {row_pitch} and {slice_pitch} bytes are not whole texels and rows"
        );
        Ok([row_pitch, slice_pitch, size])
    }
}

/// # Safety
/// `pointer` must be valid for the image's size, for as long as `flags` say.
unsafe fn new_image(
    context: Shared<Context>,
    flags: u64,
    format: Option<&RawFormat>,
    description: Option<&ImageDescription>,
    pointer: *mut u8,
) -> Result<Memory> {
    // That flag only matters to the query of formats, so it is ignored here.
    let flags = MemoryFlags::new(flags & !cl::CL_MEM_KERNEL_READ_AND_WRITE)?;
    let format = parse_format(format)?;
    let description =
        description.ok_or_else(|| failure!(CL_INVALID_IMAGE_DESCRIPTOR, "the description is null"))?;
    let shape = description.shape()?;
    if !description.memory.is_null() || shape.kind == ImageType::D1Buffer {
        let view = new_view(context, flags, format, description)?;
        require!(pointer.is_null(), CL_INVALID_HOST_PTR, "an image of a memory object takes no host pointer");
        return Ok(view);
    }
    let pointer = flags.host_pointer(pointer)?;
    let [row_pitch, slice_pitch, size] = description.layout(shape, format)?;
    let (buffer, pitches) = match pointer {
        None => {
            let has_pitch =
                description.row_pitch != 0 || (has_slices(shape.kind) && description.slice_pitch != 0);
            require!(!has_pitch, CL_INVALID_IMAGE_DESCRIPTOR, "pitches go with a host pointer");
            (context.core.buffer(size), [0; 2])
        }
        Some(start) if flags.has(cl::CL_MEM_USE_HOST_PTR) => {
            // SAFETY: as required above.
            (unsafe { context.core.buffer_in(start, size) }, [row_pitch, slice_pitch])
        }
        Some(start) => {
            // SAFETY: as required above.
            (unsafe { copy_rows(&context.core, start, shape, format, [row_pitch, slice_pitch]) }, [0; 2])
        }
    };
    let buffer = buffer.map_err(|error| {
        Failure::from(error).recoded(cl::CL_INVALID_BUFFER_SIZE, cl::CL_INVALID_IMAGE_SIZE)
    })?;
    let image = Image::over(&flags.restrict(buffer), shape, format, pitches)?;
    Ok(Memory::new(context, flags, MemoryBody::Image(image), None))
}

/// A buffer of the host's texels without the gaps, which may not be readable after the last row.
///
/// # Safety
/// `start` must be valid for every row.
unsafe fn copy_rows(
    context: &cruller::Context,
    start: NonNull<u8>,
    shape: ImageShape,
    format: Format,
    pitches: [usize; 2],
) -> cruller::Result<Buffer<u8>> {
    let [row, slice, size] = shape.layout(format, [0; 2])?;
    // SAFETY: as required above.
    let bytes = |offset, size| unsafe { std::slice::from_raw_parts(start.as_ptr().add(offset), size) };
    if pitches == [row, slice] {
        return context.buffer_from(bytes(0, size));
    }
    let rows = (0..shape.depth)
        .flat_map(|z| (0..shape.height).map(move |y| bytes(z * pitches[1] + y * pitches[0], row)));
    context.buffer_from(&rows.collect::<Vec<_>>().concat())
}

/// An image of a buffer's bytes, or of another image's with the channels in another order.
fn new_view(
    context: Shared<Context>,
    flags: MemoryFlags,
    format: Format,
    description: &ImageDescription,
) -> Result<Memory> {
    let shape = description.shape()?;
    let whole = description
        .memory
        .get()
        .map_err(|failure| Failure { code: cl::CL_INVALID_IMAGE_DESCRIPTOR, ..failure })?;
    require!(
        whole.context.core == context.core,
        CL_INVALID_IMAGE_DESCRIPTOR,
        "its memory belongs to another context"
    );
    let flags = flags.within(whole.flags)?;
    let row_pitch = match (&whole.body, shape.kind) {
        (MemoryBody::Buffer(_), ImageType::D1Buffer | ImageType::D2) => description.layout(shape, format)?[0],
        (MemoryBody::Image(image), ImageType::D2) if image.shape() == shape => {
            let alike = image.format().channel == format.channel
                && image.format().texel_size() == format.texel_size();
            require!(
                alike,
                CL_INVALID_IMAGE_FORMAT_DESCRIPTOR,
                "an image of an image may change only the order of its channels"
            );
            image.pitches()[0]
        }
        _ => {
            return Err(failure!(
                CL_INVALID_IMAGE_DESCRIPTOR,
                "a {:?} image cannot be made of that object",
                shape.kind
            ));
        }
    };
    let image = Image::over(&flags.restrict(whole.bytes().clone()), shape, format, [row_pitch, 0])?;
    Ok(Memory::new(context, flags, MemoryBody::Image(image), Some((whole, 0))))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateImage(
    context: Handle<Context>,
    flags: u64,
    format: Option<&RawFormat>,
    description: Option<&ImageDescription>,
    pointer: *mut u8,
    code: Out<i32>,
) -> Handle<Memory> {
    // SAFETY: OpenCL asks the same of `pointer`.
    create(context, code, || unsafe { new_image(context.get()?, flags, format, description, pointer) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateImageWithProperties(
    context: Handle<Context>,
    properties: Properties,
    flags: u64,
    format: Option<&RawFormat>,
    description: Option<&ImageDescription>,
    pointer: *mut u8,
    code: Out<i32>,
) -> Handle<Memory> {
    create(context, code, || {
        Memory::with_properties(context.get()?, &properties, |context, import| {
            // Only a linear image in a dedicated allocation would have the right texels, and a descriptor tells neither.
            require!(
                import.is_none(),
                CL_IMAGE_FORMAT_NOT_SUPPORTED,
                "external memory is imported only as a buffer, of which an image can then be made"
            );
            // SAFETY: OpenCL asks the same of `pointer`.
            unsafe { new_image(context, flags, format, description, pointer) }
        })
    })
}

/// OpenCL 1.1 had no description, and so no error for one.
fn as_in_opencl_1_1(failure: Failure) -> Failure {
    failure.recoded(cl::CL_INVALID_IMAGE_DESCRIPTOR, cl::CL_INVALID_IMAGE_SIZE)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateImage2D(
    context: Handle<Context>,
    flags: u64,
    format: Option<&RawFormat>,
    width: usize,
    height: usize,
    row_pitch: usize,
    pointer: *mut u8,
    code: Out<i32>,
) -> Handle<Memory> {
    let object_type = cl::CL_MEM_OBJECT_IMAGE2D;
    let description =
        ImageDescription { object_type, width, height, row_pitch, ..ImageDescription::default() };
    create(context, code, || {
        // SAFETY: OpenCL asks the same of `pointer`.
        unsafe { new_image(context.get()?, flags, format, Some(&description), pointer) }
            .map_err(as_in_opencl_1_1)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateImage3D(
    context: Handle<Context>,
    flags: u64,
    format: Option<&RawFormat>,
    width: usize,
    height: usize,
    depth: usize,
    row_pitch: usize,
    slice_pitch: usize,
    pointer: *mut u8,
    code: Out<i32>,
) -> Handle<Memory> {
    let object_type = cl::CL_MEM_OBJECT_IMAGE3D;
    let description = ImageDescription {
        object_type,
        width,
        height,
        depth,
        row_pitch,
        slice_pitch,
        ..ImageDescription::default()
    };
    create(context, code, || {
        // SAFETY: OpenCL asks the same of `pointer`.
        unsafe { new_image(context.get()?, flags, format, Some(&description), pointer) }
            .map_err(as_in_opencl_1_1)
    })
}

query!(clGetImageInfo(memory: Memory) => describe);

fn describe(memory: &Shared<Memory>, name: u32) -> Result<Answer> {
    let image = memory.image()?;
    let ImageShape { kind, width, height, depth } = image.shape();
    let size_if = |applies, value| size(if applies { value } else { 0 });
    Ok(match name {
        cl::CL_IMAGE_FORMAT => list(&raw(image.format())),
        cl::CL_IMAGE_ELEMENT_SIZE => size(image.format().texel_size()),
        cl::CL_IMAGE_ROW_PITCH => size(image.pitches()[0]),
        cl::CL_IMAGE_SLICE_PITCH => size(slice_pitch_of(image)),
        cl::CL_IMAGE_WIDTH => size(width),
        cl::CL_IMAGE_HEIGHT => size_if(has_rows(kind), height),
        cl::CL_IMAGE_DEPTH => size_if(kind == ImageType::D3, depth),
        cl::CL_IMAGE_ARRAY_SIZE => size_if(has_slices(kind) && kind != ImageType::D3, depth),
        cl::CL_IMAGE_BUFFER => handle(memory.whole.as_ref().map(|(whole, _)| whole)),
        cl::CL_IMAGE_NUM_MIP_LEVELS | cl::CL_IMAGE_NUM_SAMPLES => uint(0),
        _ => return Err(unknown(name)),
    })
}
