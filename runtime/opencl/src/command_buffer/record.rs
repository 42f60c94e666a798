//! What every `clCommand*` has in common, and the command that has nothing more: the barrier.

use opencl_sys as cl;
use parking_lot::MutexGuard;

use super::launch::MutableCommand;
use super::{CommandBuffer, RecordedCommands};
use crate::entry::status;
use crate::failure::{Failure, Result, failure, require};
use crate::handle::Handle;
use crate::pointer::{Out, Properties, optional_array};
use crate::queue::Queue;

pub type CommandOut = Out<Handle<MutableCommand>>;

/// A command that is about to be recorded.
pub struct CommandRecorder<'a> {
    pub contents: MutexGuard<'a, RecordedCommands>,
}

impl CommandBuffer {
    /// # Safety
    /// Unless it is null, `waits` must be valid for `count` sync points.
    pub unsafe fn recorder(
        &self,
        queue: Handle<Queue>,
        count: u32,
        waits: *const u32,
    ) -> Result<CommandRecorder<'_>> {
        require!(
            queue.is_null(),
            CL_INVALID_COMMAND_QUEUE,
            "a command takes its buffer's queue, so it names none"
        );
        let contents = self.contents.lock();
        contents.require_finalized(false)?;
        let bad_list = |failure| Failure { code: cl::CL_INVALID_SYNC_POINT_WAIT_LIST_KHR, ..failure };
        // SAFETY: as required above.
        for point in unsafe { optional_array(waits, count, "list of sync points") }.map_err(bad_list)? {
            require!(
                (1..=contents.commands).contains(point),
                CL_INVALID_SYNC_POINT_WAIT_LIST_KHR,
                "{point} is not a sync point of this command buffer"
            );
        }
        Ok(CommandRecorder { contents })
    }
}

impl CommandRecorder<'_> {
    /// Refuses what only a launch may have.
    pub fn plain(self, properties: &Properties, command: &CommandOut) -> Result<Self> {
        if let Some([name, _]) = properties.pairs_of_values()?.first() {
            return Err(failure!(CL_INVALID_VALUE, "only a launch has properties, but {name:#x} is given"));
        }
        require!(!command.is_wanted(), CL_INVALID_VALUE, "only a launch has a mutable handle");
        Ok(self)
    }

    /// Counts the command, and hands out its sync point.
    pub fn finish(mut self, point: &Out<u32>) {
        self.contents.commands += 1;
        point.set(self.contents.commands);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCommandBarrierWithWaitListKHR(
    buffer: Handle<CommandBuffer>,
    queue: Handle<Queue>,
    properties: Properties,
    count: u32,
    waits: *const u32,
    point: Out<u32>,
    command: CommandOut,
) -> i32 {
    status(buffer, || {
        let buffer = buffer.get()?;
        // SAFETY: `count` is the length of `waits`.
        unsafe { buffer.recorder(queue, count, waits) }?.plain(&properties, &command)?.finish(&point);
        Ok(())
    })
}
