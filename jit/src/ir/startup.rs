//! Runs LLVM's static constructors when it is first needed. `build.rs` has moved them out of the loader's sight.

use std::ffi::c_char;
use std::sync::Once;

use super::shim;

unsafe extern "C" {
    // The linker marks the ends of the section.
    static __start_cruller_constructors: extern "C" fn();
    static __stop_cruller_constructors: extern "C" fn();
}

pub(super) fn start_llvm() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let start = &raw const __start_cruller_constructors;
        let end = &raw const __stop_cruller_constructors;
        let count = (end.addr() - start.addr()) / size_of::<usize>();
        let start = std::ptr::with_exposed_provenance::<extern "C" fn()>(start.expose_provenance());
        // SAFETY: the section holds only pointers to constructors, and none of them has run.
        let constructors = unsafe { std::slice::from_raw_parts(start, count) };
        for constructor in constructors {
            constructor();
        }
        // The peephole pass can recurse without end when it follows a copy through a cycle of phis.
        let is_set = llvm!(shim::cruller_set_switch(c"rewrite-phi-limit".as_ptr(), c"1".as_ptr()));
        assert!(is_set, "LLVM no longer has this switch");
    });
}

/// Has LLVM call `handler` with the reason before it would end the process. The handler must not return.
pub fn on_fatal_error(handler: extern "C" fn(*const c_char)) {
    start_llvm();
    llvm!(inkwell::llvm_sys::error_handling::LLVMInstallFatalErrorHandler(Some(handler)));
}

/// Registers only the parts of the target that generate code. inkwell would also link the assembler and the disassembler.
pub fn register_aarch64() {
    use inkwell::llvm_sys::target as parts;
    llvm!(parts::LLVMInitializeAArch64TargetInfo());
    llvm!(parts::LLVMInitializeAArch64Target());
    llvm!(parts::LLVMInitializeAArch64TargetMC());
    llvm!(parts::LLVMInitializeAArch64AsmPrinter());
}
