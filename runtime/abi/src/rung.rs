//! The ways to compile a kernel, and each device's ladders of them, best first.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{DeviceKind, cpu, nvidia};

/// How hard a rung optimises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    O1,
    O2,
}

/// The choices of a device that change what a kernel computes. They are made before the tiers part, so both agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Semantics {
    /// Whether `a * b + c` is rounded once.
    pub fuses_multiply_add: bool,
    /// Whether builtins may use the hardware's approximations, where their error bounds allow.
    pub has_special_functions: bool,
    /// Whether the hardware does the linear filter of a 2D image, with weights of its own.
    pub has_texture_unit: bool,
    /// This can change a result, since a function that stays a call starts with fresh private memory each time.
    pub inlining: Inlining,
}

/// The calls that a device needs inlined, however large that makes a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Inlining {
    /// Those that reach a barrier, a trap or a `local` variable.
    Least,
    /// Also those that may wait for another work-item, since lanes can take turns only within one function.
    WhatMayWait,
    All,
}

/// One way to compile a kernel for one target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rung {
    /// Vectorised at that level. `None` is the scalar code that is quickest to compile.
    Cpu(cpu::Target, Option<Level>),
    /// Specialised at that level. `None` is the general code that is quickest to compile.
    Nvidia(nvidia::Target, Option<Level>),
    Gen {
        level: Level,
        simd: u8,
        may_spill: bool,
    },
}

impl Rung {
    /// The levels of the CPU's and NVIDIA's ladders, where tier 1 has a single rung.
    fn levels(top: Level) -> impl Iterator<Item = Option<Level>> {
        let levels: &[_] = if top == Level::O2 { &[Some(Level::O2), Some(Level::O1)] } else { &[None] };
        levels.iter().copied()
    }

    /// Tier 1's ladder has O1 at its `top`, and tier 2's has O2.
    pub fn cpu_ladder(target: &cpu::Target, top: Level) -> Vec<Self> {
        Self::levels(top).map(|level| Self::Cpu(target.clone(), level)).collect()
    }

    pub fn nvidia_ladder(target: nvidia::Target, top: Level) -> Vec<Self> {
        Self::levels(top).map(|level| Self::Nvidia(target, level)).collect()
    }

    /// A `simd` of 8 or 16 rules out the other width, except in the last rung, which is always SIMD8 with spills.
    pub fn gen_ladder(simd: Option<u32>, top: Level) -> Vec<Self> {
        let widths = match simd {
            Some(8) => &[8][..],
            Some(16) => &[16],
            _ => &[16, 8],
        };
        let levels = [Level::O2, Level::O1].into_iter().skip_while(|&level| level != top);
        let in_registers = levels
            .flat_map(|level| widths.iter().map(move |&simd| Self::Gen { level, simd, may_spill: false }));
        in_registers.chain([Self::Gen { level: Level::O1, simd: 8, may_spill: true }]).collect()
    }

    pub fn device(&self) -> DeviceKind {
        match self {
            Self::Cpu(..) => DeviceKind::Cpu,
            Self::Nvidia(..) => DeviceKind::Nvidia,
            Self::Gen { .. } => DeviceKind::Gen,
        }
    }

    /// It is the same for every rung of a device.
    pub fn semantics(&self) -> Semantics {
        match self {
            Self::Cpu(target, _) => Semantics {
                fuses_multiply_add: target.isa.has_fma(),
                has_special_functions: false,
                has_texture_unit: false,
                inlining: Inlining::Least,
            },
            Self::Nvidia(target, _) => Semantics {
                fuses_multiply_add: true,
                has_special_functions: true,
                has_texture_unit: true,
                inlining: if target.capability < 70 { Inlining::WhatMayWait } else { Inlining::Least },
            },
            // Gen's own sine and logarithm are too rough for the builtins that would take them.
            Self::Gen { .. } => Semantics {
                fuses_multiply_add: true,
                has_special_functions: false,
                has_texture_unit: false,
                inlining: Inlining::All,
            },
        }
    }
}

impl fmt::Display for Rung {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu(_, None) => write!(out, "O1 scalar"),
            Self::Cpu(_, Some(level)) => write!(out, "{level:?} vectorised"),
            Self::Nvidia(_, None) => write!(out, "O1 general"),
            Self::Nvidia(_, Some(level)) => write!(out, "{level:?} specialised"),
            Self::Gen { level, simd, may_spill: false } => write!(out, "{level:?} SIMD{simd}"),
            Self::Gen { level, simd, may_spill: true } => write!(out, "{level:?} SIMD{simd} with spills"),
        }
    }
}
