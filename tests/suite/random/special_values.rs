//! Seeded expressions on zeros of both signs, denormals, infinities and NaNs, in every width of float. An optimiser's
//! rules take such values to be alike, so the expressions also look at their bits.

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
    "sqrt($x * 0)",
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
#ifdef FLUSHES
#define VALUES(U, one, infinity) {0, SIGN(U), one, SIGN(U) | 3, infinity, 5, (U)-5, infinity | 7}
#else
#define VALUES(U, one, infinity) {0, SIGN(U), one, SIGN(U) | one, infinity, SIGN(U) | infinity, (U)-5, infinity | 7}
#endif
constant ushort half_bits[8] = VALUES(ushort, 0x3c00, 0x7c00);
constant uint float_bits[8] = VALUES(uint, 0x3f800000, 0x7f800000);
constant ulong double_bits[8] = VALUES(ulong, 0x3ffUL << 52, 0x7ffUL << 52);
#define VALUE(T, item, k) as_##T(T##_bits[(item) >> 3 * k & 7])
kernel void special(global ulong *out) {
    size_t i = get_global_id(0);
";
const ITEMS: usize = 8 * 8 * 8;
/// The rows of the output that hold one type's values, where those go through memory.
const RECORD_ROWS: usize = 4;

/// Where an item's `k`th value lies: in columns, in records, and in records with a gap. The vectoriser loads each in its
/// own way.
const PLACES: [&str; 3] = ["(item) + k * get_global_size(0)", "(item) * 3 + k", "(item) * 4 + k"];

/// Defines the variables `float_0`, `float_1` and `float_2`, and their like for the other types.
fn given_values(seed: u64, reals: &[Real]) -> String {
    let define = |value: &str| -> String {
        let values = reals.iter().flat_map(|(ty, _)| (0..3).map(move |k| (ty, k)));
        values.map(|(ty, k)| format!("    {ty} {ty}_{k} = {value}({ty}, i, {k});\n")).collect()
    };
    let Some(place) = PLACES.get(seed as usize % (PLACES.len() + 1)) else { return define("VALUE") };
    let mut text = format!("#define STORED(T, item, k) T##_records[{place}]\n");
    for (index, (ty, _)) in reals.iter().enumerate() {
        let start = (EXPRESSIONS + index * RECORD_ROWS) * ITEMS;
        // Each item stores its neighbour's values, so that the compiler cannot forward them to the loads.
        text += &format!(
            "    global {ty} *{ty}_records = (global {ty} *)(out + {start});
    for (int k = 0; k < 3; k++) STORED({ty}, i ^ 1, k) = VALUE({ty}, i ^ 1, k);\n"
        );
    }
    text + "    barrier(CLK_GLOBAL_MEM_FENCE);\n" + &define("STORED")
}

fn expression(random: &mut Rng, forms: &[&str], reals: &[Real], (ty, bits): Real, depth: u32) -> String {
    let Some(depth) = depth.checked_sub(1) else {
        if random.u8(..5) == 0 {
            return format!("(({ty}){})", pick(random, CONSTANTS));
        }
        let given = if random.bool() { ty } else { "float" };
        return format!("(({ty}){given}_{})", random.u8(..3));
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
    let words = 2 * ITEMS * (EXPRESSIONS + REALS.len() * RECORD_ROWS);
    let header =
        format!("// global: {ITEMS}\n// local: 64\n// args: out:i32:{words}\n#define STEP(T, x) {step}\n");
    Case::parse("special", &format!("{header}{PROLOGUE}{}{body}}}\n", given_values(seed, reals)))
}

/// The same kernel, with denormals among its values, and built to flush them.
fn flushing(case: &Case) -> Case {
    Case::parse("special", &format!("// options: -cl-denorms-are-zero -DFLUSHES\n{}", case.source))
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
        for case in [flushing(&any), any] {
            assert_same_bits([(&case, &tiers[0]), (&case, &tiers[1])], "the tiers");
        }
        assert_same_bits([(&exact, &tiers[1]), (&exact, &cpu)], "the GPU and the CPU");
    }
}

#[test]
fn the_cpu_s_tiers_agree_at_every_level() {
    let scalar = open(settings(TierPolicy::One));
    assert_tiers_agree(seeds(12).flat_map(|seed| {
        let case = kernel(seed, &all_forms(), &REALS, IN_PLACE);
        let cases = [flushing(&case), case];
        let words: Vec<_> = cases.iter().flat_map(|case| case.run(&scalar)).collect();
        keep_file(&format!("special_{seed}.out"), bytemuck::cast_slice(&words));
        cases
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
