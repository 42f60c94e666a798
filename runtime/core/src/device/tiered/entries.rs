//! A kernel's entries in the cache, and their keys.
//!
//! The cache has a kernel's untouched module under the key of its program. Its other entries are under the
//! kernel's *id*, a hash of all that a code generator is given of it. Those are its tier 1 code and its *history*: each
//! promotion, with its specialisation, its fastest code and the candidates that are left to try. So a kernel keeps its
//! code for as long as edits of its file do not reach it, and can never get stale code.

use cruller_abi::printf::Table;
use cruller_abi::{CompileError, KernelInfo};
use cruller_cache::{Key, KeyBuilder};

use super::{Backend, CodeSource, encode};
use crate::compiler::Session;

impl<B: Backend> CodeSource<B> {
    /// Starts a key that is about a kernel of this name, on this device, from this compiler.
    fn key(&self, domain: &str) -> KeyBuilder {
        let compiler = self.services.compiler.label().unwrap_or_default();
        Key::builder(domain).add(compiler).add(self.backend.identity()).add(&self.info().name)
    }

    pub(super) fn untouched_key(&self) -> Key {
        self.key("untouched module").add(self.program.key).add([u8::from(self.is_stepped)]).finish()
    }

    /// The key of an empty entry, which says that the cache has met a kernel of this name.
    pub(super) fn namesake_key(&self) -> Key {
        self.key("namesake").finish()
    }

    /// Names the profile that this kernel shares with earlier and later builds of its file.
    pub(super) fn profile_key(&self) -> Key {
        self.key("profile").add(self.program.file).finish()
    }

    /// What a code generator is told of the kernel. The table of `printf` is the whole program's, and only for the
    /// host.
    pub(super) fn info_for_generator(&self) -> KernelInfo {
        KernelInfo { printf: Table::default(), ..self.info().clone() }
    }

    pub(super) fn identify(&self, untouched: &[u8]) -> Key {
        let id = || self.key("kernel").add(untouched).add(encode(&self.info_for_generator())).finish();
        *self.id.get_or_init(id)
    }

    /// The key of one of the kernel's entries, if its id can be had without the compiler.
    pub(super) fn entry_key(&self, entry: &str) -> Option<Key> {
        if !self.uses_cache() {
            return None;
        }
        let from_cache = || Some(self.identify(&self.services.cache.get(&self.untouched_key())?));
        Some(Key::builder(entry).add(self.id.get().copied().or_else(from_cache)?).finish())
    }

    /// A dump is printed while compiling, so it rules out the cache.
    pub(super) fn uses_cache(&self) -> bool {
        !self.services.settings.dumps().any()
    }

    pub(super) fn stored(&self, entry: &str) -> Option<Vec<u8>> {
        Some(self.services.cache.get(&self.entry_key(entry)?)?.to_vec())
    }

    pub(super) fn cached<'s>(
        &self,
        entry: &str,
        session: &mut Session<'s>,
        compute: impl FnOnce(&mut Session<'s>) -> Result<Vec<u8>, CompileError>,
    ) -> Result<Vec<u8>, CompileError> {
        if self.uses_cache() && self.id.get().is_none() {
            self.untouched_module(session)?;
        }
        match self.entry_key(entry) {
            Some(key) => Ok(self.services.cache.get_or_compute(&key, || compute(session))?.to_vec()),
            None => compute(session),
        }
    }
}
