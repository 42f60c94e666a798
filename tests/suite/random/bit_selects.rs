//! Seeded kernels that choose bits by constants, under conditions. With AVX-512 each choice becomes one `vpternlog`,
//! into which the code generator folds the mask and the constant in many orders.

use super::grammar::pick;
use super::rivals::assert_tiers_agree;
use super::seeds;
use crate::support::Case;

const CHOICES: &[&str] = &[
    "(X & K | Y & ~K)",
    "(X ^ (X ^ Y) & K)",
    "as_uint(copysign(as_float(X), as_float(Y)))",
    "bitselect(X, Y, K)",
    "bitselect(X, K, Y)",
    "bitselect(K, X, Y)",
];
const CONSTANTS: &[&str] = &["0x80000000u", "0x7fffffffu", "0xff00ff00u", "0xffffu", "0x7f800000u"];
const CONDITIONS: &[&str] = &["a > b", "b > c", "c & 4"];
const VARIABLES: &[&str] = &["a", "b", "c"];
const STEPS: usize = 24;

fn kernel(seed: u64) -> Case {
    let random = &mut fastrand::Rng::with_seed(seed);
    let mut body = String::new();
    for step in 0..STEPS {
        let choice =
            pick(random, CHOICES).replace('X', pick(random, VARIABLES)).replace('Y', pick(random, VARIABLES));
        let choice = choice.replace('K', pick(random, CONSTANTS));
        let (result, condition, other) =
            (pick(random, VARIABLES), pick(random, CONDITIONS), pick(random, VARIABLES));
        body += &format!("{result} = {condition} ? {choice} : {other};\n");
        body += &format!("a += b; b ^= c * 2654435761u; c += in[i + {step}];\n");
    }
    let source = format!(
        "// global: 256\n// args: out:i32:256 in:u8:4096\n\
         kernel void choose(global uint *out, global const uint *in) {{\n\
         uint i = get_global_id(0), a = in[i + 256], b = in[i + 512], c = in[i + 768];\n\
         {body}out[i] = a ^ b ^ c;\n}}"
    );
    Case::parse("choose", &source)
}

#[test]
fn the_tiers_agree_at_every_level() {
    assert_tiers_agree(seeds(24).map(kernel));
}
