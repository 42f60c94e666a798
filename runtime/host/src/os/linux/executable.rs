//! Makes linked code executable, where it lies.
//!
//! Some processes may never make memory executable that has been writable, as under systemd's
//! `MemoryDenyWriteExecute`. They may still map a file as code, so there the bytes go through a file in memory.
//! That is the second choice, since it needs a free descriptor and `perf` names only anonymous code.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::OpenOptionsExt;

use memmap2::{Mmap, MmapMut};

const RUNNABLE: i32 = libc::PROT_READ | libc::PROT_EXEC;

/// Writable memory whose first `size` bytes are for code.
pub fn allocate(size: usize) -> io::Result<MmapMut> {
    MmapMut::map_anon(size)
}

/// The same bytes at the same address, no longer writable.
pub fn make_executable(code: MmapMut) -> io::Result<Mmap> {
    let code = code.make_read_only()?;
    // SAFETY: the range is one whole mapping of ours, and it stays readable.
    if unsafe { libc::mprotect(code.as_ptr().cast_mut().cast(), code.len(), RUNNABLE) } == 0 {
        return Ok(code);
    }
    let refusal = io::Error::last_os_error();
    map_from_a_file(code).map_err(|error| {
        io::Error::other(format!("neither memory ({refusal}) nor a file ({error}) can be made executable"))
    })
}

/// Adds a line to the file where `perf` looks for the names of generated code.
pub fn name_for_perf(code: &[u8], name: &str) -> io::Result<()> {
    let line = format!("{:x} {:x} {}\n", code.as_ptr().addr(), code.len(), name.escape_debug());
    let path = format!("/tmp/perf-{}.map", std::process::id());
    super::file::private().append(true).custom_flags(libc::O_NOFOLLOW).open(path)?.write_all(line.as_bytes())
}

/// The mapping keeps the file alive once its descriptor is closed.
fn map_from_a_file(code: Mmap) -> io::Result<Mmap> {
    super::file::require_within_size_limit(code.len() as u64)?;
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"cruller-kernel".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(&code)?;
    // SAFETY: the file has just been given these bytes, and nobody else has it.
    unsafe { run_from_file(&code, &file, 0) }.map(|()| code)
}

/// Runs `code` from a file from now on, at the same address. That is how `perf` finds the file.
///
/// # Safety
/// The file must have the same bytes at `offset`, which is a multiple of the page size, and must never change.
pub unsafe fn run_from_file(code: &Mmap, file: &File, offset: usize) -> io::Result<()> {
    let start = code.as_ptr().cast_mut().cast();
    let flags = libc::MAP_PRIVATE | libc::MAP_FIXED;
    // SAFETY: this replaces a mapping of ours with the same bytes, and `code` still unmaps the range.
    match unsafe { libc::mmap(start, code.len(), RUNNABLE, flags, file.as_raw_fd(), offset as _) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
