//! The OpenCL C that each kind of device speaks.
//!
//! One table feeds both Clang and the device queries, so a device advertises exactly what compiles.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The back ends that the compiler has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DeviceKind {
    Cpu,
    Gen,
    Nvidia,
}

impl DeviceKind {
    pub const ALL: [Self; 3] = [Self::Cpu, Self::Gen, Self::Nvidia];

    pub fn sub_groups(self) -> SubGroups {
        match self {
            // One vector of AVX-512. It is the same on every processor, since results depend on it.
            Self::Cpu => SubGroups { sizes: &[8, 16, 32], usual_size: 16, most: 512 },
            Self::Nvidia => SubGroups { sizes: &[32], usual_size: 32, most: 32 },
            Self::Gen => SubGroups { sizes: &[8, 16], usual_size: 8, most: 64 },
        }
    }

    pub fn language(self) -> &'static Language {
        match self {
            Self::Cpu | Self::Nvidia => &Language {
                fp64: true,
                int64_atomics: true,
                generic_space: true,
                exact_division: true,
                real_calls: true,
            },
            Self::Gen => &Language {
                fp64: false,
                int64_atomics: false,
                generic_space: true,
                exact_division: false,
                real_calls: false,
            },
        }
    }
}

/// How a device divides its work-groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubGroups {
    /// The sub-group sizes that a kernel may require.
    pub sizes: &'static [u32],
    pub usual_size: u32,
    /// The most sub-groups in one work-group, at the smallest size.
    pub most: u32,
}

impl SubGroups {
    /// The bytes of local memory that a work-group's collectives take.
    pub fn collective_bytes(self) -> u64 {
        8 * u64::from(self.most + 1)
    }
}

/// A version of OpenCL C, of an extension or of a feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VersionNumber {
    pub major: u8,
    pub minor: u8,
}

impl VersionNumber {
    pub const V1_0: Self = Self { major: 1, minor: 0 };
    pub const V1_1: Self = Self { major: 1, minor: 1 };
    pub const V1_2: Self = Self { major: 1, minor: 2 };
    pub const V2_0: Self = Self { major: 2, minor: 0 };
    pub const V3_0: Self = Self { major: 3, minor: 0 };
    pub const V3_1: Self = Self { major: 3, minor: 1 };

    /// As a `cl_version`.
    pub fn packed(self) -> u32 {
        u32::from(self.major) << 22 | u32::from(self.minor) << 12
    }
}

impl fmt::Display for VersionNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// An extension or an optional feature. Its name is also a macro in kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capability {
    pub name: &'static str,
    pub version: VersionNumber,
}

// These two features belong to an extension, so kernels have them before 3.0 too.
const BYTE_DOT_PRODUCTS: &str = "__opencl_c_integer_dot_product_input_4x8bit";
const PACKED_DOT_PRODUCTS: &str = "__opencl_c_integer_dot_product_input_4x8bit_packed";

/// What a device's kernels may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Language {
    pub fp64: bool,
    pub int64_atomics: bool,
    /// Every device has it. Only the builtins' own source is written without.
    pub generic_space: bool,
    /// Whether float division and square roots can be rounded correctly.
    pub exact_division: bool,
    /// Whether a function may stay a real call. Otherwise every call is inlined.
    pub real_calls: bool,
}

impl Language {
    /// The versions of OpenCL C that every device has in full. `-cl-std` may name 2.0 too, but for its pipes and
    /// device-side enqueue.
    pub const VERSIONS: [VersionNumber; 5] = [
        VersionNumber::V1_0,
        VersionNumber::V1_1,
        VersionNumber::V1_2,
        VersionNumber::V3_0,
        VersionNumber::V3_1,
    ];
    /// Without `-cl-std`, the specification asks for the highest 1.x.
    pub const DEFAULT_VERSION: VersionNumber = VersionNumber::V1_2;
    /// The limit on a program's variable, whose initial value is copied through every stage of the compiler.
    pub const MAX_VARIABLE_BYTES: u64 = 64 << 20;
    /// Macros beside those of the extensions, in every version of OpenCL C.
    pub const MACROS: [(&str, &str); 5] = [
        ("__OPENCL_VERSION__", "310"),
        ("CL_VERSION_3_1", "310"),
        ("__IMAGE_SUPPORT__", "1"),
        (BYTE_DOT_PRODUCTS, "1"),
        (PACKED_DOT_PRODUCTS, "1"),
    ];

    /// The extensions that kernels see. Those of the host API alone are the runtime's to add.
    pub fn extensions(&self) -> impl Iterator<Item = Capability> + use<> {
        let table = [
            ("cl_khr_byte_addressable_store", true),
            ("cl_khr_global_int32_base_atomics", true),
            ("cl_khr_global_int32_extended_atomics", true),
            ("cl_khr_local_int32_base_atomics", true),
            ("cl_khr_local_int32_extended_atomics", true),
            ("cl_khr_int64_base_atomics", self.int64_atomics),
            ("cl_khr_int64_extended_atomics", self.int64_atomics),
            ("cl_khr_3d_image_writes", true),
            ("cl_khr_image2d_from_buffer", true),
            ("cl_khr_fp16", true),
            ("cl_khr_fp64", self.fp64),
            ("cl_khr_extended_bit_ops", true),
            ("cl_ext_float_atomics", true),
            ("cl_khr_subgroup_extended_types", true),
            ("cl_khr_subgroup_non_uniform_vote", true),
            ("cl_khr_subgroup_ballot", true),
            ("cl_khr_subgroup_non_uniform_arithmetic", true),
            ("cl_khr_subgroup_shuffle", true),
            ("cl_khr_subgroup_shuffle_relative", true),
            ("cl_khr_subgroup_clustered_reduce", true),
            ("cl_khr_subgroup_rotate", true),
            ("cl_intel_subgroups", true),
            ("cl_intel_subgroups_short", true),
            ("cl_intel_required_subgroup_size", true),
        ];
        offered(table, VersionNumber::V1_0)
            .chain(offered([("cl_khr_integer_dot_product", true)], VersionNumber::V2_0))
    }

    pub fn double_atomics(&self) -> bool {
        self.fp64 && self.int64_atomics
    }

    /// The optional features of OpenCL C 3.0.
    pub fn features(&self) -> impl Iterator<Item = Capability> + use<> {
        let table = [
            ("__opencl_c_int64", true),
            ("__opencl_c_images", true),
            ("__opencl_c_3d_image_writes", true),
            ("__opencl_c_read_write_images", true),
            ("__opencl_c_fp64", self.fp64),
            (BYTE_DOT_PRODUCTS, true),
            (PACKED_DOT_PRODUCTS, true),
            ("__opencl_c_generic_address_space", self.generic_space),
            ("__opencl_c_program_scope_global_variables", true),
            ("__opencl_c_subgroups", true),
            ("__opencl_c_work_group_collective_functions", true),
            ("__opencl_c_atomic_order_acq_rel", true),
            ("__opencl_c_atomic_order_seq_cst", true),
            ("__opencl_c_atomic_scope_device", true),
            ("__opencl_c_atomic_scope_all_devices", true),
            ("__opencl_c_ext_fp32_global_atomic_add", true),
            ("__opencl_c_ext_fp32_global_atomic_min_max", true),
            ("__opencl_c_ext_fp32_local_atomic_add", true),
            ("__opencl_c_ext_fp32_local_atomic_min_max", true),
            ("__opencl_c_ext_fp64_global_atomic_add", self.double_atomics()),
            ("__opencl_c_ext_fp64_global_atomic_min_max", self.double_atomics()),
            ("__opencl_c_ext_fp64_local_atomic_add", self.double_atomics()),
            ("__opencl_c_ext_fp64_local_atomic_min_max", self.double_atomics()),
        ];
        offered(table, VersionNumber::V3_0)
    }
}

fn offered<const N: usize>(
    table: [(&'static str, bool); N],
    version: VersionNumber,
) -> impl Iterator<Item = Capability> {
    table.into_iter().filter(|&(_, offered)| offered).map(move |(name, _)| Capability { name, version })
}
