//! Conversions. A plain one is a cast, as in C. One that rounds or saturates is a call of `convert_*`.

use rspirv::spirv::{FPRoundingMode, Op};

use super::annotations::Annotation;
use super::builtins::Sign::{self, Signed, Unsigned};
use super::builtins::{BuiltinArg, c_name};
use super::instruction::Instruction;
use super::{MaybeValue, Reader, Result};
use crate::ir::{self, Type, Value, space};

/// The suffix of the builtins that round so.
pub fn rounding_suffix(mode: u32) -> Result<&'static str> {
    Ok(match FPRoundingMode::from_u32(mode).ok_or_else(|| format!("{mode} is no rounding mode"))? {
        FPRoundingMode::RTE => "_rte",
        FPRoundingMode::RTZ => "_rtz",
        FPRoundingMode::RTP => "_rtp",
        FPRoundingMode::RTN => "_rtn",
    })
}

/// The sign of a conversion's source or result. It is `None` for floats.
type IntegerSign = Option<Sign>;

impl<'m, 'c> Reader<'m, 'c> {
    pub(super) fn conversion(&mut self, it: &Instruction<'m>) -> MaybeValue<'c> {
        Ok(Some(match it.op {
            Op::ConvertFToU => self.convert(it, None, Some(Unsigned))?,
            Op::ConvertFToS => self.convert(it, None, Some(Signed))?,
            Op::ConvertUToF => self.convert(it, Some(Unsigned), None)?,
            Op::ConvertSToF => self.convert(it, Some(Signed), None)?,
            Op::FConvert => self.convert(it, None, None)?,
            Op::UConvert => self.convert(it, Some(Unsigned), Some(Unsigned))?,
            Op::SConvert => self.convert(it, Some(Signed), Some(Signed))?,
            Op::SatConvertSToU => self.convert(it, Some(Signed), Some(Unsigned))?,
            Op::SatConvertUToS => self.convert(it, Some(Unsigned), Some(Signed))?,
            Op::ConvertPtrToU => {
                let pointer = self.pointer(it, 0)?;
                self.as_stated_integer(it, self.build.reinterpret(pointer, self.build.int_type(64)))?
            }
            Op::ConvertUToPtr => {
                let address = self.count(it, 0, 64)?;
                self.bit_cast(address, self.result_type(it)?)?
            }
            Op::PtrCastToGeneric | Op::GenericCastToPtr => {
                let pointer = self.pointer(it, 0)?;
                let to = self.result_type(it)?;
                let spaces = [pointer.ty(), to].map(Type::address_space);
                let is_valid = to.is_pointer()
                    && spaces.contains(&Some(space::GENERIC))
                    && !spaces.contains(&Some(space::CONSTANT));
                check!(is_valid, "it casts {:?} to {to:?}", pointer.ty());
                self.build.reinterpret(pointer, to)
            }
            Op::Bitcast => {
                let value = self.operand(it, 0)?;
                self.bit_cast(value, self.result_type(it)?)?
            }
            _ => return Ok(None),
        }))
    }

    fn convert(&mut self, it: &Instruction<'m>, from: IntegerSign, to: IntegerSign) -> Result<Value<'c>> {
        let value = if from.is_some() { self.integers(it, 0)? } else { self.floats(it, 0)? };
        let ty = self.result_type(it)?;
        let suits = ty.lanes() == value.ty().lanes() && ty.scalar().is_float() == to.is_none();
        let name = c_name(ty, to.unwrap_or(Signed)).filter(|_| suits);
        let name = name.ok_or_else(|| format!("it cannot make {ty:?} of {:?}", value.ty()))?;
        let changes_sign = from.zip(to).is_some_and(|(from, to)| from != to);
        let saturates =
            to.is_some() && (changes_sign || self.annotations.has(it.result, Annotation::Saturated));
        let rounding =
            self.annotations.word(it.result, Annotation::Rounding).map(rounding_suffix).transpose()?;
        let usual = if to.is_some() { "_rtz" } else { "_rte" };
        let rounding = rounding.filter(|&suffix| suffix != usual).unwrap_or_default();
        if saturates || !rounding.is_empty() {
            let name = format!("convert_{name}{}{rounding}", if saturates { "_sat" } else { "" });
            return self.call(&name, &[BuiltinArg::new(value, from.unwrap_or(Signed))]);
        }
        let op = match (from, to) {
            (Some(sign), Some(_)) => return Ok(self.build.resize(value, ty.bits(), sign == Signed)),
            (Some(Signed), None) => ir::Op::SiToFp,
            (Some(Unsigned), None) => ir::Op::UiToFp,
            (None, Some(Signed)) => ir::Op::FpToSi,
            (None, Some(Unsigned)) => ir::Op::FpToUi,
            (None, None) if ty.bits() < value.ty().bits() => ir::Op::FpTrunc,
            (None, None) => ir::Op::FpExt,
        };
        Ok(self.build.cast(op, value, ty))
    }

    fn bit_cast(&self, value: Value<'c>, to: Type<'c>) -> Result<Value<'c>> {
        let from = value.ty();
        if from == to {
            return Ok(value);
        }
        let size = |ty: Type<'c>| ty.scalar().is_scalar().then(|| ty.bits() * ty.lanes().unwrap_or(1));
        let bits =
            size(from).filter(|&bits| size(to) == Some(bits) && !(from.is_pointer() && to.is_pointer()));
        check!(bits.is_some(), "it casts {from:?} to {to:?}");
        // LLVM casts a pointer only to and from one integer.
        let has_pointer = from.is_pointer() || to.is_pointer();
        let value = if has_pointer { self.build.reinterpret(value, self.build.int_type(64)) } else { value };
        Ok(self.build.reinterpret(value, to))
    }
}
