//! Random expressions with one defined value on every device.
//!
//! Arithmetic is unsigned, so it wraps. Signed types appear where nothing can overflow, and floats only
//! in operations that are exact.

use fastrand::Rng;

/// Elements in the kernel's input buffers.
pub const INPUT_LENGTH: u32 = 4096;

/// Lvalues that hold an integer.
pub const VARIABLES: &[&str] = &[
    "c",
    "uc",
    "s",
    "us",
    "i",
    "u",
    "v",
    "l",
    "ul",
    "quad.x",
    "quad.w",
    "bytes4.y",
    "pair.s1",
    "record.tag",
    "record.wide",
];

pub fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

/// A `uint` that is the same for a whole work-group.
pub fn uniform(random: &mut Rng) -> String {
    match random.u8(..8) {
        0 => format!("{}u", random.u32(..)),
        1 | 2 => format!("{}u", random.u32(..9)),
        3 => format!("in[{}]", random.u32(..INPUT_LENGTH)),
        _ => pick(random, &["salt", "rounds", "turn", "(uint)get_group_id(0)", "(uint)get_global_size(0)"])
            .into(),
    }
}

/// An `int` within the inputs, with room for a vector after it. Most follow the patterns of real kernels.
pub fn index(random: &mut Rng, depth: u32) -> String {
    let (small, last) = (random.i32(-5..6), INPUT_LENGTH - 17);
    let id = pick(random, &["x", "x", "x", "item"]);
    match random.u8(..11) {
        0 => format!("({id} * {} + {})", random.u32(1..9), random.u32(..40)),
        1 => format!("(y * 100 + clamp({id} + {small}, 0, {}))", random.u32(1..100)),
        2 => format!("(({id} + {}) / {})", small.abs(), pick(random, &["2", "3", "4", "50", "(int)rounds"])),
        3 => format!("(({id} + {small}) & {})", pick(random, &["1022", "255", "7", "1008", "0x155"])),
        4 => format!("(({id} + y) % {})", pick(random, &["2", "16", "37", "100", "(int)rounds"])),
        5 => format!("({} - {id})", random.u32(300..999)),
        6 => format!("(int)(uchar)({id} + {})", random.u32(..256)),
        7 => format!("(200 + (char)({id} * {small}) + (({id} - 9) >> 1) + 5)"),
        8 => format!("(int)min((uint){id} + {small}, {}u)", random.u32(..200)),
        9 => format!("({id} + (int)(turn % 64))"),
        _ => format!("(int)({} % {last})", word(random, depth)),
    }
}

/// A `uint`.
pub fn word(random: &mut Rng, depth: u32) -> String {
    let Some(depth) = depth.checked_sub(1) else {
        return match random.u8(..8) {
            0 | 1 => uniform(random),
            2 => format!("(uint){}", pick(random, &["x", "y", "item"])),
            _ => format!("(uint){}", pick(random, VARIABLES)),
        };
    };
    let kind = random.u8(..20);
    let mut operand = || {
        let depth = random.u32(..=depth);
        word(random, depth)
    };
    let (a, b) = (operand(), operand());
    match kind {
        0..=3 => format!("({a} {} {b})", pick(random, &["+", "-", "*", "^", "&", "|", "<<", ">>"])),
        4 => format!("({a} {} ({b} % 97 + 1))", pick(random, &["/", "%"])),
        5 => format!(
            "(uint)(({}){a} {} (int)({b} % 13 + 2))",
            pick(random, &["int", "short", "long"]),
            pick(random, &["/", "%", ">>"])
        ),
        6 => format!("({} ? {a} : {b})", condition(random, depth)),
        7 => format!(
            "{}({a}, {b})",
            pick(random, &["min", "max", "rotate", "add_sat", "sub_sat", "mul_hi", "abs_diff", "hadd"])
        ),
        8 => format!("{}({a})", pick(random, &["clz", "popcount", "~", "mixed"])),
        9 => format!(
            "(uint)(({} {} (ulong){a} * {b}) >> {})",
            pick(random, &["ul", "(ulong)l"]),
            pick(random, &["+", "^", "*"]),
            random.u32(..64)
        ),
        10 | 11 => format!("in[{}]", index(random, depth)),
        12 => format!("(uint)bytes[{}]", index(random, depth)),
        13 => format!("array[{} % 12]", if random.bool() { a } else { uniform(random) }),
        14 => format!("(uint)record.parts[{a} % 3]"),
        15 => format!(
            "(uint)convert_{}_sat(fma((float)(short){a}, 0.375f, (float)(char){b}))",
            pick(random, &["int", "uchar", "short"])
        ),
        16 => format!("as_uint(fmax((float)(int){a}, floor((float){b} * 0.25f) + 1.0f))"),
        17 => format!("as_uint(bytes4.{} + as_uchar4({a}))", pick(random, &["wzyx", "xxyy", "xyzw"])),
        18 => format!("table[{a} & 7]"),
        _ => format!("(uint)({}){a}", pick(random, &["char", "uchar", "short", "ushort"])),
    }
}

pub fn condition(random: &mut Rng, depth: u32) -> String {
    match random.u8(..8) {
        0 => format!("(x {} {})", pick(random, &["<", ">=", "==", "!="]), random.u32(..40)),
        1 => format!("({} & 1)", uniform(random)),
        2 if depth > 0 => format!(
            "({} {} {})",
            condition(random, depth - 1),
            pick(random, &["&&", "||"]),
            condition(random, depth - 1)
        ),
        3 => format!("((int){} < (int){})", word(random, depth), word(random, 0)),
        4 => format!("{}(as_int4(quad) > (int){})", pick(random, &["any", "all"]), word(random, 0)),
        _ => format!("({} % {} == 0)", word(random, depth), random.u32(2..6)),
    }
}
