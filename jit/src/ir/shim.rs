//! The functions of `shim/` that work on IR.

use std::ffi::{c_char, c_uint, c_void};

use inkwell::llvm_sys::error::LLVMErrorRef;
use inkwell::llvm_sys::prelude::{
    LLVMBasicBlockRef, LLVMContextRef, LLVMDiagnosticInfoRef, LLVMMemoryBufferRef, LLVMModuleRef,
    LLVMTypeRef, LLVMValueRef,
};
use inkwell::llvm_sys::target_machine::LLVMTargetMachineRef;

use super::value::borrowed;

/// Says whether the pass of this name should run.
pub type Runs<'a> = &'a dyn Fn(&str) -> bool;

/// A [`Runs`] that C++ can call.
#[repr(C)]
pub struct PassFilter<'a> {
    closure: &'a Runs<'a>,
    call: extern "C" fn(&Runs<'_>, *const c_char, usize) -> bool,
}

impl<'a> PassFilter<'a> {
    pub fn new(closure: &'a Runs<'a>) -> Self {
        extern "C" fn call(runs: &Runs<'_>, name: *const c_char, size: usize) -> bool {
            // SAFETY: the shim passes a pass's name, which outlives this call.
            runs(&String::from_utf8_lossy(unsafe { borrowed(name, size) }))
        }
        Self { closure, call }
    }
}

#[expect(improper_ctypes, reason = "C++ only hands a filter's closure back")]
unsafe extern "C" {
    pub fn cruller_optimise(
        module: LLVMModuleRef,
        pipeline: *const u8,
        size: usize,
        machine: LLVMTargetMachineRef,
        filter: PassFilter<'_>,
    ) -> LLVMErrorRef;
    pub fn cruller_linker_new(destination: LLVMModuleRef) -> *mut c_void;
    pub fn cruller_linker_free(linker: *mut c_void);
    pub fn cruller_linker_add(
        linker: *mut c_void,
        context: LLVMContextRef,
        bitcode: *const u8,
        size: usize,
        only_needed: bool,
    ) -> bool;
    pub fn cruller_generator_new(
        machine: LLVMTargetMachineRef,
        assembly: bool,
        filter: PassFilter<'_>,
    ) -> *mut c_void;
    pub fn cruller_generator_run(generator: *mut c_void, module: LLVMModuleRef) -> LLVMMemoryBufferRef;
    pub fn cruller_generator_free(generator: *mut c_void);
    pub fn cruller_set_switch(name: *const c_char, value: *const c_char) -> bool;
    pub fn cruller_reported_frame_size(diagnostic: LLVMDiagnosticInfoRef) -> u64;
    pub fn cruller_inline_calls(function: LLVMValueRef) -> bool;
    pub fn cruller_add_parameters(
        function: LLVMValueRef,
        added: *const LLVMTypeRef,
        count: usize,
    ) -> LLVMValueRef;
    pub fn cruller_return_through_memory(function: LLVMValueRef);
    pub fn cruller_promote_variables(function: LLVMValueRef, start_as_zero: bool);
    pub fn cruller_promote_short_lived(variable: LLVMValueRef);
    pub fn cruller_repair_ssa(function: LLVMValueRef);
    pub fn cruller_trip_counts(
        function: LLVMValueRef,
        headers: *const LLVMBasicBlockRef,
        count: usize,
        trips: *mut c_uint,
    );
    pub fn cruller_request_unrolling(latch_branch: LLVMValueRef, times: c_uint);
    pub fn cruller_expand_constant_users(global: LLVMValueRef);
    pub fn cruller_replace_cast_null(function: LLVMValueRef, from: c_uint, replacement: LLVMValueRef);
    pub fn cruller_remove_unreachable_blocks(function: LLVMValueRef);
    pub fn cruller_split_block(at: LLVMValueRef) -> LLVMBasicBlockRef;
    pub fn cruller_replace_phi_predecessor(
        block: LLVMBasicBlockRef,
        from: LLVMBasicBlockRef,
        to: LLVMBasicBlockRef,
    );
    pub fn cruller_set_range(call: LLVMValueRef, end: u64);
    pub fn cruller_clear_flags(instruction: LLVMValueRef);
    pub fn cruller_fully_defined(constant: LLVMValueRef) -> LLVMValueRef;
    pub fn cruller_known_trailing_zeros(integer: LLVMValueRef, module: LLVMModuleRef) -> c_uint;
    pub fn cruller_signed_ranges(
        function: LLVMValueRef,
        integers: *const LLVMValueRef,
        count: usize,
        ranges: *mut [i64; 2],
    );
    pub fn cruller_expect(branch: LLVMValueRef, taken: bool);
    pub fn cruller_expected(branch: LLVMValueRef, taken: *mut bool) -> bool;
    pub fn cruller_lower_atomic(instruction: LLVMValueRef);
    pub fn cruller_clear_attributes(function: LLVMValueRef);
    pub fn cruller_is_speculatable(instruction: LLVMValueRef) -> bool;
    pub fn cruller_may_write(instruction: LLVMValueRef) -> bool;
    pub fn cruller_may_read(instruction: LLVMValueRef) -> bool;
    pub fn cruller_declare_intrinsic(
        module: LLVMModuleRef,
        name: *const u8,
        size: usize,
        signature: LLVMTypeRef,
    ) -> LLVMValueRef;
    pub fn cruller_intrinsic_name(function: LLVMValueRef, size: *mut usize) -> *const c_char;
}
