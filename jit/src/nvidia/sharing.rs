//! Finds what the work-items of one thread can share when they are [interleaved](super::interleave).
//!
//! They differ in their ids along one axis, and each has its own private and local memory. What follows from those, and
//! whatever writes, is a work-item's *own*. All else is done once: counting loops, barriers, loads from one address.
//! Where a branch is a work-item's own, each takes the *detour* from there to where the ways meet by itself.

use std::ops::Range;

use inkwell::module::Module;
use rustc_hash::FxHashSet;

use crate::ir::{Flow, Function, Op, Value, space};
use crate::kernel::{Hook, Query, local_variables, waiting_loops};

pub struct Sharing<'c> {
    pub flow: Flow<'c>,
    pub own: FxHashSet<Value<'c>>,
    /// In the flow's numbers. Each is entered only from its first block, of which it has just the terminator, and left
    /// only for the block at its end.
    pub detours: Vec<Range<usize>>,
}

impl<'c> Sharing<'c> {
    /// `None` if the work-items cannot be interleaved.
    pub fn of(module: &Module<'c>, kernel: Function<'c>, axis: usize) -> Option<Self> {
        // One that waited would hold up the others of its thread.
        let flow = Flow::of(kernel).filter(|flow| waiting_loops(flow).is_empty())?;
        // Only variables can be had once for each group.
        let is_local = |parameter: &Value<'_>| parameter.ty().address_space() == Some(space::LOCAL);
        if kernel.parameters().into_iter().filter(is_local).any(Value::is_used) {
            return None;
        }
        let mut pending = local_variables(module);
        pending.iter().for_each(|variable| variable.expand_constant_users());
        pending.extend(kernel.instructions().filter(|&instruction| differs_by_itself(instruction, axis)));

        let mut sharing = Self { flow, own: FxHashSet::default(), detours: Vec::new() };
        while let Some(value) = pending.pop() {
            if !sharing.own.insert(value) {
                continue;
            }
            pending.extend(value.users().into_iter().filter(|user| user.is_instruction()));
            if value.op().is_terminator()
                && let Some(fork) = sharing.flow.number(value.block())
                && !sharing.detours.iter().any(|detour| detour.contains(&fork))
            {
                pending.extend(sharing.add_detour(fork)?);
            }
        }
        (!sharing.own.iter().any(|&value| Hook::is_barrier(value))).then_some(sharing)
    }

    /// Whether the work-items go round some loop together.
    pub fn has_a_shared_loop(&self) -> bool {
        let is_shared =
            |header| !self.detours.iter().any(|detour| detour.start < header && header < detour.end);
        self.flow.loops.iter().any(|each| is_shared(each.blocks.start))
    }

    /// Adds the shortest detour that has the branch of `fork`, and gives the instructions that this makes a work-item's own.
    fn add_detour(&mut self, fork: usize) -> Option<Vec<Value<'c>>> {
        let mut detour = fork..fork + 1;
        loop {
            let wider = self.widened(&detour)?;
            if wider == detour {
                break;
            }
            detour = wider;
        }
        let blocks = &self.flow.blocks;
        let inside = blocks[detour.start + 1..detour.end].iter().flat_map(|block| block.instructions());
        let own =
            inside.chain([blocks[detour.start].terminator()]).chain(blocks[detour.end].phis()).collect();
        self.detours.retain(|other| !detour.contains(&other.start));
        self.detours.push(detour);
        Some(own)
    }

    /// Takes in the edges that cross the detour's sides, and the detours that it overlaps. `None` if the kernel ends in it.
    fn widened(&self, detour: &Range<usize>) -> Option<Range<usize>> {
        let Range { mut start, mut end } = *detour;
        for block in detour.clone() {
            let successors = &self.flow.successors[block];
            (start, end) = (start.min(successors.iter().min()? - 1), end.max(*successors.iter().max()?));
            for &from in self.flow.predecessors[block].iter().filter(|_| block != detour.start) {
                (start, end) = (start.min(from), end.max(from + 1));
            }
        }
        for other in self.detours.iter().filter(|other| other.start < detour.end && detour.start < other.end)
        {
            (start, end) = (start.min(other.start), end.max(other.end));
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
