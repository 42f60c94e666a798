//! Interleaves the copies that the lanes have of one array, so that lanes that use one index touch one vector.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::private::filled_bytes;
use crate::ir::{Builder, DataLayout, Op, Value};

/// All that is done with an array.
pub struct Uses<'c> {
    /// Loads and stores.
    pub accesses: Vec<Value<'c>>,
    /// Each `memset`, with the bytes that it sets.
    fills: Vec<(Value<'c>, Range<i64>)>,
}

impl<'c> Uses<'c> {
    /// `None` if the array's address is used for anything else, or a pointer may be into another array too.
    pub fn of(array: Value<'c>) -> Option<Self> {
        let mut pointers = FxHashSet::from_iter([array]);
        let mut pending = vec![array];
        let mut accesses = Vec::new();
        let mut others = Vec::new();
        let mut choices = Vec::new();
        while let Some(pointer) = pending.pop() {
            for user in pointer.users() {
                match user.op() {
                    Op::Gep | Op::Phi | Op::Select | Op::Freeze if pointers.insert(user) => {
                        pending.push(user);
                        choices.extend(user.operands().filter(|operand| operand.ty().is_pointer()));
                    }
                    Op::Gep | Op::Phi | Op::Select | Op::Freeze | Op::ICmp => {}
                    _ if user.keeps_address_private(array) => accesses.push(user),
                    _ => others.push(user),
                }
            }
        }
        if !choices.iter().all(|choice| pointers.contains(choice) || choice.is_undefined()) {
            return None;
        }
        let fills =
            others.into_iter().map(|call| Some((call, filled_bytes(call)?))).collect::<Option<_>>()?;
        Some(Self { accesses, fills })
    }

    /// The bytes that stay together for each lane.
    pub fn granule(&self, layout: DataLayout<'c>) -> u64 {
        self.accesses.iter().map(|access| layout.size(access.accessed_type())).max().unwrap_or(1)
    }

    /// No access may cross from one granule to the next, and no fill may end within one.
    pub fn can_interleave(&self, layout: DataLayout<'c>) -> bool {
        let granule = self.granule(layout) as i64;
        let is_aligned = |access: &Value<'c>| {
            access.accessed_type().is_scalar() && layout.size(access.accessed_type()) <= access.align()
        };
        self.accesses.iter().all(is_aligned)
            && self.fills.iter().all(|(_, bytes)| bytes.start % granule == 0 && bytes.end % granule == 0)
    }

    /// Moves each use of `array` to the copy that `lane` has in `storage`.
    pub fn interleave(
        self,
        build: &Builder<'c>,
        array: Value<'c>,
        storage: Value<'c>,
        lane: Value<'c>,
        lanes: u32,
    ) {
        let layout = build.function().layout();
        let granule = self.granule(layout);
        let own = build.offset(storage, build.scale(lane, granule as i64));
        for access in self.accesses {
            let size = layout.size(access.accessed_type());
            build.before(access);
            let interleaved = if size == granule {
                build.offset(own, offset_within(build, array, access.pointer(), lanes.into()))
            } else {
                let offset = offset_within(build, array, access.pointer(), 1);
                let start = build.and(offset, build.i64(-(granule as i64)));
                build.offset(own, build.add(build.scale(start, lanes.into()), build.sub(offset, start)))
            };
            access.set_operand(usize::from(access.op() == Op::Store), interleaved);
            access.set_align(size);
        }
        for (fill, bytes) in self.fills {
            let [start, end] = [bytes.start, bytes.end].map(|offset| offset * i64::from(lanes));
            build.before(fill).fill(
                build.offset_by(storage, start),
                fill.operand(1),
                build.i64(end - start),
                1,
            );
            fill.erase();
        }
    }
}

/// The bytes from `array` to `pointer`, times `factor`.
fn offset_within<'c>(build: &Builder<'c>, array: Value<'c>, pointer: Value<'c>, factor: i64) -> Value<'c> {
    if pointer == array {
        return build.i64(0);
    }
    if pointer.op() != Op::Gep {
        // The old pointers stay, only to tell how far they have gone.
        let [start, reached] = [array, pointer].map(|each| build.reinterpret(each, build.int_type(64)));
        let distance = build.resize(build.sub(reached, start), 32, true);
        return build.scale(build.resize(distance, 64, true), factor);
    }
    let (constant, scaled) = build.function().layout().gep_offsets(pointer);
    let mut sum = offset_within(build, array, pointer.operand(0), factor);
    for (index, scale) in scaled {
        sum = build.add(sum, build.scale(build.resize(index, 64, true), scale * factor));
    }
    build.add(sum, build.i64(constant.wrapping_mul(factor)))
}
