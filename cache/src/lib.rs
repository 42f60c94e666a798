//! Bytes by key, in memory and on disk.
//!
//! The cache cannot break a build: whatever goes wrong on disk is a miss or a skipped write, and is traced.
//! A key is a hash of everything that the bytes depend on, so an entry is never out of date.

mod disk;
mod entry;
mod key;

use std::path::PathBuf;
use std::sync::Arc;

use disk::Disk;
pub use disk::Usage;
pub use entry::Bytes;
pub use key::{Key, KeyBuilder};

/// Bytes that the memory level holds before it drops the entries least likely to be used again.
const MEMORY_LIMIT: u64 = 32 << 20;

/// What the memory level spends on an entry besides its bytes.
const ENTRY_OVERHEAD: usize = 512;

/// A handle to a cache. Clones share the entries.
#[derive(Clone)]
pub struct Cache {
    memory: moka::sync::Cache<Key, Bytes>,
    disk: Option<Arc<Disk>>,
}

impl Cache {
    /// A cache that also keeps up to `limit` bytes in `folder`, which it first touches when it is used.
    pub fn on_disk(folder: PathBuf, limit: u64) -> Self {
        Self { disk: (limit > 0).then(|| Arc::new(Disk::new(folder, limit))), ..Self::in_memory() }
    }

    pub fn in_memory() -> Self {
        let memory = moka::sync::Cache::builder()
            .max_capacity(MEMORY_LIMIT)
            .weigher(|_, bytes: &Bytes| u32::try_from(bytes.len() + ENTRY_OVERHEAD).unwrap_or(u32::MAX))
            .build();
        Self { memory, disk: None }
    }

    pub fn get(&self, key: &Key) -> Option<Bytes> {
        let span = lookup_span(key);
        if let Some(bytes) = self.memory.get(key) {
            span.record("result", "memory");
            return Some(bytes);
        }
        let found = self.read_disk(key, &span)?;
        if !found.is_mapped() {
            self.memory.insert(*key, found.clone());
        }
        Some(found)
    }

    /// Stores `bytes`, replacing any entry of that key.
    pub fn put(&self, key: &Key, bytes: Vec<u8>) {
        self.write_disk(key, &bytes);
        self.memory.insert(*key, bytes.into());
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
        let computed = self.memory.try_get_with(*key, || {
            let bytes = compute()?;
            self.write_disk(key, &bytes);
            Ok(bytes.into())
        });
        computed.map_err(Arc::unwrap_or_clone)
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

    fn disk(&self) -> std::io::Result<&Disk> {
        self.disk.as_deref().ok_or_else(|| std::io::Error::other("the disk cache is turned off"))
    }

    fn read_disk(&self, key: &Key, span: &tracing::Span) -> Option<Bytes> {
        let found = self.disk.as_ref().and_then(|disk| disk.read(key));
        span.record("result", if found.is_some() { "disk" } else { "miss" });
        found
    }

    fn write_disk(&self, key: &Key, bytes: &[u8]) {
        let Some(disk) = &self.disk else { return };
        let _span = tracing::debug_span!("cache write", %key, bytes = bytes.len()).entered();
        if let Err(error) = disk.write(key, bytes) {
            tracing::debug!(%key, %error, "the entry stays in memory only");
        }
    }
}

fn lookup_span(key: &Key) -> tracing::span::EnteredSpan {
    tracing::debug_span!("cache lookup", %key, result = tracing::field::Empty).entered()
}
