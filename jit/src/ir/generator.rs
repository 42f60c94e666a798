//! A target's code generator, as a list of passes that may run on one module after another.

use std::ffi::c_void;
use std::ptr::NonNull;

use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;
use inkwell::targets::{FileType, TargetMachine};

use super::shim::{self, PassFilter, Runs};

pub struct Generator(NonNull<c_void>);

impl Generator {
    /// Has the passes that `runs` lets through.
    ///
    /// # Safety
    /// `machine` must outlive it.
    pub unsafe fn new(machine: &TargetMachine, kind: FileType, runs: Runs<'_>) -> Result<Self, String> {
        let raw = llvm!(shim::cruller_generator_new(
            machine.as_mut_ptr(),
            kind == FileType::Assembly,
            PassFilter::new(&runs)
        ));
        NonNull::new(raw).map(Self).ok_or_else(|| "the target cannot emit this".into())
    }

    pub fn run(&mut self, module: &Module<'_>) -> Vec<u8> {
        llvm!(MemoryBuffer::new(shim::cruller_generator_run(self.0.as_ptr(), module.as_mut_ptr())))
            .as_slice()
            .to_vec()
    }
}

impl Drop for Generator {
    fn drop(&mut self) {
        llvm!(shim::cruller_generator_free(self.0.as_ptr()));
    }
}
