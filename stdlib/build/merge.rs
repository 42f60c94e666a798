//! Joins our builtins with libclc's into one optimised module, in which no builtin calls another.

use std::path::{Path, PathBuf};

use inkwell::OptimizationLevel;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::{Linkage, Module};
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{CodeModel, InitializationConfig, RelocMode, Target, TargetMachine, TargetTriple};
use inkwell::values::FunctionValue;

use crate::{Result, libclc};

/// Nothing here unrolls or vectorises: that would only make more IR for tier 1 to compile.
const TIDY: &str = "function(lower-expect,sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg)";

/// The intrinsics that give the same bits on every device, and that none turns into a call to libm.
const PORTABLE_INTRINSICS: [&str; 34] = [
    "abs",
    "assume",
    "bitreverse",
    "bswap",
    "ceil",
    "copysign",
    "ctlz",
    "ctpop",
    "cttz",
    "experimental.noalias.scope.decl",
    "fabs",
    "floor",
    "fma",
    "fmuladd",
    "fshl",
    "fshr",
    "is.fpclass",
    "lifetime",
    "memcpy",
    "memset",
    "rint",
    "sadd",
    "smax",
    "smin",
    "sqrt",
    "ssub",
    "trunc",
    "uadd",
    "umax",
    "umin",
    "umul",
    "usub",
    "scmp",
    "ucmp",
];

/// Runs passes. LLVM's C API wants a target for that, though ours ask it little.
pub struct Optimiser(TargetMachine);

impl Optimiser {
    pub fn new() -> Result<Self> {
        Target::initialize_nvptx(&InitializationConfig::default());
        let triple = TargetTriple::create("nvptx64--");
        let target = Target::from_triple(&triple).map_err(|error| error.to_string())?;
        let level = OptimizationLevel::Default;
        let machine =
            target.create_target_machine(&triple, "", "", level, RelocMode::Default, CodeModel::Default);
        Ok(Self(machine.ok_or("LLVM has no NVPTX target")?))
    }

    pub fn run(&self, module: &Module<'_>, passes: &str) -> Result {
        Ok(module
            .run_passes(passes, &self.0, PassBuilderOptions::create())
            .map_err(|error| error.to_string())?)
    }
}

pub fn merge<'c>(context: &'c Context, ours: &[PathBuf], libclc_path: &Path) -> Result<Module<'c>> {
    let load = |path: &Path| {
        Module::parse_bitcode_from_path(path, context).map_err(|error| format!("{}: {error}", path.display()))
    };
    let optimiser = Optimiser::new()?;
    let library = load(libclc_path)?;
    libclc::harden(&library)?;
    // Each link walks all that it links into, so ours are joined first.
    let joined = context.create_module("builtins");
    for path in ours {
        joined.link_in_module(load(path)?).map_err(|error| error.to_string())?;
    }
    optimiser.run(&joined, TIDY)?;
    libclc::make_overridable(&library, &joined)?;
    library.link_in_module(joined).map_err(|error| error.to_string())?;
    let library = without_metadata(context, &library)?;
    replace_min_and_max(&library)?;

    let always_inline = context.create_enum_attribute(Attribute::get_named_enum_kind_id("alwaysinline"), 0);
    for function in library.get_functions().filter(|function| !is_intrinsic(*function)) {
        // String attributes name the target and its tuning, which are each back end's to choose.
        for attribute in
            function.attributes(AttributeLoc::Function).into_iter().filter(|each| each.is_string())
        {
            function
                .remove_string_attribute(AttributeLoc::Function, attribute.get_string_kind_id().to_str()?);
        }
        if function.count_basic_blocks() > 0 {
            function
                .remove_enum_attribute(AttributeLoc::Function, Attribute::get_named_enum_kind_id("noinline"));
            function.add_attribute(AttributeLoc::Function, always_inline);
        }
    }
    for function in builtins(&library) {
        function.set_linkage(if libclc::is_replaced(&name(function)) {
            Linkage::Internal
        } else {
            Linkage::External
        });
    }
    for table in library.get_globals().filter(|global| !global.is_declaration()) {
        table.set_linkage(Linkage::Internal);
    }
    optimiser.run(&library, &format!("always-inline,globaldce,{TIDY},globaldce"))?;
    library.verify().map_err(|error| error.to_string())?;
    check_portable(&library)?;
    Ok(library)
}

/// Drops named metadata, which every small module would repeat. It also drops libclc's `!tbaa`, since kernels pun types,
/// and its `!fpmath`, since all devices must agree.
/// LLVM's C API cannot erase named metadata, so this goes through the text.
fn without_metadata<'c>(context: &'c Context, library: &Module<'c>) -> Result<Module<'c>> {
    let mut text = String::new();
    for line in library.to_string().lines() {
        if !line.strip_prefix('!').is_some_and(|rest| rest.starts_with(char::is_alphabetic)) {
            let noted = line.split_once(", !tbaa").or(line.split_once(", !fpmath"));
            text.extend([noted.map_or(line, |(instruction, _)| instruction), "\n"]);
        }
    }
    text.push('\0');
    let buffer = MemoryBuffer::create_from_memory_range_copy(text.as_bytes(), "builtins");
    Ok(context.create_module_from_ir(buffer).map_err(|error| error.to_string())?)
}

/// The functions that a module offers to kernels.
pub fn builtins<'c>(module: &Module<'c>) -> impl Iterator<Item = FunctionValue<'c>> + use<'c> {
    module
        .get_functions()
        .filter(|function| function.count_basic_blocks() > 0 && function.get_linkage() != Linkage::Internal)
}

pub fn name(function: FunctionValue<'_>) -> String {
    function.get_name().to_string_lossy().into_owned()
}

fn is_intrinsic(function: FunctionValue<'_>) -> bool {
    function.get_intrinsic_id() != 0
}

/// Points libclc's uses of LLVM's minimum and maximum at our `fmin` and `fmax`, which every back end
/// compiles alike.
fn replace_min_and_max(library: &Module<'_>) -> Result {
    let all: Vec<_> = builtins(library).map(|function| (name(function), function)).collect();
    for intrinsic in library.get_functions() {
        let prefix = match name(intrinsic).split('.').nth(1) {
            Some("minimumnum" | "minnum") => "_Z4fmin",
            Some("maximumnum" | "maxnum") => "_Z4fmax",
            _ => continue,
        };
        let fits = |(name, function): &&(String, FunctionValue<'_>)| {
            name.starts_with(prefix) && function.get_type() == intrinsic.get_type()
        };
        intrinsic.replace_all_uses_with(all.iter().find(fits).ok_or(format!("no match for {prefix}"))?.1);
    }
    Ok(())
}

fn check_portable(library: &Module<'_>) -> Result {
    let allowed = |name: &str| match name.strip_prefix("llvm.") {
        Some(rest) => PORTABLE_INTRINSICS.iter().any(|known| {
            rest.strip_prefix(known).is_some_and(|types| types.is_empty() || types.starts_with('.'))
        }),
        None => name.starts_with("__cruller_"),
    };
    let declared = library.get_functions().filter(|function| function.count_basic_blocks() == 0);
    let refused: Vec<_> = declared.map(name).filter(|name| !allowed(name)).collect();
    if refused.is_empty() {
        return Ok(());
    }
    Err(format!("the builtins call what a back end may lack: {}", refused.join(" ")).into())
}
