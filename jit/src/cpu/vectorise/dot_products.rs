//! Dot products of the bytes of two words, one machine vector at a time.

use super::pack::Pack;
use crate::ir::{Builder, Op, Value};
use crate::kernel::Hook;

/// Each of its bytes is 128, or -128 if it is taken as signed.
const TOP_BITS: i64 = 0x8080_8080;

/// `None` unless `call` is a dot product.
pub fn for_the_pack<'c>(pack: &Pack<'_, 'c>, call: Value<'c>, has_dot_products: bool) -> Option<Value<'c>> {
    let Hook::DotProduct { signed } = Hook::of(call)? else { return None };
    let build = &pack.build;
    let width = pack.lanes.min(pack.isa.vector_bytes() / 4);
    // An idle lane's poison must not spread to its neighbours.
    let words = [0, 1].map(|side| build.freeze(pack.vector(call.operand(side))));
    let part = |first| {
        let words = words.map(|whole| build.pick(whole, first..first + width));
        match (has_dot_products, pack.isa.has_neon()) {
            (true, false) => with_vnni(build, words, signed),
            (true, true) => with_neon(build, words, signed),
            (false, _) => by_shorts(pack, words, signed),
        }
    };
    Some(build.concatenate(&(0..pack.lanes).step_by(width as usize).map(part).collect::<Vec<_>>()))
}

/// `vpdpbusd` multiplies unsigned bytes by signed ones. A flipped top bit moves a byte into the other range, and a
/// second product takes that offset back out.
fn with_vnni<'c>(build: &Builder<'c>, [a, b]: [Value<'c>; 2], signed: [bool; 2]) -> Value<'c> {
    let words = a.ty();
    let lanes = a.operations() as u32;
    let product = |unsigned, signed| {
        let [left, right] =
            [unsigned, signed].map(|word| build.reinterpret(word, build.int_type(8).vector(4 * lanes)));
        build.intrinsic(&format!("x86.avx512.vpdpbusd.{}", 32 * lanes), words, &[words.zero(), left, right])
    };
    let top_bits = words.int(TOP_BITS);
    let flipped = |word| build.binary(Op::Xor, word, top_bits);
    match signed {
        [false, true] => product(a, b),
        [true, false] => product(b, a),
        [true, true] => build.sub(product(flipped(a), b), product(top_bits, b)),
        [false, false] => build.sub(product(a, flipped(b)), product(a, top_bits)),
    }
}

/// `udot` and `sdot` take two sides of one signedness. Otherwise the unsigned side is flipped, as above.
fn with_neon<'c>(build: &Builder<'c>, [a, b]: [Value<'c>; 2], signed: [bool; 2]) -> Value<'c> {
    let words = a.ty();
    let product = |name: &str, sides: [Value<'c>; 2]| {
        let [left, right] = sides.map(|word| build.reinterpret(word, build.int_type(8).vector(16)));
        build.intrinsic(&format!("aarch64.neon.{name}"), words, &[words.zero(), left, right])
    };
    let top_bits = words.int(TOP_BITS);
    let mixed = |unsigned, signed| {
        let flipped = build.binary(Op::Xor, unsigned, top_bits);
        build.sub(product("sdot", [flipped, signed]), product("sdot", [top_bits, signed]))
    };
    match signed {
        [false, false] => product("udot", [a, b]),
        [true, true] => product("sdot", [a, b]),
        [false, true] => mixed(a, b),
        [true, false] => mixed(b, a),
    }
}

/// Multiplies the even bytes as shorts and adds them in pairs, and then the odd ones.
fn by_shorts<'c>(pack: &Pack<'_, 'c>, words: [Value<'c>; 2], signed: [bool; 2]) -> Value<'c> {
    let build = &pack.build;
    let sums = words[0].ty();
    let lanes = words[0].operations() as u32;
    let shorts = build.int_type(16).vector(2 * lanes);
    let [even, odd] = [8, 0].map(|up| {
        let bytes = [0, 1].map(|side| {
            let at_top = build.binary(Op::Shl, build.reinterpret(words[side], shorts), shorts.int(up));
            build.binary(if signed[side] { Op::AShr } else { Op::LShr }, at_top, shorts.int(8))
        });
        if pack.isa.has_neon() {
            // The product of two bytes fits in a short, which is signed if either of them is.
            let name = if signed.contains(&true) { "aarch64.neon.saddlp" } else { "aarch64.neon.uaddlp" };
            return build.intrinsic(name, sums, &[build.mul(bytes[0], bytes[1])]);
        }
        let name = match lanes {
            4 => "x86.sse2.pmadd.wd",
            8 => "x86.avx2.pmadd.wd",
            _ => "x86.avx512.pmaddw.d.512",
        };
        build.intrinsic(name, sums, &bytes)
    });
    build.add(even, odd)
}
