//! Reading, writing, copying, filling and mapping images.

use cruller::{Image, ImageType, Place};
use opencl_sys as cl;

use crate::command::{EventOut, NewCommand, WaitList};
use crate::entry::{status, value};
use crate::failure::{Result, require};
use crate::handle::Handle;
use crate::image::{has_slices, slice_pitch_of};
use crate::memory::{Memory, host_place};
use crate::pointer::{Out, Triple, array, given};
use crate::queue::Queue;
use crate::transfer::{Transfer, transfer};

/// The place and extent of some texels. OpenCL counts a 1D array's layers on its second axis; we, on the third.
fn cut(image: &Image, origin: Triple, region: Triple) -> Result<(Place, [usize; 3])> {
    let axes =
        |[x, y, z]: [usize; 3]| if image.shape().kind == ImageType::D1Array { [x, z, y] } else { [x, y, z] };
    Ok(image.cut(axes(given(origin, "origin")?), axes(given(region, "region")?))?)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueReadImage(
    queue: Handle<Queue>,
    image: Handle<Memory>,
    blocking: u32,
    origin: Triple,
    region: Triple,
    row_pitch: usize,
    slice_pitch: usize,
    pointer: *const u8,
    count: u32,
    waits: WaitList,
    event: EventOut,
) -> i32 {
    status(queue, || {
        // SAFETY: `count` is the length of `waits`.
        let command = unsafe { NewCommand::new(queue, count, waits, event) }?.blocking(blocking);
        // SAFETY: OpenCL asks of `pointer` what a host place needs.
        let host = unsafe { host_place(pointer) };
        let image = command.memory(image)?;
        let (ours, extent) = cut(image.image()?, origin, region)?;
        let host = with_pitches(host?, image.image()?, row_pitch, slice_pitch)?;
        image.transfer(&command, cl::CL_COMMAND_READ_IMAGE, ours, host, extent)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueWriteImage(
    queue: Handle<Queue>,
    image: Handle<Memory>,
    blocking: u32,
    origin: Triple,
    region: Triple,
    row_pitch: usize,
    slice_pitch: usize,
    pointer: *const u8,
    count: u32,
    waits: WaitList,
    event: EventOut,
) -> i32 {
    status(queue, || {
        // SAFETY: `count` is the length of `waits`.
        let command = unsafe { NewCommand::new(queue, count, waits, event) }?.blocking(blocking);
        // SAFETY: OpenCL asks of `pointer` what a host place needs.
        let host = unsafe { host_place(pointer) };
        let image = command.memory(image)?;
        let (ours, extent) = cut(image.image()?, origin, region)?;
        let host = with_pitches(host?, image.image()?, row_pitch, slice_pitch)?;
        image.transfer(&command, cl::CL_COMMAND_WRITE_IMAGE, ours, host, extent)
    })
}

fn with_pitches(host: Place, image: &Image, row_pitch: usize, slice_pitch: usize) -> Result<Place> {
    require!(
        slice_pitch == 0 || has_slices(image.shape().kind),
        CL_INVALID_VALUE,
        "an image without slices has a slice pitch of 0"
    );
    Ok(host.pitches(row_pitch, slice_pitch))
}

transfer! {
    clEnqueueCopyImage, clCommandCopyImageKHR, CL_COMMAND_COPY_IMAGE:
    |queue, from: Handle<Memory>, to: Handle<Memory>, from_origin: Triple, to_origin: Triple, region: Triple| {
        let (from, to) = (queue.memory(from)?, queue.memory(to)?);
        let (from, to) = (from.image()?, to.image()?);
        require!(
            from.format() == to.format(),
            CL_IMAGE_FORMAT_MISMATCH,
            "one image has {:?}, and the other {:?}",
            from.format(),
            to.format()
        );
        let (mut from_place, mut extent) = cut(from, from_origin, region)?;
        let (mut to_place, to_extent) = cut(to, to_origin, region)?;
        // Where the layers of a 1D array meet the rows of another image, step through both as slices.
        if extent != to_extent {
            let step = |image: &Image| image.pitches()[usize::from(image.shape().kind == ImageType::D1Array)];
            from_place = from_place.pitches(0, step(from));
            to_place = to_place.pitches(0, step(to));
            extent = [extent[0], 1, extent[1] * extent[2]];
        }
        Transfer::Copy { from: from_place, to: to_place, extent }
    }
}

transfer! {
    clEnqueueCopyImageToBuffer, clCommandCopyImageToBufferKHR, CL_COMMAND_COPY_IMAGE_TO_BUFFER:
    |queue, image: Handle<Memory>, buffer: Handle<Memory>, origin: Triple, region: Triple, offset: usize| {
        let to = queue.memory(buffer)?.buffer()?.at(offset);
        let (from, extent) = cut(queue.memory(image)?.image()?, origin, region)?;
        Transfer::Copy { from, to, extent }
    }
}

transfer! {
    clEnqueueCopyBufferToImage, clCommandCopyBufferToImageKHR, CL_COMMAND_COPY_BUFFER_TO_IMAGE:
    |queue, buffer: Handle<Memory>, image: Handle<Memory>, offset: usize, origin: Triple, region: Triple| {
        let from = queue.memory(buffer)?.buffer()?.at(offset);
        let (to, extent) = cut(queue.memory(image)?.image()?, origin, region)?;
        Transfer::Copy { from, to, extent }
    }
}

transfer! {
    clEnqueueFillImage, clCommandFillImageKHR, CL_COMMAND_FILL_IMAGE:
    |queue, image: Handle<Memory>, colour: *const u8, origin: Triple, region: Triple| {
        let image = queue.memory(image)?;
        let (place, extent) = cut(image.image()?, origin, region)?;
        // SAFETY: a colour is four 32-bit numbers.
        let colour = bytemuck::pod_read_unaligned(unsafe { array(colour, 16, "colour") }?);
        Transfer::Fill { place, extent, pattern: image.image()?.format().texel(colour)[..].into() }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueMapImage(
    queue: Handle<Queue>,
    image: Handle<Memory>,
    blocking: u32,
    flags: u64,
    origin: Triple,
    region: Triple,
    row_pitch: Out<usize>,
    slice_pitch: Out<usize>,
    count: u32,
    waits: WaitList,
    event: EventOut,
    code: Out<i32>,
) -> usize {
    value(queue, code, || {
        // SAFETY: `count` is the length of `waits`.
        let command = unsafe { NewCommand::new(queue, count, waits, event) }?.blocking(blocking);
        let memory = command.memory(image)?;
        let image = memory.image()?;
        let (place, extent) = cut(image, origin, region)?;
        let has_pitches =
            row_pitch.is_wanted() && (slice_pitch.is_wanted() || !has_slices(image.shape().kind));
        require!(has_pitches, CL_INVALID_VALUE, "the pointer for one of the image's pitches is null");
        row_pitch.set(image.pitches()[0]);
        slice_pitch.set(slice_pitch_of(image));
        memory.map(&command, cl::CL_COMMAND_MAP_IMAGE, flags, place, extent)
    })
}
