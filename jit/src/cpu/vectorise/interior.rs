//! Gives a stencil a second body, for the packs that touch no edge.
//!
//! Each test such as `if (x > 0)` costs a mask, a branch and masked loads, though nearly every pack passes all of them in
//! every lane. So they are all made at the start, and a pack that passes runs a copy of the kernel that has none.

use inkwell::module::Module;
use rustc_hash::FxHashMap;

use super::normalise::shape_loops;
use crate::cpu::machine::Machine;
use crate::ir::{Block, Builder, Flow, IntTest, ModuleExt, Op, Value};
use crate::kernel::{Hook, Query};

/// Fewer tests do not repay the longer compile.
const FEWEST_TESTS: usize = 3;
/// A shorter row gains too little, since its first and last packs touch an edge.
pub const FEWEST_PACKS: u64 = 4;
const MOST_INSTRUCTIONS: usize = 800;
const MAX_DEPTH: u32 = 8;
/// Marks a `freeze` that is true for the whole pack if its operand is true in every active lane.
pub const IN_EVERY_LANE: &str = "cruller.every";
const JOIN_BLOCKS: &str = "function(simplifycfg<no-simplify-cond-branch>,early-cse)";

/// Says whether it changed the kernel, which must have no barrier.
pub fn copy_for_the_interior<'c>(
    module: &Module<'c>,
    flow: &Flow<'c>,
    machine: &Machine,
) -> Result<bool, String> {
    let entry = flow.blocks[0];
    let kernel = entry.function();
    if kernel.instructions().nth(MOST_INSTRUCTIONS).is_some() {
        return Ok(false);
    }
    let interior = Interior::of(flow);
    let tests: Vec<_> = interior.tests().collect();
    if tests.len() < FEWEST_TESTS {
        return Ok(false);
    }
    let build = Builder::new(kernel);
    let copy = interior.copy(&build);
    let original = entry.terminator().split_block();
    entry.terminator().erase();
    build.at_end(entry);
    let mut passes = build.bool(true);
    for (test, inside) in tests {
        let outcome = build.freeze(build.compute_again(test));
        passes = build.and(passes, if inside { outcome } else { build.not(outcome) });
    }
    // A work-item that passes may still run the original, so LLVM must learn nothing from the branch.
    let hidden = build.variable(passes.ty());
    let store = build.store(passes, hidden).set_volatile(true);
    let load = build.read(hidden).set_volatile(true);
    build.branch(load, copy, original).expect(true);
    module.optimise(JOIN_BLOCKS, machine.llvm())?;
    shape_loops(module, kernel, machine)?;
    load.replace_with(build.before(load).freeze(store.operand(0)).mark(IN_EVERY_LANE));
    store.erase();
    hidden.erase();
    Ok(true)
}

/// The blocks and branches that a work-item takes when it is far from any edge.
struct Interior<'a, 'c> {
    flow: &'a Flow<'c>,
    /// For each block, the outcome of its test for an edge, if it ends with one.
    outcomes: Vec<Option<bool>>,
    /// For each block, those that may come next. One that is never reached has `None`.
    successors: Vec<Option<&'a [usize]>>,
}

impl<'a, 'c> Interior<'a, 'c> {
    fn of(flow: &'a Flow<'c>) -> Self {
        let count = flow.blocks.len();
        let mut dominated: Vec<_> = flow.blocks.iter().map(|block| block.instructions().count()).collect();
        for block in (1..count).rev() {
            dominated[flow.dominator[block]] += dominated[block];
        }
        let work_behind =
            |block: usize| if flow.predecessors[block].len() == 1 { dominated[block] } else { 0 };

        let mut interior = Self { flow, outcomes: vec![None; count], successors: vec![None; count] };
        for (block, all) in flow.successors.iter().enumerate() {
            if block > 0 && interior.ways_into(block).next().is_none() {
                continue;
            }
            let branch = flow.blocks[block].terminator();
            let outcome = branch.condition().filter(|&test| tests_for_an_edge(test)).and_then(|test| {
                // Unless the source says otherwise, the interior is the side with more work.
                let outcome = branch.expected().unwrap_or(work_behind(all[0]) > work_behind(all[1]));
                (!picks_one_id(test, outcome)).then_some(outcome)
            });
            interior.outcomes[block] = outcome;
            interior.successors[block] = Some(match outcome {
                Some(true) => &all[..1],
                Some(false) => &all[1..],
                None => all,
            });
        }
        interior
    }

    fn ways_into(&self, block: usize) -> impl Iterator<Item = usize> {
        let leads_here = move |&from: &usize| self.successors[from].is_some_and(|next| next.contains(&block));
        self.flow.predecessors[block].iter().copied().filter(leads_here)
    }

    fn tests(&self) -> impl Iterator<Item = (Value<'c>, bool)> {
        let blocks = self.flow.blocks.iter().zip(&self.outcomes);
        blocks.filter_map(|(block, &outcome)| Some((block.terminator().condition()?, outcome?)))
    }

    /// Copies all but the entry's own work, and gives the first block.
    fn copy(&self, build: &Builder<'c>) -> Block<'c> {
        let blocks = &self.flow.blocks;
        let reached = || (0..blocks.len()).filter_map(|block| Some((block, self.successors[block]?)));
        let copies: FxHashMap<_, _> = reached().map(|(block, _)| (block, build.new_block())).collect();
        let mut values = FxHashMap::default();
        let copy_of = |values: &FxHashMap<_, _>, value| values.get(&value).copied().unwrap_or(value);
        for (block, next) in reached() {
            build.at_end(copies[&block]);
            let terminator = blocks[block].terminator();
            for each in blocks[block].instructions().filter(|&each| block > 0 && each != terminator) {
                let copy = match each.op() {
                    Op::Phi => build.phi(each.ty(), &[]),
                    _ => build.copy(each, |operand| copy_of(&values, operand)),
                };
                values.insert(each, copy);
            }
            let leave = match self.outcomes[block] {
                Some(_) => build.jump(copies[&next[0]]),
                None => build.copy(terminator, |operand| copy_of(&values, operand)),
            };
            for (index, to) in next.iter().enumerate() {
                leave.set_successor(index, copies[to]);
            }
        }
        for (block, _) in reached() {
            for phi in blocks[block].phis() {
                for from in self.ways_into(block) {
                    values[&phi]
                        .add_incoming(copy_of(&values, phi.incoming_from(blocks[from])), copies[&from]);
                }
            }
        }
        copies[&0]
    }
}

/// Whether `test` compares sums of the id along x, other ids and arguments.
fn tests_for_an_edge(test: Value<'_>) -> bool {
    involves_x(test, MAX_DEPTH) == Some(true)
}

/// `None` unless `value` can be computed at the kernel's start, and changes little from one work-item to the next.
fn involves_x(value: Value<'_>, depth: u32) -> Option<bool> {
    if let Some(hook) = Hook::of(value) {
        let is_x = matches!(hook, Hook::Range(Query::GlobalId | Query::LocalId, 0));
        return matches!(hook, Hook::Range(..)).then_some(is_x);
    } else if !value.is_instruction() {
        return Some(false);
    }
    let is_smooth = match value.op() {
        Op::ICmp | Op::Add | Op::Sub | Op::Or | Op::Trunc | Op::SExt | Op::ZExt => true,
        Op::And | Op::Xor | Op::Select => value.ty().bits() == 1,
        _ => false,
    };
    if !is_smooth || depth == 0 {
        return None;
    }
    value.operands().try_fold(false, |any, operand| Some(any | involves_x(operand, depth - 1)?))
}

/// Whether this `outcome` of `test` holds for one id only, and so cannot be the interior's.
fn picks_one_id(test: Value<'_>, outcome: bool) -> bool {
    test.op() == Op::ICmp && test.int_test() == if outcome { IntTest::EQ } else { IntTest::NE }
}
