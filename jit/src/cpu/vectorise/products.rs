//! The high word of a product of two words, as in `mul_hi`, hashes and counter-based random numbers.
//!
//! x86 multiplies the even words of a vector into longs. Two such products and a shuffle keep every lane in 32 bits,
//! where LLVM would widen the lanes, and the arithmetic round them, to 64. NEON has instructions for the widened form.

use rustc_hash::FxHashMap;

use super::pack::Pack;
use crate::ir::{Builder, Function, Op, Value};

/// The `i64` products whose factors are each the extension of a word, and whether that is signed.
pub fn products_of_words(kernel: Function<'_>) -> FxHashMap<Value<'_>, bool> {
    let is_product =
        |each: &Value<'_>| each.op() == Op::Mul && each.ty().is_integer() && each.ty().bits() == 64;
    let products: Vec<_> = kernel.instructions().filter(is_product).collect();
    if products.is_empty() {
        return FxHashMap::default();
    }
    let ranges = kernel.signed_ranges(&products.iter().flat_map(|each| each.operands()).collect::<Vec<_>>());
    let signedness = |ranges: &[[i64; 2]]| {
        let all = |fits: fn(i64) -> bool| ranges.as_flattened().iter().all(|&end| fits(end));
        let is_unsigned = all(|end| u32::try_from(end).is_ok());
        (is_unsigned || all(|end| i32::try_from(end).is_ok())).then_some(!is_unsigned)
    };
    products
        .into_iter()
        .zip(ranges.chunks(2))
        .filter_map(|(each, ranges)| Some((each, signedness(ranges)?)))
        .collect()
}

pub struct HighWord<'c> {
    pub words: [Value<'c>; 2],
    pub signed: bool,
}

impl<'c> HighWord<'c> {
    pub fn scalar(&self, build: &Builder<'c>) -> Value<'c> {
        self.of_longs(build, self.words)
    }

    fn of_longs(&self, build: &Builder<'c>, words: [Value<'c>; 2]) -> Value<'c> {
        let [left, right] = words.map(|word| build.resize(word, 64, self.signed));
        build.resize(build.binary(Op::LShr, build.mul(left, right), left.ty().int(32)), 32, false)
    }

    /// Recognises what [`Self::scalar`] makes.
    pub fn of(value: Value<'c>) -> Option<Self> {
        let first_of = |value: Value<'c>, op| (value.op() == op).then(|| value.operand(0));
        let shift =
            first_of(value, Op::Trunc).filter(|shift| (value.ty().bits(), shift.ty().bits()) == (32, 64))?;
        let product = first_of(shift, Op::LShr).filter(|_| shift.operand(1).as_int() == Some(32))?;
        first_of(product, Op::Mul)?;
        [false, true].into_iter().find_map(|signed| {
            let word = |factor: Value<'c>| match factor.as_int() {
                Some(constant) => {
                    let fits = if signed {
                        i32::try_from(constant).is_ok()
                    } else {
                        u32::try_from(constant).is_ok()
                    };
                    fits.then(|| value.ty().int(constant))
                }
                None => first_of(factor, if signed { Op::SExt } else { Op::ZExt })
                    .filter(|word| word.ty() == value.ty()),
            };
            Some(Self { words: [word(product.operand(0))?, word(product.operand(1))?], signed })
        })
    }

    pub fn vector(&self, pack: &Pack<'_, 'c>) -> Value<'c> {
        let build = &pack.build;
        let lanes = pack.lanes;
        if pack.isa.has_neon() {
            return self.of_longs(build, self.words.map(|word| pack.vector(word)));
        }
        let words = build.int_type(32).vector(lanes);
        let longs = build.int_type(64).vector(lanes / 2);
        // An idle lane's poison must not spread to its neighbour.
        let pairs = self.words.map(|word| build.reinterpret(build.freeze(pack.vector(word)), longs));
        let down = if self.signed { Op::AShr } else { Op::LShr };
        let [even, odd] = [32, 0].map(|up| {
            let [left, right] = pairs
                .map(|pair| build.binary(down, build.binary(Op::Shl, pair, longs.int(up)), longs.int(32)));
            build.reinterpret(build.mul(left, right), words)
        });
        build.shuffle(even, odd, (0..lanes).map(|lane| Some(lane % 2 * lanes + (lane | 1))))
    }
}
