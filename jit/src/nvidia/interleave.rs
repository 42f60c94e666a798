//! Has one thread run several work-items step by step together, so that they [share](super::sharing) loops, barriers
//! and common loads, and have their other loads in flight at once. This is thread coarsening, as in Magni, Dubach and
//! O'Boyle, "A Large-Scale Cross-Architecture Evaluation of Thread-Coarsening".
//!
//! ```text
//! tile[x] = in[id];          a = in[id];  b = in[id + size];  tile[x] = a;  tile2[x] = b;
//! barrier();                 barrier();
//! if (tile[y]) out[id]++;    if (tile[y]) out[id]++;  if (tile2[y]) out[id + size]++;
//! ```
//!
//! Where a kernel can tell its groups apart, the work-items have the same local ids in neighbouring groups. Each
//! does just what it would do alone, in the same order.

use std::ops::Range;

use inkwell::module::Module;
use rustc_hash::{FxHashMap, FxHashSet};

use super::shared;
use super::sharing::ThreadSharing;
use crate::ir::{Block, Builder, Function, Op, Value};
use crate::kernel::{Hook, Query, local_variables};

/// The kernel's ids are those of its first work-item afterwards. The global id of each next one is `step` higher.
pub fn interleave<'c>(module: &Module<'c>, kernel: Function<'c>, items: u32, axis: usize, step: u32) {
    let ThreadSharing { flow, mut own, divergent_regions } =
        ThreadSharing::of(module, kernel, axis).expect("the grid was ranked");
    let build = Builder::new(kernel);
    let mut divergent_regions: FxHashMap<_, _> = divergent_regions
        .into_iter()
        .map(|blocks| {
            (flow.blocks[blocks.start], IsolatedRegion::isolate(&build, &flow.blocks, blocks, &mut own))
        })
        .collect();
    let variables = local_variables(module).into_iter();
    let variables = Vec::from_iter(variables.map(|variable| replicate(module, kernel, variable, items)));
    let mut items: Vec<_> =
        (1..items).map(|number| ExtraItem::new(&build, number, axis, step, &variables)).collect();

    let mut copied = Vec::new();
    let mut next = 0;
    while let Some(&block) = flow.blocks.get(next) {
        next += 1;
        copy_block(&build, block, &own, &mut items);
        if let Some(region) = divergent_regions.remove(&block) {
            for item in &mut items {
                item.copy_region(&build, &region);
            }
            // The region's first and last blocks are new, so the flow does not have them.
            next += region.blocks.len() - 2;
            copied.push(region);
        }
    }
    for item in &items {
        item.fill_phis();
    }
    for region in &copied {
        region.chain(&items);
    }
}

/// Replaces a `local` variable with one for all the groups, and gives that and the bytes that each has. One address then
/// serves them all, with an offset.
fn replicate<'c>(
    module: &Module<'c>,
    kernel: Function<'c>,
    variable: Value<'c>,
    groups: u32,
) -> (Value<'c>, i64) {
    let each = shared::stride(kernel, variable);
    let bytes = Builder::new(kernel).int_type(8).array(each * u64::from(groups));
    let all = shared::add_variable(module, bytes, variable.align());
    variable.replace_uses(all);
    variable.erase_global();
    (all, each as i64)
}

/// Puts the copies after each run of reads or of writes. A work-item's neighbouring accesses thus stay together, where
/// the code generator can join them.
fn copy_block<'c>(
    build: &Builder<'c>,
    block: Block<'c>,
    own: &FxHashSet<Value<'c>>,
    items: &mut [ExtraItem<'c>],
) {
    let mut run = Vec::new();
    let mut run_writes = false;
    for instruction in Vec::from_iter(block.instructions()) {
        let writes = instruction.may_write() || run_writes && !instruction.may_read();
        let ends_phis =
            instruction.op() != Op::Phi && run.last().is_some_and(|last: &Value<'_>| last.op() == Op::Phi);
        if writes != run_writes
            || ends_phis
            || Hook::is_barrier(instruction)
            || instruction.op().is_terminator()
        {
            build.before(instruction);
            for item in items.iter_mut() {
                for &original in &run {
                    item.copy(build, original);
                }
            }
            run.clear();
        }
        run_writes = writes;
        run.extend(own.get(&instruction));
    }
}

/// A work-item other than the first, with its copies of the first one's values and divergent regions.
struct ExtraItem<'c> {
    number: i64,
    axis: usize,
    step: i64,
    values: FxHashMap<Value<'c>, Value<'c>>,
    blocks: FxHashMap<Block<'c>, Block<'c>>,
    /// The phis whose copies have no operands yet.
    phis: Vec<Value<'c>>,
}

impl<'c> ExtraItem<'c> {
    /// `variables` has each replicated `local` variable, and the bytes that one group has of it.
    fn new(build: &Builder<'c>, number: u32, axis: usize, step: u32, variables: &[(Value<'c>, i64)]) -> Self {
        let number = i64::from(number);
        let values =
            variables.iter().map(|&(all, each)| (all, build.offset_by(all, each * number))).collect();
        Self { number, axis, step: step.into(), values, blocks: FxHashMap::default(), phis: Vec::new() }
    }

    fn value(&self, original: Value<'c>) -> Value<'c> {
        self.values.get(&original).copied().unwrap_or(original)
    }

    fn copy(&mut self, build: &Builder<'c>, original: Value<'c>) -> Value<'c> {
        let copy = if original.op() == Op::Phi {
            self.phis.push(original);
            build.phi(original.ty(), &[])
        } else {
            build.copy(original, |operand| self.value(operand))
        };
        let further = |step| build.add_counts(copy, copy.ty().int(self.number * step));
        let copy = match Hook::of(original) {
            Some(Hook::Range(Query::GlobalId, axis)) if axis == self.axis => further(self.step),
            Some(Hook::Range(Query::GroupId, axis)) if axis == self.axis => further(1),
            _ => copy,
        };
        self.values.insert(original, copy);
        copy
    }

    fn copy_region(&mut self, build: &Builder<'c>, region: &IsolatedRegion<'c>) {
        self.blocks.extend(region.blocks.iter().map(|&block| (block, build.new_block())));
        for block in &region.blocks {
            let twin = self.blocks[block];
            for instruction in block.instructions() {
                self.copy(build.at_end(twin), instruction);
            }
            if *block != region.exit() {
                for to in block.successors() {
                    twin.redirect(to, self.blocks[&to]);
                }
            }
        }
    }

    fn fill_phis(&self) {
        for &phi in &self.phis {
            let is_in_region = self.blocks.contains_key(&phi.block());
            for (value, from) in phi.incoming() {
                let from = if is_in_region { self.blocks[&from] } else { from };
                self.values[&phi].add_incoming(self.value(value), from);
            }
        }
    }
}

/// A divergent region with one way in and one way out, so that a copy for each work-item can follow it.
struct IsolatedRegion<'c> {
    /// The first and the last are new, and are its only ways in and out.
    blocks: Vec<Block<'c>>,
    join: Block<'c>,
}

impl<'c> IsolatedRegion<'c> {
    fn isolate(
        build: &Builder<'c>,
        all: &[Block<'c>],
        numbers: Range<usize>,
        own: &mut FxHashSet<Value<'c>>,
    ) -> Self {
        let join = all[numbers.end];
        let mut blocks = all[numbers].to_vec();
        let exit = build.new_block();
        blocks[0] = blocks[0].terminator().split_block();
        for block in &blocks {
            block.redirect(join, exit);
        }
        for phi in Vec::from_iter(join.phis()) {
            let (inner, mut outer): (Vec<_>, Vec<_>) =
                phi.incoming().partition(|(_, from)| blocks.contains(from));
            outer.push((build.at_end(exit).phi(phi.ty(), &inner), exit));
            let joined = build.before(phi).phi(phi.ty(), &outer);
            own.remove(&phi);
            own.insert(joined);
            phi.replace_with(joined);
        }
        build.at_end(exit).jump(join);
        blocks.push(exit);
        Self { blocks, join }
    }

    fn exit(&self) -> Block<'c> {
        *self.blocks.last().expect("it has a way out")
    }

    /// Has each work-item's copy lead to the next one's.
    fn chain(&self, items: &[ExtraItem<'c>]) {
        let last = items.iter().fold(self.exit(), |exit, item| {
            exit.redirect(self.join, item.blocks[&self.blocks[0]]);
            item.blocks[&self.exit()]
        });
        self.join.replace_phi_predecessor(self.exit(), last);
    }
}
