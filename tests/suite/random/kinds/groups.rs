//! Work-items that know of each other: by their places in a group, through barriers, and by waiting.

use super::{Argument, Kind, Scaffolding, bare};

pub const BARRIERS: Kind = Kind {
    name: "barriers",
    percent: 30,
    showpieces: &["$exchange"],
    rules: &[
        ("uniform", &["(uint)get_group_id(0)", "(uint)get_num_groups(0)", "(uint)get_local_size(0)"]),
        // A statement for the whole group. It ends in a barrier, so that the next may write what this one read.
        (
            "exchange",
            &[
                "shared[MEMBER] = $word; $sync v += shared[$neighbour]; $sync",
                "shared[MEMBER] = $word; $sync atomic_add(shared + u % MEMBERS, v); $sync v += shared[$neighbour]; $sync",
            ],
        ),
        ("sync", &["barrier(CLK_LOCAL_MEM_FENCE);"]),
        (
            "neighbour",
            &[
                "(MEMBER + `0..9`) % MEMBERS",
                "min((uint)MEMBER ^ `1 5 16 rounds salt%64`, (uint)MEMBERS - 1)",
                "(MEMBERS & 7 ? 0 : (int)MEMBER ^ (int)rounds)",
            ],
        ),
    ],
    scaffolding: |_| Scaffolding {
        parameters: vec![("local uint *restrict shared", Argument::Local(512))],
        ..Scaffolding::default()
    },
};

/// Conditions that are constant masks once a pack is as wide as its group.
pub const MASKS: Kind = Kind {
    name: "masks",
    percent: 15,
    showpieces: &["if ($lanes) { $statement }", "if ($lanes) { $statement } else { $statement }"],
    rules: &[("condition", &["$lanes"]), ("condition_leaf", &["$lanes"]), ("lanes", LANES)],
    scaffolding: bare,
};

pub const LANES: &[&str] = &[
    "(get_local_id(0) == 0)",
    "(get_local_id(0) == `0..16`)",
    "(get_local_id(0) == get_local_size(0) - 1)",
    "(get_local_id(0) `< >= !=` `1 2 3 4 8 15`)",
    "(get_local_id(0) % `2 4 8 16 32` == `0 0 1`)",
    "(`1..65536`ul >> get_local_id(0) & 1)",
    "((int)get_local_id(0) == `0..8` || (int)get_local_id(0) == `8..64`)",
    "(MEMBER == 0)",
];

/// Locks, tickets and flags. What a lock guards is a sum, so the order of its holders does not show. A work-item
/// waits only for one that is under way, or for an earlier one of its own group.
pub const WAITS: Kind = Kind {
    name: "waits",
    percent: 4,
    showpieces: &[
        "$locked",
        "if ($condition) $locked",
        "for (uint n = $word % 3; n > 0; n--) $locked",
        "{ if (MEMBER == 0) latch = total = 0; barrier(CLK_LOCAL_MEM_FENCE);\n\
         volatile local uint *lock = &latch, *sum = &total; $spin\nbarrier(CLK_LOCAL_MEM_FENCE); v += total; }",
        "{ uint got = 0; if (get_local_id(0) >= `N: 1 1 2 5`) while (!(got = atomic_or(&posts[item - `N`].flag, 0)));\n\
         v += got; atomic_xchg(&posts[item].flag, (got * 3 + $word) | 1); }",
        "if (MEMBER == 0) atomic_xchg(&posts[item].flag, $word | 1);\n\
         { volatile global uint *flag = &posts[item - get_local_id(1) * get_global_size(0) - get_local_id(0)].flag;\n\
         while (!atomic_add(flag, 0)); v ^= atomic_add(flag, 0); }",
    ],
    rules: &[
        (
            "locked",
            &[
                "{ volatile global Post *post = posts + $post; volatile global uint *lock = &post->lock, *sum = &post->sum;\n$spin }",
                "{ volatile global Post *post = posts + $post; volatile global uint *sum = &post->sum;\n\
                 uint ticket = atomic_inc(&post->tickets); while (atomic_add(&post->lock, 0) != ticket);\n\
                 $guarded atomic_inc(&post->lock); }",
            ],
        ),
        ("post", &["0", "item / `2 3 16`", "item % `2 5`", "$word % items"]),
        (
            "spin",
            &[
                "while (atomic_cmpxchg(lock, 0, 1) != 0); $guarded atomic_xchg(lock, 0);",
                "while (atomic_xchg(lock, 1)); $guarded atomic_and(lock, 0);",
                "for (bool done = false; !done;) if (atomic_cmpxchg(lock, 0, 1) == 0) { $guarded atomic_xchg(lock, 0); done = true; }",
            ],
        ),
        (
            "guarded",
            &["$fence *sum += $word; $fence", "$fence atomic_xchg(sum, atomic_or(sum, 0) + $word); $fence"],
        ),
        ("fence", &["mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"]),
    ],
    scaffolding: |_| Scaffolding {
        definitions: "typedef struct { uint lock, tickets, sum, flag; } Post;\n".into(),
        parameters: vec![("volatile global Post *posts", Argument::Zeroed(16))],
        variables: "local uint latch, total;\n",
        ..Scaffolding::default()
    },
};

/// All groups wait for each other, after each round but the first.
pub const MEETINGS: Kind = Kind {
    name: "meetings",
    percent: 1,
    showpieces: &["for (uint n = 1; n < rounds; n++) {\n\
                   atomic_add(arrivals + 1, $word); barrier(CLK_GLOBAL_MEM_FENCE);\n\
                   if (MEMBER == 0) { atomic_inc(arrivals); while (atomic_add(arrivals, 0) < n * get_num_groups(0)); }\n\
                   barrier(CLK_GLOBAL_MEM_FENCE);\n}\nv += atomic_add(arrivals + 1, 0);"],
    rules: &[],
    scaffolding: |_| Scaffolding {
        parameters: vec![("volatile global uint *arrivals", Argument::Zeroed(4))],
        ..Scaffolding::default()
    },
};
