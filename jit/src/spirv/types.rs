//! Types, and the limits that keep a small module from describing a huge one.

use cruller_abi::{Access, ImageType};
use rspirv::spirv::{AccessQualifier, Dim, Op, StorageClass};

use super::annotations::Annotation;
use super::instruction::{Id, Instruction};
use super::{Reader, Result};
use crate::ir::{Type, TypeKind, space};

/// With this many of the largest vectors, a size still fits 64 bits with room to spare.
const MAX_LEAVES: u64 = 1 << 40;
/// Passes walk a struct's members, and those of the structs in it.
const MAX_MEMBERS: u64 = 100_000;
const MAX_DEPTH: u32 = 255;

#[derive(Clone, Copy)]
pub struct Ty<'m, 'c> {
    /// `void` for a type that has no values.
    pub llvm: Type<'c>,
    pub kind: TyKind<'m>,
    /// The number of its scalars and vectors, and of the structs and arrays round them.
    pub leaves: u64,
    /// Like `leaves`, but each array counts as one element.
    members: u64,
    depth: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TyKind<'m> {
    /// A type of which the LLVM type says all that is needed.
    Plain,
    /// With its pointee, which is 0 while the pointer is only announced.
    Pointer(Id),
    Image(ImageType, Access),
    /// A struct of an image of this type and a sampler.
    SampledImage(Id),
    Sampler,
    /// The result, and then the parameters.
    Function(&'m [Id]),
}

pub fn is_aggregate(ty: Type<'_>) -> bool {
    matches!(ty.kind(), TypeKind::Struct | TypeKind::Array(_))
}

pub fn is_boolean(ty: Type<'_>) -> bool {
    ty.scalar().kind() == TypeKind::Integer(1)
}

/// Memory and aggregates hold a `bool` as a byte, as Clang's do.
pub fn stored(ty: Type<'_>) -> Type<'_> {
    if is_boolean(ty) { ty.with_bits(8) } else { ty }
}

pub fn space_of(class: StorageClass) -> Result<u32> {
    Ok(match class {
        // Each function has a private copy of the built-in variables that it reads.
        StorageClass::Function | StorageClass::Input => space::PRIVATE,
        StorageClass::CrossWorkgroup => space::GLOBAL,
        StorageClass::Generic => space::GENERIC,
        StorageClass::Workgroup => space::LOCAL,
        StorageClass::UniformConstant => space::CONSTANT,
        other => return Err(format!("kernels have no storage class {other:?}")),
    })
}

impl<'m, 'c> Ty<'m, 'c> {
    fn leaf(llvm: Type<'c>, kind: TyKind<'m>) -> Self {
        Self { llvm, kind, leaves: 1, members: 1, depth: 0 }
    }
}

impl<'m, 'c> Reader<'m, 'c> {
    pub(super) fn ty(&self, id: Id) -> Result<Ty<'m, 'c>> {
        self.types.get(&id).copied().ok_or_else(|| format!("%{id} is no type"))
    }

    /// A type that has values.
    pub(super) fn value_type(&self, id: Id) -> Result<Type<'c>> {
        let llvm = self.ty(id)?.llvm;
        check!(llvm.kind() != TypeKind::Void, "the type %{id} has no values");
        Ok(llvm)
    }

    pub(super) fn pointee(&self, pointer_type: Id) -> Result<Id> {
        match self.ty(pointer_type)?.kind {
            TyKind::Pointer(pointee) => Ok(pointee),
            _ => Err(format!("the type %{pointer_type} is no pointer")),
        }
    }

    /// What memory holds at a pointer of this type.
    pub(super) fn held_type(&self, pointer_type: Id) -> Result<Type<'c>> {
        self.value_type(self.pointee(pointer_type)?).map(stored)
    }

    /// Gives whether the instruction declares a type.
    pub(super) fn declare_type(&mut self, it: &Instruction<'m>) -> Result<bool> {
        let build = &self.build;
        let plain = |llvm| Ty::leaf(llvm, TyKind::Plain);
        let pointer =
            |index| Ok::<_, String>(build.pointer_type(space_of(it.choice(index, StorageClass::from_u32)?)?));
        let ty = match it.op {
            Op::TypeVoid | Op::TypeOpaque => plain(build.void_type()),
            Op::TypeBool => plain(build.int_type(1)),
            Op::TypeInt => match it.word(0)? {
                bits @ (8 | 16 | 32 | 64) => plain(build.int_type(bits)),
                bits => return Err(format!("the device has no integers of {bits} bits")),
            },
            Op::TypeFloat => plain(match it.operands {
                [16] => build.half_type(),
                [32] => build.float_type(),
                [64] if self.input.device.language().fp64 => build.double_type(),
                _ => return Err(format!("the device has no such floats of {} bits", it.word(0)?)),
            }),
            Op::TypeVector => {
                let element = self.value_type(it.word(0)?)?;
                let lanes = it.word(1)?;
                let is_valid =
                    (element.is_integer() || element.is_float()) && [2, 3, 4, 8, 16].contains(&lanes);
                check!(is_valid, "there is no vector of {lanes} of {element:?}");
                plain(element.vector(lanes))
            }
            Op::TypeArray => self.array(it)?,
            Op::TypeStruct => self.structure(it)?,
            Op::TypeForwardPointer => {
                let announced = Ty::leaf(pointer(1)?, TyKind::Pointer(0));
                self.types.entry(it.word(0)?).or_insert(announced);
                return Ok(true);
            }
            Op::TypePointer => {
                self.ty(it.word(1)?)?;
                Ty::leaf(pointer(0)?, TyKind::Pointer(it.word(1)?))
            }
            Op::TypeFunction => Ty::leaf(build.void_type(), TyKind::Function(it.operands)),
            Op::TypeEvent => plain(build.pointer_type(space::PRIVATE)),
            Op::TypeSampler => Ty::leaf(build.pointer_type(space::CONSTANT), TyKind::Sampler),
            Op::TypeImage => Ty::leaf(build.pointer_type(space::GLOBAL), image(it)?),
            Op::TypeSampledImage => {
                let parts = [space::GLOBAL, space::CONSTANT].map(|space| build.pointer_type(space));
                Ty::leaf(build.void_type().structure(&parts), TyKind::SampledImage(it.word(0)?))
            }
            _ => return Ok(false),
        };
        check!(ty.members <= MAX_MEMBERS, "it is over the limit of {MAX_MEMBERS} members");
        check!(ty.leaves <= MAX_LEAVES, "it is over the limit of {MAX_LEAVES} elements");
        check!(ty.depth <= MAX_DEPTH, "it is nested deeper than the limit of {MAX_DEPTH}");
        let announced = self.types.insert(it.result, ty);
        check!(announced.is_none_or(|old| old.llvm == ty.llvm), "it was announced as another type");
        Ok(true)
    }

    fn array(&self, it: &Instruction<'m>) -> Result<Ty<'m, 'c>> {
        let element = self.ty(it.word(0)?)?;
        let length = self.number(it.word(1)?)?;
        Ok(Ty {
            llvm: stored(self.value_type(it.word(0)?)?).array(length),
            kind: TyKind::Plain,
            leaves: element.leaves.saturating_mul(length).saturating_add(1),
            members: element.members + 1,
            depth: element.depth + 1,
        })
    }

    fn structure(&self, it: &Instruction<'m>) -> Result<Ty<'m, 'c>> {
        let void = self.build.void_type();
        let mut fields = Vec::new();
        let mut whole = Ty::leaf(void, TyKind::Plain);
        for &id in it.operands {
            let member = self.ty(id)?;
            fields.push(stored(self.value_type(id)?));
            whole.leaves += member.leaves;
            whole.members += member.members;
            whole.depth = whole.depth.max(member.depth + 1);
        }
        let is_packed = self.annotations.has(it.result, Annotation::Packed);
        whole.llvm = if is_packed { void.packed_structure(&fields) } else { void.structure(&fields) };
        Ok(whole)
    }
}

fn image<'m>(it: &Instruction<'m>) -> Result<TyKind<'m>> {
    check!(it.word(2)? != 1 && it.word(4)? == 0, "the device has no depth or multisampled images");
    let shape = match (it.choice(1, Dim::from_u32)?, it.word(3)? != 0) {
        (Dim::Dim1D, false) => ImageType::D1,
        (Dim::Dim1D, true) => ImageType::D1Array,
        (Dim::DimBuffer, false) => ImageType::D1Buffer,
        (Dim::Dim2D, false) => ImageType::D2,
        (Dim::Dim2D, true) => ImageType::D2Array,
        (Dim::Dim3D, false) => ImageType::D3,
        (other, _) => return Err(format!("the device has no such image of {other:?}")),
    };
    let access = match it.choice(7, AccessQualifier::from_u32)? {
        AccessQualifier::ReadOnly => Access::ReadOnly,
        AccessQualifier::WriteOnly => Access::WriteOnly,
        AccessQualifier::ReadWrite => Access::ReadWrite,
    };
    Ok(TyKind::Image(shape, access))
}
