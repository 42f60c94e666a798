//! Starts threads. Windows gives them the process's cores and an ordinary priority, whatever the caller has.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::thread::Builder;

use windows_sys::Win32::System::Threading::{
    GetCurrentThread, GetCurrentThreadId, GetThreadDescription, SetThreadGroupAffinity,
};

use super::LocalMemory;

/// This does not wait for the thread, which cannot begin while the caller is in a `DllMain`.
pub fn spawn(builder: Builder, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let thread = builder.spawn(body)?;
    if let Some(group) = super::processor::next_group() {
        // SAFETY: the handle is open. If Windows refuses the group, the thread still works.
        unsafe { SetThreadGroupAffinity(thread.as_raw_handle(), &group, std::ptr::null_mut()) };
    }
    Ok(())
}

/// The calling thread's number, as profilers show it.
pub fn id() -> u32 {
    // SAFETY: the call has no precondition.
    unsafe { GetCurrentThreadId() }
}

/// The calling thread's name, even if the host gave it.
pub fn name() -> String {
    let mut name = LocalMemory::null();
    // SAFETY: after a success, the name is a string.
    unsafe {
        if GetThreadDescription(GetCurrentThread(), &mut name.0) >= 0 { name.text() } else { String::new() }
    }
}
