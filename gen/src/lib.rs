//! Cruller's back end and dispatcher for Intel's Gen12LP GPUs. It knows no LLVM.
//!
//! A kernel is built as [`ir`], tidied once by [`ir::Builder::finish`], and then [`compile`]d at one SIMD
//! width or another to a [`Kernel`]. That travels as a zebin, and a [`dispatch::Dispatcher`] runs it.

pub mod dispatch;
pub mod ir;
mod kernel;
mod machine;
mod select;
#[cfg(test)]
mod tests;
mod zebin;

use cruller_abi::Dumps;

pub use kernel::{Kernel, MAX_GROUP_SIZE, MAX_LOCAL_MEMORY};
use machine::{allocate, check, coalesce, encode, flow, liveness::Liveness, scoreboard, spill};
pub use zebin::BadZebin;

/// How many work-items share a hardware thread, and what happens when their values do not fit its registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mode {
    /// 8 or 16.
    pub simd: u8,
    pub may_spill: bool,
}

/// Why a kernel got no code.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CodegenError {
    #[error("out of registers at SIMD{simd}: {needed} are needed at once, of 128")]
    OutOfRegisters { simd: u8, needed: u32 },
    #[error("{0}")]
    Unsupported(String),
    /// A bug in this crate, caught before it could give a wrong result.
    #[error("the register allocation is wrong: {0}")]
    BadAllocation(String),
}

pub fn compile(function: &ir::Function, mode: Mode) -> Result<Kernel, CodegenError> {
    compile_and_show(function, mode, Dumps::default(), &drop)
}

/// Gives `show` the text that `dumps` asks for.
pub fn compile_and_show(
    function: &ir::Function,
    mode: Mode,
    dumps: Dumps,
    show: &dyn Fn(String),
) -> Result<Kernel, CodegenError> {
    let mut program = select::select(function, mode)?;
    let mut liveness = Liveness::of(&program);
    let mut classes = coalesce::coalesce(&program, &liveness);
    let mut spiller = spill::Spiller::default();
    let assignment = loop {
        match allocate::allocate(&program, &liveness, &classes) {
            Ok(assignment) => break assignment,
            Err(error) => {
                if !mode.may_spill || !spiller.spill_more(&mut program, &liveness, &mut classes) {
                    return Err(error);
                }
                liveness = Liveness::of(&program);
            }
        }
    };
    if dumps.reg_alloc {
        show(machine::print::allocation(&program, &assignment).to_string());
    }
    check::check(&program, &assignment).map_err(CodegenError::BadAllocation)?;
    spill::lower_copies(&mut program, &assignment);
    let code = flow::linearise(&program);
    let code = scoreboard::mark(code, &program, &assignment);
    if dumps.asm {
        show(machine::print::assembly(&code, &program, &assignment).to_string());
    }
    let (code, relocations) = encode::encode(&code, &program, &assignment);
    Kernel::new(function, mode.simd, code, relocations, assignment.spill_bytes)
}
