//! What holds for any value: its type, its uses, and the queries on constants and globals.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::marker::PhantomData;

use inkwell::llvm_sys::prelude::LLVMValueRef;
use inkwell::llvm_sys::{LLVMLinkage, core};

use super::{Function, Op, Type, shim};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Value<'c>(pub(super) LLVMValueRef, PhantomData<&'c ()>);

/// Bytes that LLVM owns.
///
/// # Safety
/// Unless `size` is 0, `start` must point to that many bytes, which stay as they are for `'a`.
pub(super) unsafe fn borrowed<'a>(start: *const c_char, size: usize) -> &'a [u8] {
    // SAFETY: the caller promises this.
    if size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start.cast(), size) } }
}

/// Copies a message of LLVM's, and frees it.
///
/// # Safety
/// `message` must be a string that LLVM has left to its caller to dispose of.
pub(super) unsafe fn take_message(message: *mut c_char) -> String {
    let text = llvm!(CStr::from_ptr(message)).to_string_lossy().into_owned();
    llvm!(core::LLVMDisposeMessage(message));
    text
}

impl<'c> Value<'c> {
    pub(super) fn new(raw: LLVMValueRef) -> Self {
        Self(raw, PhantomData)
    }

    pub(super) fn nullable(raw: LLVMValueRef) -> Option<Self> {
        (!raw.is_null()).then(|| Self::new(raw))
    }

    /// The raw handle, for a call that takes any instruction.
    #[track_caller]
    pub(super) fn instruction(self) -> LLVMValueRef {
        require!(self.is_instruction(), self);
        self.0
    }

    /// The raw handle, for a call that takes only these instructions.
    #[track_caller]
    pub(super) fn one_of(self, ops: &[Op]) -> LLVMValueRef {
        require!(ops.contains(&self.op()), ops, self);
        self.0
    }

    /// The raw handle, for a call that takes a function or a global variable.
    #[track_caller]
    fn global(self) -> LLVMValueRef {
        require!(self.is_global(), self);
        self.0
    }

    #[track_caller]
    fn global_variable(self) -> LLVMValueRef {
        require!(self.is_global_variable(), self);
        self.0
    }

    /// The raw handle, for a call that takes whatever has an alignment.
    #[track_caller]
    fn aligned(self) -> LLVMValueRef {
        match self.op() {
            Op::None => self.global_variable(),
            _ => self.one_of(&[Op::Load, Op::Store, Op::CmpXchg, Op::AtomicRmw, Op::Alloca]),
        }
    }

    /// A vector of constants.
    pub fn vector(lanes: &[Self]) -> Self {
        let ty = lanes[0].ty();
        require!(ty.is_scalar() && lanes.iter().all(|lane| lane.is_constant() && lane.ty() == ty), lanes);
        Self::new(llvm!(core::LLVMConstVector(lanes.as_ptr() as _, lanes.len() as _)))
    }

    pub fn ty(self) -> Type<'c> {
        Type::new(llvm!(core::LLVMTypeOf(self.0)))
    }

    /// The name is borrowed from the value, so it must not be kept past a change of the name.
    pub fn name(self) -> Cow<'c, str> {
        let mut size = 0;
        let start = llvm!(core::LLVMGetValueName2(self.0, &mut size));
        String::from_utf8_lossy(llvm!(borrowed(start, size)))
    }

    pub fn set_name(self, name: &str) {
        llvm!(core::LLVMSetValueName2(self.0, name.as_ptr().cast(), name.len()));
    }

    pub fn clear_name(self) {
        self.set_name("");
    }

    fn operand_count(self) -> usize {
        let has_operands =
            !llvm!(core::LLVMIsAUser(self.0)).is_null() || !llvm!(core::LLVMIsAMDNode(self.0)).is_null();
        if has_operands { llvm!(core::LLVMGetNumOperands(self.0)) as usize } else { 0 }
    }

    #[track_caller]
    pub fn operand(self, index: usize) -> Self {
        require!(index < self.operand_count(), index, self);
        Self::nullable(llvm!(core::LLVMGetOperand(self.0, index as _))).expect("no operand is left empty")
    }

    /// A parameter has none. A call's last operand is its callee.
    pub fn operands(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + use<'c> {
        (0..self.operand_count()).map(move |index| self.operand(index))
    }

    /// The operand keeps its type, except that a pointer may move to another address space.
    pub fn set_operand(self, index: usize, value: Self) {
        let (old, new) = (self.operand(index).ty(), value.ty());
        require!(old == new || old.is_pointer() && new.is_pointer(), self, index, value);
        llvm!(core::LLVMSetOperand(self.instruction(), index as _, value.0));
    }

    /// Lists a user once for each use. Constants other than globals and their expressions keep no such list.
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

    /// Constants that nothing uses linger in the context, and do not count.
    pub(super) fn has_live_use(self) -> bool {
        self.users().into_iter().any(|user| !user.is_constant() || user.is_global() || user.has_live_use())
    }

    pub fn replace_uses(self, with: Self) {
        require!(self != with && self.ty() == with.ty(), self, with);
        if self.is_constant() && !with.is_constant() {
            require!(self.users().iter().all(|user| user.is_instruction()), self, with);
        }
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
        if !self.is_parameter() {
            return false;
        }
        let function = Function(Self::new(llvm!(core::LLVMGetParamParent(self.0))));
        let index = function.parameters().iter().position(|&parameter| parameter == self);
        index.is_some_and(|index| function.has_parameter_attribute(index, "noalias"))
    }

    pub fn is_constant(self) -> bool {
        llvm!(core::LLVMIsConstant(self.0)) != 0
    }

    fn is_global(self) -> bool {
        !llvm!(core::LLVMIsAGlobalObject(self.0)).is_null()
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
        Some(llvm!(borrowed(start, size)))
    }

    /// The text of a metadata string.
    pub fn metadata_text(self) -> Cow<'c, str> {
        let is_text = !llvm!(core::LLVMIsAMDString(self.0)).is_null();
        require!(is_text, self);
        let mut size = 0;
        let start = llvm!(core::LLVMGetMDString(self.0, &mut size));
        String::from_utf8_lossy(llvm!(borrowed(start, size as usize)))
    }

    /// The alignment of a load, store, atomic, alloca or global.
    pub fn align(self) -> u64 {
        llvm!(core::LLVMGetAlignment(self.aligned())).max(1).into()
    }

    pub fn set_align(self, align: u64) -> Self {
        require!(align.is_power_of_two() && u32::try_from(align).is_ok(), align);
        llvm!(core::LLVMSetAlignment(self.aligned(), align as _));
        self
    }

    /// What a global or an alloca holds.
    pub fn held_type(self) -> Type<'c> {
        Type::new(if self.is_instruction() {
            llvm!(core::LLVMGetAllocatedType(self.one_of(&[Op::Alloca])))
        } else {
            llvm!(core::LLVMGlobalGetValueType(self.global()))
        })
    }

    /// Whether a global or function is defined elsewhere.
    pub fn is_declaration(self) -> bool {
        llvm!(core::LLVMIsDeclaration(self.global())) != 0
    }

    pub fn initializer(self) -> Option<Self> {
        Self::nullable(llvm!(core::LLVMGetInitializer(self.global_variable())))
    }

    pub fn set_initializer(self, value: Self) {
        require!(value.is_constant() && value.ty() == self.held_type(), self, value);
        llvm!(core::LLVMSetInitializer(self.global_variable(), value.0));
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
        llvm!(core::LLVMSetLinkage(self.global(), linkage));
        llvm!(inkwell::llvm_sys::comdat::LLVMSetComdat(self.0, std::ptr::null_mut()));
    }

    /// Turns the constant expressions that use a global into instructions, so that it can be replaced by one.
    pub fn expand_constant_users(self) {
        llvm!(shim::cruller_expand_constant_users(self.global()));
    }

    /// Erases a global variable that nothing uses. No handle on it may be used afterwards.
    pub fn erase_global(self) {
        require!(!self.has_live_use(), self);
        llvm!(core::LLVMDeleteGlobal(self.global_variable()));
    }
}

impl std::fmt::Debug for Value<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(llvm!(take_message(core::LLVMPrintValueToString(self.0))).trim())
    }
}
