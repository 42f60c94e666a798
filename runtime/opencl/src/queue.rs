//! Command queues.

use std::sync::atomic::{AtomicBool, Ordering};

use cruller::QueueOptions;
use opencl_sys as cl;

use crate::context::Context;
use crate::device::Device;
use crate::entry::{create, status};
use crate::failure::{Result, failure, require};
use crate::handle::{Handle, ObjectKind, Shared};
use crate::kernel::Kernel;
use crate::memory::Memory;
use crate::pointer::{Out, Properties};
use crate::query::{Answer, handle, list, query, size, uint, ulong, unknown};

pub const SUPPORTED: u64 = cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | cl::CL_QUEUE_PROFILING_ENABLE;

pub struct Queue {
    pub core: cruller::Queue,
    pub context: Shared<Context>,
    /// Whether it has had a transfer that the host did not wait for.
    pub has_used_host_memory: AtomicBool,
    device: Shared<Device>,
    flags: u64,
    properties: Vec<u64>,
}

impl ObjectKind for Queue {
    const NAME: &str = "cl_command_queue";
    const INVALID: i32 = cl::CL_INVALID_COMMAND_QUEUE;

    fn context(&self) -> Option<&Context> {
        Some(&self.context)
    }
}

impl Queue {
    fn new(
        context: Shared<Context>,
        device: Shared<Device>,
        flags: u64,
        properties: Vec<u64>,
    ) -> Result<Self> {
        const ON_DEVICE: u64 = cl::CL_QUEUE_ON_DEVICE | cl::CL_QUEUE_ON_DEVICE_DEFAULT;
        let core_device = context.core_device(&device)?;
        require!(
            flags & !(SUPPORTED | ON_DEVICE) == 0,
            CL_INVALID_VALUE,
            "{flags:#x} are not queue properties"
        );
        require!(
            flags & ON_DEVICE == 0,
            CL_INVALID_QUEUE_PROPERTIES,
            "queues on the device are not supported"
        );
        let options = QueueOptions {
            out_of_order: flags & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0,
            profiling: flags & cl::CL_QUEUE_PROFILING_ENABLE != 0,
        };
        let core = context.core.queue_on(core_device, options)?;
        Ok(Self { core, context, has_used_host_memory: false.into(), device, flags, properties })
    }

    /// A memory object of the queue's context.
    pub fn memory(&self, memory: Handle<Memory>) -> Result<Shared<Memory>> {
        let memory = memory.get()?;
        self.require_context(&memory.context, "memory object").map(|()| memory)
    }

    /// A kernel of the queue's context.
    pub fn kernel(&self, kernel: Handle<Kernel>) -> Result<Shared<Kernel>> {
        let kernel = kernel.get()?;
        self.require_context(&kernel.program.context, "kernel").map(|()| kernel)
    }

    fn require_context(&self, owner: &Context, what: &str) -> Result<()> {
        let is_ours = owner.core == self.context.core;
        require!(is_ours, CL_INVALID_CONTEXT, "the {what} belongs to another context than the queue");
        Ok(())
    }
}

impl Drop for Queue {
    /// A host may free what its commands use in the context's destructor callback, so that must come after them.
    fn drop(&mut self) {
        if !self.core.is_idle() {
            self.core.barrier().and_then(|_| self.core.keep_alive(self.context.clone())).ok();
        }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateCommandQueue(
    context: Handle<Context>,
    device: Handle<Device>,
    flags: u64,
    code: Out<i32>,
) -> Handle<Queue> {
    create(context, code, || Queue::new(context.get()?, device.get()?, flags, Vec::new()))
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateCommandQueueWithProperties(
    context: Handle<Context>,
    device: Handle<Device>,
    properties: Properties,
    code: Out<i32>,
) -> Handle<Queue> {
    create(context, code, || {
        let context = context.get()?;
        let device = device.get()?;
        let mut flags = 0;
        let mut has_size = false;
        for [name, value] in properties.pairs_of_values()? {
            match u32::try_from(name) {
                Ok(cl::CL_QUEUE_PROPERTIES) => flags = value,
                Ok(cl::CL_QUEUE_SIZE) => has_size = true,
                _ => return Err(failure!(CL_INVALID_VALUE, "{name:#x} is not a property of our queues")),
            }
        }
        let queue = Queue::new(context, device, flags, properties.to_vec())?;
        require!(!has_size, CL_INVALID_VALUE, "only a queue on the device has a size");
        Ok(queue)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clRetainCommandQueue(queue: Handle<Queue>) -> i32 {
    status(queue, || queue.retain())
}

#[unsafe(no_mangle)]
pub extern "C" fn clReleaseCommandQueue(queue: Handle<Queue>) -> i32 {
    status(queue, || {
        let queue = queue.get()?;
        queue.core.flush();
        // Hosts free the memory of their last transfers once the queue is gone, so the last release waits for those.
        // It must not wait for a user event or a semaphore, though, since this very thread may be the one to set it.
        if queue.references() == 1
            && queue.has_used_host_memory.load(Ordering::Relaxed)
            && !queue.core.waits_for_the_host()
        {
            // The commands' events and the context's callback tell of a failure.
            queue.core.finish().ok();
        }
        queue.release()
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clFlush(queue: Handle<Queue>) -> i32 {
    status(queue, || queue.get().map(|queue| queue.core.flush()))
}

#[unsafe(no_mangle)]
pub extern "C" fn clFinish(queue: Handle<Queue>) -> i32 {
    status(queue, || Ok(queue.get()?.core.finish()?))
}

query!(clGetCommandQueueInfo(queue: Queue) => describe);

fn describe(queue: &Shared<Queue>, name: u32) -> Result<Answer> {
    Ok(match name {
        cl::CL_QUEUE_CONTEXT => handle(&queue.context),
        cl::CL_QUEUE_DEVICE => handle(&queue.device),
        cl::CL_QUEUE_REFERENCE_COUNT => uint(queue.references()),
        cl::CL_QUEUE_PROPERTIES => ulong(queue.flags),
        cl::CL_QUEUE_PROPERTIES_ARRAY => list(&queue.properties),
        cl::CL_QUEUE_DEVICE_DEFAULT => size(0),
        cl::CL_QUEUE_SIZE => {
            return Err(failure!(CL_INVALID_COMMAND_QUEUE, "only a queue on the device has a size"));
        }
        _ => return Err(unknown(name)),
    })
}
