//! Gives atomics the memory orders that suit a device.

use crate::ir::Ordering::{Acquire, AcquireRelease, Monotonic, Release, SequentiallyConsistent};
use crate::ir::{Builder, Function, Op, Ordering, Value, space};

fn atomic_accesses<'c>(kernel: Function<'c>) -> impl Iterator<Item = Value<'c>> {
    kernel.instructions().filter(|each| each.is_atomic() && each.op() != Op::Fence)
}

/// For the CPU. Kernels build locks from OpenCL 1.2's relaxed atomics, so no access may move out of a critical section.
/// On x86 that costs nothing, and only holds LLVM back.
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

/// For a CPU that reorders accesses. Kernels hand data to other groups through `volatile` flags with no fence, which
/// works on x86, where every load acquires and every store releases. Local memory belongs to one thread.
pub fn order_volatile_accesses(function: Function<'_>) {
    let build = Builder::new(function);
    let is_shared = |access: &Value<'_>| {
        matches!(access.op(), Op::Load | Op::Store)
            && access.is_volatile()
            && !access.is_atomic()
            && access.pointer().ty().address_space() == Some(space::GLOBAL)
    };
    for access in function.instructions().filter(is_shared) {
        match access.op() {
            Op::Load => build.after(access).memory_fence(Acquire),
            _ => build.before(access).memory_fence(Release),
        }
    }
}

/// For GPUs. Turns the order of an atomic into fences round a relaxed one. The stdlib's atomics already have that form,
/// but Clang's builtins do not. Gen's messages have no order, nor has PTX before Volta, where LLVM aborts on one.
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
