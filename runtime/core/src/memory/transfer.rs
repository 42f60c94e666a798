//! The commands that read, write, copy, fill, map and move memory. A copy or fill of no bytes only takes its turn.

use bytemuck::Pod;

use super::{Buffer, Image, Intent, Place};
use crate::command::{Command, Operation};
use crate::error::ensure;
use crate::{Event, Queue, Result};

impl Queue {
    /// Waits for its turn in the queue, and returns a buffer's elements.
    pub fn read<T: Pod>(&self, buffer: &Buffer<T>) -> Result<Vec<T>> {
        let mut elements = bytemuck::zeroed_vec(buffer.len());
        self.read_into(buffer, 0, &mut elements)?;
        Ok(elements)
    }

    /// Waits for its turn, and fills `elements` from element `start` of the buffer on.
    pub fn read_into<T: Pod>(&self, buffer: &Buffer<T>, start: usize, elements: &mut [T]) -> Result<()> {
        // SAFETY: `elements` is the box, and is borrowed until the command has ended.
        let host = unsafe { Place::host(elements.as_mut_ptr().cast()) };
        self.copy_box(buffer.at(start), host, [size_of_val(elements), 1, 1])?.wait()
    }

    /// Waits for its turn, and stores `elements` from element `start` of the buffer on.
    pub fn write<T: Pod>(&self, buffer: &Buffer<T>, start: usize, elements: &[T]) -> Result<()> {
        // SAFETY: `elements` is the box, is only read, and is borrowed until the command has ended.
        let host = unsafe { Place::host(elements.as_ptr().cast()) };
        self.copy_box(host, buffer.at(start), [size_of_val(elements), 1, 1])?.wait()
    }

    /// Waits for its turn, and returns an image's texels, with no gap between rows.
    pub fn read_image(&self, image: &Image) -> Result<Vec<u8>> {
        let (place, extent) = image.cut([0; 3], image.shape().extent())?;
        let mut texels = vec![0; extent.iter().product()];
        // SAFETY: `texels` is the box, and is left alone until the command has ended.
        self.copy_box(place, unsafe { Place::host(texels.as_mut_ptr()) }, extent)?.wait()?;
        Ok(texels)
    }

    /// Waits for its turn, and replaces all of an image's texels.
    pub fn write_image<T: Pod>(&self, image: &Image, texels: &[T]) -> Result<()> {
        let (place, extent) = image.cut([0; 3], image.shape().extent())?;
        let given = size_of_val(texels);
        let size = extent.iter().product::<usize>();
        ensure!(given == size, Value, "the image has {size} bytes, but {given} were given");
        // SAFETY: `texels` is the box, is only read, and is borrowed until the command has ended.
        self.copy_box(unsafe { Place::host(texels.as_ptr().cast()) }, place, extent)?.wait()
    }

    /// Copies all of `from` to the start of `to`.
    pub fn copy<T: Pod>(&self, from: &Buffer<T>, to: &Buffer<T>) -> Result<Event> {
        self.copy_box(from.at(0), to.at(0), [from.size(), 1, 1])
    }

    /// Sets every element to `value`.
    pub fn fill<T: Pod>(&self, buffer: &Buffer<T>, value: T) -> Result<Event> {
        self.fill_box(buffer.at(0), [buffer.size(), 1, 1], bytemuck::bytes_of(&value))
    }

    /// Copies a box whose `extent` is in bytes, rows and slices.
    pub fn copy_box(&self, from: Place, to: Place, extent: [usize; 3]) -> Result<Event> {
        self.enqueue(Command::Operation(Operation::copy(self.context(), from, to, extent)?))
    }

    /// Repeats `pattern` along each row of a box whose `extent` is in bytes, rows and slices.
    pub fn fill_box(&self, place: Place, extent: [usize; 3], pattern: &[u8]) -> Result<Event> {
        self.enqueue(Command::Operation(Operation::fill(self.context(), place, extent, pattern)?))
    }

    /// Hands a box to the host. From the end of this command until another command uses those bytes, the host may
    /// treat them as `intent` says, through the pointer that this returns.
    pub fn map(&self, place: Place, extent: [usize; 3], intent: Intent) -> Result<(*mut u8, Event)> {
        ensure!(!extent.contains(&0), Value, "a mapping cannot be empty");
        let mapped = place.with_extent(self.context(), extent)?;
        Ok((mapped.in_host().pointer(), self.enqueue(Command::Map(mapped, intent))?))
    }

    /// Moves buffers to the queue's device ahead of their use, or to the host.
    pub fn migrate(&self, buffers: Vec<Buffer<u8>>, to_host: bool) -> Result<Event> {
        buffers
            .iter()
            .try_for_each(|buffer| self.context().require_same(&buffer.region.context, "memory object"))?;
        let regions = buffers.into_iter().map(|buffer| buffer.region).collect();
        self.enqueue(Command::Migrate { regions, to_host })
    }
}
