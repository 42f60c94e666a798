//! Links LLVM and Clang statically, with the C++ shims that reach what their C APIs leave out.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const CLANG_LIBRARIES: &str = "CodeGen Frontend Options Parse Serialization Sema Analysis AnalysisLifetimeSafety Edit \
    APINotes ASTMatchers AST Lex Basic Support";
const LLVM_COMPONENTS: &str = "x86codegen x86asmparser x86disassembler aarch64codegen nvptxcodegen passes linker irreader \
    bitwriter coverage frontenddriver frontendhlsl frontendopenmp option windowsdriver lto plugins executionengine";
/// The mangled name of `llvm::matchSelectPattern`, and its stand-in from `shim/select_patterns.h`.
const SELECT_PATTERNS: &str =
    "_ZN4llvm18matchSelectPatternEPNS_5ValueERS1_S2_PNS_11Instruction7CastOpsEj=cruller_match_select_pattern";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=shim");
    println!("cargo::rerun-if-env-changed=LLVM_SYS_221_PREFIX");
    let llvm = PathBuf::from(env::var_os("LLVM_SYS_221_PREFIX").unwrap_or("/usr/lib/llvm-22".into()));
    // A cross build takes only its tools from there, and the headers and libraries from an LLVM for the target.
    println!("cargo::rerun-if-env-changed=CRULLER_TARGET_LLVM");
    let linked = env::var_os("CRULLER_TARGET_LLVM").filter(|_| env::var_os("TARGET") != env::var_os("HOST"));
    let linked = linked.map_or_else(|| llvm.clone(), PathBuf::from);
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));

    let shim = compile_shim(&llvm, &linked.join("include"), &out)?;
    let clang = CLANG_LIBRARIES.split(' ').map(|name| format!("libclang{name}.a"));
    let mut config = Command::new(llvm.join("bin/llvm-config"));
    let files = run(config.args(["--link-static", "--libnames"]).args(LLVM_COMPONENTS.split(' ')))?;
    let mut id = blake3::Hasher::new();
    link_copy_of(&llvm, &shim, &out)?;
    // See `shim/no_polly.cpp`.
    let files = files.split_whitespace().filter(|file| !file.contains("libPolly"));
    for archive in clang.chain(files.map(String::from)).map(|name| linked.join("lib").join(name)) {
        println!("cargo::rerun-if-changed={}", archive.display());
        id.update(&fs::read(&archive)?);
        link_copy_of(&llvm, &archive, &out)?;
    }
    println!("cargo::rustc-env=CRULLER_LLVM_ID={}", id.finalize());
    println!("cargo::rustc-link-search=native={}", out.display());
    println!("cargo::rustc-link-lib=static:-bundle=z");
    println!("cargo::rustc-link-lib=static:-bundle=zstd");
    // A Rust host may have C++ of its own, which must share the one C++ library with ours.
    let is_static =
        env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"));
    println!("cargo::rustc-link-lib={}=stdc++", if is_static { "static:-bundle" } else { "dylib" });
    Ok(())
}

fn compile_shim(llvm: &Path, headers: &Path, out: &Path) -> io::Result<PathBuf> {
    let mut sources = fs::read_dir("shim")?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "cpp"));
    sources.sort();
    let folder = out.join("shim");
    fs::create_dir_all(&folder)?;
    cc::Build::new()
        .cpp(true)
        .compiler(llvm.join("bin/clang++"))
        .std("c++17")
        // The shims only call into LLVM, and a higher level takes much longer on its headers.
        .opt_level(1)
        .debug(false)
        .define("NDEBUG", None)
        .flags(["-fno-exceptions", "-fvisibility=hidden", "-isystem"])
        .flag(headers)
        .files(sources)
        .out_dir(&folder)
        .cargo_metadata(false)
        .compile("shim");
    Ok(folder.join("libshim.a"))
}

/// Links a copy of `archive` whose constructors the loader does not run. A Rust host holds all of LLVM, but only the
/// compiler's process may run any of it: see `src/ir/startup.rs`. InstCombine's copy also gets [`SELECT_PATTERNS`].
fn link_copy_of(llvm: &Path, archive: &Path, out: &Path) -> io::Result<()> {
    let name = format!("cruller_{}", archive.file_stem().expect("an archive has a name").display());
    let mut copy = Command::new(llvm.join("bin/llvm-objcopy"));
    copy.args(["--rename-section", ".init_array=cruller_constructors"]);
    if archive.ends_with("libLLVMInstCombine.a") {
        copy.args(["--redefine-sym", SELECT_PATTERNS]);
    }
    run(copy.arg(archive).arg(out.join(format!("lib{name}.a"))))?;
    println!("cargo::rustc-link-lib=static:-bundle={name}");
    Ok(())
}

fn run(command: &mut Command) -> io::Result<String> {
    let output = command.output().map_err(|error| io::Error::other(format!("{command:?}: {error}")))?;
    if !output.status.success() {
        return Err(io::Error::other(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr))));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
