//! Reading, writing, copying, filling and mapping buffers.

use cruller::Place;
use opencl_sys as cl;

use crate::command::{EventOut, NewCommand, WaitList};
use crate::entry::{status, value};
use crate::failure::{Result, require};
use crate::handle::Handle;
use crate::memory::{Memory, host_place};
use crate::pointer::{Out, Triple, array, given};
use crate::queue::Queue;
use crate::transfer::{Transfer, transfer};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueReadBuffer(
    queue: Handle<Queue>,
    buffer: Handle<Memory>,
    blocking: u32,
    offset: usize,
    size: usize,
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
        let buffer = command.memory(buffer)?;
        buffer.transfer(
            &command,
            cl::CL_COMMAND_READ_BUFFER,
            buffer.buffer()?.at(offset),
            host?,
            [size, 1, 1],
        )
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueWriteBuffer(
    queue: Handle<Queue>,
    buffer: Handle<Memory>,
    blocking: u32,
    offset: usize,
    size: usize,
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
        let buffer = command.memory(buffer)?;
        buffer.transfer(
            &command,
            cl::CL_COMMAND_WRITE_BUFFER,
            buffer.buffer()?.at(offset),
            host?,
            [size, 1, 1],
        )
    })
}

transfer! {
    clEnqueueCopyBuffer, clCommandCopyBufferKHR, CL_COMMAND_COPY_BUFFER:
    |queue, from: Handle<Memory>, to: Handle<Memory>, from_offset: usize, to_offset: usize, size: usize| {
        let from = queue.memory(from)?.buffer()?.at(from_offset);
        let to = queue.memory(to)?.buffer()?.at(to_offset);
        Transfer::Copy { from, to, extent: [size, 1, 1] }
    }
}

/// One side of a `clEnqueue*BufferRect`.
fn rectangle(
    start: Place,
    origin: Triple,
    [row_pitch, slice_pitch]: [usize; 2],
    region: [usize; 3],
) -> Result<Place> {
    require!(!region.contains(&0), CL_INVALID_VALUE, "the region {region:?} is empty");
    let row_pitch = if row_pitch == 0 { region[0] } else { row_pitch };
    let slice_pitch = if slice_pitch == 0 { row_pitch.saturating_mul(region[1]) } else { slice_pitch };
    require!(
        slice_pitch.is_multiple_of(row_pitch),
        CL_INVALID_VALUE,
        "slice pitch {slice_pitch} is not a multiple of row pitch {row_pitch}"
    );
    Ok(start.pitches(row_pitch, slice_pitch).moved(given(origin, "origin")?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueReadBufferRect(
    queue: Handle<Queue>,
    buffer: Handle<Memory>,
    blocking: u32,
    origin: Triple,
    host_origin: Triple,
    region: Triple,
    row_pitch: usize,
    slice_pitch: usize,
    host_row_pitch: usize,
    host_slice_pitch: usize,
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
        let buffer = command.memory(buffer)?;
        let region = given(region, "region")?;
        let ours = rectangle(buffer.buffer()?.at(0), origin, [row_pitch, slice_pitch], region)?;
        let host = rectangle(host?, host_origin, [host_row_pitch, host_slice_pitch], region)?;
        buffer.transfer(&command, cl::CL_COMMAND_READ_BUFFER_RECT, ours, host, region)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueWriteBufferRect(
    queue: Handle<Queue>,
    buffer: Handle<Memory>,
    blocking: u32,
    origin: Triple,
    host_origin: Triple,
    region: Triple,
    row_pitch: usize,
    slice_pitch: usize,
    host_row_pitch: usize,
    host_slice_pitch: usize,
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
        let buffer = command.memory(buffer)?;
        let region = given(region, "region")?;
        let ours = rectangle(buffer.buffer()?.at(0), origin, [row_pitch, slice_pitch], region)?;
        let host = rectangle(host?, host_origin, [host_row_pitch, host_slice_pitch], region)?;
        buffer.transfer(&command, cl::CL_COMMAND_WRITE_BUFFER_RECT, ours, host, region)
    })
}

transfer! {
    clEnqueueCopyBufferRect, clCommandCopyBufferRectKHR, CL_COMMAND_COPY_BUFFER_RECT:
    |queue, from: Handle<Memory>, to: Handle<Memory>, from_origin: Triple, to_origin: Triple, region: Triple,
     from_row_pitch: usize, from_slice_pitch: usize, to_row_pitch: usize, to_slice_pitch: usize| {
        let (from, to, extent) = (queue.memory(from)?, queue.memory(to)?, given(region, "region")?);
        let from = rectangle(from.buffer()?.at(0), from_origin, [from_row_pitch, from_slice_pitch], extent)?;
        let to = rectangle(to.buffer()?.at(0), to_origin, [to_row_pitch, to_slice_pitch], extent)?;
        Transfer::Copy { from, to, extent }
    }
}

transfer! {
    clEnqueueFillBuffer, clCommandFillBufferKHR, CL_COMMAND_FILL_BUFFER:
    |queue, buffer: Handle<Memory>, pattern: *const u8, period: usize, offset: usize, size: usize| {
        let place = queue.memory(buffer)?.buffer()?.at(offset);
        require!(
            period.is_power_of_two() && period <= 128,
            CL_INVALID_VALUE,
            "a pattern has 1, 2, 4, ... or 128 bytes, not {period}"
        );
        require!(
            offset.is_multiple_of(period),
            CL_INVALID_VALUE,
            "offset {offset} is not a multiple of the pattern's {period} bytes"
        );
        // SAFETY: `period` is the size of `pattern`.
        let pattern = unsafe { array(pattern, period, "pattern") }?;
        Transfer::Fill { place, extent: [size, 1, 1], pattern: pattern.into() }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueMapBuffer(
    queue: Handle<Queue>,
    buffer: Handle<Memory>,
    blocking: u32,
    flags: u64,
    offset: usize,
    size: usize,
    count: u32,
    waits: WaitList,
    event: EventOut,
    code: Out<i32>,
) -> usize {
    value(queue, code, || {
        // SAFETY: `count` is the length of `waits`.
        let command = unsafe { NewCommand::new(queue, count, waits, event) }?.blocking(blocking);
        let buffer = command.memory(buffer)?;
        buffer.map(&command, cl::CL_COMMAND_MAP_BUFFER, flags, buffer.buffer()?.at(offset), [size, 1, 1])
    })
}
