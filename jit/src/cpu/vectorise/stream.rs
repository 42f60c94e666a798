//! Finds the outputs that are too large to stay in the cache. Stores to those go straight to memory, which
//! saves reading each line before it is overwritten.

use crate::ir::{Flow, Op, Value};

/// With its inputs, a larger output overflows the last cache of most processors.
const LEAST_BYTES: u64 = 12 << 20;

/// The parameters that `items` work-items only write, each in one block outside any loop.
pub fn outputs<'c>(flow: &Flow<'c>, items: u64) -> Vec<Value<'c>> {
    let kernel = flow.blocks[0].function();
    let is_streamed = |&buffer: &Value<'c>| {
        let stores = if buffer.is_noalias_parameter() { buffer.final_users() } else { Vec::new() };
        let is_store = |user: &Value<'c>| {
            user.op() == Op::Store && user.is_plain_access() && user.keeps_address_private(buffer)
        };
        if stores.is_empty() || !stores.iter().all(is_store) {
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
