//! Plain data that Cruller's compiler and runtime share.
//!
//! Nothing here names an LLVM type, so the runtime builds without the compiler.

pub mod checks;
mod compile;
pub mod cpu;
mod dumps;
mod image;
mod kernel;
mod language;
mod launch;
mod layout;
pub mod nvidia;
mod options;
pub mod printf;
mod program;
mod rung;
mod specialisation;
pub mod spirv;

pub use compile::{
    Bitcode, BuildInput, BuildMode, CompileError, Compiled, FastMath, Note, Report, Request, Source,
    SourceCopies, borrow,
};
pub use dumps::Dumps;
pub use image::{ImageDescriptor, sampler_bits};
pub use kernel::{
    Access, AddressSpace, ArgInfo, ArgKind, ImageType, Implicit, ItemOrder, KernelInfo, TypeQualifiers,
};
pub use language::{Capability, DeviceKind, Language, SubGroups, VersionNumber};
pub use launch::{Argument, Range, USUAL_ARGS, UniformPart};
pub use layout::{Member, Number, TypeLayout};
pub use options::{BuildOptions, Debugging, LinkOptions, Macro, OptionError, Warnings};
pub use program::{Dependency, Executable, Unit};
pub use rung::{Inlining, Level, Rung, Semantics};
pub use specialisation::{KnownArg, Specialisation};
