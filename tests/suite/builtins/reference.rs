//! Judges results by the C library's `long double` functions, which have 11 bits more than a double.
//! Rust has no such type, so the judge is compiled from C, and loaded.

use std::fs;

use libloading::Library;

use super::Real;
use crate::support::c_compiler;

type UlpError = extern "C" fn(which: usize, x: f64, y: f64, got: f64, digits: i32, min_exponent: i32) -> f64;

pub struct Judge {
    ulp_error: UlpError,
    _library: Library,
}

impl Judge {
    /// Each reference is a C expression of the reals `x` and `y`, and of `n`, which is `y` as an int.
    pub fn new<'a>(references: impl Iterator<Item = &'a str>) -> Self {
        let cases: String = references
            .enumerate()
            .map(|(which, want)| format!("case {which}: want = {want}; break;\n"))
            .collect();
        let source = format!(
            "{}
            double judge(unsigned long which, double x_, double y_, double got, int digits, int min_exponent) {{
                real x = x_, y = y_, want = NAN, whole;
                int n = saturate(y), exponent;
                switch (which) {{ {cases} }}
                return ulp_error(want, got, digits, min_exponent);
            }}",
            include_str!("reference.h")
        );
        let dir = tempfile::tempdir().unwrap();
        let text = dir.path().join("judge.c");
        let object = dir.path().join("judge.so");
        fs::write(&text, source).unwrap();
        let status = c_compiler().args(["-shared", "-fPIC", "-o"]).args([&object, &text]).arg("-lm").status();
        assert!(status.unwrap().success());
        // SAFETY: the library is the text above, where `judge` has this type, and it stays loaded with `self`.
        unsafe {
            let library = Library::new(object).unwrap();
            Self { ulp_error: *library.get(b"judge").unwrap(), _library: library }
        }
    }

    /// The error of `got` against reference number `which`. It is infinite for a wrong NaN or a zero of the wrong sign.
    pub fn ulp_error<T: Real>(&self, which: usize, x: T, y: T, got: T) -> f64 {
        (self.ulp_error)(which, x.into(), y.into(), got.into(), T::DIGITS, T::MIN_EXPONENT)
    }

    /// The least error under the specification's "Edge Case Behavior in Flush To Zero Mode". A subnormal argument
    /// may count as a zero, a subnormal result may become one, and neither zero has a defined sign.
    pub fn flushed_ulp_error<T: Real>(&self, which: usize, x: T, y: T, got: T) -> f64 {
        let least_normal = 2f64.powi(T::MIN_EXPONENT - 1);
        let readings = |value: T| match value.into().abs() {
            size if size > 0.0 && size < least_normal => vec![value, T::round_from(0.0), T::round_from(-0.0)],
            _ => vec![value],
        };
        // The error that zero has against the least normal number.
        let subnormal_error = 2f64.powi(T::DIGITS - 1);
        let error = |x: T, y: T| match self.ulp_error(which, x, y, got) {
            error if got.into() != 0.0 => error,
            error if error.is_finite() => (error - subnormal_error).max(0.0),
            _ => self.ulp_error(which, x, y, T::round_from(-got.into())),
        };
        let pairs = readings(x).into_iter().flat_map(|x| readings(y).into_iter().map(move |y| (x, y)));
        pairs.map(|(x, y)| error(x, y)).fold(f64::INFINITY, f64::min)
    }
}
