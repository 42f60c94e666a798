//! Floats, in operations that every device rounds alike.
//!
//! A NaN that arithmetic made is seen as the canonical one, and one that is only moved keeps its bits.

use super::{Argument, Kind, Scaffolding};

pub const NANS: Kind = Kind {
    name: "nans",
    percent: 12,
    showpieces: &["$float_store"],
    rules: &[
        // Each is a NaN in some work-items, and exact in the others. A GPU's division and roots are not exact.
        (
            "made",
            &[
                "sqrt($zero_or_one - 1.0f)",
                "sqrt(-1.0f - (uchar)$word_leaf)",
                "(0.0f / $zero_or_one)",
                "($zero_or_one * INFINITY)",
                "(($condition ? INFINITY : 1.0f) - INFINITY)",
                "`log log2 rsqrt`(-1.0f - $zero_or_one)",
                "acos(2.0f + $zero_or_one)",
            ],
        ),
        ("zero_or_one", &["(float)($word_leaf >> `0..4` & 1)"]),
        (
            "payload",
            &["as_float($word_leaf | 0x7f`8 c`00000)", "floats[item].`x y z w`", "as_float(0xffc01234)"],
        ),
        (
            "float",
            &[
                "$made",
                "$payload",
                "($float `+ - *` $float)",
                "($float `* + -` `1.0f 0.0f -0.0f -1.0f`)",
                "(-$float + fabs($float))",
                "fma($float, $float, $float)",
                "($condition ? $float : $float)",
                "replaced($float, `NAN 0.0f $payload`)",
            ],
        ),
        ("float_leaf", &["f", "$made", "$payload", "(float)(short)$word_leaf"]),
        ("word", &["as_uint($float)", "(uint)(int)$float"]),
        ("condition", &["isnan($float)", "($float `< >= == !=` $float)"]),
        ("statement", &["f = $float;", "$float_store"]),
        (
            "float_store",
            &[
                "floats[item].`x y z w` = $float;",
                "floats[item].`x y z w` = replaced($made, `NAN NAN -1.0f $payload`);",
                "floats[item] = (float4)($payload, $made, f, $float);",
                "floats[item] = floats[item].wzyx `+ *` $float;",
                "{ float kept[3] = {$made, $payload, f}; f = kept[$word % 3]; }",
                "for (uint n = $word % 3; n > 0; n--) f = f * 0.5f + $float;",
            ],
        ),
    ],
    scaffolding: |_| Scaffolding {
        definitions: "float replaced(float x, float by) { return isnan(x) ? by : x; }\n".into(),
        parameters: vec![("global float4 *floats", Argument::Random(16))],
        variables: "float f = (short)u;\n",
        results: "v += as_uint(f);\n",
        ..Scaffolding::default()
    },
};

/// Division and roots of doubles are exact everywhere.
pub const DOUBLES: Kind = Kind {
    name: "doubles",
    percent: 8,
    showpieces: &["doubles[item].`x y` = $double;", "d = fmin(fabs($double), 1e18);"],
    rules: &[
        (
            "double",
            &[
                "($double `+ - *` $double)",
                "($double / ($word + 1.0))",
                "fma($double, $double, $double)",
                "sqrt(fabs($double))",
                "`floor rint trunc -`($double)",
                "`fmin fmax`($double + 0.0, $double + 0.0)",
                "($condition ? $double : $double)",
                "(double)(float)fmin(fabs($double) + 1.0, 1e30)",
            ],
        ),
        ("double_leaf", &["d", "(double)`l ul $word_leaf`", "((int)$word_leaf * 0.001)", "`0.1 3.0 1e-300`"]),
        (
            "word",
            &["(uint)(`int uint long ulong short`)$double", "(uint)convert_long_sat_`rte rtn`($double)"],
        ),
        ("condition", &["($double `< >=` $double)"]),
        (
            "statement",
            &[
                "d = fmin(fabs($double), 1e18);",
                "doubles[item].`x y` = $double;",
                "doubles[item] = convert_double2(quad.lo) * $double;",
                "doubles[item] = doubles[item].yx;",
                "ul ^= as_ulong(sqrt($double));",
            ],
        ),
    ],
    scaffolding: |_| Scaffolding {
        parameters: vec![("global double2 *doubles", Argument::Random(16))],
        variables: "double d = (int)u * 0.125;\n",
        results: "ul ^= as_ulong(d + 0.0);\n",
        ..Scaffolding::default()
    },
};

/// Floats round the least normal one, where they are flushed. Tier 2 knows those that come from `rounds`.
///
/// Devices differ on a result that rounds up to the least normal float, which about one seed in 2,500 meets.
pub const DENORMALS: Kind = Kind {
    name: "denormals",
    percent: 0,
    showpieces: &["$small_store"],
    rules: &[
        (
            "small",
            &[
                "($small `+ -` $small)",
                "($small * $scale)",
                "($small `+ -` `0.0f -0.0f (float)(rounds>>9)`)",
                "fma($small, $scale, $small)",
                "`- fabs`($small)",
                "(`floor ceil`($small) * 0x1p-120f)",
                "`fmin fmax min max`($small, `$small 0.0f 1.0f -1.0f`)",
                "copysign($small, $small)",
                "($condition ? $small : $small)",
                "lesser($small, $small)",
                "added_if($condition, $small, $small)",
                "((float2)($small, $small) * $scale + $small).`x y`",
            ],
        ),
        (
            "small_leaf",
            &[
                "g",
                "as_float($word_leaf & 0x8`0 1 3``7 f`fffff)",
                "as_float(rounds << `0 12 22 23`)",
                "`0x1p-130f -0x1p-149f 0x1p-126f -0x1.8p-126f 0.0f`",
            ],
        ),
        (
            "scale",
            &["`1.0f -1.0f 0.5f 0.3f 3.0f`", "(float)rounds", "(float)($word_leaf & 3)", "(rounds * 0.25f)"],
        ),
        ("word", &["as_uint($small)", "(uint)(int)($small * 0x1p127f * 64)"]),
        (
            "condition",
            &[
                "($small `< <= > == !=` `$small 0.0f 0x1p-126f`)",
                "`isnormal __builtin_iszero __builtin_issubnormal signbit`($small)",
            ],
        ),
        ("statement", &["g = $small;", "$small_store"]),
        (
            "small_store",
            &[
                "smalls[item].`x y z w` = $small;",
                "smalls[item] = (float4)($small, $small, g, $small) * $scale;",
                "smalls[item] = max((float4)($small, g, $small, $small), $small);",
                "{ float kept[3] = {$small, $small, g}; g = kept[$word % 3] * $scale; }",
                "for (uint n = `rounds 5 $word%3`; n > 0; n--) g = g * $scale + $small;",
            ],
        ),
    ],
    scaffolding: |_| Scaffolding {
        definitions: "// options: -cl-denorms-are-zero
float lesser(float x, float y) { return x < y ? x : y; }
float added_if(bool adds, float x, float y) { return adds ? x + y : x; }
"
        .into(),
        parameters: vec![("global float4 *smalls", Argument::Random(16))],
        variables: "float g = as_float(u >> 7);\n",
        results: "v += as_uint(g);\n",
        ..Scaffolding::default()
    },
};
