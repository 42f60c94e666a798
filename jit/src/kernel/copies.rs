//! Turns `memcpy`, `memmove` and `memset` into loads and stores, for the back ends that run work-items in
//! lanes. Calls of unknown length stay.

use crate::ir::{Builder, Function, Op, Value};

/// Longer copies become loops.
const STRAIGHT_LINE_WORDS: i64 = 32;

/// Leaves the calls that `stays` picks.
pub fn expand_block_copies<'c>(kernel: Function<'c>, stays: impl Fn(Value<'c>) -> bool) {
    let build = Builder::new(kernel);
    for call in kernel.instructions().filter(|instruction| instruction.op() == Op::Call).collect::<Vec<_>>() {
        match call.intrinsic() {
            Some("lifetime.start" | "lifetime.end") => call.erase(),
            Some(name @ ("memcpy" | "memmove" | "memset")) if !stays(call) => expand(&build, call, name),
            _ => {}
        }
    }
}

fn expand<'c>(build: &Builder<'c>, call: Value<'c>, name: &str) {
    let (to, from) = (call.operand(0), call.operand(1));
    let (Some(bytes @ 1..), Some(0)) = (call.operand(2).as_int(), call.operand(3).as_int()) else { return };
    let align = if name == "memset" {
        call.argument_align(0)
    } else {
        call.argument_align(0).min(call.argument_align(1))
    };
    let size = 1 << (align.min(4) | bytes as u64).trailing_zeros();
    let word = build.int_type(8 * size as u32);
    let read = |offset| match name {
        "memset" => build.scale(build.resize(from, word.bits(), false), 0x0101_0101),
        _ => build.load(word, build.offset(from, offset)),
    };
    build.before(call);
    if bytes / size <= STRAIGHT_LINE_WORDS {
        let offsets: Vec<_> = (0..bytes).step_by(size as usize).map(|offset| build.i64(offset)).collect();
        let words: Vec<_> = offsets.iter().map(|&offset| read(offset)).collect();
        for (offset, word) in offsets.into_iter().zip(words) {
            build.store(word, build.offset(to, offset));
        }
    } else if name != "memmove" {
        let before = call.block();
        let after = call.split_block();
        before.terminator().erase();
        build.at_end(before).counted_loop(build.i64(bytes), size, |offset| {
            build.store(read(offset), build.offset(to, offset));
        });
        build.jump(after);
    } else {
        return;
    }
    call.erase();
}
