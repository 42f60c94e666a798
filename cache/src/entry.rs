//! One entry as a file: its bytes, then a CRC-32 of its key and those bytes.
//!
//! The checksum covers the key so that a file under the wrong name is a miss. It comes last so that the bytes
//! keep the alignment of their allocation or mapping.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Deref;
use std::sync::Arc;

use memmap2::Mmap;

use crate::Key;

pub(crate) const CHECKSUM_SIZE: usize = 4;

/// Files from this size up are mapped. For smaller ones a copy is cheaper than a mapping.
const MAP_FROM: u64 = 1 << 20;

/// The contents of an entry. Clones share them.
#[derive(Clone)]
pub struct Bytes(Arc<Contents>);

enum Contents {
    /// With no spare capacity, which the memory level would not count.
    Owned(Box<[u8]>),
    /// A whole file, checksum included.
    Mapped(Mmap),
}

impl Bytes {
    pub(crate) fn is_mapped(&self) -> bool {
        matches!(*self.0, Contents::Mapped(_))
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Contents::Owned(bytes.into())))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.0 {
            Contents::Owned(bytes) => bytes,
            Contents::Mapped(file) => &file[..file.len() - CHECKSUM_SIZE],
        }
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

pub(crate) fn read(mut file: &File, size: u64, key: &Key) -> io::Result<Bytes> {
    if size >= MAP_FROM {
        // SAFETY: only our user can write to the folder, and entries are replaced by rename, never in place.
        let mapping = unsafe { Mmap::map(file) }?;
        verify(key, &mapping)?;
        return Ok(Bytes(Arc::new(Contents::Mapped(mapping))));
    }
    let mut bytes = vec![0; size as usize];
    file.read_exact(&mut bytes)?;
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
