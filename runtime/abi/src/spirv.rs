//! What the runtime and the compiler both know of SPIR-V: how a module is framed, and what of it a device takes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use crate::{BuildOptions, DeviceKind, Language, VersionNumber};

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;
const MAX_BYTES: usize = 64 << 20;
/// The specification's own limit.
const MAX_ID_BOUND: u32 = 0x3f_ffff;

/// The newest version that is read. So are all before it.
pub const NEWEST: VersionNumber = VersionNumber { major: 1, minor: 4 };

pub const INSTRUCTION_SET: &str = "OpenCL.std";

/// The bits of specialisation constants, by their `SpecId`.
pub type Constants = BTreeMap<u32, u64>;

/// A module for the compiler to translate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input<'a> {
    pub bytes: Cow<'a, Bytes>,
    pub constants: Cow<'a, Constants>,
    pub options: Cow<'a, BuildOptions>,
    pub device: DeviceKind,
}

/// Whether `bytes` start as a module does, in either byte order.
pub fn has_magic(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC.to_le_bytes()) || bytes.starts_with(&MAGIC.to_be_bytes())
}

/// A module whose header is sound, and whose instructions end where it does.
pub struct Words(Vec<u32>);

impl Words {
    pub fn new(bytes: &[u8]) -> Result<Self, String> {
        let (words, rest) = bytes.as_chunks();
        if !has_magic(bytes) {
            return Err("the module does not start with SPIR-V's magic number".into());
        } else if bytes.len() > MAX_BYTES {
            return Err(format!("the module is over the limit of {MAX_BYTES} bytes"));
        } else if !rest.is_empty() || words.len() < HEADER_WORDS {
            return Err(format!("the module's {} bytes are not a header and whole words", bytes.len()));
        }
        let read = if words[0] == MAGIC.to_le_bytes() { u32::from_le_bytes } else { u32::from_be_bytes };
        let module = Self(words.iter().copied().map(read).collect());
        let [_, major, minor, _] = module.0[1].to_be_bytes();
        let end =
            module.instructions().last().map_or(HEADER_WORDS, |(at, _, operands)| at + 1 + operands.len());
        if major != NEWEST.major || minor > NEWEST.minor {
            Err(format!("the module is SPIR-V {major}.{minor}, and only 1.0 to {NEWEST} are supported"))
        } else if module.id_bound() > MAX_ID_BOUND {
            Err(format!("the module's bound on ids is over the limit of {MAX_ID_BOUND}"))
        } else if let Some(first) = module.0.get(end) {
            let count = first >> 16;
            let left = module.0.len() - end;
            Err(format!("the instruction at word {end} claims {count} words, of the {left} that are left"))
        } else {
            Ok(module)
        }
    }

    /// Every id is below this.
    pub fn id_bound(&self) -> u32 {
        self.0[3]
    }

    /// The place in words, the opcode and the operands of each instruction.
    pub fn instructions(&self) -> impl Iterator<Item = (usize, u32, &[u32])> {
        let mut next = HEADER_WORDS;
        std::iter::from_fn(move || {
            let at = next;
            let first = *self.0.get(at)?;
            next += (first >> 16) as usize;
            Some((at, first & 0xffff, self.0.get(at + 1..next)?))
        })
    }
}

/// SPIR-V's extensions, each with the extension of OpenCL C that a device needs for it.
const EXTENSIONS: &[(&str, Option<&str>)] = &[
    ("SPV_KHR_no_integer_wrap_decoration", None),
    ("SPV_KHR_linkonce_odr", None),
    ("SPV_KHR_expect_assume", None),
    ("SPV_KHR_bit_instructions", Some("cl_khr_extended_bit_ops")),
    ("SPV_KHR_integer_dot_product", Some("cl_khr_integer_dot_product")),
    ("SPV_KHR_subgroup_rotate", Some("cl_khr_subgroup_rotate")),
    ("SPV_EXT_shader_atomic_float_add", Some("cl_ext_float_atomics")),
    ("SPV_EXT_shader_atomic_float_min_max", Some("cl_ext_float_atomics")),
    ("SPV_INTEL_subgroups", Some("cl_intel_subgroups")),
];

/// SPIR-V's capabilities, each with the extension or feature of OpenCL C that a device needs for it.
const CAPABILITIES: &[(u32, Option<&str>)] = &[
    (4, None),                                                 // Addresses
    (5, None),                                                 // Linkage
    (6, None),                                                 // Kernel
    (7, None),                                                 // Vector16
    (8, None),                                                 // Float16Buffer
    (9, Some("cl_khr_fp16")),                                  // Float16
    (10, Some("cl_khr_fp64")),                                 // Float64
    (11, None),                                                // Int64
    (12, Some("cl_khr_int64_base_atomics")),                   // Int64Atomics
    (13, None),                                                // ImageBasic
    (14, Some("__opencl_c_read_write_images")),                // ImageReadWrite
    (18, Some("__opencl_c_subgroups")),                        // Groups
    (20, None),                                                // LiteralSampler
    (22, None),                                                // Int16
    (38, Some("__opencl_c_generic_address_space")),            // GenericPointer
    (39, None),                                                // Int8
    (43, None),                                                // Sampled1D
    (44, None),                                                // Image1D
    (46, None),                                                // SampledBuffer
    (47, None),                                                // ImageBuffer
    (58, Some("__opencl_c_subgroups")),                        // SubgroupDispatch
    (61, Some("cl_khr_subgroup_non_uniform_vote")),            // GroupNonUniform
    (62, Some("cl_khr_subgroup_non_uniform_vote")),            // GroupNonUniformVote
    (63, Some("cl_khr_subgroup_non_uniform_arithmetic")),      // GroupNonUniformArithmetic
    (64, Some("cl_khr_subgroup_ballot")),                      // GroupNonUniformBallot
    (65, Some("cl_khr_subgroup_shuffle")),                     // GroupNonUniformShuffle
    (66, Some("cl_khr_subgroup_shuffle_relative")),            // GroupNonUniformShuffleRelative
    (67, Some("cl_khr_subgroup_clustered_reduce")),            // GroupNonUniformClustered
    (5568, Some("cl_intel_subgroups")),                        // SubgroupShuffleINTEL
    (5569, Some("cl_intel_subgroups")),                        // SubgroupBufferBlockIOINTEL
    (5570, Some("cl_intel_subgroups")),                        // SubgroupImageBlockIOINTEL
    (5612, Some("__opencl_c_ext_fp32_global_atomic_min_max")), // AtomicFloat32MinMaxEXT
    (5613, Some("__opencl_c_ext_fp64_global_atomic_min_max")), // AtomicFloat64MinMaxEXT
    (5629, None),                                              // ExpectAssumeKHR
    (6017, Some("cl_khr_integer_dot_product")),                // DotProductInput4x8Bit
    (6018, Some("cl_khr_integer_dot_product")),                // DotProductInput4x8BitPacked
    (6019, Some("cl_khr_integer_dot_product")),                // DotProduct
    (6025, Some("cl_khr_extended_bit_ops")),                   // BitInstructions
    (6026, Some("cl_khr_subgroup_rotate")),                    // GroupNonUniformRotateKHR
    (6033, Some("__opencl_c_ext_fp32_global_atomic_add")),     // AtomicFloat32AddEXT
    (6034, Some("__opencl_c_ext_fp64_global_atomic_add")),     // AtomicFloat64AddEXT
];

pub fn extensions(language: &Language) -> impl Iterator<Item = &'static str> {
    offered(EXTENSIONS, language)
}

pub fn capabilities(language: &Language) -> impl Iterator<Item = u32> {
    offered(CAPABILITIES, language)
}

fn offered<T: Copy>(table: &[(T, Option<&str>)], language: &Language) -> impl Iterator<Item = T> {
    let has = |needed: &str| language.extensions().chain(language.features()).any(|each| each.name == needed);
    table.iter().filter(move |(_, needed)| needed.is_none_or(has)).map(|&(offer, _)| offer)
}
