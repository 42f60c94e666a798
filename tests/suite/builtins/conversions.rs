//! Conversions to integers and to halves, in every rounding mode.

use super::halves::Half;
use super::{Real, Tiers, random, specials};

type Rounding = fn(f64) -> f64;
const MODES: [(&str, Rounding); 4] =
    [("rte", f64::round_ties_even), ("rtz", f64::trunc), ("rtp", f64::ceil), ("rtn", f64::floor)];

/// Specials, random values, and those on and beside the limits of each integer type.
fn arguments<T: Real>() -> Vec<T> {
    let limits = [-25, -24, -14, 7, 8, 15, 16, 31, 32, 63, 64].map(|bits| 2f64.powi(bits));
    let edges =
        limits.into_iter().flat_map(|limit| [limit, limit - 0.5, limit - 1.0, limit - 16.0, limit + 0.5]);
    let edges = edges.flat_map(|edge| [edge, -edge]).map(T::round_from);
    let mut values: Vec<_> = edges.flat_map(|edge| edge.neighbours().into_iter().chain([edge])).collect();
    values.extend(specials::<T>());
    let mut rng = fastrand::Rng::with_seed(11);
    values.resize_with(4096, || random(&mut rng));
    values.extend(T::every());
    values
}

/// Runs `statements`, each of which converts `x` into `out[0]`, and compares with `want(statement, x)`.
fn check<T: Real>(statements: &[String], want: impl Fn(usize, f64) -> Option<u64>) {
    let (real, body) = (T::NAME, statements.join("; out++;\n"));
    let source = format!(
        "kernel void convert(global ulong *out, global const {real} *in) {{
            {real} x = in[get_global_id(0)]; out += get_global_id(0) * {}; {body};
        }}",
        statements.len()
    );
    let tiers = Tiers::build(&source, "");
    let values = arguments::<T>();
    for tier in [1, 2] {
        let results: Vec<u64> = tiers.run_at(tier, "convert", &[&values], [values.len(), statements.len()]);
        for (&x, row) in values.iter().zip(results.chunks(statements.len())) {
            for (number, &got) in row.iter().enumerate() {
                let want = want(number, x.into());
                assert!(
                    want.is_none_or(|want| want == got),
                    "{} of {x:?}: {got} for {want:?}",
                    statements[number]
                );
            }
        }
    }
}

#[test]
fn integers_round_and_saturate() {
    // Rust's casts saturate, and give 0 for a NaN, just as `_sat` must.
    type Cast = fn(f64) -> u64;
    let types: [(&str, Cast); 8] = [
        ("char", |x| x as i8 as u64),
        ("uchar", |x| (x as u8).into()),
        ("short", |x| x as i16 as u64),
        ("ushort", |x| (x as u16).into()),
        ("int", |x| x as i32 as u64),
        ("uint", |x| (x as u32).into()),
        ("long", |x| x as i64 as u64),
        ("ulong", |x| x as u64),
    ];
    let statements =
        types.map(|(name, _)| MODES.map(|(mode, _)| format!("*out = convert_{name}_sat_{mode}(x)")));
    let want = |number: usize, x| Some(types[number / 4].1(MODES[number % 4].1(x)));
    check::<Half>(statements.as_flattened(), want);
    check::<f32>(statements.as_flattened(), want);
    check::<f64>(statements.as_flattened(), want);
}

#[test]
fn halves_round_once_in_every_mode() {
    let statements = [
        MODES.map(|(mode, _)| format!("vstore_half_{mode}(x, 0, (global half *)out)")),
        MODES.map(|(mode, _)| format!("*out = as_ushort(convert_half_{mode}(x))")),
        MODES.map(|(mode, _)| format!("*out = as_ushort(convert_half_{mode}(convert_long_sat(x)))")),
    ];
    let want = |number: usize, x: f64| {
        let x = if number < 8 { x } else { x as i64 as f64 };
        (!x.is_nan()).then(|| Half::rounded(x, MODES[number % 4].1).0.into())
    };
    check::<f32>(statements.as_flattened(), want);
    check::<f64>(statements.as_flattened(), want);
}
