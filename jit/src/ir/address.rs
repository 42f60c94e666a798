//! Takes an address apart into a sum, so that two which differ only by a constant can be recognised.

use super::{Builder, Op, Value};

const MAX_DEPTH: u32 = 10;

/// `root` plus the terms, in 64 bits. The constant offset is kept apart, so that neighbours compare equal.
#[derive(Clone, PartialEq)]
pub struct Address<'c> {
    pub root: Value<'c>,
    pub terms: Vec<Term<'c>>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Term<'c> {
    pub value: Value<'c>,
    /// How `value` is extended to 64 bits.
    pub signed: bool,
    pub scale: i64,
}

impl<'c> Value<'c> {
    /// The users of this pointer, and of all that `getelementptr` makes of it, other than those steps themselves.
    pub fn final_users(self) -> Vec<Self> {
        let through = |user: Self| if user.op() == Op::Gep { user.final_users() } else { vec![user] };
        self.users().into_iter().flat_map(through).collect()
    }

    /// Whether this is a load or a store that cannot give away an address within `object`, wherever it stores.
    pub fn keeps_address_private(self, object: Self) -> bool {
        self.op() == Op::Load || self.op() == Op::Store && self.operand(0).ty() != object.ty()
    }
}

impl<'c> Term<'c> {
    pub fn add_to(self, build: &Builder<'c>, pointer: Value<'c>) -> Value<'c> {
        let index = build.resize(self.value, 64, self.signed);
        match u64::try_from(self.scale) {
            Ok(scale) => build.index(build.int_type(8).array(scale), pointer, index),
            Err(_) => build.offset(pointer, build.scale(index, self.scale)),
        }
    }
}

impl<'c> Address<'c> {
    /// Takes `pointer` apart into an address and a constant offset. Terms are in the order of `position`. A sum of under
    /// 64 bits is split only if `splits` says so.
    pub fn of(
        mut pointer: Value<'c>,
        position: impl Fn(Value<'c>) -> Option<usize>,
        splits: &dyn Fn(Value<'c>) -> bool,
    ) -> (Self, i64) {
        let mut sum = TermCollector { splits, terms: Vec::new(), constant: 0 };
        while pointer.op() == Op::Gep {
            let (constant, scaled) = pointer.block().function().layout().gep_offsets(pointer);
            sum.constant = sum.constant.wrapping_add(constant);
            scaled.into_iter().for_each(|(value, scale)| sum.add(Term { value, signed: true, scale }, 0));
            pointer = pointer.operand(0);
        }
        sum.terms.retain(|term| term.scale != 0);
        sum.terms.sort_by_key(|term| (position(term.value), term.signed));
        // Keeps the differences between offsets far from overflow.
        let offset = i64::from(sum.constant as i32);
        if offset != sum.constant {
            let rest = pointer.ty().with_bits(64).int(sum.constant.wrapping_sub(offset));
            sum.terms.push(Term { value: rest, signed: true, scale: 1 });
        }
        (Self { root: pointer, terms: sum.terms }, offset)
    }
}

struct TermCollector<'a, 'c> {
    splits: &'a dyn Fn(Value<'c>) -> bool,
    terms: Vec<Term<'c>>,
    constant: i64,
}

impl<'c> TermCollector<'_, 'c> {
    /// An extension moves inside an operation that cannot overflow. That leaves terms such as an id.
    fn add(&mut self, term: Term<'c>, depth: u32) {
        let Term { value, signed, scale } = term;
        let bits = value.ty().bits();
        let constant = |value: Value<'c>| {
            value
                .as_int()
                .map(|constant| if signed || bits == 64 { constant } else { constant & ((1 << bits) - 1) })
        };
        if let Some(constant) = constant(value) {
            self.constant = self.constant.wrapping_add(constant.wrapping_mul(scale));
            return;
        }
        let is_exact = bits == 64 || value.never_wraps(signed) || value.is_disjoint_or();
        let part = |index, scale| Term { value: value.operand(index), signed, scale };
        let is_worth_splitting = || bits == 64 || (self.splits)(value);
        let parts = match value.op() {
            _ if depth == MAX_DEPTH || bits > 64 => vec![],
            Op::SExt if signed || bits == 64 => vec![Term { signed: true, ..part(0, scale) }],
            Op::ZExt => {
                let signed = value.has_non_negative_operand() && !value.operand(0).never_wraps(false);
                vec![Term { signed, ..part(0, scale) }]
            }
            Op::Add if is_exact && is_worth_splitting() => vec![part(0, scale), part(1, scale)],
            Op::Or if value.is_disjoint_or() && is_worth_splitting() => vec![part(0, scale), part(1, scale)],
            Op::Sub if is_exact && is_worth_splitting() => {
                vec![part(0, scale), part(1, scale.wrapping_neg())]
            }
            Op::Mul if is_exact => {
                Vec::from_iter(constant(value.operand(1)).map(|factor| part(0, scale.wrapping_mul(factor))))
            }
            Op::Shl if is_exact => Vec::from_iter(
                constant(value.operand(1)).map(|shift| part(0, scale.wrapping_shl(shift as u32))),
            ),
            _ => vec![],
        };
        if parts.is_empty() {
            let signed = signed || bits == 64;
            match self.terms.iter_mut().find(|known| known.value == value && known.signed == signed) {
                Some(known) => known.scale = known.scale.wrapping_add(scale),
                None => self.terms.push(Term { value, signed, scale }),
            }
        }
        parts.into_iter().for_each(|part| self.add(part, depth + 1));
    }
}
