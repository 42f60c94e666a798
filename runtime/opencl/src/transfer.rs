//! Copies and fills among memory objects, which a queue runs or a command buffer records.

use cruller::Place;
use smallvec::SmallVec;

pub enum Transfer {
    Copy { from: Place, to: Place, extent: [usize; 3] },
    Fill { place: Place, extent: [usize; 3], pattern: SmallVec<[u8; 16]> },
}

impl Transfer {
    pub fn enqueue(self, queue: &cruller::Queue) -> cruller::Result<cruller::Event> {
        match self {
            Self::Copy { from, to, extent } => queue.copy_box(from, to, extent),
            Self::Fill { place, extent, pattern } => queue.fill_box(place, extent, &pattern),
        }
    }

    pub fn record(self, commands: &mut cruller::CommandBuffer) -> cruller::Result<()> {
        match self {
            Self::Copy { from, to, extent } => commands.copy_box(from, to, extent),
            Self::Fill { place, extent, pattern } => commands.fill_box(place, extent, &pattern),
        }
    }
}

/// Defines a `clEnqueue*` and its `clCommand*` twin. The block checks the parameters that they share, for a queue,
/// and gives a [`Transfer`].
macro_rules! transfer {
    ($enqueue:ident, $record:ident, $command_type:ident: |$queue:ident, $($name:ident: $type:ty),+| $check:block) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $enqueue(
            queue: $crate::handle::Handle<$crate::queue::Queue>,
            $($name: $type,)+
            count: u32,
            waits: $crate::command::WaitList,
            event: $crate::command::EventOut,
        ) -> i32 {
            $crate::entry::status(queue, || {
                // SAFETY: `count` is the length of `waits`.
                let command = unsafe { $crate::command::NewCommand::new(queue, count, waits, event) }?;
                let $queue = &command.owner;
                command.finish(opencl_sys::$command_type, $check.enqueue(&command.queue)?)
            })
        }

        $crate::transfer::recorded!($record: |$queue, $($name: $type),+| $check);
    };
}
pub(crate) use transfer;

/// Defines the `clCommand*` alone.
macro_rules! recorded {
    ($record:ident: |$queue:ident, $($name:ident: $type:ty),+| $check:block) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $record(
            buffer: $crate::handle::Handle<$crate::command_buffer::CommandBuffer>,
            queue: $crate::handle::Handle<$crate::queue::Queue>,
            properties: $crate::pointer::Properties,
            $($name: $type,)+
            count: u32,
            waits: *const u32,
            point: $crate::pointer::Out<u32>,
            command: $crate::command_buffer::record::CommandOut,
        ) -> i32 {
            $crate::entry::status(buffer, || {
                let buffer = buffer.get()?;
                // SAFETY: `count` is the length of `waits`.
                let mut recorder = unsafe { buffer.recorder(queue, count, waits) }?.plain(&properties, &command)?;
                let $queue = &buffer.queue;
                $check.record(&mut recorder.contents.core)?;
                recorder.finish(&point);
                Ok(())
            })
        }
    };
}
pub(crate) use recorded;
