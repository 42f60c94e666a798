//! What the user asked us to print.

use crate::os::output::{c_stdout, write_to_stderr};

/// Writes to stderr in one piece, so that threads do not interleave. Unlike `eprint!`, it survives a closed stderr.
pub fn print(text: std::fmt::Arguments) {
    write_to_stderr(text.to_string().as_bytes()).ok();
}

/// Writes through the C library's `stdout`, so that a kernel's text keeps its place among the host's own.
pub fn print_to_stdout(text: &[u8]) {
    // SAFETY: `text` is valid for its length, and the C library locks the stream.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), c_stdout());
        libc::fflush(c_stdout());
    }
}
