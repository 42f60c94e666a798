//! Finds what the work-items of one thread can share when they are [interleaved](super::interleave).
//!
//! They differ in their ids along one axis, and each has its own private and local memory. What follows from those, and
//! whatever writes, is a work-item's *own*. All else is done once: counting loops, barriers, loads from one address.
//! A branch that is a work-item's own starts a divergent region, which each runs by itself until the paths reconverge.

use std::ops::Range;

use inkwell::module::Module;
use rustc_hash::FxHashSet;

use crate::ir::{Flow, Function, Op, Value, space};
use crate::kernel::{Hook, Query, local_variables, waiting_loops};

pub struct ThreadSharing<'c> {
    pub flow: Flow<'c>,
    pub own: FxHashSet<Value<'c>>,
    /// Ranges of the flow's block numbers. A region starts at the terminator of its first block, is entered only from
    /// there, and is left only for the block that follows the range.
    pub divergent_regions: Vec<Range<usize>>,
}

impl<'c> ThreadSharing<'c> {
    /// `None` if the work-items cannot be interleaved.
    pub fn of(module: &Module<'c>, kernel: Function<'c>, axis: usize) -> Option<Self> {
        // A work-item that waited for another would hold up the rest of its thread.
        let flow = Flow::of(kernel).filter(|flow| waiting_loops(flow).is_empty())?;
        // A `local` variable can be replicated for each group, but a `local` argument cannot.
        let is_local = |parameter: &Value<'_>| parameter.ty().address_space() == Some(space::LOCAL);
        if kernel.parameters().into_iter().filter(is_local).any(Value::is_used) {
            return None;
        }
        let mut pending = local_variables(module);
        for variable in &pending {
            variable.expand_constant_users();
        }
        pending.extend(kernel.instructions().filter(|&instruction| differs_by_itself(instruction, axis)));

        let mut sharing = Self { flow, own: FxHashSet::default(), divergent_regions: Vec::new() };
        while let Some(value) = pending.pop() {
            if !sharing.own.insert(value) {
                continue;
            }
            pending.extend(value.users().into_iter().filter(|user| user.is_instruction()));
            if value.op().is_terminator()
                && let Some(fork) = sharing.flow.number(value.block())
                && !sharing.divergent_regions.iter().any(|region| region.contains(&fork))
            {
                pending.extend(sharing.add_region(fork)?);
            }
        }
        (!sharing.own.iter().any(|&value| Hook::is_barrier(value))).then_some(sharing)
    }

    /// Whether the work-items go round some loop together.
    pub fn has_a_shared_loop(&self) -> bool {
        let is_shared = |header| {
            !self.divergent_regions.iter().any(|region| region.start < header && header < region.end)
        };
        self.flow.loops.iter().any(|each| is_shared(each.blocks.start))
    }

    /// Adds the shortest region that has the branch of `fork`, and gives the instructions that this makes a work-item's own.
    fn add_region(&mut self, fork: usize) -> Option<Vec<Value<'c>>> {
        let mut region = fork..fork + 1;
        loop {
            let wider = self.widened(&region)?;
            if wider == region {
                break;
            }
            region = wider;
        }
        let blocks = &self.flow.blocks;
        let inside = blocks[region.start + 1..region.end].iter().flat_map(|block| block.instructions());
        let own =
            inside.chain([blocks[region.start].terminator()]).chain(blocks[region.end].phis()).collect();
        self.divergent_regions.retain(|other| !region.contains(&other.start));
        self.divergent_regions.push(region);
        Some(own)
    }

    /// Takes in the edges that cross the region's sides, and the regions that it overlaps. `None` if the kernel ends in it.
    fn widened(&self, region: &Range<usize>) -> Option<Range<usize>> {
        let Range { mut start, mut end } = *region;
        for block in region.clone() {
            let successors = &self.flow.successors[block];
            start = start.min(successors.iter().min()? - 1);
            end = end.max(*successors.iter().max()?);
            for &from in self.flow.predecessors[block].iter().filter(|_| block != region.start) {
                start = start.min(from);
                end = end.max(from + 1);
            }
        }
        for other in
            self.divergent_regions.iter().filter(|other| other.start < region.end && region.start < other.end)
        {
            start = start.min(other.start);
            end = end.max(other.end);
        }
        (end < self.flow.blocks.len()).then_some(start..end)
    }
}

fn differs_by_itself(instruction: Value<'_>, axis: usize) -> bool {
    match Hook::of(instruction) {
        Some(hook) => matches!(hook, Hook::Range(Query::GlobalId | Query::GroupId, along) if along == axis),
        None => instruction.op() == Op::Alloca || instruction.may_write() || instruction.is_atomic(),
    }
}
