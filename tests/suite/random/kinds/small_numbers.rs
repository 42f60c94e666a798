//! Halves, dot products of bytes, and bit fields.

use super::{Argument, Kind, Scaffolding};

/// The operations that every device rounds alike. Whether `a * b + c` is fused is not among them, so no rule has both.
pub const HALVES: Kind = Kind {
    name: "halves",
    percent: 10,
    showpieces: &["$half_store"],
    rules: &[
        (
            "half",
            &[
                "($half `+ -` $half)",
                "product($half, $half)",
                "fma($half, $half, $half)",
                "`floor ceil rint trunc fabs -`($half)",
                "`copysign nextafter fdim`($half, $half)",
                "($condition ? $half : $half)",
                "select($half, $half, (short)$word_leaf)",
                "convert_half_`rte rtz rtp rtn`((int)$word * 0x1p-`12..40`f)",
                "(half)((float)$half * 1.0009765625f)",
            ],
        ),
        (
            "half_leaf",
            &[
                "hf",
                "as_half((ushort)$word_leaf)",
                "(half)(`char short int`)$word_leaf",
                "tints[item].`x y z w`",
                "`0.0h 1.0h -0.1h 6e-8h HALF_MAX`",
            ],
        ),
        (
            "word",
            &[
                "(uint)as_ushort($half)",
                "(uint)(int)$half",
                "(uint)convert_`char ushort int`_sat_`rte rtn`($half)",
            ],
        ),
        ("condition", &["`isnan isinf isnormal signbit`($half)", "($half `< >= == !=` $half)"]),
        ("statement", &["hf = $half;", "$half_store"]),
        (
            "half_store",
            &[
                "tints[item].`x y z w` = $half;",
                "tints[item] = tints[item].wzyx `+ *` $half;",
                "tints[item] = shuffle(tints[item], convert_ushort4(quad));",
                "tints[item] = tints[item] < $half ? tints[item].yxwz : (half4)$half;",
                "for (uint n = $word % 3; n > 0; n--) hf = fma(hf, 0.75h, $half);",
            ],
        ),
    ],
    scaffolding: |_| Scaffolding {
        definitions:
            "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\nhalf product(half a, half b) { return a * b; }\n"
                .into(),
        parameters: vec![("global half4 *tints", Argument::Random(8))],
        variables: "half hf = (char)u;\n",
        results: "v += as_ushort(hf);\n",
        ..Scaffolding::default()
    },
};

pub const BYTES_AND_BITS: Kind = Kind {
    name: "bytes_and_bits",
    percent: 8,
    showpieces: &["v += $dot;"],
    rules: &[
        (
            "dot",
            &[
                "(uint)dot(as_`char4 uchar4`((uint)$word), as_`char4 uchar4`((uint)$word))",
                "(uint)dot_acc_sat_4x8packed_`uu_uint ss_int us_int su_int`($word, $word, $word)",
            ],
        ),
        (
            "word",
            &[
                "$dot",
                "(uint)bitfield_extract_`signed unsigned`((`uint int ulong`)$word, $word % 17, $word % 17)",
                "bitfield_insert((uint)$word, (uint)$word, $word % 17, `0..17`)",
                "(uint)bit_reverse((`uchar short uint`)$word)",
            ],
        ),
    ],
    scaffolding: super::bare,
};
