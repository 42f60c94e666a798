//! Constants: as operands, and as the bytes of `constant` variables.

use cruller_gen::ir::{Address, Int, Space};

use super::lower::{Lowering, Scalars, unsupported};
use crate::ir::{Op, Type, TypeKind, Value, space};

/// Offsets among a kernel's constants have 32 bits.
const MAX_VARIABLE_SIZE: u64 = 1 << 28;

impl<'c> Lowering<'c, '_> {
    pub(super) fn constant(&mut self, value: Value<'c>) -> Result<Scalars, String> {
        let ty = value.ty();
        if !value.is_constant() {
            return unsupported(value);
        }
        if value.is_undefined() || value.is_null() {
            return Ok(self.zeros(ty));
        }
        if value.is_global_variable() {
            return Ok([self.variable(value)?].into());
        }
        if value.operation() != Op::None {
            return self.operation(value);
        }
        if ty.is_scalar() {
            let words: Vec<_> =
                self.dwords_of(value)?.into_iter().map(|word| self.out.constant(word)).collect();
            return Ok([Int::new(words, ty.bits())].into());
        }
        let mut scalars = Scalars::new();
        for (index, _) in (0..).zip(self.parts(ty)) {
            scalars.extend(self.scalars(element(value, index)?)?);
        }
        Ok(scalars)
    }

    /// The bits of a number, sign-extended.
    fn dwords_of(&self, number: Value<'c>) -> Result<Vec<u32>, String> {
        let ty = self.folder.int_type(number.ty().bits());
        let dword = |start: u32| {
            let whole = self.folder.reinterpret(number, ty);
            let shifted = self.folder.binary(Op::AShr, whole, ty.int(start.into()));
            self.folder
                .resize(shifted, 32, true)
                .as_int()
                .map_or_else(|| unsupported(number), |bits| Ok(bits as u32))
        };
        if number.ty().is_pointer() {
            unsupported(number)
        } else {
            (0..ty.bits()).step_by(32).map(dword).collect()
        }
    }

    /// The type and byte offset of each lane or member.
    pub(super) fn parts(&self, ty: Type<'c>) -> Vec<(Type<'c>, u64)> {
        let repeated = |count: u64| {
            (0..count).map(|index| (ty.element(), index * self.layout.size(ty.element()))).collect()
        };
        match ty.kind() {
            TypeKind::Vector(lanes) => repeated(lanes.into()),
            TypeKind::Array(length) => repeated(length),
            TypeKind::Struct => ty
                .members()
                .into_iter()
                .zip(0..)
                .map(|(member, index)| (member, self.layout.field_offset(ty, index)))
                .collect(),
            _ => Vec::new(),
        }
    }

    fn size_and_alignment(&self, variable: Value<'c>) -> Result<(u32, u32), String> {
        match self.layout.size(variable.held_type()) {
            size @ ..=MAX_VARIABLE_SIZE => {
                Ok((size as u32, variable.align().max(self.layout.align(variable.held_type())) as u32))
            }
            size => Err(format!("a variable of {size} bytes is too large")),
        }
    }

    fn variable(&mut self, variable: Value<'c>) -> Result<Int, String> {
        if variable.ty().address_space() == Some(space::LOCAL) {
            let (size, alignment) = self.size_and_alignment(variable)?;
            return Ok(self.out.local_variable(size, alignment));
        }
        let address = Address {
            space: Space::Global,
            offset: self.place(variable)?.into(),
            base: self.out.constants_address(),
        };
        Ok(self.out.pointer(&address))
    }

    /// Puts a variable among the kernel's constants, and gives its offset there.
    fn place(&mut self, variable: Value<'c>) -> Result<u32, String> {
        if let Some(&offset) = self.placed.get(&variable) {
            return Ok(offset);
        }
        let Some(initializer) = variable.initializer() else { return unsupported(variable) };
        let (size, alignment) = self.size_and_alignment(variable)?;
        let offset = self.out.reserve_constants(size, alignment);
        self.placed.insert(variable, offset);
        self.write(offset, initializer)?;
        Ok(offset)
    }

    fn write(&mut self, at: u32, value: Value<'c>) -> Result<(), String> {
        let ty = value.ty();
        if value.is_undefined() || value.is_null() {
            return Ok(());
        }
        if let Some(bytes) = value.as_bytes() {
            self.out.write_constants(at, bytes);
        } else if value.operation() == Op::IntToPtr {
            self.write(at, value.operand(0))?;
        } else if ty.is_pointer() {
            let target = self.pointee(value)?;
            self.out.write_constant_pointer(at, target);
        } else if ty.is_scalar() {
            let bytes: Vec<_> = self.dwords_of(value)?.into_iter().flat_map(u32::to_le_bytes).collect();
            self.out.write_constants(at, &bytes[..ty.bits().div_ceil(8) as usize]);
        } else {
            for (index, (_, offset)) in (0..).zip(self.parts(ty)) {
                self.write(at + offset as u32, element(value, index)?)?;
            }
        }
        Ok(())
    }

    /// Where a constant pointer points, among the kernel's constants.
    fn pointee(&mut self, pointer: Value<'c>) -> Result<u32, String> {
        match pointer.operation() {
            Op::Gep => {
                Ok(self.pointee(pointer.operand(0))?.wrapping_add(self.layout.gep_offsets(pointer).0 as u32))
            }
            _ if pointer.is_global_variable() => self.place(pointer),
            _ => unsupported(pointer),
        }
    }
}

fn element(aggregate: Value<'_>, index: u32) -> Result<Value<'_>, String> {
    aggregate.constant_element(index).map_or_else(|| unsupported(aggregate), Ok)
}
