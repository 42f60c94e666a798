//! Recorded launches. Each keeps its arguments and range as C gave them, for queries and updates.

use cruller::Step;
use opencl_sys as cl;
use parking_lot::Mutex;

use super::record::CommandOut;
use super::{CommandBuffer, KNOWN_ASSERTS, bits};
use crate::argument::{StoredArg, with_args};
use crate::context::Context;
use crate::entry::status;
use crate::failure::{Result, failure, require};
use crate::handle::{Handle, Object, ObjectKind, Shared};
use crate::kernel::Kernel;
use crate::pointer::{Out, Properties};
use crate::query::{Answer, handle, list, query, size, uint, unknown};
use crate::queue::Queue;
use crate::range::NdRange;

/// The fields of a launch that an update may change.
pub const UPDATABLE: u64 = cl::CL_MUTABLE_DISPATCH_GLOBAL_OFFSET_KHR
    | cl::CL_MUTABLE_DISPATCH_GLOBAL_SIZE_KHR
    | cl::CL_MUTABLE_DISPATCH_LOCAL_SIZE_KHR
    | cl::CL_MUTABLE_DISPATCH_ARGUMENTS_KHR
    | cl::CL_MUTABLE_DISPATCH_EXEC_INFO_KHR;

/// A recorded launch. Its command buffer owns it, so the host neither retains nor releases its handle.
pub struct MutableCommand {
    /// The address of the command buffer's handle.
    pub(super) buffer: usize,
    pub(super) step: Step,
    pub(super) kernel: Shared<Kernel>,
    pub(super) updatable: u64,
    /// Changed only under the command buffer's lock.
    pub(super) inputs: Mutex<Inputs>,
    queue: Shared<Queue>,
    properties: Vec<u64>,
}

/// What an update may change.
#[derive(Clone)]
pub(super) struct Inputs {
    pub args: Vec<Option<StoredArg>>,
    pub range: NdRange,
}

impl ObjectKind for MutableCommand {
    const NAME: &str = "cl_mutable_command_khr";
    const INVALID: i32 = cl::CL_INVALID_MUTABLE_COMMAND_KHR;

    fn context(&self) -> Option<&Context> {
        Some(&self.queue.context)
    }
}

impl Inputs {
    pub fn is_complete(&self) -> bool {
        self.args.iter().all(Option::is_some)
    }

    /// # Safety
    /// As for [`cruller::CommandBuffer::launch`].
    pub unsafe fn record(&self, kernel: &Kernel, commands: &mut cruller::CommandBuffer) -> Result<Step> {
        let size = self.range.work_size();
        // SAFETY: as required above.
        with_args(kernel, &self.args, |args| unsafe { commands.launch(&kernel.core, size, args) })
    }
}

/// The fields that may be updated, and the assertions.
fn read_properties(properties: &Properties) -> Result<(u64, u64)> {
    let mut updatable = UPDATABLE;
    let mut asserts = 0;
    for pair in properties.pairs_of_values()? {
        match pair[0] {
            cl::CL_MUTABLE_DISPATCH_UPDATABLE_FIELDS_KHR => updatable = bits(pair, UPDATABLE)?,
            cl::CL_MUTABLE_DISPATCH_ASSERTS_KHR => asserts = bits(pair, KNOWN_ASSERTS)?,
            name => return Err(failure!(CL_INVALID_VALUE, "{name:#x} is not a property of launches")),
        }
    }
    Ok((updatable, asserts))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCommandNDRangeKernelKHR(
    buffer: Handle<CommandBuffer>,
    queue: Handle<Queue>,
    properties: Properties,
    kernel: Handle<Kernel>,
    dimensions: u32,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
    count: u32,
    waits: *const u32,
    point: Out<u32>,
    command: CommandOut,
) -> i32 {
    status(buffer, || {
        let buffer = buffer.get()?;
        // SAFETY: `count` is the length of `waits`.
        let mut recorder = unsafe { buffer.recorder(queue, count, waits) }?;
        let kernel = buffer.queue.kernel(kernel)?;
        let (updatable, asserts) = read_properties(&properties)?;
        require!(
            asserts | buffer.asserts == 0 || !local.is_null(),
            CL_INVALID_VALUE,
            "a promise to add no work-groups needs a local size"
        );
        // SAFETY: `dimensions` is the length of each list that is given.
        let range = unsafe { NdRange::new(dimensions, [offset, global, local]) }?;
        let inputs = Inputs { args: kernel.args.lock().clone(), range };
        let contents = &mut *recorder.contents;
        let may_get_args = buffer.is_mutable && updatable & cl::CL_MUTABLE_DISPATCH_ARGUMENTS_KHR != 0;
        let step = if may_get_args && !inputs.is_complete() {
            contents.incomplete += 1;
            contents.core.reserve()
        } else {
            // SAFETY: OpenCL leaves the behaviour of a wrong kernel undefined.
            unsafe { inputs.record(&kernel, &mut contents.core) }?
        };
        let launch = Object::new(MutableCommand {
            buffer: buffer.handle().address(),
            step,
            kernel,
            updatable,
            inputs: inputs.into(),
            queue: buffer.queue.clone(),
            properties: properties.to_vec(),
        });
        command.set(launch.handle());
        contents.launches.push(launch);
        recorder.finish(&point);
        Ok(())
    })
}

query!(clGetMutableCommandInfoKHR(launch: MutableCommand) => describe);

fn describe(launch: &Shared<MutableCommand>, name: u32) -> Result<Answer> {
    let range = launch.inputs.lock().range;
    Ok(match name {
        cl::CL_MUTABLE_COMMAND_COMMAND_QUEUE_KHR => handle(&launch.queue),
        cl::CL_MUTABLE_COMMAND_COMMAND_BUFFER_KHR => size(launch.buffer),
        cl::CL_MUTABLE_COMMAND_COMMAND_TYPE_KHR => uint(cl::CL_COMMAND_NDRANGE_KERNEL),
        cl::CL_MUTABLE_COMMAND_PROPERTIES_ARRAY_KHR => list(&launch.properties),
        cl::CL_MUTABLE_DISPATCH_KERNEL_KHR => handle(&launch.kernel),
        cl::CL_MUTABLE_DISPATCH_DIMENSIONS_KHR => uint(range.dimensions()),
        cl::CL_MUTABLE_DISPATCH_GLOBAL_WORK_OFFSET_KHR => list(range.offset()),
        cl::CL_MUTABLE_DISPATCH_GLOBAL_WORK_SIZE_KHR => list(range.global()),
        cl::CL_MUTABLE_DISPATCH_LOCAL_WORK_SIZE_KHR => list(range.local()),
        _ => return Err(unknown(name)),
    })
}
