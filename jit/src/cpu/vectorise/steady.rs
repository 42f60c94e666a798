//! Finds the blocks whose masks follow from the ids alone, as behind a test for an edge.
//!
//! Such a mask is mostly full, and the processor predicts a test of it. So quicker code for a full pack pays there.

use super::linearise::{ControlPlan, Mask};
use super::shape::Shapes;
use crate::ir::Flow;

/// For each block, whether its mask is steady.
pub fn steady_masks<'c>(flow: &Flow<'c>, shapes: &Shapes<'c>, plan: &ControlPlan) -> Vec<bool> {
    let branches_steadily = |block: usize| {
        let branch = flow.blocks[block].terminator();
        branch.condition().is_none_or(|test| branch.expected().is_some() || !shapes.comes_from_data(test))
    };
    let mut steady: Vec<bool> = Vec::new();
    for (block, step) in plan.steps.iter().enumerate() {
        steady.push(match step.mask {
            Mask::Everyone => true,
            Mask::SameAs(above) => steady[above],
            Mask::Arrivals => {
                let mut ways_in = flow.predecessors[block].iter().filter(|&&from| from < block);
                ways_in.all(|&from| steady[from] && branches_steadily(from))
                    && flow.loop_at(block).is_none_or(|own| flow.exits(own).all(branches_steadily))
            }
        });
    }
    steady
}
