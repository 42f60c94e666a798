//! Gives Cruller an id that changes whenever the code that it generates could.
//!
//! The linker's build id will not do: it differs between the `cruller` command, the C library and each engine
//! that links this crate, and they must share one cache and one another's program binaries. So must a
//! game that is built on Windows, where paths have other separators and a checkout may have other line ends.

use std::path::Path;

const SOURCES: [&str; 12] = [
    "src",
    "../abi",
    "../core/src/device",
    "../core/src/program",
    "../../jit/Cargo.toml",
    "../../jit/build.rs",
    "../../jit/server/src",
    "../../jit/shim",
    "../../jit/src",
    "../../stdlib",
    "../../gen",
    "../../Cargo.lock",
];

fn main() -> std::io::Result<()> {
    let mut hasher = blake3::Hasher::new();
    for source in SOURCES.map(Path::new) {
        assert!(source.exists(), "{} is missing: Cruller builds only in a whole checkout", source.display());
        println!("cargo::rerun-if-changed={}", source.display());
        hash(source, &mut hasher)?;
    }
    println!("cargo::rustc-env=CRULLER_SOURCE_ID={}", hasher.finalize());
    Ok(())
}

fn hash(path: &Path, hasher: &mut blake3::Hasher) -> std::io::Result<()> {
    if path.is_file() {
        let name = path.to_string_lossy().replace('\\', "/");
        let mut contents = std::fs::read(path)?;
        contents.retain(|&byte| byte != b'\r');
        hasher.update(name.as_bytes()).update(blake3::hash(&contents).as_bytes());
    } else if path.is_dir() {
        let mut children =
            path.read_dir()?.map(|child| Ok(child?.path())).collect::<std::io::Result<Vec<_>>>()?;
        children.sort();
        children.iter().try_for_each(|child| hash(child, hasher))?;
    }
    Ok(())
}
