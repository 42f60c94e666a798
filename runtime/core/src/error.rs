//! One error type: a kind for programs to match on, and a reason for people to read.

use cruller_abi::checks::Fault;
use cruller_abi::{CompileError, OptionError};

use crate::device::DeviceError;

/// The result of a Cruller call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call or a command failed.
///
/// ```
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// let error = context.build("kernel void broken() { missing(); }").err().unwrap();
/// assert_eq!(error.kind(), cruller::ErrorKind::Build);
/// assert!(error.to_string().contains("missing"));
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Error {
    kind: ErrorKind,
    reason: String,
    fault: Option<Box<Fault>>,
}

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// There is no device, or it is not one that the object was made for.
    Device,
    /// Objects of different contexts were mixed.
    Context,
    /// An offset, size or other value is out of range.
    Value,
    /// A buffer is empty or too large.
    BufferSize,
    /// An image is empty or too large, or its pitches do not fit it.
    ImageSize,
    /// No device reads that image format.
    ImageFormat,
    /// A part of a buffer does not start at a multiple of [`BASE_ALIGNMENT`](crate::BASE_ALIGNMENT).
    Misaligned,
    /// The two sides of a copy share bytes.
    Overlap,
    /// The host still has the bytes [as a slice](crate::Queue::map_slice).
    Mapped,
    /// Memory could not be allocated.
    OutOfMemory,
    /// A device cannot do what was asked, or has failed.
    OutOfResources,
    /// The build or link options are wrong.
    Options,
    /// The program does not build. The reason is the build log.
    Build,
    /// This build of Cruller has no compiler.
    NoCompiler,
    /// A program binary or a recording is damaged, or is not for this device or release.
    Binary,
    /// The program has no such kernel.
    KernelName,
    /// A kernel has different parameters on different devices.
    KernelDefinition,
    /// The kernel has no code for the queue's device.
    NotBuilt,
    /// The number of arguments is wrong.
    ArgCount,
    /// An argument is of the wrong type.
    ArgValue,
    /// An argument is of the wrong size.
    ArgSize,
    /// The global size is too large.
    GlobalSize,
    /// The global offset is too large.
    GlobalOffset,
    /// The local size does not suit the kernel or the global size.
    GroupSize,
    /// The local size is too large along one axis.
    ItemSize,
    /// An event that the command waited for has failed.
    Dependency,
    /// The host failed a [`UserEvent`](crate::UserEvent) with this code.
    User(i32),
    /// The process is a fork of one that had used Cruller, or on Windows has ended its threads in order to exit.
    Forked,
    /// A [checked](crate::Settings::check) kernel has done something wrong. [`Error::fault`] tells what.
    Fault,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, reason: impl Into<String>) -> Self {
        Self { kind, reason: reason.into(), fault: None }
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What a [checked](crate::Settings::check) kernel has done wrong, if that is the error.
    ///
    /// ```
    /// use cruller::{Cause, Context, Settings};
    ///
    /// let context = Context::open(Settings::default().check(true))?;
    /// let program = context.build("kernel void clear(global int *out) { out[get_global_id(0)] = 0; }")?;
    /// let four = context.buffer::<i32>(4)?;
    /// // SAFETY: the fifth work-item's store is checked, and so is not made.
    /// let error = unsafe { context.queue().launch(&program.kernel("clear")?, 5, &[&four]) }?.wait().unwrap_err();
    ///
    /// let fault = error.fault().unwrap();
    /// assert_eq!(fault.work_item, [4, 0, 0]);
    /// assert!(matches!(fault.cause, Cause::OutOfBounds { offset: 16, size: 4, .. }));
    /// # Ok::<(), cruller::Error>(())
    /// ```
    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_deref()
    }
}

/// Keeps the lines of a build log, as this is what `unwrap` and a failing `main` print.
impl std::fmt::Debug for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:?}: {}", self.kind, self.reason)
    }
}

impl From<DeviceError> for Error {
    fn from(error: DeviceError) -> Self {
        let reason = error.to_string();
        match error {
            DeviceError::Fault(fault) => Self { kind: ErrorKind::Fault, reason, fault: Some(fault) },
            DeviceError::Mapped(_) => Self::new(ErrorKind::Mapped, reason),
            _ => Self::new(ErrorKind::OutOfResources, reason),
        }
    }
}

/// For errors in a build. Those that come later, when a kernel is launched, are a [`DeviceError`].
impl From<CompileError> for Error {
    fn from(error: CompileError) -> Self {
        match error {
            CompileError::Invalid(log) => Self::new(ErrorKind::Build, log),
            CompileError::NoCompiler(reason) => Self::new(ErrorKind::NoCompiler, reason),
            other => Self::new(ErrorKind::Build, format!("error: {other}\n")),
        }
    }
}

impl From<OptionError> for Error {
    fn from(error: OptionError) -> Self {
        Self::new(ErrorKind::Options, error.to_string())
    }
}

/// Returns an error of that kind, with a formatted reason, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($reason:tt)+) => {
        if !$condition {
            return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($reason)+)));
        }
    };
}
pub(crate) use ensure;

pub(crate) const PANICKED: &str = "Cruller panicked, which is a bug in it";

/// Runs `work`, turning a panic into an error, so that whoever waits for it is not left waiting.
pub(crate) fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::new(ErrorKind::OutOfResources, PANICKED)))
}
