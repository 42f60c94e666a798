//! The commands that read, write, copy, fill, map and move memory. A copy or fill of no bytes only takes its turn.

use std::sync::Arc;

use bytemuck::Pod;

use super::place::Cuboid;
use super::storage::Home;
use super::{Buffer, Image, Intent, Place};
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
        let (given, size) = (size_of_val(texels), extent.iter().product::<usize>());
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
        let (from, to) = (from.with_extent(self.context(), extent)?, to.with_extent(self.context(), extent)?);
        if extent.contains(&0) {
            return self.enqueue(|| Ok(()));
        }
        ensure!(!from.overlaps(&to), Overlap, "the two sides of a copy share bytes");
        let device = self.device().clone();
        self.enqueue(move || {
            let _span = tracing::debug_span!("copy", bytes = extent.iter().product::<usize>()).entered();
            if let Some(home) = device.home()
                && with_transfer_locks(Some(&from), &to, || copy_on_device(home, &from, &to))?
            {
                return Ok(());
            }
            from.acquire(Intent::Read)?;
            to.acquire(Intent::Overwrite)?;
            with_transfer_locks(Some(&from), &to, || {
                // SAFETY: both boxes fit their memory. A host box may be the buffer's own, which `copy` allows.
                let copy = |from: *mut u8, to, size| unsafe { from.copy_to(to, size) };
                match from.solid_size().and(to.solid_size()) {
                    Some(size) => copy(from.corner(), to.corner(), size),
                    None => from.rows().zip(to.rows()).for_each(|(from, to)| copy(from, to, extent[0])),
                }
            });
            Ok(())
        })
    }

    /// Repeats `pattern` along each row of a box whose `extent` is in bytes, rows and slices.
    pub fn fill_box(&self, place: Place, extent: [usize; 3], pattern: &[u8]) -> Result<Event> {
        let (width, period) = (extent[0], pattern.len());
        ensure!(
            width.is_multiple_of(period),
            Value,
            "{width} bytes are not a whole number of {period}-byte patterns"
        );
        let to = place.with_extent(self.context(), extent)?;
        if extent.contains(&0) {
            return self.enqueue(|| Ok(()));
        }
        // Long enough for `memcpy` to reach its speed, and short enough to stay in the first cache.
        let run = pattern.repeat(width.min(8 << 10).div_ceil(period));
        let device = self.device().clone();
        self.enqueue(move || {
            let _span = tracing::debug_span!("fill", bytes = extent.iter().product::<usize>()).entered();
            if let Some((home, (storage, range))) = device.home().zip(to.solid_range()) {
                let size = range.len();
                return storage.overwrite_in(home, range, |memory, at| memory.fill(at, size, &run[..period]));
            }
            to.acquire(Intent::Overwrite)?;
            with_transfer_locks(None, &to, || {
                for row in to.rows() {
                    for done in (0..width).step_by(run.len()) {
                        // SAFETY: the box fits its memory, and this stays within one of its rows.
                        unsafe {
                            row.add(done).copy_from_nonoverlapping(run.as_ptr(), run.len().min(width - done))
                        };
                    }
                }
            });
            Ok(())
        })
    }

    /// Hands a box to the host. From the end of this command until another command uses those bytes, the host may
    /// treat them as `intent` says, through the pointer that this returns.
    pub fn map(&self, place: Place, extent: [usize; 3], intent: Intent) -> Result<(*mut u8, Event)> {
        ensure!(!extent.contains(&0), Value, "a mapping cannot be empty");
        let mapped = place.with_extent(self.context(), extent)?;
        Ok((mapped.corner(), self.enqueue(move || mapped.acquire(intent))?))
    }

    /// Moves buffers to the queue's device ahead of their use, or to the host.
    pub fn migrate(&self, buffers: Vec<Buffer<u8>>, to_host: bool) -> Result<Event> {
        buffers
            .iter()
            .try_for_each(|buffer| self.context().require_same(&buffer.region.context, "memory object"))?;
        let device = (!to_host).then(|| self.device().clone());
        self.enqueue(move || {
            let fetch =
                |buffer: &Buffer<u8>| buffer.region.acquire(device.as_ref(), 0..buffer.size(), Intent::Read);
            buffers.iter().try_for_each(|buffer| fetch(buffer).map(drop))
        })
    }
}

/// Copies boxes without gaps to, from or within a device's own memory, with no stop in the host's copy. Returns
/// whether these two allowed that.
fn copy_on_device(home: Home, from: &Cuboid, to: &Cuboid) -> Result<bool> {
    let Some(size) = from.solid_size().and(to.solid_size()) else { return Ok(false) };
    match (from.solid_range(), to.solid_range()) {
        (Some((source, from)), Some((target, to))) => {
            let address = source.acquire(Some(home), from, Intent::Read)?;
            target.overwrite_in(home, to, |memory, at| memory.copy_from(at, address, size))?;
        }
        (None, Some((target, to))) => {
            // SAFETY: this is a host place's box, which is valid until the command ends.
            let bytes = unsafe { std::slice::from_raw_parts(from.corner(), size) };
            target.overwrite_in(home, to, |memory, at| memory.upload(at, bytes))?;
        }
        (Some((source, from)), None) => {
            // SAFETY: as above, and nothing else uses it meanwhile.
            return source
                .try_download(from.start, unsafe { std::slice::from_raw_parts_mut(to.corner(), size) });
        }
        (None, None) => return Ok(false),
    }
    Ok(true)
}

/// Locks in the order of addresses, so that two opposite copies cannot deadlock.
fn with_transfer_locks<T>(from: Option<&Cuboid>, to: &Cuboid, transfer: impl FnOnce() -> T) -> T {
    let [from, to] = [from, Some(to)].map(|side| Some(&side?.region()?.storage));
    let read = |order| {
        let from = from.filter(|&from| Some(Arc::as_ptr(from)).cmp(&to.map(Arc::as_ptr)) == order);
        from.map(|from| from.transfer_lock.read())
    };
    let _locks = (
        read(std::cmp::Ordering::Less),
        to.map(|to| to.transfer_lock.write()),
        read(std::cmp::Ordering::Greater),
    );
    transfer()
}
