//! The CPU's ladder, and the form that its code takes in a program binary.

use cruller_abi::cpu::{Architecture, Candidate, Code, Isa, Layout, System, Target};
use cruller_abi::{CompileError, KernelInfo, Level, Rung};
use cruller_tiers::Tier;

use super::loader::LoadedObject;
use super::processor;
use crate::device::Services;
use crate::device::tiered::{Backend, decode, encode};
use crate::settings::{CpuSystem, Settings};

/// Changes with [`Code`], or with how an entry point is called.
const FINISHED_FORMAT: u8 = 3;
/// What the [`Code`] of format 1 lacks at its end: the layout along x, and no other candidates.
const SINCE_FORMAT_1: [u8; 2] = [0, 0];

/// The fewest work-items that are likely to repay the vectoriser within one launch, for a kernel with a loop and
/// without.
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

pub struct LoadedCode {
    pub object: LoadedObject,
    /// All that the compiler gave, apart from the object file.
    pub info: Code,
}

impl CpuBackend {
    pub fn new(Services { settings, compiler, .. }: &Services) -> Self {
        Self {
            is_promoted: compiler.label().is_some(),
            names_code_for_perf: settings.perf_map,
            ..Self::for_target(target_of(settings), settings.cpu_opt_level.level())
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

    /// See [`DeviceImpl::targets`](crate::device::DeviceImpl::targets).
    pub fn targets(&self) -> Vec<String> {
        let Target { system, isa, .. } = self.target;
        let runnable = system.isas().iter().rev().filter(|&&other| other <= isa);
        runnable.map(|&isa| Target::new(system, isa).to_string()).collect()
    }

    pub fn write_finished(&self, code: &Code) -> Vec<u8> {
        encode(&(FINISHED_FORMAT, self.target.system, self.target.isa, code))
    }
}

fn host_isa() -> Isa {
    System::HOST.isas()[usize::from(processor::level()) - 1]
}

fn target_of(settings: &Settings) -> Target {
    let system = settings.cpu_system.system();
    // Whoever names the system makes a binary, perhaps for a better processor. For anyone else the level is a limit.
    let may_exceed_host = settings.cpu_system != CpuSystem::Native;
    let is_usable = |isa: &Isa| system.isas().contains(isa) && (may_exceed_host || *isa <= host_isa());
    let named = settings.cpu_level.isa().filter(is_usable);
    let is_own = system == System::HOST;
    Target {
        system,
        isa: named.unwrap_or(if is_own { host_isa() } else { system.isas()[0] }),
        // Arm's cores are often of several kinds in one machine, so there is no one processor to tune for.
        native: named.is_none() && is_own && system.architecture() == Architecture::X86_64,
        lanes: settings.simd_width.lanes(),
        layout: settings.simd_layout.layout(),
    }
}

fn check_runs_here(system: System, isa: Isa) -> Result<(), CompileError> {
    let reason = if system != System::HOST {
        format!("the code is for {system}, and this machine is {}", System::HOST)
    } else if isa > host_isa() {
        format!("the code needs an {isa} processor, and this one is {}", host_isa())
    } else {
        return Ok(());
    };
    Err(CompileError::Invalid(reason))
}

/// What a program binary holds for one kernel, with the machine that it is for.
fn decode_finished(finished: &[u8]) -> Result<(System, Isa, Code), CompileError> {
    match *finished {
        [FINISHED_FORMAT, ref rest @ ..] => decode(rest),
        // Release 0.1.0 knew one system, and numbered its levels.
        [1, level @ 1..=4, ref code @ ..] => {
            let system = System::X86_64Linux;
            Ok((system, system.isas()[usize::from(level) - 1], decode(&[code, &SINCE_FORMAT_1].concat())?))
        }
        _ => Err(CompileError::Invalid("the binary's CPU code is from another release".into())),
    }
}

impl Backend for CpuBackend {
    type Artifact = Code;
    type Code = LoadedCode;
    type Candidate = Candidate;

    fn identity(&self) -> &[u8] {
        &self.identity
    }

    fn load(&self, kernel: &KernelInfo, tier: Tier, mut info: Code) -> Result<LoadedCode, CompileError> {
        check_runs_here(self.target.system, self.target.isa)?;
        let file = std::mem::take(&mut info.object);
        let name = format!("{} (tier {})", kernel.name, tier as u8);
        let object =
            LoadedObject::load(&file, &name, self.names_code_for_perf).map_err(CompileError::Transient)?;
        Ok(LoadedCode { object, info })
    }

    fn read_finished(&self, finished: &[u8]) -> Result<Code, CompileError> {
        let (system, isa, code) = decode_finished(finished)?;
        check_runs_here(system, isa)?;
        let refuse = |reason| Err(CompileError::Invalid(reason));
        if system != self.target.system {
            return refuse(format!("the code is for {system}, and OCL_CPU_SYSTEM is {}", self.target.system));
        }
        if isa > self.target.isa {
            return refuse(format!("the code needs {isa}, and OCL_CPU_LEVEL is {}", self.target.isa));
        }
        // A promotion must give the bits that this code gives.
        let semantics = |isa| Rung::Cpu(Target { isa, ..self.target.clone() }, None).semantics();
        if self.is_promoted && semantics(isa) != semantics(self.target.isa) {
            return refuse(format!("code for {isa} rounds multiply-adds in another way than this device"));
        }
        Ok(code)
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
        let is_last_resort = is_free && code.lanes > 1 && !code.others.contains(&single);
        (code.others.clone(), is_last_resort.then_some(single))
    }

    fn rung_for(&self, &Candidate { layout, lanes }: &Candidate) -> Option<Rung> {
        Some(Rung::Cpu(Target { layout: Some(layout), lanes, ..self.target.clone() }, Some(self.level)))
    }
}
