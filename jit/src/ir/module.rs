//! Contexts that keep their errors, modules, and linking.

use std::cell::RefCell;
use std::ffi::{CStr, c_void};

use inkwell::context::Context;
use inkwell::llvm_sys::prelude::LLVMDiagnosticInfoRef;
use inkwell::llvm_sys::{LLVMDiagnosticSeverity, core, error};
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;
use inkwell::targets::{FileType, TargetMachine};

use super::shim::{self, PassFilter, Runs};
use super::{Function, Generator, Type, Value};

/// LLVM's standard pipelines turn its vectorisers on, whatever they are told. Ours has mostly done their work,
/// and the one for loops can take exponential time. The pass that turns a table of pointers into one of offsets knows
/// no address spaces, and makes invalid IR of a table in `constant` memory.
pub const NEVER_OPTIMISED_WITH: [&str; 3] =
    ["LoopVectorizePass", "SLPVectorizerPass", "RelLookupTableConverterPass"];

/// The kinds of metadata that only some kernels have. Bitcode lists every kind that its context has met, so one kernel's
/// would otherwise change the bitcode of the others, by which their code is found in the cache.
const OPTIONAL_METADATA: [&str; 4] =
    ["vec_type_hint", "work_group_size_hint", "reqd_work_group_size", "intel_reqd_sub_group_size"];

/// One compile's LLVM context. Left to itself, LLVM would print an error and exit the process.
pub struct LlvmSession {
    context: Context,
    /// Boxed, as the context holds its address.
    reports: Box<RefCell<Reports>>,
}

#[derive(Default)]
struct Reports {
    errors: Vec<String>,
    frame_size: u64,
}

extern "C" fn keep_report(diagnostic: LLVMDiagnosticInfoRef, reports: *mut c_void) {
    // SAFETY: `LlvmSession::new` registered this cell, which outlives the context.
    let mut reports = unsafe { &*reports.cast::<RefCell<Reports>>() }.borrow_mut();
    reports.frame_size = reports.frame_size.max(llvm!(shim::cruller_reported_frame_size(diagnostic)));
    if llvm!(core::LLVMGetDiagInfoSeverity(diagnostic)) == LLVMDiagnosticSeverity::LLVMDSError {
        let text = llvm!(core::LLVMGetDiagInfoDescription(diagnostic));
        reports.errors.push(llvm!(CStr::from_ptr(text)).to_string_lossy().into_owned());
        llvm!(core::LLVMDisposeMessage(text));
    }
}

impl Default for LlvmSession {
    fn default() -> Self {
        Self::new()
    }
}

impl LlvmSession {
    pub fn new() -> Self {
        super::startup::start_llvm();
        let session = Self { context: Context::create(), reports: Box::default() };
        let reports = std::ptr::from_ref(&*session.reports).cast_mut().cast();
        llvm!(core::LLVMContextSetDiagnosticHandler(session.context.raw(), Some(keep_report), reports));
        llvm!(core::LLVMContextSetDiscardValueNames(session.context.raw(), 1));
        for kind in OPTIONAL_METADATA {
            session.context.get_kind_id(kind);
        }
        session
    }

    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    /// The errors that LLVM has reported since the last check.
    pub(crate) fn check(&self) -> Result<(), String> {
        let errors = std::mem::take(&mut self.reports.borrow_mut().errors);
        if errors.is_empty() { Ok(()) } else { Err(errors.join("; ")) }
    }

    /// The largest stack frame generated since the last call, among functions with `warn-stack-size` 0.
    pub(crate) fn take_frame_size(&self) -> u64 {
        std::mem::take(&mut self.reports.borrow_mut().frame_size)
    }

    pub(crate) fn parse(&self, bitcode: &[u8]) -> Result<Module<'_>, String> {
        let buffer = MemoryBuffer::create_from_memory_range(bitcode, "");
        Module::parse_bitcode_from_buffer(&buffer, &self.context).map_err(|error| error.to_string())
    }
}

/// Links bitcode into one module, reading only the function bodies that it takes.
pub struct Linker<'m> {
    raw: *mut c_void,
    session: &'m LlvmSession,
}

impl<'m> Linker<'m> {
    pub fn new(session: &'m LlvmSession, destination: &'m Module<'_>) -> Self {
        Self { raw: llvm!(shim::cruller_linker_new(destination.as_mut_ptr())), session }
    }

    pub fn add_all(&self, bitcode: &[u8]) -> Result<(), String> {
        self.add(bitcode, false)
    }

    /// Takes what the destination declares, and whatever that needs.
    pub fn add_needed(&self, bitcode: &[u8]) -> Result<(), String> {
        self.add(bitcode, true)
    }

    fn add(&self, bitcode: &[u8], only_needed: bool) -> Result<(), String> {
        let context = self.session.context.raw();
        let linked =
            llvm!(shim::cruller_linker_add(self.raw, context, bitcode.as_ptr(), bitcode.len(), only_needed));
        self.session.check()?;
        if linked { Ok(()) } else { Err("linking failed".into()) }
    }
}

impl Drop for Linker<'_> {
    fn drop(&mut self) {
        llvm!(shim::cruller_linker_free(self.raw));
    }
}

/// Our handles on what an inkwell module holds.
pub trait ModuleExt<'c> {
    fn functions(&self) -> Vec<Function<'c>>;
    /// The functions that have a body.
    fn definitions(&self) -> Vec<Function<'c>> {
        self.functions().into_iter().filter(|function| !function.is_declaration()).collect()
    }
    /// The instructions of every function.
    fn instructions(&self) -> impl Iterator<Item = Value<'c>> {
        self.functions().into_iter().flat_map(Function::instructions)
    }
    fn function(&self, name: &str) -> Option<Function<'c>>;
    fn variables(&self) -> Vec<Value<'c>>;
    /// Declares a global variable.
    fn add_variable(&self, ty: Type<'c>, space: u32, name: &str) -> Value<'c>;
    fn bitcode(&self) -> Vec<u8>;
    /// Runs the passes of the code generator that `runs` lets through.
    fn generate(&self, machine: &TargetMachine, kind: FileType, runs: Runs<'_>) -> Result<Vec<u8>, String>;
    /// Runs a pipeline, written as for `opt -passes`. LLVM's vectorisers stay off, and its standard
    /// pipelines unroll only the loops that ask for it.
    fn optimise(&self, passes: &str, machine: Option<&TargetMachine>) -> Result<(), String> {
        self.optimise_with(passes, machine, &|pass| !NEVER_OPTIMISED_WITH.contains(&pass))
    }
    /// Runs the passes of a pipeline that `runs` lets through.
    fn optimise_with(
        &self,
        passes: &str,
        machine: Option<&TargetMachine>,
        runs: Runs<'_>,
    ) -> Result<(), String>;
}

impl<'c> ModuleExt<'c> for Module<'c> {
    fn functions(&self) -> Vec<Function<'c>> {
        let first = Value::nullable(llvm!(core::LLVMGetFirstFunction(self.as_mut_ptr())));
        std::iter::successors(first, |at| Value::nullable(llvm!(core::LLVMGetNextFunction(at.0))))
            .map(Function)
            .collect()
    }

    fn function(&self, name: &str) -> Option<Function<'c>> {
        Value::nullable(llvm!(core::LLVMGetNamedFunctionWithLength(
            self.as_mut_ptr(),
            name.as_ptr().cast(),
            name.len()
        )))
        .map(Function)
    }

    fn variables(&self) -> Vec<Value<'c>> {
        let first = Value::nullable(llvm!(core::LLVMGetFirstGlobal(self.as_mut_ptr())));
        std::iter::successors(first, |at| Value::nullable(llvm!(core::LLVMGetNextGlobal(at.0)))).collect()
    }

    fn add_variable(&self, ty: Type<'c>, space: u32, name: &str) -> Value<'c> {
        let name = std::ffi::CString::new(name).expect("our names have no NUL");
        Value::new(llvm!(core::LLVMAddGlobalInAddressSpace(self.as_mut_ptr(), ty.0, name.as_ptr(), space)))
    }

    fn bitcode(&self) -> Vec<u8> {
        self.write_bitcode_to_memory().as_slice().to_vec()
    }

    fn generate(&self, machine: &TargetMachine, kind: FileType, runs: Runs<'_>) -> Result<Vec<u8>, String> {
        // SAFETY: the generator ends with this call.
        Ok(unsafe { Generator::new(machine, kind, runs) }?.run(self))
    }

    fn optimise_with(
        &self,
        passes: &str,
        machine: Option<&TargetMachine>,
        runs: Runs<'_>,
    ) -> Result<(), String> {
        let machine = machine.map_or(std::ptr::null_mut(), |machine| machine.as_mut_ptr());
        let failure = llvm!(shim::cruller_optimise(
            self.as_mut_ptr(),
            passes.as_ptr(),
            passes.len(),
            machine,
            PassFilter::new(&runs)
        ));
        if failure.is_null() {
            return Ok(());
        }
        let text = llvm!(error::LLVMGetErrorMessage(failure));
        let message = llvm!(CStr::from_ptr(text)).to_string_lossy().into_owned();
        llvm!(error::LLVMDisposeErrorMessage(text));
        Err(message)
    }
}
