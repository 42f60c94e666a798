//! Brings a kernel's fault to the host's crash reporter.
//!
//! Windows calls that reporter only after it has unwound the whole stack, and kernels have no unwind tables of its kind.
//! So each mapping of code ends in a table with one entry for all of it, whose handler calls the reporter itself.

use std::ffi::c_void;
use std::mem::offset_of;

use windows_sys::Win32::System::Diagnostics::Debug::{
    CONTEXT, EXCEPTION_CONTINUE_EXECUTION, EXCEPTION_EXECUTE_HANDLER, EXCEPTION_POINTERS, EXCEPTION_RECORD,
    RtlAddFunctionTable, RtlDeleteFunctionTable, UnhandledExceptionFilter,
};
use windows_sys::Win32::System::Kernel::{
    EXCEPTION_DISPOSITION, ExceptionContinueExecution, ExceptionContinueSearch,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, TerminateProcess};

/// Its offsets count from the start of the mapping, and have 32 bits. That is why it must lie beside the code.
#[repr(C)]
struct Trailer {
    /// A `RUNTIME_FUNCTION`: where the code starts and ends, and where its `UNWIND_INFO` is.
    function: [u32; 3],
    /// An `UNWIND_INFO`: its header, and where its handler is.
    unwind_info: [u32; 2],
    jump: [u8; 8],
    handler: [u8; 8],
}

/// Version 1, with `UNW_FLAG_EHANDLER` and no prologue.
const HAS_ONLY_A_HANDLER: u32 = 1 | 1 << 3;
/// `jmp *2(%rip)` and padding, which the handler's address follows.
const JUMP: [u8; 8] = [0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc];

pub fn size_with_table(code_size: usize) -> usize {
    code_size.next_multiple_of(align_of::<Trailer>()) + size_of::<Trailer>()
}

/// Writes the table at the end of a mapping that has [room](size_with_table) for it.
pub fn write_table(mapping: &mut [u8]) {
    let start = mapping.len() - size_of::<Trailer>();
    let place = |field: usize| (start + field) as u32;
    let trailer = Trailer {
        function: [0, start as u32, place(offset_of!(Trailer, unwind_info))],
        unwind_info: [HAS_ONLY_A_HANDLER, place(offset_of!(Trailer, jump))],
        jump: JUMP,
        handler: (report as *const ()).addr().to_le_bytes(),
    };
    // SAFETY: that many bytes are left.
    unsafe { mapping[start..].as_mut_ptr().cast::<Trailer>().write_unaligned(trailer) };
}

/// The address of a table, which Windows knows of until this is dropped.
pub struct FunctionTable(usize);

impl FunctionTable {
    /// # Safety
    /// `mapping` must end in a table, and outlive the result.
    pub unsafe fn add(mapping: &[u8]) -> Self {
        let table = mapping[mapping.len() - size_of::<Trailer>()..].as_ptr();
        // SAFETY: the caller's promise. Should memory be short, the code still runs.
        unsafe { RtlAddFunctionTable(table.cast(), 1, mapping.as_ptr().addr() as u64) };
        Self(table.expose_provenance())
    }
}

impl Drop for FunctionTable {
    fn drop(&mut self) {
        // SAFETY: the table is still mapped.
        unsafe { RtlDeleteFunctionTable(std::ptr::with_exposed_provenance(self.0)) };
    }
}

/// Does what Windows does with an exception that no frame has handled.
unsafe extern "system" fn report(
    record: *mut EXCEPTION_RECORD,
    _frame: *const c_void,
    context: *mut CONTEXT,
    _dispatcher: *const c_void,
) -> EXCEPTION_DISPOSITION {
    // SAFETY: Windows has passed both records.
    unsafe {
        match UnhandledExceptionFilter(&EXCEPTION_POINTERS {
            ExceptionRecord: record,
            ContextRecord: context,
        }) {
            EXCEPTION_CONTINUE_EXECUTION => return ExceptionContinueExecution,
            EXCEPTION_EXECUTE_HANDLER => {
                _ = TerminateProcess(GetCurrentProcess(), (*record).ExceptionCode as u32)
            }
            // A debugger is attached, and gets its second chance.
            _ => {}
        }
    }
    ExceptionContinueSearch
}
