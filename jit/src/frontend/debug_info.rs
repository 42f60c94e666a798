//! What `-g` asks of Clang, and the marks that it leaves on a program's kernels.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use cruller_abi::{Debugging, DeviceKind, Source};
use inkwell::module::Module;

use crate::ir::{Function, ModuleExt, place_source_files};

/// The marks are attributes in the bitcode, so links and program binaries keep them.
const MARKS: [(Debugging, &str); 2] =
    [(Debugging::OnDemand, "cruller.debugged"), (Debugging::Always, "cruller.always-stepped")];

/// No debugger reaches our code on a GPU.
fn debugging(source: &Source<'_>) -> Debugging {
    if source.device == DeviceKind::Cpu { source.options.debugging() } else { Debugging::Off }
}

pub fn is_for_a_debugger(source: &Source<'_>) -> bool {
    debugging(source) != Debugging::Off
}

/// A checked kernel's reports take their lines and names from debug information too.
pub(super) fn arguments<'a>(source: &'a Source<'_>) -> Vec<&'a [u8]> {
    if !is_for_a_debugger(source) && !source.options.is_checked() {
        return Vec::new();
    }
    // Version 5 has a checksum of each file, so an edit anywhere would change every kernel.
    vec![b"-debug-info-kind=limited", b"-dwarf-version=4", b"-main-file-name", source.options.source_name()]
}

/// Marks the kernels, and says where a debugger finds each text.
pub(super) fn mark(module: &Module<'_>, source: &Source<'_>) {
    let Some((_, mark)) = MARKS.into_iter().find(|&(asked, _)| asked == debugging(source)) else { return };
    for kernel in module.definitions().into_iter().filter(|function| function.is_kernel()) {
        kernel.add_text_attribute(mark, "");
    }

    let as_text = |folder: &Path| CString::new(folder.as_os_str().as_bytes()).unwrap_or_default();
    let working = as_text(&source.folder);
    let copies = source.copies.as_ref().map(|copies| (as_text(&copies.folder), copies.has_source));
    place_source_files(module, &|name| match &copies {
        Some((folder, _)) if name.starts_with(Source::HEADERS_DIR.as_bytes()) => folder,
        Some((folder, true)) if name == source.options.source_name() => folder,
        _ => &working,
    });
}

pub fn debugging_of(kernel: Function<'_>) -> Debugging {
    let found = MARKS.into_iter().find(|(_, mark)| kernel.has_text_attribute(mark));
    found.map_or(Debugging::Off, |(debugging, _)| debugging)
}
