//! Buffers whose bytes another API uses too, such as a renderer's Vulkan.
//!
//! That API works in one of the storage's copies: the host's, or a GPU's that it exported. Acquiring makes that copy
//! the only current one, and releasing first brings to it what other devices wrote. With one device, neither moves a
//! byte.

use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;
use cruller_host::descriptor;

use super::allocation::HostAllocation;
use super::{Buffer, BufferRegion, Intent, Residence, Storage, TransferLocks};
use crate::command::Command;
use crate::device::{Accelerator, DeviceError, Turn};
use crate::error::ensure;
use crate::{BASE_ALIGNMENT, Context, Device, Error, ErrorKind, Event, Queue, Result};

/// The most that Vulkan's `minImportedHostPointerAlignment` can be.
const IMPORT_ALIGNMENT: usize = 64 << 10;

/// Memory that Vulkan has exported as `VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT`.
#[derive(Clone, Copy, Debug)]
pub struct ExternalMemory<'a> {
    /// From `vkGetMemoryFdKHR`. It stays the caller's, and may be closed after the import.
    pub descriptor: descriptor::Borrowed<'a>,
    /// The bytes of the whole allocation.
    pub size: u64,
    /// Where the buffer starts in it, at a multiple of [`BASE_ALIGNMENT`].
    pub offset: u64,
    /// Whether it was allocated with `VkMemoryDedicatedAllocateInfo`.
    pub is_dedicated: bool,
}

/// The copy of a storage that the other API works in.
pub(super) enum ExternalCopy {
    Host,
    Device(Arc<dyn Accelerator>),
}

impl Device {
    /// Whether it can import [memory](Context::import_buffer) and [semaphores](Context::import_semaphore) by their
    /// descriptors. NVIDIA's GPUs can.
    pub fn imports_descriptors(&self) -> bool {
        self.implementation.accelerator().is_some()
    }
}

impl Context {
    /// A buffer of `len` zeroed elements in [whole pages](Buffer::host_pages), which Vulkan can import with
    /// `VK_EXT_external_memory_host`. Kernels on the CPU then work in the renderer's own memory.
    ///
    /// ```
    /// # let context = cruller::Context::open(cruller::Settings::default())?;
    /// let (queue, vertices) = (context.queue(), context.exportable_buffer::<f32>(1000)?);
    /// // These go to `VkImportMemoryHostPointerInfoEXT`.
    /// let pages = vertices.host_pages().unwrap();
    ///
    /// queue.acquire_external(&[vertices.bytes()])?;
    /// queue.fill(&vertices, 0.5)?;
    /// queue.release_external(&[vertices.bytes()])?.wait()?;
    /// // SAFETY: the buffer has been released, so this reads it as the renderer may.
    /// assert_eq!(unsafe { pages.cast::<f32>().read() }, 0.5);
    /// # Ok::<(), cruller::Error>(())
    /// ```
    pub fn exportable_buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let size = self.buffer_size::<T>(len)?;
        let storage = Storage::new(self, HostAllocation::in_pages(size, IMPORT_ALIGNMENT)?, size, false);
        storage.external.get_or_init(|| ExternalCopy::Host);
        Ok(self.wrap(storage, size))
    }

    /// A buffer of `len` elements in memory that another API has allocated on `device`.
    ///
    /// ```no_run
    /// # fn frame(context: cruller::Context, exported: [std::os::fd::BorrowedFd; 2]) -> cruller::Result<()> {
    /// let (queue, gpu) = (context.queue(), &context.devices()[0]);
    /// let memory = cruller::ExternalMemory { descriptor: exported[0], size: 4096, offset: 0, is_dedicated: false };
    /// // SAFETY: Vulkan draws only after the signal below, and has finished before the next frame.
    /// let vertices = unsafe { context.import_buffer::<f32>(gpu, memory, 1024) }?;
    /// let ready = context.import_semaphore(gpu, exported[1])?;
    ///
    /// queue.acquire_external(&[vertices.bytes()])?;
    /// queue.fill(&vertices, 0.5)?;
    /// queue.release_external(&[vertices.bytes()])?;
    /// queue.signal(&[&ready])?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Safety
    /// `memory` must describe the allocation truly. The other API must leave the bytes alone while commands use them,
    /// which they may only between an [acquire](Queue::acquire_external) and a [release](Queue::release_external).
    pub unsafe fn import_buffer<T: Pod>(
        &self,
        device: &Device,
        memory: ExternalMemory<'_>,
        len: usize,
    ) -> Result<Buffer<T>> {
        let size = self.buffer_size::<T>(len)?;
        let ExternalMemory { offset, size: whole, .. } = memory;
        let end = offset.saturating_add(size as u64);
        ensure!(
            end <= whole,
            BufferSize,
            "bytes {offset}..{end} are not within the external memory's {whole}"
        );
        ensure!(
            offset.is_multiple_of(BASE_ALIGNMENT as u64),
            Misaligned,
            "the buffer starts at byte {offset}, which is not a multiple of {BASE_ALIGNMENT}"
        );
        let (accelerator, imported) =
            self.import(device, memory.descriptor, "memory", |accelerator, descriptor| {
                Ok((accelerator.clone(), accelerator.import_memory(descriptor, &memory, size)?))
            })?;
        let storage = Storage::new(self, self.allocate(size)?, size, false);
        storage.adopt(accelerator, imported);
        Ok(self.wrap(storage, size))
    }

    /// Has `import` give the device's driver a duplicate of `descriptor`, which stands for `what`.
    pub(crate) fn import<T>(
        &self,
        device: &Device,
        descriptor: descriptor::Borrowed<'_>,
        what: &str,
        import: impl FnOnce(Arc<dyn Accelerator>, descriptor::Owned) -> Result<T, DeviceError>,
    ) -> Result<T> {
        crate::host::require_threads()?;
        // This fails for a device of another context.
        self.in_flight_on(device)?;
        let Some(accelerator) = device.implementation.accelerator() else {
            return Err(Error::new(ErrorKind::Device, format!("{device:?} imports no descriptors")));
        };
        let _scope = self.platform().shared.enter();
        let refuse = |why: &dyn std::fmt::Display| {
            let advice = "it must be an opaque descriptor that was exported on this GPU";
            Error::new(ErrorKind::Value, format!("{device:?} cannot import the {what} ({why}): {advice}"))
        };
        let duplicate = descriptor.try_clone_to_owned().map_err(|error| refuse(&error))?;
        import(accelerator, duplicate).map_err(|error| refuse(&error))
    }
}

impl<T: Pod> Buffer<T> {
    /// The pages of an [exportable buffer](Context::exportable_buffer), or of the one that this is a part of. Their
    /// address and size suit every Vulkan driver. Keep the buffer until Vulkan has freed its import.
    pub fn host_pages(&self) -> Option<NonNull<[u8]>> {
        let storage = &self.region.storage;
        matches!(storage.external.get()?, ExternalCopy::Host).then(|| storage.host.heap_block())?
    }
}

impl Queue {
    /// Takes [imported](Context::import_buffer) or [exportable](Context::exportable_buffer) buffers over from the other
    /// API, with what that wrote. It must be done with them by this command's turn.
    pub fn acquire_external(&self, buffers: &[Buffer<u8>]) -> Result<Event> {
        self.hand_over(buffers, Intent::Overwrite)
    }

    /// Hands such buffers back. The other API may use them once this command has ended, or a semaphore that is
    /// [signalled](Self::signal) after it says so.
    pub fn release_external(&self, buffers: &[Buffer<u8>]) -> Result<Event> {
        self.hand_over(buffers, Intent::Modify)
    }

    /// `intent` is that of the other API: it has replaced the bytes, or is about to use them.
    fn hand_over(&self, buffers: &[Buffer<u8>], intent: Intent) -> Result<Event> {
        for Buffer { region, .. } in buffers {
            self.context().require_same(&region.context, "memory object")?;
            ensure!(
                region.storage.external.get().is_some(),
                Value,
                "the buffer is neither imported nor exportable"
            );
        }
        self.enqueue(Command::HandOver(buffers.iter().map(|buffer| buffer.region.clone()).collect(), intent))
    }
}

impl BufferRegion {
    /// Acquires the bytes in the copy that the other API works in.
    pub(crate) fn acquire_external_copy(&self, intent: Intent, turn: &Turn) -> Result<(), DeviceError> {
        let usage = self.whole(intent);
        let _locks = TransferLocks::take([usage.clone()], turn)?;
        let Some(ExternalCopy::Device(owner)) = self.storage.external.get() else {
            return usage.acquire(Residence::Host, turn).map(drop);
        };
        let acquire = |turn: &Turn| usage.acquire(Residence::Device, turn).map(drop);
        if turn.is_on(owner) {
            return acquire(turn);
        }
        turn.on_new_stream(owner.clone(), |aside| {
            // The commands ahead of this one may still be running on another GPU.
            turn.wait_for_stream()?;
            acquire(aside)
        })
    }
}
