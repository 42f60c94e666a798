//! Bytes by key, in memory and on disk.
//!
//! The cache cannot break a build: whatever goes wrong on disk is a miss or a skipped write, and is traced.
//! A key is a hash of everything that the bytes depend on, so no entry has to be invalidated.
//!
//! Entries reach the disk in the background. A process that exits normally first lets them arrive.

mod audit;
mod backlog;
mod disk;
mod entry;
mod key;
mod ledger;
mod upkeep;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

pub use audit::Audit;
use audit::Used;
use disk::Disk;
pub use disk::Usage;
pub use entry::Bytes;
pub use key::{Key, KeyBuilder};
use upkeep::Upkeep;

/// Bytes that the memory level holds before it drops the entries least likely to be used again.
const MEMORY_LIMIT: u64 = 32 << 20;

/// What the memory level spends on an entry besides its bytes.
const ENTRY_OVERHEAD: usize = 512;

/// A handle to a cache. Clones share the entries.
#[derive(Clone)]
pub struct Cache {
    memory: moka::sync::Cache<Key, Bytes>,
    disk: Option<Upkeep>,
    /// Set by [`Self::start_audit`].
    used: Arc<OnceLock<Used>>,
}

impl Cache {
    /// A cache that also keeps up to `limit` bytes in `folder`, which it first touches when it is used.
    pub fn on_disk(folder: PathBuf, limit: u64) -> Self {
        Self { disk: (limit > 0).then(|| Upkeep::new(Disk::new(folder, limit))), ..Self::in_memory() }
    }

    pub fn in_memory() -> Self {
        let memory = moka::sync::Cache::builder()
            .max_capacity(MEMORY_LIMIT)
            .weigher(|_, bytes: &Bytes| u32::try_from(bytes.len() + ENTRY_OVERHEAD).unwrap_or(u32::MAX))
            .build();
        Self { memory, disk: None, used: Arc::default() }
    }

    pub fn get(&self, key: &Key) -> Option<Bytes> {
        let span = lookup_span(key);
        if let Some(bytes) = self.memory.get(key) {
            span.record("result", "memory");
            return Some(self.note_use(key, bytes));
        }
        let found = self.read_disk(key, &span)?;
        self.memory.insert(*key, found.clone());
        Some(self.note_use(key, found))
    }

    /// Stores `bytes`, replacing any entry of that key.
    pub fn put(&self, key: &Key, bytes: Vec<u8>) {
        self.memory.insert(*key, self.store(key, bytes));
    }

    /// The entry, computed and stored if there is none. Threads that ask for one key at once share one call of
    /// `compute`, and its error if it fails. An error is not stored.
    pub fn get_or_compute<E: Clone + Send + Sync + 'static>(
        &self,
        key: &Key,
        compute: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Bytes, E> {
        if let Some(bytes) = self.get(key) {
            return Ok(bytes);
        }
        let computed = self.memory.try_get_with(*key, || Ok(self.store(key, compute()?)));
        computed.map_err(Arc::unwrap_or_clone)
    }

    /// Waits until what has been stored is on disk, or has failed to get there, and the disk level is trimmed.
    pub fn flush(&self) {
        self.disk().ok();
    }

    /// What the disk level holds, or why there is none.
    pub fn usage(&self) -> std::io::Result<Usage> {
        self.disk()?.usage()
    }

    /// Removes every entry, and returns what the disk level held.
    pub fn clear(&self) -> std::io::Result<Usage> {
        self.memory.invalidate_all();
        self.disk()?.clear()
    }

    /// Keeps every entry that is used from now on, for [`Self::audit`]. They stay in memory for as long as the cache.
    pub fn start_audit(&self) {
        self.used.get_or_init(Used::default);
    }

    /// Looks on disk for each entry that has been used since [`Self::start_audit`].
    pub fn audit(&self) -> Audit {
        self.used.get_or_init(Used::default).compare_with(self.disk().ok())
    }

    fn note_use(&self, key: &Key, bytes: Bytes) -> Bytes {
        if let Some(used) = self.used.get() {
            used.note(key, &bytes);
        }
        bytes
    }

    /// The disk level, with no write or trim of ours left to do.
    fn disk(&self) -> std::io::Result<&Disk> {
        self.disk
            .as_ref()
            .map(Upkeep::settled)
            .ok_or_else(|| std::io::Error::other("the disk cache is turned off"))
    }

    fn read_disk(&self, key: &Key, span: &tracing::Span) -> Option<Bytes> {
        let found = self.disk.as_ref().and_then(|disk| disk.read(key));
        span.record("result", if found.is_some() { "disk" } else { "miss" });
        found
    }

    fn store(&self, key: &Key, bytes: Vec<u8>) -> Bytes {
        let bytes = self.note_use(key, bytes.into());
        if let Some(disk) = &self.disk {
            disk.write_later(*key, &bytes);
        }
        bytes
    }
}

fn lookup_span(key: &Key) -> tracing::span::EnteredSpan {
    tracing::debug_span!("cache lookup", %key, result = tracing::field::Empty).entered()
}
