//! Commands are data. Each says which bytes it [uses](Use), and one path then takes the locks, brings those bytes to
//! where the work is done, and does it or puts it on a stream.

mod buffer;
mod operation;
mod replay;

use std::sync::Arc;

pub use self::buffer::{CommandBuffer, Step};
pub(crate) use self::operation::Operation;
use self::replay::Replay;
use crate::Intent;
use crate::bulk::BRIEF_BYTES;
use crate::device::{DeviceError, DeviceSemaphore, ExpectedTime, SemaphoreAction, Turn};
use crate::memory::{BufferRegion, CheckedBox, Residence, TransferLocks};
use crate::pitched::volume;

pub(crate) enum Command {
    /// Only takes its turn, as a marker does.
    Nothing,
    /// Keeps a value alive until its turn.
    Keep(#[expect(dead_code, reason = "it is only dropped")] Box<dyn Send>),
    Operation(Operation),
    Replay(Replay),
    Map(CheckedBox, Intent),
    Migrate {
        regions: Vec<Arc<BufferRegion>>,
        to_host: bool,
    },
    /// Takes buffers from another API, or gives them back. The intent is what that API has done, or will do, with them.
    HandOver(Vec<Arc<BufferRegion>>, Intent),
    Semaphores {
        imported: Vec<Arc<dyn DeviceSemaphore>>,
        action: SemaphoreAction,
        _kept: Box<dyn Send>,
    },
}

impl Command {
    /// Whether the command does anything on its device.
    pub fn has_work(&self) -> bool {
        !matches!(self, Self::Nothing | Self::Keep(_) | Self::Operation(Operation::Empty))
    }

    /// Whether its device is sure to be done with it in a moment.
    pub fn is_small(&self) -> bool {
        match self {
            Self::Operation(Operation::Launch(launch)) => launch.is_small(),
            Self::Operation(Operation::Copy { to, .. } | Operation::Fill { to, .. }) => {
                volume(to.extent) <= BRIEF_BYTES
            }
            _ => !self.has_work(),
        }
    }

    /// Does the command, or on a stream sets it going. It may be started again after [`DeviceError::WouldBlock`].
    ///
    /// # Safety
    /// What the host promised when it enqueued the command must hold, and `self` must live until its work has ended.
    pub unsafe fn start(&self, turn: &Turn) -> Result<(), DeviceError> {
        match self {
            Self::Nothing | Self::Keep(_) => Ok(()),
            // SAFETY: the caller's promise is the same.
            Self::Operation(operation) => unsafe { operation.start(turn) },
            // SAFETY: as above.
            Self::Replay(replay) => unsafe { replay.start(turn) },
            Self::Map(mapped, intent) => {
                (turn.begin)(ExpectedTime::Short);
                let Some(usage) = mapped.usage(*intent) else { return Ok(()) };
                let _locks = TransferLocks::take([usage.clone()], turn)?;
                usage.map(turn)
            }
            Self::Migrate { regions, to_host } => {
                (turn.begin)(ExpectedTime::Short);
                for usage in regions.iter().map(|region| region.whole(Intent::Read)) {
                    let _locks = TransferLocks::take([usage.clone()], turn)?;
                    usage.acquire(if *to_host { Residence::Host } else { Residence::Device }, turn)?;
                }
                Ok(())
            }
            Self::HandOver(regions, intent) => {
                (turn.begin)(ExpectedTime::Short);
                regions.iter().try_for_each(|region| region.acquire_external_copy(*intent, turn))
            }
            Self::Semaphores { imported, action, .. } => {
                let stream = turn.stream.ok_or_else(DeviceError::shut_down)?;
                (turn.begin)(ExpectedTime::Short);
                // SAFETY: `self` keeps them alive, and only a queue of their own device takes them.
                imported.iter().try_for_each(|semaphore| unsafe { semaphore.pass(*action, &**stream) })
            }
        }
    }
}
