//! Constants. Those for specialisation take their values here, so nothing later can tell them from the others.

use rspirv::spirv::Op;

use super::annotations::Annotation;
use super::instruction::Instruction;
use super::{Reader, Result};
use crate::ir::{Type, Value, space};

/// Passes walk a constant as a tree, however many of its parts are shared.
const MAX_LEAVES: u64 = 64 << 20;
/// Passes also walk an expression on addresses as a tree, since it cannot be folded.
const MAX_TERMS: usize = 64;

impl<'m, 'c> Reader<'m, 'c> {
    pub(super) fn constant(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        if it.result_type == 0 {
            return Err(it.why_unsupported());
        }
        let ty = self.result_type(it)?;
        let chosen =
            self.annotations.word(it.result, Annotation::SpecId).and_then(|id| self.input.constants.get(&id));
        Ok(match it.op {
            Op::SpecConstantTrue | Op::SpecConstantFalse if let Some(&bits) = chosen => {
                self.build.bool(bits != 0)
            }
            Op::SpecConstant if let Some(&bits) = chosen => self.scalar(ty, bits)?,
            Op::ConstantTrue | Op::SpecConstantTrue => self.build.bool(true),
            Op::ConstantFalse | Op::SpecConstantFalse => self.build.bool(false),
            Op::Constant | Op::SpecConstant => self.scalar(ty, literal(it.operands, ty)?)?,
            Op::ConstantNull | Op::Undef => self.null(ty),
            Op::ConstantComposite | Op::SpecConstantComposite => {
                let leaves = self.ty(it.result_type)?.leaves;
                check!(leaves <= MAX_LEAVES, "it is over the limit of {MAX_LEAVES} elements for a constant");
                self.construct(it)?
            }
            Op::ConstantSampler => {
                let addressing = it.word(0)?;
                let is_normalised = it.word(1)?;
                let filter = it.word(2)?;
                check!(addressing <= 4 && is_normalised <= 1 && filter <= 1, "there is no such sampler");
                let bits = is_normalised | addressing << 1 | 0x10 << filter;
                self.build.reinterpret(self.build.i64(bits.into()), self.build.pointer_type(space::CONSTANT))
            }
            Op::SpecConstantOp => self.fold(it)?,
            _ => return Err(it.why_unsupported()),
        })
    }

    fn scalar(&self, ty: Type<'c>, bits: u64) -> Result<Value<'c>> {
        check!(ty.is_integer() || ty.is_float(), "{ty:?} is no number");
        Ok(self.build.reinterpret(ty.with_bits(ty.bits()).int(bits as i64), ty))
    }

    /// Each variable that starts as `constant` has its bytes written out anew.
    pub(super) fn spend_on_copy(&mut self, constant: Value<'c>) -> Result<()> {
        const BYTES_IN_A_STEP: u64 = 64;
        self.spend(if constant.is_null() { 0 } else { self.layout.size(constant.ty()) / BYTES_IN_A_STEP })
    }

    /// Local memory starts at address 0, so Clang spells its null pointer as a cast.
    pub(super) fn null(&self, ty: Type<'c>) -> Value<'c> {
        match ty.address_space() {
            Some(space::LOCAL) => self.build.reinterpret(self.build.pointer_type(space::PRIVATE).zero(), ty),
            _ => ty.zero(),
        }
    }

    /// The builder folds an operation on constants, so the code for functions serves here too.
    fn fold(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let mut inner = *it;
        inner.op = it.choice(0, Op::from_u32)?;
        inner.operands = it.rest(1);
        let value = self.operation(&inner)?;
        let is_folded = value.is_constant() && self.build.block().instructions().next().is_none();
        check!(is_folded, "Op{:?} gives no constant here", inner.op);
        let (mut pending, mut terms) = (vec![value], 0);
        while let Some(term) = pending.pop() {
            if term.operation() != crate::ir::Op::None {
                pending.extend(term.operands());
                terms += 1;
                check!(terms <= MAX_TERMS, "it is over the limit of {MAX_TERMS} operations on addresses");
            }
        }
        Ok(value)
    }
}

/// The bits of a number of type `ty`, which takes one word or two.
pub fn literal(words: &[u32], ty: Type<'_>) -> Result<u64> {
    check!(ty.is_integer() || ty.is_float(), "{ty:?} is no number");
    match (words, ty.bits()) {
        (&[word], ..=32) => Ok(word.into()),
        (&[low, high], 64) => Ok(u64::from(high) << 32 | u64::from(low)),
        _ => Err(format!("a literal of {} words is no {ty:?}", words.len())),
    }
}
