//! The hooks of a sub-group, as operations on the lanes of the pack that runs it.

use cruller_abi::cpu::Isa;

use super::pack::Pack;
use crate::ir::{Builder, Function, IntTest, Op, Value};
use crate::kernel::{Hook, hook_calls};

pub fn number_lanes(kernel: Function<'_>) {
    let build = Builder::new(kernel);
    for (_, call) in hook_calls(kernel).into_iter().filter(|&(hook, _)| hook == Hook::SubGroupLane) {
        let lane = Hook::Lane.call(build.before(call));
        if let Some(size) = call.operand(0).as_int() {
            lane.set_range(size as u64);
        }
        call.replace_with(build.resize(lane, 32, false));
    }
}

/// The pack's form of `call`, if that is of a cross-lane hook.
pub fn across_lanes<'c>(pack: &Pack<'_, 'c>, call: Value<'c>) -> Option<Value<'c>> {
    let build = &pack.build;
    let hook = Hook::of(call).filter(|hook| hook.is_cross_lane())?;
    if hook == Hook::SubGroupBarrier {
        // The lanes run in lock step on one thread, so the barrier needs no code. Its value is never used.
        return Some(build.bool(true));
    }
    // An idle lane's value may be poison, and would differ between tiers.
    let values = pack.vector(call.operand(0));
    let values = if pack.is_full() { values } else { pack.blend(pack.mask, values, values.ty().zero()) };
    Some(match hook {
        Hook::Ballot => {
            build.resize(pack.bits(build.compare(IntTest::NE, values, values.ty().zero())), 32, false)
        }
        _ if pack.shapes.is_uniform(call) => pick(pack, values, pack.scalar(call.operand(1))),
        _ => permute(pack, values, build.freeze(pack.vector(call.operand(1)))),
    })
}

/// A processor reads a lane that is no constant through the stack, and LLVM would store the vector there anew for each read.
fn pick<'c>(pack: &Pack<'_, 'c>, values: Value<'c>, lane: Value<'c>) -> Value<'c> {
    let build = &pack.build;
    if lane.is_constant() || !values.is_instruction() {
        return build.extract(values, lane);
    }
    let copy = build.variable(values.ty());
    let element = values.ty().scalar();
    let picked = build.load(element, build.index(element, copy, lane));
    Builder::new(build.function()).after(values).store(values, copy);
    picked
}

/// x86 permutes within one machine vector. So each part of the result looks in each part of the source.
fn permute<'c>(pack: &Pack<'_, 'c>, values: Value<'c>, sources: Value<'c>) -> Value<'c> {
    let build = &pack.build;
    let (instruction, width) = match pack.isa {
        Isa::Avx512 if pack.lanes >= 16 => ("x86.avx512.permvar.si.512", 16),
        Isa::Avx512 | Isa::Avx2 => ("x86.avx2.permd", 8),
        Isa::Armv8 | Isa::Armv8_2 => return look_up(pack, values, sources),
        Isa::Sse2 | Isa::Sse4 => {
            let sources = build.and(sources, sources.ty().int((pack.lanes - 1).into()));
            let picked = (0..pack.lanes).map(|lane| build.extract(values, build.lane(sources, lane)));
            return build.build_vector(&picked.collect::<Vec<_>>());
        }
    };
    let part = |vector, number: u32| build.pick(vector, number * width..(number + 1) * width);
    let result_part = |number| {
        let sources = part(sources, number);
        let from = |other| build.intrinsic(instruction, sources.ty(), &[part(values, other), sources]);
        let wanted = build.binary(Op::LShr, sources, sources.ty().int(width.ilog2().into()));
        let is_in = |other: u32| build.compare(IntTest::EQ, wanted, wanted.ty().int(other.into()));
        (1..pack.lanes / width).fold(from(0), |found, other| build.select(is_in(other), from(other), found))
    };
    build.concatenate(&(0..pack.lanes / width).map(result_part).collect::<Vec<_>>())
}

/// NEON's `tbl` looks bytes up in as many as four vectors, and gives zero for an index beyond them.
fn look_up<'c>(pack: &Pack<'_, 'c>, values: Value<'c>, sources: Value<'c>) -> Value<'c> {
    let build = &pack.build;
    let words = sources.ty();
    let bytes = build.int_type(8).vector(16);
    let parts = |whole| -> Vec<_> {
        let part = |first| build.reinterpret(build.pick(whole, first..first + 4), bytes);
        (0..pack.lanes).step_by(4).map(part).collect()
    };
    // Lane n has the bytes from 4n to 4n + 3.
    let sources = build.and(sources, words.int((pack.lanes - 1).into()));
    let indices = build.add(build.scale(sources, 0x0404_0404), words.int(0x0302_0100));
    let source_parts = parts(build.freeze(values));
    let result_part = |indices| {
        let found = source_parts.chunks(4).zip(0..).map(|(table, number)| {
            let within = build.binary(Op::Xor, indices, bytes.int(64 * number));
            build.intrinsic(&format!("aarch64.neon.tbl{}", table.len()), bytes, &[table, &[within]].concat())
        });
        found.reduce(|so_far, more| build.or(so_far, more)).expect("a pack has lanes")
    };
    let result: Vec<_> = parts(indices).into_iter().map(result_part).collect();
    build.reinterpret(build.concatenate(&result), values.ty())
}
