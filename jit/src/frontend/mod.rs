//! OpenCL C to unoptimised IR, by Clang in process: no lock, no temporary file and no child.
//!
//! The user's macros are defined after the prelude, whether that is parsed or precompiled. So no `-D`
//! can spoil a PCH, and both ways give the same module. Fast math is only a macro here, as the link
//! makes every choice that changes a value.

mod assert;
mod breaks;
mod builtins;
mod debug_info;
mod files;
mod shim;
#[cfg(test)]
mod tests;

use std::ffi::{CStr, CString};

use cruller_abi::{
    BuildOptions, CompileError, Dependency, DeviceKind, Note, Source, Unit, VersionNumber, Warnings,
};
use cruller_stdlib::{Dialect, PRELUDE_PATH};
use inkwell::context::Context;
use inkwell::module::Module;

pub(crate) use self::assert::ON_FAILURE as ON_FAILED_ASSERTION;
pub(crate) use self::builtins::absent_feature;
pub(crate) use self::debug_info::{debugging_of, is_for_a_debugger};
use self::files::Files;
use self::shim::{ClangJob, ParseLimits, ParseOutcome};
use crate::Client;
use crate::ir::ModuleExt;

/// The limit for the source, and for each file that it includes.
const MAX_SOURCE_BYTES: usize = 64 << 20;
const WITHOUT_HALVES: [&CStr; 2] = [c"-cl-ext=-cl_khr_fp16", c"-Ucl_khr_fp16"];
const LIMITS: ParseLimits = ParseLimits {
    // A quarter of a compiler thread's stack: Clang's later walks over a tree take more than its parse.
    stack_bytes: 64 << 20,
    tokens: 16_000_000,
    token_bytes: 4 << 20,
    expression_tokens: 100_000,
    scopes: 4096,
    struct_members: 100_000,
    designator: 1 << 22,
    seconds: 20,
    log_bytes: 1 << 20,
};

pub(crate) struct Parsed<'c> {
    /// As Clang emits it, with nothing that would stop inlining.
    pub module: Module<'c>,
    pub log: String,
    pub dependencies: Vec<Dependency>,
}

impl Parsed<'_> {
    pub fn into_unit(self) -> Unit {
        Unit { bitcode: self.module.bitcode(), log: self.log, dependencies: self.dependencies }
    }
}

/// A module that no source was read for.
impl<'c> From<Module<'c>> for Parsed<'c> {
    fn from(module: Module<'c>) -> Self {
        Self { module, log: String::new(), dependencies: Vec::new() }
    }
}

/// Must run on a thread with a compiler's stack.
pub(crate) fn parse<'c>(
    context: &'c Context,
    source: &Source,
    client: &dyn Client,
) -> Result<Parsed<'c>, CompileError> {
    let dialect = dialect(source)?;
    if source.text.len() > MAX_SOURCE_BYTES {
        return Err(CompileError::in_source(format_args!(
            "the source is over the limit of {MAX_SOURCE_BYTES} bytes"
        )));
    }
    let mut job = ClangJob {
        dialect,
        arguments: &arguments(dialect, source)?,
        source_name: source.options.source_name(),
        source: &source.text,
        pch: dialect.pch().filter(|_| source.use_pch),
        definitions: &definitions(&source.options),
        limits: LIMITS,
    };
    client.note(Note::UsesPch(job.pch.is_some()));
    let parsed = run_with_either_halves(context, &mut job, source, client).or_else(|error| {
        if !assert::is_missing(&error) {
            return Err(error);
        }
        let definitions = [job.definitions, assert::definition(&source.options).as_bytes()].concat();
        run_with_either_halves(context, &mut ClangJob { definitions: &definitions, ..job }, source, client)
    })?;
    debug_info::mark(&parsed.module, source);
    relax_square_roots(&parsed.module, source.device, &source.options);
    breaks::keep_in_their_loops(&parsed.module);
    Ok(parsed)
}

/// Runs Clang, and runs it again without the prelude's halves if the source seems to define its own.
fn run_with_either_halves<'c>(
    context: &'c Context,
    job: &mut ClangJob,
    source: &Source,
    client: &dyn Client,
) -> Result<Parsed<'c>, CompileError> {
    run(context, job, source, client).or_else(|error| {
        if !may_have_its_own_halves(source, &error) {
            return Err(error);
        }
        let arguments = [job.arguments, &WITHOUT_HALVES.map(CString::from)].concat();
        run(context, &mut ClangJob { arguments: &arguments, pch: None, ..*job }, source, client)
            .or(Err(error))
    })
}

/// A source for devices without halves may define `half4`, `as_half` or `HALF_MAX` itself, which clash with the prelude's.
fn may_have_its_own_halves(source: &Source, error: &CompileError) -> bool {
    matches!(error, CompileError::Invalid(log) if log.contains(PRELUDE_PATH))
        && !String::from_utf8_lossy(&source.text).contains("cl_khr_fp16")
}

pub(crate) fn check_options(device: DeviceKind, options: &BuildOptions) -> Result<(), CompileError> {
    if options.exact_division() && !device.language().exact_division {
        return Err(CompileError::in_source("the device has no correctly rounded division or square root"));
    }
    Ok(())
}

/// Clang marks the divisions that may be inexact, but not the calls of `sqrt`, which may be 3 ulp off. The GPU's native
/// root is within 2.
pub(crate) fn relax_square_roots(module: &Module<'_>, device: DeviceKind, options: &BuildOptions) {
    if device != DeviceKind::Nvidia || options.exact_division() {
        return;
    }
    for root in module.functions().into_iter().filter(|function| function.is_declaration()) {
        let name = root.name();
        if let Some(floats) = name.strip_prefix("_Z4sqrt").filter(|parameter| parameter.ends_with('f')) {
            let native = format!("_Z11native_sqrt{floats}");
            match module.function(&native) {
                Some(declared) => root.as_value().replace_uses(declared.as_value()),
                None => root.as_value().set_name(&native),
            }
        }
    }
}

/// Leaves `job.pch` set only if it was used.
fn run<'c>(
    context: &'c Context,
    job: &mut ClangJob,
    source: &Source,
    client: &dyn Client,
) -> Result<Parsed<'c>, CompileError> {
    let mut files = Files::new(source);
    match shim::parse(context, job, &mut files) {
        // Some of Clang's builtins check their arguments too little.
        (ParseOutcome::Parsed(module), _) if let Err(reason) = module.verify() => {
            Err(CompileError::in_source(format_args!(
                "Clang made invalid code of the source: {}",
                reason.to_string_lossy()
            )))
        }
        (ParseOutcome::Parsed(module), log) => {
            Ok(Parsed { module, log, dependencies: files.into_dependencies() })
        }
        (ParseOutcome::Failed, log) => Err(CompileError::Invalid(files.refusals() + &absences(&log) + &log)),
        (ParseOutcome::PchRefused, reason) => {
            client.note(Note::Remark(format!("Clang refused the PCH, so the header is parsed: {reason}")));
            client.note(Note::UsesPch(false));
            job.pch = None;
            run(context, job, source, client)
        }
    }
}

/// Clang calls a builtin of a feature that we lack an undeclared identifier. This gives the reason.
fn absences(log: &str) -> String {
    let mut undeclared = log.split("undeclared identifier '").skip(1);
    undeclared.find_map(absent_feature).map_or_else(String::new, |reason| format!("error: {reason}\n"))
}

fn dialect(source: &Source) -> Result<Dialect, CompileError> {
    // Clang does not know OpenCL C 3.1, which is 3.0 with extensions that every device has.
    let version = source.options.version().min(VersionNumber::V3_0);
    check_options(source.device, &source.options)?;
    let single_precision_constants = source.options.single_precision_constants();
    Ok(Dialect { language: source.device.language(), version, single_precision_constants })
}

fn arguments(dialect: Dialect, source: &Source) -> Result<Vec<CString>, CompileError> {
    let mut words = vec![
        "-cl-kernel-arg-info",
        "-ferror-limit",
        "20",
        // Errors since Clang 22 and 15, in kernels that other runtimes build.
        "-Wno-error=incompatible-pointer-types",
        "-Wno-error=int-conversion",
    ];
    match source.options.warnings() {
        Warnings::Logged => {}
        Warnings::Ignored => words.push("-w"),
        Warnings::Errors => words.push("-Werror"),
    }
    // Without it, Clang marks each float division as allowed 2.5 ulp.
    if source.options.exact_division() {
        words.push("-cl-fp32-correctly-rounded-divide-sqrt");
    }
    let mut all: Vec<Vec<u8>> = dialect.clang_arguments().into_iter().map(Into::into).collect();
    all.extend(words.into_iter().map(Vec::from));
    all.extend(debug_info::arguments(source).into_iter().map(Vec::from));
    for folder in include_folders(source) {
        all.extend([b"-I".to_vec(), folder.to_vec()]);
    }
    let all = all.into_iter().map(CString::new);
    all.collect::<Result<_, _>>()
        .map_err(|_| CompileError::in_source("an include path or the source's name holds a NUL"))
}

/// In the order of the search: the embedded headers, each `-I`, the source's own folder, and the working folder.
fn include_folders<'a>(source: &'a Source<'_>) -> Vec<&'a [u8]> {
    let mut folders = Vec::new();
    if !source.headers.is_empty() {
        folders.push(Source::HEADERS_DIR.as_bytes());
    }
    folders
        .extend(source.options.include_dirs().iter().map(Vec::as_slice).filter(|folder| !folder.is_empty()));
    let name = source.options.source_name();
    if let Some(slash) = name.iter().rposition(|&byte| byte == b'/') {
        folders.push(&name[..slash.max(1)]);
    }
    folders.push(b".");
    folders
}

/// `-D` and `-U` as directives.
fn definitions(options: &BuildOptions) -> Vec<u8> {
    let mut text = Vec::from(b"\n# 1 \"<options>\"\n");
    if options.version() == VersionNumber::V3_1 {
        text.extend(b"#undef __OPENCL_C_VERSION__\n#define __OPENCL_C_VERSION__ CL_VERSION_3_1\n");
    }
    if options.fast_math() {
        text.extend(b"#define __FAST_RELAXED_MATH__ 1\n");
    }
    for each in options.macros() {
        let line = match &each.body {
            Some(body) => [&b"#define "[..], &each.name, b" ", body].concat(),
            None => [&b"#undef "[..], &each.name].concat(),
        };
        // A line break in a value must not start a directive, nor a last backslash swallow the next.
        text.extend(line.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
        text.extend(b" /**/\n");
    }
    text
}
