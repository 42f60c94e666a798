//! Turns the memory order of an atomic into fences round a relaxed one.
//!
//! OpenCL C's own atomics come that way from the stdlib, but Clang's do not. Gen's messages have no order, nor has PTX
//! before Volta, where LLVM aborts on an ordered load or store.

use crate::ir::{Builder, Function, Op, Ordering};

pub fn order_by_fences(kernel: Function<'_>) {
    use Ordering::{Acquire, AcquireRelease, Release, SequentiallyConsistent};

    let build = Builder::new(kernel);
    for atomic in kernel.instructions().filter(|each| each.is_atomic() && each.op() != Op::Fence) {
        let has = |wanted: &[Ordering]| atomic.orderings().iter().any(|ordering| wanted.contains(ordering));
        if has(&[SequentiallyConsistent]) {
            build.before(atomic).memory_fence(SequentiallyConsistent);
        } else if has(&[Release, AcquireRelease]) {
            build.before(atomic).memory_fence(Release);
        }
        if has(&[Acquire, AcquireRelease, SequentiallyConsistent]) && atomic.op() != Op::Store {
            build.after(atomic).memory_fence(Acquire);
        }
        atomic.relax();
    }
}
