//! Builds what `src/lib.rs` embeds: the prelude, its PCHs, and the builtins in small modules.

mod clang;
mod declared;
#[path = "../src/dialect.rs"]
mod dialect;
mod libclc;
mod merge;
mod split;

use std::path::{Path, PathBuf};
use std::{env, fs};

use cruller_abi::{DeviceKind, Language, VersionNumber};
use inkwell::context::Context;

use crate::clang::Clang;
use crate::dialect::Dialect;

// Where a game's build script uses the compiler, Cargo gives this script the compiler's `inkwell`, which links no LLVM.
#[link(name = "LLVM-22")]
unsafe extern "C" {}

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Kernels must not take us for an NVIDIA compiler, and reach for PTX, because of our triple.
const HIDDEN_MACROS: &str = "#undef __NVPTX__\n#undef __PTX__\n#undef __CUDA_ARCH__\n#line 1\n";

/// Changes to Clang's header.
const CORRECTIONS: [(&str, &str); 2] = [
    // The specification makes it a constant expression, which a reinterpretation is not.
    ("#define NAN as_float(INT_MAX)", "#define NAN (__builtin_nanf(\"0x3fffff\"))"),
    // Clang crashes on `as_int(step)` where `step` is only the builtin. The comma makes that an error.
    ("__builtin_astype((x), ", "__builtin_astype(((void)0, (x)), "),
];

fn main() -> Result {
    println!("cargo::rerun-if-changed=cl");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let clang = Clang::find()?;

    let prelude = out.join("prelude.h");
    let mut text = HIDDEN_MACROS.to_owned() + &fs::read_to_string(clang.header("opencl-c-base.h"))?;
    for (old, new) in CORRECTIONS {
        text = text.replace(old, new);
    }
    text += &fs::read_to_string("cl/prelude.h")?;
    fs::write(&prelude, &text)?;
    let libclc = libclc_path();
    let imports = blake3::Hasher::new().update(text.as_bytes()).update(&fs::read(&libclc)?).finalize();
    println!("cargo::rustc-env=CRULLER_IMPORTS_ID={imports}");
    fs::write(out.join("prelude.h.nul"), text + "\0")?;
    precompile(&clang, &prelude, &out)?;

    // The CPU's language has every feature that any device has.
    let widest = |version| Dialect {
        language: DeviceKind::Cpu.language(),
        version,
        single_precision_constants: false,
    };
    // Unlike our front end, the `clang` command gives generic and private pointers one address space. So the builtins are
    // compiled without that feature, and `builtin.h` names the generic space by its number.
    let language = Box::leak(Box::new(Language { generic_space: false, ..*DeviceKind::Cpu.language() }));
    let ours = clang.compile_all(
        Path::new("cl"),
        Dialect { language, ..widest(VersionNumber::V3_0) },
        &prelude,
        &out,
    )?;
    let context = Context::create();
    let library = merge::merge(&context, &ours, &libclc)?;
    for version in [VersionNumber::V1_2, VersionNumber::V3_0] {
        declared::check_defined(&clang, widest(version), &library)?;
    }
    split::write(library, &out)
}

fn precompile(clang: &Clang, prelude: &Path, out: &Path) -> Result {
    let mut list = String::new();
    for (number, dialect) in Dialect::precompiled().enumerate() {
        let pch = out.join(format!("{number}.pch"));
        clang.precompile(dialect, prelude, &pch)?;
        list += &format!("&Aligned(*include_bytes!({pch:?})),");
    }
    Ok(fs::write(out.join("pchs.rs"), format!("[{list}]"))?)
}

fn libclc_path() -> PathBuf {
    println!("cargo::rerun-if-env-changed=LIBCLC_DIR");
    let path = PathBuf::from(env::var_os("LIBCLC_DIR").unwrap_or("/usr/lib/clc".into())).join("nvptx64--.bc");
    println!("cargo::rerun-if-changed={}", path.display());
    path
}
