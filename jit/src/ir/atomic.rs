//! The memory orders of atomics, and the instructions that have one.

pub use inkwell::AtomicOrdering as Ordering;
use inkwell::llvm_sys::core;

use super::{Builder, Op, Value};

const SINGLY_ORDERED: &[Op] = &[Op::Load, Op::Store, Op::AtomicRmw, Op::Fence];

impl Value<'_> {
    /// The memory order of an atomic access. A compare-and-exchange has a second one, for when it fails.
    pub fn orderings(self) -> [Ordering; 2] {
        match self.op() {
            Op::CmpXchg => [
                llvm!(core::LLVMGetCmpXchgSuccessOrdering(self.0)).into(),
                llvm!(core::LLVMGetCmpXchgFailureOrdering(self.0)).into(),
            ],
            _ => [llvm!(core::LLVMGetOrdering(self.one_of(SINGLY_ORDERED))).into(); 2],
        }
    }

    /// For a compare-and-exchange, sets both of its orders.
    pub fn set_ordering(self, ordering: Ordering) {
        if self.op() == Op::CmpXchg {
            llvm!(core::LLVMSetCmpXchgSuccessOrdering(self.0, ordering.into()));
            llvm!(core::LLVMSetCmpXchgFailureOrdering(self.0, ordering.into()));
        } else {
            llvm!(core::LLVMSetOrdering(self.one_of(SINGLY_ORDERED), ordering.into()));
        }
    }
}

impl<'c> Builder<'c> {
    pub fn memory_fence(&self, ordering: Ordering) {
        llvm!(core::LLVMBuildFence(self.raw, ordering.into(), 0, c"".as_ptr()));
    }

    /// Relaxed. Gives the old value, and whether that was `expected`.
    pub fn compare_exchange(
        &self,
        pointer: Value<'c>,
        expected: Value<'c>,
        new: Value<'c>,
    ) -> [Value<'c>; 2] {
        require!(pointer.ty().is_pointer() && expected.ty() == new.ty(), pointer, expected, new);
        let relaxed = Ordering::Monotonic.into();
        let both = Value::new(llvm!(core::LLVMBuildAtomicCmpXchg(
            self.placed(),
            pointer.0,
            expected.0,
            new.0,
            relaxed,
            relaxed,
            0
        )));
        [0, 1].map(|index| self.member(both, index))
    }
}
