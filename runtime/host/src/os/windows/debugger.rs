//! Windows's debuggers read no ELF, so they are told nothing of generated code.

/// A symbol file.
pub struct Registration(Vec<u8>);

impl Registration {
    /// Only keeps `file`.
    pub fn new(file: Vec<u8>) -> Self {
        Self(file)
    }

    /// The bytes that it was made from.
    pub fn file(&self) -> &[u8] {
        &self.0
    }
}

/// Whether a debugger that could step through a kernel is attached, which none can.
pub fn is_attached() -> bool {
    false
}
