//! Gives every NaN that arithmetic makes the same bits: those of OpenCL C's `NAN`.
//!
//! A NaN's sign and payload depend on the order of an instruction's operands, and on whether the compiler or the
//! processor worked it out. Testing each result would halve the speed of arithmetic, and arithmetic cannot tell one
//! NaN from another. So a result is tested only on its way to where its bits show, such as a store.
//!
//! A value that is only moved keeps its bits, since kernels pack integers into floats:
//!
//! ```text
//! v = in[i];                 v = in[i];    seen = v;
//! while (c) v *= 2;          while (c) {   v *= 2; seen = isnan(v) ? NAN : v; }
//! out[i] = v;                out[i] = seen;
//! ```
//!
//! The test is then off the path that the loop waits for, and LLVM usually sinks it out of the loop.
//!
//! `-x`, `fabs` and `copysign` are moves too. They change the sign and no other bit, as IEEE 754 has it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::is_among;
use crate::ir::{Builder, FloatTest, Function, Op, Type, Value};
use crate::kernel::Hook;

/// The builtins that take floats apart with integer operations, but are blind to a NaN's bits: any NaN gives the same
/// result. The same holds for their `native_` and `half_` forms.
const BLIND_BUILTINS: &str = "cos exp exp10 exp2 log log10 log2 pow powr sin sincos tan";
/// The other builtins that compute a float, and whose last step need not be arithmetic.
const OTHER_MATH_BUILTINS: &str = "acos acosh acospi asin asinh asinpi atan atan2 atan2pi atanh atanpi cbrt cosh \
    cospi distance erf erfc expm1 fast_normalize fdim fmod fract frexp hypot ldexp length lgamma lgamma_r log1p logb \
    maxmag minmag modf nextafter normalize pown remainder remquo rootn sinh sinpi tanh tanpi tgamma";
/// Marks a bit cast that is a step of arithmetic.
const BLIND: &str = "cruller.blind";
/// How far back a chain of arithmetic is followed.
const MAX_DEPTH: u32 = 4;

/// Makes the results of a builtin that computes count as arithmetic, however it puts them together. One of
/// [`BLIND_BUILTINS`] is also spared the tests within it.
pub fn trust_builtin(builtin: Function<'_>) {
    let name = builtin.source_name();
    // A sub-group's arithmetic moves its floats between lanes as integers.
    let is_blind = is_among(builtin, BLIND_BUILTINS) || name.contains("_reduce_") || name.contains("_scan_");
    if is_blind {
        for cast in builtin.instructions().filter(|cast| cast.op() == Op::BitCast) {
            cast.mark(BLIND);
        }
    }
    if is_blind || is_among(builtin, OTHER_MATH_BUILTINS) {
        // A result may be an argument, a constant or an integer's bits. The fence keeps it known as arithmetic.
        let build = Builder::new(builtin);
        for exit in builtin.instructions().filter(|each| matches!(each.op(), Op::Ret | Op::Store)) {
            if let Some(result) = exit.operands().next().filter(|result| result.ty().scalar().is_float()) {
                exit.set_operand(0, build.before(exit).fence(result));
            }
        }
    }
}

/// Keeps `0 / 0` known as arithmetic until [`canonicalise_nans`]. The inliner would fold it to a constant, whose bits
/// are kept.
pub fn fence_results(function: Function<'_>) {
    let build = Builder::new(function);
    let results: Vec<_> = function.instructions().filter(|&instruction| is_arithmetic(instruction)).collect();
    for result in results {
        let shown = result.uses_where(|user, _| !ignores_payload(user));
        if !shown.is_empty() {
            let fenced = build.after(result).fence(result);
            shown.into_iter().for_each(|(user, index)| user.set_operand(index, fenced));
        }
    }
}

pub fn canonicalise_nans(kernel: Function<'_>) {
    let results = kernel.instructions().filter(|&instruction| is_arithmetic(instruction));
    place_tests(kernel, results.map(|result| (result, result)).collect());
    let fences: Vec<_> =
        kernel.instructions().filter(|call| call.intrinsic() == Some("arithmetic.fence")).collect();
    fences.into_iter().for_each(|fence| fence.replace_with(fence.operand(0)));
    // LLVM is about to merge the builtins' casts with the kernel's own.
    kernel.instructions().for_each(|instruction| instruction.clear_metadata(BLIND));
}

/// Moves the tests closer to where the bits show, once variables that were in memory have become registers.
pub fn sink_nan_tests(kernel: Function<'_>) {
    let build = Builder::new(kernel);
    // `instcombine` moves a negation inside a test, as `isnan(x) ? -NAN : -x`.
    for select in kernel.instructions() {
        if let Some(value) = negated_and_tested_value(&build, select) {
            select.replace_with(build.negate_float(test(build.before(select), value)));
        }
    }
    let tests = kernel.instructions().filter_map(|test| Some((test, tested_value(&build, test)?)));
    place_tests(kernel, tests.collect());
}

/// Takes the tests off the chains of arithmetic that unrolling has joined.
///
/// A sum in a private array is tested at each store. Once it is a register, `instcombine` moves the next step of the
/// sum inside that test, as `isnan(x) ? NAN : x + y`, where [`sink_nan_tests`] no longer knows it.
pub fn restore_nan_tests(kernel: Function<'_>) {
    let (build, mut has_changed) = (Builder::new(kernel), false);
    for select in kernel.instructions() {
        let Some(value) = compared_value(&build, select) else { continue };
        let result = select.operand(2);
        if value != result && spreads_nan(&build, value, result, MAX_DEPTH) {
            let is_nan = build.before(select).compare_floats(FloatTest::UNO, result, result.ty().zero());
            select.set_operand(0, is_nan);
            has_changed = true;
        }
    }
    if has_changed {
        sink_nan_tests(kernel);
    }
}

/// LLVM 22's code generator turns `x < 0 ? NAN : sqrt(x)` into `sqrt(x)`, whose NaN is another. The optimiser gives
/// every test of a root that form, so this pass comes after the optimiser.
pub fn fence_square_roots(function: Function<'_>) {
    let build = Builder::new(function);
    let roots: Vec<_> = function.instructions().filter(|call| call.intrinsic() == Some("sqrt")).collect();
    roots.into_iter().for_each(|root| root.pass_through(|root| build.after(root).fence(root)));
}

pub fn changes_sign(instruction: Value<'_>) -> bool {
    instruction.op() == Op::FNeg || matches!(instruction.intrinsic(), Some("fabs" | "copysign"))
}

/// Whether `user` copies the sign of the operand at `index`, which then shows even in a NaN.
fn copies_sign(user: Value<'_>, index: usize) -> bool {
    user.intrinsic() == Some("copysign") && index == 1
}

/// Whether `instruction` may give a NaN of its own choosing.
fn is_arithmetic(instruction: Value<'_>) -> bool {
    instruction.ty().scalar().is_float()
        && match instruction.op() {
            Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::FpExt | Op::FpTrunc => true,
            Op::BitCast => instruction.is_marked(BLIND),
            _ if changes_sign(instruction) => false,
            Op::Call => instruction.intrinsic().is_some() || Hook::of(instruction).is_some(),
            _ => false,
        }
}

/// Whether `user` treats all NaNs alike.
fn ignores_payload(user: Value<'_>) -> bool {
    match user.intrinsic() {
        // A signalling NaN is a class of its own, but arithmetic gives none.
        Some("is.fpclass" | "fptosi.sat" | "fptoui.sat") => true,
        _ if user.op() == Op::BitCast => user.is_marked(BLIND),
        _ => is_arithmetic(user) || matches!(user.op(), Op::FCmp | Op::FpToSi | Op::FpToUi),
    }
}

/// Whether `instruction` may be arithmetic that has no test. All that of the source has one, but the optimiser also makes
/// intrinsics, such as a minimum out of a select.
fn may_be_untested(instruction: Value<'_>) -> bool {
    is_arithmetic(instruction) && instruction.intrinsic().is_some_and(|name| !matches!(name, "fma" | "sqrt"))
}

/// Whether the bits of a NaN in `value` may show before a test replaces them.
fn shows_payload<'c>(build: &Builder<'c>, value: Value<'c>, depth: u32) -> bool {
    let shows = |user: Value<'c>, index| {
        if may_be_untested(user) || changes_sign(user) && !copies_sign(user, index) {
            depth == 0 || shows_payload(build, user, depth - 1)
        } else {
            !ignores_payload(user) && tested_value(build, user).is_none()
        }
    };
    !value.uses_where(shows).is_empty()
}

/// Whether `instruction` passes on floats with their payloads.
fn is_move(instruction: Value<'_>) -> bool {
    instruction.ty().scalar().is_float()
        && match instruction.op() {
            Op::Phi | Op::Select | Op::ExtractElement | Op::InsertElement | Op::Shuffle => true,
            _ => changes_sign(instruction),
        }
}

fn canonical_nan<'c>(build: &Builder<'c>, ty: Type<'c>) -> Value<'c> {
    let bits = ty.with_bits(ty.bits()).int(i64::MAX >> (64 - ty.bits()));
    build.reinterpret(bits, ty)
}

fn test<'c>(build: &Builder<'c>, value: Value<'c>) -> Value<'c> {
    let is_nan = build.compare_floats(FloatTest::UNO, value, value.ty().zero());
    build.select(is_nan, canonical_nan(build, value.ty()), value)
}

/// The `x` and `n` of `isnan(x) ? n : y`.
fn choice_by_nan(select: Value<'_>) -> Option<(Value<'_>, Value<'_>)> {
    let is_select = select.op() == Op::Select && select.ty().scalar().is_float();
    let is_nan = is_select.then(|| select.operand(0))?;
    let is_test = is_nan.op() == Op::FCmp
        && is_nan.float_test() == FloatTest::UNO
        && is_nan.operand(1) == is_nan.operand(1).ty().zero();
    is_test.then(|| (is_nan.operand(0), select.operand(1)))
}

/// The `x` of `isnan(x) ? NAN : y`.
fn compared_value<'c>(build: &Builder<'c>, select: Value<'c>) -> Option<Value<'c>> {
    let (value, chosen) = choice_by_nan(select)?;
    (chosen == canonical_nan(build, select.ty())).then_some(value)
}

/// The `x` of `isnan(x) ? -NAN : -x`.
fn negated_and_tested_value<'c>(build: &Builder<'c>, select: Value<'c>) -> Option<Value<'c>> {
    let ((value, chosen), ty) = (choice_by_nan(select)?, select.ty());
    let negative_nan = build.reinterpret(ty.with_bits(ty.bits()).int(-1), ty);
    let is_negation = select.operand(2).op() == Op::FNeg && select.operand(2).operand(0) == value;
    (chosen == negative_nan && is_negation).then_some(value)
}

/// The value that `select` is the [`test`] of.
fn tested_value<'c>(build: &Builder<'c>, select: Value<'c>) -> Option<Value<'c>> {
    compared_value(build, select).filter(|&value| value == select.operand(2))
}

/// Whether `result` is arithmetic that gives a NaN if `value` is one.
fn spreads_nan<'c>(build: &Builder<'c>, value: Value<'c>, result: Value<'c>, depth: u32) -> bool {
    let carries_nan = |operand| {
        operand == value
            || tested_value(build, value) == Some(operand)
            || depth > 0 && spreads_nan(build, value, operand, depth - 1)
    };
    (matches!(result.op(), Op::FAdd | Op::FSub | Op::FMul | Op::FDiv) || result.intrinsic() == Some("fma"))
        && result.operands().any(carries_nan)
}

/// Whether a test would leave `value` as it is.
fn passes_test<'c>(build: &Builder<'c>, value: Value<'c>) -> bool {
    match value.op() {
        Op::SiToFp | Op::UiToFp => true,
        _ => value.is_undefined() || value.is_constant() && test(build, value) == value,
    }
}

/// Each source is a value whose NaNs must be canonical where they show, paired with its untested form.
fn place_tests<'c>(kernel: Function<'c>, sources: Vec<(Value<'c>, Value<'c>)>) {
    let build = Builder::new(kernel);
    let is_source: FxHashSet<_> = sources.iter().map(|&(source, _)| source).collect();
    let moves = moves_from(sources.iter().map(|&(source, _)| source), &is_source);
    let is_reached: FxHashSet<_> = is_source.iter().chain(&moves).copied().collect();

    // A move that can also give a NaN whose bits must be kept is not tested itself. Its operands are.
    let keeps_bits = |operand: Value<'c>| {
        operand.ty().scalar().is_float() && !is_reached.contains(&operand) && !passes_test(&build, operand)
    };
    // So are those of a move that can make a NaN negative, which a test would undo.
    let sets_sign = |each: Value<'c>| changes_sign(each) && each.intrinsic() != Some("fabs");
    let mixes = |&each: &Value<'c>| sets_sign(each) || each.operands().any(keeps_bits);
    let mixing: Vec<_> = moves.iter().copied().filter(mixes).collect();
    let mut is_mixed = FxHashSet::from_iter(moves_from(mixing.iter().copied(), &is_source));
    is_mixed.extend(mixing);

    // Every move gets a twin that carries the untested values, for arithmetic to go on with.
    let twins: Vec<_> =
        moves.iter().map(|&each| (each, build.before(each).copy(each, |same| same))).collect();
    let untested: FxHashMap<_, _> = sources.iter().chain(&twins).copied().collect();
    let is_twin: FxHashSet<_> = twins.iter().map(|&(_, twin)| twin).collect();
    let takes_untested = |user, index| {
        if is_twin.contains(&user) {
            return !copies_sign(user, index);
        }
        let leaks = || may_be_untested(user) && shows_payload(&build, user, MAX_DEPTH);
        ignores_payload(user) && (is_source.contains(&user) || !leaks())
    };
    let is_obsolete = |user| is_reached.contains(&user) && !is_mixed.contains(&user) && is_move(user);
    let shows_bits = |user, index| !takes_untested(user, index) && !is_obsolete(user);

    for &(value, mut plain) in sources.iter().chain(&twins) {
        // Where a test's operand is itself a test, go back to the value that is under both.
        while let Some(&inner) = untested.get(&plain).filter(|&&inner| inner != plain) {
            plain = inner;
        }
        let shown = if is_mixed.contains(&value) { Vec::new() } else { value.uses_where(shows_bits) };
        value.uses_where(takes_untested).into_iter().for_each(|(user, index)| user.set_operand(index, plain));
        if !shown.is_empty() {
            let tested = test(build.after(value), plain);
            shown.into_iter().for_each(|(user, index)| user.set_operand(index, tested));
        }
    }
}

/// The moves that `values` reach through moves alone, short of any of `ends`.
fn moves_from<'c>(values: impl Iterator<Item = Value<'c>>, ends: &FxHashSet<Value<'c>>) -> Vec<Value<'c>> {
    let mut pending: Vec<_> = values.collect();
    let mut moves = Vec::new();
    let mut seen = FxHashSet::default();
    while let Some(value) = pending.pop() {
        for user in value.users() {
            if is_move(user) && !ends.contains(&user) && seen.insert(user) {
                moves.push(user);
                pending.push(user);
            }
        }
    }
    moves
}
