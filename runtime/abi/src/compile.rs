//! The boundary between the runtime and the compiler: a request goes in, and notes and an answer come out.

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use crate::cpu::Layout;
use crate::printf::Table;
use crate::{BuildOptions, DeviceKind, Executable, KernelInfo, LinkOptions, Rung, Semantics, Specialisation};

pub type Bitcode<'a> = Cow<'a, Bytes>;

/// One step of a compile. It holds all that its answer depends on, apart from the files that a source includes.
#[derive(Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "one exists for each compile")]
pub enum Request<'a> {
    /// Gives a [`Unit`](crate::Unit), which may call functions that it does not define.
    Compile(Source<'a>),
    /// Gives a [`Unit`](crate::Unit), as `Compile` does.
    CompileSpirv(crate::spirv::Input<'a>),
    /// Gives a [`Unit`](crate::Unit) that joins these.
    LinkLibrary(Vec<Bitcode<'a>>),
    /// Gives an [`Executable`](crate::Executable).
    Build { from: BuildInput<'a>, mode: BuildMode },
    /// Gives the bitcode of one kernel's untouched module, which every tier starts from.
    Isolate {
        program: Bitcode<'a>,
        kernel: Cow<'a, KernelInfo>,
        fast_math: bool,
        semantics: Semantics,
        device: DeviceKind,
        /// Whether a kernel with debug information is compiled for stepping in a debugger, at the cost of speed.
        is_stepped: bool,
    },
    /// Gives what is [`Compiled`] from a fresh clone of an untouched module. The code is a [`cpu::Code`](crate::cpu::Code),
    /// a [`nvidia::Code`](crate::nvidia::Code) with PTX, or the bytes of a zebin, as the rung says.
    Generate {
        untouched: Bitcode<'a>,
        kernel: Cow<'a, KernelInfo>,
        rung: Rung,
        facts: Cow<'a, Specialisation>,
    },
}

impl<'a> Request<'a> {
    /// Asks for the untouched module of kernel number `kernel`, for the device that `rung` is of.
    pub fn isolate(program: &'a Executable, kernel: usize, rung: &Rung, is_stepped: bool) -> Self {
        let kernel = &program.kernels[kernel];
        let mut semantics = rung.semantics();
        // Lockstep needs one result on every processor, and only some can fuse a multiply and an add at full speed.
        semantics.fuses_multiply_add &= kernel.lockstep.is_none();
        Self::Isolate {
            program: borrow(program.kernel_bitcode()),
            kernel: Cow::Borrowed(kernel),
            fast_math: program.fast_math.is_on(),
            semantics,
            device: rung.device(),
            is_stepped,
        }
    }
}

/// Whether a program has the fast math builtins, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FastMath {
    Off,
    /// The host's settings give them to every program.
    BySetting,
    /// The program's own options ask for them.
    ByOption,
}

impl FastMath {
    pub fn is_on(self) -> bool {
        self != Self::Off
    }
}

/// What a whole program is made for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct BuildMode {
    pub device: DeviceKind,
    pub fast_math: FastMath,
    pub is_checked: bool,
    /// Whether its kernels are to write the same bytes on every CPU.
    pub is_lockstep: bool,
}

impl BuildMode {
    /// With nothing turned on.
    pub fn plain(device: DeviceKind) -> Self {
        Self { device, fast_math: FastMath::Off, is_checked: false, is_lockstep: false }
    }
}

/// What a whole program is made from.
#[derive(Debug, Serialize, Deserialize)]
pub enum BuildInput<'a> {
    Source(Source<'a>),
    Units(Vec<Bitcode<'a>>, Cow<'a, LinkOptions>),
    /// The bitcode of another release's binary. Release 0.1.0 stored that with `printf` lowered, and the table of
    /// formats beside it.
    Binary(Bitcode<'a>, Cow<'a, Table>),
    Spirv(crate::spirv::Input<'a>),
}

/// One translation unit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source<'a> {
    pub text: Cow<'a, Bytes>,
    /// Headers by the name that includes them, found before any file.
    pub headers: Vec<(Cow<'a, str>, Cow<'a, Bytes>)>,
    pub options: Cow<'a, BuildOptions>,
    pub device: DeviceKind,
    pub use_pch: bool,
    /// The host's working folder of the moment, from which relative paths start.
    #[serde(with = "crate::program::path_bytes")]
    pub folder: PathBuf,
    /// The id of the host's process, which `/proc/self` stands for.
    pub host: u32,
    pub copies: Option<SourceCopies>,
}

/// A debugger can show only files, so the runtime writes out the texts that the host gave in memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceCopies {
    /// This folder has the [headers](Source::headers) in [`Source::HEADERS_DIR`].
    #[serde(with = "crate::program::path_bytes")]
    pub folder: PathBuf,
    /// Whether it has the source too. Otherwise the source's name is already the path of a file that holds it.
    pub has_source: bool,
}

impl<'a> Source<'a> {
    /// The include folder in which Clang sees the headers that came with the source.
    pub const HEADERS_DIR: &'static str = "<headers>";

    /// With no options and no headers.
    pub fn plain(text: &'a [u8], device: DeviceKind) -> Self {
        Self {
            text: borrow(text),
            headers: Vec::new(),
            options: Cow::default(),
            device,
            use_pch: true,
            folder: PathBuf::new(),
            host: std::process::id(),
            copies: None,
        }
    }
}

pub fn borrow(bytes: &[u8]) -> Cow<'_, Bytes> {
    Cow::Borrowed(Bytes::new(bytes))
}

/// What the compiler tells while it works.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Note {
    /// Text that one of the [`Dumps`](crate::Dumps) asks for.
    Dump(String),
    /// Whether Clang starts from the precompiled header.
    UsesPch(bool),
    /// A phase of this name starts, within any that has not ended.
    PhaseStarts(String),
    PhaseEnds,
    /// Something that the author of a kernel may want to know.
    Remark(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compiled<Code> {
    pub code: Code,
    /// Those of the request's facts that the code needs guards for.
    pub relied_on: Specialisation,
    pub report: Report,
}

/// The figures of a kernel's code. Each device gives those that mean something on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// Work-items that run side by side.
    pub lanes: Option<u64>,
    /// On the CPU, which work-items share a pack. `None` stands for neighbours along x.
    pub layout: Option<Layout>,
    /// Loads whose lanes are not neighbours in memory.
    pub gathers: Option<u64>,
    /// Stores whose lanes are not neighbours in memory.
    pub scatters: Option<u64>,
    /// Bytes of the CPU's stack.
    pub stack: Option<u64>,
    /// Registers of an NVIDIA thread.
    pub registers: Option<u64>,
    /// Bytes that an NVIDIA thread spills.
    pub spills: Option<u64>,
    /// Work-items that an NVIDIA thread runs.
    pub items_per_thread: Option<u64>,
    /// The size of the code.
    pub bytes: u64,
    /// Bytes of a Gen thread's private memory and spills.
    pub scratch: Option<u64>,
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figures = [
            ("lanes", self.lanes),
            ("gathers", self.gathers),
            ("scatters", self.scatters),
            ("stack", self.stack),
            ("registers", self.registers),
            ("spills", self.spills),
            ("items_per_thread", self.items_per_thread),
            ("bytes", Some(self.bytes)),
            ("scratch", self.scratch),
        ];
        let given = figures.into_iter().filter_map(|(name, figure)| Some(format!("{name} {}", figure?)));
        let layout = self.layout.map(|layout| format!("layout {layout:?}"));
        out.write_str(&layout.into_iter().chain(given).collect::<Vec<_>>().join(", "))
    }
}

/// Why a request has no answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum CompileError {
    /// The source or the stored code is at fault. For a build, this is its log.
    #[error("{0}")]
    Invalid(String),
    #[error("the code is no longer wanted")]
    Abandoned,
    /// The kernel is past a limit of size, memory or time.
    #[error("{0}")]
    TooLarge(String),
    #[error("out of registers: {0}")]
    OutOfRegisters(String),
    /// Something was lacking that may be there later, such as a thread or room on a GPU.
    #[error("{0}")]
    Transient(String),
    /// No compiler of this release is installed.
    #[error("{0}")]
    NoCompiler(String),
    /// A bug of Cruller's or of LLVM's.
    #[error("internal compiler error: {0}")]
    Internal(String),
}

impl CompileError {
    /// A build whose log is one line.
    pub fn in_source(reason: impl fmt::Display) -> Self {
        Self::Invalid(format!("error: {reason}\n"))
    }

    /// Whether the same kernel might compile in a plainer way.
    pub fn suggests_a_lower_rung(&self) -> bool {
        matches!(self, Self::TooLarge(_) | Self::OutOfRegisters(_) | Self::Internal(_))
    }
}

/// A pass that gives up with only a sentence has met something that it was not written for.
impl From<String> for CompileError {
    fn from(reason: String) -> Self {
        Self::Internal(reason)
    }
}
