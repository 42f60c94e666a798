//! Accesses whose every byte matters: narrow, padded, punned, indirect, or to memory that nothing has written.

use fastrand::Rng;

use super::groups::LANES;
use super::{Argument, Kind, Scaffolding};

/// Stores of the low part of a wide value. Each buffer has one element for each work-item, so a store that is too
/// wide meets a neighbour or the guard.
pub const NARROWING: Kind = Kind {
    name: "narrowing",
    percent: 15,
    showpieces: &["$narrowing", "$narrowing $narrowing"],
    rules: &[
        ("statement", &["$narrowing"]),
        ("lanes", LANES),
        (
            "some",
            &[
                "if (get_local_id(0) == `0 0 1 7 get_local_size(0)-1`)",
                "if (get_local_id(0) % `8 16` == `0 0 7`)",
                "if (`$lanes $lanes $condition item==items-1 true`)",
            ],
        ),
        (
            "narrowing",
            &[
                "{ uint whole = words[PLACE_OF(item)] `*= += ^=` `3 $word`; $some `octets halves`[PLACE_OF(item)] = whole; }",
                "{ int whole = planes[item] = $word; $some `octets halves`[PLACE_OF(item)] = whole; }",
                "{ ulong whole = longs[PLACE_OF(item)] `*= += ^=` `3 ul`; $some `words words halves octets`[PLACE_OF(item)] = whole; }",
                "$some `octets halves words`[PLACE_OF(item)] = `u ul $word`;",
                "$some octets[PLACE_OF(item)] = `convert_uchar_sat($word) min($word,255u)`;",
            ],
        ),
    ],
    scaffolding: |_| Scaffolding {
        definitions: "#define PLACE_OF(item) (`item item item items-1-item`)\n".into(),
        parameters: vec![
            ("global uchar *octets", Argument::Random(1)),
            ("global ushort *halves", Argument::Random(2)),
            ("global uint *words", Argument::Random(4)),
            ("global ulong *longs", Argument::Random(8)),
        ],
        ..Scaffolding::default()
    },
};

/// Loops along a row of the work-item's own, of any length, which are unrolled so that lanes move records.
pub const ROWS: Kind = Kind {
    name: "rows",
    percent: 12,
    showpieces: &["$walk", "$walk $walk"],
    rules: &[
        ("statement", &["$walk"]),
        ("length", &["`41 16 32 37`", "(int)(salt % 42)", "(int)(u % 42)", "(int)rounds * 10"]),
        (
            "along",
            &[
                "v = v * 3 + rows[item * 41 + k];",
                "rows[item * 41 + k] `= += ^=` v += k;",
                "rows[item * 41 + k] = v = v * 5 + rows[item * 41 + 40 - k];",
                "v ^= rows[item * 41 + k] = bytes[item % 64 * 128 + k] + v;",
                "v = v * 7 + in[x % 64 * 64 + k] - in[x % 64 * 64 + k + `1 3`];",
            ],
        ),
        (
            "walk",
            &[
                "for (int k = `0 0 1`; k < $length; k++) { $along }",
                "for (int k = $length - 1; k >= 0; k--) { $along }",
                "for (global Cell *at = rows + item * 41, *end = at + $length; at < end; at++) *at = v += *at;",
            ],
        ),
    ],
    scaffolding: |random| {
        let (cell, size) = random.choice([("ushort", 2), ("uint", 4), ("uint", 4), ("ulong", 8)]).unwrap();
        Scaffolding {
            definitions: format!("typedef {cell} Cell;\n"),
            parameters: vec![("global Cell *rows", Argument::Random(41 * size))],
            ..Scaffolding::default()
        }
    },
};

/// 3-vectors, whose fourth element is stored as zero.
pub const TRIPLES: Kind = Kind {
    name: "triples",
    percent: 12,
    showpieces: &["triples[item] = $triple;", "$triple_store"],
    rules: &[
        (
            "triple",
            &[
                "($triple `+ - *` $triple)",
                "($triple * (Element)2)",
                "$triple.`zyx xxy`",
                "turned($triple)",
                "($condition ? $triple : $triple)",
            ],
        ),
        (
            "triple_leaf",
            &[
                "three",
                "triples[item]",
                "(Triple)((Element)$word_leaf)",
                "((Triple)((Element)u, (Element)x, (Element)7))",
                "TRIPLE(quad.xyz)",
            ],
        ),
        (
            "word",
            &["(uint)$triple.`x y z`", "(uint)((global uchar *)(triples + item))[$word % sizeof(Triple)]"],
        ),
        ("statement", &["three = $triple;", "three.`x z xy` = (Element)$word;", "$triple_store"]),
        (
            "triple_store",
            &[
                "triples[item] `= += *=` $triple;",
                "triples[item].`x z yz` = (Element)$word;",
                "{ Triple some[2] = {$triple, three}; triples[item] = some[$word & 1]; }",
                "{ Triple some[2] = {$triple, three}; v += ((Element *)some)[$word % 8] != 0; }",
                "near_triples[MEMBER] = $triple; v += ((local Element *)(near_triples + MEMBER))[3] != 0;",
                "near_triples[MEMBER] = $triple; triples[item] = near_triples[MEMBER];",
            ],
        ),
        (
            "exchange",
            &["near_triples[MEMBER] = $triple; $sync triples[item] = near_triples[$neighbour]; $sync"],
        ),
    ],
    scaffolding: |random| {
        let elements = [("uchar", 1), ("short", 2), ("uint", 4), ("float", 4), ("float", 4), ("ulong", 8)];
        let (element, size) = random.choice(elements).unwrap();
        Scaffolding {
            definitions: format!(
                "typedef {element} Element;\ntypedef {element}3 Triple;\n#define TRIPLE convert_{element}3\n\
                 Triple turned(Triple t) {{ return t.yzx; }}\n"
            ),
            parameters: vec![("global Triple *triples", Argument::Random(4 * size))],
            variables: "local Triple near_triples[128];\nTriple three = (Element)x;\n",
            results: "v += (uint)three.x + (uint)three.y * 3 + (uint)three.z * 5;\n",
            ..Scaffolding::default()
        }
    },
};

/// Structs and unions with holes, which are copied whole, passed and returned.
pub const PADDING: Kind = Kind {
    name: "padding",
    percent: 12,
    showpieces: &["padded[item] = $padded;", "$padded_store"],
    rules: &[
        ("field", &["`tag a b`"]),
        ("padded", &["changed($padded, $word)", "($condition ? $padded : $padded)", "$padded_leaf"]),
        ("padded_leaf", &["held", "padded[item]", "made($word_leaf)", "((Padded){.$field = $word_leaf})"]),
        ("word", &["(uint)$padded.$field", "(uint)((uchar *)&held)[$word % sizeof held]"]),
        ("statement", &["held = $padded;", "held.$field = $word;", "$padded_store"]),
        (
            "padded_store",
            &[
                "padded[item] = $padded;",
                "padded[item].$field = $word;",
                "{ Padded copy = padded[item]; copy.$field += $word; padded[item] = copy; }",
                "{ Padded some[3] = {$padded}; some[$word % 3].$field = u; padded[item] = some[$word % 3]; }",
                "near_padded[MEMBER] = $padded; near_padded[MEMBER].$field = $word; padded[item] = near_padded[MEMBER];",
            ],
        ),
        ("exchange", &["near_padded[MEMBER] = $padded; $sync padded[item] = near_padded[$neighbour]; $sync"]),
    ],
    scaffolding: padding,
};

fn padding(random: &mut Rng) -> Scaffolding {
    let layouts = [
        ("struct { uchar tag; ushort a; uchar b; }", 6),
        ("struct { uchar tag, b; uint a; }", 8),
        ("struct { uchar tag; uint a; ushort b; }", 12),
        ("struct { uint a; uchar tag; ulong b; }", 16),
        ("struct { ushort a; ulong b; uchar tag; }", 24),
        ("struct { uchar tag; float3 spare; uint a; ushort b; }", 48),
        ("union { uchar tag; ushort a; ulong b; }", 8),
        ("union { struct { uchar tag; uint a; }; ushort b; uchar raw[11]; }", 12),
    ];
    let (layout, size) = random.choice(layouts).unwrap();
    Scaffolding {
        definitions: format!(
            "typedef {layout} Padded;\n\
             Padded made(uint x) {{ Padded p; p.b = x >> 3; p.a = x; p.tag = x >> 9; return p; }}\n\
             Padded changed(Padded p, uint x) {{ p.$field ^= x; return p; }}\n"
        ),
        parameters: vec![("global Padded *padded", Argument::Random(size))],
        variables: "local Padded near_padded[128];\nPadded held = `made(u) padded[item] {0}`;\n",
        results: "v += held.tag + held.a * 3u + (uint)held.b * 5;\n",
        ..Scaffolding::default()
    }
}

/// Private and local memory starts as zero. The reference clears the kernel's own variables itself.
pub const UNWRITTEN: Kind = Kind {
    name: "unwritten",
    percent: 10,
    showpieces: &["if ($condition) `P: $unwritten` = $word; v += `P`;", "v += `P: $unwritten`; `P` = $word;"],
    rules: &[
        (
            "unwritten",
            &["blank", "blank4.`x w`", "blanks[`u v salt item` % 9]", "tile[MEMBER]", "scratch[MEMBER]"],
        ),
        ("word", &["$unwritten", "perhaps($word)"]),
        (
            "statement",
            &[
                "$unwritten `= +=` $word;",
                "{ uint inner; if ($condition) inner = $word; v += inner; }",
                "{ ushort inner[5]; inner[$word % 5] = u; v += inner[$word % 5]; }",
            ],
        ),
    ],
    scaffolding: |_| Scaffolding {
        definitions: "uint perhaps(uint x) { uint y; if (x & 4) y = x; return y; }\n".into(),
        parameters: vec![("local uint *scratch", Argument::Local(512))],
        variables: "\
local uint tile[128];
uint blank, blanks[9]; uint4 blank4;
#ifdef REFERENCE
blank4 = blank = tile[MEMBER] = scratch[MEMBER] = 0;
for (int k = 0; k < 9; k++) blanks[k] = 0;
#endif
",
        results: "v += blank + blank4.x * 3 + blank4.w * 5 + blanks[u % 9];\n",
        ..Scaffolding::default()
    },
};

/// A private array, read and written as other types at any alignment.
pub const PUNNING: Kind = Kind {
    name: "punning",
    percent: 10,
    showpieces: &["$punned"],
    rules: &[
        ("offset", &["$word_leaf", "$uniform", "(uint)$id", "`0..24`u"]),
        ("scalar", &["(*(`T: ushort uint uint ulong` *)(raw + $offset % (25 - sizeof(`T`))))"]),
        ("word", &["(uint)$scalar", "as_uint(*(float *)(raw + $offset % 21))"]),
        ("statement", &["$punned"]),
        (
            "punned",
            &[
                "$scalar `= ^=` `ul $word`;",
                "ul += $scalar;",
                "quad += *(uint4 *)(raw + $offset % 9);",
                "*(uint4 *)(raw + $offset % 9) = quad;",
                "pair += *(ushort2 *)(raw + $offset % 21);",
            ],
        ),
    ],
    // Plain stores fill the array, since one that `memset` touches is not interleaved with other lanes'. `raw` hides
    // its alignment from Clang, which then takes each pointer's type at its word.
    scaffolding: |_| Scaffolding {
        variables: "`uchar ushort uint` cells[24];\nuchar *raw = (uchar *)cells;\nfor (int k = 0; k < 24; k++) cells[k] = u * k + x;\n",
        results: "for (int k = 0; k < 24; k++) v = v * 3 + cells[k];\n",
        ..Scaffolding::default()
    },
};

/// A work-item reaches its own words both through `out` and by a way that does not show where it leads.
pub const POINTERS: Kind = Kind {
    name: "pointers",
    percent: 10,
    showpieces: &["$both_ways"],
    rules: &[
        // Each is `own`, or at most three words past it.
        (
            "pointer",
            &[
                "links[item].pointer",
                "links[item].pointer",
                "((global uint *)links[item].bits)",
                "((global uint *)((ulong)own + ($word & 12)))",
                "((global uint *)((ulong)in + ((ulong)own - (ulong)in)))",
                "((global uint *)upsample((uint)((ulong)own >> 32), (uint)(ulong)own))",
                "ways[$word & 1]",
            ],
        ),
        ("word", &["$pointer[`0..4`]"]),
        (
            "statement",
            &[
                "$both_ways",
                "$pointer[`0..4`] = $word;",
                "links[item].pointer = own + ($word & 3);",
                "ways[$word & 1] = $pointer;",
            ],
        ),
        (
            "both_ways",
            &[
                "{ uint before = own[`N: 0..4`]; $pointer[`N`] += $word | 1; v += own[`N`] - before; }",
                "own[`N: 0..4`] = $word; v += $pointer[`N`]; own[`N`] = u;",
                "for (uint n = 0; n <= rounds; n++) { own[`N: 0..4`] += n; $pointer[`N`] *= 3; }",
            ],
        ),
    ],
    // `relocate` leaves the pointers before a launch. Afterwards it makes offsets of them, which can be compared.
    scaffolding: |_| Scaffolding {
        definitions: "typedef union { global uint *pointer; ulong bits; } Link;\n".into(),
        parameters: vec![("global Link *links", Argument::Zeroed(8))],
        variables: "global uint *ways[2] = {own, own + 1};\n",
        other_kernels: "\
kernel void relocate(global Link *links, global uint *out, int attaches) {
    size_t item = get_global_id(0);
    if (attaches) links[item].pointer = out + 8 * item; else links[item].bits -= (ulong)out;
}
",
        ..Scaffolding::default()
    },
};
