//! Basic blocks.

use std::marker::PhantomData;

use inkwell::llvm_sys::core;
use inkwell::llvm_sys::prelude::LLVMBasicBlockRef;

use super::{Function, Op, Value, shim};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Block<'c>(pub(super) LLVMBasicBlockRef, PhantomData<&'c ()>);

impl<'c> Block<'c> {
    pub(super) fn new(raw: LLVMBasicBlockRef) -> Self {
        Self(raw, PhantomData)
    }

    pub fn function(self) -> Function<'c> {
        Function(Value::new(llvm!(core::LLVMGetBasicBlockParent(self.0))))
    }

    /// Reads one ahead, so the instruction at hand may be erased, or have others put before it.
    pub fn instructions(self) -> impl Iterator<Item = Value<'c>> + use<'c> {
        std::iter::successors(Value::nullable(llvm!(core::LLVMGetFirstInstruction(self.0))), |at| at.next())
    }

    pub fn phis(self) -> impl Iterator<Item = Value<'c>> + use<'c> {
        self.instructions().take_while(|instruction| instruction.op() == Op::Phi)
    }

    pub fn terminator(self) -> Value<'c> {
        Value::nullable(llvm!(core::LLVMGetBasicBlockTerminator(self.0))).expect("the block is finished")
    }

    /// For a two-way branch, the block for true comes first.
    pub fn successors(self) -> impl DoubleEndedIterator<Item = Self> + use<'c> {
        let terminator = self.terminator().0;
        (0..llvm!(core::LLVMGetNumSuccessors(terminator)))
            .map(move |index| Self::new(llvm!(core::LLVMGetSuccessor(terminator, index))))
    }

    /// Makes each of this block's edges to `old` lead to `new`. Phis are left as they are.
    pub fn redirect(self, old: Self, new: Self) {
        let ways = self.successors().enumerate().filter(|&(_, to)| to == old);
        ways.for_each(|(way, _)| self.terminator().set_successor(way, new));
    }

    /// Changes only the order in which the function's blocks are listed.
    pub fn move_before(self, other: Self) {
        require!(self.function() == other.function(), self, other);
        llvm!(core::LLVMMoveBasicBlockBefore(self.0, other.0));
    }

    /// Makes this block's phis take from `to` what they took from `from`.
    pub fn replace_phi_predecessor(self, from: Self, to: Self) {
        llvm!(shim::cruller_replace_phi_predecessor(self.0, from.0, to.0));
    }
}
