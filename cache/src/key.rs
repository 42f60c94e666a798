//! Keys are BLAKE3 hashes, so that two different inputs never share an entry.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key([u8; 32]);

impl Key {
    /// Starts a key. `domain` says what kind of entry it names, and keeps the kinds apart.
    pub fn builder(domain: &str) -> KeyBuilder {
        KeyBuilder(Box::default()).add(domain)
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub(crate) fn file_name(&self) -> impl AsRef<str> + use<> {
        blake3::Hash::from_bytes(self.0).to_hex()
    }

    pub(crate) fn is_file_name(name: &[u8]) -> bool {
        blake3::Hash::from_hex(name).is_ok()
    }
}

impl AsRef<[u8]> for Key {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The first digits of the entry's file name.
impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.file_name().as_ref()[..16])
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Key({self})")
    }
}

/// The hasher is boxed, as each move would otherwise take 2 KiB of what may be a small stack.
#[derive(Clone)]
#[must_use]
pub struct KeyBuilder(Box<blake3::Hasher>);

impl KeyBuilder {
    /// Adds one part. Its length is hashed too, so `"ab", "c"` and `"a", "bc"` give different keys.
    #[expect(clippy::should_implement_trait, reason = "parts are not summed")]
    pub fn add(mut self, part: impl AsRef<[u8]>) -> Self {
        let part = part.as_ref();
        self.0.update(&(part.len() as u64).to_le_bytes()).update(part);
        self
    }

    pub fn finish(self) -> Key {
        Key(self.0.finalize().into())
    }
}
