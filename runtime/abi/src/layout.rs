//! How the value of a kernel's parameter, or each element that it points to, lies in memory.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TypeLayout {
    /// A scalar, which has one lane, or a vector.
    Numbers { number: Number, lanes: u64 },
    /// A struct or a union.
    Struct { size: u64, members: Vec<Member> },
}

/// A kind of number, with its bytes. Signs are left out, as hosts mix them freely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Number {
    Integer(u8),
    Float(u8),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// Its type and name, as in `float3 position`.
    pub declaration: String,
    pub offset: u64,
    pub size: u64,
}

impl Number {
    const NAMES: [(&str, Self); 7] = [
        ("char", Self::Integer(1)),
        ("short", Self::Integer(2)),
        ("int", Self::Integer(4)),
        ("long", Self::Integer(8)),
        ("half", Self::Float(2)),
        ("float", Self::Float(4)),
        ("double", Self::Float(8)),
    ];

    pub fn size(self) -> u64 {
        let (Self::Integer(bytes) | Self::Float(bytes)) = self;
        bytes.into()
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }
}

impl TypeLayout {
    /// The layout of a scalar or vector type, or of what a pointer to one points to. A vector may be spelled as in
    /// OpenCL C (`float4`) or as Clang spells the type behind that typedef.
    pub fn of_builtin(type_name: &str) -> Option<Self> {
        let name = type_name.strip_suffix('*').unwrap_or(type_name);
        let (scalar, lanes) = match name.split_once(" __attribute__((ext_vector_type(") {
            Some((scalar, rest)) => (scalar, rest.strip_suffix(")))")?),
            None => name.split_at(name.trim_end_matches(|last: char| last.is_ascii_digit()).len()),
        };
        let lanes = if lanes.is_empty() { 1 } else { lanes.parse().ok().filter(|&lanes| lanes <= 16)? };
        let signed = scalar.strip_prefix('u').unwrap_or(scalar);
        let (_, number) = Number::NAMES.into_iter().find(|(name, _)| *name == signed)?;
        Some(Self::Numbers { number, lanes })
    }

    /// The bytes from one element to the next.
    pub fn size(&self) -> u64 {
        match *self {
            Self::Numbers { number, lanes } => number.size() * lanes.next_power_of_two(),
            Self::Struct { size, .. } => size,
        }
    }

    /// The bytes that belong to no lane or member.
    pub fn padding(&self) -> u64 {
        self.size().saturating_sub(match self {
            Self::Numbers { number, lanes } => number.size() * lanes,
            Self::Struct { members, .. } => members.iter().map(|member| member.size).sum(),
        })
    }
}

/// As in `16 bytes (3 x float, 4 bytes of padding)`.
impl fmt::Display for TypeLayout {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut parts: Vec<_> = match self {
            Self::Numbers { number, lanes } => {
                let names = Number::NAMES.iter().filter(|(_, named)| named == number);
                names.map(|(name, _)| format!("{lanes} x {name}")).collect()
            }
            Self::Struct { members, .. } => {
                members.iter().map(|member| format!("{} at {}", member.declaration, member.offset)).collect()
            }
        };
        if self.padding() > 0 {
            parts.push(format!("{} bytes of padding", self.padding()));
        }
        write!(out, "{} bytes ({})", self.size(), parts.join(", "))
    }
}
