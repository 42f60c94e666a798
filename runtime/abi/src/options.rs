//! The option strings of `clBuildProgram`, `clCompileProgram` and `clLinkProgram`.
//!
//! They are parsed here and never handed to Clang as text, so a user cannot reach its other flags.
//! They are bytes, because a path or a macro need not be UTF-8.

use serde::{Deserialize, Serialize};

use crate::{Language, VersionNumber};

/// Why an option string was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OptionError {
    #[error("unknown option '{0}'")]
    Unknown(String),
    #[error("option '{0}' needs a value")]
    MissingValue(&'static str),
    #[error("'{0}' does not start with the name of a macro")]
    BadMacro(String),
    #[error("a quote in the options is never closed")]
    OpenQuote,
    #[error("'-enable-link-options' needs '-create-library'")]
    LinkOptionsWithoutLibrary,
}

/// A `-D` or a `-U`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Macro {
    /// With its parameters, if it has any.
    pub name: Vec<u8>,
    /// `None` undefines it.
    pub body: Option<Vec<u8>>,
}

/// What becomes of warnings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Warnings {
    #[default]
    Logged,
    Ignored,
    Errors,
}

/// What a kernel offers a debugger, on the CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Debugging {
    /// Only its name.
    #[default]
    Off,
    /// From `-g`: its lines, and under a debugger code that can be stepped.
    OnDemand,
    /// From `-g -cl-opt-disable`: code that can be stepped, whether a debugger is there or not.
    Always,
}

/// The options of a build or a compile.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BuildOptions {
    macros: Vec<Macro>,
    include_dirs: Vec<Vec<u8>>,
    source_name: Option<Vec<u8>>,
    has_debug_info: bool,
    is_unoptimised: bool,
    version: Option<VersionNumber>,
    warnings: Warnings,
    single_precision_constants: bool,
    fast_math: bool,
    flushes_denormals: bool,
    exact_division: bool,
    kernel_arg_info: bool,
    uniform_groups: bool,
    is_checked: bool,
}

/// Options that allow a liberty which we do not take. A link accepts them too.
const MATH_LIBERTIES: [&[u8]; 5] = [
    b"-cl-no-signed-zeros",
    b"-cl-no-signed-zeroes",
    b"-cl-unsafe-math-optimizations",
    b"-cl-finite-math-only",
    b"-cl-no-subgroup-ifp",
];

/// Options that ask for what we always do, or for what changes no result.
const WITHOUT_EFFECT: [&[u8]; 2] = [b"-cl-mad-enable", b"-cl-strict-aliasing"];

/// Whether an option only tunes another vendor's compiler, or its warnings.
fn is_foreign_option(word: &[u8]) -> bool {
    const PREFIXES: [&[u8]; 4] = [b"-W", b"-cl-nv-", b"-cl-intel-", b"-nv-"];
    let is_level = matches!(word, [b'-', b'O'] | [b'-', b'O', b'0'..=b'5' | b's' | b'z']);
    is_level || PREFIXES.iter().any(|prefix| word.starts_with(prefix))
}

impl BuildOptions {
    pub fn parse(text: &[u8]) -> Result<Self, OptionError> {
        let mut options = Self::default();
        let mut words = split(text)?.into_iter();
        while let Some(word) = words.next() {
            let mut value = |option, joined: &[u8]| match joined {
                [] => words.next().ok_or(OptionError::MissingValue(option)),
                _ => Ok(joined.to_vec()),
            };
            match word.as_slice() {
                [b'-', b'D', joined @ ..] => options.macros.push(Macro::define(&value("-D", joined)?)?),
                [b'-', b'U', joined @ ..] => options.macros.push(Macro::new(&value("-U", joined)?, None)?),
                [b'-', b'I', joined @ ..] => options.include_dirs.push(value("-I", joined)?),
                b"-s" => options = options.named(&value("-s", b"")?),
                b"-g" => options.has_debug_info = true,
                b"-cl-opt-disable" => options.is_unoptimised = true,
                b"-cl-std=CL1.0" => options.version = Some(VersionNumber::V1_0),
                b"-cl-std=CL1.1" => options.version = Some(VersionNumber::V1_1),
                b"-cl-std=CL1.2" => options.version = Some(VersionNumber::V1_2),
                b"-cl-std=CL2.0" => options.version = Some(VersionNumber::V2_0),
                b"-cl-std=CL3.0" => options.version = Some(VersionNumber::V3_0),
                b"-cl-std=CL3.1" => options.version = Some(VersionNumber::V3_1),
                b"-w" => options.warnings = Warnings::Ignored,
                b"-Werror" if options.warnings == Warnings::Ignored => {}
                b"-Werror" => options.warnings = Warnings::Errors,
                b"-cl-single-precision-constant" => options.single_precision_constants = true,
                b"-cl-fast-relaxed-math" => options.fast_math = true,
                b"-cl-denorms-are-zero" => options.flushes_denormals = true,
                b"-cl-fp32-correctly-rounded-divide-sqrt" => options.exact_division = true,
                b"-cl-uniform-work-group-size" => options.uniform_groups = true,
                b"-cl-kernel-arg-info" => options.kernel_arg_info = true,
                word if MATH_LIBERTIES.contains(&word) || WITHOUT_EFFECT.contains(&word) => {}
                word if is_foreign_option(word) => {}
                word => return Err(OptionError::Unknown(lossy(word))),
            }
        }
        Ok(options)
    }

    /// In the order given.
    pub fn macros(&self) -> &[Macro] {
        &self.macros
    }

    /// In the order given.
    pub fn include_dirs(&self) -> &[Vec<u8>] {
        &self.include_dirs
    }

    /// As `-s` does. An empty name is none.
    #[must_use]
    pub fn named(self, source_name: &[u8]) -> Self {
        Self { source_name: (!source_name.is_empty()).then(|| source_name.into()), ..self }
    }

    pub fn has_source_name(&self) -> bool {
        self.source_name.is_some()
    }

    /// What diagnostics, debuggers and profilers call the source.
    pub fn source_name(&self) -> &[u8] {
        self.source_name.as_deref().unwrap_or(b"program.cl")
    }

    pub fn debugging(&self) -> Debugging {
        match (self.has_debug_info, self.is_unoptimised) {
            (false, _) => Debugging::Off,
            (true, false) => Debugging::OnDemand,
            (true, true) => Debugging::Always,
        }
    }

    /// The version of OpenCL C asked for, which may be one that no device has.
    pub fn version(&self) -> VersionNumber {
        self.version.unwrap_or(Language::DEFAULT_VERSION)
    }

    pub fn warnings(&self) -> Warnings {
        self.warnings
    }

    pub fn single_precision_constants(&self) -> bool {
        self.single_precision_constants
    }

    pub fn fast_math(&self) -> bool {
        self.fast_math
    }

    pub fn flushes_denormals(&self) -> bool {
        self.flushes_denormals
    }

    pub fn exact_division(&self) -> bool {
        self.exact_division
    }

    /// Whether the host has promised that local sizes divide global ones.
    pub fn uniform_groups(&self) -> bool {
        self.uniform_groups
    }

    pub fn kernel_arg_info(&self) -> bool {
        self.kernel_arg_info
    }

    /// Whether the code keeps its assertions, and the lines and names that a checked kernel reports.
    pub fn is_checked(&self) -> bool {
        self.is_checked
    }

    /// No build option turns checks on: the runtime does, from its settings.
    #[must_use]
    pub fn checked_if(self, is_checked: bool) -> Self {
        Self { is_checked, ..self }
    }
}

impl Macro {
    fn define(definition: &[u8]) -> Result<Self, OptionError> {
        match definition.iter().position(|&byte| byte == b'=') {
            Some(at) => Self::new(&definition[..at], Some(&definition[at + 1..])),
            None => Self::new(definition, Some(b"1")),
        }
    }

    fn new(name: &[u8], body: Option<&[u8]>) -> Result<Self, OptionError> {
        if !name.first().is_some_and(|&first| first.is_ascii_alphabetic() || first == b'_') {
            return Err(OptionError::BadMacro(lossy(name)));
        }
        Ok(Self { name: name.to_vec(), body: body.map(<[u8]>::to_vec) })
    }
}

/// The options of a link.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LinkOptions {
    create_library: bool,
    fast_math: bool,
    flushes_denormals: bool,
}

impl LinkOptions {
    pub fn parse(text: &[u8]) -> Result<Self, OptionError> {
        let mut options = Self::default();
        let mut needs_library = false;
        for word in split(text)? {
            match word.as_slice() {
                b"-create-library" => options.create_library = true,
                b"-enable-link-options" => needs_library = true,
                b"-cl-fast-relaxed-math" => options.fast_math = true,
                b"-cl-denorms-are-zero" => options.flushes_denormals = true,
                word if MATH_LIBERTIES.contains(&word) => {}
                word => return Err(OptionError::Unknown(lossy(word))),
            }
        }
        if needs_library && !options.create_library {
            return Err(OptionError::LinkOptionsWithoutLibrary);
        }
        Ok(options)
    }

    pub fn create_library(&self) -> bool {
        self.create_library
    }

    pub fn fast_math(&self) -> bool {
        self.fast_math
    }

    pub fn flushes_denormals(&self) -> bool {
        self.flushes_denormals
    }
}

/// Splits at white space. This is not a shell's quoting, as macros hold C: a single quote groups only
/// where it opens a word, so `-DC='x'` is a character, and a backslash escapes only `"` and a space.
fn split(text: &[u8]) -> Result<Vec<Vec<u8>>, OptionError> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut quote = None;
    let mut bytes = text.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => {
                let escaped = bytes.next_if(|next| matches!(next, b'"' | b' '));
                word.get_or_insert_default().push(escaped.unwrap_or(byte));
            }
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() && (byte == b'"' || word.is_none()) => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            _ if quote.is_none() && byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.extend(word);
    if quote.is_some() { Err(OptionError::OpenQuote) } else { Ok(words) }
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::{BuildOptions, LinkOptions, OptionError, VersionNumber, Warnings, lossy};

    fn definitions(text: &str) -> Vec<String> {
        let options = BuildOptions::parse(text.as_bytes()).unwrap();
        let show =
            |name, body: &Option<Vec<u8>>| format!("{}|{}", lossy(name), lossy(body.as_ref().unwrap()));
        options.macros().iter().map(|each| show(&each.name, &each.body)).collect()
    }

    #[test]
    fn macros_hold_code() {
        assert_eq!(
            definitions("-DA -D B= -DC=\"(5 + 6)\"\r\n-D 'F(x)=x == 1'"),
            ["A|1", "B|", "C|(5 + 6)", "F(x)|x == 1"]
        );
        assert_eq!(
            definitions(r#"-DC='\n' -DS=\"a\ b\" -D K=DIG(1)DIG(-2);"#),
            [r"C|'\n'", "S|\"a b\"", "K|DIG(1)DIG(-2);"]
        );
    }

    #[test]
    fn paths_keep_their_bytes() {
        let options = BuildOptions::parse(b"  -I \"my -g headers\" -Icaf\xe9 -I \"Bob's\" -I \"\"").unwrap();
        assert_eq!(options.include_dirs(), [&b"my -g headers"[..], b"caf\xe9", b"Bob's", b""]);
    }

    #[test]
    fn flags_are_read() {
        let options = BuildOptions::parse(b"-w -Werror -cl-std=CL3.0 -cl-fast-relaxed-math -g").unwrap();
        assert_eq!((options.warnings(), options.version()), (Warnings::Ignored, VersionNumber::V3_0));
        assert!(options.fast_math());
        assert_eq!(
            BuildOptions::parse(b"-O3 -Wall -Wno-unused -cl-nv-maxrregcount=32"),
            Ok(BuildOptions::default())
        );
        assert!(LinkOptions::parse(b"-create-library -enable-link-options").unwrap().create_library());
    }

    #[test]
    fn bad_options_are_named() {
        let error = |text: &str| BuildOptions::parse(text.as_bytes()).unwrap_err();
        assert_eq!(error("-DA -cl-no-such-thing"), OptionError::Unknown("-cl-no-such-thing".into()));
        assert_eq!(error("-cl-std=CL9"), OptionError::Unknown("-cl-std=CL9".into()));
        assert_eq!(error("-DA -I"), OptionError::MissingValue("-I"));
        assert_eq!(error("-g -s"), OptionError::MissingValue("-s"));
        assert_eq!(error("-D -w"), OptionError::BadMacro("-w".into()));
        assert_eq!(error("-I \"open"), OptionError::OpenQuote);
        assert_eq!(LinkOptions::parse(b"-DA"), Err(OptionError::Unknown("-DA".into())));
        assert_eq!(LinkOptions::parse(b"-enable-link-options"), Err(OptionError::LinkOptionsWithoutLibrary));
    }
}
