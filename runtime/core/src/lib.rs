//! Cruller's runtime: the Rust API, the queues and the devices. It links no LLVM.
//!
//! The C library and the command are built on this crate. Rust hosts use `cruller`, which adds a compiler to it.

#![warn(missing_docs)]
// What only the compiler and the GPUs need lies beside what all devices share.
#![cfg_attr(not(all(has = "compiler", has = "gen", has = "nvidia")), allow(dead_code))]

mod bulk;
mod command;
mod compiler;
mod context;
mod debug_files;
mod device;
mod error;
mod event;
mod exit;
mod host;
mod kernel;
mod memory;
mod pitched;
mod platform;
mod precompile;
mod program;
mod queue;
pub mod settings;
mod sweep;
mod trace;
mod workers;

use cruller_host::output;
use cruller_host::process::has_lost_threads;

pub use command::{CommandBuffer, Step};
pub use compiler::CompileEvent;
pub use context::Context;
pub use cruller_abi::checks::{Cause, Fault, Location};
pub use cruller_abi::{
    Access, AddressSpace, ArgInfo, ArgKind, CompileError, Debugging, DeviceKind, ImageType, ItemOrder,
    KernelInfo, Member, Number, Report, TypeLayout,
};
/// The clock of [`Times`].
#[doc(inline)]
pub use cruller_host::clock::now as clock;
#[doc(inline)]
pub use cruller_host::process::is_forked_child;
pub use cruller_tiers::Tier;
pub use device::{BASE_ALIGNMENT, DeviceInfo, KernelLimits};
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, Status, Times, UserEvent};
pub use kernel::{Arg, AsArg, Fields, Kernel, Local, PreparedLaunch, WorkSize};
pub use memory::{
    Addressing, Borrowed, Buffer, ChannelOrder, ChannelType, ExternalMemory, Filter, Format, Image,
    ImageShape, Intent, Mapped, MappedMut, Place, Sampler, Scope, SharedMemory, Sharing,
};
pub use platform::{Device, Hold, Platform};
pub use precompile::Precompile;
pub use program::{
    Module, ModuleKind, PendingProgram, Program, RecordedKernel, Recording, Source, Spirv, fat_binary,
};
pub use queue::{Queue, QueueOptions, Semaphore};
pub use settings::Settings;
pub use workers::{Executor, Job};

/// Whether this build can compile source. Without a compiler, it runs program binaries only.
pub const HAS_COMPILER: bool = cfg!(has = "compiler");

/// Why a build fails where [`HAS_COMPILER`] is false.
#[doc(hidden)]
pub const NO_COMPILER: &str = if cfg!(windows) {
    "Cruller has no compiler on Windows yet: load a program binary that `cruller build --target x86_64-windows` has \
     made on Linux"
} else {
    "this build of Cruller has no compiler: load a program binary that `cruller build` has made"
};
