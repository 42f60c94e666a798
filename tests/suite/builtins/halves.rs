//! Halves on the host, and what only they have to get right. The other files treat them as one more kind of real.

use bytemuck::{Pod, Zeroable};

use super::{Real, Tiers};

const SIGN: u16 = 0x8000;
const INFINITY: u16 = 0x7c00;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct Half(pub u16);

impl Half {
    /// `round` takes a number to an integer.
    pub fn rounded(x: f64, round: fn(f64) -> f64) -> Self {
        if x.is_nan() {
            return Self(!SIGN);
        }
        // Any larger number rounds as this one, which lies between the largest half and the next step.
        let size = x.abs().min(65530.0);
        let exponent = (-14..=15).rfind(|&exponent| size >= 2f64.powi(exponent)).unwrap_or(-14);
        let steps = round(size.copysign(x) * 2f64.powi(10 - exponent)).abs();
        let magnitude =
            if x.is_infinite() { INFINITY } else { (((exponent + 14) as u16) << 10) + steps as u16 };
        Self(u16::from(x.is_sign_negative()) << 15 | magnitude)
    }
}

impl From<Half> for f64 {
    fn from(Half(bits): Half) -> Self {
        let exponent = i32::from(bits >> 10 & 31);
        let fraction = f64::from(bits & 1023);
        let size = match exponent {
            0 => fraction * 2f64.powi(-24),
            31 if fraction == 0.0 => f64::INFINITY,
            31 => f64::NAN,
            _ => (1024.0 + fraction) * 2f64.powi(exponent - 25),
        };
        if bits & SIGN == 0 { size } else { -size }
    }
}

impl Real for Half {
    const NAME: &str = "half";
    const DIGITS: i32 = 11;
    const MIN_EXPONENT: i32 = -13;

    fn round_from(value: f64) -> Self {
        Self::rounded(value, f64::round_ties_even)
    }

    fn from_random(bits: u64) -> Self {
        Self(bits as u16)
    }

    fn neighbours(self) -> [Self; 2] {
        let (sign, size) = (self.0 & SIGN, self.0 & !SIGN);
        let inner = if size == 0 { sign ^ SIGN | 1 } else { self.0 - 1 };
        let outer = sign | INFINITY.min(size + 1);
        if sign == 0 { [inner, outer] } else { [outer, inner] }.map(Self)
    }

    fn every() -> Vec<Self> {
        (0..=u16::MAX).map(Self).collect()
    }
}

/// Runs `expression` of `x`, `y` and `z` on every `x`, as scalars and as vectors. NaNs must have the bits of `NAN`.
fn check(
    expression: &str,
    others: impl Fn(Half, &mut fastrand::Rng) -> [Half; 2],
    want: impl Fn([f64; 3]) -> f64,
) {
    let xs = Half::every().repeat(4);
    let mut rng = fastrand::Rng::with_seed(5);
    let (ys, zs): (Vec<_>, Vec<_>) = xs.iter().map(|&x| others(x, &mut rng).into()).unzip();
    for (ty, width) in [("half", 1), ("half4", 4)] {
        let source = format!(
            "kernel void k(global {ty} *out, global {ty} *xs, global {ty} *ys, global {ty} *zs) {{
                size_t i = get_global_id(0); {ty} x = xs[i], y = ys[i], z = zs[i]; out[i] = {expression};
            }}"
        );
        let tiers = Tiers::build(&source, "");
        for tier in [1, 2] {
            let results: Vec<Half> = tiers.run_at(tier, "k", &[&xs, &ys, &zs], [xs.len() / width, width]);
            for (at, got) in results.into_iter().enumerate() {
                let operands = [xs[at], ys[at], zs[at]].map(f64::from);
                let want = Half::round_from(want(operands));
                assert_eq!(got.0, want.0, "{expression} of {ty} {operands:?} at tier {tier}");
            }
        }
    }
}

fn any_others(_: Half, rng: &mut fastrand::Rng) -> [Half; 2] {
    [(); 2].map(|()| Half(rng.u16(..)))
}

#[test]
fn each_operator_rounds_to_the_nearest_half() {
    let rounded = |value| f64::from(Half::round_from(value));
    check("(x + y) * z", any_others, |[x, y, z]| rounded(x + y) * z);
    check("-x - y - z", any_others, |[x, y, z]| rounded(-x - y) - z);
}

#[test]
fn fma_rounds_once() {
    // A product of few digits often lies midway between two halves, where a tiny addend decides.
    let others = |_, rng: &mut fastrand::Rng| [Half(rng.u16(..) & 0xfe00), Half(rng.u16(..) & 0x801f)];
    // No sum of these needs more digits than a double has.
    check("fma(x, y, z)", others, |[x, y, z]| x * y + z);
}

#[test]
fn tests_and_comparisons_agree_with_doubles() {
    type Holds = fn(f64, f64) -> bool;
    let tests: [(&str, Holds); 10] = [
        ("isfinite(x)", |x, _| x.is_finite()),
        ("isinf(x)", |x, _| x.is_infinite()),
        ("isnan(x)", |x, _| x.is_nan()),
        ("isnormal(x)", |x, _| x.is_finite() && x.abs() >= 2f64.powi(-14)),
        ("signbit(x)", |x, _| x.is_sign_negative()),
        ("isequal(x, y)", |x, y| x == y),
        ("isless(x, y)", |x, y| x < y),
        ("isgreaterequal(x, y)", |x, y| x >= y),
        ("islessgreater(x, y)", |x, y| x != y && !x.is_nan() && !y.is_nan()),
        ("isunordered(x, y)", |x, y| x.is_nan() || y.is_nan()),
    ];
    // Each test is one binary digit of the result, and `z` is 1.
    let terms =
        tests.iter().zip(0..).map(|((call, _), digit)| format!("({call} ? z * {}.0h : z - z)", 1 << digit));
    let others = |x: Half, rng: &mut fastrand::Rng| [Half(x.0 ^ rng.u16(..) & 0x8401), Half::round_from(1.0)];
    check(&terms.collect::<Vec<_>>().join(" + "), others, |[x, y, _]| {
        tests.iter().zip(0..).map(|((_, holds), digit)| f64::from(u32::from(holds(x, y)) << digit)).sum()
    });
}
