//! Splits a pointer or an index that advances through a loop into its start and the distance that it has come.
//!
//! Where the lanes start apart but take the same steps, that distance is one scalar. An address is then a sum of
//! terms again, which can be guessed, and what varies in it does not change within the loop. Across a barrier,
//! the group also keeps the distance once, where each pack would have saved its own pointer.

use rustc_hash::{FxHashMap, FxHashSet};

use super::divergence;
use crate::ir::{Block, Builder, Flow, Op, Value};
use crate::kernel::Hook;

/// How far an integer is followed in search of an address.
const ADDRESS_DEPTH: u32 = 5;

struct Induction<'c> {
    phi: Value<'c>,
    preheader: Block<'c>,
    latch: Block<'c>,
    /// The instructions that lead from the phi to its next value.
    cycle: FxHashSet<Value<'c>>,
    crosses_a_barrier: bool,
}

/// Returns whether any of the inductions that were split is an integer index, rather than a pointer.
pub fn split_inductions(flow: &Flow<'_>) -> bool {
    let mut inductions: Vec<_> = flow
        .loops
        .iter()
        .flat_map(|each| {
            flow.blocks[each.blocks.start].phis().filter_map(|phi| Induction::of(flow, phi, &each.blocks))
        })
        .collect();
    if inductions.is_empty() {
        return false;
    }
    let (shapes, plan) = divergence::analyse(flow);
    let blended: FxHashSet<_> = plan.blended_blocks().map(|block| flow.blocks[block]).collect();
    let is_in_step = |link: &Value<'_>| match link.op() {
        Op::Phi => !blended.contains(&link.block()),
        _ => link.operands().filter(|&operand| !shapes.is_uniform(operand)).count() == 1,
    };
    inductions.retain(|each| {
        let start = each.phi.incoming_from(each.preheader);
        let gains = shapes.is_varying(start) || each.crosses_a_barrier && !shapes.is_uniform(start);
        gains && each.cycle.iter().all(is_in_step)
    });
    let has_index = inductions.iter().any(|each| each.phi.ty().is_integer());
    // Outer loops come first, so no cycle loses an instruction before its turn.
    for induction in &inductions {
        induction.split();
    }
    has_index
}

fn leads_to_address(value: Value<'_>, depth: u32) -> bool {
    value.users().into_iter().any(|user| match user.op() {
        Op::Gep => true,
        Op::Add | Op::Sub | Op::Or | Op::Mul | Op::Shl | Op::SExt | Op::ZExt => {
            depth > 0 && leads_to_address(user, depth - 1)
        }
        _ => false,
    })
}

impl<'c> Induction<'c> {
    fn of(flow: &Flow<'c>, phi: Value<'c>, blocks: &std::ops::Range<usize>) -> Option<Self> {
        if !(phi.ty().is_pointer() || phi.ty().is_integer() && leads_to_address(phi, ADDRESS_DEPTH)) {
            return None;
        }
        let latch = flow.blocks[blocks.end - 1];
        let (_, preheader) = phi.incoming().find(|&(_, from)| from != latch)?;
        let is_inside = |value: Value<'c>| {
            value.is_instruction() && flow.number(value.block()).is_some_and(|block| blocks.contains(&block))
        };
        let mut cycle = FxHashSet::from_iter([phi]);
        let mut pending = vec![phi.incoming_from(latch)];
        while let Some(link) = pending.pop() {
            if !cycle.insert(link) {
                continue;
            }
            match link.op() {
                _ if !is_inside(link) => return None,
                Op::Phi => pending.extend(link.operands()),
                Op::Add if !is_inside(link.operand(0)) => pending.push(link.operand(1)),
                Op::Add | Op::Sub | Op::Gep => pending.push(link.operand(0)),
                _ => return None,
            }
        }
        let mut instructions = flow.blocks[blocks.clone()].iter().flat_map(|block| block.instructions());
        let crosses_a_barrier = instructions.any(Hook::is_barrier);
        Some(Self { phi, preheader, latch, cycle, crosses_a_barrier })
    }

    fn split(&self) {
        let phi = self.phi;
        let start = phi.incoming_from(self.preheader);
        let build = Builder::new(phi.block().function());
        let ty = if phi.ty().is_pointer() { build.int_type(64) } else { phi.ty() };
        let distance = build.before(phi).phi(ty, &[(ty.zero(), self.preheader)]);
        let mut known = FxHashMap::from_iter([(phi, distance)]);
        distance.add_incoming(self.distance(&build, phi.incoming_from(self.latch), &mut known), self.latch);
        build.after(phi);
        let current =
            if phi.ty().is_pointer() { build.offset(start, distance) } else { build.add(start, distance) };
        phi.replace_with(current);
    }

    /// How far `link` lies from the start.
    fn distance(
        &self,
        build: &Builder<'c>,
        link: Value<'c>,
        known: &mut FxHashMap<Value<'c>, Value<'c>>,
    ) -> Value<'c> {
        if let Some(&distance) = known.get(&link) {
            return distance;
        }
        if link.op() == Op::Phi {
            let distance = build.before(link).phi(known[&self.phi].ty(), &[]);
            known.insert(link, distance);
            for (value, from) in link.incoming() {
                distance.add_incoming(self.distance(build, value, known), from);
            }
            return distance;
        }
        let along = usize::from(!self.cycle.contains(&link.operand(0)));
        let so_far = self.distance(build, link.operand(along), known);
        build.before(link);
        let distance = if link.op() == Op::Gep {
            let (constant, scaled) = build.function().layout().gep_offsets(link);
            let steps =
                scaled.into_iter().map(|(index, scale)| build.scale(build.resize(index, 64, true), scale));
            steps.fold(build.add(so_far, build.i64(constant)), |sum, step| build.add(sum, step))
        } else {
            build.binary(link.op(), so_far, link.operand(1 - along))
        };
        // The recursion may have come round an inner loop, and recorded a distance for this link already.
        *known.entry(link).or_insert(distance)
    }
}
