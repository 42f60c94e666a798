//! Divergence analysis: finds the values' shapes and the plan of control flow together.
//!
//! They depend on each other: a branch on a varying value diverges, and a phi where diverged lanes meet is
//! varying. So the analysis starts with every phi taken as uniform, and lets the shapes and the plan correct each
//! other until neither changes.

use rustc_hash::FxHashSet;

use super::linearise::ControlPlan;
use super::shape::Shapes;
use crate::ir::Flow;

pub fn analyse<'c>(flow: &Flow<'c>) -> (Shapes<'c>, ControlPlan) {
    let mut shapes = Shapes::new(flow);
    let mut blended = FxHashSet::default();
    loop {
        shapes.settle(flow, &blended);
        let plan = ControlPlan::new(flow, &shapes);
        let known = blended.len();
        blended.extend(plan.blended_blocks());
        if blended.len() == known {
            return (shapes, plan);
        }
    }
}
