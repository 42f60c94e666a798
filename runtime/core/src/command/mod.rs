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
use crate::device::{DeviceError, Length, Turn};
use crate::memory::{Cuboid, Home, Region, TransferLocks};

pub(crate) enum Command {
    /// Only takes its turn, as a marker does.
    Nothing,
    /// Keeps a value alive until its turn.
    Keep(#[expect(dead_code, reason = "it is only dropped")] Box<dyn Send>),
    Operation(Operation),
    Replay(Replay),
    Map(Cuboid, Intent),
    Migrate {
        regions: Vec<Arc<Region>>,
        to_host: bool,
    },
}

impl Command {
    /// Whether the command does anything on its device.
    pub fn has_work(&self) -> bool {
        !matches!(self, Self::Nothing | Self::Keep(_) | Self::Operation(Operation::Empty))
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
                (turn.begin)(Length::Short);
                let Some(usage) = mapped.usage(*intent) else { return Ok(()) };
                let _locks = TransferLocks::take([usage.clone()], turn)?;
                usage.map(turn)
            }
            Self::Migrate { regions, to_host } => {
                (turn.begin)(Length::Short);
                for usage in regions.iter().map(|region| region.whole(Intent::Read)) {
                    let _locks = TransferLocks::take([usage.clone()], turn)?;
                    usage.acquire(if *to_host { Home::Host } else { Home::Device }, turn)?;
                }
                Ok(())
            }
        }
    }
}
