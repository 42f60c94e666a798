//! Rewrites the atomic updates that Gen has no message for: those of private memory, of floats, and a few more.

use super::memory;
use crate::ir::{Builder, Function, Op, Value, space};

pub(super) fn expand(kernel: Function<'_>) {
    let is_update = |instruction: &Value<'_>| matches!(instruction.op(), Op::AtomicRmw | Op::CmpXchg);
    for update in kernel.instructions().filter(is_update).collect::<Vec<_>>() {
        if update.pointer().ty().address_space() == Some(space::PRIVATE) {
            update.lower_atomic();
        } else if update.op() == Op::AtomicRmw && memory::atomic(update.atomic_op()).is_none() {
            retry_until_unchanged(update);
        }
    }
}

/// Some channel succeeds on every trip, so the loop ends though the channels run in lock step.
fn retry_until_unchanged(update: Value<'_>) {
    let (before, kernel, ty) = (update.block(), update.block().function(), update.ty());
    let (build, after, retry) = (Builder::new(kernel), update.split_block(), kernel.append_block());
    let word = build.int_type(32);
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
    kernel.promote_variables();
}
