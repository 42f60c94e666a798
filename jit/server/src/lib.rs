//! Makes any file that links this crate a compiler, which the runtime can start as a process of its own.
//!
//! That file is `cruller-compiler` for the C library and the command. A Rust host that only ran `cargo add` has nothing
//! beside it, so its own program or library is started again. A constructor then takes the process over before any of
//! the host's code has run. In the host's own process nothing of LLVM ever runs, not even its constructors.

mod connection;
mod crash_report;
mod server;

use std::ffi::{c_char, c_int};

use cruller_host::helper;
use cruller_wire::{HOST_VARIABLE, PROGRAM, RELEASE};

/// See [`cruller_wire::LABEL_SECTION`].
#[used]
#[unsafe(link_section = ".cruller.compiler")]
static LABEL: [u8; 256] = {
    let parts = [RELEASE, " ", cruller_jit::LLVM_ID, cruller_jit::IMPORTS_ID];
    let (mut label, mut part, mut end) = ([0; 256], 0, 0);
    while part < parts.len() {
        let text = parts[part].as_bytes();
        label.split_at_mut(end).1.split_at_mut(text.len()).0.copy_from_slice(text);
        part += 1;
        end += text.len();
    }
    label
};

/// What tells this compiler from every other.
pub fn label() -> &'static str {
    str::from_utf8(&LABEL).expect("it is made of strings").trim_end_matches('\0')
}

/// The number in the section's name puts this constructor before every constructor of the host's.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static ON_LOAD: extern "C" fn(c_int, CStringArray, CStringArray) = serve_if_asked;

type CStringArray = *mut *mut c_char;

/// glibc gives each constructor the arguments of `main`.
extern "C" fn serve_if_asked(_count: c_int, _arguments: CStringArray, variables: CStringArray) {
    unsafe extern "C" {
        static mut environ: CStringArray;
    }
    // SAFETY: `environ` is null only where the C library is run as the program, and then no other thread exists yet. The
    // library's own constructor, which would set it, comes after ours.
    unsafe {
        if environ.is_null() {
            environ = variables;
        }
    }
    let host = std::env::var(HOST_VARIABLE).ok().and_then(|id| id.parse().ok());
    if let Some(host) = host.filter(|_| !helper::is_privileged()) {
        // SAFETY: no code has run that could own a descriptor.
        server::serve(unsafe { helper::detach(PROGRAM) }, host);
    }
}
