//! The frame around everything that users store: 8 bytes that name the format, its version, the payload's size and
//! the payload's CRC-32, as little-endian `u32`s. Foreign, newer, truncated and damaged are different answers.

use std::io::Read;

use serde::{Deserialize, Serialize};

use crate::device::encode;
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

const HEADER_SIZE: u64 = 20;

struct EnvelopeHeader {
    size: u32,
    checksum: u32,
}

pub(super) struct Envelope {
    pub name: &'static str,
    pub magic: &'static [u8; 8],
    pub version: u32,
}

impl Envelope {
    pub(super) fn seal(&self, contents: &impl Serialize) -> Vec<u8> {
        let payload = encode(contents);
        let header = [self.version, payload.len() as u32, crc32fast::hash(&payload)].map(u32::to_le_bytes);
        [self.magic, header.as_flattened(), &payload].concat()
    }

    /// The contents of the first envelope in `bytes`, and what follows it.
    pub(super) fn open<'a, T: Deserialize<'a>>(&self, bytes: &'a [u8]) -> Result<(T, &'a [u8])> {
        let name = self.name;
        let bad = |what| self.bad(what);
        let (EnvelopeHeader { size, checksum }, bytes) = self.header(bytes)?;
        let (payload, rest) = bytes.split_at_checked(size as usize).ok_or_else(|| bad("truncated"))?;
        ensure!(
            crc32fast::hash(payload) == checksum,
            Binary,
            "the {name} is damaged: its checksum does not match"
        );
        Ok((postcard::from_bytes(payload).map_err(|_| bad("malformed"))?, rest))
    }

    /// Whether `bytes` have this format's name and version.
    pub(super) fn starts(&self, bytes: &[u8]) -> bool {
        self.header(bytes).is_ok()
    }

    /// Checks that `file` starts as one of these does.
    pub(super) fn recognise(&self, file: impl Read) -> std::io::Result<()> {
        let mut start = Vec::new();
        file.take(HEADER_SIZE).read_to_end(&mut start)?;
        self.header(&start).map(drop).map_err(std::io::Error::other)
    }

    fn header<'a>(&self, bytes: &'a [u8]) -> Result<(EnvelopeHeader, &'a [u8])> {
        let Self { name, magic, version: newest } = *self;
        let bytes = bytes.strip_prefix(magic).ok_or_else(|| self.bad("not one of Cruller's"))?;
        let (header, bytes) = bytes.split_first_chunk::<12>().ok_or_else(|| self.bad("truncated"))?;
        let [version, size, checksum] =
            std::array::from_fn(|word| u32::from_le_bytes(header.as_chunks().0[word]));
        ensure!(
            version == newest,
            Binary,
            "the {name} has format {version}, and this release reads format {newest}"
        );
        Ok((EnvelopeHeader { size, checksum }, bytes))
    }

    fn bad(&self, what: &str) -> Error {
        Error::new(ErrorKind::Binary, format!("the {} is {what}", self.name))
    }
}
