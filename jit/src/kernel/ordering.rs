//! Gives atomics the memory orders that suit a device.

use crate::ir::Ordering::{Acquire, AcquireRelease, Monotonic, Release, SequentiallyConsistent};
use crate::ir::{Builder, Function, Op, Ordering, Value, space};

fn atomic_accesses<'c>(kernel: Function<'c>) -> impl Iterator<Item = Value<'c>> {
    kernel.instructions().filter(|each| each.is_atomic() && each.op() != Op::Fence)
}

/// For the CPU. Kernels build locks from OpenCL 1.2's relaxed atomics. x86 orders every access round them anyway, so
/// it costs nothing to keep LLVM from moving one out of a critical section.
pub fn order_atomics(kernel: Function<'_>) {
    for atomic in
        atomic_accesses(kernel).filter(|each| each.pointer().ty().address_space() == Some(space::GLOBAL))
    {
        atomic.set_ordering(match atomic.op() {
            _ if atomic.orderings().contains(&SequentiallyConsistent) => SequentiallyConsistent,
            Op::Load => Acquire,
            Op::Store => Release,
            _ => SequentiallyConsistent,
        });
    }
}

/// For GPUs. Turns the order of an atomic into fences round a relaxed one. OpenCL C's own come that way from the
/// stdlib, but Clang's do not. Gen's messages have no order, nor has PTX before Volta, where LLVM aborts on one.
pub fn order_by_fences(kernel: Function<'_>) {
    let build = Builder::new(kernel);
    for atomic in atomic_accesses(kernel) {
        let has = |wanted: &[Ordering]| atomic.orderings().iter().any(|ordering| wanted.contains(ordering));
        if has(&[SequentiallyConsistent]) {
            build.before(atomic).memory_fence(SequentiallyConsistent);
        } else if has(&[Release, AcquireRelease]) {
            build.before(atomic).memory_fence(Release);
        }
        if has(&[Acquire, AcquireRelease, SequentiallyConsistent]) && atomic.op() != Op::Store {
            build.after(atomic).memory_fence(Acquire);
        }
        atomic.set_ordering(Monotonic);
    }
}
