//! The two symbols of gdb's JIT interface, in place of the runtime's weak ones. A library exports only what Rust defines,
//! and gdb must find them also when the library is stripped.

/// gdb's `jit_descriptor`: its version, which is 1, an action, and two pointers to entries.
#[repr(C)]
pub struct Descriptor([u32; 2], [usize; 2]);

#[unsafe(no_mangle)]
pub static mut __jit_debug_descriptor: Descriptor = Descriptor([1, 0], [0; 2]);

/// The debugger breaks here, so it must not share its address with another empty function.
#[unsafe(no_mangle)]
#[unsafe(naked)]
pub extern "C" fn __jit_debug_register_code() {
    std::arch::naked_asm!("ret");
}
