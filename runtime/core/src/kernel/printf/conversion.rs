//! Prints one value as C's `printf` does.
//!
//! C libraries differ in NaNs, pointers, hexadecimal floats and the last digits, and follow the host's locale and
//! rounding mode. This gives the same text everywhere, which is that of glibc in the C locale.

/// A conversion without its length modifier. The value has its size already.
#[derive(Debug)]
pub(super) struct Conversion<'a> {
    /// Any of `-+ #0`.
    pub flags: &'a [u8],
    /// The least width of the field. A negative one stands for the flag `-`.
    pub width: i32,
    pub precision: Option<usize>,
    /// Such as `d` or `f`.
    pub letter: u8,
}

const DEFAULT_PRECISION: usize = 6;
const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const FRACTION_HEX_DIGITS: usize = FRACTION_BITS as usize / 4;

impl Conversion<'_> {
    /// For `d` and `i`.
    pub fn signed(&self, value: i64) -> Vec<u8> {
        self.integer(self.sign(value < 0), self.least_digits(value.unsigned_abs().to_string()))
    }

    /// For `o`, `u`, `x` and `X`.
    pub fn unsigned(&self, value: u64) -> Vec<u8> {
        match self.letter {
            b'u' => self.integer("", self.least_digits(value.to_string())),
            b'o' => {
                let digits = self.least_digits(format!("{value:o}"));
                let needs_zero = self.has(b'#') && !digits.starts_with('0');
                self.integer(if needs_zero { "0" } else { "" }, digits)
            }
            _ => {
                let prefix = if self.has(b'#') && value != 0 { "0x" } else { "" };
                self.integer(prefix, self.least_digits(format!("{value:x}")))
            }
        }
    }

    /// For `p`.
    pub fn address(&self, address: u64) -> Vec<u8> {
        if address == 0 {
            return self.field(b"(nil)");
        }
        self.integer(&format!("{}0x", self.sign(false)), self.least_digits(format!("{address:x}")))
    }

    /// For `s`.
    pub fn string(&self, text: &[u8]) -> Vec<u8> {
        let text = text.split(|&byte| byte == 0).next().unwrap_or_default();
        self.field(&text[..text.len().min(self.precision.unwrap_or(usize::MAX))])
    }

    /// For `f`, `e`, `g`, `a` and their capitals.
    pub fn float(&self, value: f64) -> Vec<u8> {
        let sign = self.sign(value.is_sign_negative());
        let size = value.abs();
        if !value.is_finite() {
            return self.number(sign, if value.is_nan() { "nan" } else { "inf" }, false);
        }
        let precision = self.precision.unwrap_or(DEFAULT_PRECISION);
        let (prefix, (mut digits, exponent)) = match self.letter.to_ascii_lowercase() {
            b'f' => ("", fixed(size, precision)),
            b'e' => ("", scientific(size, precision)),
            b'g' => ("", general(size, precision.max(1), self.has(b'#'))),
            _ => ("0x", hexadecimal(size, self.precision)),
        };
        if self.has(b'#') && !digits.contains('.') {
            digits.push('.');
        }
        self.number(&[sign, prefix].concat(), &(digits + &exponent), true)
    }

    /// For `c`, and whatever else is only padded with spaces.
    pub fn field(&self, text: &[u8]) -> Vec<u8> {
        let spaces = vec![b' '; self.room_beside(text.len())];
        if self.is_left_aligned() { [text, &spaces].concat() } else { [&spaces, text].concat() }
    }

    fn integer(&self, prefix: &str, digits: String) -> Vec<u8> {
        self.number(prefix, &digits, self.precision.is_none())
    }

    fn number(&self, prefix: &str, digits: &str, may_pad_with_zeros: bool) -> Vec<u8> {
        let pads_with_zeros = may_pad_with_zeros && self.has(b'0') && !self.is_left_aligned();
        let zeros = if pads_with_zeros { self.room_beside(prefix.len() + digits.len()) } else { 0 };
        let mut text = [prefix, &"0".repeat(zeros), digits].concat();
        if self.letter.is_ascii_uppercase() {
            text.make_ascii_uppercase();
        }
        self.field(text.as_bytes())
    }

    /// An integer's precision is the least number of digits, so with 0 a zero has none.
    fn least_digits(&self, digits: String) -> String {
        format!("{:0>1$}", digits.trim_start_matches('0'), self.precision.unwrap_or(1))
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        if is_negative {
            "-"
        } else if self.has(b'+') {
            "+"
        } else if self.has(b' ') {
            " "
        } else {
            ""
        }
    }

    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn is_left_aligned(&self) -> bool {
        self.has(b'-') || self.width < 0
    }

    fn room_beside(&self, length: usize) -> usize {
        (self.width.unsigned_abs() as usize).saturating_sub(length)
    }
}

/// A float's digits with their point, and the exponent that follows them.
type Parts = (String, String);

fn fixed(size: f64, precision: usize) -> Parts {
    (format!("{size:.precision$}"), String::new())
}

fn scientific(size: f64, precision: usize) -> Parts {
    let (digits, exponent) = digits_and_exponent(size, precision);
    (digits, format!("e{exponent:+03}"))
}

fn digits_and_exponent(size: f64, precision: usize) -> (String, i32) {
    let text = format!("{size:.precision$e}");
    let (digits, exponent) = text.split_once('e').expect("a finite number has an exponent");
    (digits.into(), exponent.parse().expect("an exponent is a number"))
}

fn general(size: f64, significant: usize, keeps_zeros: bool) -> Parts {
    let (_, exponent) = digits_and_exponent(size, significant - 1);
    let (digits, exponent) = if (-4..significant as i32).contains(&exponent) {
        fixed(size, (significant as i32 - 1 - exponent) as usize)
    } else {
        scientific(size, significant - 1)
    };
    (if keeps_zeros { digits } else { without_trailing_zeros(digits) }, exponent)
}

fn hexadecimal(size: f64, precision: Option<usize>) -> Parts {
    let biased_exponent = size.to_bits() >> FRACTION_BITS;
    let fraction = size.to_bits() % (1 << FRACTION_BITS);
    let (significand, exponent) = match (biased_exponent, fraction) {
        (0, 0) => (0, 0),
        (0, _) => (fraction, f64::MIN_EXP - 1),
        _ => (1 << FRACTION_BITS | fraction, biased_exponent as i32 + f64::MIN_EXP - 2),
    };
    let places = precision.unwrap_or(FRACTION_HEX_DIGITS);
    let exact_places = places.min(FRACTION_HEX_DIGITS);
    let rounded = divide_to_nearest_even(significand, 1 << (4 * (FRACTION_HEX_DIGITS - exact_places)));
    let mut digits = format!("{rounded:00$x}", 1 + exact_places) + &"0".repeat(places - exact_places);
    if places > 0 {
        digits.insert(1, '.');
    }
    (if precision.is_some() { digits } else { without_trailing_zeros(digits) }, format!("p{exponent:+}"))
}

fn divide_to_nearest_even(value: u64, unit: u64) -> u64 {
    let quotient = value / unit;
    let twice_the_rest = value % unit * 2;
    quotient + u64::from(twice_the_rest > unit || twice_the_rest == unit && quotient % 2 == 1)
}

fn without_trailing_zeros(digits: String) -> String {
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.').into() } else { digits }
}

#[cfg(all(test, target_env = "gnu", target_os = "linux"))]
mod tests {
    use std::ffi::CString;

    use super::Conversion;

    fn random_float(random: &mut fastrand::Rng) -> f64 {
        let size = match random.u8(..5) {
            0 => f64::from_bits(random.u64(..)),
            1 => random.choice([0.0, 5e-324, 1e-310, f64::MAX, f64::INFINITY, f64::NAN]).unwrap(),
            // These have ties to round.
            2 => f64::from(random.u16(..)) / f64::from(1 << random.u8(..12)),
            3 => f64::from(random.u8(..)) * 10f64.powi(random.i32(-8..8)),
            _ => random.f32().into(),
        };
        if random.bool() { size } else { -size }
    }

    #[test]
    fn the_text_is_that_of_glibc() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..300_000 {
            let flags: String = "-+ #0".chars().filter(|_| random.u8(..4) == 0).collect();
            let (width, letter) = (random.i32(-12..30), random.choice(*b"diouxXcspfFeEgGaA").unwrap());
            let most = random.choice([3, 20, 400]).unwrap();
            let precision = random.bool().then(|| random.usize(..most));
            let conversion = Conversion { flags: flags.as_bytes(), width, precision, letter };
            macro_rules! glibc {
                ($modifier:literal, $value:expr) => {{
                    let format = CString::new(format!("%{flags}*.*{}{}", $modifier, letter as char)).unwrap();
                    let (mut text, precision) = (vec![0u8; 1024], precision.map_or(-1, |digits| digits as i32));
                    let (buffer, room) = (text.as_mut_ptr().cast(), text.len());
                    // SAFETY: the format takes two `int`s and this value, and `room` is the size of the buffer.
                    let length = unsafe { libc::snprintf(buffer, room, format.as_ptr(), width, precision, $value) };
                    text[..length as usize].to_vec()
                }};
            }
            let (bits, float) = (random.u64(..) >> random.u8(..64), random_float(&mut random));
            let signed = if random.bool() { bits as i64 } else { !bits as i64 };
            let texts = match letter {
                b'd' | b'i' => [conversion.signed(signed), glibc!("ll", signed)],
                b'o' | b'u' | b'x' | b'X' => [conversion.unsigned(bits), glibc!("ll", bits)],
                b'c' => [conversion.field(&[bits as u8]), glibc!("", i32::from(bits as u8))],
                b's' => [conversion.string(b"text\0more"), glibc!("", c"text".as_ptr())],
                b'p' => [conversion.address(bits), glibc!("", bits)],
                _ => [conversion.float(float), glibc!("", float)],
            };
            let [ours, theirs] = texts.map(|text| text.escape_ascii().to_string());
            assert_eq!(ours, theirs, "{conversion:?} of {bits} or {float:e}");
        }
    }
}
