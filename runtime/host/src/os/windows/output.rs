//! The host's standard streams.

use std::fs::File;
use std::io::{self, Write};
use std::os::windows::io::AsHandle;

/// The C library's `stdout`. As in the host's own text, a line ends in CR LF unless the host has made it binary.
pub fn c_stdout() -> *mut libc::FILE {
    unsafe extern "C" {
        safe fn __acrt_iob_func(index: u32) -> *mut libc::FILE;
    }
    __acrt_iob_func(1)
}

pub fn write_to_stderr(text: &[u8]) -> io::Result<()> {
    if super::process::has_lost_threads() {
        // One of those threads may have held the stream's lock.
        return File::from(io::stderr().as_handle().try_clone_to_owned()?).write_all(text);
    }
    io::stderr().write_all(text)
}
