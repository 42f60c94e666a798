//! Spares the clearing of memory that no kernel could see: what is never read, and what loops fill first.
//!
//! LLVM sees that a store is overwritten only by other stores in a straight line. Here the loops' turns are walked
//! through, which takes constant trip counts and indices that follow from the counters.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use crate::ir::{Address, Block, DataLayout, Flow, Function, Op, Type, Value};

/// In bytes. Clearing is cheapest in multiples of this.
const WIDEST_STORE: u64 = 16;
/// The most turns that are followed, of all the loops round one store together.
const MOST_TURNS: usize = 1 << 14;

/// The loops must have been rotated.
pub fn drop_needless_clearing(kernel: Function<'_>) {
    let is_clearing =
        |call: &Value<'_>| call.intrinsic() == Some("memset") && call.operand(0).op() == Op::Alloca;
    let clearings: Vec<_> = kernel.entry().instructions().filter(is_clearing).collect();
    if clearings.is_empty() {
        return;
    }
    let Some(flow) = Flow::of(kernel) else { return };
    let loops = CountedLoops { trips: flow.trip_counts(), flow };
    let arrays: Vec<_> = clearings.iter().map(|clearing| clearing.operand(0)).collect();
    for (clearing, readable) in clearings.into_iter().zip(readable_bytes(kernel, &arrays)) {
        let length = clearing.operand(2);
        if length.as_int().is_some_and(|length| length > readable as i64) {
            clearing.set_operand(2, length.ty().int(readable as i64));
        }
        if loops.fill_before_any_read(clearing) == Some(true) {
            clearing.erase();
        }
    }
}

/// For each private array or local variable, how far from its start the kernel may read. Kernels often declare room for
/// the most that they could ever need.
pub fn readable_bytes<'c>(kernel: Function<'c>, arrays: &[Value<'c>]) -> Vec<u64> {
    let layout = kernel.layout();
    // An offset that is part of a constant would hide the loads through it.
    arrays
        .iter()
        .filter(|array| array.is_global_variable())
        .for_each(|variable| variable.expand_constant_users());
    let loads: Vec<_> = arrays.iter().map(|&array| loads_from(array)).collect();
    let terms = loads.iter().flatten().flatten().flat_map(|load| &load.address.terms);
    let indices: Vec<_> = terms.map(|term| term.value).filter(|value| value.ty().bits() <= 64).collect();
    let ranges = FxHashMap::from_iter(indices.iter().copied().zip(kernel.signed_ranges(&indices)));

    let mut readable = Vec::new();
    for (array, loads) in arrays.iter().zip(loads) {
        let size = layout.size(array.held_type());
        let end = loads.and_then(|loads| furthest_end(&loads, layout, &ranges));
        readable.push(end.map_or(size, |end| size.min((end as u64).next_multiple_of(WIDEST_STORE))));
    }
    readable
}

struct ArrayLoad<'c> {
    ty: Type<'c>,
    address: Address<'c>,
    offset: i64,
}

/// `None` if the array's address may escape, so that other code may read it too.
fn loads_from(array: Value<'_>) -> Option<Vec<ArrayLoad<'_>>> {
    let mut users = array.final_users();
    users.retain(|user| user.intrinsic() != Some("memset"));
    if !users.iter().all(|user| user.keeps_address_private(array)) {
        return None;
    }
    let loads = users.into_iter().filter(|user| user.op() == Op::Load).map(|load| {
        let (address, offset) = Address::of(load.pointer(), |_| None, &|_| false);
        ArrayLoad { ty: load.ty(), address, offset }
    });
    Some(loads.collect())
}

/// The offset just past the last byte that any of the loads can read, given the `ranges` of their indices.
fn furthest_end<'c>(
    loads: &[ArrayLoad<'c>],
    layout: DataLayout<'c>,
    ranges: &FxHashMap<Value<'c>, [i64; 2]>,
) -> Option<i64> {
    let mut furthest: i64 = 1;
    for load in loads {
        let mut end = load.offset.checked_add(layout.size(load.ty) as i64)?;
        for term in &load.address.terms {
            let [low, high] = ranges.get(&term.value).copied().filter(|&[low, _]| term.signed || low >= 0)?;
            end = end.checked_add(low.checked_mul(term.scale)?.max(high.checked_mul(term.scale)?))?;
        }
        furthest = furthest.max(end);
    }
    Some(furthest)
}

struct CountedLoops<'c> {
    flow: Flow<'c>,
    trips: Vec<Option<u32>>,
}

impl<'c> CountedLoops<'c> {
    fn fill_before_any_read(&self, clearing: Value<'c>) -> Option<bool> {
        let layout = clearing.block().function().layout();
        let size = clearing.operand(2).as_int()? as usize;
        let mut uses = clearing.operand(0).final_users();
        uses.retain(|&user| user != clearing);
        let (loads, stores): (Vec<_>, Vec<_>) = uses.into_iter().partition(|user| user.op() == Op::Load);
        // Anything else may read the array, or keep its address.
        if !stores.iter().all(|store| store.keeps_address_private(clearing.operand(0))) {
            return None;
        }
        let readers: Vec<_> =
            loads.iter().map(|load| self.flow.number(load.block())).collect::<Option<_>>()?;
        let mut filled = FixedBitSet::with_capacity(size);
        for store in stores {
            let ty = store.accessed_type();
            let bytes = layout.size(ty.scalar()) as usize * ty.lanes().unwrap_or(1) as usize;
            let starts = self.offsets_written(store, &readers).unwrap_or_default();
            for start in starts.into_iter().filter_map(|start| usize::try_from(start).ok()) {
                filled.insert_range(start.min(size)..(start + bytes).min(size));
            }
        }
        Some(filled.is_full())
    }

    /// Where `store` has certainly written by the time that any of the blocks in `readers` runs.
    fn offsets_written(&self, store: Value<'c>, readers: &[usize]) -> Option<Vec<i64>> {
        let (Address { mut terms, .. }, constant) = Address::of(store.pointer(), |_| None, &|_| true);
        let (flow, mut offsets) = (&self.flow, vec![constant]);
        let mut block = flow.number(store.block())?;
        let mut around = flow.loop_of[block];
        while let Some(index) =
            around.filter(|&at| !readers.iter().any(|each| flow.loops[at].blocks.contains(each)))
        {
            let each = &flow.loops[index];
            let trips = self.trips[index]? as usize;
            let header = each.blocks.start;
            let latch = each.blocks.end - 1;
            let is_in_every_turn = flow.latches(header).eq([latch])
                && flow.exits(each).eq([latch])
                && flow.dominates(block, latch);
            if !is_in_every_turn || offsets.len() * trips > MOST_TURNS {
                return None;
            }
            let mut moves = vec![0i64; trips];
            let is_counter = |value: Value<'c>| value.op() == Op::Phi && value.block() == flow.blocks[header];
            for term in terms.extract_if(.., |term| is_counter(term.value)) {
                let (first, step) = counter(term.value, flow.blocks[latch], trips)?;
                let scale = i64::from(i32::try_from(term.scale).ok()?);
                for (turn, distance) in moves.iter_mut().enumerate() {
                    *distance += (first + turn as i64 * step) * scale;
                }
            }
            offsets = offsets.iter().flat_map(|offset| moves.iter().map(move |by| offset + by)).collect();
            block = header;
            around = each.parent;
        }
        let comes_first = readers.iter().all(|&reader| reader != block && flow.dominates(block, reader));
        (terms.is_empty() && comes_first).then_some(offsets)
    }
}

/// The first value and the step of a phi that counts, if it stays small and is never negative.
fn counter<'c>(phi: Value<'c>, latch: Block<'c>, trips: usize) -> Option<(i64, i64)> {
    let mut firsts = phi.incoming().filter(|&(_, from)| from != latch);
    let first = firsts.next()?.0.as_int()?;
    let next = phi.incoming_from(latch);
    let counts = firsts.next().is_none() && next.op() == Op::Add && next.operand(0) == phi;
    if !counts {
        return None;
    }
    let step = next.operand(1).as_int()?;
    let last = step.checked_mul(trips as i64 - 1)?.checked_add(first)?;
    let small = 0..1 << (phi.ty().bits() - 1).min(24);
    (small.contains(&first) && small.contains(&last)).then_some((first, step))
}
