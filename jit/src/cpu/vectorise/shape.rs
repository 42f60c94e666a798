//! How each value differs from lane to lane.

use rustc_hash::{FxHashMap, FxHashSet};

use super::interior::IN_EVERY_LANE;
use super::private::FOR_THE_PACK;
use crate::ir::{Address, Flow, Op, Value};
use crate::kernel::{Hook, Query};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Lane `n` holds lane 0's value plus `n` times this, wrapping. Only integers and pointers have a
    /// stride other than 0.
    Strided(i64),
    Varying,
}

pub const UNIFORM: Shape = Shape::Strided(0);
/// How far back a value is followed in search of data.
const DATA_DEPTH: u32 = 10;

pub struct Shapes<'c> {
    shapes: FxHashMap<Value<'c>, Shape>,
    positions: FxHashMap<Value<'c>, usize>,
}

impl<'c> Shapes<'c> {
    /// Every value counts as uniform until [`Self::settle`] finds otherwise.
    pub fn new(flow: &Flow<'c>) -> Self {
        let instructions = flow.blocks.iter().flat_map(|block| block.instructions());
        let values = flow.blocks[0].function().parameters().into_iter().chain(instructions);
        Self { shapes: FxHashMap::default(), positions: values.zip(0..).collect() }
    }

    /// Works out every shape, given the blocks in which diverged lanes reconverge.
    pub fn settle(&mut self, flow: &Flow<'c>, blended: &FxHashSet<usize>) {
        while self.propagate(flow, blended) {}
    }

    pub fn of(&self, value: Value<'c>) -> Shape {
        self.shapes.get(&value).copied().unwrap_or(UNIFORM)
    }

    pub fn is_uniform(&self, value: Value<'c>) -> bool {
        self.of(value) == UNIFORM
    }

    pub fn is_varying(&self, value: Value<'c>) -> bool {
        self.of(value) == Shape::Varying
    }

    /// Whether `value` follows from what the lanes loaded or from floats, and so follows no pattern from lane to lane.
    pub fn comes_from_data(&self, value: Value<'c>) -> bool {
        // Level by level, as the phis of a state machine give a value very many paths to the same sources.
        let mut level = vec![value];
        let mut seen = FxHashSet::default();
        for _ in 0..=DATA_DEPTH {
            level.retain(|&value| self.is_varying(value) && seen.insert(value));
            if level.iter().any(|value| matches!(value.op(), Op::Load | Op::FpToSi | Op::FpToUi)) {
                return true;
            }
            level = level.iter().flat_map(|value| value.operands()).collect();
        }
        false
    }

    /// Whether `value` is computed by a wanted operation, or varies with one that lies at most `depth` steps back.
    pub fn comes_from(&self, value: Value<'c>, is_wanted: fn(Op) -> bool, depth: u32) -> bool {
        let in_operand = || value.operands().any(|operand| self.comes_from(operand, is_wanted, depth - 1));
        self.is_varying(value) && (is_wanted(value.op()) || depth > 0 && in_operand())
    }

    /// A parameter's or instruction's place in the kernel, which orders them repeatably.
    pub fn position(&self, value: Value<'c>) -> Option<usize> {
        self.positions.get(&value).copied()
    }

    /// Splits a pointer into a root with terms, and a constant offset. Their sum is right in each active lane.
    pub fn address(&self, pointer: Value<'c>) -> (Address<'c>, i64) {
        // Two varying terms would be added in 64 bits, at half the speed.
        let splits = |sum: Value<'c>| !sum.operands().all(|operand| self.is_varying(operand));
        Address::of(pointer, |value| self.position(value), &splits)
    }

    /// One pass over the kernel. Says whether a phi changed.
    fn propagate(&mut self, flow: &Flow<'c>, blended: &FxHashSet<usize>) -> bool {
        let mut changed = false;
        for (number, block) in flow.blocks.iter().enumerate() {
            for instruction in block.instructions() {
                let shape = match instruction.op() {
                    Op::Phi if blended.contains(&number) => Shape::Varying,
                    Op::Phi => self.meet(instruction),
                    _ => self.transfer(instruction),
                };
                let before = self.shapes.insert(instruction, shape);
                changed |= before != Some(shape) && instruction.op() == Op::Phi;
            }
        }
        changed
    }

    /// The shape that a phi's operands agree on. One that comes round a loop is left out until it has a shape.
    fn meet(&self, phi: Value<'c>) -> Shape {
        let known = |value: &Value<'c>| {
            self.shapes.contains_key(value) || !value.is_instruction() && !value.is_undefined()
        };
        let shapes = phi.operands().chain([phi]).filter(known).map(|value| self.of(value));
        shapes.reduce(|a, b| if a == b { a } else { Shape::Varying }).unwrap_or(UNIFORM)
    }

    fn transfer(&self, instruction: Value<'c>) -> Shape {
        match Hook::of(instruction) {
            Some(Hook::Lane | Hook::Range(Query::GlobalId | Query::LocalId, 0)) => return Shape::Strided(1),
            Some(Hook::Barrier | Hook::Ballot) => return UNIFORM,
            Some(Hook::Shuffle) if self.is_uniform(instruction.operand(1)) => return UNIFORM,
            Some(Hook::Shuffle) => return Shape::Varying,
            _ if instruction.op() == Op::Freeze && instruction.is_marked(IN_EVERY_LANE) => return UNIFORM,
            _ => {}
        }
        let op = instruction.op();
        let acts_once_for_each_lane = match op {
            Op::Alloca | Op::AtomicRmw => !instruction.is_marked(FOR_THE_PACK),
            Op::Fence => false,
            _ => instruction.is_atomic() || instruction.is_volatile(),
        };
        if acts_once_for_each_lane {
            Shape::Varying
        } else if instruction.operands().all(|operand| self.is_uniform(operand)) {
            UNIFORM
        } else {
            let ty = instruction.ty();
            let has_stride = (ty.is_integer() || ty.is_pointer()) && ty.bits() <= 64;
            let wrapped = |stride: i64| Shape::Strided(stride << (64 - ty.bits()) >> (64 - ty.bits()));
            has_stride.then(|| self.stride(instruction)).flatten().map_or(Shape::Varying, wrapped)
        }
    }

    fn stride(&self, instruction: Value<'c>) -> Option<i64> {
        let of = |value| if let Shape::Strided(stride) = self.of(value) { Some(stride) } else { None };
        let operand = |index| of(instruction.operand(index));
        let constant = || instruction.operand(1).as_int();
        match instruction.op() {
            Op::Add => Some(operand(0)?.wrapping_add(operand(1)?)),
            Op::Or if instruction.is_disjoint_or() => Some(operand(0)?.wrapping_add(operand(1)?)),
            Op::Sub => Some(operand(0)?.wrapping_sub(operand(1)?)),
            Op::Mul => Some(operand(0)?.wrapping_mul(constant()?)),
            Op::Shl => operand(0)?.checked_shl(constant()?.try_into().ok()?),
            Op::Xor if constant() == Some(-1) => Some(operand(0)?.wrapping_neg()),
            Op::Trunc | Op::Freeze | Op::PtrToInt | Op::AddrSpaceCast => operand(0),
            Op::IntToPtr if instruction.operand(0).ty().bits() == 64 => operand(0),
            Op::Select if operand(0)? == 0 && operand(1) == operand(2) => operand(1),
            Op::Gep => {
                let (_, scaled) = instruction.block().function().layout().gep_offsets(instruction);
                scaled.into_iter().try_fold(operand(0)?, |sum, (index, scale)| {
                    let stride = of(index).filter(|&stride| stride == 0 || index.ty().bits() == 64)?;
                    Some(sum.wrapping_add(stride.wrapping_mul(scale)))
                })
            }
            _ => None,
        }
    }
}
