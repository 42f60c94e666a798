//! Whole programs: from source or units to checked bitcode, with a description of each kernel.
//!
//! Whatever a user can get wrong is found here, so that the build call reports it. The costly steps wait
//! until a kernel is launched, so a program pays only for the kernels that it uses.

mod calls;
mod describe;
mod printf;
mod returns;
mod types;
mod waits;

use cruller_abi::printf::Table;
use cruller_abi::{BuildError, DeviceKind, Dumps, Executable, Unit};
use cruller_host::output;
use inkwell::module::Module;

use crate::frontend::{self, Source};
use crate::ir::{Linker, ModuleExt, Session};
use crate::threads::{self, Priority};

/// Compiles one source, which may call functions that it does not define.
pub fn compile(source: &Source, dumps: &Dumps) -> Result<Unit, BuildError> {
    in_session(|session| {
        let parsed = frontend::parse(session.context(), source)?;
        dump(&parsed.module, dumps);
        Ok(Unit { bitcode: parsed.module.bitcode(), log: parsed.log, dependencies: parsed.dependencies })
    })
}

/// Compiles one source that is a whole program.
pub fn build(source: &Source, fast_math: bool, dumps: &Dumps) -> Result<Executable, BuildError> {
    in_session(|session| {
        let parsed = frontend::parse(session.context(), source)?;
        dump(&parsed.module, dumps);
        let unit = Unit { bitcode: Vec::new(), log: parsed.log, dependencies: parsed.dependencies };
        finish(&parsed.module, unit, source.device, fast_math)
    })
}

/// Joins units into one, which may still call functions that none of them defines.
pub fn link_library(units: &[&Unit]) -> Result<Unit, BuildError> {
    in_session(|session| {
        Ok(Unit { bitcode: join(session, units)?.bitcode(), log: String::new(), dependencies: Vec::new() })
    })
}

/// Joins units into a whole program.
pub fn link(
    units: &[&Unit],
    device: DeviceKind,
    fast_math: bool,
    dumps: &Dumps,
) -> Result<Executable, BuildError> {
    in_session(|session| {
        let module = join(session, units)?;
        dump(&module, dumps);
        finish(
            &module,
            Unit { bitcode: Vec::new(), log: String::new(), dependencies: Vec::new() },
            device,
            fast_math,
        )
    })
}

/// Makes a whole program again from the bitcode of another release's binary. Release 0.1.0 stored that with
/// `printf` lowered, and `formats` is the table that it stored beside it.
pub fn rebuild(
    bitcode: &[u8],
    formats: &Table,
    device: DeviceKind,
    fast_math: bool,
    dumps: &Dumps,
) -> Result<Executable, BuildError> {
    in_session(|session| {
        let _span = tracing::debug_span!("rebuild").entered();
        let module = session.parse(bitcode).map_err(BuildError::new)?;
        printf::restore(&module, formats).map_err(BuildError::new)?;
        dump(&module, dumps);
        finish(
            &module,
            Unit { bitcode: Vec::new(), log: String::new(), dependencies: Vec::new() },
            device,
            fast_math,
        )
    })
}

fn in_session<T: Send>(work: impl FnOnce(&Session) -> Result<T, BuildError> + Send) -> Result<T, BuildError> {
    threads::run(Priority::Normal, || work(&Session::new())).map_err(BuildError::new)?
}

fn dump(module: &Module<'_>, dumps: &Dumps) {
    if dumps.llvm_before_link {
        output::print(format_args!("{}", module.to_string()));
    }
}

fn join<'c>(session: &'c Session, units: &[&Unit]) -> Result<Module<'c>, BuildError> {
    let _span = tracing::debug_span!("link_units", units = units.len()).entered();
    let module = session.context().create_module("program");
    let linker = Linker::new(session, &module);
    units.iter().try_for_each(|unit| linker.add_all(&unit.bitcode)).map_err(BuildError::new)?;
    drop(linker);
    Ok(module)
}

fn finish(
    module: &Module<'_>,
    unit: Unit,
    device: DeviceKind,
    fast_math: bool,
) -> Result<Executable, BuildError> {
    let _span = tracing::debug_span!("check").entered();
    let mut calls = calls::CallGraph::new(device);
    let defined =
        module.functions().into_iter().filter(|function| function.is_kernel() && !function.is_declaration());
    let needs = defined
        .map(|kernel| Ok((kernel, calls.needs_of_kernel(kernel)?)))
        .collect::<Result<Vec<_>, String>>();
    let needs =
        needs.map_err(|reason| BuildError { log: unit.log.clone() + &BuildError::new(reason).log })?;
    returns::keep_every_byte(module);
    // A kernel is later pulled out by name, which a `static` one would not answer to.
    needs.iter().for_each(|(kernel, _)| kernel.as_value().set_exported(true));
    // Other releases build on this bitcode, so it is taken before anything of this one's is put in.
    let unit = Unit { bitcode: module.bitcode(), ..unit };
    let mut waits = waits::Waits::default();
    let may_wait: Vec<_> = needs.iter().map(|(kernel, _)| waits.may_wait(*kernel)).collect();

    let printf = printf::lower(module);
    let lowered = (!printf.calls.is_empty()).then(|| module.bitcode());
    let kernels = needs.iter().zip(may_wait);
    let kernels =
        kernels.map(|((kernel, needs), may_wait)| describe::kernel(*kernel, needs, &printf, may_wait));
    Ok(Executable { unit, lowered, kernels: kernels.collect(), fast_math })
}
