//! Emits the plan's blocks, jumps and masks.
//!
//! A block's mask and each of its phis are variables that the edges into it write. The mask is empty
//! whenever no lane is waiting there. LLVM turns the variables back into SSA values afterwards.

use rustc_hash::FxHashMap;

use super::linearise::{ControlPlan, Edge, Mask, is_rare};
use super::pack::Pack;
use super::steady::steady_masks;
use crate::ir::{Block, Builder, Flow, IntTest, Value};
use crate::kernel::Hook;

struct Control<'p, 'c> {
    flow: &'p Flow<'c>,
    plan: &'p ControlPlan,
    /// The first new block for each of the flow's.
    heads: Vec<Block<'c>>,
    /// For each block that has a mask of its own, the variable that gathers the lanes sent there.
    arrivals: Vec<Option<Value<'c>>>,
    phi_variables: FxHashMap<Value<'c>, Value<'c>>,
}

/// Has `emit_body` fill each block, and returns the variables. `row` is the length of a row of work-items, if known.
pub fn emit<'c>(
    pack: &mut Pack<'_, 'c>,
    flow: &Flow<'c>,
    plan: &ControlPlan,
    row: Option<u64>,
    mut emit_body: impl FnMut(&mut Pack<'_, 'c>, Block<'c>) -> Result<(), String>,
) -> Result<Vec<Value<'c>>, String> {
    let everyone = lanes_in_the_row(pack, row);
    let control = Control::new(pack, flow, plan);
    pack.build.jump(control.heads[0]);

    let mut masks = Vec::new();
    let to_reset = blocks_to_reset(flow);
    let steady = steady_masks(flow, pack.shapes, plan);
    for (number, (&block, step)) in flow.blocks.iter().zip(&plan.steps).enumerate() {
        let build = pack.build.at_end(control.heads[number]);
        pack.mask = match step.mask {
            Mask::Everyone => everyone,
            Mask::SameAs(above) => masks[above],
            Mask::Arrivals => control.take_arrivals(build, number),
        };
        masks.push(pack.mask);
        pack.is_steady = steady[number];
        for &later in &to_reset[number] {
            control.reset(pack, later);
        }
        control.define_phis(pack, block);
        if let Some(skip) = step.skip {
            control.skip_if_idle(pack, number, skip);
        }
        emit_body(pack, block)?;
        control.leave(pack, number);
    }
    let phis = flow.blocks.iter().flat_map(|block| block.phis()).map(|phi| &control.phi_variables[&phi]);
    Ok(control.arrivals.iter().flatten().chain(phis).copied().collect())
}

/// For each block, the later blocks whose variables it may reset, because no lane can be waiting there yet.
///
/// A block is reset by its nearest dominator that lies in no loop which the block itself is outside of.
fn blocks_to_reset(flow: &Flow<'_>) -> Vec<Vec<usize>> {
    let mut later = vec![Vec::new(); flow.blocks.len()];
    for block in 1..flow.blocks.len() {
        let mut above = flow.dominator[block];
        while flow.loop_of[above].is_some_and(|around| !flow.loops[around].blocks.contains(&block)) {
            above = flow.dominator[above];
        }
        later[above].push(block);
    }
    later
}

/// The mask at the kernel's start. A row's last pack may have fewer work-items than lanes.
fn lanes_in_the_row<'c>(pack: &Pack<'_, 'c>, row: Option<u64>) -> Value<'c> {
    if row.is_some_and(|row| row.is_multiple_of(pack.lanes.into())) {
        return pack.mask;
    }
    let build = &pack.build;
    let lanes = i64::from(pack.lanes);
    let left = build.intrinsic("umin", build.int_type(64), &[Hook::ItemsLeft.call(build), build.i64(lanes)]);
    build.compare(IntTest::SLT, build.int_type(32).ints(0..lanes), pack.splat(build.resize(left, 32, false)))
}

impl<'p, 'c> Control<'p, 'c> {
    fn new(pack: &Pack<'_, 'c>, flow: &'p Flow<'c>, plan: &'p ControlPlan) -> Self {
        let build = &pack.build;
        let empty_mask = || {
            let variable = build.variable(pack.mask.ty());
            build.store(pack.mask.ty().zero(), variable);
            variable
        };
        let variable_for = |phi: Value<'c>| {
            build.variable(if pack.shapes.is_varying(phi) { pack.widened(phi.ty()) } else { phi.ty() })
        };
        let phis = flow.blocks.iter().flat_map(|block| block.phis());
        Self {
            flow,
            plan,
            heads: flow.blocks.iter().map(|_| build.new_block()).collect(),
            arrivals: plan.steps.iter().map(|step| (step.mask == Mask::Arrivals).then(empty_mask)).collect(),
            phi_variables: phis.map(|phi| (phi, variable_for(phi))).collect(),
        }
    }

    /// The lanes that are waiting at a block, which then wait no longer.
    fn take_arrivals(&self, build: &Builder<'c>, number: usize) -> Value<'c> {
        let arrivals = self.arrivals[number].expect("a block with a mask of its own has a variable for it");
        let mask = build.read(arrivals);
        build.store(mask.ty().zero(), arrivals);
        mask
    }

    fn define_phis(&self, pack: &mut Pack<'_, 'c>, block: Block<'c>) {
        for phi in block.phis() {
            let variable = self.phi_variables[&phi];
            let value = pack.build.read(variable);
            // Otherwise the old value would hold a register until the next visit.
            pack.build.store(value.ty().poison(), variable);
            pack.define(phi, value);
        }
    }

    /// Jumps to the block `skip` if no lane is active, and otherwise goes on in a new block.
    fn skip_if_idle(&self, pack: &Pack<'_, 'c>, number: usize, skip: usize) {
        let body = pack.build.new_block();
        let branch = pack.build.branch(pack.any(pack.mask), body, self.heads[skip]);
        if is_rare(self.flow, number) {
            branch.expect(false);
        }
        pack.build.at_end(body);
    }

    /// Changes no result, but keeps the block's variables short-lived. Promoting them would take quadratic time otherwise.
    fn reset(&self, pack: &Pack<'_, 'c>, number: usize) {
        if let Some(arrivals) = self.arrivals[number] {
            pack.build.store(pack.mask.ty().zero(), arrivals);
        }
        for variable in self.flow.blocks[number].phis().map(|phi| self.phi_variables[&phi]) {
            pack.build.store(variable.held_type().poison(), variable);
        }
    }

    fn leave(&self, pack: &Pack<'_, 'c>, number: usize) {
        let build = &pack.build;
        let block = self.flow.blocks[number];
        let step = &self.plan.steps[number];
        let terminator = block.terminator();
        match (terminator.condition(), &step.edges[..]) {
            (_, []) => build.ret(),
            (Some(condition), [then, otherwise]) if step.diverges => {
                // A select, as an idle lane's condition may be poison.
                let condition = pack.vector(condition);
                for (edge, lanes) in [(then, condition), (otherwise, build.not(condition))] {
                    let lanes = if pack.is_full() {
                        lanes
                    } else {
                        build.select(pack.mask, lanes, lanes.ty().zero())
                    };
                    self.send(pack, block, edge, lanes);
                }
                build.jump(self.heads[then.next]);
            }
            (Some(condition), edges) => {
                let ways = [build.new_block(), build.new_block()];
                build.branch(pack.scalar(condition), ways[0], ways[1]).copy_metadata("prof", terminator);
                for (edge, way) in edges.iter().zip(ways) {
                    build.at_end(way);
                    self.send(pack, block, edge, pack.mask);
                    build.jump(self.heads[edge.next]);
                }
            }
            (None, [edge, ..]) => {
                self.send(pack, block, edge, pack.mask);
                build.jump(self.heads[edge.next]);
            }
        }
    }

    /// Leaves `lanes` waiting at the end of `edge`, with their values for its phis.
    fn send(&self, pack: &Pack<'_, 'c>, from: Block<'c>, edge: &Edge, lanes: Value<'c>) {
        let build = &pack.build;
        if let Some(arrivals) = self.arrivals[edge.to] {
            build.store(if edge.blends { build.or(build.read(arrivals), lanes) } else { lanes }, arrivals);
        }
        for phi in self.flow.blocks[edge.to].phis() {
            let variable = self.phi_variables[&phi];
            let value = phi.incoming_from(from);
            if value == value.ty().poison() {
                continue;
            }
            let value = if pack.shapes.is_varying(phi) { pack.vector(value) } else { pack.scalar(value) };
            let value = if edge.blends { pack.blend(lanes, value, build.read(variable)) } else { value };
            build.store(value, variable);
        }
    }
}
