//! Seeded kernels on short vectors of bytes and shorts, which tier 2 keeps in memory's order where it can.

use super::rivals::assert_tiers_agree;
use super::seeds;
use crate::support::Case;

const STEPS: &[&str] = &[
    "A + B",
    "A - B",
    "A * B",
    "A ^ B",
    "A << B",
    "A >> 3",
    "A + (E)amount",
    "A + (E)x",
    "A / (B & (E)63 | (E)1)",
    "min(A, B)",
    "max(A, B)",
    "add_sat(A, B)",
    "sub_sat(A, B)",
    "rhadd(A, B)",
    "rotate(A, B)",
    "popcount(A)",
    "as_V(abs_diff(A, B))",
    "A < B ? A : ~B",
    "A + (V)(B.hi, B.lo)",
    "convert_V((convert_intN(A) + convert_intN(B)) >> 1)",
    "convert_V(convert_uintN(A) + convert_uintN(B) + convert_uintN(A))",
    "convert_V_sat(convert_shortN(A) + convert_shortN(B))",
];

fn kernel(seed: u64) -> Case {
    let mut random = fastrand::Rng::with_seed(seed);
    let element = ["uchar", "uchar", "char", "ushort", "short"][random.usize(..5)];
    let length = 2 << random.u32(..4);
    let width = [64, 76, 5][random.usize(..3)];
    let places = ["i + 1", "i + 128", "min(i + 9, 200)", "2 * i", "i ^ 21"];
    let mut body =
        format!("V v0 = vloadN(i, in), v1 = vloadN({}, in + 1);\n", places[random.usize(..places.len())]);
    for value in 2..8 {
        let step = STEPS[random.usize(..STEPS.len())];
        let step =
            step.replace('A', &format!("v{}", value - 1)).replace('B', &format!("v{}", random.u32(..value)));
        body += &match random.u32(..10) {
            0 => format!("V v{value} = v0; if (x % 3) v{value} = {step};\n"),
            1 => format!("if (x == amount) return;\nV v{value} = {step};\n"),
            _ => format!("V v{value} = {step};\n"),
        };
    }
    body += "vstoreN(v7, i, (global E *)(out + 4096));\n\
             vstoreN(convert_intN(v7) + convert_intN(v1) + convert_intN(v4), i, out);\n";
    let body = body.replace('V', "EN").replace('E', element).replace('N', &length.to_string());
    let source = format!(
        "// global: {width} 3\n// args: out:i32:8192 in:u8:32768 i32:2\n\
         kernel void steps(global int *out, global const {element} *in, int amount) {{\n\
         int x = get_global_id(0), i = get_global_id(1) * {width} + x;\n{body}}}"
    );
    Case::parse("steps", &source)
}

#[test]
fn the_tiers_agree_at_every_level() {
    assert_tiers_agree(seeds(40).map(kernel));
}

#[test]
fn a_sum_of_bytes_may_outgrow_a_short() {
    let sum = "sum += convert_int2(max(in[i += 32], (uchar2)250));\n".repeat(270);
    let source = format!(
        "// global: 32\n// args: out:i32:64 in:u8:32768\n\
         kernel void total(global int2 *out, global const uchar2 *in) {{\n\
         int i = get_global_id(0);\nint2 sum = 0;\n{sum}out[get_global_id(0)] = sum;\n}}"
    );
    assert_tiers_agree([Case::parse("total", &source)].into_iter());
}
