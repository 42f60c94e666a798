//! Each math builtin keeps the specification's bound on its error, special values included.
//!
//! `MATH_SAMPLES` sets the number of random arguments. With `--nocapture`, the worst errors are printed.

use std::env;
use std::f64::consts::{FRAC_PI_2, LN_2, LOG10_2};

use super::halves::Half;
use super::reference::Judge;
use super::{Real, Tiers, random, specials};

/// An expression in OpenCL C, its reference in C, and the ulp that it may be off.
/// It may use the reals `x`, `y` and `whole`, and the ints `n` and `exponent`.
type Function = (&'static str, &'static str, f64);

const FUNCTIONS: &[Function] = &[
    ("acos(x)", "acosl(x)", 4.0),
    ("acosh(x)", "acoshl(x)", 4.0),
    ("acospi(x)", "acosl(x) / M_PIl", 5.0),
    ("asin(x)", "asinl(x)", 4.0),
    ("asinh(x)", "asinhl(x)", 4.0),
    ("asinpi(x)", "asinl(x) / M_PIl", 5.0),
    // The specification allows 5.
    ("atan(x)", "atanl(x)", 2.0),
    ("atan2(x, y)", "atan2l(x, y)", 6.0),
    ("atan2pi(x, y)", "atan2l(x, y) / M_PIl", 6.0),
    ("atanh(x)", "atanhl(x)", 5.0),
    ("atanpi(x)", "atanl(x) / M_PIl", 5.0),
    ("cbrt(x)", "cbrtl(x)", 2.0),
    ("ceil(x)", "ceill(x)", 0.0),
    ("copysign(x, y)", "copysignl(x, y)", 0.0),
    ("cos(x)", "cosl(x)", 4.0),
    ("cosh(x)", "coshl(x)", 4.0),
    ("cospi(x)", "cos_pi(x)", 4.0),
    ("erf(x)", "erfl(x)", 16.0),
    ("erfc(x)", "erfcl(x)", 16.0),
    ("exp(x)", "expl(x)", 3.0),
    ("exp2(x)", "exp2l(x)", 3.0),
    ("exp10(x)", "exp10l(x)", 3.0),
    ("expm1(x)", "expm1l(x)", 3.0),
    ("fabs(x)", "fabsl(x)", 0.0),
    ("fdim(x, y)", "fdiml(x, y)", 0.501),
    ("floor(x)", "floorl(x)", 0.0),
    ("fma(x, y, -x)", "fmal(x, y, -x)", 0.501),
    ("fmax(x, y)", "x == y ? y : fmaxl(x, y)", 0.0),
    ("fmin(x, y)", "x == y ? y : fminl(x, y)", 0.0),
    ("fmod(x, y)", "fmodl(x, y)", 0.0),
    ("fract(x, &whole)", "isinf(x) || x == 0 ? copysignl(0, x) : x - floorl(x)", 1.0),
    ("(fract(x, &whole), whole)", "floorl(x)", 0.0),
    ("frexp(x, &exponent)", "frexpl(x, &exponent)", 0.0),
    ("(frexp(x, &exponent), TO_REAL(exponent))", "exponent_of(x)", 0.0),
    ("hypot(x, y)", "hypotl(x, y)", 4.0),
    ("TO_REAL(ilogb(x))", "isnan(x) ? INT_MAX : x == 0 ? INT_MIN : ilogbl(x)", 0.5),
    ("ldexp(x, n)", "ldexpl(x, n)", 0.5),
    ("log(x)", "logl(x)", 3.0),
    ("log2(x)", "log2l(x)", 3.0),
    ("log10(x)", "log10l(x)", 3.0),
    ("log1p(x)", "log1pl(x)", 2.0),
    ("logb(x)", "logbl(x)", 0.0),
    // The specification sets no bound. Beside its negative zeros, no short formula could keep one.
    ("lgamma(fabs(x))", "lgammal(fabsl(x))", 16.0),
    (
        "maxmag(x, y)",
        "fabsl(x) > fabsl(y) ? x : fabsl(y) >= fabsl(x) && x != -y || x == y ? y : fmaxl(x, y)",
        0.0,
    ),
    (
        "minmag(x, y)",
        "fabsl(x) < fabsl(y) ? x : fabsl(y) <= fabsl(x) && x != -y || x == y ? y : fminl(x, y)",
        0.0,
    ),
    ("modf(x, &whole)", "modfl(x, &whole)", 0.0),
    ("(modf(x, &whole), whole)", "truncl(x)", 0.0),
    (
        "nextafter(x, y)",
        "digits == 11 ? next_half(x, y) : digits == 24 ? nextafterf(x, y) : nextafter(x, y)",
        0.0,
    ),
    ("pow(x, y)", "powl(x, y)", 16.0),
    ("pown(x, n)", "powl(x, n)", 16.0),
    ("powr(x, y)", "power_of_positive(x, y)", 16.0),
    ("remainder(x, y)", "remainderl(x, y)", 0.0),
    ("remquo(x, y, &exponent)", "remainderl(x, y)", 0.0),
    ("(remquo(x, y, &exponent), TO_REAL(exponent % 128))", "quotient_bits(x, y)", 0.0),
    ("rint(x)", "rintl(x)", 0.0),
    ("rootn(x, n)", "root(x, n)", 16.0),
    ("round(x)", "roundl(x)", 0.0),
    ("rsqrt(x)", "1 / sqrtl(x)", 2.0),
    ("sin(x)", "sinl(x)", 4.0),
    ("sincos(x, &whole)", "sinl(x)", 4.0),
    ("(sincos(x, &whole), whole)", "cosl(x)", 4.0),
    ("sinh(x)", "sinhl(x)", 4.0),
    ("sinpi(x)", "sin_pi(x)", 4.0),
    ("x / y", "x / y", 2.5),
    ("sqrt(x)", "sqrtl(x)", 0.501),
    ("tan(x)", "tanl(x)", 5.0),
    ("tanh(x)", "tanhl(x)", 5.0),
    ("tanpi(x)", "sin_pi(x) / cos_pi(x)", 6.0),
    ("tgamma(x)", "tgammal(x)", 16.0),
    ("trunc(x)", "truncl(x)", 0.0),
];

/// For floats only. The specification leaves `native_*` open; these bounds are the ones that we document.
/// Adding 2 turns an absolute error into ulp of about 2^-22.
const REDUCED: &[Function] = &[
    ("half_cos(x)", "cosl(x)", 8192.0),
    ("half_sin(x)", "sinl(x)", 8192.0),
    ("half_tan(x)", "tanl(x)", 8192.0),
    ("half_divide(x, y)", "x / y", 8192.0),
    ("half_exp(x)", "expl(x)", 8192.0),
    ("half_exp2(x)", "exp2l(x)", 8192.0),
    ("half_exp10(x)", "exp10l(x)", 8192.0),
    ("half_log(x)", "logl(x)", 8192.0),
    ("half_log2(x)", "log2l(x)", 8192.0),
    ("half_log10(x)", "log10l(x)", 8192.0),
    ("half_powr(x, y)", "power_of_positive(x, y)", 8192.0),
    ("half_recip(x)", "1 / x", 8192.0),
    ("half_rsqrt(x)", "1 / sqrtl(x)", 8192.0),
    ("half_sqrt(x)", "sqrtl(x)", 8192.0),
    ("2 + native_cos(WITHIN(x, 3.25f))", "2 + cosl(WITHIN(x, 3.25))", 32.0),
    ("2 + native_sin(WITHIN(x, 3.25f))", "2 + sinl(WITHIN(x, 3.25))", 32.0),
    ("2 + native_tan(WITHIN(x, 0.75f))", "2 + tanl(WITHIN(x, 0.75))", 32.0),
    ("2 + fabs(native_log(x))", "2 + fabsl(logl(x))", 8.0),
    ("2 + fabs(native_log2(x))", "2 + fabsl(log2l(x))", 8.0),
    ("2 + fabs(native_log10(x))", "2 + fabsl(log10l(x))", 8.0),
    ("native_divide(x, fmax(WITHIN(y, 9.0f), 1.0f))", "x / fmaxl(WITHIN(y, 9), 1)", 3.0),
    ("native_recip(x)", "1 / x", 2.0),
    ("native_rsqrt(x)", "1 / sqrtl(x)", 2.0),
    ("native_sqrt(x)", "sqrtl(x)", 2.0),
    ("native_exp(fmax(x, -86.0f))", "expl(fmaxl(x, -86))", 128.0),
    ("native_exp2(fmax(x, -125.0f))", "exp2l(fmaxl(x, -125))", 3.0),
    ("native_exp10(fmax(x, -37.0f))", "exp10l(fmaxl(x, -37))", 128.0),
    (
        "native_powr(WITHIN(x, 1e3f), WITHIN(y, 0.5f))",
        "power_of_positive(WITHIN(x, 1e3), WITHIN(y, 0.5))",
        256.0,
    ),
];

/// What `-cl-fast-relaxed-math` changes, on one device or another.
const RELAXED: &[Function] = &[
    ("2 + cos(WITHIN(x, 3.25f))", "2 + cosl(WITHIN(x, 3.25))", 32.0),
    ("2 + sin(WITHIN(x, 3.25f))", "2 + sinl(WITHIN(x, 3.25))", 32.0),
    ("2 + fabs(log(x))", "2 + fabsl(logl(x))", 4.0),
    ("2 + fabs(log2(x))", "2 + fabsl(log2l(x))", 4.0),
    ("exp(x)", "expl(x)", 128.0),
    ("exp2(x)", "exp2l(x)", 3.0),
    ("pow(x, y)", "powl(x, y)", 8192.0),
    ("powr(x, WITHIN(y, 64.0f))", "power_of_positive(x, WITHIN(y, 64))", 8192.0),
];

/// These pass on an argument's NaN. Every other NaN has the bits of `NAN`.
const MOVES: [&str; 4] = ["copysign(x, y)", "fabs(x)", "fmax(x, y)", "fmin(x, y)"];

const FLUSH: &str = "-cl-denorms-are-zero";

/// Three kernels for each function: on scalars, on vectors, and on constants.
fn source<T: Real>(functions: &[Function], constants: &[(T, T)]) -> String {
    let real = T::NAME;
    let literal = |value: T| format!("({real})as_double({}UL)", value.into().to_bits());
    let mut source = String::from("#define WITHIN(x, size) clamp(x, -size, size)\n");
    for (number, (call, ..)) in functions.iter().enumerate() {
        for width in ["", "3"] {
            let call = call.replace("TO_REAL", &format!("convert_{real}{width}"));
            source += &format!(
                "static {real}{width} f{number}_{width}({real}{width} x, {real}{width} y) {{
                    {real}{width} whole; int{width} exponent, n = convert_int{width}_sat(y); return {call};
                }}\n"
            );
        }
        let parameters = format!("global {real} *out, global const {real} *x, global const {real} *y");
        let folded =
            constants.iter().map(|&(x, y)| format!("*out++ = f{number}_({}, {});", literal(x), literal(y)));
        source += &format!(
            "kernel void scalar{number}({parameters}) {{ size_t i = get_global_id(0); out[i] = f{number}_(x[i], y[i]); }}
            kernel void vector{number}({parameters}) {{
                size_t i = get_global_id(0); vstore3(f{number}_3(vload3(i, x), vload3(i, y)), i, out);
            }}
            kernel void folded{number}({parameters}) {{ {} }}\n",
            folded.collect::<String>()
        );
    }
    source
}

/// Where an algorithm has the least to spare, and `random` seldom goes.
fn hard_arguments<T: Real>(rng: &mut fastrand::Rng) -> Vec<(T, T)> {
    // The float and the double that lie closest to a multiple of pi / 2.
    let closest = [16367173.0 * 2f64.powi(72), 6381956970095103.0 * 2f64.powi(797)];
    let mut pairs: Vec<_> = closest.into_iter().flat_map(|x| [(x, 1.0), (-x, 1.0)]).collect();
    for _ in 0..500 {
        // The exponent of a result which is about to overflow, or to underflow.
        let exponent = (f64::from(T::MIN_EXPONENT) + 12.0 - rng.f64() * f64::from(T::DIGITS + 16))
            * if rng.bool() { 1.0 } else { -1.0 };
        let base = 0.7 + 0.75 * rng.f64();
        let quarter_turns = (rng.f64() * 60.0).exp2().round();
        pairs.extend([(base, exponent / base.log2()), (quarter_turns * FRAC_PI_2, base)]);
        pairs.extend([1.0, LN_2, LOG10_2].map(|factor| (exponent * factor, base)));
    }
    pairs.into_iter().map(|(x, y)| (T::round_from(x), T::round_from(y))).collect()
}

fn check<T: Real>(functions: &[Function], options: &str) {
    let samples = env::var("MATH_SAMPLES").map_or(30_000, |count| count.parse().unwrap());
    let mut rng = fastrand::Rng::with_seed(7);
    let specials = specials::<T>();
    let mut constants: Vec<_> = [(0, 1), (1, 0), (20, 6), (7, 20), (3, 8), (19, 9), (16, 12)]
        .map(|(x, y)| (specials[x], specials[y]))
        .into();
    constants
        .extend([(0.3, 1.7), (-77.7, 5.0), (1.1, 300.5)].map(|(x, y)| (T::round_from(x), T::round_from(y))));
    let mut arguments = constants.clone();
    arguments.extend(specials.iter().flat_map(|&x| specials.iter().map(move |&y| (x, y))));
    arguments.extend(hard_arguments::<T>(&mut rng));
    arguments.extend(T::every().into_iter().map(|x| (x, random(&mut rng))));
    let count = (arguments.len() + samples).next_multiple_of(3 * 64);
    arguments.resize_with(count, || (random(&mut rng), random(&mut rng)));
    let (xs, ys): (Vec<T>, Vec<T>) = arguments.into_iter().unzip();

    let judge = Judge::new(functions.iter().map(|function| function.1));
    let tiers = Tiers::build(&source(functions, &constants), options);
    let mut faults = Vec::new();
    for (number, &(call, _, bound)) in functions.iter().enumerate() {
        let run =
            |tier, form, size| tiers.run_at::<T, T>(tier, &format!("{form}{number}"), &[&xs, &ys], size);
        let results = run(1, "scalar", [count, 1]);
        let show = |at: usize| format!("{call} of {:?}, {:?} is {:?}", xs[at], ys[at], results[at]);
        let judged = if options.contains(FLUSH) { Judge::flushed_ulp_error } else { Judge::ulp_error };
        let errors = (0..count).map(|at| (judged(&judge, number, xs[at], ys[at], results[at]), at));
        let (error, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        println!("{} {call}: {error:.2} ulp", T::NAME);
        let is_nvidia = std::env::var("CRULLER_TEST_DEVICE").is_ok_and(|device| device == "nvidia");
        // NVIDIA's square root of a float is approximate, which the specification allows.
        let bound = if is_nvidia && call == "sqrt(x)" && T::NAME == "float" { 2.0 } else { bound };
        if error > bound {
            faults.push(format!("{}: {error:.2} ulp off", show(at)));
        }
        let is_stray = |result: T| result.is_other_nan() && !MOVES.contains(&call);
        if let Some(at) = results.iter().position(|&result| is_stray(result)) {
            faults.push(format!("{}, but not with the bits of NAN", show(at)));
        }
        for (tier, form, size) in
            [(2, "scalar", [count, 1]), (1, "vector", [count / 3, 3]), (2, "folded", [1, constants.len()])]
        {
            // A quotient of constants is exact at both tiers, where a GPU's own is only close.
            // What is folded before the tiers part may also keep its denormals.
            if form == "folded" && (call == "x / y" || options.contains(FLUSH)) {
                continue;
            }
            let other = run(tier, form, size);
            if let Some(at) = (0..other.len()).find(|&at| !other[at].same(results[at]) || is_stray(other[at]))
            {
                faults.push(format!("{}, but {:?} when {form} at tier {tier}", show(at), other[at]));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn floats_keep_their_bounds() {
    check::<f32>(FUNCTIONS, "");
}

#[test]
fn doubles_keep_their_bounds() {
    check::<f64>(FUNCTIONS, "");
}

/// They are floats rounded once more, which is well within the specification.
#[test]
fn every_half_keeps_its_bounds() {
    let bound =
        |call: &str, of_floats: f64| if call.starts_with("fract") { of_floats } else { of_floats.min(0.51) };
    let functions: Vec<_> =
        FUNCTIONS.iter().map(|&(call, want, ulp)| (call, want, bound(call, ulp))).collect();
    check::<Half>(&functions, "");
}

#[test]
fn reduced_precision_keeps_its_bounds() {
    check::<f32>(REDUCED, "");
    check::<f32>(RELAXED, "-cl-fast-relaxed-math");
}

#[test]
fn floats_keep_their_bounds_with_denormals_flushed() {
    check::<f32>(FUNCTIONS, FLUSH);
}

#[test]
fn doubles_keep_their_bounds_with_denormals_flushed() {
    check::<f64>(FUNCTIONS, FLUSH);
}

#[test]
fn reduced_precision_keeps_its_bounds_with_denormals_flushed() {
    check::<f32>(REDUCED, FLUSH);
    check::<f32>(RELAXED, &format!("{FLUSH} -cl-fast-relaxed-math"));
}

/// Our own polynomials use most of their allowance, so samples are not enough. The reference here is the
/// builtin for doubles, which the tests above vouch for.
#[test]
#[ignore = "takes minutes"]
fn every_float_keeps_its_bound() {
    const OURS: &str = "acos acosh acospi asin asinh asinpi atan atanh atanpi cbrt cos cosh cospi erf erfc exp exp2 \
        exp10 expm1 log log2 log10 log1p sin sinh sinpi tan tanh";
    for name in env::var("MATH_FUNCTIONS").as_deref().unwrap_or(OURS).split(' ') {
        let source = format!(
            "kernel void worst(global double *out) {{
                double worst = 0;
                for (uint low = 0; low < 1 << 12; low++) {{
                    float x = as_float((uint)get_global_id(0) << 12 | low);
                    double got = {name}(x), want = {name}((double)x);
                    if (isnan(got) != isnan(want)) worst = INFINITY;
                    got = clamp(got, -0x1p128, 0x1p128), want = clamp(want, -0x1p128, 0x1p128);
                    double binade = fmax(as_double(as_long(want) & 0x7ffL << 52), 0x1p-126);
                    worst = fmax(worst, fabs(got - want) / binade * 0x1p23);
                }}
                out[get_global_id(0)] = worst;
            }}"
        );
        let errors = Tiers::build(&source, "").run_at::<u8, f64>(2, "worst", &[], [1 << 20, 1]);
        let error = errors.into_iter().fold(0.0, f64::max);
        println!("{name}: {error:.2} ulp");
        let (.., bound) = FUNCTIONS.iter().find(|function| function.0 == format!("{name}(x)")).unwrap();
        assert!(error <= *bound, "{name}");
    }
}
