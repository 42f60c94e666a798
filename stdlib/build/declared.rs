//! Makes a missing builtin fail our build, and not a user's.
//!
//! The list comes from `opencl-c.h`, read through libclang with the features that we offer.

use std::ffi::{CStr, CString, c_int};
use std::os::unix::ffi::OsStrExt;
use std::{env, ptr};

use clang_sys::{
    CXChildVisit_Continue, CXChildVisitResult, CXClientData, CXCursor, CXCursor_FunctionDecl,
    clang_Cursor_getMangling, clang_createIndex, clang_disposeIndex, clang_disposeString,
    clang_disposeTranslationUnit, clang_getCString, clang_getTranslationUnitCursor,
    clang_parseTranslationUnit, clang_visitChildren,
};
use inkwell::module::Module;

use crate::Result;
use crate::clang::Clang;
use crate::dialect::Dialect;

/// The compiler lowers this one itself, as it has to read the format.
const LOWERED: &str = "printf";

pub fn check_defined(clang: &Clang, dialect: Dialect, library: &Module<'_>) -> Result {
    let mut missing = declared(clang, dialect)?;
    if !missing.iter().any(|name| name == LOWERED) {
        return Err("libclang could not read opencl-c.h".into());
    }
    // From 2.0 on, the header declares those of depth images even without their extension.
    missing.retain(|name| name != LOWERED && !name.contains("_depth_"));
    // It also has some block writes take a read-only image.
    missing.retain(|name| !(name.contains("block_write") && name.contains("image2d_ro")));
    missing.retain(|name| library.get_function(name).is_none_or(|found| found.count_basic_blocks() == 0));
    if missing.is_empty() {
        return Ok(());
    }
    Err(format!("OpenCL C {} declares builtins that we lack: {}", dialect.version, missing.join(" ")).into())
}

fn declared(clang: &Clang, dialect: Dialect) -> Result<Vec<String>> {
    // SAFETY: the build script has one thread.
    unsafe { env::set_var("LIBCLANG_PATH", clang.prefix.join("lib")) };
    if !clang_sys::is_loaded() {
        clang_sys::load()?;
    }
    let header = CString::new(clang.header("opencl-c.h").as_os_str().as_bytes())?;
    let fixed = [c"--target=spir64", c"-U__SPIR__", c"-U__SPIR64__", c"-xcl", c"-cl-no-stdinc"];
    let mut arguments = Vec::from(fixed.map(CString::from));
    for argument in dialect.clang_arguments() {
        if argument.starts_with("-cl-") || argument.starts_with("-D") {
            arguments.extend([c"-Xclang".into(), CString::new(argument)?]);
        }
    }
    let pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
    let count = c_int::try_from(pointers.len())?;
    let mut names = Vec::<String>::new();
    // SAFETY: the strings and `names` outlive the calls, and the unit is used only while it lives.
    unsafe {
        let index = clang_createIndex(0, 1);
        let unit = clang_parseTranslationUnit(
            index,
            header.as_ptr(),
            pointers.as_ptr(),
            count,
            ptr::null_mut(),
            0,
            0,
        );
        if !unit.is_null() {
            clang_visitChildren(clang_getTranslationUnitCursor(unit), collect, (&raw mut names).cast());
            clang_disposeTranslationUnit(unit);
        }
        clang_disposeIndex(index);
    }
    Ok(names.iter().map(|name| in_our_spaces(name)).collect())
}

/// The header is parsed for SPIR, which tells generic pointers from private ones as our front end does. But its numbers
/// for `generic` and `constant` are ours the other way round, so this swaps them in a mangled name.
fn in_our_spaces(symbol: &str) -> String {
    symbol.split("U3AS2").map(|part| part.replace("U3AS4", "U3AS2")).collect::<Vec<_>>().join("U3AS4")
}

extern "C" fn collect(cursor: CXCursor, _parent: CXCursor, names: CXClientData) -> CXChildVisitResult {
    if cursor.kind == CXCursor_FunctionDecl {
        // SAFETY: `names` is the vector that `declared` passed, and the string is copied before it is freed.
        unsafe {
            let mangled = clang_Cursor_getMangling(cursor);
            let name = CStr::from_ptr(clang_getCString(mangled)).to_string_lossy().into_owned();
            (*names.cast::<Vec<String>>()).push(name);
            clang_disposeString(mangled);
        }
    }
    CXChildVisit_Continue
}
