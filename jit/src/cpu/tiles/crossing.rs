//! Finds the values that live across each barrier, and the cheapest way to carry each one over.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Flow, Function, Op, Value};
use crate::kernel::Hook;

/// The most instructions that are run again to save one store and one load.
const RECOMPUTE_LIMIT: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Carry {
    /// It follows from ids and arguments in a few steps.
    Recompute,
    /// Every pack has the same value, so the group keeps one.
    Shared,
    /// Each pack saves its own in scratch memory.
    PerPack,
}

pub struct Crossings<'c> {
    /// In the kernel's order.
    pub values: Vec<(Value<'c>, Carry)>,
    /// For the block that follows each barrier, the values that are live there, as indices into `values`.
    pub live: FxHashMap<Block<'c>, Vec<usize>>,
    /// Whether some packs might return while others go on to a barrier. That is undefined, but kernels
    /// that do it work on GPUs, so the packs that are left carry on.
    pub packs_may_leave: bool,
}

impl<'c> Crossings<'c> {
    /// `resumes` are the blocks that follow barriers. Each has one predecessor and no phi.
    pub fn find(kernel: Function<'c>, resumes: &[Block<'c>]) -> Self {
        let mut found = Self { values: Vec::new(), live: FxHashMap::default(), packs_may_leave: false };
        if resumes.is_empty() {
            return found;
        }
        found.live = resumes.iter().map(|&block| (block, Vec::new())).collect();
        let predecessors = kernel.predecessors();
        let varying = differing_between_packs(kernel, resumes);
        for value in kernel.instructions().filter(|value| value.op() != Op::Alloca) {
            let mut crosses = false;
            for block in live_in(value, &predecessors) {
                if let Some(live) = found.live.get_mut(&block) {
                    live.push(found.values.len());
                    crosses = true;
                }
            }
            if crosses {
                let mut budget = RECOMPUTE_LIMIT;
                let carry = if is_recomputable(value, &mut budget) {
                    Carry::Recompute
                } else if varying.contains(&value) {
                    Carry::PerPack
                } else {
                    Carry::Shared
                };
                found.values.push((value, carry));
            }
        }
        found.packs_may_leave = packs_may_leave(kernel, resumes, &predecessors, &varying);
        found
    }
}

/// Whether a branch on a value that differs between packs decides between a return and a barrier.
fn packs_may_leave<'c>(
    kernel: Function<'c>,
    resumes: &[Block<'c>],
    predecessors: &FxHashMap<Block<'c>, Vec<Block<'c>>>,
    varying: &FxHashSet<Value<'c>>,
) -> bool {
    let is_resume: FxHashSet<_> = resumes.iter().copied().collect();
    // The blocks that lead to one of `ends` without passing a barrier.
    let leading_to = |ends: Vec<Block<'c>>| {
        walk(ends, |block| {
            if is_resume.contains(&block) { &[] } else { predecessors.get(&block).map_or(&[], Vec::as_slice) }
        })
    };
    let returning = leading_to(kernel.blocks().filter(|block| block.terminator().op() == Op::Ret).collect());
    let waiting = leading_to(resumes.iter().map(|resume| predecessors[resume][0]).collect());
    kernel.blocks().any(|block| {
        let fates: FxHashSet<_> =
            block.successors().map(|to| (returning.contains(&to), waiting.contains(&to))).collect();
        fates.len() > 1 && varying.contains(&block.terminator().operand(0))
    })
}

/// Each use of `value`: the user, the operand's index, and the block in which the value must be at hand.
pub fn uses<'c>(value: Value<'c>) -> impl Iterator<Item = (Value<'c>, usize, Block<'c>)> {
    value.uses_where(|_, _| true).into_iter().map(|(user, index)| match user.op() {
        Op::Phi => (user, index, user.incoming().nth(index).expect("each value has its block").1),
        _ => (user, index, user.block()),
    })
}

/// The blocks at whose start `value` is live.
fn live_in<'c>(
    value: Value<'c>,
    predecessors: &FxHashMap<Block<'c>, Vec<Block<'c>>>,
) -> FxHashSet<Block<'c>> {
    let home = value.block();
    let used_in = uses(value).map(|(_, _, block)| block).collect();
    let mut live = walk(used_in, |block| if block == home { &[] } else { &predecessors[&block] });
    live.remove(&home);
    live
}

/// The blocks that `next` reaches from `pending`, those included.
fn walk<'a, 'c: 'a>(
    mut pending: Vec<Block<'c>>,
    next: impl Fn(Block<'c>) -> &'a [Block<'c>],
) -> FxHashSet<Block<'c>> {
    let mut seen = FxHashSet::default();
    while let Some(block) = pending.pop() {
        if seen.insert(block) {
            pending.extend(next(block));
        }
    }
    seen
}

/// Whether `value` depends on nothing but its operands, and costs little.
fn is_arithmetic(value: Value<'_>) -> bool {
    match value.op() {
        Op::Call => Hook::of(value).is_some() || value.is_speculatable(),
        // Each `freeze` of poison may give another value.
        Op::Phi | Op::Load | Op::Freeze => false,
        _ => value.is_speculatable(),
    }
}

fn is_recomputable(value: Value<'_>, budget: &mut usize) -> bool {
    if !value.is_instruction() || value.op() == Op::Alloca {
        return true;
    }
    let Some(left) = budget.checked_sub(1) else { return false };
    *budget = left;
    is_arithmetic(value) && value.operands().all(|operand| is_recomputable(operand, budget))
}

/// The instructions that are not known to have one value for the whole group.
fn differing_between_packs<'c>(kernel: Function<'c>, resumes: &[Block<'c>]) -> FxHashSet<Value<'c>> {
    let in_step = Flow::of(kernel).map(|flow| headers_in_step(&flow, resumes)).unwrap_or_default();
    let mut pending: Vec<_> = kernel
        .instructions()
        .filter(|&value| match (value.op(), Hook::of(value)) {
            (_, Some(hook)) => hook.is_varying(),
            (Op::Phi, _) => value.operands().len() > 1 && !in_step.contains(&value.block()),
            (op, _) => !(is_arithmetic(value) || op == Op::Freeze || op.is_integer_division()),
        })
        .collect();
    let mut varying = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if varying.insert(value) {
            pending.extend(value.users());
        }
    }
    varying
}

/// The headers of loops that all packs go round together: each turn meets a barrier, and there is one way
/// in, one way round and one way out.
fn headers_in_step<'c>(flow: &Flow<'c>, resumes: &[Block<'c>]) -> FxHashSet<Block<'c>> {
    let resumes: Vec<_> = resumes.iter().filter_map(|&block| flow.number(block)).collect();
    let in_step = flow.loops.iter().filter(|each| {
        let blocks = &each.blocks;
        flow.predecessors[blocks.start].len() == 2
            && flow.exits(each).count() == 1
            && resumes.iter().any(|resume| blocks.contains(resume) && flow.dominates(*resume, blocks.end - 1))
    });
    in_step.map(|each| flow.blocks[each.blocks.start]).collect()
}
