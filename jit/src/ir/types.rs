//! Types, their constants, and their sizes in memory.

use std::marker::PhantomData;

use inkwell::llvm_sys::prelude::{LLVMContextRef, LLVMTypeRef};
use inkwell::llvm_sys::{LLVMTypeKind, core, target};

use super::value::take_message;
use super::{Op, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Type<'c>(pub(super) LLVMTypeRef, PhantomData<&'c ()>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeKind {
    Void,
    Integer(u32),
    Float(u32),
    /// With its address space.
    Pointer(u32),
    Vector(u32),
    Array(u64),
    Struct,
    Other,
}

impl<'c> Type<'c> {
    pub(super) fn new(raw: LLVMTypeRef) -> Self {
        Self(raw, PhantomData)
    }

    pub(super) fn context(self) -> LLVMContextRef {
        llvm!(core::LLVMGetTypeContext(self.0))
    }

    /// The raw handle, for a call that takes only a type which memory can hold.
    #[track_caller]
    pub(super) fn sized(self) -> LLVMTypeRef {
        let is_sized = llvm!(core::LLVMTypeIsSized(self.0)) != 0;
        require!(is_sized, self);
        self.0
    }

    /// The raw handle, for a call that takes the type of a function.
    #[track_caller]
    pub(super) fn signature(self) -> LLVMTypeRef {
        let is_signature = llvm!(core::LLVMGetTypeKind(self.0)) == LLVMTypeKind::LLVMFunctionTypeKind;
        require!(is_signature, self);
        self.0
    }

    pub fn kind(self) -> TypeKind {
        match llvm!(core::LLVMGetTypeKind(self.0)) {
            LLVMTypeKind::LLVMVoidTypeKind => TypeKind::Void,
            LLVMTypeKind::LLVMIntegerTypeKind => TypeKind::Integer(llvm!(core::LLVMGetIntTypeWidth(self.0))),
            LLVMTypeKind::LLVMHalfTypeKind => TypeKind::Float(16),
            LLVMTypeKind::LLVMFloatTypeKind => TypeKind::Float(32),
            LLVMTypeKind::LLVMDoubleTypeKind => TypeKind::Float(64),
            LLVMTypeKind::LLVMPointerTypeKind => {
                TypeKind::Pointer(llvm!(core::LLVMGetPointerAddressSpace(self.0)))
            }
            LLVMTypeKind::LLVMVectorTypeKind => TypeKind::Vector(llvm!(core::LLVMGetVectorSize(self.0))),
            LLVMTypeKind::LLVMArrayTypeKind => TypeKind::Array(llvm!(core::LLVMGetArrayLength2(self.0))),
            LLVMTypeKind::LLVMStructTypeKind => TypeKind::Struct,
            _ => TypeKind::Other,
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self.kind(), TypeKind::Integer(_))
    }

    pub fn is_float(self) -> bool {
        matches!(self.kind(), TypeKind::Float(_))
    }

    pub fn is_half(self) -> bool {
        self.kind() == TypeKind::Float(16)
    }

    pub fn is_pointer(self) -> bool {
        self.address_space().is_some()
    }

    pub fn is_scalar(self) -> bool {
        matches!(self.kind(), TypeKind::Integer(_) | TypeKind::Float(_) | TypeKind::Pointer(_))
    }

    pub fn address_space(self) -> Option<u32> {
        if let TypeKind::Pointer(space) = self.kind() { Some(space) } else { None }
    }

    pub fn lanes(self) -> Option<u32> {
        if let TypeKind::Vector(lanes) = self.kind() { Some(lanes) } else { None }
    }

    /// The width of a scalar, or of a vector's element.
    pub fn bits(self) -> u32 {
        match self.scalar().kind() {
            TypeKind::Integer(bits) | TypeKind::Float(bits) => bits,
            TypeKind::Pointer(_) => 64,
            other => panic!("{other:?} has no width"),
        }
    }

    /// The element of a vector or array.
    pub fn element(self) -> Self {
        require!(matches!(self.kind(), TypeKind::Vector(_) | TypeKind::Array(_)), self);
        Self::new(llvm!(core::LLVMGetElementType(self.0)))
    }

    /// The element of a vector; any other type itself.
    pub fn scalar(self) -> Self {
        if self.lanes().is_some() { self.element() } else { self }
    }

    /// The members of a struct or array.
    pub fn members(self) -> Vec<Self> {
        if let TypeKind::Array(length) = self.kind() {
            return vec![self.element(); length as usize];
        }
        (0..self.field_count()).map(|index| self.member(index)).collect()
    }

    /// One member of a struct or array.
    pub(super) fn member(self, index: u32) -> Self {
        if let TypeKind::Array(length) = self.kind() {
            require!(u64::from(index) < length, index, self);
            return self.element();
        }
        require!(index < self.field_count(), index, self);
        Self::new(llvm!(core::LLVMStructGetTypeAtIndex(self.0, index)))
    }

    fn field_count(self) -> u32 {
        require!(self.kind() == TypeKind::Struct, self);
        llvm!(core::LLVMCountStructElementTypes(self.0))
    }

    pub fn vector(self, lanes: u32) -> Self {
        require!(self.is_scalar() && lanes > 0, self, lanes);
        Self::new(llvm!(core::LLVMVectorType(self.0, lanes)))
    }

    pub fn array(self, length: u64) -> Self {
        Self::new(llvm!(core::LLVMArrayType2(self.sized(), length)))
    }

    /// `element`, with as many lanes as this type has.
    pub fn with_element(self, element: Self) -> Self {
        self.lanes().map_or(element, |lanes| element.vector(lanes))
    }

    /// Integers of `bits`, with as many lanes as this type has.
    pub fn with_bits(self, bits: u32) -> Self {
        require!(bits > 0, self);
        self.with_element(Self::new(llvm!(core::LLVMIntTypeInContext(self.context(), bits))))
    }

    /// A struct of `members`, in this type's context.
    pub fn structure(self, members: &[Self]) -> Self {
        Self::new(llvm!(core::LLVMStructTypeInContext(
            self.context(),
            members.as_ptr() as _,
            members.len() as _,
            0
        )))
    }

    /// The type of a function that returns this.
    pub fn function(self, parameters: &[Self]) -> Self {
        Self::new(llvm!(core::LLVMFunctionType(self.0, parameters.as_ptr() as _, parameters.len() as _, 0)))
    }

    /// `value`, wrapped to this type's width, in every lane.
    pub fn int(self, value: i64) -> Value<'c> {
        require!(self.scalar().is_integer(), self);
        let spare = 64u32.saturating_sub(self.bits());
        self.splat(Value::new(llvm!(core::LLVMConstInt(
            self.scalar().0,
            (value << spare >> spare) as u64,
            1
        ))))
    }

    pub fn float(self, value: f64) -> Value<'c> {
        require!(self.scalar().is_float(), self);
        self.splat(Value::new(llvm!(core::LLVMConstReal(self.scalar().0, value))))
    }

    /// A vector of this integer type.
    pub fn ints(self, values: impl IntoIterator<Item = i64>) -> Value<'c> {
        Value::vector(&values.into_iter().map(|value| self.int(value)).collect::<Vec<_>>())
    }

    fn splat(self, constant: Value<'c>) -> Value<'c> {
        self.lanes().map_or(constant, |lanes| Value::vector(&vec![constant; lanes as usize]))
    }

    pub fn zero(self) -> Value<'c> {
        Value::new(llvm!(core::LLVMConstNull(self.sized())))
    }

    pub fn poison(self) -> Value<'c> {
        Value::new(llvm!(core::LLVMGetPoison(self.0)))
    }
}

impl std::fmt::Debug for Type<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&llvm!(take_message(core::LLVMPrintTypeToString(self.0))))
    }
}

/// A module's data layout.
#[derive(Clone, Copy)]
pub struct DataLayout<'c>(pub(super) target::LLVMTargetDataRef, pub(super) PhantomData<&'c ()>);

impl<'c> DataLayout<'c> {
    /// The distance between array elements.
    pub fn size(self, ty: Type<'c>) -> u64 {
        llvm!(target::LLVMABISizeOfType(self.0, ty.sized()))
    }

    pub fn align(self, ty: Type<'c>) -> u64 {
        llvm!(target::LLVMABIAlignmentOfType(self.0, ty.sized())).into()
    }

    pub fn field_offset(self, ty: Type<'c>, field: u32) -> u64 {
        require!(field < ty.field_count(), field, ty);
        llvm!(target::LLVMOffsetOfElement(self.0, ty.0, field))
    }

    /// Where a member of a struct or an array starts.
    pub fn member_offset(self, ty: Type<'c>, index: u32) -> u64 {
        match ty.kind() {
            TypeKind::Struct => self.field_offset(ty, index),
            _ => u64::from(index) * self.size(ty.element()),
        }
    }

    /// A `getelementptr` as bytes: a constant, and each variable index with its scale.
    pub fn gep_offsets(self, gep: Value<'c>) -> (i64, Vec<(Value<'c>, i64)>) {
        require!(gep.operation() == Op::Gep, gep);
        let mut ty = Type::new(llvm!(core::LLVMGetGEPSourceElementType(gep.0)));
        let (mut constant, mut scaled) = (0i64, Vec::new());
        for (depth, index) in gep.operands().skip(1).enumerate() {
            if depth > 0 && ty.kind() == TypeKind::Struct {
                let field = index.as_int().expect("a field number is constant");
                constant = constant.wrapping_add(self.field_offset(ty, field as u32) as i64);
                ty = ty.member(field as u32);
                continue;
            }
            if depth > 0 {
                ty = ty.element();
            }
            let scale = self.size(ty) as i64;
            match index.as_int() {
                Some(index) => constant = constant.wrapping_add(index.wrapping_mul(scale)),
                None => scaled.push((index, scale)),
            }
        }
        (constant, scaled)
    }
}
