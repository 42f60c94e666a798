//! What every `clEnqueue*` has in common, and the commands that have nothing more: markers and barriers.

use std::sync::atomic::Ordering;

use opencl_sys as cl;
use smallvec::SmallVec;

use crate::entry::status;
use crate::event::Event;
use crate::failure::{Failure, Result, require};
use crate::handle::{Handle, Object, Shared};
use crate::memory::Memory;
use crate::pointer::{Out, array, optional_array};
use crate::queue::Queue;

pub type WaitList = *const Handle<Event>;
pub type EventOut = Out<Handle<Event>>;

/// A command that is about to be enqueued.
pub struct NewCommand {
    pub owner: Shared<Queue>,
    /// The owner's Rust queue, set to wait for the wait list.
    pub queue: cruller::Queue,
    event: Option<EventOut>,
    blocking: bool,
}

impl NewCommand {
    /// # Safety
    /// Unless it is null, `waits` must be valid for `count` handles.
    pub unsafe fn new(
        queue: Handle<Queue>,
        count: u32,
        waits: WaitList,
        event: impl Into<Option<EventOut>>,
    ) -> Result<Self> {
        let owner = queue.get()?;
        let bad_list = |failure| Failure { code: cl::CL_INVALID_EVENT_WAIT_LIST, ..failure };
        // SAFETY: as required above.
        let waits = unsafe { optional_array(waits, count, "wait list") }.map_err(bad_list)?;
        let events: Result<SmallVec<[_; 2]>> =
            waits.iter().map(|event| Ok(event.get()?.core().clone())).collect();
        let queue = owner.core.after(events.map_err(bad_list)?);
        Ok(Self { owner, queue, event: event.into(), blocking: false })
    }

    /// For a transfer or a map.
    pub fn blocking(self, blocking: u32) -> Self {
        if blocking == 0 {
            self.owner.has_used_host_memory.store(true, Ordering::Relaxed);
        }
        Self { blocking: blocking != 0, ..self }
    }

    /// See [`Queue::memory`].
    pub fn memory(&self, memory: Handle<Memory>) -> Result<Shared<Memory>> {
        self.owner.memory(memory)
    }

    /// Waits for the command if it blocks, and hands out its event.
    pub fn finish(&self, command_type: u32, core: cruller::Event) -> Result<()> {
        if self.blocking {
            core.wait()?;
        }
        if let Some(event) = self.event.as_ref().filter(|event| event.is_wanted()) {
            event.set(
                Object::new(Event::Command { core, queue: self.owner.clone(), command_type }).retained(),
            );
        }
        Ok(())
    }

    fn marker(self) -> Result<()> {
        self.finish(cl::CL_COMMAND_MARKER, self.queue.marker()?)
    }

    fn barrier(self) -> Result<()> {
        self.finish(cl::CL_COMMAND_BARRIER, self.queue.barrier()?)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueMarkerWithWaitList(
    queue: Handle<Queue>,
    count: u32,
    waits: WaitList,
    event: EventOut,
) -> i32 {
    // SAFETY: `count` is the length of `waits`.
    status(queue, || unsafe { NewCommand::new(queue, count, waits, event) }?.marker())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueBarrierWithWaitList(
    queue: Handle<Queue>,
    count: u32,
    waits: WaitList,
    event: EventOut,
) -> i32 {
    // SAFETY: `count` is the length of `waits`.
    status(queue, || unsafe { NewCommand::new(queue, count, waits, event) }?.barrier())
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueMarker(queue: Handle<Queue>, event: EventOut) -> i32 {
    status(queue, || {
        queue.get()?;
        require!(event.is_wanted(), CL_INVALID_VALUE, "the event's pointer is null");
        // SAFETY: the list is null.
        unsafe { NewCommand::new(queue, 0, std::ptr::null(), event) }?.marker()
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clEnqueueBarrier(queue: Handle<Queue>) -> i32 {
    status(queue, || Ok(queue.get()?.core.barrier().map(drop)?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueWaitForEvents(queue: Handle<Queue>, count: u32, waits: WaitList) -> i32 {
    status(queue, || {
        queue.get()?;
        // SAFETY: `count` is the length of `waits`.
        unsafe { array(waits, count as usize, "list of events") }?;
        // SAFETY: as above.
        let command = unsafe { NewCommand::new(queue, count, waits, None) };
        command
            .map_err(|failure| failure.recoded(cl::CL_INVALID_EVENT_WAIT_LIST, cl::CL_INVALID_EVENT))?
            .barrier()
    })
}
