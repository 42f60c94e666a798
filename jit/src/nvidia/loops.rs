//! Works round a fault of NVIDIA's assembler, in loops whose threads diverge.
//!
//! The assembler keeps one copy of a value for a whole warp if it expects the threads to reconverge before the
//! value changes. But where they diverge to go round a loop, it may not make them reconverge. They then share one
//! counter, and each runs too few turns, or never ends:
//!
//! ```c
//! for (int turn = 0; turn < turns; turn++)
//!     do work(); while (own_test());
//! ```
//!
//! The assembler reshapes loops first, so no shape that we could give them is safe. Instead, each value that such a loop
//! carries is made to seem different in each thread, at the cost of one instruction a turn.

use crate::ir::{Block, Builder, Flow, Function, IntTest, Value};

/// `in_every_loop` is for flow that the assembler may change so much that no loop is safe.
pub fn keep_counters_apart(entry: Function<'_>, in_every_loop: bool) -> Result<(), String> {
    let flow = Flow::of(entry).ok_or("a loop still has two ways in")?;
    let at_risk = if in_every_loop { (0..flow.loops.len()).collect() } else { loops_at_risk(&flow) };
    if at_risk.is_empty() {
        return Ok(());
    }
    let build = Builder::new(entry);
    let never = never_in_any_thread(build.before(entry.entry().terminator()));
    for index in at_risk {
        let header = flow.loops[index].blocks.start;
        let mut latches: Vec<_> = flow.latches(header).map(|latch| flow.blocks[latch]).collect();
        latches.dedup();
        for phi in flow.blocks[header].phis() {
            for &latch in &latches {
                disguise(&build, phi, latch, never);
            }
        }
    }
    Ok(())
}

/// A loop is safe if each turn passes all its exits, and each loop inside it runs a fixed number of turns.
fn loops_at_risk(flow: &Flow<'_>) -> Vec<usize> {
    let has_nest = flow.loops.iter().any(|each| each.parent.is_some());
    let trips = if has_nest { flow.trip_counts() } else { Vec::new() };
    let is_at_risk = |&index: &usize| {
        let each = &flow.loops[index];
        let mut inner = (index + 1..flow.loops.len())
            .take_while(|&next| each.blocks.contains(&flow.loops[next].blocks.start));
        inner.any(|inner| trips[inner].is_none())
            || flow
                .exits(each)
                .any(|exit| flow.latches(each.blocks.start).any(|latch| !flow.dominates(exit, latch)))
    };
    (0..flow.loops.len()).filter(is_at_risk).collect()
}

fn never_in_any_thread<'c>(build: &Builder<'c>) -> Value<'c> {
    let lane = build.intrinsic("nvvm.read.ptx.sreg.laneid", build.int_type(32), &[]);
    build.compare(IntTest::ULT, lane, super::hooks::opaque_zero(build))
}

fn disguise<'c>(build: &Builder<'c>, phi: Value<'c>, latch: Block<'c>, never: Value<'c>) {
    let carried = phi.incoming_from(latch);
    // Zero takes no register, but a choice between two zeros would fold.
    let other = if carried.is_constant() { phi } else { phi.ty().zero() };
    let disguised = build.before(latch.terminator()).select(never, other, carried);
    for (index, _) in phi.incoming().enumerate().filter(|(_, (_, from))| *from == latch) {
        phi.set_operand(index, disguised);
    }
}
