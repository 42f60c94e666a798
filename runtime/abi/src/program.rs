//! What a build produces.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{FastMath, KernelInfo};

/// A compiled source or a library: bitcode that may still call functions of other units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    #[serde(with = "serde_bytes")]
    pub bitcode: Vec<u8>,
    /// Warnings, as the build log shows them.
    pub log: String,
    /// Every path that the preprocessor tried on the real file system.
    pub dependencies: Vec<Dependency>,
}

/// A path that a build looked at. The build holds while the path still gives the same answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dependency {
    /// As tried: a relative path is relative to the working directory of the moment.
    #[serde(with = "path_bytes")]
    pub path: PathBuf,
    /// The BLAKE3 hash of the bytes that the build read, or `None` where it found no file.
    pub contents: Option<[u8; 32]>,
}

/// A whole program, checked: every call is resolved, and every kernel can be compiled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Executable {
    /// Its bitcode uses nothing that belongs to one release, so program binaries store it.
    pub unit: Unit,
    /// The same bitcode with `printf` and the program's variables lowered, if it has either.
    #[serde(with = "serde_bytes")]
    pub lowered: Option<Vec<u8>>,
    pub kernels: Vec<KernelInfo>,
    /// Decides the value of `__ocl_math_fastpath_flag` when the builtins are linked.
    pub fast_math: FastMath,
}

impl Executable {
    /// The bitcode that kernels are compiled from.
    pub fn kernel_bitcode(&self) -> &[u8] {
        self.lowered.as_ref().unwrap_or(&self.unit.bitcode)
    }
}

/// Serde's own form of a path refuses one that is not UTF-8.
pub(crate) mod path_bytes {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, output: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(output)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(input).map(PathBuf::from)
    }
}
