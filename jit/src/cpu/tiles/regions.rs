//! Copies each region of the kernel into its own loop over packs.
//!
//! A value that crosses a barrier first becomes a variable. Each region fills the variables on its way
//! in and saves them on its way out, and promoting the variables then restores SSA form.
//!
//! Code that several barriers lead to is copied for each of them, so a row of barriers that may each be
//! skipped takes quadratic space. Where the copies would be too large, all regions share one loop and one copy
//! of the kernel, and each pack jumps to where its region starts.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::TileShape;
use super::crossing::{Carry, Crossings};
use super::entry::Frame;
use super::homes::{Carried, Home, carry, place_arrays};
use super::ids::{LaunchValues, PackIds, Tile};
use crate::ir::{Block, Builder, Function, IntTest, Op, Value};
use crate::kernel::{Hook, hook_calls};

/// The copies may have this many instructions, and [`MOST_GROWTH`] for each of the kernel's own.
const FREELY_COPIED: usize = 4000;
const MOST_GROWTH: usize = 4;
/// The number of the region that follows a return. Region 0 starts the kernel, and follows nothing.
const END: i64 = 0;

struct Regions<'a, 'c> {
    build: &'a Builder<'c>,
    launch: &'a LaunchValues<'c>,
    /// The first block of each region.
    starts: Vec<Block<'c>>,
    live: FxHashMap<Block<'c>, Vec<usize>>,
    carried: Vec<Carried<'c>>,
    /// What stands for the kernel's parameters and memory in every region.
    everywhere: FxHashMap<Value<'c>, Value<'c>>,
    /// The kernel's allocas that each pack has its own of, with their offsets.
    pack_arrays: Vec<(Value<'c>, u64)>,
    /// Where a pack notes that it has returned, if some may before others.
    left_flag: Option<u64>,
    pack_base: Value<'c>,
    pack_stride: u64,
    next_region: Value<'c>,
    /// The kernel, if a debugger is to see its variables.
    stepped: Option<Function<'c>>,
}

/// A loop over packs.
struct PackLoop<'c> {
    /// The regions that it runs.
    regions: Range<usize>,
    /// Each after one of its predecessors, apart from the regions' starts.
    blocks: Vec<Block<'c>>,
}

pub fn emit<'c>(kernel: Function<'c>, frame: &mut Frame<'c>, shape: &TileShape<'_, 'c>) {
    let resumes = split_at_barriers(kernel);
    let Crossings { mut values, live, packs_may_leave } = Crossings::find(kernel, &resumes);
    let starts: Vec<_> = [kernel.entry()].into_iter().chain(resumes.iter().copied()).collect();
    let loops = pack_loops(kernel, &starts, shape.is_stepped);
    if loops.len() < starts.len() {
        // Each value that the group shares would need a phi with an edge from every barrier.
        values
            .iter_mut()
            .filter(|(_, carry)| *carry == Carry::Shared)
            .for_each(|(_, carry)| *carry = Carry::PerPack);
    }
    let build = Builder::new(frame.body);
    build.at_end(frame.body.append_block());
    let launch = LaunchValues::load(&build, frame, shape);

    let mut everywhere: FxHashMap<_, _> = frame.inputs.iter().copied().collect();
    let pack_arrays = place_arrays(&build, kernel, frame, !resumes.is_empty(), &mut everywhere);
    let carried = carry(&build, kernel, frame, &values);
    everywhere.extend(carried.iter().map(|each| (each.variable, build.variable(each.value.ty()))));
    let regions = Regions {
        build: &build,
        launch: &launch,
        starts,
        live,
        carried,
        everywhere,
        pack_arrays,
        left_flag: packs_may_leave.then(|| frame.per_pack.arena.place(1, 1)),
        pack_base: frame.per_pack.base,
        pack_stride: frame.per_pack.arena.stride(),
        next_region: build.variable(build.int_type(32)),
        stepped: shape.is_stepped.then_some(kernel),
    };
    launch.for_each_tile(&build, frame.first_tile, frame.end_tile, |tile| {
        // What an earlier group left would show wherever the kernel copies more than it has written.
        frame.local_memory.iter().for_each(|&(memory, bytes)| build.clear(memory, bytes, 1));
        regions.emit_tile(&loops, tile);
    });
    build.ret();
    frame.body.promote_variables();
}

/// Replaces each barrier with the start of a new block, and gives those blocks.
fn split_at_barriers<'c>(kernel: Function<'c>) -> Vec<Block<'c>> {
    let barriers = hook_calls(kernel).into_iter().filter(|&(hook, _)| hook == Hook::Barrier);
    let split = |(_, call): (_, Value<'c>)| {
        let resume = call.split_block();
        call.erase();
        resume
    };
    // Last first, as a split moves all that follows it.
    let mut resumes: Vec<_> = barriers.rev().map(split).collect();
    resumes.reverse();
    resumes
}

/// One for each region, or one for them all.
fn pack_loops<'c>(kernel: Function<'c>, starts: &[Block<'c>], is_stepped: bool) -> Vec<PackLoop<'c>> {
    let pack_loop = |regions: Range<usize>| {
        let mut blocks = starts[regions.clone()].to_vec();
        let mut done = 0;
        // A region ends where another starts.
        let mut seen = FxHashSet::from_iter(starts.iter().copied());
        while let Some(&block) = blocks.get(done) {
            blocks.extend(block.successors().filter(|&to| seen.insert(to)));
            done += 1;
        }
        PackLoop { regions, blocks }
    };
    // A debugger would break in only one copy of a line.
    let mut budget = (!is_stepped).then(|| FREELY_COPIED + MOST_GROWTH * kernel.instructions().count());
    let separate = (0..starts.len()).map(|region| {
        let own = pack_loop(region..region + 1);
        budget = budget?.checked_sub(own.blocks.iter().flat_map(|block| block.instructions()).count());
        budget.and(Some(own))
    });
    separate.collect::<Option<_>>().unwrap_or_else(|| vec![pack_loop(0..starts.len())])
}

impl<'c> Regions<'_, 'c> {
    fn emit_tile(&self, loops: &[PackLoop<'c>], tile: &Tile<'c>) {
        let build = self.build;
        let head_for = |each: &PackLoop<'c>| vec![build.new_block(); each.regions.len()];
        let heads: Vec<_> = loops.iter().flat_map(head_for).collect();
        let end = build.new_block();
        build.store(build.i32(0), self.next_region);
        build.jump(heads[0]);
        for own @ PackLoop { regions, blocks } in loops {
            let region = build.at_end(heads[regions.start]).read(self.next_region);
            build.store(build.i32(END), self.next_region);
            let mut exits = Vec::new();
            let size = blocks.iter().flat_map(|block| block.instructions()).count();
            self.launch
                .for_each_pack(build, tile, size, |pack| exits = self.emit_pack(own, region, tile, pack));

            let within = FxHashSet::from_iter(blocks.iter().copied());
            let mut cases = Vec::new();
            let here = build.block();
            for &region in &exits {
                cases.push((region as i64, build.at_end(build.new_block()).block()));
                for each in self.changed(&within, self.starts[region]) {
                    if let Home::Shared { current, next } = each.home {
                        build.store(build.read(next), current);
                    }
                }
                build.jump(heads[region]);
            }
            let returns = blocks.iter().any(|block| block.terminator().op() == Op::Ret);
            build.at_end(here);
            match cases[..] {
                [(_, only)] if !returns && self.left_flag.is_none() => {
                    build.jump(only);
                }
                [] => {
                    build.jump(end);
                }
                _ => build.switch(build.read(self.next_region), &cases, end),
            }
        }
        build.at_end(end);
    }

    /// The values live at `resume` that these blocks may have given a new value.
    fn changed(
        &self,
        blocks: &FxHashSet<Block<'c>>,
        resume: Block<'c>,
    ) -> impl Iterator<Item = &Carried<'c>> {
        self.live[&resume]
            .iter()
            .map(|&index| &self.carried[index])
            .filter(|each| blocks.contains(&each.value.block()))
    }

    /// Runs `region`, one of the loop's, for one pack. Gives the regions that may follow.
    fn emit_pack(
        &self,
        own: &PackLoop<'c>,
        region: Value<'c>,
        tile: &Tile<'c>,
        pack: &PackIds<'c>,
    ) -> Vec<usize> {
        let (build, blocks) = (self.build, &own.blocks);
        let within = FxHashSet::from_iter(blocks.iter().copied());
        let state = build.offset(self.pack_base, build.scale(pack.index, self.pack_stride as i64));
        let at = |offset: u64| build.offset_by(state, offset as i64);
        let mut copies = Copies {
            regions: self,
            tile,
            pack,
            values: self.pack_arrays.iter().map(|&(array, offset)| (array, at(offset))).collect(),
        };
        let mut order = blocks.clone();
        if let Some(kernel) = self.stepped {
            build.redeclare_variables(kernel, &|address| copies.get(address));
            // A debugger breaks at a line's lowest address, which must be where the line starts.
            order = kernel.blocks().collect();
        }
        let targets: FxHashMap<_, _> = order.into_iter().map(|block| (block, build.new_block())).collect();
        let done = build.new_block();

        let ways_in: Vec<_> = own.regions.clone().map(|number| (number as i64, build.new_block())).collect();
        match &ways_in[..] {
            [(_, only)] => {
                build.jump(*only);
            }
            all => build.switch(region, &all[1..], all[0].1),
        }
        for (&start, &(_, way_in)) in self.starts[own.regions.clone()].iter().zip(&ways_in) {
            build.at_end(way_in);
            self.restore(start, &mut copies, state, done);
            build.jump(targets[&start]);
            if self.stepped.is_some() {
                // The inliner joins the two, in the place of the first.
                build.block().move_before(targets[&start]);
            }
        }

        let mut exits = Vec::new();
        for block in blocks {
            build.at_end(targets[block]);
            let terminator = block.terminator();
            block
                .instructions()
                .take_while(|&instruction| instruction != terminator)
                .for_each(|instruction| copies.copy(instruction));
            if let Some(resume) = block.successors().find(|to| self.live.contains_key(to)) {
                for each in self.changed(&within, resume) {
                    let value = build.read(self.everywhere[&each.variable]);
                    match each.home {
                        Home::Recomputed(_) => {}
                        Home::Shared { next, .. } => {
                            build.store(value, next);
                        }
                        Home::PerPack { offset, align } => {
                            build.store(value, at(offset)).set_align(align);
                        }
                    }
                }
                let region = self
                    .starts
                    .iter()
                    .position(|&start| start == resume)
                    .expect("each resume starts a region");
                build.store(build.i32(region as i64), self.next_region);
                build.jump(done);
                exits.push(region);
            } else if matches!(terminator.op(), Op::Ret | Op::Unreachable) {
                if let Some(flag) = self.left_flag {
                    build.store(build.int_type(8).int(1), at(flag));
                }
                build.jump(done);
            } else {
                let copy = build.copy(terminator, |operand| copies.get(operand));
                block
                    .successors()
                    .enumerate()
                    .for_each(|(index, to)| copy.set_successor(index, targets[&to]));
            }
        }
        for phi in blocks.iter().flat_map(|block| block.phis()) {
            for (value, from) in phi.incoming().filter(|(_, from)| targets.contains_key(from)) {
                copies.get(phi).add_incoming(copies.get(value), targets[&from]);
            }
        }
        build.at_end(done);
        exits
    }

    /// Fills the variables for the region at `start` from the pack's `state`, or goes to `done` if the pack has left.
    fn restore(&self, start: Block<'c>, copies: &mut Copies<'_, 'c>, state: Value<'c>, done: Block<'c>) {
        let build = self.build;
        let at = |offset: u64| build.offset_by(state, offset as i64);
        match (self.left_flag, self.live.contains_key(&start)) {
            (Some(flag), true) => {
                let has_left = build.load(build.int_type(8), at(flag));
                let stays = build.new_block();
                build.branch(build.compare(IntTest::EQ, has_left, has_left.ty().zero()), stays, done);
                build.at_end(stays);
            }
            (Some(flag), false) => {
                build.store(build.int_type(8).zero(), at(flag));
            }
            (None, _) => {}
        }
        for each in self.live.get(&start).into_iter().flatten().map(|&index| &self.carried[index]) {
            let value = match &each.home {
                Home::Recomputed(steps) => copies.recompute(steps),
                Home::Shared { current, .. } => build.read(*current),
                Home::PerPack { offset, align } => build.load(each.value.ty(), at(*offset)).set_align(*align),
            };
            build.store(value, self.everywhere[&each.variable]);
        }
    }
}

/// One region's copies of the kernel's values.
struct Copies<'a, 'c> {
    regions: &'a Regions<'a, 'c>,
    tile: &'a Tile<'c>,
    pack: &'a PackIds<'c>,
    values: FxHashMap<Value<'c>, Value<'c>>,
}

impl<'c> Copies<'_, 'c> {
    fn get(&self, value: Value<'c>) -> Value<'c> {
        self.values.get(&value).or_else(|| self.regions.everywhere.get(&value)).copied().unwrap_or(value)
    }

    fn copy(&mut self, instruction: Value<'c>) {
        let copy = match instruction.op() {
            Op::Alloca => return,
            // Only an alloca may have these, and ours may have moved to scratch memory.
            Op::Call if instruction.intrinsic().is_some_and(|name| name.starts_with("lifetime.")) => return,
            Op::Phi => self.regions.build.phi(instruction.ty(), &[]),
            _ => self.build_like(instruction, &instruction.operands().collect::<Vec<_>>()),
        };
        self.values.insert(instruction, copy);
    }

    fn recompute(&mut self, steps: &[(Value<'c>, Vec<Value<'c>>)]) -> Value<'c> {
        let built = steps.iter().map(|(instruction, operands)| {
            let copy = self.build_like(*instruction, operands);
            self.values.insert(*instruction, copy);
            copy
        });
        built.reduce(|_, last| last).expect("a recipe ends with its value")
    }

    fn build_like(&self, instruction: Value<'c>, operands: &[Value<'c>]) -> Value<'c> {
        let build = self.regions.build;
        let mut operands = operands.iter().map(|&operand| self.get(operand));
        match Hook::of(instruction) {
            Some(hook) => {
                let arguments: Vec<_> = operands.take(instruction.arguments().len()).collect();
                self.regions.launch.answer(build, hook, &arguments, self.tile, self.pack)
            }
            None => build.copy(instruction, |_| operands.next().expect("there is one for each operand")),
        }
    }
}
