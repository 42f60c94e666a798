//! Untyped handles on LLVM IR, for passes that treat every instruction alike.
//!
//! inkwell owns the contexts, modules, targets and pipelines. Its values are typed by what they hold,
//! which suits a front end; a pass that rewrites any instruction needs one `Value`.
//!
//! LLVM is built without assertions, and its C API trusts every kind and index. So this module checks them, and
//! a slip in a pass is a panic, which fails one compile. Whether the IR as a whole is valid is left to the verifier.
//!
//! One rule is left to the caller, as in inkwell: **a handle must not be used once what it names is erased**, be
//! that by `erase` or by one of LLVM's passes. Erasing what the IR still uses is a panic.

/// Every raw call of this module goes through here.
macro_rules! llvm {
    ($call:expr) => {{
        // SAFETY: handles come from LLVM, are tied to its context by their lifetime, and stay on its
        // thread. The caller has checked each kind and index that the call trusts. Slices are passed with
        // their lengths, and LLVM's strings are borrowed no longer than their owner lives.
        unsafe { $call }
    }};
}

/// Panics unless `$holds`, and shows the values or types that it is about.
macro_rules! require {
    ($holds:expr, $($subject:expr),+) => {
        assert!($holds, "misuse of the IR: `{}` does not hold for {:?}", stringify!($holds), ($(&$subject),+))
    };
}

mod address;
mod atomic;
mod block;
mod builder;
mod constant;
mod debug_info;
mod flow;
mod front;
mod function;
mod generator;
mod instruction;
mod labels;
mod module;
mod shim;
mod startup;
#[cfg(test)]
mod tests;
mod types;
mod value;

pub use address::{Address, Term};
pub use atomic::Ordering;
pub use block::Block;
pub use builder::Builder;
pub use constant::AtomicOp;
pub use debug_info::{keep_only_lines, place_source_files};
pub use flow::{Flow, Loop};
pub use function::{Function, SPIRV_PREFIX};
pub use generator::Generator;
pub use instruction::{FloatTest, IntTest, Op};
#[cfg(test)]
pub use module::NEVER_OPTIMISED_WITH;
pub use module::{Linker, LlvmSession, ModuleExt};
pub use startup::{on_fatal_error, register_aarch64};
pub use types::{DataLayout, Type, TypeKind};
pub use value::Value;

/// The address spaces of the front end's triple. A CPU treats them all as one.
pub mod space {
    pub const PRIVATE: u32 = 0;
    pub const GLOBAL: u32 = 1;
    /// An untouched module holds such pointers, but accesses no memory through them.
    pub const GENERIC: u32 = 2;
    pub const LOCAL: u32 = 3;
    pub const CONSTANT: u32 = 4;
}
