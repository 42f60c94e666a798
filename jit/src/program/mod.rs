//! Whole programs: from source, SPIR-V or units to checked bitcode, with a description of each kernel.
//!
//! Whatever a user can get wrong is found here, so that the build call reports it. The costly steps wait
//! until a kernel is launched, so a program pays only for the kernels that it uses.

mod atomics;
mod calls;
mod describe;
mod labels;
mod printf;
mod returns;
mod types;
mod variables;
mod waits;
mod work;
mod writes;

use cruller_abi::spirv::Input;
use cruller_abi::{Bitcode, BuildInput, BuildMode, CompileError, Executable, Source, Unit, VersionNumber};
use inkwell::module::Module;

use crate::frontend::{self, Parsed};
use crate::ir::{Function, Linker, LlvmSession, ModuleExt};
use crate::passes::Observer;

/// Compiles one source, which may call functions that it does not define.
pub fn compile(
    session: &LlvmSession,
    source: &Source<'_>,
    observer: &dyn Observer,
) -> Result<Unit, CompileError> {
    let parsed = parse(session, source, observer)?;
    dump(&parsed.module, observer);
    Ok(parsed.into_unit())
}

/// Like [`compile`], for a SPIR-V module.
pub fn compile_spirv(
    session: &LlvmSession,
    input: &Input<'_>,
    observer: &dyn Observer,
) -> Result<Unit, CompileError> {
    let parsed = translate(session, input, observer)?;
    dump(&parsed.module, observer);
    Ok(parsed.into_unit())
}

/// Joins units into one, which may still call functions that none of them defines.
pub fn link_library(
    session: &LlvmSession,
    units: &[Bitcode<'_>],
    observer: &dyn Observer,
) -> Result<Unit, CompileError> {
    Ok(Parsed::from(observer.phase("link_units", || join(session, units))?).into_unit())
}

pub fn build(
    session: &LlvmSession,
    from: &BuildInput<'_>,
    mode: BuildMode,
    observer: &dyn Observer,
) -> Result<Executable, CompileError> {
    let parsed = match from {
        BuildInput::Source(source) => parse(session, source, observer)?,
        BuildInput::Spirv(input) => translate(session, input, observer)?,
        BuildInput::Units(units, options) => {
            let module = observer.phase("link_units", || join(session, units))?;
            returns::adapt_calls_between_languages(&module);
            flush_denormals_if(&module, options.flushes_denormals());
            module.into()
        }
        BuildInput::Binary(bitcode, formats) => {
            let module = verified(session.parse(bitcode).map_err(CompileError::in_source)?)?;
            printf::restore(&module, formats).map_err(CompileError::in_source)?;
            module.into()
        }
    };
    dump(&parsed.module, observer);
    observer.phase("check", || finish(parsed, mode))
}

fn parse<'c>(
    session: &'c LlvmSession,
    source: &Source<'_>,
    observer: &dyn Observer,
) -> Result<Parsed<'c>, CompileError> {
    let parsed = frontend::parse(session.context(), source, observer)?;
    if source.options.is_checked() {
        labels::attach(&parsed.module);
        if !frontend::is_for_a_debugger(source) {
            parsed.module.strip_debug_info();
        }
    }
    flush_denormals_if(&parsed.module, source.options.flushes_denormals());
    if source.options.version() >= VersionNumber::V2_0 && !source.options.uniform_groups() {
        allow_non_uniform_groups(&parsed.module);
    }
    Ok(parsed)
}

fn translate<'c>(
    session: &'c LlvmSession,
    input: &Input<'_>,
    observer: &dyn Observer,
) -> Result<Parsed<'c>, CompileError> {
    frontend::check_options(input.device, &input.options)?;
    let module = observer.phase("translate", || crate::spirv::translate(session, input))?;
    frontend::relax_square_roots(&module, input.device, &input.options);
    flush_denormals_if(&module, input.options.flushes_denormals());
    if !input.options.uniform_groups() {
        allow_non_uniform_groups(&module);
    }
    Ok(module.into())
}

/// The mark is in the bitcode, so links and program binaries keep it. All that a kernel calls runs in its mode.
fn flush_denormals_if(module: &Module<'_>, is_wanted: bool) {
    kernels_of(module).for_each(|kernel| kernel.flush_denormals_if(is_wanted));
}

fn allow_non_uniform_groups(module: &Module<'_>) {
    kernels_of(module).for_each(|kernel| kernel.add_text_attribute(describe::NON_UNIFORM_GROUPS, ""));
}

fn kernels_of<'c>(module: &Module<'c>) -> impl Iterator<Item = Function<'c>> {
    module.functions().into_iter().filter(|function| function.is_kernel() && !function.is_declaration())
}

fn dump(module: &Module<'_>, observer: &dyn Observer) {
    observer.dump_if(observer.dumps().llvm_before_link, || module.to_string());
}

/// Bitcode from a program binary may be anything.
fn verified(module: Module<'_>) -> Result<Module<'_>, CompileError> {
    let invalid = |reason: &str| CompileError::in_source(format_args!("the bitcode is invalid: {reason}"));
    module.verify().map(|()| module).map_err(|reason| invalid(&reason.to_string_lossy()))
}

fn join<'c>(session: &'c LlvmSession, units: &[Bitcode<'_>]) -> Result<Module<'c>, CompileError> {
    let module = session.context().create_module("program");
    let linker = Linker::new(session, &module);
    units.iter().try_for_each(|unit| linker.add_all(unit)).map_err(CompileError::in_source)?;
    drop(linker);
    verified(module)
}

fn finish(parsed: Parsed<'_>, mode: BuildMode) -> Result<Executable, CompileError> {
    let BuildMode { device, fast_math, is_checked, .. } = mode;
    let Parsed { ref module, log, dependencies } = parsed;
    let mut calls = calls::CallGraph::new(device);
    let mut needs = Vec::new();
    for kernel in kernels_of(module) {
        match calls.needs_of_kernel(kernel) {
            Ok(found) => needs.push((kernel, found)),
            Err(reason) => {
                return Err(CompileError::Invalid(format!("{log}{}", CompileError::in_source(reason))));
            }
        }
    }
    returns::return_through_memory(module);
    // A kernel is later pulled out by name, which a `static` one would not answer to.
    needs.iter().for_each(|(kernel, _)| kernel.as_value().set_exported(true));
    // Other releases build on this bitcode, so it is taken before this release's hooks are put in.
    let unit = Unit { bitcode: module.bitcode(), log, dependencies };
    let mut describer = describe::Describer::default();
    let variables = variables::ProgramVariables::of(module);
    if let Some(initialiser) = variables.add_initialiser(module) {
        // The first graph remembers functions that have been erased since, and the new one may lie where one of them did.
        let mut calls = calls::CallGraph::new(device);
        needs.push((initialiser, calls.needs_of_kernel(initialiser).map_err(CompileError::in_source)?));
    }
    let mut kernels: Vec<_> =
        needs.iter().map(|(kernel, needs)| describer.kernel(*kernel, needs, mode, &variables)).collect();

    let printf = printf::lower(module);
    let has_variables = variables.move_to_a_buffer(module, is_checked);
    let had_labels = !is_checked && labels::remove(module);
    if is_checked {
        let texts = labels::texts(module, &kernels);
        kernels.iter_mut().for_each(|kernel| describe::add_checks(kernel, texts.clone()));
    }
    let lowered = (has_variables || had_labels || !printf.calls.is_empty()).then(|| module.bitcode());
    for (kernel, (_, needs)) in kernels.iter_mut().zip(&needs) {
        if needs.prints {
            kernel.printf = printf.clone();
        }
    }
    Ok(Executable { unit, lowered, kernels, fast_math })
}
