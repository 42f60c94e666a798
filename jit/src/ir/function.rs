//! Functions, their attributes, and the transforms that work on a whole body.

use std::borrow::Cow;
use std::marker::PhantomData;

use inkwell::llvm_sys::prelude::{LLVMAttributeRef, LLVMModuleRef, LLVMValueRef};
use inkwell::llvm_sys::{LLVMAttributeFunctionIndex, LLVMCallConv, core, target};
use rustc_hash::FxHashMap;

use super::value::borrowed;
use super::{Block, DataLayout, Op, Type, TypeKind, Value, shim};

/// Clang puts each kernel's body in a function of this name, which the kernel calls.
const BODY_PREFIX: &str = "__clang_ocl_kern_imp_";
/// Starts the name of all that has no linkage in a SPIR-V module. Its id follows, and then a dot and its own name.
pub const SPIRV_PREFIX: &str = "spirv.own.";

/// The attributes that say what becomes of denormals of any type, and of single-precision ones.
const ALL_DENORMALS: &str = "denormal-fp-math";
const SINGLE_DENORMALS: &str = "denormal-fp-math-f32";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function<'c>(pub(super) Value<'c>);

pub(super) fn attribute_kind(name: &str) -> u32 {
    let kind = llvm!(core::LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()));
    assert!(kind != 0, "LLVM has no attribute `{name}`");
    kind
}

pub(super) fn attribute(any: Type<'_>, name: &str, value: u64) -> LLVMAttributeRef {
    llvm!(core::LLVMCreateEnumAttribute(any.context(), attribute_kind(name), value))
}

impl<'c> Function<'c> {
    fn raw(self) -> LLVMValueRef {
        self.0.0
    }

    /// The raw handle, for a call that needs a body.
    #[track_caller]
    fn definition(self) -> LLVMValueRef {
        require!(!self.is_declaration(), self);
        self.raw()
    }

    pub(super) fn module(self) -> LLVMModuleRef {
        llvm!(core::LLVMGetGlobalParent(self.raw()))
    }

    pub fn as_value(self) -> Value<'c> {
        self.0
    }

    pub fn name(self) -> Cow<'c, str> {
        self.0.name()
    }

    /// The name that the user wrote, without the mangling of an overload or a prefix of Clang's or ours.
    pub fn source_name(self) -> String {
        let name = self.name();
        let overload = name.strip_prefix("_Z").and_then(|rest| {
            let (length, rest) = rest.split_at(rest.find(|next: char| !next.is_ascii_digit())?);
            rest.get(..length.parse().ok()?)
        });
        let numbered = name.strip_prefix(SPIRV_PREFIX).and_then(|rest| Some(rest.split_once('.')?.1));
        overload.or(numbered).or(name.strip_prefix(BODY_PREFIX)).unwrap_or(&name).to_owned()
    }

    pub fn is_declaration(self) -> bool {
        self.0.is_declaration()
    }

    pub fn is_kernel(self) -> bool {
        llvm!(core::LLVMGetFunctionCallConv(self.raw())) == LLVMCallConv::LLVMPTXKernelCallConv as u32
    }

    pub fn set_kernel(self, is_kernel: bool) {
        let convention =
            if is_kernel { LLVMCallConv::LLVMPTXKernelCallConv } else { LLVMCallConv::LLVMCCallConv };
        llvm!(core::LLVMSetFunctionCallConv(self.raw(), convention as u32));
    }

    /// An intrinsic's name without `llvm.` and types.
    pub fn intrinsic(self) -> Option<&'static str> {
        let mut size = 0;
        let start = llvm!(shim::cruller_intrinsic_name(self.raw(), &mut size));
        str::from_utf8(llvm!(borrowed(start, size))).ok()?.strip_prefix("llvm.")
    }

    pub fn layout(self) -> DataLayout<'c> {
        DataLayout(llvm!(target::LLVMGetModuleDataLayout(self.module())), PhantomData)
    }

    /// Finds or declares a function in this one's module.
    pub fn sibling(self, name: &str, signature: Type<'c>) -> Self {
        let found = Value::new(llvm!(core::LLVMGetOrInsertFunction(
            self.module(),
            name.as_ptr().cast(),
            name.len(),
            signature.signature()
        )));
        found.as_function().unwrap_or_else(|| panic!("`{name}` is taken by a variable"))
    }

    /// Whether `call` has this function's signature. Units that disagree on it still link.
    pub fn accepts(self, call: Value<'c>) -> bool {
        llvm!(core::LLVMGetCalledFunctionType(call.one_of(&[Op::Call]))) == self.0.held_type().0
    }

    pub fn result_type(self) -> Type<'c> {
        Type::new(llvm!(core::LLVMGetReturnType(self.0.held_type().0)))
    }

    /// Replaces this function, and its calls, with one that writes its struct through a last parameter.
    pub fn return_through_memory(self) {
        require!(self.result_type().kind() == TypeKind::Struct, self.name());
        llvm!(shim::cruller_return_through_memory(self.raw()));
    }

    /// Replaces this function, and its calls, with one that has no attributes and more parameters. The calls pass
    /// poison for those.
    pub fn add_parameters(self, types: &[Type<'c>]) -> Self {
        let is_plain_call = |user: Value<'c>| user.callee() == Some(self) && self.accepts(user);
        require!(self.0.users().into_iter().all(is_plain_call), self.name());
        let types: Vec<_> = types.iter().map(|ty| ty.sized()).collect();
        Self(Value::new(llvm!(shim::cruller_add_parameters(self.definition(), types.as_ptr(), types.len()))))
    }

    fn parameter_count(self) -> usize {
        llvm!(core::LLVMCountParams(self.raw())) as usize
    }

    /// Where the function keeps the attributes of a parameter.
    fn parameter_slot(self, index: usize) -> u32 {
        require!(index < self.parameter_count(), index, self.name());
        index as u32 + 1
    }

    /// Whether a call may pass `arguments`.
    pub fn takes(self, arguments: &[Value<'c>]) -> bool {
        let count = self.parameter_count();
        let is_variadic = llvm!(core::LLVMIsFunctionVarArg(self.0.held_type().0)) != 0;
        (arguments.len() == count || is_variadic && arguments.len() > count)
            && (0..count).all(|index| self.parameter(index).ty() == arguments[index].ty())
    }

    pub fn parameter(self, index: usize) -> Value<'c> {
        require!(index < self.parameter_count(), index, self.name());
        Value::new(llvm!(core::LLVMGetParam(self.raw(), index as _)))
    }

    pub fn parameters(self) -> Vec<Value<'c>> {
        (0..self.parameter_count()).map(|index| self.parameter(index)).collect()
    }

    /// The type of the struct that a parameter passes by value.
    pub fn by_value_type(self, parameter: usize) -> Option<Type<'c>> {
        self.parameter_attribute(parameter, "byval")
            .map(|found| Type::new(llvm!(core::LLVMGetTypeAttributeValue(found))))
    }

    fn parameter_attribute(self, parameter: usize, name: &str) -> Option<LLVMAttributeRef> {
        let found = llvm!(core::LLVMGetEnumAttributeAtIndex(
            self.raw(),
            self.parameter_slot(parameter),
            attribute_kind(name)
        ));
        (!found.is_null()).then_some(found)
    }

    pub fn parameter_align(self, parameter: usize) -> Option<u64> {
        self.parameter_attribute(parameter, "align")
            .map(|found| llvm!(core::LLVMGetEnumAttributeValue(found)))
    }

    pub fn has_parameter_attribute(self, parameter: usize, name: &str) -> bool {
        self.parameter_attribute(parameter, name).is_some()
    }

    pub fn add_parameter_attribute(self, parameter: usize, name: &str, value: u64) {
        llvm!(core::LLVMAddAttributeAtIndex(
            self.raw(),
            self.parameter_slot(parameter),
            attribute(self.0.ty(), name, value)
        ));
    }

    /// Makes a pointer parameter stand for a copy of what it points to.
    pub fn pass_by_value(self, parameter: usize, ty: Type<'c>, align: u64) {
        let by_value = llvm!(core::LLVMCreateTypeAttribute(ty.context(), attribute_kind("byval"), ty.0));
        llvm!(core::LLVMAddAttributeAtIndex(self.raw(), self.parameter_slot(parameter), by_value));
        self.add_parameter_attribute(parameter, "align", align);
    }

    pub fn remove_parameter_attribute(self, parameter: usize, name: &str) {
        llvm!(core::LLVMRemoveEnumAttributeAtIndex(
            self.raw(),
            self.parameter_slot(parameter),
            attribute_kind(name)
        ));
    }

    pub fn add_attribute(self, name: &str) {
        llvm!(core::LLVMAddAttributeAtIndex(
            self.raw(),
            LLVMAttributeFunctionIndex,
            attribute(self.0.ty(), name, 0)
        ));
    }

    /// Says that a call touches no memory that the module can reach: `memory(inaccessiblemem: readwrite)`.
    pub fn keep_to_hidden_memory(self) {
        // Each kind of memory has two bits, for reads and writes. That of the arguments comes first.
        let effects = attribute(self.0.ty(), "memory", 0b11 << 2);
        llvm!(core::LLVMAddAttributeAtIndex(self.raw(), LLVMAttributeFunctionIndex, effects));
    }

    pub fn has_attribute(self, name: &str) -> bool {
        let kind = attribute_kind(name);
        !llvm!(core::LLVMGetEnumAttributeAtIndex(self.raw(), LLVMAttributeFunctionIndex, kind)).is_null()
    }

    pub fn remove_attribute(self, name: &str) {
        llvm!(core::LLVMRemoveEnumAttributeAtIndex(
            self.raw(),
            LLVMAttributeFunctionIndex,
            attribute_kind(name)
        ));
    }

    pub fn has_text_attribute(self, key: &str) -> bool {
        let (key, size) = (key.as_ptr().cast(), key.len() as _);
        !llvm!(core::LLVMGetStringAttributeAtIndex(self.raw(), LLVMAttributeFunctionIndex, key, size))
            .is_null()
    }

    pub fn add_text_attribute(self, key: &str, value: &str) {
        let context = self.0.ty().context();
        let key_size = key.len() as _;
        let value_size = value.len() as _;
        let text = llvm!(core::LLVMCreateStringAttribute(
            context,
            key.as_ptr().cast(),
            key_size,
            value.as_ptr().cast(),
            value_size
        ));
        llvm!(core::LLVMAddAttributeAtIndex(self.raw(), LLVMAttributeFunctionIndex, text));
    }

    /// Whether the function runs with denormal singles flushed to zero.
    pub fn flushes_denormals(self) -> bool {
        self.has_text_attribute(SINGLE_DENORMALS)
    }

    /// Marks the function as flushing denormal singles if `is_wanted`. LLVM is told nothing of other types, which depend on
    /// the device. Nor is it told that operands are flushed: it would turn a test of a class into a comparison with zero,
    /// and that comparison into a test of the bits.
    pub fn flush_denormals_if(self, is_wanted: bool) {
        if is_wanted {
            self.add_text_attribute(SINGLE_DENORMALS, "preserve-sign,dynamic");
            self.add_text_attribute(ALL_DENORMALS, "dynamic,dynamic");
        }
    }

    /// Undoes [`Self::flush_denormals_if`].
    pub fn keep_denormals(self) {
        for key in [SINGLE_DENORMALS, ALL_DENORMALS] {
            let (key, size) = (key.as_ptr().cast(), key.len() as _);
            llvm!(core::LLVMRemoveStringAttributeAtIndex(self.raw(), LLVMAttributeFunctionIndex, key, size));
        }
    }

    /// Removes the function's own attributes, and keeps those of its parameters.
    pub fn clear_attributes(self) {
        llvm!(shim::cruller_clear_attributes(self.raw()));
    }

    /// The operands of the metadata node of this kind.
    pub fn metadata(self, kind: &str) -> Option<Vec<Value<'c>>> {
        let (kind, mut count) = (self.0.metadata_kind(kind), 0);
        let entries = llvm!(core::LLVMGlobalCopyAllMetadata(self.raw(), &mut count));
        let node = (0..count as u32)
            .find(|&index| llvm!(core::LLVMValueMetadataEntriesGetKind(entries, index)) == kind)
            .map(|index| llvm!(core::LLVMValueMetadataEntriesGetMetadata(entries, index)));
        llvm!(core::LLVMDisposeValueMetadataEntries(entries));
        Some(Value::new(llvm!(core::LLVMMetadataAsValue(self.0.ty().context(), node?))).operands().collect())
    }

    pub fn entry(self) -> Block<'c> {
        Block::new(llvm!(core::LLVMGetEntryBasicBlock(self.definition())))
    }

    /// The first instruction after the allocas at the top of the function.
    pub fn after_variables(self) -> Value<'c> {
        self.entry().instructions().find(|first| first.op() != Op::Alloca).expect("a block has a terminator")
    }

    pub fn blocks(self) -> impl Iterator<Item = Block<'c>> + use<'c> {
        let nullable =
            |raw: inkwell::llvm_sys::prelude::LLVMBasicBlockRef| (!raw.is_null()).then(|| Block::new(raw));
        std::iter::successors(nullable(llvm!(core::LLVMGetFirstBasicBlock(self.raw()))), move |block| {
            nullable(llvm!(core::LLVMGetNextBasicBlock(block.0)))
        })
    }

    /// The instruction at hand may be erased, or have others put before it.
    pub fn instructions(self) -> impl Iterator<Item = Value<'c>> + use<'c> {
        self.blocks().flat_map(Block::instructions)
    }

    pub fn append_block(self) -> Block<'c> {
        Block::new(llvm!(core::LLVMAppendBasicBlockInContext(
            self.0.ty().context(),
            self.raw(),
            c"".as_ptr()
        )))
    }

    /// Adds a block that becomes the entry.
    pub fn prepend_block(self) -> Block<'c> {
        Block::new(llvm!(core::LLVMInsertBasicBlockInContext(
            self.0.ty().context(),
            self.entry().0,
            c"".as_ptr()
        )))
    }

    /// Erases a function that nothing uses. No handle on it or on its body may be used afterwards.
    pub fn erase(self) {
        require!(!self.0.has_live_use(), self.name());
        llvm!(core::LLVMDeleteFunction(self.raw()));
    }

    /// Whether it calls a function that has a body.
    pub fn has_real_calls(self) -> bool {
        self.instructions().any(|call| call.defined_callee().is_some())
    }

    /// Inlines until only declarations and `noinline` functions are called. The call graph must have no cycle.
    pub fn inline_calls(self) -> Result<(), String> {
        llvm!(shim::cruller_inline_calls(self.raw()))
            .then_some(())
            .ok_or_else(|| "a call cannot be inlined".into())
    }

    /// Turns allocas that are only loaded and stored into SSA values.
    pub fn promote_variables(self) {
        llvm!(shim::cruller_promote_variables(self.definition(), false));
    }

    /// Like [`Self::promote_variables`], but the variables start as zero.
    pub fn promote_zeroed_variables(self) {
        llvm!(shim::cruller_promote_variables(self.definition(), true));
    }

    /// How many of an integer's low bits LLVM can prove to be zero.
    pub fn known_trailing_zeros(self, integer: Value<'c>) -> u32 {
        require!(integer.ty().scalar().is_integer(), integer);
        llvm!(shim::cruller_known_trailing_zeros(integer.0, self.module()))
    }

    /// The least and the greatest signed value that LLVM can prove for each integer, of at most 64 bits.
    pub fn signed_ranges(self, integers: &[Value<'c>]) -> Vec<[i64; 2]> {
        require!(integers.iter().all(|each| matches!(each.ty().kind(), TypeKind::Integer(..=64))), integers);
        let mut ranges = vec![[0; 2]; integers.len()];
        llvm!(shim::cruller_signed_ranges(
            self.definition(),
            integers.as_ptr().cast(),
            ranges.len(),
            ranges.as_mut_ptr()
        ));
        ranges
    }

    /// Where a definition does not dominate a use, lets poison arrive by the paths that miss it.
    pub fn repair_ssa(self) {
        llvm!(shim::cruller_repair_ssa(self.definition()));
    }

    /// Replaces each null pointer that is cast `from` that space to the space of `replacement`, here and in the module's
    /// variables.
    pub fn replace_null(self, from: u32, replacement: Value<'c>) {
        assert!(replacement.is_constant() && replacement.ty().is_pointer());
        llvm!(shim::cruller_replace_cast_null(self.raw(), from, replacement.0));
    }

    /// Lists a predecessor once for each edge. The entry block is not in the map.
    pub fn predecessors(self) -> FxHashMap<Block<'c>, Vec<Block<'c>>> {
        let mut predecessors: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for block in self.blocks() {
            block.successors().for_each(|to| predecessors.entry(to).or_default().push(block));
        }
        predecessors
    }

    pub fn remove_unreachable_blocks(self) {
        llvm!(shim::cruller_remove_unreachable_blocks(self.definition()));
    }
}
