//! One atomic for the whole pack, where all lanes update the same word.
//!
//! The lanes' operands are combined first. Each lane is then told what it would have seen had they gone in turn.

use super::pack::Pack;
use crate::ir::{AtomicOp, Op, Value};

/// The value that each lane sees, or `None` if each lane needs an atomic of its own.
pub fn for_the_pack<'c>(pack: &mut Pack<'_, 'c>, atomic: Value<'c>) -> Option<Value<'c>> {
    if atomic.op() != Op::AtomicRmw || atomic.is_volatile() || !pack.shapes.is_uniform(atomic.pointer()) {
        return None;
    }
    let build = &pack.build;
    let op = atomic.atomic_op();
    let ty = pack.widened(atomic.ty());
    let least = i64::MIN >> (64 - ty.bits().min(64));
    let (combine, identity) = match op {
        AtomicOp::Add | AtomicOp::Sub => (Combine::By(Op::Add), 0),
        AtomicOp::And => (Combine::By(Op::And), -1),
        AtomicOp::Or => (Combine::By(Op::Or), 0),
        AtomicOp::Xor => (Combine::By(Op::Xor), 0),
        AtomicOp::Max => (Combine::Keeping("smax"), least),
        AtomicOp::Min => (Combine::Keeping("smin"), !least),
        AtomicOp::UMax => (Combine::Keeping("umax"), 0),
        AtomicOp::UMin => (Combine::Keeping("umin"), -1),
        _ => return None,
    };
    let operand = atomic.operand(1);
    let identity = ty.int(identity);
    let running = combine.scan(pack, build.select(pack.mask, pack.vector(operand), identity), identity);
    let total = match (combine, operand.as_int()) {
        // The atomic then need not wait for the scan.
        (Combine::By(Op::Add), Some(each)) => {
            build.scale(build.resize(pack.count(pack.mask), ty.bits(), false), each)
        }
        _ => build.lane(running, pack.lanes - 1),
    };
    let old = build.copy(atomic, |each| if each == operand { total } else { pack.scalar(each) });
    let update = if op == AtomicOp::Sub { Combine::By(Op::Sub) } else { combine };
    pack.old_values.insert(atomic, old);
    Some(update.apply(pack, pack.splat(old), shift_up(pack, running, 1, identity)))
}

/// For each lane, the number of active lanes before it, as integers like those of `like`.
pub fn ranks<'c>(pack: &Pack<'_, 'c>, like: Value<'c>) -> Value<'c> {
    let ty = like.ty();
    let zero = ty.zero();
    let running = Combine::By(Op::Add).scan(pack, pack.build.select(pack.mask, ty.int(1), zero), zero);
    shift_up(pack, running, 1, zero)
}

/// Whether `value` is a ticket: the old value of a counter that the whole pack increments atomically.
pub fn is_ticket<'c>(pack: &Pack<'_, 'c>, value: Value<'c>) -> bool {
    value.op() == Op::AtomicRmw
        && value.atomic_op() == AtomicOp::Add
        && value.operand(1).as_int() == Some(1)
        && pack.shapes.is_uniform(value.pointer())
}

#[derive(Clone, Copy)]
enum Combine {
    By(Op),
    /// A minimum or maximum, by its intrinsic's name.
    Keeping(&'static str),
}

impl Combine {
    fn apply<'c>(self, pack: &Pack<'_, 'c>, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        match self {
            Self::By(op) => pack.build.binary(op, left, right),
            Self::Keeping(name) => pack.build.intrinsic(name, left.ty(), &[left, right]),
        }
    }

    /// An inclusive prefix scan: each lane combined with all before it.
    fn scan<'c>(self, pack: &Pack<'_, 'c>, mut values: Value<'c>, identity: Value<'c>) -> Value<'c> {
        for step in 0..pack.lanes.ilog2() {
            values = self.apply(pack, values, shift_up(pack, values, 1 << step, identity));
        }
        values
    }
}

fn shift_up<'c>(pack: &Pack<'_, 'c>, values: Value<'c>, by: u32, fill: Value<'c>) -> Value<'c> {
    pack.build.shuffle(fill, values, (0..pack.lanes).map(|lane| Some(lane + pack.lanes - by)))
}
