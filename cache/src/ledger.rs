//! The file that holds the bytes in use, so that the size limit holds without listing the folder on each write.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use cruller_host::file;

const LEDGER: &str = "ledger";

/// We give up on a lock after this long, as the process that holds it may be stopped in a debugger.
const PATIENCE: Duration = Duration::from_millis(100);

/// A file that no other thread or process can lock while this lives.
pub(crate) struct Lock(File);

impl Lock {
    pub(crate) fn take(path: &Path) -> io::Result<Self> {
        let file = file::private().open(path)?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::WouldBlock) if start.elapsed() < PATIENCE => {
                    std::thread::sleep(Duration::from_micros(100));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

impl Drop for Lock {
    /// Closing is not enough: a child that the host has just forked shares the lock.
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}

pub(crate) struct Ledger(Lock);

impl Ledger {
    pub(crate) fn lock(folder: &Path) -> io::Result<Self> {
        Lock::take(&folder.join(LEDGER)).map(Self)
    }

    /// The count is stored beside its complement, so that damage shows.
    pub(crate) fn read(&self) -> Option<u64> {
        let mut words = [[0; 8]; 2];
        file::read_at(&self.0.0, words.as_flattened_mut(), 0).ok()?;
        let [used, complement] = words.map(u64::from_le_bytes);
        (used == !complement).then_some(used)
    }

    pub(crate) fn write(&self, used: u64) -> io::Result<()> {
        file::write_at(&self.0.0, [used, !used].map(u64::to_le_bytes).as_flattened(), 0)
    }
}
