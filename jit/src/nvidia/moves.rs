//! Turns each long `memmove` into a loop over its bytes.
//!
//! LLVM 22's own expansion gives up on pointers to different address spaces, and the call is then dropped.

use crate::ir::{Builder, Function, IntTest, Op, Value};

/// Shorter moves of known length become loads and stores in the code generator.
const SHORTEST_LOOP: i64 = 128;

pub fn expand_long_moves(kernel: Function<'_>) {
    let is_long_move = |call: &Value<'_>| {
        call.intrinsic() == Some("memmove")
            && call.operand(2).as_int().is_none_or(|bytes| bytes >= SHORTEST_LOOP)
    };
    let build = Builder::new(kernel);
    let calls = Vec::from_iter(kernel.instructions().filter(is_long_move));
    for call in calls {
        let [to, from, bytes] = [0, 1, 2].map(|index| call.operand(index));
        let before = call.block();
        let copy = build.new_block();
        let after = call.split_block();
        before.terminator().erase();
        build.at_end(before).branch(build.compare(IntTest::EQ, bytes, bytes.ty().zero()), after, copy);

        build.at_end(copy);
        // Different address spaces never overlap, so there either direction will do.
        let [target, source] =
            [to, from].map(|pointer| build.cast(Op::PtrToInt, pointer, build.int_type(64)));
        let goes_down = build.compare(IntTest::UGT, target, source);
        let last = build.sub(bytes, bytes.ty().int(1));
        build.counted_loop(bytes, 1, |turn| {
            let at = build.select(goes_down, build.sub(last, turn), turn);
            build.store(build.load(build.int_type(8), build.offset(from, at)), build.offset(to, at));
        });
        build.jump(after);
        call.erase();
    }
}
