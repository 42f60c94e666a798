//! One entry as a file: its bytes, then a CRC-32 of its key and those bytes.
//!
//! The checksum covers the key so that a file under the wrong name is a miss. Entries are read and not mapped:
//! anyone may rewrite the file in place, as a restore from a backup does, and a mapping would then fault.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Deref;
use std::sync::Arc;

use crate::Key;

pub(crate) const CHECKSUM_SIZE: usize = 4;

/// The contents of an entry. Clones share them. There is no spare capacity, which the memory level would not count.
#[derive(Clone, PartialEq, Eq)]
pub struct Bytes(Arc<Box<[u8]>>);

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Arc::new(bytes.into()))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

pub(crate) fn write(file: &mut File, key: &Key, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes)?;
    file.write_all(&checksum(key, bytes))
}

pub(crate) fn read(file: &File, size: u64, key: &Key) -> io::Result<Bytes> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize)?;
    file.take(size).read_to_end(&mut bytes)?;
    verify(key, &bytes)?;
    bytes.truncate(bytes.len() - CHECKSUM_SIZE);
    Ok(bytes.into())
}

fn verify(key: &Key, file: &[u8]) -> io::Result<()> {
    match file.split_last_chunk() {
        Some((bytes, stored)) if *stored == checksum(key, bytes) => Ok(()),
        _ => Err(io::Error::new(io::ErrorKind::InvalidData, "the checksum does not match")),
    }
}

fn checksum(key: &Key, bytes: &[u8]) -> [u8; CHECKSUM_SIZE] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key.as_bytes());
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}
