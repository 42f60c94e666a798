//! The state that the emitters share: each value's form in the pack, and the mask of the moment.

use cruller_abi::cpu::Isa;
use rustc_hash::FxHashMap;

use super::shape::{Shape, Shapes};
use crate::ir::{Builder, Function, IntTest, Type, TypeKind, Value};

/// The new code is built in the kernel's own function, ahead of the old, which it leaves unreachable.
pub struct Pack<'a, 'c> {
    pub build: Builder<'c>,
    pub shapes: &'a Shapes<'c>,
    pub lanes: u32,
    pub isa: Isa,
    /// The lanes that run the block at hand.
    pub mask: Value<'c>,
    /// Whether that mask is mostly full, and a test of it is predictable.
    pub is_steady: bool,
    /// For each atomic that is done once for the whole pack, the value that it found in memory.
    pub old_values: FxHashMap<Value<'c>, Value<'c>>,
    /// A vector for each varying instruction, and lane 0 for each of the others.
    forms: FxHashMap<Value<'c>, Value<'c>>,
}

impl<'a, 'c> Pack<'a, 'c> {
    pub fn new(kernel: Function<'c>, shapes: &'a Shapes<'c>, lanes: u32, isa: Isa) -> Self {
        let build = Builder::new(kernel);
        build.at_end(kernel.prepend_block());
        Self {
            mask: build.int_type(1).vector(lanes).int(-1),
            is_steady: true,
            build,
            shapes,
            lanes,
            isa,
            old_values: FxHashMap::default(),
            forms: FxHashMap::default(),
        }
    }

    pub fn define(&mut self, original: Value<'c>, form: Value<'c>) {
        self.forms.insert(original, form);
    }

    /// Lane 0 of a value that is not varying, whether or not that lane is active.
    pub fn scalar(&self, original: Value<'c>) -> Value<'c> {
        if original.is_instruction() { self.forms[&original] } else { original }
    }

    /// All lanes of a value.
    pub fn vector(&self, original: Value<'c>) -> Value<'c> {
        let Shape::Strided(stride) = self.shapes.of(original) else { return self.forms[&original] };
        let build = &self.build;
        let first = self.scalar(original);
        let steps = |ty: Type<'c>| ty.ints((0..i64::from(self.lanes)).map(|lane| lane.wrapping_mul(stride)));
        match stride {
            0 => self.splat(first),
            _ if first.ty().is_pointer() => build.offset(first, steps(build.int_type(64))),
            _ => build.add(self.splat(first), steps(first.ty())),
        }
    }

    pub fn splat(&self, value: Value<'c>) -> Value<'c> {
        if value.ty().is_scalar() {
            return self.build.splat(value, self.lanes);
        }
        let members =
            (0..value.ty().members().len() as u32).map(|index| self.splat(self.build.member(value, index)));
        self.build.build_aggregate(self.widened(value.ty()), members)
    }

    /// A vector of a scalar, and a struct of vectors of a struct or array.
    pub fn widened(&self, ty: Type<'c>) -> Type<'c> {
        match ty.kind() {
            TypeKind::Void => ty,
            TypeKind::Struct | TypeKind::Array(_) => {
                ty.structure(&ty.members().into_iter().map(|member| self.widened(member)).collect::<Vec<_>>())
            }
            _ if ty.is_scalar() => ty.vector(self.lanes),
            other => panic!("the scalariser left a varying {other:?}"),
        }
    }

    /// `then` in the lanes of `mask`, and `otherwise` in the rest.
    pub fn blend(&self, mask: Value<'c>, then: Value<'c>, otherwise: Value<'c>) -> Value<'c> {
        if then.ty().lanes().is_some() {
            return self.build.select(mask, then, otherwise);
        }
        let blend_member =
            |index| self.blend(mask, self.build.member(then, index), self.build.member(otherwise, index));
        self.build.build_aggregate(then.ty(), (0..then.ty().members().len() as u32).map(blend_member))
    }

    /// Whether every lane is known to be active.
    pub fn is_full(&self) -> bool {
        self.mask == self.mask.ty().int(-1)
    }

    /// A mask as an integer with a bit for each lane.
    pub fn bits(&self, mask: Value<'c>) -> Value<'c> {
        let lanes = mask.ty().lanes().expect("a mask is a vector");
        self.build.reinterpret(mask, self.build.int_type(lanes))
    }

    pub fn any(&self, mask: Value<'c>) -> Value<'c> {
        let bits = self.bits(mask);
        self.build.compare(IntTest::NE, bits, bits.ty().zero())
    }

    /// The number of lanes in `mask`, as an `i32`.
    pub fn count(&self, mask: Value<'c>) -> Value<'c> {
        let bits = self.bits(mask);
        self.build.resize(self.build.intrinsic("ctpop", bits.ty(), &[bits]), 32, false)
    }

    /// The lowest of the lanes that `bits` names, as an `i64`. There must be one.
    pub fn first_lane(&self, bits: Value<'c>) -> Value<'c> {
        let bits = self.build.resize(bits, 64, false);
        self.build.intrinsic("cttz", bits.ty(), &[bits, self.build.bool(true)])
    }

    /// The highest of the lanes that `bits` names, as an `i64`. There must be one.
    pub fn last_lane(&self, bits: Value<'c>) -> Value<'c> {
        let build = &self.build;
        let bits = build.resize(bits, 64, false);
        build.sub(build.i64(63), build.intrinsic("ctlz", bits.ty(), &[bits, build.bool(true)]))
    }

    /// Whether the lanes named by the bits of `wanted` are all active.
    pub fn has_lanes(&self, wanted: i64) -> Value<'c> {
        let bits = self.bits(self.mask);
        let wanted = bits.ty().int(wanted);
        self.build.compare(IntTest::EQ, self.build.and(bits, wanted), wanted)
    }

    /// Runs `fast` if `condition` holds, as it nearly always does, and otherwise `slow`. Both give the same
    /// kinds of value.
    pub fn if_likely(
        &self,
        condition: Value<'c>,
        fast: impl FnOnce() -> Vec<Value<'c>>,
        slow: impl FnOnce() -> Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        self.branch(condition, true, fast, slow)
    }

    /// As [`Self::if_likely`], for code that gives no values.
    pub fn do_if_likely(&self, condition: Value<'c>, fast: impl FnOnce(), slow: impl FnOnce()) {
        fn no_values<'c>(emit: impl FnOnce()) -> Vec<Value<'c>> {
            emit();
            Vec::new()
        }
        self.if_likely(condition, || no_values(fast), || no_values(slow));
    }

    /// As [`Self::if_likely`], where the condition may go either way.
    pub fn if_else(
        &self,
        condition: Value<'c>,
        fast: impl FnOnce() -> Vec<Value<'c>>,
        slow: impl FnOnce() -> Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        self.branch(condition, false, fast, slow)
    }

    fn branch(
        &self,
        condition: Value<'c>,
        is_likely: bool,
        fast: impl FnOnce() -> Vec<Value<'c>>,
        slow: impl FnOnce() -> Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        match condition.as_int() {
            Some(0) => return slow(),
            Some(_) => return fast(),
            None => {}
        }
        let build = &self.build;
        let [then, otherwise, join] = [(); 3].map(|()| build.new_block());
        let branch = build.branch(build.freeze(condition), then, otherwise);
        if is_likely {
            branch.expect(true);
        }
        build.at_end(then);
        let usual = fast();
        let then = build.jump(join).block();
        build.at_end(otherwise);
        let unusual = slow();
        let otherwise = build.jump(join).block();
        build.at_end(join);
        usual.into_iter().zip(unusual).map(|(a, b)| build.phi(a.ty(), &[(a, then), (b, otherwise)])).collect()
    }
}
