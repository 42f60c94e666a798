//! The whole-kernel vectoriser: makes a kernel run a pack of work-items, neighbours along x, one to a lane.
//!
//! 1. [`normalise`] leaves only scalars, two-way branches and well-formed loops.
//! 2. [`shape`] finds the values that are the same in every lane, or that step evenly from lane to lane.
//!    Those stay scalar. [`linearise`] keeps the branches that all lanes take together, and lays the
//!    others out in a line, under masks. [`divergence`] runs the two until they agree.
//! 3. [`control`] and [`widen`] emit that plan.
//! 4. [`records`] gathers neighbouring accesses into records, [`predict`] guesses where the lanes'
//!    records lie, and [`memory`] moves them with whole-vector loads and shuffles where the guess holds.
//!    [`interleaved`] spares most of the shuffles for short vectors of bytes and shorts.
//!
//! Barriers pass through untouched, and are dealt with afterwards, as in scalar code.

mod atomics;
mod control;
mod copies;
mod divergence;
mod dot_products;
mod groups;
mod induction;
mod interior;
mod interleaved;
mod lanes;
mod lanewise;
mod linearise;
mod low_bits;
mod masks;
mod memory;
mod narrow;
mod normalise;
mod pack;
mod predict;
mod private;
mod products;
mod records;
mod request;
mod scattered;
mod shape;
mod spill;
mod steady;
mod stream;
mod sub_groups;
mod tickets;
mod transpose;
mod widen;
mod width;

use cruller_abi::Note;

pub use self::masks::split_masks;
use self::memory::MemoryEmitter;
use self::pack::Pack;
pub use self::request::PackRequest;
pub use self::transpose::fence_transposes;
use self::widen::Widener;
use super::machine::Machine;
use super::workarounds::pin_masked_loads;
use crate::ir::{Flow, Function, ModuleExt};
use crate::kernel::{Hook, most_states, waiting_loops};
use crate::passes::{Runner, pass};

/// The masks of a state machine's cases take LLVM quadratic time, and lanes in different states share no work.
const MOST_STATES: usize = 12;

/// What tells an author why a kernel is slow.
#[derive(Clone, Copy)]
pub struct PackReport {
    pub lanes: u32,
    /// Loads for which each lane goes to memory by itself.
    pub gathers: u32,
    pub scatters: u32,
}

/// The report of a kernel that runs one work-item at a time.
impl Default for PackReport {
    fn default() -> Self {
        Self { lanes: 1, gathers: 0, scatters: 0 }
    }
}

/// Rewrites `kernel` to run a pack.
pub fn vectorise<'c>(
    runner: &Runner<'_, 'c>,
    kernel: Function<'c>,
    machine: &Machine,
    request: &PackRequest,
) -> Result<PackReport, String> {
    if !request.is_sub_group && most_states(kernel) > MOST_STATES {
        runner.observer.note(Note::Remark(
            "not vectorised: a pack would visit each state of a large state machine on each turn".into(),
        ));
        return Ok(PackReport::default());
    }
    sub_groups::number_lanes(kernel);
    normalise::normalise(runner, kernel, machine, request.facts)?;
    let current_flow = || Flow::of(kernel).ok_or("the control flow is irreducible");
    let mut flow = current_flow()?;
    // One at a time, work-items run in the order of tier 1, so a wait that ends there ends here too.
    if !request.is_sub_group && pass!(runner, "find_waits", !waiting_loops(&flow).is_empty()) {
        runner.observer.note(Note::Remark("not vectorised: a work-item may wait for another".into()));
        return Ok(PackReport::default());
    }
    let lanes = request.lanes.unwrap_or_else(|| width::choose(&flow, &divergence::analyse(&flow).0, request));
    let separates =
        || groups::meet_at_barriers(&flow) && groups::interleave_local_memory(&runner.module, &flow, lanes);
    if request.spans_groups && !pass!(runner, "separate_groups", separates()) {
        return Ok(PackReport::default());
    }
    let has_barrier = kernel.instructions().any(Hook::is_barrier);
    // Whether the packs of a row are independent of each other, and a row may have `count` of them.
    let has_packs = |count: u64| {
        !has_barrier
            && !request.spans_groups
            && !request.is_sub_group
            && request.row.is_none_or(|row| row >= count * u64::from(lanes))
    };
    if has_packs(interior::FEWEST_PACKS)
        && pass!(runner, "copy_interior", interior::copy_for_the_interior(&runner.module, &flow, machine)?)
    {
        flow = current_flow()?;
    }
    if has_packs(2) && pass!(runner, "batch_tickets", tickets::take_tickets_in_batches(&flow, lanes)) {
        flow = current_flow()?;
    }
    pass!(runner, "share_uniform_arrays", private::share_uniform_arrays(&flow));
    pass!(runner, "interleave_arrays", private::give_each_lane_its_own(kernel, lanes));
    let report = pass!(runner, "widen", widen(runner, &flow, lanes, request)?);
    pass!(runner, "pin_masked_loads", pin_masked_loads(kernel));
    Ok(report)
}

fn widen<'c>(
    runner: &Runner<'_, 'c>,
    flow: &Flow<'c>,
    lanes: u32,
    request: &PackRequest,
) -> Result<PackReport, String> {
    let kernel = flow.blocks[0].function();
    let (shapes, plan) = divergence::analyse(flow);
    let mut pack = Pack::new(kernel, &shapes, lanes, request.isa);
    let streamed = stream::outputs(flow, request.facts.work_items().unwrap_or(0));
    let mut widener =
        Widener::new(MemoryEmitter::new(streamed, request.facts.small_range), request.has_dot_products);
    let variables =
        control::emit(&mut pack, flow, &plan, request.row, |pack, block| widener.block(pack, block))?;
    kernel.remove_unreachable_blocks();
    kernel.repair_ssa();
    for variable in variables {
        variable.promote_short_lived();
    }
    // Every value was given a vector form, and most of those are not needed.
    runner.module.optimise("function(adce,early-cse)", None)?;
    Ok(PackReport { lanes, gathers: widener.memory.gathers, scatters: widener.memory.scatters })
}
