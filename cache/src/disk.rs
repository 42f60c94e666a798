//! The folder of entries, shared by all the processes of one user.
//!
//! Readers take no lock, as an entry appears by rename. Writers take turns on the [`Ledger`]. An entry is counted
//! before it is written: a killed writer leaves the count too high, never too low, and the next trim mends it.
//!
//! A write that passes the limit goes ahead, and asks for a trim, which holds the ledger only to read and correct it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Once, OnceLock};
use std::time::{Duration, SystemTime};

use cruller_host::file;
use cruller_host::permissions::{require_private, require_private_folder, require_private_root};

use crate::ledger::{Ledger, Lock};
use crate::{Bytes, Key, entry};

/// The subfolder of this layout. The folder around it may hold other programs' files.
const LAYOUT: &str = "kernels-1";
/// Locked by the one trim that may be under way.
const TRIMMING: &str = "trimming";
/// The name that an entry is written under, before it is renamed.
const INCOMING: &str = "incoming";

/// A file takes whole blocks.
const BLOCK: u64 = 4096;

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

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn read(&self, key: &Key) -> Option<Bytes> {
        let path = self.folder().ok()?.join(key.file_name().as_ref());
        let file = file::open_without_blocking(&path).ok()?;
        let read = file.metadata().and_then(|metadata| {
            require_private(&file)?;
            if metadata.modified()?.elapsed().is_ok_and(|age| age > TOUCH_AFTER) {
                // A read-only cache is still a cache.
                file::touch(&path).ok();
            }
            entry::read(&file, metadata.len(), key)
        });
        read.inspect_err(|error| tracing::warn!(%key, %error, "a damaged cache entry is a miss")).ok()
    }

    /// Returns whether the cache now needs a [trim](Self::trim).
    pub(crate) fn write(&self, key: &Key, bytes: &[u8]) -> io::Result<bool> {
        let folder = self.folder()?;
        let size = size_on_disk(bytes);
        if size > self.limit {
            return Err(io::Error::other("it exceeds the size limit"));
        }
        file::require_within_size_limit(size)?;
        let (ledger, used) = loop {
            let ledger = Ledger::lock(folder)?;
            // Without a count, the cache is taken to be full, so that a trim counts it.
            let used = ledger.read().unwrap_or(self.limit);
            if used.saturating_sub(self.limit) <= self.limit / 4 {
                break (ledger, used.saturating_add(size));
            }
            // Trims are not keeping up, as when every process exits before its own is over.
            drop(ledger);
            self.trim()?;
        };
        ledger.write(used)?;

        let incoming = folder.join(INCOMING);
        let written = file::private()
            .truncate(true)
            .open(&incoming)
            .and_then(|mut file| entry::write(&mut file, key, bytes))
            .and_then(|()| fs::rename(&incoming, folder.join(key.file_name().as_ref())));
        if let Err(error) = written {
            fs::remove_file(&incoming).ok();
            return Err(error);
        }
        Ok(used > self.limit)
    }

    /// Brings a cache that is over its limit down to three quarters of it, so that it is not listed on every write.
    pub(crate) fn trim(&self) -> io::Result<()> {
        let folder = self.folder()?;
        let _lock = Lock::take(&folder.join(TRIMMING))?;
        let Some(before) = Ledger::lock(folder)?.read().filter(|&used| used > self.limit) else {
            return Ok(());
        };
        let _span = tracing::debug_span!("cache trim", bytes = before).entered();
        let left = evict(folder, self.limit - self.limit / 4)?;
        let ledger = Ledger::lock(folder)?;
        // What was written during the trim is added. If the count has fallen instead, someone else has made it afresh.
        let added = ledger.read().and_then(|now| now.checked_sub(before));
        added.map_or(Ok(()), |added| ledger.write(left.saturating_add(added)))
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
    let find_or_make = |path: &Path| if path.exists() { Ok(()) } else { file::create_private_folder(path) };
    let folder = root.join(LAYOUT);
    find_or_make(root)?;
    require_private_root(root)?;
    find_or_make(&folder)?;
    require_private_folder(&folder)?;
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
    let mut outcome = Ok(());
    while (used > target || target == 0)
        && let Some(oldest) = entries.pop()
    {
        match fs::remove_file(&oldest.path) {
            // On Windows, a virus scanner that has one file open keeps it. Others can go in its place.
            Err(error) if error.kind() != io::ErrorKind::NotFound => outcome = Err(error),
            _ => used -= oldest.bytes,
        }
    }
    if used <= target { Ok(used) } else { outcome.map(|()| used) }
}
