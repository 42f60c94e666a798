//! Seeded expressions on zeros of both signs, infinities and NaNs, in every width of float. An optimiser's rules take
//! such values to be alike, so the expressions also look at their bits.

use cruller::Context;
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
const EXACT_FORMS: &[&str] = &[
    "$x + $y",
    "$x - $y",
    "$x * $y",
    "-$x",
    "-fma($x, $y, $z)",
    "$x * $y + $z",
    "fabs($x)",
    "copysign($x, $y)",
    "copysign(($T)1, $x)",
    "$x < 0 ? -$x : $x",
    "fabs($x) > -1 ? $y : $z",
    "0 - $x",
    "$x * -1",
    "fmin($x, $y)",
    "fmax($x, $y)",
    "max($x, $y)",
    "max($x, ($T)1)",
    "min($x, ($T)1)",
    "fmax($x, ($T)1)",
    "fmax(fmin($x, ($T)1), ($T)0)",
    "step($x, $y)",
    "maxmag($x, $y)",
    "clamp($x, ($T)0, ($T)1)",
    "floor($x)",
    "sign($x)",
    "$w",
    "$w",
    "(int)$x",
    "$x < $y ? $x : $y",
    "$x < 0 ? $x : ($T)0",
    "$x >= 0 ? $x : ($T)0",
    "$x > -0.0f ? $x : ($T)-0.0f",
    "$x >= $y ? $z : $y",
    "$x > $z | $y > $z ? $x : $z",
    "$x == $y ? $y : $x",
    "$w < 0 ? ($T)0 : ($T)$w",
    "$w > 0 ? ($T)$w : ($T)-0.0f",
    "$x < $y ? ($T)1 : ($T)-0.0f",
    "isnan($x) ? $y : $x",
    "signbit($x) ? -$x : $y",
    "as_$T(($U)(as_$U($x) ^ SIGN($U)))",
    "as_$T(($U)(as_$U($x) | SIGN($U)))",
    "as_$T(($U)(as_$U($x) & ~SIGN($U)))",
    "as_$T(($U)-as_$U($x))",
    "as_$U($x) & SIGN($U) ? $y : $z",
    "bitselect($x, $y, $z)",
];

/// A GPU rounds these in a way of its own.
const APPROXIMATE_FORMS: &[&str] = &["$x / $y", "sqrt($x)"];

/// Ways to take a step of an expression: as a part of the whole, through a variable, and through memory, which the
/// compiler cannot see through.
const IN_PLACE: &str = "((T)(x))";
const BY_VARIABLE: &str = "({ T held = (x); held; })";
const BY_MEMORY: &str = "({ volatile T held = (x); held; })";

/// The work-items take every combination of three values. Each type has NaNs of its own, which a conversion would lose.
const PROLOGUE: &str = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define SIGN(U) ((U)1 << 8 * sizeof(U) - 1)
#define VALUES(U, one, infinity) {0, SIGN(U), one, SIGN(U) | one, infinity, SIGN(U) | infinity, (U)-5, infinity | 7}
constant ushort half_bits[8] = VALUES(ushort, 0x3c00, 0x7c00);
constant uint float_bits[8] = VALUES(uint, 0x3f800000, 0x7f800000);
constant ulong double_bits[8] = VALUES(ulong, 0x3ffUL << 52, 0x7ffUL << 52);
kernel void special(global ulong *out) {
    size_t i = get_global_id(0), a = i & 7, b = i >> 3 & 7, c = i >> 6;
";
const ITEMS: usize = 8 * 8 * 8;

fn expression(random: &mut Rng, forms: &[&str], reals: &[Real], (ty, bits): Real, depth: u32) -> String {
    let Some(depth) = depth.checked_sub(1) else {
        if random.u8(..5) == 0 {
            return format!("(({ty}){})", pick(random, CONSTANTS));
        }
        let given = if random.bool() { ty } else { "float" };
        return format!("(({ty})as_{given}({given}_bits[{}]))", pick(random, &["a", "b", "c"]));
    };
    let mut text = pick(random, forms).replace("$T", ty).replace("$U", bits);
    let any = reals[random.usize(..reals.len())];
    for (name, real) in [("$x", (ty, bits)), ("$y", (ty, bits)), ("$z", (ty, bits)), ("$w", any)] {
        let depth = random.u32(..=depth);
        text = text.replace(name, &expression(random, forms, reals, real, depth));
    }
    format!("STEP({ty}, {text})")
}

fn kernel(seed: u64, forms: &[&str], reals: &[Real], step: &str) -> Case {
    let random = &mut Rng::with_seed(seed);
    let store = |row| {
        let (real @ (_, bits), depth) = (reals[random.usize(..reals.len())], random.u32(1..4));
        format!(
            "    out[{row} * {ITEMS} + i] = as_{bits}({});\n",
            expression(random, forms, reals, real, depth)
        )
    };
    let body: String = (0..EXPRESSIONS).map(store).collect();
    let words = 2 * ITEMS * EXPRESSIONS;
    let header = format!("// global: {ITEMS}\n// args: out:i32:{words}\n#define STEP(T, x) {step}\n");
    Case::parse("special", &format!("{header}{PROLOGUE}{body}}}\n"))
}

fn all_forms() -> Vec<&'static str> {
    [EXACT_FORMS, APPROXIMATE_FORMS].concat()
}

fn assert_same_bits(runs: [(&Case, &Context); 2], which: &str) {
    let [first, second] = runs.map(|(case, context)| case.run(context));
    let difference = first.iter().zip(&second).position(|(a, b)| a != b).map(|word| {
        let (row, item) = (word / 2 / ITEMS, word / 2 % ITEMS);
        format!("row {row}, item {item:#o}: {:#x} and {:#x}", first[word], second[word])
    });
    assert_eq!(difference, None, "{which} differ on:\n{}", runs[0].0.source);
}

/// A GPU's tiers must agree with each other on everything, and with the CPU on all that is exact.
pub fn assert_agreement_on(device: DeviceChoice) {
    let reals = if device == DeviceChoice::GenSimulator { &REALS[..2] } else { &REALS };
    let (tiers, cpu) = (both_tiers(device), open(settings(TierPolicy::One)));
    for seed in seeds(12) {
        let [any, exact] = [&all_forms(), EXACT_FORMS].map(|forms| kernel(seed, forms, reals, IN_PLACE));
        assert_same_bits([(&any, &tiers[0]), (&any, &tiers[1])], "the tiers");
        assert_same_bits([(&exact, &tiers[1]), (&exact, &cpu)], "the GPU and the CPU");
    }
}

#[test]
fn the_cpu_s_tiers_agree_at_every_level() {
    let scalar = open(settings(TierPolicy::One));
    assert_tiers_agree(seeds(12).map(|seed| {
        let case = kernel(seed, &all_forms(), &REALS, IN_PLACE);
        keep_file(&format!("special_{seed}.out"), bytemuck::cast_slice(&case.run(&scalar)));
        case
    }));
}

/// The tiers would agree on a NaN whose test the compiler had left out, or had put on the wrong side of a negation.
#[test]
fn the_whole_of_an_expression_gives_the_bits_of_its_steps() {
    let cpu = open(settings(TierPolicy::One));
    for seed in seeds(12) {
        let [whole, steps] = [BY_VARIABLE, BY_MEMORY].map(|step| kernel(seed, &all_forms(), &REALS, step));
        assert_same_bits([(&whole, &cpu), (&steps, &cpu)], "the whole and the steps");
    }
}

#[test]
fn the_gen_simulator_agrees_with_itself_and_the_cpu() {
    assert_agreement_on(DeviceChoice::GenSimulator);
}
