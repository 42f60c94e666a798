//! LLVM's code generators for x86-64 and AArch64, and the passes that they go without.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::sync::{Mutex, Once, PoisonError};

use cruller_abi::cpu::{Architecture, Isa, System, Target};
use inkwell::OptimizationLevel;
use inkwell::module::Module;
use inkwell::targets::{
    self, CodeModel, FileType, InitializationConfig, RelocMode, TargetMachine, TargetTriple,
};
use rustc_hash::FxHashMap;

use crate::ir::{Builder, Generator, LlvmSession, ModuleExt, register_aarch64};
use crate::kernel::size;
use crate::passes::Observer;

// Each of these lists names passes of the code generator that are skipped, and says why.

/// It is quadratic in a long block, and of no use to a processor that reorders instructions itself.
const TOO_SLOW: &str = "post-RA-sched";
/// It can move the stack probe of a large frame to where the probe's register, r11, is in use.
const MISCOMPILES: &str = "shrink-wrap";
/// It clears a wide register that an instruction reads as undefined, even if the register's low half is in use.
/// Only scalar code gains from it.
const MISCOMPILES_VECTORS: &str = "break-false-deps";
/// A function of more instructions than this is large.
const LARGE_FUNCTION: usize = 2500;
/// They keep constants in registers across the whole loop over work-items. A large kernel has far more
/// constants than registers, and allocating them takes quadratic time.
const NOT_WHEN_LARGE: &str = "consthoist,early-machinelicm,machine-cse,machinelicm";
/// A block of more instructions than this is cut, since the code generator is quadratic in a block's length.
const LONGEST_BLOCK: usize = 2000;
const MANY_BLOCKS: usize = 4000;
/// They take quadratic time, as they compare each of a block's predecessors with every other.
const NOT_WITH_MANY_BLOCKS: &str = "block-placement,branch-folder";
/// Passes of the O1 code generator that take longer than they save in a first launch. Its level 0 is
/// quicker still, but makes code that runs four times as long.
const NOT_WHEN_QUICK: &str = "branch-folder,canon-freeze,codegenprepare,consthoist,detect-dead-lanes,early-ifcvt,\
    early-tailduplication,expand-memcmp,interleaved-access,livedebugvalues,loop-reduce,lrshrink,\
    machine-combiner,machine-cp,machine-cse,machine-latecleanup,machine-scheduler,machine-sink,\
    machinelicm,mergeicmps,objc-arc-contract,partially-inline-libcalls,post-RA-sched,postra-machine-sink,\
    replace-with-veclib,scoped-noalias-aa,shrink-wrap,stack-frame-layout,\
    tailduplication,tbaa,x86-avoid-sfb,x86-cf-opt,x86-cmov-conversion,x86-compress-evex,x86-domain-reassignment,\
    x86-execution-domain-fix,x86-fixup-bw-insts,x86-fixup-inst-tuning,x86-fixup-leas,x86-fixup-setcc,\
    x86-fixup-vector-constants,x86-lvi-load,x86-optimize-leas,x86-partial-reduction";
/// They shrink a frame, which only a large function needs.
const NOT_WHEN_QUICK_AND_SMALL: &str = "stack-coloring,stack-slot-coloring";
/// Passes for what no kernel has: exceptions, collectors, matrix tiles, instrumentation and hardening. They change
/// nothing, but each walks the function with code that is not in the processor's caches.
const NEEDLESS: &str = "callbrprepare,dwarf-eh-prepare,fentry-insert,\
    fixup-statepoint-caller-saved,funclet-layout,gc-analysis,gc-lowering,indirectbr-expand,kcfi,machine-sanmd,\
    patchable-function,post-inline-ee-instrument,pseudo-probe-inserter,remove-loads-into-fake-uses,\
    removeredundantdebugvalues,safe-stack,shadow-stack-gc-lowering,stackmap-liveness,tilepreconfig,\
    x86-lower-amx-intrinsics,x86-lower-amx-type,x86-lower-tile-copy,x86-lvi-ret,x86-return-thunks,x86-seses,x86-slh,\
    x86-tile-config,xray-instrumentation";

/// How long code generation may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    Quick,
    Full,
}

pub struct Machine {
    /// The pipelines of [`Effort::Quick`], keyed by the passes that each skips. They are kept because making one takes a
    /// tenth of the time that it then runs for. This field comes first, so that they are dropped before `llvm`.
    quick_generators: RefCell<FxHashMap<Vec<&'static str>, Generator>>,
    llvm: TargetMachine,
    system: System,
    /// `None` for the host's own processor.
    isa: Option<Isa>,
    effort: Effort,
}

// SAFETY: LLVM's target machine and its passes belong to no context, and keep nothing in a thread's own storage.
unsafe impl Send for Machine {}

/// A machine builds its tables on first use, which costs about as much as a small compile. So it is kept for the next
/// compile, on whichever thread that is.
static IDLE: Mutex<Vec<Machine>> = Mutex::new(Vec::new());

impl Machine {
    /// Gives `work` a machine to itself.
    pub fn lend<T, E: From<String>>(
        target: &Target,
        effort: Effort,
        work: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let idle = || IDLE.lock().unwrap_or_else(PoisonError::into_inner);
        let fits = |machine: &mut Self| {
            (machine.system, machine.isa, machine.effort) == (target.system, isa_of(target), effort)
        };
        let kept = idle().extract_if(.., fits).next();
        let machine = kept.map_or_else(|| Self::new(target, effort), Ok)?;
        // A machine whose work has failed may be in any state, so it is not kept.
        let result = work(&machine)?;
        idle().push(machine);
        Ok(result)
    }

    fn new(target: &Target, effort: Effort) -> Result<Self, String> {
        let triple = register(target.system.architecture());
        let (cpu, features) = isa_of(target).map_or_else(host_processor, processor_with);
        let level = match effort {
            Effort::Quick => OptimizationLevel::Less,
            Effort::Full => OptimizationLevel::Default,
        };
        let back_end = targets::Target::from_triple(&triple).map_err(|error| error.to_string())?;
        let llvm =
            back_end.create_target_machine(&triple, &cpu, &features, level, RelocMode::PIC, CodeModel::Small);
        Ok(Self {
            quick_generators: RefCell::default(),
            llvm: llvm.ok_or_else(|| format!("LLVM has no code generator for {cpu}"))?,
            system: target.system,
            isa: isa_of(target),
            effort,
        })
    }

    /// Has tier 1's machine for this processor build its tables, so that a kernel need not wait for that.
    pub fn warm_up() -> Result<(), String> {
        let own = match System::HOST.architecture() {
            Architecture::X86_64 => Target { native: true, ..Target::new(System::HOST, Isa::Sse2) },
            Architecture::Aarch64 => Target::new(System::HOST, Isa::Armv8_2),
        };
        let session = LlvmSession::new();
        let module = session.context().create_module("empty");
        module.add_function("empty", session.context().void_type().fn_type(&[], false), None);
        let function = module.functions()[0];
        Builder::new(function).at_end(function.append_block()).ret();
        Self::lend(&own, Effort::Quick, |machine| {
            machine.retarget(&module);
            machine.emit(&module, FileType::Object, &|_| false).map(drop)
        })
    }

    pub fn llvm(&self) -> Option<&TargetMachine> {
        Some(&self.llvm)
    }

    /// Whether one instruction gives dot products of bytes, for vectors up to those of `isa`. No level of x86-64 promises that.
    pub fn has_dot_products(&self, isa: Isa) -> bool {
        self.llvm.get_feature_string().to_string_lossy().split(',').any(|feature| match feature {
            "+avx512vnni" | "+dotprod" => true,
            "+avxvnni" => isa != Isa::Avx512,
            _ => false,
        })
    }

    /// The front end's triple lays out every OpenCL C type as both architectures do, so only the labels change.
    pub fn retarget(&self, module: &Module<'_>) {
        module.set_triple(&self.llvm.get_triple());
        module.set_data_layout(&self.llvm.get_target_data().get_data_layout());
        for function in module.definitions() {
            function.set_kernel(false);
            function.add_text_attribute("prefer-vector-width", "512");
            // This makes LLVM report the size of every frame.
            function.add_text_attribute("warn-stack-size", "0");
            // Windows grows a stack only when its guard page is touched, and elsewhere a frame must not step over that.
            function.add_text_attribute("probe-stack", "inline-asm");
            if self.system == System::X86_64Windows {
                // Windows may overwrite what lies below the stack pointer at any time.
                function.add_attribute("noredzone");
            }
        }
    }

    pub fn object(&self, module: &Module<'_>, observer: &dyn Observer) -> Result<Vec<u8>, String> {
        self.emit(module, FileType::Object, &|pass| observer.skips(pass))
    }

    pub fn assembly(&self, module: &Module<'_>, observer: &dyn Observer) -> Result<String, String> {
        Ok(String::from_utf8_lossy(&self.emit(module, FileType::Assembly, &|pass| observer.skips(pass))?)
            .into_owned())
    }

    /// The code generator's passes that `module` goes without. This also cuts the blocks that are too long.
    fn skipped_passes(&self, module: &Module<'_>, skips: &dyn Fn(&str) -> bool) -> Vec<&'static str> {
        let is_large =
            module.definitions().iter().any(|function| function.instructions().nth(LARGE_FUNCTION).is_some());
        let has_vectors = module.instructions().any(|instruction| instruction.ty().lanes().is_some());
        let lists = [
            (true, TOO_SLOW),
            (true, NEEDLESS),
            (!skips("avoid_shrink_wrap"), MISCOMPILES),
            (has_vectors && !skips("avoid_break_false_deps"), MISCOMPILES_VECTORS),
            (self.effort == Effort::Quick, NOT_WHEN_QUICK),
            (self.effort == Effort::Quick && !is_large, NOT_WHEN_QUICK_AND_SMALL),
            (size::most_blocks(module) > MANY_BLOCKS, NOT_WITH_MANY_BLOCKS),
            (is_large, NOT_WHEN_LARGE),
            (size::cut_long_blocks(module, LONGEST_BLOCK), size::JOINS_BLOCKS),
        ];
        lists.iter().filter(|(applies, _)| *applies).flat_map(|(_, list)| list.split(',')).collect()
    }

    fn emit(
        &self,
        module: &Module<'_>,
        kind: FileType,
        skips: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<u8>, String> {
        let skipped = self.skipped_passes(module, skips);
        let runs = |pass: &str| !skipped.contains(&pass) && !skips(pass);
        if self.effort != Effort::Quick || kind != FileType::Object {
            return module.generate(&self.llvm, kind, &runs);
        }
        Ok(match self.quick_generators.borrow_mut().entry(skipped.clone()) {
            Entry::Occupied(kept) => kept.into_mut().run(module),
            Entry::Vacant(place) => {
                // SAFETY: it is kept beside the machine, and dropped first.
                place.insert(unsafe { Generator::new(&self.llvm, kind, &runs) }?).run(module)
            }
        })
    }
}

fn isa_of(target: &Target) -> Option<Isa> {
    (!target.native).then_some(target.isa)
}

/// Makes LLVM's back end ready, and gives its triple. Windows runs ELF objects too, so it has none of its own.
fn register(architecture: Architecture) -> TargetTriple {
    static X86_64: Once = Once::new();
    static AARCH64: Once = Once::new();
    TargetTriple::create(match architecture {
        Architecture::X86_64 => {
            X86_64.call_once(|| targets::Target::initialize_x86(&InitializationConfig::default()));
            "x86_64-unknown-linux-gnu"
        }
        Architecture::Aarch64 => {
            AARCH64.call_once(register_aarch64);
            "aarch64-unknown-linux-gnu"
        }
    })
}

fn host_processor() -> (String, String) {
    (TargetMachine::get_host_cpu_name().to_string(), TargetMachine::get_host_cpu_features().to_string())
}

/// LLVM's names for a processor and its features.
fn processor_with(isa: Isa) -> (String, String) {
    match isa {
        Isa::Sse2 => ("x86-64".into(), String::new()),
        Isa::Sse4 | Isa::Avx2 | Isa::Avx512 => (isa.to_string(), String::new()),
        Isa::Armv8 => ("generic".into(), "+neon,+fix-cortex-a53-835769".into()),
        Isa::Armv8_2 => ("generic".into(), "+neon,+crc,+lse,+rdm,+dotprod,+fullfp16".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::filetests::assert_generator_has;

    #[test]
    fn each_pass_that_is_skipped_by_name_exists() {
        let _llvm = crate::LlvmSession::new();
        let machine = Machine::new(&Target::new(System::X86_64Linux, Isa::Avx512), Effort::Quick).unwrap();
        let lists = [
            TOO_SLOW,
            NEEDLESS,
            MISCOMPILES,
            MISCOMPILES_VECTORS,
            NOT_WHEN_QUICK,
            NOT_WHEN_QUICK_AND_SMALL,
            NOT_WITH_MANY_BLOCKS,
            NOT_WHEN_LARGE,
        ];
        // Each of our own two passes is added only if LLVM still has the one that it runs before.
        assert_generator_has(
            &machine.llvm,
            lists.into_iter().chain([size::JOINS_BLOCKS, "keep-mask-clearing", "mend-bit-selects"]),
        );
    }
}
