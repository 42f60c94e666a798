//! Arguments, private variables, pointers and what is done through them.

use cruller_abi::ImageDescriptor;
use cruller_gen::ir::Signedness::{Signed, Unsigned};
use cruller_gen::ir::{self, Address, Atomic, Binary, Condition, Int, Parameter, Signedness, Space};

use super::lower::{Lowering, Scalars, unsupported};
use crate::ir::{AtomicOp, Op, Type, Value, space};

/// No thread has scratch space for more.
const MAX_PRIVATE_MEMORY: u64 = 1 << 20;
/// Scratch space itself is aligned no more strictly.
const MAX_VARIABLE_ALIGNMENT: u64 = 1024;
/// The alignment of the largest type, `long16`.
const MAX_ALIGNMENT: u64 = 128;

/// An `alloca`, or the copy of a struct argument.
struct PrivateVariable<'c> {
    pointer: Value<'c>,
    size: u64,
    alignment: u64,
    first_contents: Option<Vec<ir::Value>>,
}

impl<'c> Lowering<'c, '_> {
    pub(super) fn parameters_and_variables(&mut self) -> Result<(), String> {
        let mut variables = self.declare_parameters();
        for pointer in self.kernel.instructions().filter(|instruction| instruction.op() == Op::Alloca) {
            let Some(count @ 0..) = pointer.operand(0).as_int() else { return unsupported(pointer) };
            let size = self.layout.size(pointer.held_type()).saturating_mul(count as u64);
            variables.push(PrivateVariable {
                pointer,
                size,
                alignment: pointer.align(),
                first_contents: None,
            });
        }
        if variables.is_empty() { Ok(()) } else { self.allocate(variables) }
    }

    /// Returns the struct arguments that must be copied to private memory.
    fn declare_parameters(&mut self) -> Vec<PrivateVariable<'c>> {
        let mut copies = Vec::new();
        for (index, parameter) in self.kernel.parameters().into_iter().enumerate() {
            let structure = self.kernel.by_value_type(index);
            let size = self.layout.size(structure.unwrap_or(parameter.ty()));
            let alignment = self.kernel.parameter_align(index).unwrap_or(MAX_ALIGNMENT);
            let kind = match parameter.ty().address_space() {
                None | Some(space::PRIVATE) => Parameter::Value { size: size as u32 },
                // A kernel may cast a pointer to a stricter type than it declares.
                Some(space::LOCAL) => {
                    Parameter::LocalPointer { alignment: alignment.clamp(16, MAX_ALIGNMENT) as u32 }
                }
                Some(_) => Parameter::GlobalPointer,
            };
            let words = self.out.parameter(index as u32, kind);
            if structure.is_none() {
                let scalars = self.unpack(&words, 0, parameter.ty());
                self.values.insert(parameter, scalars);
            } else if self.is_only_read(parameter) {
                self.in_payload.insert(parameter, (words, 0));
            } else {
                let size = size.next_multiple_of(4);
                copies.push(PrivateVariable {
                    pointer: parameter,
                    size,
                    alignment,
                    first_contents: Some(words),
                });
            }
        }
        copies
    }

    fn allocate(&mut self, variables: Vec<PrivateVariable<'c>>) -> Result<(), String> {
        let mut offsets = Vec::new();
        let mut end = 0u64;
        let mut strictest = 4;
        for &PrivateVariable { size, alignment, .. } in &variables {
            if alignment > MAX_VARIABLE_ALIGNMENT {
                return Err(format!(
                    "private variables cannot be aligned to more than {MAX_VARIABLE_ALIGNMENT} bytes"
                ));
            }
            strictest = strictest.max(alignment);
            let offset = end.next_multiple_of(alignment.max(4));
            offsets.push(offset);
            end = offset.saturating_add(size);
            if end > MAX_PRIVATE_MEMORY {
                return Err(format!("private variables take more than {MAX_PRIVATE_MEMORY} bytes"));
            }
        }
        let base = self.out.private_memory(end.next_multiple_of(strictest) as u32);
        for (PrivateVariable { pointer, size, first_contents, .. }, offset) in
            variables.into_iter().zip(offsets)
        {
            let address = Address { space: Space::Private, base: base.clone(), offset: offset as i64 };
            if let Some(words) = first_contents {
                self.out.store(&address, &Int::new(words, 8 * size as u32), 4, false);
            }
            self.values.insert(pointer, [self.out.pointer(&address)].into());
            self.addresses.insert(pointer, address);
        }
        Ok(())
    }

    /// Whether a pointer only leads to loads, at constant offsets.
    fn is_only_read(&self, pointer: Value<'c>) -> bool {
        pointer.users().into_iter().all(|user| match user.op() {
            Op::Load => user.ty().scalar().is_scalar(),
            Op::Gep => self.layout.gep_offsets(user).1.is_empty() && self.is_only_read(user),
            _ => false,
        })
    }

    fn address(&mut self, pointer: Value<'c>) -> Result<Address, String> {
        let base = self.scalar(pointer)?;
        let space = match pointer.ty().address_space() {
            Some(space::PRIVATE) => Space::Private,
            Some(space::LOCAL) => Space::Local,
            Some(_) => Space::Global,
            None => return unsupported(pointer),
        };
        Ok(self.addresses.get(&pointer).cloned().unwrap_or(Address { space, base, offset: 0 }))
    }

    pub(super) fn memory_operation(&mut self, value: Value<'c>) -> Result<Option<Scalars>, String> {
        let op = value.operation();
        if op == Op::Fence {
            self.out.fence(Space::Local);
            self.out.fence(Space::Global);
            return Ok(Some(Scalars::new()));
        }
        if let Some((words, offset)) = self.in_payload.get(&value.pointer()).cloned() {
            if op == Op::Load {
                return Ok(Some(self.unpack(
                    &words,
                    (offset as u32).wrapping_mul(8) % (1 << 20),
                    value.ty(),
                )));
            }
            self.in_payload.insert(value, (words, offset.wrapping_add(self.layout.gep_offsets(value).0)));
            return Ok(Some(Scalars::new()));
        }
        let address = self.address(value.pointer())?;
        let is_volatile = value.is_volatile() || value.is_atomic();
        Ok(match op {
            Op::Gep if value.ty().is_pointer() => Some([self.offset_pointer(value, address)?].into()),
            Op::Load => Some(self.load(&address, value.ty(), value.align(), is_volatile)),
            Op::Store => {
                let mut scalars = self.scalars(value.operand(0))?.into_iter();
                self.store(&address, value.accessed_type(), &mut scalars, value.align(), is_volatile);
                Some(Scalars::new())
            }
            Op::CmpXchg if value.operand(1).ty().bits() == 32 => {
                let expected = self.dword(value.operand(1))?;
                let new = self.dword(value.operand(2))?;
                let old = self.out.atomic(&address, Atomic::CompareExchange, &[expected, new]);
                let succeeded = self.out.compare(Condition::Eq, Unsigned, old, expected);
                Some([Int::new([old], 32), Int::new([succeeded], 1)].into_iter().collect())
            }
            Op::AtomicRmw if value.ty().bits() == 32 => {
                let operand = self.dword(value.operand(1))?;
                atomic(value.atomic_op())
                    .map(|op| [Int::new([self.out.atomic(&address, op, &[operand])], 32)].into())
            }
            _ => None,
        })
    }

    fn offset_pointer(&mut self, gep: Value<'c>, mut address: Address) -> Result<Int, String> {
        let (constant, indices) = self.layout.gep_offsets(gep);
        address = address.plus(constant);
        for (index, scale) in indices {
            let (index, constant) = self.split_constant(index, Signed)?;
            let factor = self.out.int(scale.into(), 64);
            let offset = self.out.int_multiply(&index, &factor);
            address.base = self.out.pointer_add(address.space, &address.base, &offset);
            address = address.plus(constant.wrapping_mul(scale));
        }
        let pointer = self.out.pointer(&address);
        self.addresses.insert(gep, address);
        Ok(pointer)
    }

    /// `index`, extended to 64 bits, as a variable part and a constant. `a[i]` and `a[i + 1]` then share a base.
    fn split_constant(&mut self, index: Value<'c>, signedness: Signedness) -> Result<(Int, i64), String> {
        let bits = index.ty().bits();
        let is_signed = signedness == Signed;
        let adds =
            index.is_disjoint_or() || (index.op() == Op::Add && (bits == 64 || index.never_wraps(is_signed)));
        match index.op() {
            Op::SExt if is_signed => self.split_constant(index.operand(0), Signed),
            Op::ZExt if index.has_non_negative_operand() && index.operand(0).never_wraps(true) => {
                self.split_constant(index.operand(0), Signed)
            }
            Op::ZExt => self.split_constant(index.operand(0), Unsigned),
            _ if adds
                && let Some(addend) =
                    index.operand(1).as_int().filter(|&addend| is_signed || addend >= 0) =>
            {
                let (rest, constant) = self.split_constant(index.operand(0), signedness)?;
                Ok((rest, constant.wrapping_add(addend)))
            }
            _ => {
                let index = self.scalar(index)?;
                Ok((self.out.resize(&index, 64, signedness), 0))
            }
        }
    }

    fn load(&mut self, address: &Address, ty: Type<'c>, alignment: u64, is_volatile: bool) -> Scalars {
        if !ty.scalar().is_scalar() {
            let parts = self.parts(ty);
            let member = |(ty, offset)| {
                self.load(&address.plus(offset as i64), ty, alignment_at(alignment, offset), is_volatile)
            };
            return parts.into_iter().flat_map(member).collect();
        }
        let bytes = (ty.bits() * ty.lanes().unwrap_or(1)).div_ceil(8);
        let loaded = self.out.load(address, bytes, alignment as u32, is_volatile);
        self.unpack(&loaded.words, 0, ty)
    }

    fn store(
        &mut self,
        address: &Address,
        ty: Type<'c>,
        scalars: &mut impl Iterator<Item = Int>,
        alignment: u64,
        is_volatile: bool,
    ) {
        if !ty.scalar().is_scalar() {
            for (ty, offset) in self.parts(ty) {
                self.store(
                    &address.plus(offset as i64),
                    ty,
                    scalars,
                    alignment_at(alignment, offset),
                    is_volatile,
                );
            }
            return;
        }
        let whole = self.out.concatenate(&scalars.take(ty.lanes().unwrap_or(1) as usize).collect::<Vec<_>>());
        let whole = self.out.resize(&whole, whole.bits.next_multiple_of(8), Unsigned);
        self.out.store(address, &whole, alignment as u32, is_volatile);
    }

    /// An argument's descriptor is read once, at the start, where its words are uniform.
    pub(super) fn image_descriptor(&mut self, image: Value<'c>) -> Result<Int, String> {
        let address = self.address(image)?;
        let size = size_of::<ImageDescriptor>() as u32;
        if !image.is_parameter() {
            return Ok(self.out.load(&address, size, 4, false));
        }
        let descriptor = self.images.entry(image).or_insert_with(|| {
            let outer = self.out.enter_entry();
            let descriptor = self.out.load(&address, size, 4, false);
            self.out.resume(outer);
            descriptor
        });
        Ok(descriptor.clone())
    }

    /// A `memcpy`, `memmove` or `memset` that was not expanded earlier, as a loop over its bytes.
    pub(super) fn copy_bytes(&mut self, call: Value<'c>, is_fill: bool) -> Result<Option<Scalars>, String> {
        let to = self.address(call.operand(0))?;
        let source = self.scalar(call.operand(1))?;
        let length = self.dword(call.operand(2))?;
        let from = if is_fill { None } else { Some(self.address(call.operand(1))?) };
        let out = &mut self.out;
        let zero = out.constant(0);
        let destination = out.pointer(&to);
        let runs_backwards =
            if is_fill { zero } else { out.int_compare(Condition::Gt, Unsigned, &destination, &source) };

        let before = out.current_block();
        let [test, body, after] = [(); 3].map(|()| out.new_block());
        out.jump(test);
        out.switch_to(test);
        let done = out.phi();
        let goes_on = out.compare(Condition::Lt, Unsigned, done, length);
        out.branch(goes_on, body, after);
        out.switch_to(body);
        let next = out.binary_with(Binary::Add, done, 1);
        let mirrored = out.subtract(length, next);
        let offset = Int::new([out.select(runs_backwards, mirrored, done), zero], 64);
        let mut advance =
            |start: Address| Address { base: out.pointer_add(start.space, &start.base, &offset), ..start };
        let to = advance(to);
        let from = from.map(advance);
        let byte = from.map_or(source, |from| out.load(&from, 1, 1, true));
        out.store(&to, &byte, 1, true);
        out.export(before, done, zero);
        out.export(body, done, next);
        out.jump(test);
        out.switch_to(after);
        Ok(Some(Scalars::new()))
    }
}

fn alignment_at(alignment: u64, offset: u64) -> u64 {
    1 << (alignment | offset).trailing_zeros()
}

pub(super) fn atomic(op: AtomicOp) -> Option<Atomic> {
    Some(match op {
        AtomicOp::Xchg => Atomic::Exchange,
        AtomicOp::Add => Atomic::Add,
        AtomicOp::Sub => Atomic::Subtract,
        AtomicOp::And => Atomic::And,
        AtomicOp::Or => Atomic::Or,
        AtomicOp::Xor => Atomic::Xor,
        AtomicOp::Max => Atomic::Max(Signed),
        AtomicOp::Min => Atomic::Min(Signed),
        AtomicOp::UMax => Atomic::Max(Unsigned),
        AtomicOp::UMin => Atomic::Min(Unsigned),
        _ => return None,
    })
}
