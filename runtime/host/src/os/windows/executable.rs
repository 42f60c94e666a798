//! Makes linked code executable, where it lies.

use std::fs::File;
use std::io;

use memmap2::{Mmap, MmapMut};
use windows_sys::Win32::System::Diagnostics::Debug::FlushInstructionCache;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::faults;

/// Writable memory whose first `size` bytes are for code.
pub fn allocate(size: usize) -> io::Result<MmapMut> {
    let mut memory = MmapMut::map_anon(faults::size_with_table(size))?;
    faults::write_table(&mut memory);
    Ok(memory)
}

/// The same bytes at the same address, no longer writable. Control Flow Guard lets such pages be called.
pub fn make_executable(code: MmapMut) -> io::Result<Mmap> {
    let code = code.make_exec()?;
    // SAFETY: the range is one whole mapping of ours.
    super::check(unsafe { FlushInstructionCache(GetCurrentProcess(), code.as_ptr().cast(), code.len()) })?;
    Ok(code)
}

/// Fails, as only Linux has `perf`.
pub fn name_for_perf(_code: &[u8], _name: &str) -> io::Result<()> {
    Err(no_perf())
}

/// Fails, as only Linux has `perf`.
///
/// # Safety
/// It asks nothing here.
pub unsafe fn run_from_file(_code: &Mmap, _file: &File, _offset: usize) -> io::Result<()> {
    Err(no_perf())
}

fn no_perf() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "Windows has no perf")
}
