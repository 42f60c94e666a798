//! Which of the compiler's stages are shown.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dumps {
    pub llvm_before_link: bool,
    pub llvm_after_link: bool,
    pub llvm_after_passes: bool,
    /// The IR that a back end is given.
    pub llvm_after_gen: bool,
    /// That IR's control flow, for Graphviz.
    pub cfg: bool,
    pub gen_ir: bool,
    pub reg_alloc: bool,
    pub asm: bool,
    /// Prints nothing, but checks the IR after each pass.
    pub verify: bool,
}

impl Dumps {
    /// A dump is a side effect of compiling, so cached code cannot give one.
    pub fn any(self) -> bool {
        self != Self { verify: self.verify, ..Self::default() }
    }
}
