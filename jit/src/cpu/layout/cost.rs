//! Estimates what one work-item costs in each layout, in units of one operation on a machine vector.
//!
//! It only has to rank them: the runtime measures those that come close.

use cruller_abi::Specialisation;
use cruller_abi::cpu::{Isa, Layout};
use rustc_hash::FxHashSet;

use super::steps::{CACHE_LINE, SCATTERED, Steps, counter_step, next_value, size_of_access};
use super::walks::walks_in;
use crate::ir::{Flow, IntTest, Loop, Op, Value, space};
use crate::kernel::{Hook, Query};

const SCALAR_OPERATION: f64 = 0.6;
/// For each lane that goes to memory by itself.
const GATHERED_LANE: f64 = 1.0;
/// On top of that, for a lane whose neighbour is in another cache line.
const FAR_ACCESS: f64 = 1.0;
/// For each lane that walks along a row of its own.
const TRANSPOSED_LANE: f64 = 0.5;
/// Addresses that lie a multiple of this apart fall in one set of the cache, and push each other out.
const CACHE_WAY: f64 = 4096.0;
const SAME_SET_ACCESS: f64 = 5.0;
/// The guess for a loop whose trip count is no constant.
const UNKNOWN_TRIPS: f64 = 32.0;
/// One work-item in this many is taken to pass a test such as `id == 0`. The code behind such a test is *solo*.
const SOLO_SHARE: f64 = 64.0;

pub struct Model<'a, 'c> {
    flow: &'a Flow<'c>,
    /// From one work-item to the next, along each axis.
    steps: [Steps<'c>; 3],
    /// From one group to the next along x.
    group_steps: Steps<'c>,
    /// For each loop.
    trips: Vec<f64>,
    /// For each block.
    visits: Vec<Visits>,
    vector_bytes: f64,
}

#[derive(Clone, Copy)]
struct Visits {
    /// How often a work-item that gets to the block runs it.
    count: f64,
    /// Whether only one work-item of a pack gets there.
    is_solo: bool,
}

impl<'a, 'c> Model<'a, 'c> {
    pub fn new(flow: &'a Flow<'c>, isa: Isa, facts: &Specialisation) -> Self {
        let steps = std::array::from_fn(|axis| Steps::along(flow, axis));
        let group_steps = Steps::new(&flow.blocks, |value| match Hook::of(value) {
            Some(Hook::Range(Query::GroupId, 0)) => Some(1.0),
            Some(Hook::Range(Query::GlobalId, 0)) => Some(facts.local_size?[0].into()),
            _ => (value.op() == Op::Load && value.pointer().ty().address_space() == Some(space::LOCAL))
                .then_some(SCATTERED),
        });
        let trips: Vec<_> =
            flow.trip_counts().into_iter().map(|trips| trips.map_or(UNKNOWN_TRIPS, f64::from)).collect();
        let mut model = Self {
            flow,
            steps,
            group_steps,
            trips,
            visits: Vec::new(),
            vector_bytes: isa.vector_bytes().into(),
        };
        for block in 0..flow.blocks.len() {
            let around = std::iter::successors(flow.loop_of[block], |&index| flow.loops[index].parent);
            let is_solo = block > 0
                && (model.visits[flow.dominator[block]].is_solo || model.follows_test_for_one_id(block));
            let count = around.map(|index| model.trips[index]).product();
            model.visits.push(Visits { count, is_solo });
        }
        model
    }

    /// Whether any value depends on the id along `axis`.
    pub fn uses_axis(&self, axis: usize) -> bool {
        self.instructions().any(|(_, instruction)| self.steps[axis].of(instruction) == 1.0)
    }

    /// Whether one work-item runs a loop while its neighbours idle.
    pub fn has_solo_loop(&self) -> bool {
        self.flow.loops.iter().any(|each| self.visits[each.blocks.start].is_solo)
    }

    /// `row` is how many work-items lie side by side in that layout, if it is known.
    pub fn cost(&self, layout: Layout, row: Option<u64>, facts: &Specialisation) -> f64 {
        if layout == Layout::Single {
            return self.cost_of_single();
        }
        let native = self.vector_bytes / 4.0;
        let lanes = row.map_or(native, |row| row as f64 / (row as f64 / native).ceil());
        let rows_in_pack = match (layout, facts.local_size) {
            (Layout::AcrossRows, Some([width, ..])) => lanes / f64::from(width),
            _ => 1.0,
        };
        let is_across_groups = layout == Layout::AcrossGroups;
        let steps = if is_across_groups { &self.group_steps } else { &self.steps[layout.axis()] };
        // Where one work-item of each group works, a pack has one lane at work, or across groups all of them.
        let solo_share = SOLO_SHARE * if is_across_groups { lanes } else { 1.0 };
        let walks: FxHashSet<_> =
            self.flow.loops.iter().flat_map(|each| walks_in(self.flow, each, steps)).collect();
        let of_pack = |instruction: Value<'c>| {
            if walks.contains(&instruction) {
                return lanes
                    * TRANSPOSED_LANE
                    * instruction.accessed_type().lanes().map_or(1.0, f64::from).sqrt();
            }
            let along = self.cost_of_pack(instruction, steps, lanes / rows_in_pack);
            let varies_across = |value| layout == Layout::AcrossRows && self.steps[1].of(value) != 0.0;
            match instruction.op() {
                Op::Load | Op::Store if varies_across(instruction.pointer()) => along.max(1.0) * rows_in_pack,
                _ if varies_across(instruction) => along.max(vectors_in(instruction)),
                _ => along,
            }
        };
        let of_item = |(block, instruction): (usize, _)| {
            let Visits { count, is_solo } = self.visits[block];
            count * of_pack(instruction) / if is_solo { solo_share } else { lanes }
        };
        self.instructions().map(of_item).sum()
    }

    fn cost_of_pack(&self, instruction: Value<'c>, steps: &Steps<'c>, lanes: f64) -> f64 {
        if instruction.is_atomic() || instruction.is_volatile() {
            return 2.0 * GATHERED_LANE * lanes;
        }
        if !matches!(instruction.op(), Op::Load | Op::Store) {
            let is_scalar = steps.of(instruction).is_finite() || instruction.op() == Op::Br;
            return if is_scalar { SCALAR_OPERATION } else { vectors_in(instruction) };
        }
        let step = steps.of(instruction.pointer()).abs();
        let size = size_of_access(instruction);
        let elements = instruction.accessed_type().lanes().map_or(1.0, f64::from);
        // A lane that stores must first be taken out of its vector.
        let lanes = if instruction.op() == Op::Store { 2.0 * lanes } else { lanes };
        match step {
            0.0 => SCALAR_OPERATION * elements,
            // Neighbouring records are moved with whole vectors, and shuffled.
            _ if step <= size.max(CACHE_LINE / 2.0) => elements * (step.max(size) / size).sqrt() * 1.5,
            SCATTERED => lanes * GATHERED_LANE * (0.75 + elements / 4.0),
            _ if step % CACHE_WAY == 0.0 => lanes * (GATHERED_LANE + SAME_SET_ACCESS),
            _ => lanes * (GATHERED_LANE * (0.75 + elements / 4.0) + FAR_ACCESS),
        }
    }

    fn cost_of_single(&self) -> f64 {
        let widths: Vec<_> = (0..self.flow.loops.len()).map(|index| self.vector_width(index)).collect();
        let of_item = |(block, instruction): (usize, Value<'c>)| {
            let Visits { count, is_solo } = self.visits[block];
            let within = self.flow.loop_of[block];
            // Within a loop, the work-item's own earlier turns have fetched the line.
            let is_far = within.is_none()
                && instruction.is_plain_access()
                && (CACHE_LINE..SCATTERED).contains(&self.steps[0].of(instruction.pointer()).abs());
            let alone = SCALAR_OPERATION + if is_far { FAR_ACCESS } else { 0.0 };
            let each = within.and_then(|index| widths[index]).map_or(alone, |width| 1.0 / width);
            count * each / if is_solo { SOLO_SHARE } else { 1.0 }
        };
        self.instructions().map(of_item).sum()
    }

    /// How many turns of a loop LLVM's vectoriser is likely to run side by side.
    fn vector_width(&self, index: usize) -> Option<f64> {
        let each = &self.flow.loops[index];
        let blocks = &self.flow.blocks[each.blocks.clone()];
        let is_innermost = each.blocks.clone().all(|block| self.flow.loop_of[block] == Some(index));
        let is_vectorisable =
            |phi| counter_step(self.flow, each, phi).is_some() || self.is_integer_reduction(each, phi);
        if !is_innermost || self.flow.exits(each).count() != 1 || !blocks[0].phis().all(is_vectorisable) {
            return None;
        }
        let steps = Steps::between_turns(self.flow, each);
        let mut widest = 1.0f64;
        for instruction in blocks.iter().flat_map(|block| block.instructions()) {
            let is_ordered =
                Hook::is_barrier(instruction) || instruction.is_atomic() || instruction.is_volatile();
            if is_ordered || instruction.ty().lanes().is_some() {
                return None;
            }
            if instruction.is_plain_access() {
                let step = steps.of(instruction.pointer()).abs();
                let size = size_of_access(instruction);
                let is_dense = step <= 4.0 * size && (step > 0.0 || instruction.op() == Op::Load);
                if !is_dense {
                    return None;
                }
                widest = widest.max(step).max(size);
            }
        }
        Some((self.vector_bytes / widest.max(2.0)).min(self.trips[index] / 2.0)).filter(|&width| width >= 2.0)
    }

    /// Only integers count, since a sum of floats must keep its order.
    fn is_integer_reduction(&self, each: &Loop, phi: Value<'c>) -> bool {
        let folds = |next: Value<'c>| {
            matches!(next.op(), Op::Add | Op::And | Op::Or | Op::Xor)
                || matches!(next.intrinsic(), Some("smin" | "smax" | "umin" | "umax"))
        };
        next_value(self.flow, each, phi).is_some_and(|next| folds(next) && phi.users().len() == 1)
    }

    /// Whether the one way into `block` is the true side of `id == constant`.
    fn follows_test_for_one_id(&self, block: usize) -> bool {
        let outside = |from: &&usize| **from < block;
        let mut ways_in = self.flow.predecessors[block].iter().filter(outside);
        let (Some(&from), None) = (ways_in.next(), ways_in.next()) else { return false };
        let branch = self.flow.blocks[from].terminator();
        let targets = &self.flow.successors[from];
        let test = (branch.op() == Op::Br && targets.len() == 2).then(|| branch.operand(0));
        test.filter(|test| test.op() == Op::ICmp).is_some_and(|test| {
            let wanted = if targets[0] == block { IntTest::EQ } else { IntTest::NE };
            let is_id = self.steps.iter().any(|steps| steps.of(test.operand(0)) == 1.0);
            test.int_test() == wanted && is_id && test.operand(1).as_int().is_some()
        })
    }

    /// The instructions that take time, each with its block's number.
    fn instructions(&self) -> impl Iterator<Item = (usize, Value<'c>)> {
        let all = self
            .flow
            .blocks
            .iter()
            .enumerate()
            .flat_map(|(number, block)| block.instructions().map(move |each| (number, each)));
        all.filter(|(_, each)| {
            !matches!(each.op(), Op::Phi | Op::Gep | Op::Alloca | Op::Freeze | Op::BitCast)
        })
    }
}

/// The machine vectors that a pack's copy of a value fills.
fn vectors_in(instruction: Value<'_>) -> f64 {
    let is_wide = instruction.ty().scalar().is_scalar() && instruction.ty().scalar().bits() > 32;
    match instruction.op() {
        // The vectoriser gives each element a vector of its own.
        Op::ExtractElement | Op::InsertElement | Op::Shuffle => 0.0,
        _ => instruction.operations() as f64 * if is_wide { 2.0 } else { 1.0 },
    }
}
