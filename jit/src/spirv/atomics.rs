//! Atomics, barriers and fences, as the builtins of OpenCL C 2.0.
//!
//! An atomic's scope is not read, since the back ends give each address space the widest that it can need.

use rspirv::spirv::{MemorySemantics as Semantics, Op, Scope};

use super::builtins::{BuiltinArg, Sign};
use super::instruction::Instruction;
use super::{MaybeValue, Reader, Result};
use crate::ir::{Type, Value, space};

/// The values of OpenCL C's `memory_order`.
#[derive(Clone, Copy)]
enum MemoryOrder {
    Relaxed = 0,
    Acquire = 2,
    Release = 3,
    AcquireRelease = 4,
    Sequential = 5,
}

impl<'m, 'c> Reader<'m, 'c> {
    pub(super) fn atomic_operation(&mut self, it: &Instruction<'m>) -> MaybeValue<'c> {
        let (name, sign) = match it.op {
            Op::ControlBarrier => return self.barrier(it).map(Some),
            Op::MemoryBarrier => {
                let arguments = [self.fence_flags(it, 1)?, self.order(it, 1)?, self.memory_scope(it, 0)?];
                return self.call("atomic_work_item_fence", &arguments).map(Some);
            }
            Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak => {
                return self.compare_exchange(it).map(Some);
            }
            Op::AtomicLoad => ("load", Sign::Signed),
            Op::AtomicStore => ("store", Sign::Signed),
            Op::AtomicExchange => ("exchange", Sign::Signed),
            Op::AtomicIAdd | Op::AtomicIIncrement | Op::AtomicFAddEXT => ("fetch_add", Sign::Signed),
            Op::AtomicISub | Op::AtomicIDecrement => ("fetch_sub", Sign::Signed),
            Op::AtomicSMin | Op::AtomicFMinEXT => ("fetch_min", Sign::Signed),
            Op::AtomicSMax | Op::AtomicFMaxEXT => ("fetch_max", Sign::Signed),
            Op::AtomicUMin => ("fetch_min", Sign::Unsigned),
            Op::AtomicUMax => ("fetch_max", Sign::Unsigned),
            Op::AtomicAnd => ("fetch_and", Sign::Signed),
            Op::AtomicOr => ("fetch_or", Sign::Signed),
            Op::AtomicXor => ("fetch_xor", Sign::Signed),
            Op::AtomicFlagTestAndSet => ("flag_test_and_set", Sign::Signed),
            Op::AtomicFlagClear => ("flag_clear", Sign::Signed),
            _ => return Ok(None),
        };
        let (ty, value) = match it.op {
            Op::AtomicFlagTestAndSet | Op::AtomicFlagClear => (self.build.int_type(32), None),
            Op::AtomicLoad => (self.result_type(it)?, None),
            Op::AtomicIIncrement | Op::AtomicIDecrement => {
                let one = self.as_stated_integer(it, self.build.i32(1))?;
                (one.ty(), Some(one))
            }
            _ => self.operand(it, 3).map(|value| (value.ty(), Some(value)))?,
        };
        let mut arguments = vec![self.atomic_object(it, ty, sign)?];
        arguments.extend(value.map(|value| BuiltinArg::new(value, sign)));
        arguments.push(self.order(it, 2)?);
        self.call(&format!("atomic_{name}_explicit"), &arguments).map(Some)
    }

    fn atomic_object(&mut self, it: &Instruction<'m>, ty: Type<'c>, sign: Sign) -> Result<BuiltinArg<'c>> {
        let has_size = self.input.device.language().int64_atomics || !ty.is_scalar() || ty.bits() != 64;
        check!(has_size, "the device has no atomics of 64 bits");
        let mut pointer = self.writable_pointer(it, 0)?;
        // OpenCL C reaches a private atomic only through a generic pointer.
        if pointer.ty().address_space() == Some(space::PRIVATE) {
            pointer = self.build.reinterpret(pointer, self.build.pointer_type(space::GENERIC));
        }
        Ok(BuiltinArg::atomic_pointer(pointer, ty, sign))
    }

    /// Gives the value that was there, which the builtin leaves in place of the expected one.
    fn compare_exchange(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let ty = self.result_type(it)?;
        let new = self.operand_of(it, 4, ty)?;
        let expected = self.operand_of(it, 5, ty)?;
        let seen = self.build.variable(ty);
        self.build.store(expected, seen);
        let arguments = [
            self.atomic_object(it, ty, Sign::Signed)?,
            BuiltinArg::pointer(seen, ty, Sign::Signed),
            BuiltinArg::signed(new),
            self.order(it, 2)?,
            self.order(it, 3)?,
        ];
        self.call("atomic_compare_exchange_strong_explicit", &arguments)?;
        Ok(self.build.read(seen))
    }

    fn barrier(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let arguments = [self.fence_flags(it, 2)?, self.memory_scope(it, 1)?];
        self.call(&format!("{}_barrier", self.group_prefix(it)?), &arguments)
    }

    /// Semantics that are not a constant are taken as the strongest.
    fn semantics(&mut self, it: &Instruction<'m>, index: usize) -> Result<Semantics> {
        let bits = self.count(it, index, 32)?.as_int();
        Ok(bits.map_or(Semantics::all(), |bits| Semantics::from_bits_retain(bits as u32)))
    }

    fn order(&mut self, it: &Instruction<'m>, index: usize) -> Result<BuiltinArg<'c>> {
        let semantics = self.semantics(it, index)?;
        let strongest_first = [
            (Semantics::SEQUENTIALLY_CONSISTENT, MemoryOrder::Sequential),
            (Semantics::ACQUIRE_RELEASE, MemoryOrder::AcquireRelease),
            (Semantics::ACQUIRE | Semantics::RELEASE, MemoryOrder::AcquireRelease),
            (Semantics::ACQUIRE, MemoryOrder::Acquire),
            (Semantics::RELEASE, MemoryOrder::Release),
        ];
        let found = strongest_first.into_iter().find(|&(bits, _)| semantics.contains(bits));
        Ok(BuiltinArg::named(
            self.build.i32(found.map_or(MemoryOrder::Relaxed, |(_, order)| order) as i64),
            "memory_order",
        ))
    }

    fn fence_flags(&mut self, it: &Instruction<'m>, index: usize) -> Result<BuiltinArg<'c>> {
        let semantics = self.semantics(it, index)?;
        let flags = [
            (Semantics::WORKGROUP_MEMORY, 1),
            (Semantics::CROSS_WORKGROUP_MEMORY, 2),
            (Semantics::IMAGE_MEMORY, 4),
        ];
        let flags = flags.into_iter().filter(|&(memory, _)| semantics.contains(memory)).map(|(_, flag)| flag);
        Ok(BuiltinArg::unsigned(self.build.i32(flags.sum())))
    }

    /// Gives a value of OpenCL C's `memory_scope`. A scope that is not a constant is taken as the widest.
    fn memory_scope(&mut self, it: &Instruction<'m>, index: usize) -> Result<BuiltinArg<'c>> {
        let scope = match self.count(it, index, 32)?.as_int().and_then(|scope| Scope::from_u32(scope as u32))
        {
            Some(Scope::Invocation) => 0,
            Some(Scope::Workgroup) => 1,
            Some(Scope::Device) => 2,
            Some(Scope::Subgroup) => 4,
            _ => 3,
        };
        Ok(BuiltinArg::named(self.build.i32(scope), "memory_scope"))
    }
}
