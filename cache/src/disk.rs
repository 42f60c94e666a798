//! The folder of entries, shared by all the processes of one user.
//!
//! Readers take no lock, as an entry appears by rename. Writers take turns on the ledger, a file that holds the
//! bytes in use, so that the size limit holds without listing the folder on each write. An entry is counted
//! before it is written: a killed writer leaves the count too high, never too low, and the next eviction mends it.

use std::fs::{self, File, FileTimes, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use cruller_host::file;
use cruller_host::permissions::{require_private, require_private_root};

use crate::{Bytes, Key, entry};

/// The subfolder of this layout. The folder around it may hold other programs' files.
const LAYOUT: &str = "kernels-1";
const LEDGER: &str = "ledger";
const INCOMING: &str = "incoming";

/// A file takes whole blocks.
const BLOCK: u64 = 4096;

/// A writer gives up after this long, as the process that holds the ledger may be stopped in a debugger.
const LEDGER_PATIENCE: Duration = Duration::from_millis(100);

/// An entry's modification time is its last use, to this precision.
const TOUCH_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub entries: u64,
    pub bytes: u64,
}

pub(crate) struct Disk {
    root: PathBuf,
    limit: u64,
    /// Set once the folder has been opened. Until then each use tries again, as a full disk may be freed.
    folder: OnceLock<PathBuf>,
    warning: Once,
}

struct Listed {
    path: PathBuf,
    bytes: u64,
    used: SystemTime,
}

impl Disk {
    pub(crate) fn new(root: PathBuf, limit: u64) -> Self {
        // The host may change its working directory later.
        Self {
            root: std::path::absolute(&root).unwrap_or(root),
            limit,
            folder: OnceLock::new(),
            warning: Once::new(),
        }
    }

    pub(crate) fn read(&self, key: &Key) -> Option<Bytes> {
        let path = self.folder().ok()?.join(key.file_name().as_ref());
        let file = file::open_without_blocking(&path).ok()?;
        let read = file.metadata().and_then(|metadata| {
            require_private(&metadata)?;
            if metadata.modified()?.elapsed().is_ok_and(|age| age > TOUCH_AFTER) {
                // A read-only cache is still a cache.
                file.set_times(FileTimes::new().set_modified(SystemTime::now())).ok();
            }
            entry::read(&file, metadata.len(), key)
        });
        read.inspect_err(|error| tracing::warn!(%key, %error, "a damaged cache entry is a miss")).ok()
    }

    pub(crate) fn write(&self, key: &Key, bytes: &[u8]) -> io::Result<()> {
        let folder = self.folder()?;
        let size = size_on_disk(bytes);
        let room =
            self.limit.checked_sub(size).ok_or_else(|| io::Error::other("it exceeds the size limit"))?;
        file::require_within_size_limit(size)?;
        let ledger = Ledger::lock(folder)?;
        let used = match ledger.read() {
            Some(used) if used <= room => used,
            // Leave a margin, so that a full cache is not listed on every write.
            Some(_) => evict(folder, room - room / 4)?,
            None => evict(folder, room)?,
        };
        ledger.write(used + size)?;

        let incoming = folder.join(INCOMING);
        let written = file::private()
            .truncate(true)
            .open(&incoming)
            .and_then(|mut file| entry::write(&mut file, key, bytes))
            .and_then(|()| fs::rename(&incoming, folder.join(key.file_name().as_ref())));
        written.inspect_err(|_| drop(fs::remove_file(&incoming)))
    }

    pub(crate) fn usage(&self) -> io::Result<Usage> {
        let entries = list(self.folder()?)?;
        Ok(Usage { entries: entries.len() as u64, bytes: entries.iter().map(|entry| entry.bytes).sum() })
    }

    pub(crate) fn clear(&self) -> io::Result<Usage> {
        let folder = self.folder()?;
        let ledger = Ledger::lock(folder)?;
        let before = self.usage()?;
        ledger.write(evict(folder, 0)?)?;
        Ok(before)
    }

    fn folder(&self) -> io::Result<&Path> {
        if let Some(folder) = self.folder.get() {
            return Ok(folder);
        }
        let folder = open_folder(&self.root).map_err(|error| {
            let reason = format!("{} cannot hold the cache: {error}", self.root.display());
            self.warning.call_once(|| tracing::warn!("{reason}"));
            io::Error::other(reason)
        })?;
        Ok(self.folder.get_or_init(|| folder))
    }
}

fn open_folder(root: &Path) -> io::Result<PathBuf> {
    let find_or_make = |path: &Path| {
        fs::metadata(path).or_else(|_| {
            file::create_private_folder(path)?;
            fs::metadata(path)
        })
    };
    let folder = root.join(LAYOUT);
    require_private_root(&find_or_make(root)?)?;
    require_private(&find_or_make(&folder)?)?;
    Ok(folder)
}

pub(crate) fn size_on_disk(bytes: &[u8]) -> u64 {
    ((bytes.len() + entry::CHECKSUM_SIZE) as u64).next_multiple_of(BLOCK)
}

fn list(folder: &Path) -> io::Result<Vec<Listed>> {
    let entries =
        fs::read_dir(folder)?.flatten().filter(|file| Key::is_file_name(file.file_name().as_encoded_bytes()));
    let listed = entries.filter_map(|file| {
        let metadata = file.metadata().ok()?;
        let bytes = metadata.len().next_multiple_of(BLOCK);
        Some(Listed { path: file.path(), bytes, used: metadata.modified().ok()? })
    });
    Ok(listed.collect())
}

/// Removes the entries used longest ago until at most `target` bytes are left, and returns what is left.
fn evict(folder: &Path, target: u64) -> io::Result<u64> {
    let mut entries = list(folder)?;
    entries.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.used));
    let mut used = entries.iter().map(|entry| entry.bytes).sum();
    while (used > target || target == 0)
        && let Some(oldest) = entries.pop()
    {
        fs::remove_file(&oldest.path)?;
        used -= oldest.bytes;
    }
    Ok(used)
}

struct Ledger(File);

impl Ledger {
    fn lock(folder: &Path) -> io::Result<Self> {
        let file = file::private().open(folder.join(LEDGER))?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::WouldBlock) if start.elapsed() < LEDGER_PATIENCE => {
                    std::thread::sleep(Duration::from_micros(100));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// The count is stored beside its complement, so that damage shows.
    fn read(&self) -> Option<u64> {
        let mut words = [[0; 8]; 2];
        file::read_at(&self.0, words.as_flattened_mut(), 0).ok()?;
        let [used, complement] = words.map(u64::from_le_bytes);
        (used == !complement).then_some(used)
    }

    fn write(&self, used: u64) -> io::Result<()> {
        file::write_at(&self.0, [used, !used].map(u64::to_le_bytes).as_flattened(), 0)
    }
}

impl Drop for Ledger {
    /// Closing is not enough: a child that the host has just forked shares the lock.
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}
