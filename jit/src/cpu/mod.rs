//! The CPU back end.
//!
//! Tier 1 wraps the scalar kernel in loops over a tile's work-items. Tier 2 first rewrites the kernel to
//! run a pack of work-items side by side, and then wraps that in the very same way.

mod distances;
mod machine;
mod tiles;
mod vectorise;

use std::fmt;

use cruller_abi::cpu::{Code, Target, Tiling};
use cruller_abi::{KernelInfo, Specialisation, output};
use tracing::debug_span;

use self::machine::{Effort, Isa, Machine};
use crate::ir::ModuleExt;
use crate::kernel::{
    Level, Semantics, Untouched, expand_block_copies, fold_and_unroll, only_function, size, specialise,
};

/// Tier 1's part of `default<O1>`: what pays for itself within one launch.
const BASELINE: &str = "function(early-cse,simplifycfg,loop-mssa(licm))";

/// Kernels also run on the host's threads, whose stacks we do not choose.
const MAX_STACK_FRAME: u64 = 128 << 10;

const MOST_VECTORISED: size::Bounds = size::Bounds { operations: 200_000, blocks: 8192 };

/// One way to compile a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rung {
    /// One work-item at a time, at O1.
    Scalar,
    Vectorised(Level),
}

impl fmt::Display for Rung {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar => formatter.write_str("O1 scalar"),
            Self::Vectorised(level) => write!(formatter, "{level:?} vectorised"),
        }
    }
}

pub fn semantics(target: &Target) -> Semantics {
    Semantics { fuses_multiply_add: target.level >= 3, has_special_functions: false }
}

/// Compiles a fresh clone, and tells which of `facts` the code relies on.
pub fn compile(
    untouched: &Untouched<'_>,
    info: &KernelInfo,
    target: &Target,
    rung: Rung,
    facts: &Specialisation,
) -> Result<(Specialisation, Code), String> {
    let (module, kernel) = untouched.fresh_clone();
    let (effort, pipeline) = match rung {
        Rung::Scalar => (Effort::Quick, BASELINE),
        Rung::Vectorised(Level::O1) => (Effort::O1, "default<O1>"),
        Rung::Vectorised(Level::O2) => (Effort::O2, "default<O2>"),
    };
    let machine = Machine::get(target, effort)?;
    machine.retarget(&module, kernel);
    let tiling = tiles::tiling(&module, kernel, info);
    let mut facts = facts.clone();
    facts.local_size.take_if(|_| tiling == Tiling::Rows);

    let mut packed = vectorise::Report { lanes: 1, gathers: 0, scatters: 0 };
    if let Rung::Vectorised(level) = rung {
        size::check_optimisable(kernel, MOST_VECTORISED)?;
        untouched.step(debug_span!("specialise"), || {
            facts = specialise(kernel, &facts);
            expand_block_copies(kernel);
            fold_and_unroll(&module, kernel, level, machine.llvm())
        })?;
        let row = match tiling {
            Tiling::Groups => facts.local_size.map(|size| size[0].into()),
            Tiling::Rows => facts.global_size[0],
        };
        let request = vectorise::Request {
            isa: Isa::of(target),
            lanes: target.lanes,
            row,
            items: facts.global_size.into_iter().try_fold(1u64, |items, size| items.checked_mul(size?)),
            small_range: facts.small_range,
        };
        if target.lanes != Some(1) {
            packed = untouched.step(debug_span!("vectorise"), || {
                vectorise::vectorise(&module, kernel, &machine, &request)
            })?;
        }
    }
    let vectorise::Report { lanes, gathers, scatters } = packed;
    let scratch = untouched.step(debug_span!("tile"), || {
        let (entry, scratch) =
            tiles::wrap(&module, kernel, info, &tiles::Shape { tiling, lanes, facts: &facts })?;
        machine.retarget(&module, entry);
        // A fault of ours must be a step down the ladder, not a crash in LLVM.
        if rung != Rung::Scalar {
            module.verify().map_err(|error| format!("internal error: {}", error.to_string_lossy()))?;
        }
        Ok(scratch)
    })?;
    untouched.step(debug_span!("optimise"), || module.optimise(pipeline, machine.llvm()))?;
    distances::spell_out(only_function(&module), target);
    untouched.dump_final(&module);
    if untouched.dumps.asm {
        output::print(format_args!("{}\n", machine.assembly(&module.clone())?));
    }
    let object = untouched.step(debug_span!("codegen"), || machine.object(&module))?;
    let stack = untouched.session.take_frame_size();
    if lanes > 1 && stack > MAX_STACK_FRAME {
        return Err(format!(
            "out of registers: the spills need {stack} bytes of stack, and the limit is {MAX_STACK_FRAME}"
        ));
    }
    tracing::info!(kernel = info.name, %rung, lanes, gathers, scatters, stack, bytes = object.len(), "compiled");
    Ok((
        facts,
        Code { object, tiling, lanes, scratch_fixed: scratch.fixed, scratch_per_pack: scratch.per_pack },
    ))
}
