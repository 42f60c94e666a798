//! Dot products of the bytes of two words, where no instruction takes them.

use super::{Hook, hook_calls};
use crate::ir::{Builder, Function, Op};

pub fn expand_dot_products(function: Function<'_>) {
    let build = Builder::new(function);
    for (hook, call) in hook_calls(function) {
        let Hook::DotProduct { signed } = hook else { continue };
        build.before(call);
        let product = |place: i64| {
            let [a, b] = [0, 1].map(|side| {
                let shifted = build.binary(Op::LShr, call.operand(side), build.i32(8 * place));
                build.resize(build.resize(shifted, 8, false), 32, signed[side])
            });
            build.mul(a, b)
        };
        call.replace_with((1..4).fold(product(0), |sum, place| build.add(sum, product(place))));
    }
}
