//! Finds the outputs that are too large to stay in the cache. Stores to those go straight to memory, which
//! saves reading each line before it is overwritten.

use crate::ir::{Flow, Op, Value};

/// With its inputs, a larger output overflows the last cache of most processors.
const LEAST_BYTES: u64 = 12 << 20;

/// The parameters that `items` work-items only write, each in one place outside any loop.
pub fn outputs<'c>(flow: &Flow<'c>, items: u64) -> Vec<Value<'c>> {
    let kernel = flow.blocks[0].function();
    let is_streamed = |&buffer: &Value<'c>| {
        let mut stores = Vec::new();
        if !buffer.is_noalias_parameter() || !is_only_written(buffer, &mut stores) || stores.is_empty() {
            return false;
        }
        let block = stores[0].block();
        let bytes: u64 = stores.iter().map(|store| kernel.layout().size(store.accessed_type())).sum();
        stores.iter().all(|store| store.block() == block)
            && flow.number(block).is_some_and(|block| flow.loop_of[block].is_none())
            && bytes.saturating_mul(items) >= LEAST_BYTES
    };
    kernel.parameters().into_iter().filter(is_streamed).collect()
}

fn is_only_written<'c>(pointer: Value<'c>, stores: &mut Vec<Value<'c>>) -> bool {
    pointer.users().into_iter().all(|user| match user.op() {
        Op::Gep => is_only_written(user, stores),
        Op::Store if user.is_plain_access() && user.operand(0) != pointer => {
            stores.push(user);
            true
        }
        _ => false,
    })
}
