//! Lets the work-items of a Gen thread, or of a warp before Volta, take turns, so that one may wait for another.
//!
//! Such lanes leave a loop together. A work-item that has won a lock would wait at the end of the loop for
//! those that spin on it, and never get to release it. ElTantawy and Aamodt ("MIMD Synchronization on SIMT
//! Architectures", 2016) move the place where the lanes meet to behind the release. We do not look for the release:
//! the whole kernel becomes the body of one loop, and each trip runs every work-item until its next pause.
//!
//! ```text
//! loop {
//!     do {
//!         go to where the work-item last paused, and run it
//!         until it would repeat a waiting loop, meets a barrier, or returns
//!     } while it would repeat a loop;
//!     if it has returned, break;
//!     barrier();
//! }
//! ```
//!
//! The optimiser would undo this, so it comes last.

use inkwell::module::Module;

use super::{Hook, crosses_lanes, waiting_loops};
use crate::ir::{Block, Builder, Flow, Function, IntTest, ModuleExt, Op, Value};

#[derive(Clone, Copy)]
enum Pause {
    Repeat,
    Barrier,
    Return,
}

/// An edge that comes to lead through the end of the turn.
struct Detour<'c> {
    branch: Value<'c>,
    to: Block<'c>,
    pause: Pause,
}

/// Asks whether a condition holds in any lane. A back end that may merge the two loops needs it: lanes that are done
/// with a round would otherwise run ahead into the barrier, and count there for those that are not.
pub type Vote = for<'c> fn(&Builder<'c>, Value<'c>) -> Value<'c>;

pub fn take_turns<'c>(module: &Module<'c>, kernel: Function<'c>, vote: Option<Vote>) -> Result<(), String> {
    let flow_of = || Flow::of(kernel).ok_or("the control flow is irreducible");
    let flow = flow_of()?;
    let header_of = |index: usize| flow.blocks[flow.loops[index].blocks.start];
    let waiting: Vec<_> = waiting_loops(&flow).into_iter().map(header_of).collect();
    // A sub-group whose functions need its lanes together cannot part.
    if waiting.is_empty() || crosses_lanes(module) {
        return Ok(());
    }
    let mut detours = cut_at_barriers(kernel);
    let has_barriers = !detours.is_empty();
    // The entry block stays outside the turns, and must end in a plain jump.
    let enter = kernel.entry().terminator();
    let is_plain = enter.condition().is_none() && detours.iter().all(|detour| detour.branch != enter);
    let start = kernel.entry().successors().find(|_| is_plain).unwrap_or_else(|| enter.split_block());
    // No block will dominate another as it did, so every value waits in a variable meanwhile.
    module.optimise("function(reg2mem)", None)?;

    // A jump into a loop would give it a second way in. So each loop round a pause is opened up too.
    let flow = flow_of()?;
    let pauses = waiting.into_iter().chain(detours.iter().map(|detour| detour.to));
    let pauses: Vec<_> = pauses.filter_map(|block| flow.number(block)).collect();
    for opened in flow.loops.iter().filter(|each| pauses.iter().any(|block| each.blocks.contains(block))) {
        let to = flow.blocks[opened.blocks.start];
        let branches = flow.latches(opened.blocks.start).map(|latch| flow.blocks[latch].terminator());
        detours.extend(branches.map(|branch| Detour { branch, to, pause: Pause::Repeat }));
    }
    wrap_in_turns(kernel, start, &detours, has_barriers, vote.filter(|_| has_barriers));
    module.definitions().into_iter().for_each(Function::promote_variables);
    Ok(())
}

/// Leaves an edge in place of each barrier.
fn cut_at_barriers(kernel: Function<'_>) -> Vec<Detour<'_>> {
    let barriers: Vec<_> =
        kernel.instructions().filter(|&call| Hook::of(call) == Some(Hook::Barrier)).collect();
    let detours = barriers.into_iter().map(|barrier| {
        let (before, to) = (barrier.block(), barrier.split_block());
        barrier.erase();
        Detour { branch: before.terminator(), to, pause: Pause::Barrier }
    });
    detours.collect()
}

fn wrap_in_turns<'c>(
    kernel: Function<'c>,
    start: Block<'c>,
    detours: &[Detour<'c>],
    has_barriers: bool,
    vote: Option<Vote>,
) {
    let build = Builder::new(kernel);
    let terminators = kernel.blocks().map(Block::terminator);
    let returns: Vec<_> = terminators.filter(|end| matches!(end.op(), Op::Ret | Op::Unreachable)).collect();
    let [place, pause] = [(); 2].map(|()| build.variable(build.int_type(32)));
    let [round, turn, end_of_turn, end_of_round] = [(); 4].map(|()| kernel.append_block());
    let is = |variable, value: i64| build.compare(IntTest::EQ, build.read(variable), build.i32(value));
    let end_turn = |why: Pause| {
        build.store(build.i32(why as i64), pause);
        build.jump(end_of_turn);
    };

    let mut places = vec![start];
    for detour in detours {
        if !places.contains(&detour.to) {
            places.push(detour.to);
        }
        let number = places.iter().take_while(|&&known| known != detour.to).count();
        let edge = kernel.append_block();
        build.at_end(edge).store(build.i32(number as i64), place);
        end_turn(detour.pause);
        detour.branch.block().redirect(detour.to, edge);
    }
    for end in returns {
        build.before(end);
        end_turn(Pause::Return);
        end.erase();
    }

    let enter = kernel.entry().terminator();
    build.before(enter).store(build.i32(0), place);
    enter.set_successor(0, round);
    build.at_end(round).store(build.i32(Pause::Repeat as i64), pause);
    build.jump(turn);
    build.at_end(turn);
    if vote.is_some() {
        let resume = kernel.append_block();
        build.branch(is(pause, Pause::Repeat as i64), resume, end_of_turn);
        build.at_end(resume);
    }
    for (number, &resumed) in (0..).zip(&places).skip(1) {
        let otherwise = kernel.append_block();
        build.branch(is(place, number), resumed, otherwise);
        build.at_end(otherwise);
    }
    build.jump(start);

    build.at_end(end_of_turn);
    let repeats = is(pause, Pause::Repeat as i64);
    build.branch(vote.map_or(repeats, |in_any_lane| in_any_lane(&build, repeats)), turn, end_of_round);
    build.at_end(end_of_round);
    if has_barriers {
        let [barrier, end] = [(); 2].map(|()| kernel.append_block());
        build.branch(is(pause, Pause::Barrier as i64), barrier, end);
        // It stands for all the barriers, so it fences every kind of memory.
        Hook::Barrier.call_with(build.at_end(barrier), &[build.i32(-1)]);
        build.jump(round);
        build.at_end(end);
    }
    build.ret();
}
