//! Keeps in a register a private variable that is `volatile` only to stop some GPU's compiler from hoisting it.
//!
//! Nothing else can see private memory, so no result depends on this. A variable that is never read, or is written
//! again and again, may be there to keep work from being dropped, and stays as it is.

use crate::ir::{Function, Op};

pub fn forget_volatile_copies(function: Function<'_>) {
    for variable in function.instructions().filter(|instruction| instruction.op() == Op::Alloca) {
        let volatile =
            variable.users().into_iter().filter(|user| user.is_volatile() && user.pointer() == variable);
        let accesses: Vec<_> = volatile.collect();
        let count = |op| accesses.iter().filter(|access| access.op() == op).count();
        if count(Op::Store) == 1 && count(Op::Load) > 0 {
            for access in accesses {
                access.set_volatile(false);
            }
        }
    }
}
