//! Untyped handles on LLVM IR, for passes that treat every instruction alike.
//!
//! inkwell owns the contexts, modules, targets and pipelines. Its values are typed by what they hold,
//! which suits a front end; a pass that rewrites any instruction needs one `Value`. As with inkwell, a
//! handle must not be used after what it names is erased, and an accessor must suit the kind of value.

/// Every raw call of this module goes through here.
macro_rules! llvm {
    ($call:expr) => {{
        // SAFETY: handles come from LLVM, are tied to its context by their lifetime, and stay on its
        // thread. Slices are passed with their lengths.
        unsafe { $call }
    }};
}

mod address;
mod atomic;
mod block;
mod builder;
mod constant;
mod flow;
mod function;
mod instruction;
mod module;
mod shim;
mod types;
mod value;

pub use address::{Address, Term};
pub use atomic::Ordering;
pub use block::Block;
pub use builder::Builder;
pub use constant::AtomicOp;
pub use flow::Flow;
pub use function::Function;
pub use instruction::{FloatTest, IntTest, Op};
#[cfg(test)]
pub use module::NEVER_OPTIMISED_WITH;
pub use module::{Linker, ModuleExt, Session};
pub use types::{Layout, Type, TypeKind};
pub use value::Value;

/// The address spaces of the front end's triple. x86 treats them all as one.
pub mod space {
    pub const PRIVATE: u32 = 0;
    pub const GLOBAL: u32 = 1;
    pub const LOCAL: u32 = 3;
    pub const CONSTANT: u32 = 4;
}
