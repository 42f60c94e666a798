//! Writes and trims on threads that nobody waits for. Each kind has its own thread, so that no write queues behind a
//! trim.

use std::sync::Arc;

use cruller_host::pool::{Pool, PoolOptions};

use crate::disk::Disk;
use crate::{Bytes, Key, backlog};

#[derive(Clone)]
pub(crate) struct Upkeep {
    disk: Arc<Disk>,
    writer: Pool,
    trimmer: Pool,
}

impl Upkeep {
    pub(crate) fn new(disk: Disk) -> Self {
        let [writer, trimmer] =
            ["cruller-cache", "cruller-trim"].map(|name| Pool::new(PoolOptions::named(name)));
        Self { disk: Arc::new(disk), writer, trimmer }
    }

    /// Finds an entry that is on disk, or on its way there.
    pub(crate) fn read(&self, key: &Key) -> Option<Bytes> {
        backlog::find(self.disk.root(), key).or_else(|| self.disk.read(key))
    }

    pub(crate) fn write_later(&self, key: Key, bytes: &Bytes) {
        if backlog::add(self.disk.root(), &key, bytes) {
            let upkeep = self.clone();
            self.writer.submit(move |_| upkeep.write(&key));
        } else {
            tracing::debug!(%key, "the disk is too far behind, so the entry stays in memory only");
        }
    }

    /// The disk, once the writes and trims that have been asked for are over.
    pub(crate) fn settled(&self) -> &Disk {
        self.writer.wait_until_idle();
        self.trimmer.wait_until_idle();
        &self.disk
    }

    fn write(&self, key: &Key) {
        // An earlier job has written these contents if they came before it began.
        let Some(bytes) = backlog::find(self.disk.root(), key) else { return };
        let span = tracing::debug_span!("cache write", %key, bytes = bytes.len()).entered();
        match self.disk.write(key, &bytes) {
            Ok(true) => self.trim_later(),
            Ok(false) => {}
            Err(error) => tracing::debug!(%key, %error, "the entry stays in memory only"),
        }
        drop(span);
        backlog::remove(self.disk.root(), key, &bytes);
    }

    fn trim_later(&self) {
        // A trim under way may have missed this write, but one that is still queued will not.
        if self.trimmer.pending() < 2 {
            let disk = self.disk.clone();
            self.trimmer.submit(move |thread| {
                if thread.is_ok()
                    && let Err(error) = disk.trim()
                {
                    tracing::debug!(%error, "the cache is left for a later trim");
                }
            });
        }
    }
}
