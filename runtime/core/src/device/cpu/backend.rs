//! The CPU's ladder, and the form that its code takes in a program binary.

use cruller_abi::cpu::{Candidate, Code, Layout, Target};
use cruller_abi::{CompileError, KernelInfo, Level, Rung};
use cruller_tiers::Tier;

use super::loader::Image;
use super::processor;
use crate::device::Services;
use crate::device::tiered::{Backend, decode, encode};
use crate::settings::CpuLevel;

/// Changes with [`Code`], or with how an entry point is called.
const FINISHED_FORMAT: u8 = 2;
/// What the [`Code`] of format 1 lacks at its end: the layout along x, and no other candidates.
const SINCE_FORMAT_1: [u8; 2] = [0, 0];

/// The fewest work-items that are likely to repay the vectoriser within one launch, for a kernel with a loop and without.
const LARGE_WITH_LOOPS: u64 = 1 << 10;
const LARGE_WITHOUT: u64 = 1 << 23;

pub struct CpuBackend {
    pub target: Target,
    identity: Vec<u8>,
    names_code_for_perf: bool,
    /// Whether there is a compiler to promote what a binary brings.
    is_promoted: bool,
    /// The level at which tier 2 is tried first.
    level: Level,
}

pub struct Loaded {
    pub image: Image,
    /// Without its object file.
    pub layout: Code,
}

impl CpuBackend {
    pub fn new(Services { settings, compiler, .. }: &Services) -> Self {
        let level = match settings.cpu_level {
            CpuLevel::Native => processor::level(),
            CpuLevel::V1 => 1,
            CpuLevel::V2 => 2,
            CpuLevel::V3 => 3,
            CpuLevel::V4 => 4,
        };
        let target = Target {
            level,
            native: settings.cpu_level == CpuLevel::Native,
            lanes: settings.simd_width.lanes(),
            layout: settings.simd_layout.layout(),
        };
        Self {
            is_promoted: compiler.label().is_some(),
            names_code_for_perf: settings.perf_map,
            ..Self::for_target(target, settings.cpu_opt_level.level())
        }
    }

    fn for_target(target: Target, level: Level) -> Self {
        let identity = encode(&("cpu", &target, level, target.native.then(processor::fingerprint)));
        Self { target, identity, level, names_code_for_perf: false, is_promoted: false }
    }

    /// Makes code that runs on every processor of this one's level.
    pub fn portable(&self) -> Self {
        Self::for_target(Target { native: false, ..self.target.clone() }, self.level)
    }

    /// See [`Device::targets`](crate::device::Device::targets).
    pub fn targets(&self) -> Vec<String> {
        use std::env::consts::{ARCH, OS};
        (1..=self.target.level).rev().map(|level| format!("{ARCH}-{OS}/x86-64-v{level}")).collect()
    }

    pub fn write_finished(&self, code: &Code) -> Vec<u8> {
        [vec![FINISHED_FORMAT, self.target.level], encode(code)].concat()
    }
}

fn check_level(level: u8) -> Result<(), CompileError> {
    match processor::level() {
        host if host < level => Err(CompileError::Invalid(format!(
            "the code needs an x86-64-v{level} processor, and this one is x86-64-v{host}"
        ))),
        _ => Ok(()),
    }
}

impl Backend for CpuBackend {
    type Artifact = Code;
    type Code = Loaded;
    type Candidate = Candidate;

    fn identity(&self) -> &[u8] {
        &self.identity
    }

    fn load(&self, kernel: &KernelInfo, tier: Tier, mut layout: Code) -> Result<Loaded, CompileError> {
        check_level(self.target.level)?;
        let (object, name) =
            (std::mem::take(&mut layout.object), format!("{} (tier {})", kernel.name, tier as u8));
        let image = Image::load(&object, &name, self.names_code_for_perf).map_err(CompileError::Passing)?;
        Ok(Loaded { image, layout })
    }

    fn read_finished(&self, finished: &[u8]) -> Result<Code, CompileError> {
        let &[format @ 1..=FINISHED_FORMAT, level, ref code @ ..] = finished else {
            return Err(CompileError::Invalid("the binary's CPU code is from a later release".into()));
        };
        check_level(level)?;
        if level > self.target.level {
            let reason =
                format!("the code needs x86-64-v{level}, and OCL_CPU_LEVEL is x86-64-v{}", self.target.level);
            return Err(CompileError::Invalid(reason));
        }
        // A promotion must give the bits that this code gives.
        let semantics = |level| Rung::Cpu(Target { level, ..self.target.clone() }, None).semantics();
        if self.is_promoted && semantics(level) != semantics(self.target.level) {
            let reason =
                format!("code for x86-64-v{level} rounds multiply-adds in another way than this device");
            return Err(CompileError::Invalid(reason));
        }
        if format == 1 { decode(&[code, &SINCE_FORMAT_1].concat()) } else { decode(code) }
    }

    fn ladder(&self, top: Level) -> Vec<Rung> {
        let mut ladder = Rung::cpu_ladder(&self.target, top);
        ladder.retain(|rung| self.level == Level::O2 || !matches!(rung, Rung::Cpu(_, Some(Level::O2))));
        ladder
    }

    fn head_start(&self, kernel: &KernelInfo, work_items: u64) -> Option<Rung> {
        let large = if kernel.most_operations.is_none() { LARGE_WITH_LOOPS } else { LARGE_WITHOUT };
        let may_gain = !kernel.may_wait && work_items >= large;
        may_gain.then(|| Rung::Cpu(self.target.clone(), Some(Level::O1)))
    }

    fn other_candidates(&self, code: &Code) -> (Vec<Candidate>, Option<Candidate>) {
        let single = Candidate { layout: Layout::Single, lanes: None };
        let is_free = self.target.layout.is_none() && self.target.lanes.is_none();
        (code.others.clone(), (is_free && code.lanes > 1 && !code.others.contains(&single)).then_some(single))
    }

    fn rung_for(&self, &Candidate { layout, lanes }: &Candidate) -> Option<Rung> {
        Some(Rung::Cpu(Target { layout: Some(layout), lanes, ..self.target.clone() }, Some(self.level)))
    }
}
