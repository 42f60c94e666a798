//! A tiered OpenCL runtime for game and media engines.
//!
//! A kernel compiles quickly at its first launch, and again, vectorised and in the background, once it is hot.
//! Both versions give the same bits, and both are cached for the next process.
//!
//! ```
//! use cruller::{Context, Settings};
//!
//! let context = Context::open(Settings::from_env())?;
//! let queue = context.queue();
//! let program = context.build("kernel void scale(global float *x, float by) { x[get_global_id(0)] *= by; }")?;
//! let values = context.buffer_from(&[1.0f32, 2.0, 3.0])?;
//!
//! // SAFETY: each of the three work-items touches its own element.
//! unsafe { queue.launch(&program.kernel("scale")?, values.len(), &[&values, &10.0f32]) }?;
//! assert_eq!(queue.read(&values)?, [10.0, 20.0, 30.0]);
//! # Ok::<(), cruller::Error>(())
//! ```
//!
//! Without the default feature `compiler`, the crate links no LLVM and runs only program binaries: see
//! [`Context::load`].

#![warn(missing_docs)]

mod context;
mod device;
mod error;
mod event;
mod host;
mod jobs;
mod kernel;
mod memory;
mod platform;
mod program;
mod queue;
pub mod settings;
mod trace;

use cruller_abi::output;

pub use context::Context;
pub use cruller_abi::{Access, AddressSpace, ArgInfo, ArgKind, DeviceKind, ImageType, KernelInfo};
pub use cruller_tiers::Tier;
pub use device::{BASE_ALIGNMENT, DeviceInfo, KernelLimits};
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, Status, Times, UserEvent};
pub use host::{clock, is_forked_child};
pub use kernel::{Arg, AsArg, Kernel, Local, WorkSize};
pub use memory::{
    Addressing, Buffer, ChannelOrder, ChannelType, Filter, Format, Image, ImageShape, Intent, Place, Sampler,
};
pub use platform::{Device, Hold, Platform};
pub use program::{Module, ModuleKind, PendingProgram, Program, RecordedKernel, Recording, Source};
pub use queue::{Queue, QueueOptions};
pub use settings::Settings;

/// Whether this build can compile source. Without a compiler, it runs program binaries only.
pub const HAS_COMPILER: bool = cfg!(feature = "compiler");
