//! Windows 10 and later, on x86-64.

pub mod calls;
pub mod clock;
pub mod debugger;
pub mod descriptor;
pub mod executable;
mod faults;
pub mod file;
pub mod memory;
pub mod output;
pub mod permissions;
pub mod process;
pub mod processor;
pub mod stack;
pub mod thread;

use std::io;

/// For the many calls that answer 0 when they have failed.
fn check(has_succeeded: i32) -> io::Result<()> {
    if has_succeeded != 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Memory that Windows has allocated for one of its answers.
struct LocalMemory<T>(*mut T);

impl<T> LocalMemory<T> {
    fn null() -> Self {
        Self(std::ptr::null_mut())
    }
}

impl LocalMemory<u16> {
    /// # Safety
    /// It must hold a string that ends in a NUL.
    unsafe fn text(&self) -> String {
        // SAFETY: the caller's promise.
        String::from_utf16_lossy(unsafe { std::slice::from_raw_parts(self.0, libc::wcslen(self.0)) })
    }
}

impl<T> Drop for LocalMemory<T> {
    fn drop(&mut self) {
        // SAFETY: the memory is ours to free, and null is allowed.
        unsafe { windows_sys::Win32::Foundation::LocalFree(self.0.cast()) };
    }
}
