//! Which compiler this process has, for cache keys. It is read from ELF notes in memory, so no compiler is called.

use std::ffi::{CStr, c_int, c_void};
use std::sync::LazyLock;

use cruller_cache::Key;
use object::NativeEndian;
use object::elf::{FileHeader64, NT_GNU_BUILD_ID, PT_NOTE};
use object::read::elf::NoteIterator;

/// The version, and a hash of Cruller's own compiler sources: see `build.rs`.
pub(super) const RELEASE: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("CRULLER_SOURCE_ID"));

/// A hash of the builtins that the build took from its machine.
#[cfg(feature = "compiler")]
pub(super) const IMPORTS_ID: &str = cruller_jit::IMPORTS_ID;
#[cfg(not(feature = "compiler"))]
pub(super) const IMPORTS_ID: &str = "";

/// What the names of our LLVM and Clang libraries hold. The host's graphics driver may have loaded another LLVM,
/// which must not keep it from sharing a cache with `cruller warm`.
const LLVM_VERSION: &str = "22";

/// Covers Cruller, libclc, LLVM and Clang.
pub(super) static ID: LazyLock<Key> = LazyLock::new(|| {
    library_ids()
        .iter()
        .fold(Key::builder("toolchain").add(RELEASE).add(IMPORTS_ID), |key, library| key.add(library))
        .finish()
});

fn library_ids() -> Vec<Vec<u8>> {
    let mut libraries: Vec<Vec<u8>> = Vec::new();
    // SAFETY: `note_library` takes its last argument for what is passed here.
    unsafe { libc::dl_iterate_phdr(Some(note_library), (&raw mut libraries).cast()) };
    libraries.sort();
    libraries
}

unsafe extern "C" fn note_library(info: *mut libc::dl_phdr_info, _: usize, libraries: *mut c_void) -> c_int {
    // SAFETY: the loader passes a valid record, whose name is a C string, and our own `Vec`.
    let (info, path, libraries) = unsafe {
        (&*info, CStr::from_ptr((*info).dlpi_name).to_bytes(), &mut *libraries.cast::<Vec<Vec<u8>>>())
    };
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    if (name.starts_with(b"libLLVM") || name.starts_with(b"libclang-cpp"))
        && memchr::memmem::find(name, LLVM_VERSION.as_bytes()).is_some()
    {
        libraries.push(build_id(info).unwrap_or(name).to_vec());
    }
    0
}

fn build_id(library: &libc::dl_phdr_info) -> Option<&[u8]> {
    // SAFETY: a loaded library has that many program headers.
    let headers = unsafe { std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()) };
    headers.iter().filter(|header| header.p_type == PT_NOTE).find_map(|header| {
        let start =
            std::ptr::with_exposed_provenance(library.dlpi_addr.wrapping_add(header.p_vaddr) as usize);
        // SAFETY: note segments are mapped, and the loader unloads nothing while it iterates.
        let bytes = unsafe { std::slice::from_raw_parts(start, header.p_memsz as usize) };
        let notes =
            NoteIterator::<FileHeader64<NativeEndian>>::new(NativeEndian, header.p_align, bytes).ok()?;
        let mut notes = notes.map_while(Result::ok);
        notes
            .find(|note| note.name() == b"GNU" && note.n_type(NativeEndian) == NT_GNU_BUILD_ID)
            .map(|note| note.desc())
    })
}

#[cfg(all(test, feature = "compiler"))]
mod tests {
    use crate::{Context, Settings};

    #[test]
    fn both_of_the_compiler_s_libraries_are_found() {
        Context::open(Settings::default().cache_size(0)).unwrap().build("kernel void k() {}").unwrap();
        assert_eq!(super::library_ids().len(), 2);
    }
}
