//! OpenCL C's builtins as bitcode, with the header that every kernel starts from.
//!
//! The builtins are libclc's, and ours (`cl/`) for what it lacks, gets wrong or does slowly. Opening
//! them as one module would take longer than the rest of a build, so the build script splits them into
//! small modules that stand alone. All of it is embedded as plain bytes, which cost nothing until read.

mod dialect;

use std::ops::Range;

pub use dialect::{Dialect, PRELUDE_PATH};

/// Clang's `opencl-c-base.h`, corrected, and with the triple's macros hidden. Clang declares the builtin
/// functions themselves on demand.
pub static PRELUDE: TerminatedText =
    TerminatedText(include_bytes!(concat!(env!("OUT_DIR"), "/prelude.h.nul")));

/// A hash of what the build took from its machine: Clang's header and libclc.
pub const IMPORTS_ID: &str = env!("CRULLER_IMPORTS_ID");

static MODULES: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/modules")));
static NAMES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/names"));
/// An `IndexEntry` for each builtin, sorted by name.
static INDEX: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/index"));
/// One for each of `Dialect::precompiled`.
static PCHS: &[&Aligned<[u8]>] = &include!(concat!(env!("OUT_DIR"), "/pchs.rs"));

/// Clang reads the tables of a PCH in place, as words.
#[repr(C, align(16))]
struct Aligned<T: ?Sized>(T);

/// Source text that a NUL follows in memory, which lets Clang lex it without a copy.
pub struct TerminatedText(&'static [u8]);

impl TerminatedText {
    /// Without the NUL.
    pub fn bytes(&self) -> &'static [u8] {
        &self.0[..self.0.len() - 1]
    }
}

/// A small module that defines the builtin with this mangled name.
///
/// Its builtins are `linkonce_odr`, optimised, and call nothing but LLVM's intrinsics and the
/// `__cruller_*` hooks that each back end lowers.
pub fn bitcode_for(symbol: &str) -> Option<&'static [u8]> {
    IndexEntry::find(symbol).map(|entry| &MODULES.0[entry.module])
}

/// The scalar operations that a call of this builtin becomes.
pub fn operations_in(symbol: &str) -> Option<usize> {
    IndexEntry::find(symbol).map(|entry| entry.operations)
}

/// What the index says of one builtin, in five words.
struct IndexEntry {
    /// Its bytes in `NAMES`.
    name: Range<usize>,
    /// Its module's bytes in `MODULES`.
    module: Range<usize>,
    operations: usize,
}

impl IndexEntry {
    fn read(words: &[[u8; 4]; 5]) -> Self {
        let word = |index: usize| u32::from_le_bytes(words[index]) as usize;
        Self { name: word(0)..word(1), module: word(2)..word(3), operations: word(4) }
    }

    fn find(symbol: &str) -> Option<Self> {
        let (entries, _) = INDEX.as_chunks::<4>().0.as_chunks::<5>();
        let at =
            entries.binary_search_by(|words| NAMES[Self::read(words).name].cmp(symbol.as_bytes())).ok()?;
        Some(Self::read(&entries[at]))
    }
}

impl Dialect {
    /// The prelude as the Clang of our build precompiled it. Another Clang will refuse it.
    pub fn pch(self) -> Option<&'static [u8]> {
        Self::precompiled().position(|each| each == self).map(|at| &PCHS[at].0)
    }
}

#[cfg(test)]
mod tests {
    use super::bitcode_for;

    #[test]
    fn builtins_come_in_small_modules() {
        for symbol in ["_Z13get_global_idj", "_Z3expf", "_Z3maxDv4_iS_", "__translate_sampler_initializer"] {
            let module = bitcode_for(symbol).unwrap();
            assert!(module.starts_with(b"BC") && module.len() < 16 << 10, "{symbol}: {} bytes", module.len());
            assert!(module.windows(symbol.len()).any(|name| name == symbol.as_bytes()), "{symbol}");
        }
    }

    #[test]
    fn other_names_have_none() {
        for symbol in ["", "exp", "_Z3exp", "_Z3expff", "~"] {
            assert_eq!(bitcode_for(symbol), None);
        }
    }
}
