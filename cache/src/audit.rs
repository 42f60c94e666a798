//! Tells whether the entries that some work used are still on disk at its end. Later writes may have evicted them,
//! and a write that fails is only traced.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::disk::{Disk, size_on_disk};
use crate::{Bytes, Key, Usage};

/// What [`Cache::audit`](crate::Cache::audit) found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Audit {
    /// The entries that were read or written, and the room that they take on disk.
    pub used: Usage,
    /// How many of them a new process would not find.
    pub lost: u64,
}

/// The latest contents of each entry that has been used.
#[derive(Default)]
pub(crate) struct Used(Mutex<HashMap<Key, Bytes>>);

impl Used {
    pub(crate) fn note(&self, key: &Key, bytes: &Bytes) {
        self.0.lock().insert(*key, bytes.clone());
    }

    pub(crate) fn compare_with(&self, disk: Option<&Disk>) -> Audit {
        let entries = self.0.lock();
        let is_lost =
            |(key, bytes): &(&Key, &Bytes)| disk.and_then(|disk| disk.read(key)).as_ref() != Some(bytes);
        let bytes = entries.values().map(|bytes| size_on_disk(bytes)).sum();
        Audit {
            used: Usage { entries: entries.len() as u64, bytes },
            lost: entries.iter().filter(is_lost).count() as u64,
        }
    }
}
