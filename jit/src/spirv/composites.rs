//! Making vectors, arrays and structs, and taking them apart.

use rspirv::spirv::Op;

use super::instruction::Instruction;
use super::types::{is_aggregate, is_boolean, stored};
use super::{MaybeValue, Reader, Result};
use crate::ir::{self, IntTest, Type, TypeKind, Value};

/// Stands for a lane whose value does not matter.
const ANY_LANE: u32 = u32::MAX;

impl<'m, 'c> Reader<'m, 'c> {
    pub(super) fn composite_operation(&mut self, it: &Instruction<'m>) -> MaybeValue<'c> {
        Ok(Some(match it.op {
            Op::CopyObject | Op::CopyLogical | Op::ExpectKHR => self.operand(it, 0)?,
            Op::CompositeConstruct => self.construct(it)?,
            Op::CompositeExtract => {
                let whole = self.operand(it, 0)?;
                let part = it.rest(1).iter().try_fold(whole, |whole, &index| self.part(whole, index))?;
                self.to_declared(part, self.result_type(it)?)
            }
            Op::CompositeInsert => {
                let part = self.operand(it, 0)?;
                let whole = self.operand(it, 1)?;
                self.insert(whole, it.rest(2), part)?
            }
            Op::VectorExtractDynamic => {
                let vector = self.vector(it, 0)?;
                let lane = self.count(it, 1, 32)?;
                self.build.extract(vector, lane)
            }
            Op::VectorInsertDynamic => {
                let vector = self.vector(it, 0)?;
                let lane = self.count(it, 2, 32)?;
                let value = self.operand_of(it, 1, vector.ty().element())?;
                self.build.with_lane(vector, lane, value)
            }
            Op::VectorShuffle => self.shuffle(it)?,
            Op::Select => {
                let ty = self.result_type(it)?;
                let boolean = self.build.int_type(1);
                let suits = |condition| condition == boolean || condition == ty.with_element(boolean);
                let condition = self.operand_that(it, 0, "a condition for its result", suits)?;
                let then = self.operand_of(it, 1, ty)?;
                let otherwise = self.operand_of(it, 2, ty)?;
                self.select(condition, then, otherwise)?
            }
            Op::Any | Op::All => {
                // Clang passes the integers of OpenCL C's `any` and `all`. Their sign is their truth.
                let values = self.integers(it, 0)?;
                let truths = if is_boolean(values.ty()) {
                    values
                } else {
                    self.build.compare(IntTest::SLT, values, values.ty().zero())
                };
                let op = if it.op == Op::Any { ir::Op::Or } else { ir::Op::And };
                self.lanes(truths)
                    .into_iter()
                    .reduce(|all, next| self.build.binary(op, all, next))
                    .expect("it has lanes")
            }
            _ => return Ok(None),
        }))
    }

    fn vector(&mut self, it: &Instruction<'m>, index: usize) -> Result<Value<'c>> {
        self.operand_that(it, index, "a vector", |ty| ty.lanes().is_some())
    }

    /// The lanes of a vector. Any other value is its own only lane.
    pub(super) fn lanes(&self, value: Value<'c>) -> Vec<Value<'c>> {
        value
            .ty()
            .lanes()
            .map_or(vec![value], |lanes| (0..lanes).map(|lane| self.build.lane(value, lane)).collect())
    }

    /// Undoes [`Self::lanes`].
    pub(super) fn join_lanes(&self, lanes: &[Value<'c>]) -> Value<'c> {
        if let [only] = lanes { *only } else { self.build.build_vector(lanes) }
    }

    pub(super) fn construct(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let ty = self.result_type(it)?;
        let parts = self.operands(it, 0)?;
        let misfit = || format!("its {} operands are not the members of its type", parts.len());
        if let Some(count) = ty.lanes() {
            check!(parts.len() <= count as usize, "{}", misfit());
            let lanes: Vec<_> = parts.iter().flat_map(|&part| self.lanes(part)).collect();
            check!(lanes.iter().map(|lane| lane.ty()).eq(vec![ty.element(); count as usize]), "{}", misfit());
            return Ok(self.build.build_vector(&lanes));
        }
        let members: Vec<_> = parts.iter().map(|&part| self.to_stored(part)).collect();
        let fits = |(member, index): (&Value<'c>, u32)| ty.try_member(index) == Some(member.ty());
        let is_whole = is_aggregate(ty) && ty.try_member(members.len() as u32).is_none();
        check!(is_whole && members.iter().zip(0..).all(fits), "{}", misfit());
        Ok(if members.iter().all(|member| member.is_constant()) {
            ty.aggregate(&members)
        } else {
            self.build.build_aggregate(ty, members)
        })
    }

    fn part(&self, whole: Value<'c>, index: u32) -> Result<Value<'c>> {
        match whole.ty().kind() {
            TypeKind::Vector(lanes) if index < lanes => Ok(self.build.lane(whole, index)),
            _ if whole.ty().try_member(index).is_some() => Ok(self.build.member(whole, index)),
            _ => Err(format!("the composite has no member {index}")),
        }
    }

    fn insert(&mut self, whole: Value<'c>, path: &[u32], part: Value<'c>) -> Result<Value<'c>> {
        let Some((&index, rest)) = path.split_first() else {
            check!([part.ty(), stored(part.ty())].contains(&whole.ty()), "the member is no {:?}", part.ty());
            return Ok(if whole.ty() == part.ty() { part } else { self.to_stored(part) });
        };
        let new = self.insert(self.part(whole, index)?, rest, part)?;
        if whole.ty().lanes().is_some() {
            return Ok(self.build.with_lane(whole, self.build.i32(index.into()), new));
        }
        if whole.is_constant() && new.is_constant() {
            // Folding makes a whole new constant.
            self.members_of(whole.ty())?;
        }
        Ok(self.build.with_member(whole, index, new))
    }

    fn shuffle(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let (left, picks) = (self.vector(it, 0)?, it.rest(2));
        let has_same_elements = |ty: Type<'c>| ty.lanes().is_some() && ty.element() == left.ty().element();
        let right = self.operand_that(it, 1, "a vector of the same elements", has_same_elements)?;
        let [in_left, in_right] = [left, right].map(|vector| vector.operations() as u32);
        check!(self.result_type(it)?.lanes() == Some(picks.len() as u32), "it picks {} lanes", picks.len());
        check!(
            picks.iter().all(|&pick| pick < in_left + in_right || pick == ANY_LANE),
            "it picks a missing lane"
        );
        // LLVM's two vectors must be of one length.
        let width = in_left.max(in_right);
        let [left, right] = [(left, in_left), (right, in_right)].map(|(vector, lanes)| {
            if lanes == width { vector } else { self.build.pick(vector, (0..width).map(|lane| lane % lanes)) }
        });
        let place = |&pick: &u32| {
            (pick != ANY_LANE).then(|| if pick < in_left { pick } else { pick - in_left + width })
        };
        Ok(self.build.shuffle(left, right, picks.iter().map(place)))
    }

    fn select(&mut self, condition: Value<'c>, then: Value<'c>, otherwise: Value<'c>) -> Result<Value<'c>> {
        if let Some(truth) = condition.as_int() {
            return Ok(if truth == 0 { otherwise } else { then });
        } else if !is_aggregate(then.ty()) {
            return Ok(self.build.select(condition, then, otherwise));
        }
        let members = (0..self.members_of(then.ty())?.len() as u32).map(|index| {
            self.select(condition, self.build.member(then, index), self.build.member(otherwise, index))
        });
        let members = members.collect::<Result<Vec<_>>>()?;
        Ok(self.build.build_aggregate(then.ty(), members))
    }
}
