//! SPIR-V. Clang's back end makes the modules here, so that the reader is judged by another's output.

mod builtins;
mod constants;
mod damaged;
mod kernels;

use std::io::Write;
use std::process::{Command, Stdio};

use cruller::{Context, Spirv};

use crate::support::{BuiltCase, Case};

const EXTENSIONS: &str = "--spirv-ext=+SPV_EXT_shader_atomic_float_add,+SPV_EXT_shader_atomic_float_min_max,\
    +SPV_INTEL_subgroups,+SPV_KHR_subgroup_rotate,+SPV_KHR_bit_instructions,+SPV_KHR_integer_dot_product";

/// Clang 22 extends the sign when it converts to a wider unsigned integer, and its module says so.
const WIDEN_BYTES: &str = "-Dconvert_ushort8(x)=__builtin_convertvector(x,ushort8)";

/// The module for `source`, at Clang's optimisation `level`, unless Clang's back end fails on it.
fn try_clang(source: &str, level: &str) -> Result<Vec<u8>, String> {
    let mut clang = Command::new(concat!(env!("LLVM_SYS_221_PREFIX"), "/bin/clang"))
        .args([
            "--target=spirv64",
            "-fintegrated-objemitter",
            "-fno-crash-diagnostics",
            "-fwrapv",
            "-fno-strict-aliasing",
        ])
        .args(["-w", "-c", "-xcl", "-", "-o-", level])
        .args(["-mllvm", EXTENSIONS])
        // Only the whole header, which is slow, declares these.
        .args(
            ["-Dcl_intel_subgroups", "-include", "opencl-c.h"]
                .iter()
                .filter(|_| source.contains("intel_sub_group")),
        )
        .args(source.contains("convert_ushort8").then_some(WIDEN_BYTES))
        // Nor does Clang know these in 1.2.
        .args(
            ["bitfield_", "dot_acc_sat"].iter().any(|name| source.contains(name)).then_some("-cl-std=CL2.0"),
        )
        .args(Case::words(source, "options"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    clang.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = clang.wait_with_output().unwrap();
    output
        .status
        .success()
        .then_some(output.stdout)
        .ok_or_else(|| String::from_utf8_lossy(&output.stderr).into())
}

pub fn clang(source: &str) -> Spirv {
    Spirv::new(try_clang(source, "-O2").unwrap()).unwrap().options(Case::options(source))
}

/// Launches the kernel of `module` as `case` says.
fn run(case: &Case, module: &Spirv, context: &Context) -> Vec<u32> {
    let program = context.build_spirv(module).unwrap_or_else(|error| panic!("{}: {error}", case.name));
    BuiltCase::new(context, &program, &case.name).run(case)
}
