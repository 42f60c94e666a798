//! Keeps short vectors of bytes, shorts and halves in memory's order.
//!
//! One vector for each element of a `uchar8` takes many shuffles to make, and fills a quarter of a register.
//! Where every element goes through the same operation, it is done once, on the records as they were loaded.
//! Each value still gets its usual form too, and whichever is not needed is dropped as dead code.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::lanewise::lanewise;
use super::pack::Pack;
use super::records::Record;
use super::transpose::{column_for, narrow_column};
use crate::ir::{Block, Op, Type, Value};

/// A short vector of the source, such as a `uchar8`, which the scalariser has split.
struct ShortVector<'c> {
    /// One for each element.
    scalars: Vec<Value<'c>>,
    /// Lane 0's scalars, then lane 1's, and so on, as integers.
    records: Value<'c>,
    /// Set for `int`s that are sums of bytes, and are held as shorts: the most that one can be.
    sum_bound: Option<u16>,
}

/// The short vectors that are at hand in memory's order.
#[derive(Default)]
pub struct ShortVectors<'c> {
    /// For each scalar, its short vector and its index there.
    members: FxHashMap<Value<'c>, (Rc<ShortVector<'c>>, usize)>,
    /// The records that these wider scalars were loaded as. They serve only a store of the same scalars.
    copies: FxHashMap<Vec<Value<'c>>, Value<'c>>,
}

fn is_narrow(ty: Type<'_>) -> bool {
    ty.is_integer() && matches!(ty.bits(), 8 | 16)
}

/// Whether `instruction` may be a step of arithmetic on halves, which goes through floats and tests for NaNs.
fn may_follow_from_halves(instruction: Value<'_>) -> bool {
    let ty = instruction.ty();
    match instruction.op() {
        Op::FCmp => true,
        Op::BitCast => is_narrow(ty) || ty.is_half(),
        Op::FpExt | Op::FpTrunc | Op::FNeg | Op::Select | Op::Call => ty.is_float(),
        op => op.is_binary() && ty.is_float(),
    }
}

/// Whether the record's loads make up a short vector.
pub fn is_short_vector(record: &Record<'_>) -> bool {
    record.is_whole()
        && record.length.is_power_of_two()
        && record.members.iter().all(|(_, load)| is_narrow(load.ty()) || load.ty().is_half())
}

/// One block's instructions that may be elements of a short vector, by what they compute.
pub struct SiblingIndex<'c>(FxHashMap<(Op, Type<'c>, Vec<Value<'c>>), Value<'c>>);

impl<'c> SiblingIndex<'c> {
    pub fn of(block: Block<'c>) -> Self {
        let has_halves = block.instructions().any(|each| each.ty().is_half());
        let is_candidate = |each: &Value<'c>| match each.op() {
            _ if has_halves && may_follow_from_halves(*each) => true,
            Op::ZExt | Op::Add => is_narrow(each.ty()) || each.ty().is_integer() && each.ty().bits() == 32,
            Op::SExt | Op::Trunc | Op::Call => is_narrow(each.ty()),
            op => op.is_binary() && !op.is_integer_division() && is_narrow(each.ty()),
        };
        let keyed = |each: Value<'c>| ((each.op(), each.ty(), each.operands().collect()), each);
        Self(block.instructions().filter(is_candidate).map(keyed).collect())
    }
}

impl<'c> ShortVectors<'c> {
    /// Notes the records that the loads of a whole `record` came from.
    pub fn define_loaded(&mut self, record: &Record<'c>, records: Value<'c>) {
        let scalars = record.members.iter().map(|&(_, load)| load).collect();
        if is_short_vector(record) {
            self.define(ShortVector { scalars, records, sum_bound: None });
        } else {
            self.copies.insert(scalars, records);
        }
    }

    fn define(&mut self, vector: ShortVector<'c>) {
        let vector = Rc::new(vector);
        self.members
            .extend(vector.scalars.iter().zip(0..).map(|(&scalar, index)| (scalar, (vector.clone(), index))));
    }

    /// The records that hold just these scalars, if they are at hand.
    pub fn records_of(&self, scalars: &[Value<'c>]) -> Option<Value<'c>> {
        let Some((vector, _)) = self.members.get(&scalars[0]) else {
            return self.copies.get(scalars).copied();
        };
        (vector.scalars == scalars && vector.sum_bound.is_none()).then_some(vector.records)
    }

    /// Computes the instruction with its siblings, as one short vector, if it can. Returns the instruction's own
    /// vector only where that is best taken out of the short vector's records.
    pub fn join(
        &mut self,
        pack: &Pack<'_, 'c>,
        in_block: &SiblingIndex<'c>,
        instruction: Value<'c>,
    ) -> Option<Value<'c>> {
        if !self.members.contains_key(&instruction) {
            let scalars = self.siblings(pack, in_block, instruction)?;
            let vector = if instruction.ty() == pack.build.int_type(32) {
                self.sum(pack, scalars)
            } else {
                self.compute(pack, scalars)
            };
            self.define(vector?);
        }
        // Where two short vectors merge, one transposition of the result is cheaper than one of each operand.
        // That does not hold for halves, which are widened to floats on the way.
        let merges = instruction.operands().filter(|operand| self.members.contains_key(operand)).count() > 1
            && !may_follow_from_halves(instruction);
        let (vector, index) = &self.members[&instruction];
        let length = vector.scalars.len() as u32;
        let index = *index as u32;
        merges.then(|| match vector.sum_bound {
            Some(_) => pack.build.resize(narrow_column(pack, vector.records, length, index), 32, false),
            None => column_for(pack, instruction, vector.records, length, index),
        })
    }

    /// The instructions that do the same to each element of the operands' short vectors.
    fn siblings(
        &self,
        pack: &Pack<'_, 'c>,
        in_block: &SiblingIndex<'c>,
        instruction: Value<'c>,
    ) -> Option<Vec<Value<'c>>> {
        let (first, own_index) = instruction.operands().find_map(|operand| self.members.get(&operand))?;
        let length = first.scalars.len();
        let sibling = |index: usize| {
            let operands = instruction.operands().map(|operand| match self.members.get(&operand) {
                Some((vector, at)) => {
                    (at == own_index && vector.scalars.len() == length).then(|| vector.scalars[index])
                }
                None => pack.shapes.is_uniform(operand).then_some(operand),
            });
            let found =
                *in_block.0.get(&(instruction.op(), instruction.ty(), operands.collect::<Option<_>>()?))?;
            (found.op() != Op::FCmp || found.float_test() == instruction.float_test()).then_some(found)
        };
        (0..length).map(sibling).collect::<Option<Vec<_>>>().filter(|all| all[*own_index] == instruction)
    }

    fn compute(&self, pack: &Pack<'_, 'c>, scalars: Vec<Value<'c>>) -> Option<ShortVector<'c>> {
        let build = &pack.build;
        let first = scalars[0];
        let elements = pack.lanes * scalars.len() as u32;
        let form = |operand: Value<'c>| match self.members.get(&operand) {
            Some((vector, _)) => build.reinterpret(
                build.resize(vector.records, operand.ty().bits(), false),
                operand.ty().vector(elements),
            ),
            None => build.splat(pack.scalar(operand), elements),
        };
        let operand = |index| form(first.operand(index));
        let ty = first.ty().vector(elements);
        let records = match first.op() {
            Op::Call => lanewise(build, first, ty, form)?,
            Op::FNeg => build.negate_float(operand(0)),
            Op::FCmp => build.compare_floats(first.float_test(), operand(0), operand(1)),
            Op::Select => build.select(operand(0), operand(1), operand(2)),
            op if op.is_cast() => build.cast(op, operand(0), ty),
            op => build.binary(op, operand(0), operand(1)),
        };
        Some(ShortVector {
            scalars,
            records: build.reinterpret(records, ty.with_bits(ty.bits())),
            sum_bound: None,
        })
    }

    /// Holds sums of bytes as shorts. They come as `int`s, from the source or from `instcombine`.
    fn sum(&self, pack: &Pack<'_, 'c>, scalars: Vec<Value<'c>>) -> Option<ShortVector<'c>> {
        let build = &pack.build;
        let first = scalars[0];
        let operand = |index| self.members.get(&first.operand(index)).map(|(vector, _)| vector);
        let (records, bound) = match first.op() {
            Op::ZExt if first.operand(0).ty().bits() == 8 => {
                (build.resize(operand(0)?.records, 16, false), u8::MAX.into())
            }
            Op::Add => {
                let (left, right) = (operand(0)?, operand(1)?);
                let bound = left.sum_bound?.checked_add(right.sum_bound?)?;
                (build.add(left.records, right.records), bound)
            }
            _ => return None,
        };
        Some(ShortVector { scalars, records, sum_bound: Some(bound) })
    }
}
