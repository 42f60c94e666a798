//! The commands that a device does, and that can be recorded: launches, copies and fills.

use smallvec::SmallVec;

use crate::device::{DeviceError, Side, StreamPoint, Turn, Work};
use crate::error::ensure;
use crate::kernel::Launch;
use crate::memory::{CheckedBox, Residence, TransferLocks, Use};
use crate::pitched::{Extent, volume};
use crate::{Context, Intent, Place, Result, bulk};

#[derive(Clone)]
pub(crate) enum Operation {
    /// A copy or fill of no bytes.
    Empty,
    Launch(Launch),
    Copy {
        from: CheckedBox,
        to: CheckedBox,
    },
    Fill {
        to: CheckedBox,
        pattern: SmallVec<[u8; 16]>,
    },
}

impl Operation {
    pub fn copy(context: &Context, from: Place, to: Place, extent: Extent) -> Result<Self> {
        let (from, to) = (from.with_extent(context, extent)?, to.with_extent(context, extent)?);
        ensure!(!from.overlaps(&to), Overlap, "the two sides of a copy share bytes");
        Ok(if to.is_empty() { Self::Empty } else { Self::Copy { from, to } })
    }

    pub fn fill(context: &Context, place: Place, extent: Extent, pattern: &[u8]) -> Result<Self> {
        let width = extent[0];
        let period = pattern.len();
        ensure!(
            width.is_multiple_of(period),
            Value,
            "{width} bytes are not a whole number of {period}-byte patterns"
        );
        let to = place.with_extent(context, extent)?;
        Ok(if to.is_empty() { Self::Empty } else { Self::Fill { to, pattern: pattern.into() } })
    }

    /// All that it reads and writes in buffers.
    pub fn uses(&self) -> impl Iterator<Item = Use<'_>> {
        let launch = if let Self::Launch(launch) = self { Some(launch.uses()) } else { None };
        launch.into_iter().flatten().chain(self.transfers())
    }

    /// What it reads and writes other than by a kernel.
    pub fn transfers(&self) -> impl Iterator<Item = Use<'_>> {
        let (read, written) = match self {
            Self::Empty | Self::Launch(_) => (None, None),
            Self::Copy { from, to } => (from.usage(Intent::Read), to.usage(Intent::Overwrite)),
            Self::Fill { to, .. } => (None, to.usage(Intent::Overwrite)),
        };
        read.into_iter().chain(written)
    }

    /// Whether a GPU's graph can hold it: a launch must be uniform, and a transfer must not touch the host's own
    /// memory.
    pub fn suits_a_graph(&self) -> bool {
        match self {
            Self::Empty => true,
            Self::Launch(launch) => launch.is_uniform(),
            Self::Copy { .. } => self.transfers().count() == 2,
            Self::Fill { .. } => self.transfers().count() == 1,
        }
    }

    /// # Safety
    /// As for [`Command::start`](super::Command::start).
    pub unsafe fn start(&self, turn: &Turn) -> Result<(), DeviceError> {
        match self {
            Self::Empty => Ok(()),
            // SAFETY: the caller's promise is the same.
            Self::Launch(launch) => unsafe { launch.start(turn) },
            // SAFETY: as above.
            Self::Copy { to, .. } | Self::Fill { to, .. } => unsafe {
                self.transfer(volume(to.extent), turn)
            },
        }
    }

    /// # Safety
    /// As for [`Self::start`].
    unsafe fn transfer(&self, bytes: usize, turn: &Turn) -> Result<(), DeviceError> {
        let _span = match self {
            Self::Copy { .. } => tracing::debug_span!("copy", bytes).entered(),
            _ => tracing::debug_span!("fill", bytes).entered(),
        };
        if let Some(stream) = turn.stream {
            if !self.stays_in_the_host(turn)? {
                let _locks = TransferLocks::take(self.transfers(), turn)?;
                // SAFETY: the caller keeps the buffers alive, and the host answers for its own memory.
                self.with_work(turn, |work| unsafe { stream.submit(work, turn) })?;
                let end = StreamPoint::end_of(stream);
                self.transfers().for_each(|usage| usage.ends_at(&end));
                return Ok(());
            }
            // The host has the bytes already, so they are copied here once the stream is done with them.
            turn.may_block()?;
            StreamPoint::end_of(stream).wait()?;
        }
        bulk::begin(turn, bytes)?;
        let turn = &Turn { stream: None, ..*turn };
        let _locks = TransferLocks::take(self.transfers(), turn)?;
        self.with_work(turn, |work| {
            match work {
                // SAFETY: the boxes fit their memory, and the locks keep other transfers away.
                Work::Copy { from, to, extent } => unsafe {
                    bulk::copy(turn.workers, from.pitched(), to.pitched(), extent)
                },
                // SAFETY: as above.
                Work::Fill { to, extent, pattern } => unsafe {
                    bulk::fill(turn.workers, to.pitched(), extent, pattern)
                },
                Work::Launch { .. } => unreachable!("a launch is no transfer"),
            }
            Ok(())
        })
        .map(drop)
    }

    /// Whether it writes the host's own memory, and the host has all that it reads.
    fn stays_in_the_host(&self, turn: &Turn) -> Result<bool, DeviceError> {
        for usage in self.transfers() {
            if usage.intent != Intent::Read || !usage.is_current_in_host(turn)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Acquires the operation's bytes where `turn` works, and gives `then` their addresses. An empty one gives `None`.
    pub fn with_work<T>(
        &self,
        turn: &Turn,
        then: impl FnOnce(Work<'_>) -> Result<T, DeviceError>,
    ) -> Result<Option<T>, DeviceError> {
        let side = |area: &CheckedBox, intent| {
            let Some(usage) = area.usage(intent) else { return Ok(Side::Host(area.in_host())) };
            let place = area.starting_at(usage.acquire(Residence::Device, turn)?);
            Ok::<_, DeviceError>(if turn.stream.is_some() { Side::Device(place) } else { Side::Host(place) })
        };
        let done = match self {
            Self::Empty => return Ok(None),
            Self::Launch(launch) => return launch.with_work(turn, then),
            Self::Copy { from, to } => then(Work::Copy {
                from: side(from, Intent::Read)?,
                to: side(to, Intent::Overwrite)?,
                extent: to.extent,
            }),
            Self::Fill { to, pattern } => {
                then(Work::Fill { to: side(to, Intent::Overwrite)?, extent: to.extent, pattern })
            }
        };
        done.map(Some)
    }
}
