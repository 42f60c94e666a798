//! Keeps the block of a `break` or a `return` in its loop, if it asks which work-items are active.
//!
//! ```c
//! while (true) {
//!     if (key == sub_group_broadcast_first(key)) {
//!         alike = sub_group_non_uniform_reduce_add(1);
//!         break;
//!     }
//! }
//! ```
//!
//! The sum is meant for the lanes of one trip. But its block never leads back to the header, so to LLVM it is no part of
//! the loop, and would run after it with all the lanes. Only Clang's order of the blocks, which is the source's, still
//! shows where it was written. So every trip is made to end in one latch, which takes the exit that the trip has chosen.

use inkwell::module::Module;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Builder, Flow, Function, ModuleExt, Value};

/// The starts of the names of the builtins whose results depend on who calls them.
const SEE_ACTIVE_LANES: [&str; 5] = [
    "sub_group_elect",
    "sub_group_ballot",
    "sub_group_broadcast_first",
    "sub_group_non_uniform_",
    "sub_group_clustered_reduce_",
];
const SHUFFLE: &str = "_Z17sub_group_shufflejj";
const OWN_LANE: &str = "_Z22get_sub_group_local_idv";

pub fn keep_in_their_loops(module: &Module<'_>) {
    let asking = functions_that_ask(module);
    let asks = |block: &Block<'_>| {
        block.instructions().filter_map(Value::callee).any(|callee| asking.contains(&callee))
    };
    for function in module.definitions().into_iter().filter(|function| asking.contains(function)) {
        let Some(flow) = Flow::of(function) else { continue };
        let mut positions: FxHashMap<_, usize> = function.blocks().zip(0..).collect();
        for header in flow.loops.iter().rev().map(|each| flow.blocks[each.blocks.start]) {
            let Some(SourceLoop { looping, leaving }) = SourceLoop::at(header, &positions) else { continue };
            if leaving.iter().any(asks) {
                end_trips_in_one_latch(&[looping, leaving].concat());
                // For the loops further out, the new blocks lie within this one.
                let position = positions[&header];
                for block in function.blocks() {
                    positions.entry(block).or_insert(position);
                }
            }
        }
    }
}

/// The builtins of [`SEE_ACTIVE_LANES`], and the functions that lead to them.
fn functions_that_ask<'c>(module: &Module<'c>) -> FxHashSet<Function<'c>> {
    let mut pending = module.functions();
    pending.retain(|function| {
        function.is_declaration()
            && SEE_ACTIVE_LANES.iter().any(|start| function.source_name().starts_with(start))
    });
    let mut asking = FxHashSet::default();
    while let Some(function) = pending.pop() {
        if asking.insert(function) {
            let calls = function.as_value().users().into_iter().filter(|user| user.is_instruction());
            pending.extend(calls.map(|call| call.block().function()));
        }
    }
    asking
}

/// A loop as the source has it.
struct SourceLoop<'c> {
    /// The natural loop, header first.
    looping: Vec<Block<'c>>,
    /// The blocks that are written within the loop, but only lead out of it.
    leaving: Vec<Block<'c>>,
}

impl<'c> SourceLoop<'c> {
    /// `None` if a `goto` leads into it from the side.
    fn at(header: Block<'c>, positions: &FxHashMap<Block<'c>, usize>) -> Option<Self> {
        let flow = Flow::of(header.function())?;
        let natural = flow.loop_at(flow.number(header)?)?.blocks.clone();
        let position = |block: usize| positions[&flow.blocks[block]];
        let written = position(natural.start)..=natural.clone().map(position).max()?;
        let leaving: Vec<_> =
            (natural.end..flow.blocks.len()).filter(|&block| written.contains(&position(block))).collect();
        let is_within = |block: &usize| natural.contains(block) || leaving.contains(block);
        leaving.iter().all(|&block| flow.predecessors[block].iter().all(is_within)).then(|| Self {
            looping: flow.blocks[natural.clone()].to_vec(),
            leaving: leaving.iter().map(|&block| flow.blocks[block]).collect(),
        })
    }
}

fn end_trips_in_one_latch(body: &[Block<'_>]) {
    let (header, function) = (body[0], body[0].function());
    let build = Builder::new(function);
    let word = build.int_type(32);
    let choice = build.variable(word);
    let latch = function.append_block();
    let mut targets = vec![header];
    for &block in body {
        if block.successors().next().is_none() {
            block.terminator().split_block();
        }
        let ends_trip = |to: &Block<'_>| !body[1..].contains(to);
        for to in block.successors().filter(ends_trip).collect::<Vec<_>>() {
            let edge = function.append_block();
            build.at_end(edge).store(build.i32(targets.len() as i64), choice);
            build.jump(latch);
            block.redirect(to, edge);
            targets.push(to);
        }
    }
    // A shuffle from the work-item's own lane changes nothing, but no compiler can thread a jump through it.
    let lane = build.at_end(latch).call(function.sibling(OWN_LANE, word.function(&[])), &[]);
    let shuffle = function.sibling(SHUFFLE, word.function(&[word, word]));
    let chosen = build.call(shuffle, &[build.read(choice), lane]);
    let exits: Vec<_> = (0..).zip(targets).filter(|&(_, to)| to != header).collect();
    build.switch(chosen, &exits, header);
    function.repair_ssa();
}
