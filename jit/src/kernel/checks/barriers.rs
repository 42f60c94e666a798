//! Finds a barrier that only part of a group reaches, by counting the work-items that arrive.
//!
//! ```text
//! earlier = atomic_add(&arrivals, step);            // Each barrier has a step of its own.
//! if (earlier != count(earlier) * step) stop();     // Some are waiting at another barrier.
//! if (count(earlier) + 1 == group_size) arrivals = 0;
//! barrier();
//! if (arrivals != 0) stop();                        // Some have returned.
//! barrier();                                        // Nobody counts again until all have looked.
//! ```
//!
//! Most kernels plainly reach each barrier with the whole group, and get none of this.

use cruller_abi::checks::Kind;
use cruller_abi::cpu::MAX_GROUP_SIZE;
use inkwell::module::Module;
use rustc_hash::FxHashMap;

use super::divergence::divergent_blocks;
use super::if_then;
use super::stop::{Failure, Stops};
use crate::ir::{Builder, Function, IntTest, Value};
use crate::kernel::{Hook, LOCAL_MEM_FENCE, add_local_integer, linear_id_and_size};

/// The low bits of `arrivals`, which count work-items.
const COUNT_BITS: u32 = MAX_GROUP_SIZE.ilog2() + 1;

pub struct Barrier<'c> {
    call: Value<'c>,
    /// Whether some work-items may come here without the others.
    is_suspect: bool,
}

/// The barriers to count at. If one is suspect that is all of them, as those who miss it may wait at any other.
pub fn find(function: Function<'_>) -> Vec<Barrier<'_>> {
    let calls: Vec<_> = function.instructions().filter(|&each| Hook::is_barrier(each)).collect();
    let divergent = if calls.is_empty() { Default::default() } else { divergent_blocks(function) };
    let barriers: Vec<_> = calls
        .into_iter()
        .map(|call| Barrier { call, is_suspect: divergent.contains(&call.block()) })
        .collect();
    if barriers.iter().any(|barrier| barrier.is_suspect) { barriers } else { Vec::new() }
}

pub fn count_arrivals<'c>(
    module: &Module<'c>,
    barriers: &[Barrier<'c>],
    locations: &FxHashMap<Value<'c>, Value<'c>>,
    stops: &Stops<'c>,
) {
    let Some(first) = barriers.first() else { return };
    let build = Builder::new(first.call.block().function());
    let [arrivals, last_suspect] = [32, 64].map(|bits| add_local_integer(module, build.function(), bits));
    for (index, &Barrier { call, is_suspect }) in barriers.iter().enumerate().rev() {
        let location = locations[&call];
        if is_suspect {
            build.before(call).store(location, last_suspect);
        }
        let failure = |build: &Builder<'c>| {
            Failure::new(Kind::Barrier, if is_suspect { location } else { build.read(last_suspect) })
        };
        let step = build.i32(1 + ((index as i64) << COUNT_BITS));
        let earlier = build.before(call).atomic_add(arrivals, step);
        let count = build.and(earlier, build.i32((1 << COUNT_BITS) - 1));
        stops.unless(call, build.compare(IntTest::EQ, earlier, build.mul(count, step)), failure);

        let [_, group_size] = linear_id_and_size(build.before(call), None);
        let is_last = build.compare(IntTest::EQ, build.add(count, build.i32(1)), group_size);
        if_then(call, is_last, |build| _ = build.store(build.i32(0), arrivals));
        Hook::Barrier.call_with(build.before(call), &[build.i32(LOCAL_MEM_FENCE)]);
        stops.unless(call, build.compare(IntTest::EQ, build.read(arrivals), build.i32(0)), failure);
    }
}
