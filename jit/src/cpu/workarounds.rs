//! Keeps LLVM 22 from two folds of masked moves that give wrong code.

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

/// The code generator joins a truncation to the masked store that follows it. If it then finds that the mask has
/// one lane, it stores that lane without the truncation, over its neighbours.
pub fn fence_masked_stores(function: Function<'_>) {
    let build = Builder::new(function);
    for store in calls_to(function, "masked.store") {
        let (build, stored) = (build.before(store), store.operand(0));
        let ty = stored.ty();
        if ty.scalar().is_integer() && ty.bits() < 64 {
            // Only floats can be fenced. The vectoriser stores at least four lanes, so they make whole words.
            let words = build.float_type().vector(ty.lanes().unwrap_or(1) * ty.bits() / 32);
            store.set_operand(0, build.reinterpret(build.fence(build.reinterpret(stored, words)), ty));
        }
    }
}
