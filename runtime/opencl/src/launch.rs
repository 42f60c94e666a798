//! Enqueueing kernels, and the local size that they get.

use cruller::WorkSize;
use opencl_sys as cl;

use crate::argument::with_args;
use crate::command::{EventOut, NewCommand, WaitList};
use crate::entry::status;
use crate::failure::{Result, require};
use crate::handle::Handle;
use crate::kernel::Kernel;
use crate::pointer::Out;
use crate::queue::Queue;
use crate::range::NdRange;

/// # Safety
/// As for [`cruller::Queue::launch`].
unsafe fn launch(command: &NewCommand, command_type: u32, kernel: &Kernel, size: WorkSize) -> Result<()> {
    // SAFETY: as required above.
    let event = with_args(kernel, &kernel.args.lock(), |args| unsafe {
        command.queue.launch(&kernel.core, size, args)
    });
    command.finish(command_type, event?)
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
        let command = unsafe { NewCommand::new(queue, count, waits, event) }?;
        let kernel = command.owner.kernel(kernel)?;
        // SAFETY: `dimensions` is the length of each list that is given.
        let size = unsafe { NdRange::new(dimensions, [offset, global, local]) }?.work_size();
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
        let command = NewCommand::new(queue, count, waits, event)?;
        let kernel = command.owner.kernel(kernel)?;
        launch(&command, cl::CL_COMMAND_TASK, &kernel, WorkSize::from(1).local([1]))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetKernelSuggestedLocalWorkSize(
    queue: Handle<Queue>,
    kernel: Handle<Kernel>,
    dimensions: u32,
    offset: *const usize,
    global: *const usize,
    local: Out<usize>,
) -> i32 {
    status(queue, || {
        let queue = queue.get()?;
        let kernel = queue.kernel(kernel)?;
        // SAFETY: `dimensions` is the length of each list that is given.
        let size = unsafe { NdRange::new(dimensions, [offset, global, std::ptr::null()]) }?.work_size();
        // The choice does not depend on the arguments, but the specification wants them set.
        let chosen =
            with_args(&kernel, &kernel.args.lock(), |_| kernel.core.local_size(queue.core.device(), size))?;
        require!(local.is_wanted(), CL_INVALID_VALUE, "the pointer for the local size is null");
        // SAFETY: `dimensions` is the length of `local`.
        unsafe { local.set_all(chosen.into_iter().take(dimensions as usize)) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetKernelSuggestedLocalWorkSizeKHR(
    queue: Handle<Queue>,
    kernel: Handle<Kernel>,
    dimensions: u32,
    offset: *const usize,
    global: *const usize,
    local: Out<usize>,
) -> i32 {
    // SAFETY: the caller's promises are the same.
    unsafe { clGetKernelSuggestedLocalWorkSize(queue, kernel, dimensions, offset, global, local) }
}
