//! Enqueueing kernels.

use cruller::{AsArg, WorkSize};
use cruller_abi::USUAL_ARGS;
use opencl_sys as cl;
use smallvec::SmallVec;

use crate::command::{Command, EventOut, WaitList};
use crate::entry::status;
use crate::failure::{Result, failure, require};
use crate::handle::Handle;
use crate::kernel::Kernel;
use crate::queue::Queue;

/// # Safety
/// As for [`cruller::Queue::launch`].
unsafe fn launch(command: &Command, command_type: u32, kernel: &Kernel, size: WorkSize) -> Result<()> {
    let same_context = kernel.program.context.core == *command.queue.context();
    require!(same_context, CL_INVALID_CONTEXT, "the kernel belongs to another context than the queue");
    let (name, stored) = (&kernel.core.info().name, kernel.args.lock());
    let mut live = SmallVec::<[_; USUAL_ARGS]>::with_capacity(stored.len());
    for (index, arg) in stored.iter().enumerate() {
        let unusable = |why| failure!(CL_INVALID_KERNEL_ARGS, "argument {index} of {name} {why}");
        let arg = arg.as_ref().ok_or_else(|| unusable("has not been set"))?;
        live.push(arg.live().ok_or_else(|| unusable("is a memory object that has been released"))?);
    }
    let args: SmallVec<[_; USUAL_ARGS]> = live.iter().map(|arg| arg as &dyn AsArg).collect();
    // SAFETY: as required above.
    command.finish(command_type, unsafe { command.queue.launch(&kernel.core, size, &args) }?)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueNDRangeKernel(
    queue: Handle<Queue>,
    kernel: Handle<Kernel>,
    dimensions: u32,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
    count: u32,
    waits: WaitList,
    event: EventOut,
) -> i32 {
    status(queue, || {
        // SAFETY: `count` is the length of `waits`.
        let (command, kernel) = (unsafe { Command::new(queue, count, waits, event) }?, kernel.get()?);
        require!(
            (1..=3).contains(&dimensions),
            CL_INVALID_WORK_DIMENSION,
            "a launch has 1 to 3 dimensions, not {dimensions}"
        );
        let given = |sizes: *const usize| {
            // SAFETY: `dimensions` is the length of each list that is given.
            (!sizes.is_null()).then(|| unsafe { std::slice::from_raw_parts(sizes, dimensions as usize) })
        };
        // Since OpenCL 2.1, no global size means no work.
        let size = WorkSize::new(given(global).unwrap_or(&[0])).offset(given(offset).unwrap_or_default());
        let size = given(local).map_or(size, |local| size.local(local));
        // SAFETY: OpenCL leaves the behaviour of a wrong kernel undefined.
        unsafe { launch(&command, cl::CL_COMMAND_NDRANGE_KERNEL, &kernel, size) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueTask(
    queue: Handle<Queue>,
    kernel: Handle<Kernel>,
    count: u32,
    waits: WaitList,
    event: EventOut,
) -> i32 {
    // SAFETY: `count` is the length of `waits`, and OpenCL leaves the behaviour of a wrong kernel undefined.
    status(queue, || unsafe {
        launch(
            &Command::new(queue, count, waits, event)?,
            cl::CL_COMMAND_TASK,
            &**kernel.get()?,
            WorkSize::from(1).local([1]),
        )
    })
}
