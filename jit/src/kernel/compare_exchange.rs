//! Spells out an atomic update as plain arithmetic in a compare-and-exchange loop.

use crate::ir::{Builder, Value};

/// The arithmetic works on a new private variable, which is left for the caller to promote.
pub fn expand_to_compare_exchange(update: Value<'_>) {
    let before = update.block();
    let kernel = before.function();
    let ty = update.ty();
    let build = Builder::new(kernel);
    let after = update.split_block();
    let retry = kernel.append_block();
    let word = build.int_type(ty.bits());
    let first = build.before(before.terminator()).load(word, update.pointer()).set_volatile(true);
    before.terminator().set_successor(0, retry);

    let expected = build.at_end(retry).phi(word, &[(first, before)]);
    // The update runs on a private copy of the word, where LLVM can lower it to plain arithmetic.
    let old = build.reinterpret(expected, ty);
    let copy = build.variable(ty);
    build.store(old, copy);
    let on_copy = build.copy(update, |operand| operand);
    on_copy.set_operand(0, copy);
    let new = build.reinterpret(build.read(copy), word);
    let [seen, is_unchanged] = build.compare_exchange(update.pointer(), expected, new);
    expected.add_incoming(seen, retry);
    build.branch(is_unchanged, after, retry);

    update.replace_with(old);
    on_copy.set_volatile(false).lower_atomic();
}
