//! The C library's `printf`, without those of the host's modes that change how it prints a number.

use std::ffi::{CString, c_int};

use crate::float::NearestRounding;

/// A conversion, without its length modifier, which follows from the argument.
pub struct Conversion<'a> {
    /// Any of `-+ #0`.
    pub flags: &'a str,
    /// The least width of the field.
    pub width: i32,
    /// Negative if there is none.
    pub precision: i32,
    /// Such as `d` or `f`.
    pub letter: u8,
}

/// What a conversion prints.
pub enum Argument<'a> {
    /// For `d` and `i`.
    Signed(i64),
    /// For `o`, `u`, `x` and `X`.
    Unsigned(u64),
    /// For `f`, `e`, `g`, `a` and their capitals.
    Float(f64),
    /// For `c`.
    Byte(u8),
    /// For `p`.
    Address(usize),
    /// For `s`.
    Text(&'a [u8]),
}

/// Prints numbers the same way in every host. The thread has its own modes again when this is dropped.
pub struct Formatter {
    _modes: (PlainLocale, NearestRounding),
}

impl Formatter {
    /// Sets the modes for the calling thread.
    pub fn enter() -> Self {
        Self { _modes: (PlainLocale::enter(), NearestRounding::enter()) }
    }

    /// Appends `argument` to `text`, unless the conversion is not one for its type. A long number takes tens of KiB of
    /// stack.
    pub fn write(&self, text: &mut Vec<u8>, conversion: &Conversion, argument: Argument) -> Option<()> {
        let &Conversion { flags, width, precision, letter } = conversion;
        if !flags.chars().all(|flag| "-+ #0".contains(flag)) {
            return None;
        }
        macro_rules! append {
            ($modifier:literal, $value:expr) => {{
                let format = CString::new(format!("%{flags}*.*{}{}", $modifier, char::from(letter))).ok()?;
                let value = $value;
                // SAFETY: the format takes two `int`s and a value of this type, and the size is that of the buffer.
                append(text, |buffer, size| unsafe { libc::snprintf(buffer, size, format.as_ptr(), width, precision, value) })
            }};
        }
        match (letter, argument) {
            (b'd' | b'i', Argument::Signed(value)) => append!("ll", value),
            (b'o' | b'u' | b'x' | b'X', Argument::Unsigned(value)) => append!("ll", value),
            (b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A', Argument::Float(value)) => {
                append!("", value)
            }
            (b'c', Argument::Byte(value)) => append!("", c_int::from(value)),
            (b'p', Argument::Address(value)) => append!("", std::ptr::without_provenance::<u8>(value)),
            (b's', Argument::Text(value)) => {
                let terminated = [value, b"\0"].concat();
                append!("", terminated.as_ptr())
            }
            _ => None,
        }
    }
}

/// Appends what an `snprintf` call writes, calling it again if it needs more room.
fn append(text: &mut Vec<u8>, snprintf: impl Fn(*mut libc::c_char, usize) -> c_int) -> Option<()> {
    let (start, mut room) = (text.len(), 64);
    loop {
        text.resize(start + room, 0);
        let length = usize::try_from(snprintf(text[start..].as_mut_ptr().cast(), room)).ok();
        match length {
            Some(length) if length >= room => room = length + 1,
            _ => {
                text.truncate(start + length.unwrap_or(0));
                return length.map(drop);
            }
        }
    }
}

/// Writes through the host's `stdout`, so that the text keeps its place among the host's own.
pub fn print(text: &[u8]) {
    unsafe extern "C" {
        static mut stdout: *mut libc::FILE;
    }
    // SAFETY: `text` is valid for its length, and the C library locks the stream.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}

/// While this lives, this thread's decimal point is a point, whatever the host's locale.
struct PlainLocale {
    ours: libc::locale_t,
    host: libc::locale_t,
}

impl PlainLocale {
    fn enter() -> Self {
        // SAFETY: the name is a C string. Given null, should that fail, `uselocale` changes nothing.
        unsafe {
            let ours = libc::newlocale(libc::LC_ALL_MASK, c"C".as_ptr(), std::ptr::null_mut());
            Self { ours, host: libc::uselocale(ours) }
        }
    }
}

impl Drop for PlainLocale {
    fn drop(&mut self) {
        if !self.ours.is_null() {
            // SAFETY: both are locales from `enter`, and ours is out of use when it is freed.
            unsafe {
                libc::uselocale(self.host);
                libc::freelocale(self.ours);
            }
        }
    }
}
