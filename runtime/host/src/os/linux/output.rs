//! The host's standard streams.

use std::io::{self, Write};

/// The C library's `stdout`.
pub fn c_stdout() -> *mut libc::FILE {
    unsafe extern "C" {
        static mut stdout: *mut libc::FILE;
    }
    // SAFETY: the C library sets it before any of our code runs.
    unsafe { stdout }
}

pub fn write_to_stderr(text: &[u8]) -> io::Result<()> {
    io::stderr().write_all(text)
}
