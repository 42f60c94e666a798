//! `cl_khr_semaphore` and `cl_khr_external_semaphore`. Every semaphore is binary, so no call reads a payload.

use opencl_sys as cl;

use crate::command::{EventOut, NewCommand, WaitList};
use crate::context::Context;
use crate::device::Device;
use crate::entry::{create, status};
use crate::external::Devices;
use crate::failure::{Result, failure, require};
use crate::handle::{Handle, ObjectKind, Shared, counted};
use crate::pointer::{Out, Properties, array};
use crate::query::{Answer, flag, handle, handles, list, nothing, query, uint, ulong, unknown};
use crate::queue::Queue;

const TYPE: u64 = cl::CL_SEMAPHORE_TYPE_KHR as u64;
const DEVICES: u64 = cl::CL_SEMAPHORE_DEVICE_HANDLE_LIST_KHR as u64;
const EXPORTS: u64 = cl::CL_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR;
const DESCRIPTOR: u64 = cl::CL_SEMAPHORE_HANDLE_OPAQUE_FD_KHR as u64;

pub struct Semaphore {
    core: cruller::Semaphore,
    context: Shared<Context>,
    devices: Devices,
    properties: Vec<u64>,
}

impl ObjectKind for Semaphore {
    const NAME: &str = "cl_semaphore_khr";
    const INVALID: i32 = cl::CL_INVALID_SEMAPHORE_KHR;

    fn context(&self) -> Option<&Context> {
        Some(&self.context)
    }
}

impl Semaphore {
    fn new(context: Shared<Context>, properties: &Properties) -> Result<Self> {
        let properties = properties.with_lists(&[DEVICES, EXPORTS]);
        let [kind, listed, exports, descriptor] = properties.values([TYPE, DEVICES, EXPORTS, DESCRIPTOR])?;
        let kind =
            kind.ok_or_else(|| failure!(CL_INVALID_VALUE, "a semaphore needs CL_SEMAPHORE_TYPE_KHR"))?[0];
        require!(
            kind == u64::from(cl::CL_SEMAPHORE_TYPE_BINARY_KHR),
            CL_INVALID_PROPERTY,
            "{kind:#x} is not a type of semaphore"
        );
        require!(
            listed.is_some() || context.devices.len() == 1,
            CL_INVALID_PROPERTY,
            "in a context of several devices, a semaphore needs CL_SEMAPHORE_DEVICE_HANDLE_LIST_KHR"
        );
        let devices = Devices::of(&context, listed)?;
        require!(devices.0.len() == 1, CL_INVALID_DEVICE, "a semaphore is for one device");
        require!(
            exports.is_none() || descriptor.is_none(),
            CL_INVALID_OPERATION,
            "an imported semaphore cannot be exported"
        );
        require!(
            exports.is_none_or(<[_]>::is_empty),
            CL_INVALID_VALUE,
            "no device exports semaphores: export it from Vulkan, and import it here"
        );
        let import = |device: &_, descriptor: cruller_host::descriptor::Borrowed| {
            context.core.import_semaphore(device, descriptor)
        };
        let core = match descriptor {
            Some(descriptor) => devices.import(&context, descriptor[0], import)?,
            None => context.core.semaphore(),
        };
        Ok(Self { core, context, devices, properties: properties.words })
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateSemaphoreWithPropertiesKHR(
    context: Handle<Context>,
    properties: Properties,
    code: Out<i32>,
) -> Handle<Semaphore> {
    create(context, code, || Semaphore::new(context.get()?, &properties))
}

counted!(Semaphore, clRetainSemaphoreKHR, clReleaseSemaphoreKHR);

fn cores_of(command: &NewCommand, semaphores: &[Handle<Semaphore>]) -> Result<Vec<cruller::Semaphore>> {
    let core = |semaphore: &Handle<Semaphore>| {
        let semaphore = semaphore.get()?;
        semaphore.devices.admit(&command.owner, "semaphore").map(|()| semaphore.core.clone())
    };
    semaphores.iter().map(core).collect()
}

macro_rules! semaphore_command {
    ($function:ident, $enqueue:ident, $command_type:ident) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(
            queue: Handle<Queue>,
            semaphore_count: u32,
            semaphores: *const Handle<Semaphore>,
            _payloads: *const u64,
            count: u32,
            waits: WaitList,
            event: EventOut,
        ) -> i32 {
            status(queue, || {
                // SAFETY: `count` is the length of `waits`.
                let command = unsafe { NewCommand::new(queue, count, waits, event) }?;
                // SAFETY: `semaphore_count` is the length of `semaphores`.
                let list = unsafe { array(semaphores, semaphore_count as usize, "list of semaphores") }?;
                let cores = cores_of(&command, list)?;
                command.finish(cl::$command_type, command.queue.$enqueue(&Vec::from_iter(&cores))?)
            })
        }
    };
}

semaphore_command!(clEnqueueSignalSemaphoresKHR, signal, CL_COMMAND_SEMAPHORE_SIGNAL_KHR);
semaphore_command!(clEnqueueWaitSemaphoresKHR, wait_for, CL_COMMAND_SEMAPHORE_WAIT_KHR);

/// No semaphore can have been made for export.
#[unsafe(no_mangle)]
pub extern "C" fn clGetSemaphoreHandleForTypeKHR(
    semaphore: Handle<Semaphore>,
    device: Handle<Device>,
    handle_type: u32,
    _room: usize,
    _handle: Out<u8>,
    _size: Out<usize>,
) -> i32 {
    status(semaphore, || {
        semaphore.get()?.context.core_device(&*device.get()?)?;
        Err(failure!(CL_INVALID_VALUE, "the semaphore was not made for export as {handle_type:#x}"))
    })
}

query!(clGetSemaphoreInfoKHR(semaphore: Semaphore) => describe);

fn describe(semaphore: &Shared<Semaphore>, name: u32) -> Result<Answer> {
    Ok(match name {
        cl::CL_SEMAPHORE_CONTEXT_KHR => handle(&semaphore.context),
        cl::CL_SEMAPHORE_REFERENCE_COUNT_KHR => uint(semaphore.references()),
        cl::CL_SEMAPHORE_PROPERTIES_KHR => list(&semaphore.properties),
        cl::CL_SEMAPHORE_TYPE_KHR => uint(cl::CL_SEMAPHORE_TYPE_BINARY_KHR),
        // The query has no answer for "unknown", which an imported one is.
        cl::CL_SEMAPHORE_PAYLOAD_KHR => ulong(semaphore.core.is_signalled().unwrap_or(false).into()),
        cl::CL_SEMAPHORE_DEVICE_HANDLE_LIST_KHR => handles(&semaphore.devices.0),
        cl::CL_SEMAPHORE_EXPORTABLE_KHR => flag(false),
        _ if u64::from(name) == EXPORTS => nothing(),
        _ => return Err(unknown(name)),
    })
}
