//! The expressions and assignments that any kernel may have. Each has one defined value on every device.
//!
//! Arithmetic is unsigned, so it wraps. Signed types appear where nothing can overflow, and floats only in
//! operations that are exact. No expression has a side effect, and a work-item writes only what is its own.

use super::grammar::Rule;

pub const RULES: &[Rule] = &[
    ("variable", &["`c uc s us i u v l ul quad.x quad.w bytes4.y pair.s1 record.tag record.wide`"]),
    // An `int` under 256 that grows by one from each work-item to the next.
    ("id", &["`x x x item`"]),
    // A `uint` that is the same for a whole work-group.
    (
        "uniform",
        &[
            "`0..4294967296`u",
            "`0..9`u",
            "in[`0..4096`]",
            "salt",
            "rounds",
            "turn",
            "(uint)get_global_size(0)",
        ],
    ),
    // A `uint`.
    ("word", WORDS),
    ("edge", EDGES),
    ("word_leaf", &["$uniform", "(uint)`x y item`", "(uint)$variable", "(uint)$variable"]),
    // An `int` within the inputs, with room for a vector after it.
    ("index", INDICES),
    ("condition", CONDITIONS),
    ("condition_leaf", &["($word_leaf & `1 2 8`)", "($word_leaf % 3 == 0)", "(x < `0..40`)"]),
    ("statement", STATEMENTS),
];

const WORDS: &[&str] = &[
    "($word `+ - *` $word)",
    "($word `+ - *` $word)",
    "($word `^ & |` $word)",
    "($word `^ << >>` $word)",
    "($word `/ %` ($word % 97 + 1))",
    "(uint)((`int short long`)$word `/ % >>` (int)($word % 13 + 2))",
    "($condition ? $word : $word)",
    "`min max rotate add_sat sub_sat mul_hi abs_diff hadd`($word, $word)",
    "`clz popcount ~ mixed`($word)",
    "(uint)((`ul (ulong)l` `+ ^ *` (ulong)$word * $word) >> `0..64`)",
    "in[$index]",
    "in[$index]",
    "(uint)bytes[$index]",
    "$edge",
    "array[`$word $uniform` % 12]",
    "(uint)record.parts[$word % 3]",
    "(uint)convert_`int uchar short`_sat(fma((float)(short)$word, 0.375f, (float)(char)$word))",
    "as_uint(fmax((float)(int)$word, floor((float)$word * 0.25f) + 1.0f))",
    "as_uint(bytes4.`wzyx xxyy xyzw` + as_uchar4($word))",
    "table[$word & 7]",
    "(uint)(`char uchar short ushort`)$word",
];

/// Loads that reach the first or last byte of an input, where a wider one would meet the guard.
const EDGES: &[&str] = &[
    "in[4096 - items + item]",
    "in[items - 1 - item]",
    "in[min(4090 + $id, 4095)]",
    "in[4095 - `1..5` * item]",
    "(uint)bytes[16384 - items + item]",
    "(uint)bytes[16383 - `1..5` * item]",
    "vload3(item - items + 1365, in + 1).`x z`",
    "(uint)vload3(item - items + 5461, bytes + 1).`x z`",
    "(item + 9 < items ? in[4096 - items + item + 9] : 0)",
    "(item >= `N: 1..9` ? in[item - `N`] : 0)",
];

/// Most follow the patterns of real kernels.
const INDICES: &[&str] = &[
    "($id * `1..9` + `0..40`)",
    "(y * 100 + clamp($id + `-5..6`, 0, `1..100`))",
    "(($id + `0..6`) / `2 3 4 50 (int)rounds`)",
    "(($id + `-5..6`) & `1022 255 7 1008 0x155`)",
    "(($id + y) % `2 16 37 100 (int)rounds`)",
    "(`300..999` - $id)",
    "(int)(uchar)($id + `0..256`)",
    "(200 + (char)($id * `-5..6`) + (($id - 9) >> 1) + 5)",
    "(int)min((uint)$id + `-5..6`, `0..200`u)",
    "($id + (int)(turn % 64))",
    "(int)($word % 4079)",
];

const CONDITIONS: &[&str] = &[
    "(x `< >= == !=` `0..40`)",
    "($uniform & 1)",
    "($condition `&& ||` $condition)",
    "((int)$word < (int)$word_leaf)",
    "`any all`(as_int4(quad) > (int)$word_leaf)",
    "($word % `2..6` == 0)",
    "($word % `2..6` == 0)",
];

const STATEMENTS: &[&str] = &[
    "array[`$word_leaf $uniform` % 12] = $word;",
    "record.parts[$word_leaf % 3] = $word;",
    "quad = quad.yzwx * 3 + vload4(0, in + $index);",
    "quad.xyz ^= vload3(0, in + $index) >> ($word & 7);",
    "bytes4 += vload4(0, bytes + $index);",
    "pair ^= convert_ushort2(vload8(0, bytes + $index).s27);",
    "own[`0..7`] += $word;",
    "vstore`4(quad 3(quad.zyx 2(quad.hi`, 0, own + `0..4`);",
    "planes[`item 2*items-1-item`] ^= $word;",
    "vstore`4(bytes4 3(bytes4.wzy 2(bytes4.lo`, 0, (global uchar *)(planes + 2 * items + item));",
    "own[$word_leaf % 7] = $word;",
    "$variable = $word;",
    "$variable = $word;",
    "$variable = $word;",
    "$variable ^= $word;",
    "$variable ^= $word;",
];
