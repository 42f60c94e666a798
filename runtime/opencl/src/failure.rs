//! An error is its OpenCL code with the reason in words.

use cruller::ErrorKind;
use opencl_sys as cl;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone)]
pub struct Failure {
    pub code: i32,
    pub reason: String,
}

/// A [`Failure`] with that `CL_*` code and a formatted reason.
macro_rules! failure {
    ($code:ident, $($reason:tt)+) => {
        $crate::failure::Failure { code: opencl_sys::$code, reason: format!($($reason)+) }
    };
}

/// Returns a [`failure!`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($failure:tt)+) => {
        if !$condition {
            return Err($crate::failure::failure!($($failure)+));
        }
    };
}
pub(crate) use {failure, require};

impl Failure {
    /// Gives another code, where one call names a condition differently from the rest.
    pub fn recoded(self, from: i32, to: i32) -> Self {
        Self { code: if self.code == from { to } else { self.code }, ..self }
    }
}

impl From<cruller::Error> for Failure {
    fn from(error: cruller::Error) -> Self {
        Self { code: code_of(&error), reason: error.to_string() }
    }
}

pub fn code_of(error: &cruller::Error) -> i32 {
    match error.kind() {
        ErrorKind::Device => cl::CL_INVALID_DEVICE,
        ErrorKind::Context => cl::CL_INVALID_CONTEXT,
        ErrorKind::Value => cl::CL_INVALID_VALUE,
        ErrorKind::BufferSize => cl::CL_INVALID_BUFFER_SIZE,
        ErrorKind::ImageSize => cl::CL_INVALID_IMAGE_SIZE,
        ErrorKind::ImageFormat => cl::CL_IMAGE_FORMAT_NOT_SUPPORTED,
        ErrorKind::Misaligned => cl::CL_MISALIGNED_SUB_BUFFER_OFFSET,
        ErrorKind::Overlap => cl::CL_MEM_COPY_OVERLAP,
        ErrorKind::Mapped => cl::CL_INVALID_OPERATION,
        ErrorKind::OutOfMemory => cl::CL_MEM_OBJECT_ALLOCATION_FAILURE,
        ErrorKind::OutOfResources | ErrorKind::Forked | ErrorKind::Fault => cl::CL_OUT_OF_RESOURCES,
        ErrorKind::Options => cl::CL_INVALID_BUILD_OPTIONS,
        ErrorKind::Build => cl::CL_BUILD_PROGRAM_FAILURE,
        ErrorKind::NoCompiler => cl::CL_COMPILER_NOT_AVAILABLE,
        ErrorKind::Binary => cl::CL_INVALID_BINARY,
        ErrorKind::KernelName => cl::CL_INVALID_KERNEL_NAME,
        ErrorKind::KernelDefinition => cl::CL_INVALID_KERNEL_DEFINITION,
        ErrorKind::NotBuilt => cl::CL_INVALID_PROGRAM_EXECUTABLE,
        ErrorKind::ArgCount => cl::CL_INVALID_ARG_INDEX,
        ErrorKind::ArgValue => cl::CL_INVALID_ARG_VALUE,
        ErrorKind::ArgSize => cl::CL_INVALID_ARG_SIZE,
        ErrorKind::GlobalSize => cl::CL_INVALID_GLOBAL_WORK_SIZE,
        ErrorKind::GlobalOffset => cl::CL_INVALID_GLOBAL_OFFSET,
        ErrorKind::GroupSize => cl::CL_INVALID_WORK_GROUP_SIZE,
        ErrorKind::ItemSize => cl::CL_INVALID_WORK_ITEM_SIZE,
        ErrorKind::Dependency => cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
        ErrorKind::User(code) => code,
    }
}
