//! Loads, stores, copies and the arithmetic of addresses.
//!
//! Clang moves a struct or an array by its members or as bytes, and never as one value. The translation does the same.

use rspirv::spirv::{MemoryAccess, Op, StorageClass};

use super::builtins::{BuiltinArg, Sign};
use super::instruction::Instruction;
use super::types::{is_aggregate, is_boolean, stored};
use super::{MaybeValue, Reader, Result, SPIRV_PREFIX};
use crate::ir::{self, IntTest, ModuleExt, Type, TypeKind, Value, space};

const MAX_ALIGNMENT: u64 = 1 << 16;

#[derive(Clone, Copy)]
pub struct MemoryOperands {
    align: u64,
    is_volatile: bool,
}

impl MemoryOperands {
    fn at(self, offset: u64) -> Self {
        Self { align: 1 << (self.align | offset).trailing_zeros(), ..self }
    }

    /// Takes one set of memory operands, if any is left. What it leaves out stays as it is.
    fn take(mut self, words: &mut &[u32]) -> Result<Self> {
        let Some(&mask) = words.split_off_first() else { return Ok(self) };
        let known = MemoryAccess::VOLATILE | MemoryAccess::ALIGNED | MemoryAccess::NONTEMPORAL;
        let mask = MemoryAccess::from_bits_retain(mask);
        check!(known.contains(mask), "kernels have no memory operands {:#x}", mask.bits());
        self.is_volatile = mask.contains(MemoryAccess::VOLATILE);
        if mask.contains(MemoryAccess::ALIGNED) {
            self.align =
                checked_alignment((*words.split_off_first().ok_or("its alignment is missing")?).into())?;
        }
        Ok(self)
    }
}

pub fn checked_alignment(align: u64) -> Result<u64> {
    check!(
        align.is_power_of_two() && align <= MAX_ALIGNMENT,
        "{align} is no alignment of up to {MAX_ALIGNMENT}"
    );
    Ok(align)
}

impl<'m, 'c> Reader<'m, 'c> {
    pub(super) fn memory_operation(&mut self, it: &Instruction<'m>) -> MaybeValue<'c> {
        Ok(Some(match it.op {
            Op::Load => {
                let ty = self.result_type(it)?;
                let pointer = self.pointer(it, 0)?;
                let value = self.load(stored(ty), pointer, self.natural_access(ty).take(&mut it.rest(1))?)?;
                self.to_declared(value, ty)
            }
            Op::Store => {
                let pointer = self.writable_pointer(it, 0)?;
                let value = self.operand(it, 1)?;
                let access = self.natural_access(value.ty()).take(&mut it.rest(2))?;
                self.store(self.to_stored(value), pointer, access)?;
                pointer
            }
            Op::CopyMemory | Op::CopyMemorySized => self.copy_memory(it)?,
            Op::AccessChain | Op::InBoundsAccessChain => self.access_chain(it, false)?,
            Op::PtrAccessChain | Op::InBoundsPtrAccessChain => self.access_chain(it, true)?,
            Op::PtrEqual | Op::PtrNotEqual => {
                let left = self.pointer(it, 0)?;
                let right = self.operand_of(it, 1, left.ty())?;
                self.build.compare(if it.op == Op::PtrEqual { IntTest::EQ } else { IntTest::NE }, left, right)
            }
            Op::PtrDiff => {
                let left = self.pointer(it, 0)?;
                let pointers = [left, self.operand_of(it, 1, left.ty())?];
                let [left, right] =
                    pointers.map(|each| self.build.reinterpret(each, self.build.int_type(64)));
                let size = self.size_of_pointee(it)?;
                self.as_stated_integer(
                    it,
                    self.build.binary(ir::Op::SDiv, self.build.sub(left, right), size),
                )?
            }
            Op::SizeOf => {
                let size = self.size_of_pointee(it)?;
                self.as_stated_integer(it, size)?
            }
            Op::GenericCastToPtrExplicit => {
                let symbol = match it.choice(1, StorageClass::from_u32)? {
                    StorageClass::CrossWorkgroup => "__to_global",
                    StorageClass::Workgroup => "__to_local",
                    StorageClass::Function => "__to_private",
                    other => return Err(format!("a generic pointer cannot point into {other:?}")),
                };
                let pointer = self.pointer(it, 0)?;
                self.call_function(self.builtin(symbol)?, &[pointer])?
            }
            Op::GenericPtrMemSemantics => {
                let pointer = BuiltinArg::pointer(self.pointer(it, 0)?, self.build.void_type(), Sign::Signed);
                // The semantics have the bits of the fence's flags, one byte higher.
                self.build.scale(self.call("get_fence", &[pointer])?, 0x100)
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn writable_pointer(&mut self, it: &Instruction<'m>, index: usize) -> Result<Value<'c>> {
        let is_writable = |ty: Type<'c>| ty.address_space().is_some_and(|space| space != space::CONSTANT);
        self.operand_that(it, index, "a pointer to memory that can be written", is_writable)
    }

    /// What memory holds at the pointer that an operand names.
    pub(super) fn type_at(&mut self, it: &Instruction<'m>, index: usize) -> Result<Type<'c>> {
        let pointer = self.object(it.word(index)?)?;
        self.held_type(pointer.ty)
    }

    fn size_of_pointee(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let held = self.type_at(it, 0)?;
        Ok(self.build.i64(self.layout.size(held) as i64))
    }

    pub(super) fn natural_access(&self, ty: Type<'c>) -> MemoryOperands {
        MemoryOperands { align: self.layout.align(stored(ty)), is_volatile: false }
    }

    pub(super) fn to_stored(&self, value: Value<'c>) -> Value<'c> {
        if is_boolean(value.ty()) { self.build.resize(value, 8, false) } else { value }
    }

    /// Undoes [`Self::to_stored`], for a value that is meant to be a `ty`.
    pub(super) fn to_declared(&self, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
        if is_boolean(ty) && value.ty() == stored(ty) { self.is_not_zero(value) } else { value }
    }

    /// The types of an aggregate's members, which are about to be handled one by one.
    pub(super) fn members_of(&mut self, ty: Type<'c>) -> Result<Vec<Type<'c>>> {
        self.spend(if let TypeKind::Array(length) = ty.kind() { length } else { ty.members().len() as u64 })?;
        Ok(ty.members())
    }

    pub(super) fn load(
        &mut self,
        ty: Type<'c>,
        pointer: Value<'c>,
        access: MemoryOperands,
    ) -> Result<Value<'c>> {
        if !is_aggregate(ty) {
            return Ok(self.build.load(ty, pointer).set_align(access.align).set_volatile(access.is_volatile));
        }
        let mut whole = ty.zero();
        for (member, index) in self.members_of(ty)?.into_iter().zip(0..) {
            let offset = self.layout.member_offset(ty, index);
            let part = self.load(member, self.build.offset_by(pointer, offset as i64), access.at(offset))?;
            whole = self.build.with_member(whole, index, part);
        }
        Ok(whole)
    }

    pub(super) fn store(
        &mut self,
        value: Value<'c>,
        pointer: Value<'c>,
        access: MemoryOperands,
    ) -> Result<()> {
        let ty = value.ty();
        if !is_aggregate(ty) {
            self.build.store(value, pointer).set_align(access.align).set_volatile(access.is_volatile);
        } else if value.is_null() && !access.is_volatile {
            self.build.clear(pointer, self.build.i64(self.layout.size(ty) as i64), access.align);
        } else if value.is_constant() {
            self.spend_on_copy(value)?;
            let source = self.module.add_variable(ty, space::CONSTANT, SPIRV_PREFIX);
            let natural = self.natural_access(ty);
            source.set_align(natural.align).define_constant(value);
            self.copy([pointer, source], self.build.i64(self.layout.size(ty) as i64), [access, natural]);
        } else {
            for index in 0..self.members_of(ty)?.len() as u32 {
                let part = self.build.member(value, index);
                let offset = self.layout.member_offset(ty, index);
                self.store(part, self.build.offset_by(pointer, offset as i64), access.at(offset))?;
            }
        }
        Ok(())
    }

    fn copy_memory(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let pointers = [self.writable_pointer(it, 0)?, self.pointer(it, 1)?];
        let (size, unit, mut words) = match it.op {
            Op::CopyMemory => (self.size_of_pointee(it)?, self.type_at(it, 0)?, it.rest(2)),
            _ => (self.count(it, 2, 64)?, self.build.int_type(8), it.rest(3)),
        };
        let natural = self.natural_access(unit);
        let target = natural.take(&mut words)?;
        let source = if words.is_empty() { target } else { natural.take(&mut words)? };
        Ok(self.copy(pointers, size, [target, source]))
    }

    /// Each pair is the target's and then the source's.
    fn copy(
        &self,
        [to, from]: [Value<'c>; 2],
        bytes: Value<'c>,
        [target, source]: [MemoryOperands; 2],
    ) -> Value<'c> {
        let is_volatile = self.build.bool(target.is_volatile || source.is_volatile);
        let copy = self.build.intrinsic("memcpy", self.build.void_type(), &[to, from, bytes, is_volatile]);
        copy.set_argument_align(0, target.align).set_argument_align(1, source.align)
    }

    /// With `starts_with_element`, the first index steps over whole pointees.
    fn access_chain(&mut self, it: &Instruction<'m>, starts_with_element: bool) -> Result<Value<'c>> {
        let mut pointer = self.pointer(it, 0)?;
        let mut ty = self.type_at(it, 0)?;
        for place in 1..it.operands.len() {
            let index = self.operand_that(it, place, "an integer", Type::is_integer)?;
            match ty.kind() {
                _ if starts_with_element && place == 1 => {}
                TypeKind::Array(_) | TypeKind::Vector(_) => ty = ty.element(),
                TypeKind::Struct => {
                    let field = index.as_int().and_then(|field| u32::try_from(field).ok());
                    let field = field.ok_or("the index of a struct's member is no constant")?;
                    let member =
                        ty.try_member(field).ok_or_else(|| format!("the struct has no member {field}"))?;
                    pointer = self.build.offset_by(pointer, self.layout.member_offset(ty, field) as i64);
                    ty = member;
                    continue;
                }
                _ => return Err(format!("it takes a member of {ty:?}")),
            }
            if !index.is_null() {
                pointer = self.build.index(ty, pointer, self.build.resize(index, 64, true));
            }
        }
        Ok(pointer)
    }
}
