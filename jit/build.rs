//! Compiles the C++ shims, which reach what Clang and LLVM leave out of their C APIs.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=shim");
    println!("cargo::rerun-if-env-changed=LLVM_SYS_221_PREFIX");
    let llvm = PathBuf::from(env::var_os("LLVM_SYS_221_PREFIX").unwrap_or("/usr/lib/llvm-22".into()));

    let mut sources = fs::read_dir("shim")?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "cpp"));
    sources.sort();
    cc::Build::new()
        .cpp(true)
        .compiler(llvm.join("bin/clang++"))
        .std("c++17")
        // The shims only call into LLVM, and a higher level takes much longer on its headers.
        .opt_level(1)
        .debug(false)
        .define("NDEBUG", None)
        .flags(["-fno-exceptions", "-fvisibility=hidden", "-isystem"])
        .flag(llvm.join("include"))
        .files(sources)
        .compile("cruller_shim");

    println!("cargo::rustc-link-search=native={}", llvm.join("lib").display());
    println!("cargo::rustc-link-lib=dylib=clang-cpp");
    Ok(())
}
