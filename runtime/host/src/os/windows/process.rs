//! The host's exit, and its unloading of libraries.
//!
//! Windows ends a process by killing all its other threads, wherever they are. Only then does it run each DLL's exit
//! handlers and destructors, so those must wait for no thread and take no lock.

use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
};

/// Why calls fail once the process [has lost its threads](has_lost_threads).
pub const WHY_THREADS_ARE_LOST: &str = "the process is exiting, and Windows has ended its threads";

/// Our threads outlive a `FreeLibrary`, so whichever file holds this code stays loaded.
#[used]
#[unsafe(link_section = ".CRT$XCU")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn stay_loaded() {
        let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
        // SAFETY: with these flags, the name is any address in the module.
        unsafe { GetModuleHandleExW(flags, stay_loaded as *const u16, &mut std::ptr::null_mut()) };
    }
    stay_loaded
};

/// Does nothing, since Windows has no forks.
pub fn watch_for_forks() {}

/// Whether this process was forked from one that had made a context, which none is on Windows.
#[inline]
pub fn is_forked_child() -> bool {
    false
}

/// Whether Cruller's threads are gone, with whatever locks they held. Builds and commands then fail.
#[inline]
pub fn has_lost_threads() -> bool {
    #[link(name = "ntdll", kind = "raw-dylib")]
    unsafe extern "system" {
        safe fn RtlDllShutdownInProgress() -> u8;
    }
    RtlDllShutdownInProgress() != 0
}

/// Runs `handler` when the process exits. By then it may have [lost its threads](has_lost_threads).
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler outlives the process, as our file is never unloaded.
    unsafe { libc::atexit(handler) };
}
