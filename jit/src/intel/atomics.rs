//! Rewrites the atomic updates that Gen has no message for: those of private memory, of floats, and a few more.

use super::memory;
use crate::ir::{Function, Op, Value, space};
use crate::kernel::expand_to_compare_exchange;

pub(super) fn expand(kernel: Function<'_>) {
    let is_update = |instruction: &Value<'_>| matches!(instruction.op(), Op::AtomicRmw | Op::CmpXchg);
    for update in kernel.instructions().filter(is_update).collect::<Vec<_>>() {
        if update.pointer().ty().address_space() == Some(space::PRIVATE) {
            update.lower_atomic();
        } else if update.op() == Op::AtomicRmw && memory::atomic(update.atomic_op()).is_none() {
            // Some channel succeeds on every trip, so the loop ends though the channels run in lock step.
            expand_to_compare_exchange(update);
            kernel.promote_variables();
        }
    }
}
