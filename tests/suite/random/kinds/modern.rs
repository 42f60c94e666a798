//! What came with OpenCL C 2.0.

use super::{Argument, Kind, Scaffolding};

/// Pointers whose space only shows at run time. Those that the other kinds leave unqualified become generic too.
pub const GENERIC: Kind = Kind {
    name: "generic",
    percent: 15,
    showpieces: &["$through $through"],
    rules: &[
        ("statement", &["$through"]),
        ("place", &["($condition ? $place : $place)", "onward($place)", "$place_leaf"]),
        (
            "place_leaf",
            &["(uint *)own", "(uint *)array", "(uint *)nearby[MEMBER]", "places[$word_leaf % 3]", "here"],
        ),
        (
            "word",
            &["($place)[$word & 3]", "(uint)(to_local($place) != 0)", "(uint)(to_global($place) == own)"],
        ),
        (
            "through",
            &[
                "here = $place;",
                "{ uint *at = $place + ($word & 3), value = $word; *at `= += ^=` value; }",
                "{ uint *from = $place, *to = $place; vstore4(vload4(0, from).wzyx, 0, to); }",
                "{ uint *from = $place, *to = $place; *(Quad *)to = *(Quad *)from; }",
                "{ uint *at = $place; if (!to_private(at)) v += atomic_fetch_`add xor max`((atomic_uint *)at, u); }",
            ],
        ),
    ],
    scaffolding: |_| Scaffolding {
        definitions: "// options: -cl-std=CL`2.0 3.0`\ntypedef struct { uint words[4]; } Quad;\n\
                      uint *onward(uint *p) { return p - 3 + 3; }\n"
            .into(),
        variables: "local uint nearby[128][4];\nuint *places[3] = {own, array, nearby[MEMBER]}, *here = own;\n",
        results: "v += nearby[MEMBER][0] + nearby[MEMBER][1] * 3 + nearby[MEMBER][2] * 5 + nearby[MEMBER][3] * 7;\n",
        ..Scaffolding::default()
    },
};

/// Each use is an identity that holds for any size of sub-group and any set of callers, so the reference needs none.
const SUB_GROUP_IDENTITIES: &str = "// options: -cl-std=CL3.0
#ifdef REFERENCE
uint by_scans(uint x) { return x; }
uint by_ballot(uint x) { return x & 1; }
uint by_turns(uint x) { return x; }
uint by_shuffles(uint x) { return x; }
uint sum_before(uint x, local uint *all) {
    all[MEMBER] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint sum = 0;
    for (int k = 0; k < MEMBER; k++) sum += all[k];
    barrier(CLK_LOCAL_MEM_FENCE);
    return sum;
}
#else
uint by_scans(uint x) { return sub_group_non_uniform_scan_inclusive_add(x) - sub_group_non_uniform_scan_exclusive_add(x); }
uint by_ballot(uint x) { return sub_group_inverse_ballot(sub_group_ballot(x & 1)); }
uint by_turns(uint x) {
    while (true) {
        uint first = sub_group_broadcast_first(x);
        if (first == x) return first;
    }
}
uint by_shuffles(uint x) {
    uint first = sub_group_ballot_find_lsb(sub_group_ballot(1)), lane = get_sub_group_local_id();
    return sub_group_shuffle(x, lane) + sub_group_shuffle(x, first) - sub_group_broadcast_first(x);
}
uint sum_before(uint x, local uint *all) { return work_group_scan_exclusive_add(x); }
#endif
";

pub const SUB_GROUPS: Kind = Kind {
    name: "sub_groups",
    percent: 15,
    showpieces: &["v += by_`scans ballot turns shuffles`($word);", "v += sum_before($word, sums);"],
    rules: &[("word", &["by_`scans ballot turns shuffles`($word)"])],
    scaffolding: |_| Scaffolding {
        definitions: SUB_GROUP_IDENTITIES.into(),
        parameters: vec![("local uint *sums", Argument::Local(512))],
        ..Scaffolding::default()
    },
};
