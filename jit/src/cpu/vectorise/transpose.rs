//! Between memory's order, where each lane's record lies together, and one vector for each element.
//!
//! LLVM splits a wide shuffle into the machine's two-input shuffles as it stands. Halving the stride at
//! each step needs n log n of those, where one shuffle for each element would need n squared.

use cruller_abi::cpu::Isa;

use super::pack::Pack;
use crate::cpu::workarounds::fence;
use crate::ir::{Builder, Function, Op, Value};

fn length(vector: Value<'_>) -> u32 {
    vector.ty().lanes().expect("records are vectors")
}

/// Element `index` of each record of `stride` elements, as the vector of the original `scalar`.
pub fn column_for<'c>(
    pack: &Pack<'_, 'c>,
    scalar: Value<'c>,
    records: Value<'c>,
    stride: u32,
    index: u32,
) -> Value<'c> {
    let is_widened =
        scalar.users().iter().all(|user| matches!(user.op(), Op::ZExt | Op::SExt | Op::UiToFp | Op::SiToFp));
    if is_widened {
        narrow_column(pack, records, stride, index)
    } else {
        column(pack, records, stride, index)
    }
}

fn column<'c>(pack: &Pack<'_, 'c>, records: Value<'c>, stride: u32, index: u32) -> Value<'c> {
    if stride > 2 && stride.is_multiple_of(2) {
        let half = pack.build.pick(records, (0..pack.lanes * stride / 2).map(|at| 2 * at + index % 2));
        return column(pack, half, stride / 2, index / 2);
    }
    pack.build.pick(records, (0..pack.lanes).map(|lane| lane * stride + index))
}

/// A column of bytes and shorts that are about to be widened: shifts within a word need no shuffle.
pub fn narrow_column<'c>(pack: &Pack<'_, 'c>, records: Value<'c>, stride: u32, index: u32) -> Value<'c> {
    let build = &pack.build;
    let bits = records.ty().bits();
    let per_word = 1 << stride.trailing_zeros().min((32 / bits).max(1).ilog2());
    if per_word == 1 {
        return column(pack, records, stride, index);
    }
    // A gap may be poison, which must not spread to its neighbours.
    let words = build.reinterpret(
        build.freeze(records),
        build.int_type(bits * per_word).vector(length(records) / per_word),
    );
    let word = column(pack, words, stride / per_word, index / per_word);
    build.resize(build.binary(Op::LShr, word, word.ty().int((index % per_word * bits).into())), bits, false)
}

/// Records that hold one element from each column.
pub fn interleave<'c>(pack: &Pack<'_, 'c>, columns: &[Value<'c>]) -> Value<'c> {
    let build = &pack.build;
    let count = columns.len() as u32;
    let bits = columns[0].ty().bits();
    let per_word = 1 << count.trailing_zeros().min((32 / bits).max(1).ilog2());
    if per_word > 1 {
        let words = columns.chunks(per_word).map(|parts| {
            let placed = parts.iter().zip(0..).map(|(&part, index)| {
                let wide = build.resize(build.freeze(part), bits * per_word as u32, false);
                build.binary(Op::Shl, wide, wide.ty().int(index * i64::from(bits)))
            });
            placed.reduce(|low, high| build.or(low, high)).expect("a word has parts")
        });
        let words = zip(pack, &words.collect::<Vec<_>>());
        return build.reinterpret(words, columns[0].ty().element().vector(pack.lanes * count));
    }
    zip(pack, columns)
}

fn zip<'c>(pack: &Pack<'_, 'c>, columns: &[Value<'c>]) -> Value<'c> {
    let count = columns.len() as u32;
    let rows = length(columns[0]);
    if count > 2 && count.is_multiple_of(2) {
        let every_other =
            |first| zip(pack, &columns.iter().copied().skip(first).step_by(2).collect::<Vec<_>>());
        return zip(pack, &[every_other(0), every_other(1)]);
    }
    let all = pack.build.concatenate(columns);
    pack.build.pick(all, (0..rows * count).map(|at| at % count * rows + at / count))
}

/// The four columns of one 4-element record for each lane, by shuffles that stay within 16 bytes.
pub fn columns_of_quads<'c>(build: &Builder<'c>, quads: &[Value<'c>]) -> [Value<'c>; 4] {
    let lanes = quads.len() as u32;
    let rows: [_; 4] = std::array::from_fn(|row| {
        build.concatenate(&quads.iter().copied().skip(row).step_by(4).collect::<Vec<_>>())
    });
    // 4 to 7 name the elements of the second input.
    let within_quads = |left, right, picks: [u32; 4]| {
        let pick = |at: u32| at / 4 * 4 + picks[at as usize % 4] % 4 + picks[at as usize % 4] / 4 * lanes;
        build.shuffle(left, right, (0..lanes).map(|at| Some(pick(at))))
    };
    let halves = [[0, 4, 1, 5], [2, 6, 3, 7]]
        .map(|picks| [within_quads(rows[0], rows[1], picks), within_quads(rows[2], rows[3], picks)]);
    std::array::from_fn(|index| {
        within_quads(halves[index / 2][0], halves[index / 2][1], [[0, 1, 4, 5], [2, 3, 6, 7]][index % 2])
    })
}

/// Keeps the steps of each transpose apart for AVX-512, once the optimiser has cancelled what it can. The code
/// generator would otherwise merge them back into one shuffle for each element.
pub fn fence_transposes(function: Function<'_>) {
    // Joining vectors and cutting them up costs nothing.
    let moves_elements = |value: Value<'_>| {
        let picks = || value.shuffle_mask().flatten();
        value.op() == Op::Shuffle && picks().zip(picks().skip(1)).any(|(pick, next)| next > pick + 1)
    };
    let is_step = |&value: &Value<'_>| {
        moves_elements(value)
            && !value.ty().scalar().is_pointer()
            && value.ty().bits() >= 32
            && length(value) * value.ty().bits() > 8 * Isa::Avx512.vector_bytes()
            && value.users().into_iter().any(moves_elements)
    };
    let build = Builder::new(function);
    for step in function.instructions().filter(is_step).collect::<Vec<_>>() {
        step.pass_through(|shuffled| fence(build.after(step), shuffled));
    }
}
