//! The entries that are on their way to disk.
//!
//! There is one backlog for the process, so that every cache on a folder finds them, and so that exit can wait for
//! them. Only writes are waited for: a trim may be cut short at any point.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use cruller_host::process::{at_exit, has_lost_threads};
use parking_lot::{Condvar, Mutex};

use crate::{Bytes, Key};

/// A disk that has stalled must not cost the host ever more memory.
const MOST_BYTES: usize = 32 << 20;

/// Nor may it keep the host from exiting.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Backlog {
    /// The latest contents for each folder and key.
    entries: HashMap<(PathBuf, Key), Bytes>,
    bytes: usize,
}

static BACKLOG: LazyLock<Mutex<Backlog>> = LazyLock::new(Mutex::default);
static EMPTIED: Condvar = Condvar::new();
/// The process whose exit will wait, if any. A forked child has no writer to wait for.
static WAITS_AT_EXIT: AtomicU32 = AtomicU32::new(0);

/// Returns whether there was room for the entry.
pub(crate) fn add(root: &Path, key: &Key, bytes: &Bytes) -> bool {
    let mut backlog = BACKLOG.lock();
    if backlog.bytes > MOST_BYTES {
        return false;
    }
    let replaced = backlog.entries.insert((root.into(), *key), bytes.clone());
    backlog.bytes = backlog.bytes + bytes.len() - replaced.map_or(0, |replaced| replaced.len());
    drop(backlog);
    // Our exit handler clears the flag. If a later exit handler of the host's builds a program, ours is registered
    // again.
    let process = std::process::id();
    if WAITS_AT_EXIT.swap(process, Ordering::Relaxed) != process {
        at_exit(wait_at_exit);
    }
    true
}

pub(crate) fn find(root: &Path, key: &Key) -> Option<Bytes> {
    BACKLOG.lock().entries.get(&(root.into(), *key)).cloned()
}

/// Removes the entry, unless it has been given other contents since `written` was found.
pub(crate) fn remove(root: &Path, key: &Key, written: &Bytes) {
    let mut backlog = BACKLOG.lock();
    let place = (root.into(), *key);
    if backlog.entries.get(&place).is_some_and(|latest| std::ptr::eq(&**latest, &**written)) {
        backlog.entries.remove(&place);
        backlog.bytes -= written.len();
        if backlog.entries.is_empty() {
            EMPTIED.notify_all();
        }
    }
}

extern "C" fn wait_at_exit() {
    if WAITS_AT_EXIT.swap(0, Ordering::Relaxed) == std::process::id() && !has_lost_threads() {
        EMPTIED.wait_while_for(&mut BACKLOG.lock(), |backlog| !backlog.entries.is_empty(), EXIT_PATIENCE);
    }
}
