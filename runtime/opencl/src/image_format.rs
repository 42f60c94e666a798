//! Which image formats OpenCL defines, and which of those we support.

use cruller::Format;
use opencl_sys as cl;

use crate::context::Context;
use crate::entry::status;
use crate::failure::{Result, failure, require};
use crate::handle::Handle;
use crate::image::image_type;
use crate::memory::MemoryFlags;
use crate::pointer::Out;

/// A `cl_image_format`: a channel order and a channel type.
pub type RawFormat = [u32; 2];

pub fn raw(format: Format) -> RawFormat {
    [format.order as u32, format.channel as u32]
}

pub fn parse_format(given: Option<&RawFormat>) -> Result<Format> {
    let &[order, channel] =
        given.ok_or_else(|| failure!(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, "the format is null"))?;
    let packed = matches!(channel, cl::CL_UNORM_SHORT_565..=cl::CL_UNORM_INT_101010);
    let bytes =
        matches!(channel, cl::CL_UNORM_INT8 | cl::CL_SNORM_INT8 | cl::CL_SIGNED_INT8 | cl::CL_UNSIGNED_INT8);
    let is_defined = (cl::CL_SNORM_INT8..=cl::CL_UNORM_INT_101010_2).contains(&channel)
        && match order {
            cl::CL_RGB | cl::CL_RGBx => packed,
            cl::CL_ARGB | cl::CL_BGRA | cl::CL_ABGR => bytes,
            cl::CL_INTENSITY | cl::CL_LUMINANCE => {
                !packed && !(cl::CL_SIGNED_INT8..=cl::CL_UNSIGNED_INT32).contains(&channel)
            }
            _ => !packed && (cl::CL_R..=cl::CL_ABGR).contains(&order),
        };
    require!(
        is_defined,
        CL_INVALID_IMAGE_FORMAT_DESCRIPTOR,
        "order {order:#x} with type {channel:#x} is no format"
    );
    let supported = Format::supported().find(|&format| raw(format) == [order, channel]);
    supported.ok_or_else(|| {
        failure!(CL_IMAGE_FORMAT_NOT_SUPPORTED, "order {order:#x} with type {channel:#x} is not supported")
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetSupportedImageFormats(
    context: Handle<Context>,
    flags: u64,
    object_type: u32,
    room: u32,
    formats: Out<RawFormat>,
    count: Out<u32>,
) -> i32 {
    status(context, || {
        context.get()?;
        MemoryFlags::new(flags & !cl::CL_MEM_KERNEL_READ_AND_WRITE)?;
        require!(
            image_type(object_type).is_some(),
            CL_INVALID_VALUE,
            "{object_type:#x} is not a type of image"
        );
        require!(room > 0 || !formats.is_wanted(), CL_INVALID_VALUE, "the list has room for no entry");
        count.set(Format::supported().count() as u32);
        // SAFETY: `room` is the length of `formats`.
        unsafe { formats.set_all(Format::supported().take(room as usize).map(raw)) };
        Ok(())
    })
}
