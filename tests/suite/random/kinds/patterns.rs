//! The patterns of tiles, stencils and lists, for each of which the CPU has a way of its own.

use super::{Argument, Kind, Scaffolding};

/// Records in short rows that lie a constant or a variable distance apart.
pub const TILES: Kind = Kind {
    name: "tiles",
    percent: 15,
    showpieces: &["$tile", "$tile $tile"],
    rules: &[
        ("statement", &["$tile"]),
        ("word", &["in[$spot]"]),
        (
            "spot",
            &[
                "x / `W: 2 4 8 16` * `17 40 (int)rounds*9 (int)(salt%33)` + x % `W` * `1 1 2`",
                "x % `W: 2 4 8` * `64 17 (int)rounds*31` + x / `W` * `1 4` + `0..4`",
                "x * `1 2 5 12` `| ^ &` `1 3 7 21 0xf3` & 511",
                "x * `1 2` | (int)rounds << `0 1 6 7`",
            ],
        ),
        (
            "tile",
            &[
                "tiles[OWN_SPOT] = ((global const Patch *)in)[($spot) `&511 %512 &255`];",
                "{ `T: int uint size_t` first = `x item u%4000 (u&255)` `/4*4 &~3 &60`; v = v * 3 + in[first] + in[first + 3] * 5 + in[`x item` | 3]; }",
                "{ int at = x * `0.5f 1.25f 1.9f`; if (at < `20 70 salt%200`) v = v * 3 + in[at] + in[at + 1] * 5 + in[at + `2 3`] * 7; }",
                "tiles[OWN_SPOT] `= += ^=` (Patch)(uchar)$word;",
                "{ Patch patch = tiles[OWN_SPOT]; v = v * 3 + ((uchar *)&patch)[`0 1 3`]; }",
                "{ global const uint *at = in + ($spot); v = v * 3 + at[0] + at[1] * 5 + at[`2 3 5`] * 7; }",
            ],
        ),
    ],
    scaffolding: |random| {
        let patches =
            [("uint", 4), ("uchar4", 4), ("uint2", 8), ("uint4", 16), ("ushort8", 16), ("ulong2", 16)];
        let (patch, size) = random.choice(patches).unwrap();
        let spots = [
            "item / `W: 2 4 8 16` * (`W` + `1 9 (int)rounds`) + item % `W`",
            "item % `W: 2 4 8` * items + item / `W`",
        ];
        let spot = random.choice(spots).unwrap();
        Scaffolding {
            definitions: format!("typedef {patch} Patch;\n#define OWN_SPOT ({spot})\n"),
            parameters: vec![("global Patch *tiles", Argument::Random(8 * size))],
            ..Scaffolding::default()
        }
    },
};

/// Tests for the edges of a stencil, and copies of an id that are `volatile`.
pub const EDGES: Kind = Kind {
    name: "edges",
    percent: 12,
    showpieces: &[
        "$neighbour_read $neighbour_read $neighbour_read",
        "$neighbour_read $neighbour_read if ($inside) { $statement }",
    ],
    rules: &[
        ("statement", &["$neighbour_read", "{ volatile int id = x; v += in[id] * id; }"]),
        (
            "inside",
            &[
                "x `> >= !=` `0 1 2 9`",
                "x + `1 2 3` < (int)get_global_size(0)",
                "(x >= (int)rounds && y `<1 <200 >0`)",
                "(uint)(x - `1 3`) < `30 60 salt%200`",
            ],
        ),
        (
            "neighbour_read",
            &[
                "if ($inside) v = v * 3 + in[item + `0..4`];",
                "if ($inside) quad.`xyz yzw` += ((global const uint4 *)in)[item + `0..4`].`xyz xzw`; else u++;",
                "if (!($inside)) u ^= 5; else planes[item] += bytes[item * `2 3`];",
            ],
        ),
    ],
    scaffolding: super::bare,
};

/// A kernel that ends by taking places in a list. What it leaves there depends on the place alone, so the order in which
/// work-items come does not show.
pub const TICKETS: Kind = Kind {
    name: "tickets",
    percent: 12,
    showpieces: &[""],
    rules: &[
        (
            "take",
            &[
                "if (`u&1 v%16==0 x>2 x%5==0 true`) { $ticket }",
                "if (u & 4) { $ticket } else atomic_add(counts + 1, v);",
            ],
        ),
        (
            "ticket",
            &[
                "uint place = atomic_inc(counts); list[place] = place + 1; $later",
                "int place = atomic_inc(counts); if (place < `3 40 items`) vstore2((uint2)(place, 7), place, list); $later",
                "uint n = `2 3 u%4 rounds`, place = atomic_add(counts, n); while (n--) list[place + n] = place + n + 1; $later",
                "atomic_add(counts, `1 v`); $later",
            ],
        ),
        (
            "later",
            &[
                "",
                "own[6] = `v uc ul>>9 in[x] c<0 get_global_id(0)`;",
                "planes[item] = v + s; atomic_add(counts + 1, u * y);",
            ],
        ),
    ],
    scaffolding: |_| Scaffolding {
        parameters: vec![
            ("global uint *counts", Argument::Zeroed(8)),
            ("global uint *list", Argument::Zeroed(16)),
        ],
        ending: "$take\n",
        ..Scaffolding::default()
    },
};
