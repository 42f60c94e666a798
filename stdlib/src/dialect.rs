//! Clang's arguments for each dialect of OpenCL C.
//!
//! The build script compiles this file too. So a PCH is made with the very arguments that the front end
//! will load it with, and the builtins are mangled as kernels will call them.

use cruller_abi::{DeviceKind, Language, VersionNumber};

/// Where Clang must see the prelude, for a PCH to be valid. No such file exists.
pub const PRELUDE_PATH: &str = "/<cruller>/opencl-c-base.h";

/// All that the meaning of the prelude depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub language: &'static Language,
    pub version: VersionNumber,
    pub single_precision_constants: bool,
}

impl Dialect {
    /// The dialects in common use.
    pub(crate) fn precompiled() -> impl Iterator<Item = Self> {
        // NVIDIA speaks the CPU's language.
        [DeviceKind::Cpu, DeviceKind::Gen].into_iter().flat_map(|device| {
            [VersionNumber::V1_2, VersionNumber::V2_0, VersionNumber::V3_0].map(|version| Self {
                language: device.language(),
                version,
                single_precision_constants: false,
            })
        })
    }

    /// For `clang -cc1`.
    pub fn clang_arguments(self) -> Vec<String> {
        let fixed = [
            // Every device starts from this triple, as libclc has builtins for it in generic IR.
            "-triple=nvptx64--",
            "-xcl",
            "-fdeclare-opencl-builtins",
            // A builtin that is given a `global` pointer then takes it as such, also where generic ones exist.
            "-D__opencl_c_named_address_space_builtins=1",
            "-nostdsysteminc",
            "-nobuiltininc",
            // No pass runs. Below this level, Clang marks functions `noinline` and loops `unroll.disable`.
            "-O2",
            "-disable-llvm-passes",
            "-disable-lifetime-markers",
            "-discard-value-names",
            // Real kernels pun types and pass on vectors that are only partly set.
            "-relaxed-aliasing",
            "-no-enable-noundef-analysis",
            // Otherwise complex products and quotients call C's run-time library.
            "-complex-range=improved",
        ];
        let mut arguments = Vec::from(fixed.map(String::from));
        // No device has 128-bit floats, so `long double` is the widest that it has. Without `double`, the same goes
        // for what Clang's builtins and `HUGE_VAL` give.
        if self.language.fp64 {
            arguments.push("-mlong-double-64".into());
        } else {
            // This builtin would still give 64 bits.
            arguments.extend(["-mdouble=32", "-D__builtin_load_half=__builtin_load_halff"].map(String::from));
        }
        arguments.push(format!("-cl-std=CL{}", self.version));
        if self.single_precision_constants {
            arguments.push("-cl-single-precision-constant".into());
        }

        let features = self.language.features().filter(|_| self.version >= VersionNumber::V2_0);
        let mut offered = String::from("-cl-ext=-all");
        for capability in self.language.extensions().chain(features) {
            offered.extend([",+", capability.name]);
            // Clang defines macros only for those that it knows.
            arguments.push(format!("-D{}=1", capability.name));
        }
        arguments.push(offered);
        arguments.extend(Language::MACROS.map(|(name, value)| format!("-D{name}={value}")));
        arguments
    }
}
