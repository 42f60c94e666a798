//! Seeded expressions on zeros of both signs, infinities and NaNs, in every width of float. An optimiser's rules take
//! such values to be alike, so the expressions also look at their bits.

use cruller::settings::{DeviceChoice, TierPolicy};
use fastrand::Rng;

use super::grammar::pick;
use super::rivals::{assert_tiers_agree, both_tiers};
use super::seeds;
use crate::support::{Case, keep_file, open, settings};

/// A type of float, and the integer that holds its bits.
type Real = (&'static str, &'static str);

const REALS: [Real; 3] = [("float", "uint"), ("half", "ushort"), ("double", "ulong")];
const EXPRESSIONS: usize = 24;
const CONSTANTS: &[&str] = &["0.0f", "0.0f", "-0.0f", "1.0f", "-1.0f", "2.0f", "INFINITY"];

/// `$x`, `$y` and `$z` are of the expression's type `$T`, whose bits are a `$U`, and `$w` is of any type.
const FORMS: &[&str] = &[
    "$x + $y",
    "$x - $y",
    "$x * $y",
    "$x / $y",
    "-$x",
    "-fma($x, $y, $z)",
    "$x * $y + $z",
    "fabs($x)",
    "copysign($x, $y)",
    "fmin($x, $y)",
    "fmax($x, $y)",
    "max($x, $y)",
    "maxmag($x, $y)",
    "clamp($x, ($T)0, ($T)1)",
    "floor($x)",
    "sqrt($x)",
    "sign($x)",
    "$w",
    "$w",
    "(int)$x",
    "$x < $y ? $x : $y",
    "$x >= $y ? $z : $y",
    "$x == $y ? $y : $x",
    "$w < 0 ? ($T)0 : ($T)$w",
    "$w > 0 ? ($T)$w : ($T)-0.0f",
    "isnan($x) ? $y : $x",
    "signbit($x) ? -$x : $y",
    "as_$T(($U)(as_$U($x) ^ SIGN($U)))",
    "as_$T(($U)(as_$U($x) | SIGN($U)))",
    "as_$T(($U)(as_$U($x) & ~SIGN($U)))",
    "as_$U($x) & SIGN($U) ? $y : $z",
    "bitselect($x, $y, $z)",
];

/// The work-items take every combination of three values.
const PROLOGUE: &str = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define SIGN(U) ((U)1 << 8 * sizeof(U) - 1)
constant uint VALUES[8] = {0, 1u << 31, 0x3f800000, 0xbf800000, 0x7f800000, 0xff800000, 0xffc00005, 0x7fa00000};
kernel void special(global ulong *out) {
    size_t i = get_global_id(0);
    float a = as_float(VALUES[i & 7]), b = as_float(VALUES[i >> 3 & 7]), c = as_float(VALUES[i >> 6]);
";
const ITEMS: usize = 8 * 8 * 8;

fn expression(random: &mut Rng, reals: &[Real], (ty, bits): Real, depth: u32) -> String {
    let Some(depth) = depth.checked_sub(1) else {
        let leaves = if random.u8(..5) == 0 { CONSTANTS } else { &["a", "b", "c"] };
        return format!("(({ty}){})", pick(random, leaves));
    };
    let mut text = pick(random, FORMS).replace("$T", ty).replace("$U", bits);
    let any = reals[random.usize(..reals.len())];
    for (name, real) in [("$x", (ty, bits)), ("$y", (ty, bits)), ("$z", (ty, bits)), ("$w", any)] {
        let depth = random.u32(..=depth);
        text = text.replace(name, &expression(random, reals, real, depth));
    }
    format!("(({ty})({text}))")
}

fn kernel(seed: u64, reals: &[Real]) -> Case {
    let random = &mut Rng::with_seed(seed);
    let store = |row| {
        let (real @ (_, bits), depth) = (reals[random.usize(..reals.len())], random.u32(1..4));
        format!("    out[{row} * {ITEMS} + i] = as_{bits}({});\n", expression(random, reals, real, depth))
    };
    let body: String = (0..EXPRESSIONS).map(store).collect();
    let words = 2 * ITEMS * EXPRESSIONS;
    Case::parse("special", &format!("// global: {ITEMS}\n// args: out:i32:{words}\n{PROLOGUE}{body}}}\n"))
}

/// A GPU's division and roots are its own, so its tiers are compared only with each other.
pub fn assert_tiers_agree_on(device: DeviceChoice) {
    let reals = if device == DeviceChoice::GenSimulator { &REALS[..2] } else { &REALS };
    let tiers = both_tiers(device);
    for case in seeds(12).map(|seed| kernel(seed, reals)) {
        let (first, second) = (case.run(&tiers[0]), case.run(&tiers[1]));
        let row = first.iter().zip(&second).position(|(a, b)| a != b).map(|word| word / (2 * ITEMS));
        assert_eq!(row, None, "the tiers differ in that row of:\n{}", case.source);
    }
}

#[test]
fn the_cpu_s_tiers_agree_at_every_level() {
    let scalar = open(settings(TierPolicy::One));
    assert_tiers_agree(seeds(12).map(|seed| {
        let case = kernel(seed, &REALS);
        keep_file(&format!("special_{seed}.out"), bytemuck::cast_slice(&case.run(&scalar)));
        case
    }));
}

#[test]
fn the_gen_simulator_s_tiers_agree() {
    assert_tiers_agree_on(DeviceChoice::GenSimulator);
}
