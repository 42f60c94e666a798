//! The CPU's ladder, and the form that its code takes in a program binary.

use cruller_abi::KernelInfo;
use cruller_abi::cpu::{Code, Target};
use cruller_tiers::Tier;

use super::loader::Image;
use super::processor;
use crate::device::tiered::{Backend, decode, encode};
use crate::settings::{CpuLevel, Settings};

/// Changes with [`Code`], or with how an entry point is called.
const FINISHED_FORMAT: u8 = 1;

pub struct CpuBackend {
    pub target: Target,
    identity: Vec<u8>,
    names_code_for_perf: bool,
}

pub struct Loaded {
    pub image: Image,
    /// Without its object file.
    pub layout: Code,
}

impl CpuBackend {
    pub fn new(settings: &Settings) -> Self {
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
        };
        Self::for_target(target, settings.perf_map)
    }

    fn for_target(target: Target, names_code_for_perf: bool) -> Self {
        let identity = encode(&("cpu", &target, target.native.then(processor::fingerprint)));
        Self { target, identity, names_code_for_perf }
    }

    /// Makes code that runs on every processor of this one's level.
    pub fn portable(&self) -> Self {
        Self::for_target(Target { native: false, ..self.target.clone() }, false)
    }

    pub fn write_finished(&self, code: &Code) -> Vec<u8> {
        [vec![FINISHED_FORMAT, self.target.level], encode(code)].concat()
    }
}

fn check_level(level: u8) -> Result<(), String> {
    match processor::level() {
        host if host < level => {
            Err(format!("the code needs an x86-64-v{level} processor, and this one is x86-64-v{host}"))
        }
        _ => Ok(()),
    }
}

impl Backend for CpuBackend {
    type Artifact = Code;
    type Code = Loaded;
    #[cfg(feature = "compiler")]
    type Rung = cruller_jit::cpu::Rung;

    fn identity(&self) -> &[u8] {
        &self.identity
    }

    fn load(&self, kernel: &KernelInfo, tier: Tier, mut layout: Code) -> Result<Loaded, String> {
        check_level(self.target.level)?;
        let image = Image::load(&std::mem::take(&mut layout.object))?;
        if self.names_code_for_perf {
            image.name_for_perf(&format!("{} (tier {})", kernel.name, tier as u8));
        }
        Ok(Loaded { image, layout })
    }

    fn read_finished(&self, finished: &[u8]) -> Result<Code, String> {
        let &[FINISHED_FORMAT, level, ref code @ ..] = finished else {
            return Err("the binary's CPU code is from a later release".into());
        };
        check_level(level)?;
        // A promotion must give the bits that this code gives.
        #[cfg(feature = "compiler")]
        if cruller_jit::cpu::semantics(&Target { level, ..self.target.clone() }) != self.semantics() {
            return Err(format!(
                "code for x86-64-v{level} rounds multiply-adds in another way than this device"
            ));
        }
        decode(code)
    }

    #[cfg(feature = "compiler")]
    fn semantics(&self) -> cruller_jit::Semantics {
        cruller_jit::cpu::semantics(&self.target)
    }

    #[cfg(feature = "compiler")]
    fn rungs(&self, tier: Tier) -> Vec<Self::Rung> {
        use cruller_jit::Level;
        match tier {
            Tier::One => vec![Self::Rung::Scalar],
            Tier::Two => vec![Self::Rung::Vectorised(Level::O2), Self::Rung::Vectorised(Level::O1)],
        }
    }

    #[cfg(feature = "compiler")]
    fn compile(
        &self,
        untouched: &cruller_jit::Untouched<'_>,
        kernel: &KernelInfo,
        rung: &Self::Rung,
        facts: &cruller_abi::Specialisation,
    ) -> Result<(cruller_abi::Specialisation, Code), String> {
        cruller_jit::cpu::compile(untouched, kernel, &self.target, *rung, facts)
    }
}
