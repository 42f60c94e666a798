//! What the user asked us to print.

use std::io::Write;

/// Writes to stderr in one piece, so that threads do not interleave. Unlike `eprint!`, it survives a closed stderr.
pub fn print(text: std::fmt::Arguments) {
    std::io::stderr().write_all(text.to_string().as_bytes()).ok();
}
