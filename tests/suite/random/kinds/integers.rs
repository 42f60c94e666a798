//! Integer arithmetic that C leaves undefined, and Cruller does not.

use super::{Kind, Scaffolding, bare};

/// Signed arithmetic that wraps, followed by what an optimiser would get wrong if it assumed otherwise.
pub const OVERFLOW: Kind = Kind {
    name: "overflow",
    percent: 15,
    showpieces: &["$signed_use"],
    rules: &[
        (
            "int",
            &[
                "($id * $factor ^ y * $factor)",
                "($id * $factor + (int)$uniform)",
                "($int `+ - * ^` $int)",
                "($int * $factor)",
                "($int + 2147483`548..648`)",
                "($int << `1..31`)",
                "(-$int)",
            ],
        ),
        ("int_leaf", &["($id * $factor)", "($id + 2147483`548..648`)", "(int)$word_leaf", "i"]),
        ("factor", &["`73856093 19349663 83492791 1103515245 16777619 33554432 -1640531535`"]),
        (
            "long",
            &[
                "($long `+ - *` $long)",
                "((long)$int * 6364136223846793005l)",
                "($long << `1..63`)",
                "(-$long)",
            ],
        ),
        (
            "long_leaf",
            &["($id * 6364136223846793005l)", "($id + 9223372036854775`708..808`l)", "(long)$int", "l"],
        ),
        (
            "word",
            &[
                "(uint)(`$int $long` `/ %` `2 7 1000 65536`)",
                "(uint)((`long ulong`)$int >> `8..40`)",
                "(uint)($long >> `32..64`)",
                "(uint)`min max`($int, `0 1000`)",
                "abs($int)",
                "as_uint((float)$int)",
            ],
        ),
        (
            "condition",
            &["(`$int $long` `< >=` 0)", "(`A: $int $long` + `1..100` > `A`)", "(`A: $int` * 4 / 4 == `A`)"],
        ),
        ("statement", &["$signed_use"]),
        (
            "signed_use",
            &[
                "{ int cell = $int % 1000; v += cell < 0 ? cell + 1000 : cell; }",
                "{ `T: int long` hash = `$int $long`; if (hash < 0) hash = ~hash; v += hash / 65536 % 251; }",
                "l += $int;",
                "i = i * 31 + $int;",
                "for (int n = 2147483647 - (int)($word & 3); n > 0; n++) v = v * 3 + 1;",
            ],
        ),
    ],
    scaffolding: bare,
};

/// Indices in `int` that are in bounds in the end, though some wrap or stray on the way.
pub const INDICES: Kind = Kind {
    name: "indices",
    percent: 15,
    showpieces: &["v += in[$wrapping];", "v += bytes[$wrapping];", "v += $astray;", "$indexed"],
    rules: &[
        ("index", &["$wrapping", "$wrapping", "$plain"]),
        ("word", &["$astray", "in[`$wrapping $plain`]"]),
        ("statement", &["$indexed"]),
        (
            "plain",
            &[
                "(y * (int)get_global_size(0) + x)",
                "(x * (int)rounds + y)",
                "((y + `0..3`) * items + $id - x + 227)",
                "(2 * ($id + `0..9`) - x + 227)",
                "(($id << `1..4`) | `0..2`)",
                "($id / 8 * 16 + $id % 8)",
                "(int)abs($id - `0..64`)",
                "mad24(y, `1..500`, $id)",
            ],
        ),
        // The first few are the id itself, and in the rest it wraps partway through a pack.
        (
            "wrapping",
            &[
                "($id + 2147483600 + 2147483600 + 96)",
                "($id + `K: $near (int)salt` - `K`)",
                "($id * 3 * -1431655765)",
                "($id * 65536 * 65536 + $id)",
                "($id * 1073741824 * 4 + $id)",
                "(($id + $near) / 16777216 + 128)",
                "(($id + $near) % 1000 + 1000)",
                "((($id + $near) >> `21..31`) + 1024)",
                "(($id * 33554432 >> 25) + 64)",
                "($id * 73856093 % 1000 + 1000)",
                "($id + $near < 0 ? $id : 300 - $id)",
                "(int)((long)($id + $near) / 1048576 + 2048 & 2047)",
                "clamp($id + $near, 0, `1..4000`)",
            ],
        ),
        ("near", &["2147483`548..648`"]),
        (
            "astray",
            &[
                "(in + `K: 5000 100000 2000000000`)[$id - `K`]",
                "(in - `K: 5000 100000 2000000000`)[$id + `K`]",
                "(in + 2147483648l)[$id + INT_MIN]",
                "(in - 4294967000l)[$id + 4294967000u]",
                "(in - (int)salt)[(long)(int)salt + $id]",
                "(in + (`I: $id` + `K: $near`))[$id - (long)(`I` + `K`)]",
                "(uint)(bytes + (`I: $id` + `K: $near`))[`I` + `K` < 0 ? 2147483648l : -2147483548l]",
                "(array - `K: 12..1000`)[(int)($word % 12) + `K`]",
            ],
        ),
        (
            "indexed",
            &[
                "planes[item * 3 * -1431655765] += $word;",
                "planes[item + 2147483600 + 2147483600 + 96] ^= $word;",
                "(planes + 2147483648l)[item + INT_MIN] += $word;",
                "(own - `K: 8..100000`)[`K` + `0..7`] = $word;",
                "for (int n = 0; n < (int)rounds; n++) v += in[$id * (int)rounds + n];",
                "for (int n = `K: $near`, m = 0; m < $id % 5; m++, n += 40) v += in[n - `K` + $id];",
                "for (int n = $id; n < 600; n += items + 90) v += bytes[n * `1..4` + y];",
            ],
        ),
    ],
    scaffolding: bare,
};

/// Conversions and divisions whose operands are out of range, wherever a compiler might fold them. The reference
/// cannot see the operands, so it gives what they come to at run time.
pub const CONSTANTS: Kind = Kind {
    name: "constants",
    percent: 12,
    showpieces: &["$folded"],
    rules: &[
        ("integer", &["`char uchar short ushort int int uint long ulong`"]),
        ("wide", &["`int int uint long ulong`"]),
        (
            "far",
            &["KNOWN(`INFINITY -INFINITY NAN 256.0f -1.0f 70000.5f 2147483648.0f -3e9f 5e9f 1e19f -1e30f`)"],
        ),
        ("divisor", &["KNOWN(`0 0 -1`)"]),
        ("least", &["`INT_MIN LONG_MIN 7`"]),
        (
            "undefined",
            &[
                "($integer)$far",
                "convert_$integer($far)",
                "(($wide)$word `/ %` $divisor)",
                "($least `/ %` $divisor)",
                "(($wide)$word `/ %` divisors[`0..2`])",
                "truncated($far)",
                "`quotient rest`(`INT_MIN (int)$word`, $divisor)",
                "convert_`int uint uchar`4((float4)($far, 1.5f, $far, u)).`x z`",
                "((int2)(INT_MIN, u) `/ %` (int2)($divisor, $divisor)).`x y`",
                "limit",
            ],
        ),
        ("word", &["(uint)$undefined"]),
        ("statement", &["$folded"]),
        (
            "folded",
            &[
                "ul += $undefined;",
                "own[`0..7`] = 5 + $undefined;",
                "{ `T: $integer` best = $far; for (uint n = 0; n < rounds; n++) best = min(best, (`T`)in[x + n]); l ^= best; }",
                "{ const $integer fixed = $far; ul ^= fixed; }",
                "{ const float fixed = $far; ul ^= ($integer)fixed; }",
                "{ `const volatile /**/` $wide tile = $divisor; own[`0..7`] = 5 + (int)$word `/ %` tile; }",
                "{ $integer list[3] = {$far, 2, $far}; ul += list[$word % 3]; }",
                "{ const int list[2] = {INT_MIN / $divisor, 7 % $divisor}; v += list[$word & 1]; }",
                "{ Record fixed = {$far, {1, $far}, $far}; record = fixed; }",
            ],
        ),
    ],
    scaffolding: |_| Scaffolding {
        definitions: "\
#ifdef REFERENCE
#define KNOWN(x) ((x) + (int)get_global_offset(2))
#define limit ((`T: $integer`)`F: $far`)
#else
#define KNOWN(x) (x)
constant `T` limit = `F`;
#endif
constant int divisors[2] = {0, -1};
$integer truncated(float x) { return x; }
int quotient(int x, int by) { return x / by; }
int rest(int x, int by) { return x % by; }
"
        .into(),
        ..Scaffolding::default()
    },
};
