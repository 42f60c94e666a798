//! What holds for any value: its type, its uses, and the queries on constants and globals.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::marker::PhantomData;

use inkwell::llvm_sys::prelude::LLVMValueRef;
use inkwell::llvm_sys::{LLVMLinkage, core};

use super::{Function, Type, shim};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Value<'c>(pub(super) LLVMValueRef, PhantomData<&'c ()>);

/// Bytes that LLVM owns.
pub(super) fn borrowed<'a>(start: *const c_char, size: usize) -> &'a [u8] {
    if size == 0 { &[] } else { llvm!(std::slice::from_raw_parts(start.cast(), size)) }
}

impl<'c> Value<'c> {
    pub(super) fn new(raw: LLVMValueRef) -> Self {
        Self(raw, PhantomData)
    }

    pub(super) fn nullable(raw: LLVMValueRef) -> Option<Self> {
        (!raw.is_null()).then(|| Self::new(raw))
    }

    /// A vector of constants.
    pub fn vector(lanes: &[Self]) -> Self {
        Self::new(llvm!(core::LLVMConstVector(lanes.as_ptr() as _, lanes.len() as _)))
    }

    pub fn ty(self) -> Type<'c> {
        Type::new(llvm!(core::LLVMTypeOf(self.0)))
    }

    pub fn name(self) -> Cow<'c, str> {
        let mut size = 0;
        let start = llvm!(core::LLVMGetValueName2(self.0, &mut size));
        String::from_utf8_lossy(borrowed(start, size))
    }

    pub fn clear_name(self) {
        llvm!(core::LLVMSetValueName2(self.0, c"".as_ptr(), 0));
    }

    pub fn operand(self, index: usize) -> Self {
        Self::new(llvm!(core::LLVMGetOperand(self.0, index as _)))
    }

    /// Of an instruction or a constant. A call's last operand is its callee.
    pub fn operands(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + use<'c> {
        (0..llvm!(core::LLVMGetNumOperands(self.0)) as usize).map(move |index| self.operand(index))
    }

    pub fn set_operand(self, index: usize, value: Self) {
        llvm!(core::LLVMSetOperand(self.0, index as _, value.0));
    }

    /// Once for each use. Constants other than globals and their expressions keep no such list.
    pub fn users(self) -> Vec<Self> {
        let first = llvm!(core::LLVMGetFirstUse(self.0));
        std::iter::successors((!first.is_null()).then_some(first), |&at| {
            Some(llvm!(core::LLVMGetNextUse(at))).filter(|next| !next.is_null())
        })
        .map(|at| Self::new(llvm!(core::LLVMGetUser(at))))
        .collect()
    }

    pub fn is_used(self) -> bool {
        !llvm!(core::LLVMGetFirstUse(self.0)).is_null()
    }

    pub fn replace_uses(self, with: Self) {
        llvm!(core::LLVMReplaceAllUsesWith(self.0, with.0));
    }

    /// The uses that `chosen` picks, each as a user and the index of its operand.
    pub fn uses_where(self, chosen: impl Fn(Self, usize) -> bool) -> Vec<(Self, usize)> {
        let mut seen = rustc_hash::FxHashSet::default();
        let users = self.users().into_iter().filter(|&user| seen.insert(user));
        let uses = users.flat_map(|user| (0..user.operands().len()).map(move |index| (user, index)));
        uses.filter(|&(user, index)| user.operand(index) == self && chosen(user, index)).collect()
    }

    /// Gives this value's users what `step` makes of it instead.
    pub fn pass_through(self, step: impl FnOnce(Self) -> Self) {
        let uses = self.uses_where(|_, _| true);
        let stepped = step(self);
        uses.into_iter().for_each(|(user, index)| user.set_operand(index, stepped));
    }

    pub fn is_instruction(self) -> bool {
        !llvm!(core::LLVMIsAInstruction(self.0)).is_null()
    }

    pub fn is_parameter(self) -> bool {
        !llvm!(core::LLVMIsAArgument(self.0)).is_null()
    }

    pub fn is_noalias_parameter(self) -> bool {
        self.is_parameter() && {
            let function = Function(Self::new(llvm!(core::LLVMGetParamParent(self.0))));
            let index = function.parameters().iter().position(|&parameter| parameter == self);
            index.is_some_and(|index| function.has_parameter_attribute(index, "noalias"))
        }
    }

    pub fn is_constant(self) -> bool {
        llvm!(core::LLVMIsConstant(self.0)) != 0
    }

    pub fn is_global_variable(self) -> bool {
        !llvm!(core::LLVMIsAGlobalVariable(self.0)).is_null()
    }

    /// Undef or poison.
    pub fn is_undefined(self) -> bool {
        llvm!(core::LLVMIsUndef(self.0)) != 0
    }

    pub fn as_function(self) -> Option<Function<'c>> {
        Self::nullable(llvm!(core::LLVMIsAFunction(self.0))).map(Function)
    }

    /// A scalar integer constant of at most 64 bits, sign-extended.
    pub fn as_int(self) -> Option<i64> {
        let fits = !llvm!(core::LLVMIsAConstantInt(self.0)).is_null()
            && self.ty().is_integer()
            && self.ty().bits() <= 64;
        fits.then(|| llvm!(core::LLVMConstIntGetSExtValue(self.0)))
    }

    /// A scalar floating-point constant.
    pub fn as_float(self) -> Option<f64> {
        Self::nullable(llvm!(core::LLVMIsAConstantFP(self.0))).filter(|_| self.ty().is_float())?;
        Some(llvm!(core::LLVMConstRealGetDouble(self.0, &mut 0)))
    }

    /// The bytes of a constant array of `char`.
    pub fn as_bytes(self) -> Option<&'c [u8]> {
        Self::nullable(llvm!(core::LLVMIsAConstantDataArray(self.0)))?;
        let mut size = 0;
        let start = (llvm!(core::LLVMIsConstantString(self.0)) != 0)
            .then(|| llvm!(core::LLVMGetAsString(self.0, &mut size)))?;
        Some(borrowed(start, size))
    }

    /// The text of a metadata string.
    pub fn metadata_text(self) -> Cow<'c, str> {
        let mut size = 0;
        let start = llvm!(core::LLVMGetMDString(self.0, &mut size));
        String::from_utf8_lossy(borrowed(start, size as usize))
    }

    /// Of a load, store, atomic, alloca or global.
    pub fn align(self) -> u64 {
        llvm!(core::LLVMGetAlignment(self.0)).max(1).into()
    }

    pub fn set_align(self, align: u64) -> Self {
        llvm!(core::LLVMSetAlignment(self.0, align as _));
        self
    }

    /// What a global or an alloca holds.
    pub fn held_type(self) -> Type<'c> {
        Type::new(match self.is_instruction() {
            true => llvm!(core::LLVMGetAllocatedType(self.0)),
            false => llvm!(core::LLVMGlobalGetValueType(self.0)),
        })
    }

    /// Whether a global or function is defined elsewhere.
    pub fn is_declaration(self) -> bool {
        llvm!(core::LLVMIsDeclaration(self.0)) != 0
    }

    pub fn initializer(self) -> Option<Self> {
        Self::nullable(llvm!(core::LLVMGetInitializer(self.0)))
    }

    pub fn set_initializer(self, value: Self) {
        llvm!(core::LLVMSetInitializer(self.0, value.0));
    }

    /// Makes a global variable a constant of this module alone.
    pub fn define_constant(self, value: Self) {
        self.set_initializer(value);
        llvm!(core::LLVMSetGlobalConstant(self.0, 1));
        self.set_exported(false);
    }

    pub fn set_exported(self, exported: bool) {
        let linkage =
            if exported { LLVMLinkage::LLVMExternalLinkage } else { LLVMLinkage::LLVMInternalLinkage };
        llvm!(core::LLVMSetLinkage(self.0, linkage));
        llvm!(inkwell::llvm_sys::comdat::LLVMSetComdat(self.0, std::ptr::null_mut()));
    }

    /// Turns the constant expressions that use a global into instructions, so that it can be replaced by one.
    pub fn expand_constant_users(self) {
        llvm!(shim::cruller_expand_constant_users(self.0));
    }

    pub fn erase_global(self) {
        llvm!(core::LLVMDeleteGlobal(self.0));
    }
}

impl std::fmt::Debug for Value<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let text = llvm!(core::LLVMPrintValueToString(self.0));
        let written = formatter.write_str(llvm!(CStr::from_ptr(text)).to_string_lossy().trim());
        llvm!(core::LLVMDisposeMessage(text));
        written
    }
}
