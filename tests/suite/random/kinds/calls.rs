//! Functions that stay real calls.
//!
//! A tower of calls that is never run puts the kernel past the budget for inlining. Every `noinline` then counts, and
//! the larger builtins stay calls too. Half of these kernels have their whole body in such a function, and with it
//! the code of their other kinds.

use fastrand::Rng;

use super::{Kind, Scaffolding};

pub const CALLS: Kind = Kind {
    name: "calls",
    percent: 0,
    showpieces: &["v += $called;", "record = bumped(record, $called);"],
    rules: &[
        (
            "called",
            &[
                "place($word % 4)",
                "(uint)bumped(record, $word).wide",
                "*element(array, $word)",
                "word_at((uchar *)array + $word % 45)",
                "looked_up(table, in + $index, $word)",
                "as_uint((uchar4)(rotated(bytes4.xyz, (short)$word, $condition), uc))",
                "shuffled(quad, $word).`x y z w`",
            ],
        ),
        ("word", &["$called"]),
        ("statement", &["record = bumped(record, $word);", "store(own + `0..7`, element(array, $word));"]),
    ],
    scaffolding,
};

const FUNCTIONS: &str = "#define CALLED __attribute__((noinline))
CALLED uint place(uint axis) { return get_global_id(axis) * 5 + get_global_size(axis) + get_work_dim(); }
CALLED Record bumped(Record old, uint by) { old.parts[by % 3] += by; old.wide ^= place(by % 2); return old; }
CALLED uint *element(uint *array, uint at) { return array + at % 12; }
CALLED uint word_at(uchar *bytes) { return *(uint *)bytes; }
CALLED uint looked_up(constant uint *row, global const uint *in, uint at) { return row[at & 7] * table[*in & 7]; }
CALLED uchar3 rotated(uchar3 three, short by, bool back) { return (back ? three.zxy : three.yzx) + (uchar)(by >> 9); }
CALLED void store(global uint *to, uint *from) { *to = *from; *from += 1; }
CALLED uint4 shuffled(uint4 quad, uint by) {
    uint words[24];
    for (uint k = 0; k < 6; k++) vstore4(quad * k + by, k, words);
    return vload4(0, words + by % 21);
}
";

fn scaffolding(_: &mut Rng) -> Scaffolding {
    let definitions = format!("{FUNCTIONS}{}", crate::calls::ballast());
    Scaffolding { definitions, variables: "v = ballast(v, false);\n", ..Scaffolding::default() }
}
