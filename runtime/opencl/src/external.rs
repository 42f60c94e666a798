//! `cl_khr_external_memory`, and what it shares with `cl_khr_external_semaphore`. The one kind of handle is an opaque
//! descriptor.

use cruller::{Buffer, ExternalMemory};
use cruller_host::descriptor;
use opencl_sys as cl;

use crate::command::{EventOut, NewCommand, WaitList};
use crate::context::Context;
use crate::device::Device;
use crate::entry::status;
use crate::failure::{Failure, Result, failure, require};
use crate::handle::{Handle, Shared};
use crate::memory::{Memory, MemoryFlags};
use crate::pointer::{Properties, optional_array};
use crate::query::{Answer, list, nothing};
use crate::queue::Queue;

const MEMORY_HANDLE: u64 = cl::CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR as u64;

/// The devices that an imported object or a semaphore is for.
#[derive(Clone)]
pub struct Devices(pub Vec<Shared<Device>>);

impl Devices {
    /// Those of a property's list, or without one all of the context's.
    pub fn of(context: &Context, listed: Option<&[u64]>) -> Result<Self> {
        let Some(listed) = listed else { return Ok(Self(context.devices.clone())) };
        require!(!listed.is_empty(), CL_INVALID_DEVICE, "the list of devices is empty");
        let device = |&address: &u64| {
            // SAFETY: the host has passed it as a device.
            let device = unsafe { Handle::<Device>::from_address(address as usize) }.get()?;
            context.core_device(&device)?;
            Ok(device)
        };
        listed.iter().map(device).collect::<Result<_>>().map(Self)
    }

    /// Checks that the queue's device is one of these.
    pub fn admit(&self, queue: &Queue, what: &str) -> Result<()> {
        let device = queue.core.device();
        let is_listed =
            self.0.iter().any(|listed| queue.context.core_device(listed).is_ok_and(|core| core == device));
        require!(is_listed, CL_INVALID_COMMAND_QUEUE, "the {what} was not made for {device:?}");
        Ok(())
    }

    /// Imports the descriptor that a property holds, on the first of these devices that exported it. OpenCL then owns
    /// it; after an error it is still the host's.
    pub fn import<T>(
        &self,
        context: &Context,
        property: u64,
        import: impl Fn(&cruller::Device, descriptor::Borrowed) -> cruller::Result<T>,
    ) -> Result<T> {
        for Device { core, .. } in self.0.iter().map(|device| &***device) {
            require!(core.imports_descriptors(), CL_INVALID_DEVICE, "{core:?} imports no descriptors");
        }
        // SAFETY: the host has passed it as an open descriptor.
        let descriptor = unsafe { descriptor::from_number(property) }
            .ok_or_else(|| failure!(CL_INVALID_VALUE, "{} is not a file descriptor", property as i64))?;
        let try_on =
            |device: &Shared<Device>| Ok::<_, Failure>(import(context.core_device(device)?, descriptor)?);
        let mut attempt = try_on(&self.0[0]);
        for device in &self.0[1..] {
            attempt = attempt.or_else(|_| try_on(device));
        }
        let imported = attempt?;
        // SAFETY: the host gives it up with a successful import, and the driver has a duplicate.
        unsafe { descriptor::close(descriptor) };
        Ok(imported)
    }
}

/// The external memory that a new buffer is to lie in.
pub struct Import {
    descriptor: u64,
    pub devices: Devices,
}

impl Import {
    /// The list as queries give it back, and what it asks to import.
    pub fn parse(context: &Context, properties: &Properties) -> Result<(Vec<u64>, Option<Self>)> {
        let properties = properties.with_lists(&[cl::CL_MEM_DEVICE_HANDLE_LIST_KHR]);
        let [descriptor, devices] = properties.values([MEMORY_HANDLE, cl::CL_MEM_DEVICE_HANDLE_LIST_KHR])?;
        let import = match (descriptor, devices) {
            (Some(descriptor), _) => {
                Some(Self { descriptor: descriptor[0], devices: Devices::of(context, devices)? })
            }
            (None, Some(_)) => {
                return Err(failure!(CL_INVALID_PROPERTY, "a list of devices goes with an external handle"));
            }
            (None, None) => None,
        };
        Ok((properties.words, import))
    }

    /// It takes over the descriptor, so nothing that could fail may follow.
    pub fn buffer(
        &self,
        context: &Context,
        flags: MemoryFlags,
        pointer: *mut u8,
        size: usize,
    ) -> Result<Buffer<u8>> {
        require!(
            !flags.has_placement(),
            CL_INVALID_VALUE,
            "external memory goes with no CL_MEM_*_HOST_PTR flag"
        );
        require!(pointer.is_null(), CL_INVALID_HOST_PTR, "external memory takes no host pointer");
        self.devices.import(context, self.descriptor, |device, descriptor| {
            // OpenCL tells neither the allocation's own size nor whether it is dedicated.
            let memory = ExternalMemory { descriptor, size: size as u64, offset: 0, is_dedicated: false };
            // SAFETY: OpenCL asks the same of the host.
            unsafe { context.core.import_buffer(device, memory, size) }
        })
    }
}

/// Whether there are devices, and each can import descriptors.
pub fn all_import(devices: &[Shared<Device>]) -> bool {
    !devices.is_empty() && devices.iter().all(|device| device.core.imports_descriptors())
}

/// The queries of both extensions, for a device or for a platform with these devices.
pub fn describe(devices: &[Shared<Device>], name: u32) -> Option<Answer> {
    let imported = |handle: u32| if all_import(devices) { list(&[handle]) } else { nothing() };
    Some(match name {
        cl::CL_DEVICE_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR => {
            imported(cl::CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR)
        }
        // No image is imported.
        cl::CL_DEVICE_EXTERNAL_MEMORY_IMPORT_ASSUME_LINEAR_IMAGES_HANDLE_TYPES_KHR => nothing(),
        cl::CL_DEVICE_SEMAPHORE_IMPORT_HANDLE_TYPES_KHR => imported(cl::CL_SEMAPHORE_HANDLE_OPAQUE_FD_KHR),
        // CUDA exports no semaphores.
        cl::CL_DEVICE_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR => nothing(),
        cl::CL_DEVICE_SEMAPHORE_TYPES_KHR => list(&[cl::CL_SEMAPHORE_TYPE_BINARY_KHR]),
        _ => return None,
    })
}

/// A platform has what all its devices have.
pub fn describe_platform(devices: &[Shared<Device>], name: u32) -> Option<Answer> {
    let of_devices = match name {
        cl::CL_PLATFORM_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR => {
            cl::CL_DEVICE_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR
        }
        cl::CL_PLATFORM_SEMAPHORE_IMPORT_HANDLE_TYPES_KHR => cl::CL_DEVICE_SEMAPHORE_IMPORT_HANDLE_TYPES_KHR,
        cl::CL_PLATFORM_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR => cl::CL_DEVICE_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR,
        cl::CL_PLATFORM_SEMAPHORE_TYPES_KHR => cl::CL_DEVICE_SEMAPHORE_TYPES_KHR,
        _ => return None,
    };
    describe(devices, of_devices)
}

fn imported_buffers(command: &NewCommand, objects: &[Handle<Memory>]) -> Result<Vec<Buffer<u8>>> {
    let buffer = |object: &Handle<Memory>| {
        let memory = object.get()?;
        let devices = memory.imported_for.as_ref();
        let devices =
            devices.ok_or_else(|| failure!(CL_INVALID_MEM_OBJECT, "the memory object was not imported"))?;
        devices.admit(&command.owner, "memory object").map(|()| memory.bytes().clone())
    };
    objects.iter().map(buffer).collect()
}

macro_rules! hand_over {
    ($function:ident, $enqueue:ident, $command_type:ident) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(
            queue: Handle<Queue>,
            object_count: u32,
            objects: *const Handle<Memory>,
            count: u32,
            waits: WaitList,
            event: EventOut,
        ) -> i32 {
            status(queue, || {
                // SAFETY: `count` is the length of `waits`.
                let command = unsafe { NewCommand::new(queue, count, waits, event) }?;
                // SAFETY: `object_count` is the length of `objects`.
                let objects = unsafe { optional_array(objects, object_count, "list of objects") }?;
                let event = command.queue.$enqueue(&imported_buffers(&command, objects)?)?;
                command.finish(cl::$command_type, event)
            })
        }
    };
}

hand_over!(
    clEnqueueAcquireExternalMemObjectsKHR,
    acquire_external,
    CL_COMMAND_ACQUIRE_EXTERNAL_MEM_OBJECTS_KHR
);
hand_over!(
    clEnqueueReleaseExternalMemObjectsKHR,
    release_external,
    CL_COMMAND_RELEASE_EXTERNAL_MEM_OBJECTS_KHR
);
