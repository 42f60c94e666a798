//! The NVIDIA back end, which makes PTX. The driver turns that into machine code.
//!
//! The driver's compiler optimises too, and must not undo what the untouched module has settled. It fuses
//! only float operations that have no rounding mode, and LLVM gives each of ours one.

mod constants;
mod entry;
mod hooks;

use std::fmt;
use std::sync::Once;

use cruller_abi::nvidia::Target;
use cruller_abi::{KernelInfo, Specialisation};
use inkwell::OptimizationLevel;
use inkwell::targets::{
    self, CodeModel, FileType, InitializationConfig, RelocMode, TargetMachine, TargetTriple,
};
use tracing::debug_span;

use crate::ir::ModuleExt;
use crate::kernel::{Level, Semantics, Untouched, fold_and_unroll, specialise};

pub const SEMANTICS: Semantics = Semantics { fuses_multiply_add: true, has_special_functions: true };

/// Tier 1's part of `default<O1>`. It leaves loops to the driver.
const BASELINE: &str = "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg),globaldce";

/// One way to compile a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rung {
    General,
    Specialised(Level),
}

impl fmt::Display for Rung {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::General => formatter.write_str("O1 general"),
            Self::Specialised(level) => write!(formatter, "{level:?} specialised"),
        }
    }
}

/// Compiles a fresh clone to PTX, and tells which of `facts` the code relies on.
pub fn compile(
    untouched: &Untouched<'_>,
    info: &KernelInfo,
    target: Target,
    rung: Rung,
    facts: &Specialisation,
) -> Result<(Specialisation, String), String> {
    let (module, kernel) = untouched.fresh_clone();
    let (level, pipeline) = match rung {
        Rung::General => (OptimizationLevel::Less, BASELINE),
        Rung::Specialised(Level::O1) => (OptimizationLevel::Less, "default<O1>"),
        Rung::Specialised(Level::O2) => (OptimizationLevel::Default, "default<O2>"),
    };
    let machine = machine(target, level)?;
    module.set_triple(&machine.get_triple());
    module.set_data_layout(&machine.get_target_data().get_data_layout());
    let facts = untouched.step(debug_span!("specialise"), || {
        let facts = specialise(kernel, facts);
        if rung == Rung::Specialised(Level::O2) {
            fold_and_unroll(&module, kernel, Level::O2, Some(&machine))?;
        }
        Ok(facts)
    })?;
    untouched.step(debug_span!("lower"), || {
        let entry = entry::wrap(&module, kernel, info, &facts)?;
        hooks::lower(entry, &facts);
        constants::move_to_global_memory(&module, entry);
        module.verify().map_err(|error| format!("internal error: {}", error.to_string_lossy()))
    })?;
    untouched.step(debug_span!("optimise"), || module.optimise(pipeline, Some(&machine)))?;
    untouched.dump_final(&module);
    let ptx = untouched.step(debug_span!("codegen"), || module.generate(&machine, FileType::Assembly, ""))?;
    let ptx = String::from_utf8_lossy(&ptx).into_owned();
    if untouched.dumps.asm {
        eprintln!("{ptx}");
    }
    Ok((facts, ptx))
}

fn machine(target: Target, level: OptimizationLevel) -> Result<TargetMachine, String> {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| targets::Target::initialize_nvptx(&InitializationConfig::default()));
    // Nothing that OpenCL C can ask for came later than Volta's memory model.
    let processor = if target.capability >= 70 { "sm_70" } else { "sm_50" };
    let triple = TargetTriple::create("nvptx64-nvidia-cuda");
    let nvptx = targets::Target::from_triple(&triple).map_err(|error| error.to_string())?;
    let machine = nvptx.create_target_machine(
        &triple,
        processor,
        "+ptx70",
        level,
        RelocMode::Default,
        CodeModel::Default,
    );
    machine.ok_or_else(|| format!("LLVM has no code generator for {processor}"))
}
