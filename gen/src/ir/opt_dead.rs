//! Removes what no effect depends on. Legalising leaves a lot: unused carries, upper halves and vector lanes.

use rustc_hash::FxHashMap;

use super::{Exit, Function, Value};

/// What is exported to each phi.
pub(super) fn phi_inputs(function: &Function) -> FxHashMap<Value, Vec<Value>> {
    let mut inputs = FxHashMap::<_, Vec<_>>::default();
    for &(phi, value) in function.blocks.iter().flat_map(|block| &block.exports) {
        inputs.entry(phi).or_default().push(value);
    }
    inputs
}

pub(super) fn remove(function: &mut Function) {
    let inputs = phi_inputs(function);
    let mut pending: Vec<_> =
        function.instructions().filter(|&value| function[value].op.has_effect()).collect();
    for block in &function.blocks {
        if let Exit::Branch(condition, _) = block.exit {
            pending.push(condition);
        }
    }
    let mut is_live = vec![false; function.value_count()];
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut is_live[value.index()], true) {
            pending.extend(&function[value].operands);
            pending.extend(inputs.get(&value).into_iter().flatten());
        }
    }
    for block in &mut function.blocks {
        block.instructions.retain(|value| is_live[value.index()]);
        block.exports.retain(|(phi, _)| is_live[phi.index()]);
    }
}
