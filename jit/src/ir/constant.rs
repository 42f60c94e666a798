//! What a back end that reads IR itself must ask of constants and of a few instructions.

pub use inkwell::AtomicRMWBinOp as AtomicOp;
use inkwell::llvm_sys::core;

use super::{Op, TypeKind, Value, shim};

impl<'c> Value<'c> {
    /// The operation of an instruction or of a constant expression.
    pub fn operation(self) -> Op {
        match Self::nullable(llvm!(core::LLVMIsAConstantExpr(self.0))) {
            Some(_) => Op::new(llvm!(core::LLVMGetConstOpcode(self.0))),
            None => self.op(),
        }
    }

    /// A lane or member of a constant vector, array or struct.
    pub fn constant_element(self, index: u32) -> Option<Self> {
        require!(self.is_constant(), self);
        let has_elements =
            matches!(self.ty().kind(), TypeKind::Vector(_) | TypeKind::Array(_) | TypeKind::Struct);
        has_elements.then(|| Self::nullable(llvm!(core::LLVMGetAggregateElement(self.0, index))))?
    }

    /// Whether this is a constant float, or a vector of them, and each passes `test`.
    pub fn all_floats(self, test: impl Fn(f64) -> bool) -> bool {
        let passes = |element: Option<Self>| element.and_then(Self::as_float).is_some_and(&test);
        self.is_constant()
            && match self.ty().lanes() {
                Some(lanes) => (0..lanes).all(|lane| passes(self.constant_element(lane))),
                None => passes(Some(self)),
            }
    }

    /// A constant whose bits are all zero.
    pub fn is_null(self) -> bool {
        llvm!(core::LLVMIsNull(self.0)) != 0
    }

    /// This constant, with zero for each part of it that is undef or poison.
    pub fn fully_defined(self) -> Self {
        require!(self.is_constant(), self);
        Self::new(llvm!(shim::cruller_fully_defined(self.0)))
    }

    /// For each lane of a shuffle, the lane of its two operands that it takes, if any.
    pub fn shuffle_mask(self) -> impl Iterator<Item = Option<usize>> + use<'c> {
        (0..llvm!(core::LLVMGetNumMaskElements(self.one_of(&[Op::Shuffle]))))
            .map(move |lane| llvm!(core::LLVMGetMaskValue(self.0, lane)).try_into().ok())
    }

    pub fn atomic_op(self) -> AtomicOp {
        llvm!(core::LLVMGetAtomicRMWBinOp(self.one_of(&[Op::AtomicRmw]))).into()
    }
}
