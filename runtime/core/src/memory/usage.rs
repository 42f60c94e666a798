//! What a command does to the bytes of a buffer, and the locks that keep transfers from racing.

use std::ops::Range;

use parking_lot::{RwLockReadGuard, RwLockWriteGuard};
use smallvec::SmallVec;

use super::storage::{Residence, Storage};
use crate::device::{DeviceError, StreamPoint, Turn};

/// What is about to be done with some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// They are read, and stay as they are.
    Read,
    /// They may be read and changed.
    Modify,
    /// They are all replaced, so their old values need not be fetched.
    Overwrite,
}

/// Some bytes that a command reads or writes.
#[derive(Clone)]
pub(crate) struct Use<'a> {
    pub(super) storage: &'a Storage,
    pub(super) bytes: Range<usize>,
    pub intent: Intent,
}

impl Use<'_> {
    /// Makes the bytes current in `residence` for what `turn` does next, and returns their address there.
    pub fn acquire(&self, residence: Residence, turn: &Turn) -> Result<u64, DeviceError> {
        self.storage.acquire(residence, self.bytes.clone(), self.intent, turn)
    }

    /// Like [`Self::acquire`], for the host to use through a mapping.
    pub fn map(&self, turn: &Turn) -> Result<(), DeviceError> {
        self.storage.pin_for_map(self.bytes.len(), turn)?;
        self.acquire(Residence::Host, turn).map(drop)
    }

    pub fn is_current_in_host(&self, turn: &Turn) -> Result<bool, DeviceError> {
        self.storage.is_current_in_host(&self.bytes, turn)
    }

    /// Notes that a transfer writes the bytes until `point`, for any command that is not ordered after it.
    pub fn ends_at(&self, point: &StreamPoint) {
        if self.intent != Intent::Read {
            self.storage.note_arrival(self.bytes.clone(), point);
        }
    }
}

/// Keeps other transfers away from the buffers of one transfer while it starts. Transfers are safe functions, so those
/// of different queues must not race. Launches need no lock, as their callers promise that there is no race.
#[derive(Default)]
pub(crate) struct TransferLocks<'a> {
    reading: SmallVec<[RwLockReadGuard<'a, ()>; 1]>,
    writing: SmallVec<[RwLockWriteGuard<'a, ()>; 1]>,
}

impl<'a> TransferLocks<'a> {
    pub fn take(uses: impl IntoIterator<Item = Use<'a>>, turn: &Turn) -> Result<Self, DeviceError> {
        let only_reads = |usage: Use<'a>| (&usage.storage.transfer_lock, usage.intent == Intent::Read);
        let mut wanted: SmallVec<[_; 2]> = uses.into_iter().map(only_reads).collect();
        // In the order of their addresses, so that two opposite copies cannot deadlock. A writer sorts first.
        wanted.sort_unstable_by_key(|&(lock, only_reads)| (std::ptr::from_ref(lock), only_reads));
        wanted.dedup_by_key(|(lock, _)| std::ptr::from_ref(*lock));
        let mut locks = Self::default();
        for (lock, only_reads) in wanted {
            if only_reads {
                locks.reading.push(turn.lock(|| lock.try_read(), || lock.read())?);
            } else {
                locks.writing.push(turn.lock(|| lock.try_write(), || lock.write())?);
            }
        }
        Ok(locks)
    }
}
