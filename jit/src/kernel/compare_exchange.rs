//! Spells out an atomic update as plain arithmetic in a compare-and-exchange loop.

use crate::ir::{Builder, Value};

/// The arithmetic works on a new private variable, which is left for the caller to promote.
pub fn expand_to_compare_exchange(update: Value<'_>) {
    let (before, kernel, ty) = (update.block(), update.block().function(), update.ty());
    let (build, after, retry) = (Builder::new(kernel), update.split_block(), kernel.append_block());
    let word = build.int_type(ty.bits());
    let first = build.before(before.terminator()).load(word, update.pointer()).set_volatile(true);
    before.terminator().set_successor(0, retry);

    let expected = build.at_end(retry).phi(word, &[(first, before)]);
    let (old, copy) = (build.reinterpret(expected, ty), build.variable(ty));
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
