//! `cl_khr_command_buffer` and `cl_khr_command_buffer_mutable_dispatch`: a command buffer's life, and its replays.
//!
//! A replay is one command, which runs the recorded ones in their order. That meets every sync point and barrier, on
//! any kind of queue. It keeps the commands that it was enqueued with, so simultaneous use needs nothing more.

pub mod launch;
pub mod record;
pub mod update;

use opencl_sys as cl;
use parking_lot::Mutex;

use self::launch::MutableCommand;
use crate::command::{EventOut, NewCommand, WaitList};
use crate::context::Context;
use crate::entry::{create, status};
use crate::failure::{Result, failure, require};
use crate::handle::{Handle, ObjectKind, Shared, counted};
use crate::pointer::{Out, Properties, array, optional_array};
use crate::query::{Answer, handle, list, query, uint, ulong, unknown};
use crate::queue::Queue;

/// `CL_COMMAND_BUFFER_MUTABLE_DISPATCH_ASSERTS_KHR`, which `opencl-sys` has as 0x1287.
const ASSERTS: u64 = 0x12B7;
const KNOWN_ASSERTS: u64 = cl::CL_MUTABLE_DISPATCH_ASSERT_NO_ADDITIONAL_WORK_GROUPS_KHR;

pub struct CommandBuffer {
    pub queue: Shared<Queue>,
    is_mutable: bool,
    asserts: u64,
    properties: Vec<u64>,
    contents: Mutex<RecordedCommands>,
}

pub struct RecordedCommands {
    pub core: cruller::CommandBuffer,
    is_finalized: bool,
    /// How many commands there are. They are their own sync points, numbered from 1.
    commands: u32,
    launches: Vec<Shared<MutableCommand>>,
    /// How many of the launches still lack an argument.
    incomplete: usize,
}

impl ObjectKind for CommandBuffer {
    const NAME: &str = "cl_command_buffer_khr";
    const INVALID: i32 = cl::CL_INVALID_COMMAND_BUFFER_KHR;

    fn context(&self) -> Option<&Context> {
        Some(&self.queue.context)
    }
}

impl RecordedCommands {
    fn require_finalized(&self, wanted: bool) -> Result<()> {
        let state = if self.is_finalized { "has been" } else { "has not been" };
        require!(self.is_finalized == wanted, CL_INVALID_OPERATION, "the command buffer {state} finalized");
        Ok(())
    }
}

/// The value of a property that is a set of the `known` bits.
fn bits([name, value]: [u64; 2], known: u64) -> Result<u64> {
    let strange = value & !known;
    require!(strange == 0, CL_INVALID_VALUE, "property {name:#x} has no bits {strange:#x}");
    Ok(value)
}

fn only_queue(queues: &[Handle<Queue>]) -> Result<Handle<Queue>> {
    require!(queues.len() == 1, CL_INVALID_VALUE, "a command buffer has one queue, not {}", queues.len());
    Ok(queues[0])
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateCommandBufferKHR(
    count: u32,
    queues: *const Handle<Queue>,
    properties: Properties,
    code: Out<i32>,
) -> Handle<CommandBuffer> {
    const FLAGS: u64 = cl::CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR | cl::CL_COMMAND_BUFFER_MUTABLE_KHR;
    // SAFETY: `count` is the length of `queues`.
    let queues = unsafe { array(queues, count as usize, "list of queues") };
    create(queues.as_ref().map_or(Handle::default(), |queues| queues[0]), code, || {
        let queue = only_queue(queues?)?.get()?;
        let mut flags = 0;
        let mut asserts = 0;
        for pair in properties.pairs_of_values()? {
            match pair[0] {
                cl::CL_COMMAND_BUFFER_FLAGS_KHR => flags = bits(pair, FLAGS)?,
                ASSERTS => asserts = bits(pair, KNOWN_ASSERTS)?,
                name => {
                    return Err(failure!(CL_INVALID_VALUE, "{name:#x} is not a property of command buffers"));
                }
            }
        }
        let core = queue.core.command_buffer();
        let contents =
            RecordedCommands { core, is_finalized: false, commands: 0, launches: Vec::new(), incomplete: 0 };
        let is_mutable = flags & cl::CL_COMMAND_BUFFER_MUTABLE_KHR != 0;
        Ok(CommandBuffer {
            queue,
            is_mutable,
            asserts,
            properties: properties.to_vec(),
            contents: contents.into(),
        })
    })
}

counted!(CommandBuffer, clRetainCommandBufferKHR, clReleaseCommandBufferKHR);

#[unsafe(no_mangle)]
pub extern "C" fn clFinalizeCommandBufferKHR(buffer: Handle<CommandBuffer>) -> i32 {
    status(buffer, || {
        let buffer = buffer.get()?;
        let mut contents = buffer.contents.lock();
        contents.require_finalized(false)?;
        contents.is_finalized = true;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueCommandBufferKHR(
    queue_count: u32,
    queues: *const Handle<Queue>,
    buffer: Handle<CommandBuffer>,
    count: u32,
    waits: WaitList,
    event: EventOut,
) -> i32 {
    status(buffer, || {
        let buffer = buffer.get()?;
        // SAFETY: `queue_count` is the length of `queues`.
        let queue = match unsafe { optional_array(queues, queue_count, "list of queues") }? {
            [] => buffer.queue.handle(),
            queues => only_queue(queues)?,
        };
        // SAFETY: `count` is the length of `waits`.
        let command = unsafe { NewCommand::new(queue, count, waits, event) }?;
        let contents = buffer.contents.lock();
        contents.require_finalized(true)?;
        let incomplete = contents.incomplete;
        require!(
            incomplete == 0,
            CL_INVALID_OPERATION,
            "an argument is not set in {incomplete} of the launches"
        );
        command.finish(cl::CL_COMMAND_COMMAND_BUFFER_KHR, command.queue.replay(&contents.core)?)
    })
}

query!(clGetCommandBufferInfoKHR(buffer: CommandBuffer) => describe);

fn describe(buffer: &Shared<CommandBuffer>, name: u32) -> Result<Answer> {
    Ok(match name {
        cl::CL_COMMAND_BUFFER_QUEUES_KHR => handle(&buffer.queue),
        cl::CL_COMMAND_BUFFER_NUM_QUEUES_KHR => uint(1),
        cl::CL_COMMAND_BUFFER_REFERENCE_COUNT_KHR => uint(buffer.references()),
        cl::CL_COMMAND_BUFFER_STATE_KHR => uint(match *buffer.contents.lock() {
            RecordedCommands { is_finalized: false, .. } => cl::CL_COMMAND_BUFFER_STATE_RECORDING_KHR,
            RecordedCommands { incomplete: 0, .. } => cl::CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR,
            _ => cl::CL_COMMAND_BUFFER_STATE_FINALIZED_KHR,
        }),
        cl::CL_COMMAND_BUFFER_PROPERTIES_ARRAY_KHR => list(&buffer.properties),
        cl::CL_COMMAND_BUFFER_CONTEXT_KHR => handle(&buffer.queue.context),
        _ => return Err(unknown(name)),
    })
}

/// What every device answers about the two extensions.
pub fn describe_device(name: u32) -> Option<Answer> {
    Some(ulong(match name {
        cl::CL_DEVICE_COMMAND_BUFFER_CAPABILITIES_KHR => {
            cl::CL_COMMAND_BUFFER_CAPABILITY_KERNEL_PRINTF_KHR
                | cl::CL_COMMAND_BUFFER_CAPABILITY_SIMULTANEOUS_USE_KHR
        }
        cl::CL_DEVICE_COMMAND_BUFFER_SUPPORTED_QUEUE_PROPERTIES_KHR => crate::queue::SUPPORTED,
        cl::CL_DEVICE_COMMAND_BUFFER_REQUIRED_QUEUE_PROPERTIES_KHR => 0,
        cl::CL_DEVICE_MUTABLE_DISPATCH_CAPABILITIES_KHR => launch::UPDATABLE,
        _ => return None,
    }))
}
