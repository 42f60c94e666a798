//! Gives each lane its own copy of the private arrays that could not become registers.
//!
//! Where all accesses are in plain sight the copies are interleaved, so that lanes that use one index
//! touch one vector. Otherwise they lie end to end, which is right for any use of the pointer.

use crate::ir::{Builder, Function, Op, Value};
use crate::kernel::Hook;

/// Marks an alloca that serves a whole pack.
pub const FOR_THE_PACK: &str = "cruller.pack";

pub fn give_each_lane_its_own(kernel: Function<'_>, lanes: u32) {
    let (build, layout) = (Builder::new(kernel), kernel.layout());
    for array in
        kernel.instructions().filter(|instruction| instruction.op() == Op::Alloca).collect::<Vec<_>>()
    {
        let accesses = accesses_of(array).filter(|accesses| {
            accesses.iter().all(|access| {
                access.accessed_type().is_scalar() && layout.size(access.accessed_type()) <= access.align()
            })
        });
        let sizes: Vec<_> =
            accesses.iter().flatten().map(|access| layout.size(access.accessed_type())).collect();
        let granule = sizes.iter().copied().max().unwrap_or(array.align());
        let size = layout.size(array.held_type()).next_multiple_of(granule);
        let storage = build.variable(build.int_type(8).array(size * u64::from(lanes)));
        storage.set_align(array.align().max(64)).mark(FOR_THE_PACK);
        let lane = Hook::Lane.call(build.after(array));

        let Some(accesses) = accesses else {
            array.replace_with(build.offset(storage, build.scale(lane, size as i64)));
            continue;
        };
        let own = build.offset(storage, build.scale(lane, granule as i64));
        for (access, size) in accesses.into_iter().zip(sizes) {
            build.before(access);
            let interleaved = if size == granule {
                build.offset(own, offset_within(&build, array, access.pointer(), lanes.into()))
            } else {
                let offset = offset_within(&build, array, access.pointer(), 1);
                let start = build.and(offset, build.i64(-(granule as i64)));
                build.offset(own, build.add(build.scale(start, lanes.into()), build.sub(offset, start)))
            };
            access.set_operand(usize::from(access.op() == Op::Store), interleaved);
            access.set_align(size);
        }
        array.replace_with(storage);
    }
}

/// The loads and stores through `pointer`, if it is used for nothing else.
fn accesses_of(pointer: Value<'_>) -> Option<Vec<Value<'_>>> {
    let mut accesses = Vec::new();
    for user in pointer.users() {
        match user.op() {
            Op::Gep => accesses.extend(accesses_of(user)?),
            Op::Load => accesses.push(user),
            Op::Store if user.operand(0) != pointer => accesses.push(user),
            _ => return None,
        }
    }
    Some(accesses)
}

/// The bytes from `array` to `pointer`, times `factor`.
fn offset_within<'c>(build: &Builder<'c>, array: Value<'c>, pointer: Value<'c>, factor: i64) -> Value<'c> {
    if pointer == array {
        return build.i64(0);
    }
    let (constant, scaled) = build.function().layout().gep_offsets(pointer);
    let terms =
        scaled.into_iter().map(|(index, scale)| build.scale(build.resize(index, 64, true), scale * factor));
    let sum =
        terms.fold(offset_within(build, array, pointer.operand(0), factor), |sum, term| build.add(sum, term));
    build.add(sum, build.i64(constant.wrapping_mul(factor)))
}
