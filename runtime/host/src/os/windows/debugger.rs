//! Tells Windows about generated code. Its debuggers read no ELF, so it learns only where the code lies.

use super::faults::FunctionTable;

/// Code that Windows knows of until this is dropped.
pub struct Registration {
    file: Vec<u8>,
    _table: FunctionTable,
}

impl Registration {
    /// `file` describes `code`, and is only kept.
    ///
    /// # Safety
    /// `code` must be a whole [allocation](super::executable::allocate), and outlive the result.
    pub unsafe fn new(file: Vec<u8>, code: &[u8]) -> Self {
        // SAFETY: the caller's promise.
        Self { file, _table: unsafe { FunctionTable::add(code) } }
    }

    /// The bytes that it was made from.
    pub fn file(&self) -> &[u8] {
        &self.file
    }
}

/// Whether a debugger that could step through a kernel is attached, which none can.
pub fn is_attached() -> bool {
    false
}
