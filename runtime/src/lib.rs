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
//! Each part of the API has an example:
//!
//! | To | See |
//! |---|---|
//! | Choose devices | [`Platform`], [`Context`], [`Settings`] |
//! | Build kernels | [`Source`], [`Spirv`], [`Module`], [`Context::build_in_background`], [`Context::load`], [`Recording`] |
//! | Launch them | [`Kernel`], [`AsArg`], [`Kernel::check_fields`], [`Local`], [`WorkSize`] |
//! | Order commands | [`Queue`], [`Event`], [`UserEvent`], [`Semaphore`], [`CommandBuffer`] |
//! | Hold data | [`Buffer`], [`Image`], [`Place`], [`SharedMemory`] |
//! | Share the engine's memory | [`Context::scope`], [`Queue::map_slice`] |
//! | Share the renderer's | [`Context::exportable_buffer`], [`Context::import_buffer`] |
//! | Use the engine's threads | [`Executor`], [`PreparedLaunch`] |
//! | Keep compiles out of a frame | [`Platform::hold_promotions`], [`Platform::watch_compiles`] |
//!
//! The compiler runs in a process of its own, which is the host's own program started again. Without the default feature
//! `compiler`, the crate links no LLVM and runs only program binaries: see [`Context::load`]. The default features
//! `nvidia`, `gen` and `gen-sim` are the devices other than the CPU. On Windows none of the four has any effect.

// Its constructor makes the host's own file a compiler.
#[cfg(all(feature = "compiler", target_os = "linux"))]
use cruller_compiler as _;
#[doc(inline)]
pub use cruller_core::*;
