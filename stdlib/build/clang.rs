//! The Clang that belongs to our LLVM, run as a command.

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{env, fs};

use crate::Result;
use crate::dialect::{Dialect, PRELUDE_PATH};

const BUILTIN_ARGUMENTS: [&str; 6] = [
    "-emit-llvm-bc",
    "-Werror",
    // `&` and `|` join comparisons without a branch.
    "-Wno-parentheses",
    // The builtins say for themselves what is fused and what is convergent.
    "-ffp-contract=off",
    "-fno-convergent-functions",
    // They do arithmetic on the bits of floats.
    "-fwrapv",
];

pub struct Clang {
    /// Where LLVM is installed.
    pub prefix: PathBuf,
    command: PathBuf,
}

impl Clang {
    pub fn find() -> Result<Self> {
        println!("cargo::rerun-if-env-changed=LLVM_SYS_221_PREFIX");
        let prefix = PathBuf::from(env::var_os("LLVM_SYS_221_PREFIX").unwrap_or("/usr/lib/llvm-22".into()));
        let found = clang_sys::support::Clang::find(Some(&prefix.join("bin")), &[])
            .filter(|clang| clang.version.is_some_and(|version| version.Major == 22))
            .ok_or(format!(
                "no Clang 22 in {}: install clang-22, or set LLVM_SYS_221_PREFIX",
                prefix.display()
            ))?;
        println!("cargo::rerun-if-changed={}", found.path.display());
        Ok(Self { prefix, command: found.path })
    }

    pub fn header(&self, name: &str) -> PathBuf {
        self.prefix.join("lib/clang/22/include").join(name)
    }

    /// Shows Clang the prelude at `PRELUDE_PATH`, as the front end will.
    pub fn precompile(&self, dialect: Dialect, prelude: &Path, pch: &Path) -> Result {
        let overlay = pch.with_extension("yaml");
        let file = format!("{{type: file, name: {PRELUDE_PATH:?}, external-contents: {prelude:?}}}");
        fs::write(&overlay, format!("{{version: 0, use-external-names: false, roots: [{file}]}}"))?;
        let mut command = self.command(dialect, Path::new(PRELUDE_PATH), pch);
        command.args(["-emit-pch", "-fno-pch-timestamp", "-ivfsoverlay"]).arg(overlay);
        finish(command.spawn()?, prelude)
    }

    /// Compiles the builtins under `dir`, as `cl/builtin.h` describes, and returns the bitcode files.
    pub fn compile_all(
        &self,
        dir: &Path,
        dialect: Dialect,
        prelude: &Path,
        out: &Path,
    ) -> Result<Vec<PathBuf>> {
        let widths = [1, 2, 3, 4, 8, 16].map(|width| format!("-DWIDTH={width}"));
        let each_width = widths.iter().map(|width| vec![width.as_str()]);
        let each_real = widths
            .iter()
            .flat_map(|width| ["-DREAL_BITS=32", "-DREAL_BITS=64"].map(|real| vec![width, real]));
        let mut jobs = Vec::new();
        for (folder, variants) in
            [("once", vec![vec![]]), ("each_width", each_width.collect()), ("each_real", each_real.collect())]
        {
            for source in sources(&dir.join(folder))? {
                jobs.extend(variants.iter().map(|macros| (source.clone(), macros.clone())));
            }
        }

        let mut outputs = Vec::new();
        for batch in jobs.chunks(env::var("NUM_JOBS")?.parse()?) {
            let mut running = Vec::new();
            for (source, macros) in batch {
                let bitcode = out.join(format!("{}.bc", outputs.len()));
                let mut command = self.command(dialect, source, &bitcode);
                command.args(macros).args(BUILTIN_ARGUMENTS).arg("-include").arg(prelude);
                running.push((command.spawn()?, source));
                outputs.push(bitcode);
            }
            running.into_iter().try_for_each(|(child, source)| finish(child, source))?;
        }
        Ok(outputs)
    }

    fn command(&self, dialect: Dialect, input: &Path, output: &Path) -> Command {
        let mut command = Command::new(&self.command);
        command
            .args(["-cc1", "-cl-fp32-correctly-rounded-divide-sqrt"])
            .args(dialect.clang_arguments())
            .arg(input)
            .arg("-o")
            .arg(output);
        command
    }
}

fn finish(mut child: Child, source: &Path) -> Result {
    if child.wait()?.success() { Ok(()) } else { Err(format!("Clang refused {}", source.display()).into()) }
}

fn sources(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "cl"));
    paths.sort();
    Ok(paths)
}
