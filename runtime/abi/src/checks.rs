//! How a checked kernel tells the host what it did wrong.
//!
//! The first work-item to fail writes one [`FaultRecord`]. That has a place of its own in the [`printf`](crate::printf)
//! buffer, ahead of all that is printed, so every device that can print can report too.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// The offset and the size that stand for bounds which are not known. No access is outside them.
pub const UNBOUNDED: [u64; 2] = [1 << 62, 1 << 63];

/// The files, names and conditions of a checked program, which records refer to by number.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Texts(Vec<String>);

impl FromIterator<String> for Texts {
    fn from_iter<I: IntoIterator<Item = String>>(texts: I) -> Self {
        Self(std::collections::BTreeSet::from_iter(texts).into_iter().collect())
    }
}

impl Texts {
    /// Numbers start at 1, so that 0 can stand for no text.
    pub fn number_of(&self, text: &str) -> Option<u32> {
        self.0.binary_search_by(|each| each.as_str().cmp(text)).ok().map(|index| index as u32 + 1)
    }

    fn get(&self, number: u32) -> Option<String> {
        self.0.get(number.checked_sub(1)? as usize).filter(|text| !text.is_empty()).cloned()
    }
}

/// The check that has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckKind {
    Read = 1,
    Write,
    Barrier,
    Assertion,
}

/// All zero until a check fails.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct FaultRecord {
    /// A [`CheckKind`]. The work-item that changes it from zero writes the other fields.
    pub kind: u32,
    /// The number of the array's name or of the assertion's condition, or [`Self::NULL`].
    pub subject: u32,
    /// The number of the file's name in the high half, and the line in the low one.
    pub location: u64,
    pub offset: i64,
    pub size: u64,
    pub capacity: u64,
    pub work_item: [u64; 3],
}

impl FaultRecord {
    /// The subject of an access through a pointer whose origin is unknown. Only one that is null, or nearly, is caught.
    pub const NULL: u32 = 0;
    /// The subject of an array that has no name in the source.
    pub const NAMELESS: u32 = u32::MAX;

    pub fn location(file: u32, line: u32) -> u64 {
        u64::from(file) << 32 | u64::from(line)
    }

    /// What has gone wrong in `kernel`, if anything has.
    pub fn fault(&self, kernel: &str, texts: &Texts) -> Option<Fault> {
        let Self { kind, subject, location, offset, size, capacity, work_item } = *self;
        let is_write = kind == CheckKind::Write as u32;
        let cause = match kind {
            0 => return None,
            _ if kind == CheckKind::Barrier as u32 => Cause::Barrier,
            _ if kind == CheckKind::Assertion as u32 => {
                Cause::Assertion { condition: texts.get(subject).unwrap_or_default() }
            }
            _ if subject == Self::NULL => Cause::NullPointer { is_write, size },
            _ => Cause::OutOfBounds { is_write, name: texts.get(subject), offset, size, capacity },
        };
        let location =
            texts.get((location >> 32) as u32).map(|file| Location { file, line: location as u32 });
        Some(Fault { kernel: kernel.into(), location, work_item, cause })
    }
}

/// What a checked kernel did wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The name of the kernel that was launched.
    pub kernel: String,
    /// `None` if the code came from SPIR-V, or from a binary that was built without checks.
    pub location: Option<Location>,
    /// The global ids of the work-item that failed.
    pub work_item: [u64; 3],
    /// The check that has failed.
    pub cause: Cause,
}

/// A line of source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// As a build log would name it.
    pub file: String,
    /// The first is 1.
    pub line: u32,
}

/// The check that a [`Fault`] has failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// An access lay outside its buffer or array, wholly or in part.
    OutOfBounds {
        /// An atomic update counts as a write.
        is_write: bool,
        /// That of the kernel's argument or of the variable, if it has one.
        name: Option<String>,
        /// In bytes from the start of the buffer or array.
        offset: i64,
        /// The bytes of the access.
        size: u64,
        /// The bytes of the buffer or array.
        capacity: u64,
    },
    /// An access went through a null pointer that no argument has passed.
    NullPointer {
        /// An atomic update counts as a write.
        is_write: bool,
        /// The bytes of the access.
        size: u64,
    },
    /// Only part of a work-group reached a barrier.
    Barrier,
    /// An `assert` failed.
    Assertion {
        /// As the source spells it.
        condition: String,
    },
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kernel, location, work_item: [x, y, z], cause } = self;
        if let Some(Location { file, line }) = location {
            write!(out, "{file}:{line}: ")?;
        }
        write!(out, "kernel {kernel}, work-item ({x}, {y}, {z}): {cause}")
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = |count: u64| if count == 1 { "1 byte".into() } else { format!("{count} bytes") };
        let access =
            |is_write, size| format!("a {} of {}", if is_write { "write" } else { "read" }, bytes(size));
        match *self {
            Self::OutOfBounds { is_write, ref name, offset, size, capacity } => {
                let name = name.as_ref().map_or("a variable".into(), |name| format!("`{name}`"));
                let access = access(is_write, size);
                let capacity = bytes(capacity);
                write!(out, "{access} at offset {offset} is outside {name}, which has {capacity}")
            }
            Self::NullPointer { is_write, size } => {
                write!(out, "{} goes through a null pointer", access(is_write, size))
            }
            Self::Barrier => out.write_str("only part of the work-group reaches this barrier"),
            Self::Assertion { ref condition } => write!(out, "assertion `{condition}` failed"),
        }
    }
}
