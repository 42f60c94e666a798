//! Turns a launch's `printf` records into text.
//!
//! OpenCL C's formats are C's, with vectors. Each record says what its values are, so no format, however wrong, reads
//! anything else.

mod conversion;

use cruller_abi::printf::{Slot, Table};
pub(super) use cruller_host::output::print_to_stdout as print;

use self::conversion::Conversion;

/// The largest field width or precision. More is a mistake, and could ask for gigabytes.
const WIDEST: u64 = 4096;

/// The text of `records`. `string_at` finds the strings that lie in buffers.
pub(super) fn format(
    table: &Table,
    mut records: &[u8],
    string_at: impl Fn(u64) -> Option<Vec<u8>>,
) -> Vec<u8> {
    let mut text = Vec::new();
    let string = |value: &PrintedValue| {
        let id = matches!(value.slot, Slot::String | Slot::Literal).then(|| value.bits(0))?;
        table.string(value.slot, id).map(Vec::from).or_else(|| string_at(id))
    };
    while let Some(values) = next_record(table, &mut records) {
        let mut values = values.into_iter();
        if let Some(format) = values.next().and_then(|format| string(&format)) {
            format_call(&mut text, &format, values, string);
        }
    }
    text
}

struct PrintedValue<'a> {
    slot: Slot,
    bytes: &'a [u8],
}

impl PrintedValue<'_> {
    fn lane_bytes(&self) -> usize {
        match self.slot {
            Slot::Integer { bytes, .. } | Slot::Float { bytes, .. } => bytes.into(),
            Slot::Literal | Slot::String => 8,
        }
    }

    /// The number of elements in a vector, or 1.
    fn lanes(&self) -> usize {
        match self.slot {
            Slot::Integer { lanes, .. } | Slot::Float { lanes, .. } => lanes.into(),
            Slot::Literal | Slot::String => 1,
        }
    }

    fn bits(&self, lane: usize) -> u64 {
        let size = self.lane_bytes();
        self.bytes[lane * size..][..size].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    /// The low `size` bytes of a lane that C has promoted, as a signed number.
    fn signed(&self, lane: usize, size: usize) -> i64 {
        let unused = 64 - 8 * size.min(self.lane_bytes()).clamp(1, 8);
        (self.bits(lane) << unused) as i64 >> unused
    }

    fn unsigned(&self, lane: usize, size: usize) -> u64 {
        self.bits(lane) & u64::MAX >> (64 - 8 * size)
    }

    fn float(&self, lane: usize) -> f64 {
        match (self.lane_bytes(), self.bits(lane)) {
            (2, bits) => half::f16::from_bits(bits as u16).into(),
            (4, bits) => f32::from_bits(bits as u32).into(),
            (_, bits) => f64::from_bits(bits),
        }
    }
}

fn next_record<'a>(table: &Table, records: &mut &'a [u8]) -> Option<Vec<PrintedValue<'a>>> {
    let index = u64::from_le_bytes(records.split_off(..8)?.try_into().ok()?);
    let call = table.calls.get(index.checked_sub(1)? as usize)?;
    call.slots
        .iter()
        .map(|&slot| Some(PrintedValue { slot, bytes: records.split_off(..slot.size())? }))
        .collect()
}

/// What follows a `%`.
struct Directive<'a> {
    conversion: Conversion<'a>,
    /// The bytes of an integer that its length modifier names.
    size: Option<usize>,
}

fn take_while<'a>(format: &mut &'a [u8], wanted: &[u8]) -> &'a [u8] {
    let count = format.iter().take_while(|byte| wanted.contains(byte)).count();
    format.split_off(..count).unwrap_or_default()
}

fn take(format: &mut &[u8], wanted: u8) -> bool {
    format.first() == Some(&wanted) && format.split_off_first().is_some()
}

fn take_number<'a>(format: &mut &[u8], values: &mut impl Iterator<Item = PrintedValue<'a>>) -> i64 {
    if take(format, b'*') {
        return values.next().map_or(0, |value| value.signed(0, 4).clamp(-(WIDEST as i64), WIDEST as i64));
    }
    let digits = take_while(format, b"0123456789");
    digits.iter().fold(0, |number, digit| WIDEST.min(number * 10 + u64::from(digit - b'0'))) as i64
}

impl<'f> Directive<'f> {
    fn parse<'a>(format: &mut &'f [u8], values: &mut impl Iterator<Item = PrintedValue<'a>>) -> Option<Self> {
        let flags = take_while(format, b"-+ #0");
        let width = take_number(format, values) as i32;
        // A negative precision counts as none.
        let precision = take(format, b'.').then(|| take_number(format, values).try_into().ok()).flatten();
        // The value itself says how many lanes it has.
        take_while(format, b"v0123456789");
        let size = match take_while(format, b"hlzjt") {
            b"" => None,
            b"hh" => Some(1),
            b"h" => Some(2),
            b"hl" => Some(4),
            _ => Some(8),
        };
        Some(Self {
            conversion: Conversion { flags, width, precision, letter: *format.split_off_first()? },
            size,
        })
    }

    /// The text of one lane, unless the letter is not one of OpenCL C's.
    fn text(
        &self,
        value: &PrintedValue,
        lane: usize,
        string: impl Fn(&PrintedValue) -> Option<Vec<u8>>,
    ) -> Option<Vec<u8>> {
        let conversion = &self.conversion;
        let size = self.size.unwrap_or(if value.lanes() == 1 { 4 } else { 8 });
        Some(match conversion.letter {
            b'd' | b'i' => conversion.signed(value.signed(lane, size)),
            b'o' | b'u' | b'x' | b'X' => conversion.unsigned(value.unsigned(lane, size)),
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => conversion.float(value.float(lane)),
            b'c' => conversion.field(&[value.bits(lane) as u8]),
            b'p' => conversion.address(value.bits(lane)),
            b's' => conversion.string(string(value).as_deref().unwrap_or(b"(null)")),
            _ => return None,
        })
    }
}

/// A conversion that is malformed, or has no argument, is printed as it stands.
fn format_call<'a>(
    text: &mut Vec<u8>,
    mut format: &[u8],
    mut values: impl Iterator<Item = PrintedValue<'a>>,
    string: impl Fn(&PrintedValue) -> Option<Vec<u8>>,
) {
    while let Some(&byte) = format.first() {
        let before = format;
        format = &format[1..];
        if byte != b'%' || take(&mut format, b'%') {
            text.push(byte);
            continue;
        }
        let written = Directive::parse(&mut format, &mut values).and_then(|directive| {
            let value = values.next()?;
            for lane in 0..value.lanes() {
                if lane > 0 {
                    text.push(b',');
                }
                text.extend(directive.text(&value, lane, &string)?);
            }
            Some(())
        });
        if written.is_none() {
            text.extend(&before[..before.len() - format.len()]);
        }
    }
}

#[cfg(test)]
mod tests {
    use cruller_abi::printf::{Call, Slot, Table, constant_id};

    fn printed(format: &[u8], args: &[(Slot, &[u8])]) -> String {
        let slots = [Slot::String].into_iter().chain(args.iter().map(|arg| arg.0)).collect();
        let table = Table { calls: vec![Call { slots }], constants: vec![format.into(), b"text".into()] };
        let mut record = [1, constant_id(0)].map(u64::to_le_bytes).concat();
        for (_, bytes) in args {
            record.extend(*bytes);
            record.resize(record.len().next_multiple_of(8), 0);
        }
        String::from_utf8_lossy(&super::format(&table, &record, |_| None)).into()
    }

    const INT: Slot = Slot::Integer { bytes: 4, lanes: 1 };
    const MINUS_ONE: (Slot, &[u8]) = (INT, &[0xff; 4]);

    #[test]
    fn length_modifiers_undo_promotion() {
        assert_eq!(printed(b"%d %u %hhx %hu 100%%", &[MINUS_ONE; 4]), "-1 4294967295 ff 65535 100%");
    }

    #[test]
    fn each_lane_takes_the_width_and_precision() {
        let floats =
            (Slot::Float { bytes: 4, lanes: 2 }, &[0.25f32, -8.0].map(f32::to_le_bytes).concat()[..]);
        let chars = (Slot::Integer { bytes: 1, lanes: 3 }, &[1, 2, 200][..]);
        let text = (Slot::String, &constant_id(1).to_le_bytes()[..]);
        assert_eq!(
            printed(b"%6.2v2hlf|%v3hhd|%-5.3s|", &[floats, chars, text]),
            "  0.25, -8.00|1,2,-56|tex  |"
        );
    }

    #[test]
    fn what_c_libraries_differ_in_is_the_same_on_every_system() {
        let values = [-f64::NAN, f64::INFINITY, 1e5, 0.5, 2.5, 1.5, 5e-324, 0.1, 0.0].map(f64::to_le_bytes);
        let args = values.each_ref().map(|bytes| (Slot::Float { bytes: 8, lanes: 1 }, &bytes[..]));
        assert_eq!(
            printed(b"%f %05F %e %.0f %.0f %a %a %.20f %p", &args),
            "-nan   INF 1.000000e+05 0 2 0x1.8p+0 0x0.0000000000001p-1022 0.10000000000000000555 (nil)"
        );
    }

    #[test]
    fn a_wrong_format_reads_nothing_else() {
        assert_eq!(printed(b"%s %n %d %", &[MINUS_ONE; 2]), "(null) %n %d %");
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..5000 {
            let format: Vec<_> = (0..12).map(|_| random.choice(*b"%%%*.-09vhlsndfcp$").unwrap()).collect();
            assert!(printed(&format, &[MINUS_ONE, (Slot::String, &[9]), MINUS_ONE]).len() < 30_000);
        }
    }
}
