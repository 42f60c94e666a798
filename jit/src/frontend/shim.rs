//! The safe side of `shim/frontend.cpp`. The `repr(C)` types mirror the ones there.

use std::borrow::Cow;
use std::ffi::{CString, OsStr};
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::slice;

use cruller_stdlib::{Dialect, PRELUDE, PRELUDE_PATH};
use inkwell::context::Context;
use inkwell::llvm_sys::prelude::{LLVMContextRef, LLVMModuleRef};
use inkwell::module::Module;

use super::builtins;
use super::files::Files;

/// One run of Clang.
pub(super) struct ClangJob<'a> {
    pub dialect: Dialect,
    /// For `clang -cc1`.
    pub arguments: &'a [CString],
    pub source_name: &'a [u8],
    pub source: &'a [u8],
    pub pch: Option<&'a [u8]>,
    /// Directives that go between the prelude and the source.
    pub definitions: &'a [u8],
    pub limits: ParseLimits,
}

/// What a source may take before it is refused.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct ParseLimits {
    pub stack_bytes: u64,
    /// This counts the tokens that only the preprocessor sees.
    pub tokens: u64,
    pub token_bytes: u64,
    pub expression_tokens: u64,
    /// An `else if` opens two scopes.
    pub scopes: u64,
    /// This counts the members of nested structs, and one element of each array.
    pub struct_members: u64,
    /// The largest number in the `[n] =` of an initialiser.
    pub designator: u64,
    /// Measured in the thread's own processor time.
    pub seconds: u64,
    /// Past this, warnings are dropped.
    pub log_bytes: u64,
}

pub(super) enum ParseOutcome<'c> {
    Parsed(Module<'c>),
    Failed,
    PchRefused,
}

/// Returns the build log too.
pub(super) fn parse<'c>(
    context: &'c Context,
    job: &ClangJob,
    files: &mut Files,
) -> (ParseOutcome<'c>, String) {
    let arguments: Vec<_> = job.arguments.iter().map(|argument| RawBytes::new(argument.as_bytes())).collect();
    let mut host = Host { dialect: job.dialect, files, last_read: Cow::default(), log: String::new() };
    let request = RawRequest {
        arguments: arguments.as_ptr(),
        argument_count: arguments.len(),
        source_name: RawBytes::new(job.source_name),
        source: RawBytes::new(job.source),
        prelude_path: RawBytes::new(PRELUDE_PATH.as_bytes()),
        prelude: RawBytes::new(PRELUDE.bytes()),
        pch: RawBytes::new(job.pch.unwrap_or_default()),
        definitions: RawBytes::new(job.definitions),
        limits: job.limits,
        host: (&raw mut host).cast(),
        read_file,
        is_offered,
        write_log,
    };
    // SAFETY: all that the request points to outlives the call, and a NUL follows each argument and the prelude.
    let raw = unsafe { cruller_parse(context.raw(), &request) };
    let outcome = if !raw.module.is_null() {
        // SAFETY: the shim made this module in `context`, and gave it up.
        ParseOutcome::Parsed(unsafe { Module::new(raw.module) })
    } else if raw.pch_refused {
        ParseOutcome::PchRefused
    } else {
        ParseOutcome::Failed
    };
    (outcome, host.log)
}

struct Host<'h, 'a> {
    dialect: Dialect,
    files: &'h mut Files<'a>,
    /// Kept until the shim has copied it.
    last_read: Cow<'a, [u8]>,
    log: String,
}

extern "C" fn read_file<'f>(host: &'f mut Host, path: RawBytes, file: &mut HostFile<'f>) -> bool {
    let Some((contents, hash)) = host.files.read(Path::new(OsStr::from_bytes(path.get()))) else {
        return false;
    };
    host.last_read = contents;
    // Files with the same bytes are one file to `#pragma once`, so a build depends on contents alone.
    let identity = u64::from_le_bytes(hash.as_bytes().as_chunks().0[0]);
    *file = HostFile { contents: RawBytes::new(&host.last_read), identity };
    true
}

extern "C" fn is_offered(host: &Host, builtin: RawBytes) -> bool {
    str::from_utf8(builtin.get()).is_ok_and(|name| builtins::is_offered(name, host.dialect))
}

extern "C" fn write_log(host: &mut Host, text: RawBytes) {
    host.log = String::from_utf8_lossy(text.get()).into_owned();
}

#[derive(Clone, Copy)]
#[repr(C)]
struct RawBytes<'a> {
    data: *const u8,
    size: usize,
    borrow: PhantomData<&'a [u8]>,
}

impl<'a> RawBytes<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self { data: bytes.as_ptr(), size: bytes.len(), borrow: PhantomData }
    }

    fn get(self) -> &'a [u8] {
        // SAFETY: both sides make a `RawBytes` only from a live slice or `std::string`, so never from null.
        unsafe { slice::from_raw_parts(self.data, self.size) }
    }
}

#[repr(C)]
struct HostFile<'a> {
    contents: RawBytes<'a>,
    identity: u64,
}

#[repr(C)]
struct RawRequest<'a> {
    arguments: *const RawBytes<'a>,
    argument_count: usize,
    source_name: RawBytes<'a>,
    source: RawBytes<'a>,
    prelude_path: RawBytes<'a>,
    prelude: RawBytes<'a>,
    pch: RawBytes<'a>,
    definitions: RawBytes<'a>,
    limits: ParseLimits,
    host: *mut std::ffi::c_void,
    read_file: for<'f> extern "C" fn(&'f mut Host, RawBytes, &mut HostFile<'f>) -> bool,
    is_offered: extern "C" fn(&Host, RawBytes) -> bool,
    write_log: extern "C" fn(&mut Host, RawBytes),
}

#[repr(C)]
struct RawOutcome {
    module: LLVMModuleRef,
    pch_refused: bool,
}

unsafe extern "C" {
    fn cruller_parse(context: LLVMContextRef, request: &RawRequest) -> RawOutcome;
}
