//! The functions of `shim/ir.cpp` and `shim/codegen.cpp`.

use std::ffi::{c_char, c_uint, c_void};

use inkwell::llvm_sys::prelude::{
    LLVMBasicBlockRef, LLVMContextRef, LLVMDiagnosticInfoRef, LLVMMemoryBufferRef, LLVMModuleRef,
    LLVMTypeRef, LLVMValueRef,
};
use inkwell::llvm_sys::target_machine::LLVMTargetMachineRef;

unsafe extern "C" {
    pub fn cruller_linker_new(destination: LLVMModuleRef) -> *mut c_void;
    pub fn cruller_linker_free(linker: *mut c_void);
    pub fn cruller_linker_add(
        linker: *mut c_void,
        context: LLVMContextRef,
        bitcode: *const u8,
        size: usize,
        only_needed: bool,
    ) -> bool;
    pub fn cruller_generate(
        machine: LLVMTargetMachineRef,
        module: LLVMModuleRef,
        assembly: bool,
        skipped: *const u8,
        size: usize,
    ) -> LLVMMemoryBufferRef;
    pub fn cruller_reported_frame_size(diagnostic: LLVMDiagnosticInfoRef) -> u64;
    pub fn cruller_inline_all(function: LLVMValueRef) -> bool;
    pub fn cruller_return_through_memory(function: LLVMValueRef);
    pub fn cruller_promote_variables(function: LLVMValueRef);
    pub fn cruller_repair_ssa(function: LLVMValueRef);
    pub fn cruller_trip_counts(
        function: LLVMValueRef,
        headers: *const LLVMBasicBlockRef,
        count: usize,
        trips: *mut c_uint,
    );
    pub fn cruller_request_unrolling(latch_branch: LLVMValueRef, times: c_uint);
    pub fn cruller_expand_constant_users(global: LLVMValueRef);
    pub fn cruller_remove_unreachable_blocks(function: LLVMValueRef);
    pub fn cruller_split_block(at: LLVMValueRef) -> LLVMBasicBlockRef;
    pub fn cruller_replace_phi_predecessor(
        block: LLVMBasicBlockRef,
        from: LLVMBasicBlockRef,
        to: LLVMBasicBlockRef,
    );
    pub fn cruller_set_range(call: LLVMValueRef, end: u64);
    pub fn cruller_clear_fast_math_flags(instruction: LLVMValueRef);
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
