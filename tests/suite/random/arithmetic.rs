//! Kernels of many short expressions that mix integer widths, signs and floats, where a code generator's
//! peephole rules go wrong. Each expression has its own output, so a difference names it.

use cruller::Context;
use cruller::settings::{DeviceChoice, TierPolicy};
use fastrand::Rng;
use rayon::iter::{IntoParallelIterator, ParallelIterator};

use super::grammar::pick;
use super::rivals::{both_tiers, cpu_at_tier_2, describe};
use super::{keep, seeds};
use crate::support::{Case, open, settings};

const TYPES: &[&str] = &["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong"];
const EXPRESSIONS: usize = 48;
const ITEMS: usize = 128;

/// Half the bytes are at an edge of their range, so wider values often are too.
const PROLOGUE: &str = "#pragma OPENCL FP_CONTRACT OFF
ulong edgy(uchar8 x, uchar8 how) {
    uchar8 edge = (how & (uchar)1) * (uchar)255 ^ (how & (uchar)2) << 6;
    return as_ulong(as_char8(how) < (char)0 ? edge : x);
}
kernel void NAME(global ulong *out, global const uchar8 *in, uint salt) {
    size_t i = get_global_id(0);
    ulong a = edgy(in[i], in[i + 128]), b = edgy(in[i + 256], in[i + 384]);
    global const uchar *bytes = (global const uchar *)(in + 512);
";

fn bits(ty: &str) -> u32 {
    8 << (TYPES.iter().position(|&each| each == ty).unwrap() / 2)
}

fn constant(random: &mut Rng, ty: &str) -> String {
    let power = 1u64 << random.u32(..bits(ty));
    let choices = [random.u64(..), random.u64(..20), power, power - 1, power.wrapping_neg(), 0];
    format!("({ty}){}ul", random.choice(choices).unwrap())
}

fn leaf(random: &mut Rng, ty: &str) -> String {
    let input = pick(random, &["a", "b"]);
    match random.u8(..10) {
        0 => constant(random, ty),
        1 => format!("({ty})salt"),
        2 => format!("((global const {ty} *)bytes)[i + {}]", random.u32(..2)),
        3 => format!("({ty})((uint){input} >> {})", random.choice([4, 8, 16, 24]).unwrap()),
        4 if bits(ty) < 64 => format!("as_{ty}{}({input}).s{}", 64 / bits(ty), random.u32(..64 / bits(ty))),
        _ => format!("({ty}){input}"),
    }
}

/// An expression of type `ty`.
fn integer(random: &mut Rng, ty: &str, depth: u32) -> String {
    let Some(depth) = depth.checked_sub(1) else { return leaf(random, ty) };
    let kind = random.u8(..16);
    // These convert, so their operands may be of any type.
    let from = if kind < 8 { pick(random, TYPES) } else { ty };
    let [x, y] = [depth, random.u32(..=depth)].map(|depth| integer(random, from, depth));
    let y = if random.u8(..4) == 0 { constant(random, from) } else { y };
    // Only where they are promoted can signed operands not overflow.
    let wrapping =
        if bits(from) < 32 { String::new() } else { format!("(u{})", from.trim_start_matches('u')) };
    let test = pick(random, &["<", "<=", ">", ">=", "==", "!="]);
    let value = match kind {
        0 | 1 => x,
        2 => format!("convert_{ty}_sat({x})"),
        3 => format!("{wrapping}{x} {} {y}", pick(random, &["+", "-", "-", "&", "|", "^"])),
        4 => format!("{}{x} * {y}", if from == "ushort" { "(uint)" } else { &wrapping }),
        5 => format!("{x} {test} {y} ? {} : {}", integer(random, ty, depth), constant(random, ty)),
        6 => format!("convert_{ty}_sat{}({})", pick(random, &["", "_rte", "_rtn"]), real(random, depth)),
        // The sum has no negative zero, on which `fmin` and `fmax` are free.
        7 => format!("as_uint({} + 0.0f)", real(random, depth)),
        8 => format!("{x} {} {}", pick(random, &["<<", ">>"]), random.u32(..bits(ty))),
        9 => format!("{x} {} {y}", pick(random, &["<<", ">>"])),
        10 if random.bool() => format!("{x} {} ({ty})(({y} & 63) + 1)", pick(random, &["/", "%"])),
        10 => {
            format!("{x} {} ({ty}){}", pick(random, &["/", "%"]), pick(random, &["2", "3", "8", "100", "-7"]))
        }
        11 => format!("{}({wrapping}{x})", pick(random, &["-", "~", "!"])),
        12 => format!("{}({x})", pick(random, &["abs", "abs", "clz", "popcount"])),
        13 => format!("{x} {test} {y} ? {wrapping}{x} - {y} : {wrapping}{y} - {x}"),
        _ => {
            let names = ["min", "max", "abs_diff", "add_sat", "sub_sat", "hadd", "rhadd", "mul_hi", "rotate"];
            format!("{}({x}, {y})", pick(random, &[&names[..], &names[..2]].concat()))
        }
    };
    format!("({ty})({value})")
}

/// A finite `float` that every device rounds alike.
fn real(random: &mut Rng, depth: u32) -> String {
    let ty = pick(random, TYPES);
    let x = format!(
        "convert_float{}({})",
        pick(random, &["", "", "", "_rtz", "_rtp"]),
        integer(random, ty, depth)
    );
    match (random.u8(..6), depth.checked_sub(1)) {
        (0, Some(depth)) => format!("({x} {} {})", pick(random, &["+", "-"]), real(random, depth)),
        (1, Some(depth)) => format!("{}({x}, {})", pick(random, &["fmin", "fmax"]), real(random, depth)),
        (2, _) => format!("{}({x} * 0.375f)", pick(random, &["", "-", "fabs", "floor", "rint", "trunc"])),
        _ => x,
    }
}

fn expressions(seed: u64) -> [String; EXPRESSIONS] {
    let random = &mut Rng::with_seed(seed);
    std::array::from_fn(|_| {
        let (ty, depth) = (pick(random, TYPES), random.u32(2..5));
        integer(random, ty, depth)
    })
}

pub fn case(seed: u64) -> Case {
    let store = |(row, expression)| format!("    out[{row} * {ITEMS} + i] = {expression};\n");
    let body: String = expressions(seed).iter().enumerate().map(store).collect();
    let name = format!("arithmetic_{seed}");
    let words = 2 * ITEMS * EXPRESSIONS;
    let header = format!("// global: {ITEMS}\n// args: out:i32:{words} in:u8:8192 i32:-2023406815\n");
    Case::parse(&name, &format!("{header}{}{body}}}\n", PROLOGUE.replace("NAME", &name)))
}

/// Compares `count` kernels on each of `rivals` with the CPU's tier 1.
pub fn compare_all(count: u64, rivals: impl Fn(u64) -> Vec<Context> + Sync) {
    let scalar = open(settings(TierPolicy::One));
    let differences_of = |seed| {
        let case = case(seed);
        keep(&case.name, case.source.as_bytes());
        let expected = case.run(&scalar);
        let first_difference = move |rival: Context| {
            let word = case.run(&rival).iter().zip(&expected).position(|(got, wanted)| got != wanted)?;
            Some(format!(
                "seed {seed} on {}: {}",
                describe(rival.platform().settings()),
                expressions(seed)[word / (2 * ITEMS)]
            ))
        };
        rivals(seed).into_iter().filter_map(first_difference)
    };
    let differences: Vec<_> = seeds(count).into_par_iter().flat_map_iter(differences_of).collect();
    assert!(differences.is_empty(), "these differ:\n{}", differences.join("\n"));
}

#[test]
fn the_cpu_and_the_gen_simulator_agree_at_both_tiers() {
    compare_all(30, |seed| {
        [vec![open(cpu_at_tier_2(seed))], both_tiers(DeviceChoice::GenSimulator)].concat()
    });
}
