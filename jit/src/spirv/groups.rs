//! What the work-items of a work-group or a sub-group do together.

use rspirv::spirv::{GroupOperation, Op, Scope};

use super::builtins::Sign::{self, Signed, Unsigned};
use super::builtins::{BuiltinArg, width_suffix};
use super::instruction::Instruction;
use super::types::is_boolean;
use super::{MaybeValue, Reader, Result};
use crate::ir::{Type, Value};

/// The name that a reduction or a scan has in its builtin, and whether it serves work-items that have diverged.
fn combination(op: Op) -> Option<(&'static str, Sign, bool)> {
    Some(match op {
        Op::GroupIAdd | Op::GroupFAdd => ("add", Signed, false),
        Op::GroupSMin | Op::GroupFMin => ("min", Signed, false),
        Op::GroupSMax | Op::GroupFMax => ("max", Signed, false),
        Op::GroupUMin => ("min", Unsigned, false),
        Op::GroupUMax => ("max", Unsigned, false),
        Op::GroupNonUniformIAdd | Op::GroupNonUniformFAdd => ("add", Signed, true),
        Op::GroupNonUniformIMul | Op::GroupNonUniformFMul => ("mul", Signed, true),
        Op::GroupNonUniformSMin | Op::GroupNonUniformFMin => ("min", Signed, true),
        Op::GroupNonUniformSMax | Op::GroupNonUniformFMax => ("max", Signed, true),
        Op::GroupNonUniformUMin => ("min", Unsigned, true),
        Op::GroupNonUniformUMax => ("max", Unsigned, true),
        Op::GroupNonUniformBitwiseAnd => ("and", Signed, true),
        Op::GroupNonUniformBitwiseOr => ("or", Signed, true),
        Op::GroupNonUniformBitwiseXor => ("xor", Signed, true),
        Op::GroupNonUniformLogicalAnd => ("logical_and", Signed, true),
        Op::GroupNonUniformLogicalOr => ("logical_or", Signed, true),
        Op::GroupNonUniformLogicalXor => ("logical_xor", Signed, true),
        _ => return None,
    })
}

/// The builtins that take an instruction's operands as they come: a value of this sign, and then counts.
fn plain(it: &Instruction<'_>) -> Option<(&'static str, Sign)> {
    Some(match it.op {
        Op::GroupAll => ("all", Signed),
        Op::GroupAny => ("any", Signed),
        Op::GroupNonUniformAll => ("non_uniform_all", Signed),
        Op::GroupNonUniformAny => ("non_uniform_any", Signed),
        Op::GroupNonUniformBallot => ("ballot", Signed),
        Op::GroupNonUniformInverseBallot => ("inverse_ballot", Unsigned),
        Op::GroupNonUniformBallotBitExtract => ("ballot_bit_extract", Unsigned),
        Op::GroupNonUniformBallotFindLSB => ("ballot_find_lsb", Unsigned),
        Op::GroupNonUniformBallotFindMSB => ("ballot_find_msb", Unsigned),
        Op::GroupNonUniformBroadcast => ("non_uniform_broadcast", Signed),
        Op::GroupNonUniformBroadcastFirst => ("broadcast_first", Signed),
        Op::GroupNonUniformShuffle => ("shuffle", Signed),
        Op::GroupNonUniformShuffleXor => ("shuffle_xor", Signed),
        Op::GroupNonUniformShuffleUp => ("shuffle_up", Signed),
        Op::GroupNonUniformShuffleDown => ("shuffle_down", Signed),
        _ => return None,
    })
}

impl<'m, 'c> Reader<'m, 'c> {
    pub(super) fn group_operation(&mut self, it: &Instruction<'m>) -> MaybeValue<'c> {
        let result = match it.op {
            op if let Some((name, sign, is_non_uniform)) = combination(op) => {
                self.combine(it, name, sign, is_non_uniform)?
            }
            _ if let Some((name, sign)) = plain(it) => {
                let arguments = self.value_and_counts(it, 1, sign)?;
                self.collective(it, name, &arguments)?
            }
            Op::GroupBroadcast => {
                let bits = if self.group_prefix(it)? == "work_group" { 64 } else { 32 };
                let mut arguments = vec![self.shared_value(it, 1, Signed)?];
                let ids = self.integers(it, 2)?;
                arguments.extend(
                    self.lanes(self.build.resize(ids, bits, false)).into_iter().map(BuiltinArg::unsigned),
                );
                self.collective(it, "broadcast", &arguments)?
            }
            Op::GroupNonUniformElect => self.call(&format!("{}_elect", self.group_prefix(it)?), &[])?,
            Op::GroupNonUniformAllEqual => {
                let value = self.shared_value(it, 1, Signed)?;
                let lanes =
                    self.lanes(self.is_not_zero(self.collective(it, "non_uniform_all_equal", &[value])?));
                lanes.into_iter().fold(self.build.bool(true), |all, next| self.build.and(all, next))
            }
            Op::GroupNonUniformBallotBitCount => {
                let name = match it.choice(1, GroupOperation::from_u32)? {
                    GroupOperation::Reduce => "ballot_bit_count",
                    GroupOperation::InclusiveScan => "ballot_inclusive_scan",
                    GroupOperation::ExclusiveScan => "ballot_exclusive_scan",
                    other => return Err(format!("a ballot has no {other:?}")),
                };
                let ballot = self.shared_value(it, 2, Unsigned)?;
                self.collective(it, name, &[ballot])?
            }
            Op::GroupNonUniformRotateKHR => {
                let mut arguments = self.value_and_counts(it, 1, Signed)?;
                if let Some(delta) = arguments.get_mut(1) {
                    *delta = BuiltinArg::signed(delta.value);
                }
                let name = if arguments.len() > 2 { "clustered_rotate" } else { "rotate" };
                self.collective(it, name, &arguments)?
            }
            Op::GroupAsyncCopy => self.async_copy(it)?,
            Op::GroupWaitEvents => {
                let events = BuiltinArg::named(self.pointer(it, 2)?, "ocl_event").behind_pointer("");
                let count = BuiltinArg::signed(self.count(it, 1, 32)?);
                return self.call("wait_group_events", &[count, events]).map(Some);
            }
            _ => return self.intel_operation(it),
        };
        let ty = self.result_type(it)?;
        Ok(Some(if is_boolean(ty) && result.ty().scalar().is_integer() {
            self.is_not_zero(result)
        } else {
            result
        }))
    }

    /// The prefix of the builtins' names, for the scope that the first operand gives.
    pub(super) fn group_prefix(&self, it: &Instruction<'m>) -> Result<&'static str> {
        match u32::try_from(self.number(it.word(0)?)?).ok().and_then(Scope::from_u32) {
            Some(Scope::Workgroup) => Ok("work_group"),
            Some(Scope::Subgroup) => Ok("sub_group"),
            _ => Err("its scope is neither the work-group nor the sub-group".into()),
        }
    }

    fn collective(
        &self,
        it: &Instruction<'m>,
        name: &str,
        arguments: &[BuiltinArg<'c>],
    ) -> Result<Value<'c>> {
        self.call_by_lanes(&format!("{}_{name}", self.group_prefix(it)?), arguments)
    }

    /// The builtins take an `int` for a `bool`.
    fn shared_value(&mut self, it: &Instruction<'m>, index: usize, sign: Sign) -> Result<BuiltinArg<'c>> {
        let value = self.operand(it, index)?;
        Ok(BuiltinArg::new(
            if is_boolean(value.ty()) { self.build.resize(value, 32, false) } else { value },
            sign,
        ))
    }

    fn value_and_counts(
        &mut self,
        it: &Instruction<'m>,
        first: usize,
        sign: Sign,
    ) -> Result<Vec<BuiltinArg<'c>>> {
        let mut arguments = vec![self.shared_value(it, first, sign)?];
        for index in (first + 1..it.operands.len()).take(2) {
            arguments.push(BuiltinArg::unsigned(self.count(it, index, 32)?));
        }
        Ok(arguments)
    }

    fn combine(
        &mut self,
        it: &Instruction<'m>,
        name: &str,
        sign: Sign,
        is_non_uniform: bool,
    ) -> Result<Value<'c>> {
        let family = if is_non_uniform { "non_uniform_" } else { "" };
        let name = match it.choice(1, GroupOperation::from_u32)? {
            GroupOperation::Reduce => format!("{family}reduce_{name}"),
            GroupOperation::InclusiveScan => format!("{family}scan_inclusive_{name}"),
            GroupOperation::ExclusiveScan => format!("{family}scan_exclusive_{name}"),
            GroupOperation::ClusteredReduce => format!("clustered_reduce_{name}"),
            other => return Err(format!("the device has no {other:?}")),
        };
        let arguments = self.value_and_counts(it, 2, sign)?;
        self.collective(it, &name, &arguments)
    }

    fn async_copy(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let element = self.type_at(it, 1)?;
        let mut arguments = vec![
            BuiltinArg::pointer(self.pointer(it, 1)?, element, Signed),
            BuiltinArg::const_pointer(self.pointer(it, 2)?, element, Signed),
            BuiltinArg::unsigned(self.count(it, 3, 64)?),
        ];
        let stride = Some(self.count(it, 4, 64)?).filter(|stride| stride.as_int() != Some(1));
        arguments.extend(stride.map(BuiltinArg::unsigned));
        arguments.push(BuiltinArg::named(self.pointer(it, 5)?, "ocl_event"));
        let strided = if stride.is_some() { "strided_" } else { "" };
        self.call(&format!("async_{}_{strided}copy", self.group_prefix(it)?), &arguments)
    }

    /// The instructions of `SPV_INTEL_subgroups`.
    fn intel_operation(&mut self, it: &Instruction<'m>) -> MaybeValue<'c> {
        let block = |verb: &str, ty: Type<'c>| {
            let is_short = ty.scalar().is_integer() && ty.bits() == 16;
            format!("intel_sub_group_block_{verb}{}{}", if is_short { "_us" } else { "" }, width_suffix(ty))
        };
        Ok(Some(match it.op {
            Op::SubgroupShuffleINTEL | Op::SubgroupShuffleXorINTEL => {
                let name = if it.op == Op::SubgroupShuffleINTEL {
                    "sub_group_shuffle"
                } else {
                    "sub_group_shuffle_xor"
                };
                let arguments = self.value_and_counts(it, 0, Signed)?;
                self.call_by_lanes(name, &arguments)?
            }
            Op::SubgroupShuffleDownINTEL | Op::SubgroupShuffleUpINTEL => {
                let way = if it.op == Op::SubgroupShuffleUpINTEL { "up" } else { "down" };
                let [first, second] = [self.operand(it, 0)?, self.operand(it, 1)?].map(BuiltinArg::signed);
                let delta = BuiltinArg::unsigned(self.count(it, 2, 32)?);
                self.call(&format!("intel_sub_group_shuffle_{way}"), &[first, second, delta])?
            }
            Op::SubgroupBlockReadINTEL => {
                let ty = self.result_type(it)?;
                let pointer = BuiltinArg::const_pointer(self.pointer(it, 0)?, ty.scalar(), Unsigned);
                self.call(&block("read", ty), &[pointer])?
            }
            Op::SubgroupBlockWriteINTEL => {
                let data = self.operand(it, 1)?;
                let pointer = BuiltinArg::pointer(self.pointer(it, 0)?, data.ty().scalar(), Unsigned);
                self.call(&block("write", data.ty()), &[pointer, BuiltinArg::unsigned(data)])?
            }
            Op::SubgroupImageBlockReadINTEL => {
                let arguments = [self.image(it)?.0, BuiltinArg::signed(self.operand(it, 1)?)];
                self.call(&block("read", self.result_type(it)?), &arguments)?
            }
            Op::SubgroupImageBlockWriteINTEL => {
                let at = BuiltinArg::signed(self.operand(it, 1)?);
                let data = self.operand(it, 2)?;
                let arguments = [self.image(it)?.0, at, BuiltinArg::unsigned(data)];
                self.call(&block("write", data.ty()), &arguments)?
            }
            _ => return Ok(None),
        }))
    }
}
