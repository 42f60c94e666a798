//! The systems and instruction sets that CPU code is made for. Program binaries store their names.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Layout;

/// The machine that code is made for, and the user's choices of how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub system: System,
    /// One of [`System::isas`].
    pub isa: Isa,
    /// Whether to use and tune for everything that the host's x86-64 processor has, beyond `isa`.
    pub native: bool,
    /// Overrides the choice of how many work-items run side by side.
    pub lanes: Option<u32>,
    /// Overrides the choice of which work-items run side by side.
    pub layout: Option<Layout>,
}

impl Target {
    /// For every processor that has `isa`, with each choice left to the compiler.
    pub const fn new(system: System, isa: Isa) -> Self {
        Self { system, isa, native: false, lanes: None, layout: None }
    }
}

/// Such as `x86_64-linux/x86-64-v3`.
impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.system, self.isa)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    X86_64,
    Aarch64,
}

/// An architecture with an operating system. Code for any of them is an ELF object, which our own loader maps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum System {
    X86_64Linux,
    X86_64Windows,
    Aarch64Linux,
}

impl System {
    pub const ALL: [Self; 3] = [Self::X86_64Linux, Self::X86_64Windows, Self::Aarch64Linux];

    /// The one that this code runs on.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") {
        Self::Aarch64Linux
    } else if cfg!(windows) {
        Self::X86_64Windows
    } else {
        Self::X86_64Linux
    };

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|system| system.to_string() == name)
    }

    pub const fn architecture(self) -> Architecture {
        match self {
            Self::X86_64Linux | Self::X86_64Windows => Architecture::X86_64,
            Self::Aarch64Linux => Architecture::Aarch64,
        }
    }

    /// Its processors' levels. Each has all that those before it have.
    pub fn isas(self) -> &'static [Isa] {
        match self.architecture() {
            Architecture::X86_64 => &[Isa::Sse2, Isa::Sse4, Isa::Avx2, Isa::Avx512],
            Architecture::Aarch64 => &[Isa::Armv8, Isa::Armv8_2],
        }
    }
}

/// The architecture and the operating system, as Rust's target names spell them.
impl fmt::Display for System {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::X86_64Linux => "x86_64-linux",
            Self::X86_64Windows => "x86_64-windows",
            Self::Aarch64Linux => "aarch64-linux",
        })
    }
}

/// An instruction set. Comparing two means something only within one architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Isa {
    Sse2,
    /// Up to SSE4.2.
    Sse4,
    /// With FMA and F16C.
    Avx2,
    Avx512,
    /// With NEON.
    Armv8,
    /// With its optional dot products and arithmetic on halves.
    Armv8_2,
}

impl Isa {
    pub fn vector_bytes(self) -> u32 {
        match self {
            Self::Sse2 | Self::Sse4 | Self::Armv8 | Self::Armv8_2 => 16,
            Self::Avx2 => 32,
            Self::Avx512 => 64,
        }
    }

    pub fn vector_registers(self) -> u32 {
        match self {
            Self::Sse2 | Self::Sse4 | Self::Avx2 => 16,
            Self::Avx512 | Self::Armv8 | Self::Armv8_2 => 32,
        }
    }

    pub fn has_fma(self) -> bool {
        !matches!(self, Self::Sse2 | Self::Sse4)
    }

    pub fn has_neon(self) -> bool {
        matches!(self, Self::Armv8 | Self::Armv8_2)
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Sse2 => "x86-64-v1",
            Self::Sse4 => "x86-64-v2",
            Self::Avx2 => "x86-64-v3",
            Self::Avx512 => "x86-64-v4",
            Self::Armv8 => "armv8-a",
            Self::Armv8_2 => "armv8.2-a",
        })
    }
}
