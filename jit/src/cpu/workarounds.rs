//! Keeps LLVM 22 from the folds that give wrong code.

use crate::ir::{Builder, Function, Value};

fn calls_to<'c>(function: Function<'c>, intrinsic: &str) -> Vec<Value<'c>> {
    function.instructions().filter(|instruction| instruction.intrinsic() == Some(intrinsic)).collect()
}

/// `instcombine` folds a masked load into a later select on the same mask, past any store between them.
pub fn pin_masked_loads(function: Function<'_>) {
    let build = Builder::new(function);
    for load in calls_to(function, "masked.load") {
        load.pass_through(|loaded| build.after(load).freeze(loaded));
    }
}

/// The code generator folds a masked load into an instruction with the same mask, even one such as `vpmaddwd` that
/// reads the idle lanes' memory too. That faults at the edge of a buffer.
pub fn fence_masked_loads(function: Function<'_>) {
    let build = Builder::new(function);
    for load in calls_to(function, "masked.load") {
        load.pass_through(|loaded| fence(build.after(load), loaded));
    }
}

/// The code generator joins a truncation to the masked store that follows it. If it then finds that the mask has
/// one lane, it stores that lane without the truncation, over its neighbours.
pub fn fence_masked_stores(function: Function<'_>) {
    let build = Builder::new(function);
    for store in calls_to(function, "masked.store") {
        store.set_operand(0, fence(build.before(store), store.operand(0)));
    }
}

/// On AArch64 the code generator turns `-fma(a, b, c)` into `fnmadd`, which negates the addends and not the sum. Where
/// they cancel, its zero has the other sign.
pub fn fence_fused_multiply_adds(function: Function<'_>) {
    let build = Builder::new(function);
    for sum in calls_to(function, "fma") {
        sum.pass_through(|sum| build.after(sum).fence(sum));
    }
}

/// Hides `vector` from LLVM's folds. Its fence takes only floats, so other types are padded to whole words and cast.
pub fn fence<'c>(build: &Builder<'c>, vector: Value<'c>) -> Value<'c> {
    let ty = vector.ty();
    let size = ty.lanes().unwrap_or(1) * ty.bits();
    if ty.scalar().is_pointer() {
        let addresses = build.reinterpret(vector, ty.with_element(build.int_type(64)));
        return build.reinterpret(fence(build, addresses), ty);
    }
    if size > 32 && !size.is_multiple_of(32) {
        let lanes = vector.operations() as u32;
        let padded = build.shuffle(
            vector,
            ty.zero(),
            (0..lanes.next_power_of_two()).map(|lane| Some(lane.min(lanes))),
        );
        return build.pick(fence(build, padded), 0..lanes);
    }
    if size < 32 {
        let word = build.resize(build.reinterpret(vector, build.int_type(size)), 32, false);
        return build.reinterpret(build.resize(fence(build, word), size, false), ty);
    }
    let floats = match ty.bits() {
        64 => ty.with_element(build.double_type()),
        _ => build.float_type().vector(size / 32),
    };
    build.reinterpret(build.fence(build.reinterpret(vector, floats)), ty)
}
