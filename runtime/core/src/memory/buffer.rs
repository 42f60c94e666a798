//! A buffer is a typed view of a region, which is a range of some storage.

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;

use super::allocation::HostAllocation;
use super::storage::Storage;
use super::{Intent, Use};
use crate::device::Turn;
use crate::error::ensure;
use crate::pitched::Pitched;
use crate::{BASE_ALIGNMENT, Context, Result, bulk};

/// Memory that kernels and the host share, as elements of `T`. Clones are handles to the same memory, which is
/// freed once the last handle is gone and the last command that uses it has run.
///
/// ```
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// let (queue, values) = (context.queue(), context.buffer::<u32>(64)?);
/// queue.write(&values, 30, &[1, 2])?;
/// queue.fill(&values.part(32..64)?, 9)?;
/// assert_eq!(queue.read(&values)?[29..33], [0, 1, 2, 9]);
/// # Ok::<(), cruller::Error>(())
/// ```
pub struct Buffer<T> {
    pub(crate) region: Arc<BufferRegion>,
    element: PhantomData<T>,
}

/// The bytes that a buffer or a sub-buffer stands for.
pub(crate) struct BufferRegion {
    pub context: Context,
    /// Within the storage.
    pub range: Range<usize>,
    pub kernels_write: bool,
    pub(super) storage: Arc<Storage>,
    on_free: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
    /// Kept so that its callbacks come after those of its parts.
    _whole: Option<Arc<BufferRegion>>,
}

impl BufferRegion {
    /// A use of some of this region's bytes.
    pub(crate) fn part(&self, bytes: Range<usize>, intent: Intent) -> Use<'_> {
        Use {
            storage: &self.storage,
            bytes: self.range.start + bytes.start..self.range.start + bytes.end,
            intent,
        }
    }

    pub(crate) fn whole(&self, intent: Intent) -> Use<'_> {
        self.part(0..self.range.len(), intent)
    }

    pub(crate) fn host_pointer(&self) -> *mut u8 {
        self.storage.host.start().wrapping_add(self.range.start)
    }
}

impl Drop for BufferRegion {
    fn drop(&mut self) {
        self.on_free.get_mut().drain(..).rev().for_each(|callback| callback());
    }
}

impl Context {
    /// A buffer of `len` zeroed elements.
    pub fn buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let size = self.buffer_size::<T>(len)?;
        Ok(self.wrap(Storage::new(self, self.allocate(size)?, size, true), size))
    }

    /// A buffer that starts as a copy of `elements`.
    pub fn buffer_from<T: Pod>(&self, elements: &[T]) -> Result<Buffer<T>> {
        let size = self.buffer_size::<T>(elements.len())?;
        let host = self.allocate(size)?;
        let extent = [size, 1, 1];
        host.ready(0..size, &Turn::unqueued(self.workers()))?;
        let [from, to] = [elements.as_ptr().expose_provenance() as u64, host.address(0)];
        // SAFETY: the allocation is new, and has `size` bytes.
        unsafe {
            bulk::copy(self.workers(), Pitched::solid(from, extent), Pitched::solid(to, extent), extent)
        };
        Ok(self.wrap(Storage::new(self, host, size, false), size))
    }

    /// A buffer that works in the host's own memory, with no copy on a device that shares it.
    ///
    /// # Safety
    /// The `len` elements at `start` must stay valid until the buffer is [freed](Buffer::on_free). Meanwhile the
    /// host may touch them only as [`Queue::map`](crate::Queue::map) allows.
    pub unsafe fn buffer_in<T: Pod>(&self, start: NonNull<T>, len: usize) -> Result<Buffer<T>> {
        let size = self.buffer_size::<T>(len)?;
        Ok(self.wrap(Storage::new(self, HostAllocation::borrowed(start.cast()), size, false), size))
    }

    /// Checks that `len` elements make a buffer that some device can hold, and returns their size.
    pub fn buffer_size<T>(&self, len: usize) -> Result<usize> {
        crate::host::require_threads()?;
        let size = len.saturating_mul(size_of::<T>());
        let most = self.devices().iter().map(|device| device.info().max_allocation()).max().unwrap_or(0);
        ensure!(size > 0, BufferSize, "a buffer cannot be empty");
        ensure!(size as u64 <= most, BufferSize, "{size} bytes exceed the largest buffer, of {most} bytes");
        Ok(size)
    }

    pub(super) fn allocate(&self, size: usize) -> Result<HostAllocation> {
        HostAllocation::new(size, &self.platform().shared.recycler)
    }

    pub(super) fn wrap<T>(&self, storage: Arc<Storage>, size: usize) -> Buffer<T> {
        let context = self.clone();
        let on_free = Mutex::default();
        let region =
            BufferRegion { context, range: 0..size, kernels_write: true, storage, on_free, _whole: None };
        Buffer { region: Arc::new(region), element: PhantomData }
    }
}

#[expect(clippy::len_without_is_empty, reason = "no buffer is empty")]
impl<T: Pod> Buffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.size() / size_of::<T>()
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.region.range.len()
    }

    /// The same memory as bytes.
    pub fn bytes(&self) -> Buffer<u8> {
        Buffer { region: self.region.clone(), element: PhantomData }
    }

    /// A buffer for some of these elements. Its first byte must lie at a multiple of [`BASE_ALIGNMENT`].
    pub fn part(&self, elements: Range<usize>) -> Result<Self> {
        let len = self.len();
        ensure!(
            elements.start <= elements.end && elements.end <= len,
            Value,
            "{elements:?} is not within 0..{len}"
        );
        ensure!(!elements.is_empty(), BufferSize, "a part of a buffer cannot be empty");
        let [start, end] = [elements.start, elements.end].map(|index| index * size_of::<T>());
        ensure!(
            start.is_multiple_of(BASE_ALIGNMENT),
            Misaligned,
            "a part of a buffer starts at byte {start}, which is not a multiple of {BASE_ALIGNMENT}"
        );
        Ok(self.view(start..end, self.region.kernels_write))
    }

    /// A buffer for the same memory that kernels only read, so that a device with memory of its own need not copy
    /// it back. What a kernel writes to it may be lost.
    #[must_use]
    pub fn read_only(&self) -> Self {
        self.view(0..self.size(), false)
    }

    /// Says that the host will [map](crate::Queue::map) this buffer, so that a GPU's queue pins the host's copy at
    /// the first map. Transfers to and from a pinned mapping need no stop on the way. Without this, a buffer is pinned
    /// by a map of a good part of it.
    pub fn pin(&self) {
        self.region.storage.request_pin();
    }

    /// Calls `callback` once this buffer, its clones, its parts and the commands on them are all gone. The last
    /// callback given is called first.
    pub fn on_free(&self, callback: impl FnOnce() + Send + 'static) {
        self.region.on_free.lock().push(Box::new(callback));
    }

    /// Where the host's copy lies. [`Queue::map`](crate::Queue::map) says when it may be touched.
    pub fn host_pointer(&self) -> *mut T {
        self.region.host_pointer().cast()
    }

    pub(super) fn view(&self, bytes: Range<usize>, kernels_write: bool) -> Self {
        let whole = &self.region;
        let region = BufferRegion {
            context: whole.context.clone(),
            range: whole.range.start + bytes.start..whole.range.start + bytes.end,
            kernels_write,
            storage: whole.storage.clone(),
            on_free: Mutex::default(),
            _whole: Some(whole.clone()),
        };
        Self { region: Arc::new(region), element: PhantomData }
    }
}

impl<T> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        Self { region: self.region.clone(), element: PhantomData }
    }
}
