//! What the source calls things: read from debug information, and kept in metadata of our own, which changes no code.

use inkwell::llvm_sys::{LLVMDbgRecordKind, core};

use super::Value;
use super::value::borrowed;

/// The operand of a `DILocalVariable` that is its name.
const VARIABLE_NAME: u32 = 1;

impl<'c> Value<'c> {
    /// The file and the line that debug information gives for an instruction.
    pub fn source_line(self) -> Option<(String, u32)> {
        let line = Some(llvm!(core::LLVMGetDebugLocLine(self.instruction()))).filter(|&line| line > 0)?;
        let mut size = 0;
        let start = llvm!(core::LLVMGetDebugLocFilename(self.0, &mut size));
        Some((String::from_utf8_lossy(llvm!(borrowed(start, size as usize))).into_owned(), line))
    }

    /// The address and the name of each variable that debug information declares just before an instruction.
    pub fn declared_variables(self) -> Vec<(Self, String)> {
        let mut variables = Vec::new();
        let mut record = llvm!(core::LLVMGetFirstDbgRecord(self.instruction()));
        while !record.is_null() {
            if matches!(llvm!(core::LLVMDbgRecordGetKind(record)), LLVMDbgRecordKind::LLVMDbgRecordDeclare) {
                let address = Self::nullable(llvm!(core::LLVMDbgVariableRecordGetValue(record, 0)));
                let variable = llvm!(core::LLVMDbgVariableRecordGetVariable(record));
                let variable = llvm!(core::LLVMMetadataAsValue(self.ty().context(), variable));
                let name = Self::nullable(llvm!(core::LLVMGetOperand(variable, VARIABLE_NAME)));
                variables.extend(address.zip(name.map(|name| name.metadata_text().into_owned())));
            }
            record = llvm!(core::LLVMGetNextDbgRecord(record));
        }
        variables
    }

    /// Attaches a text and a number to an instruction. Its copies keep them.
    pub fn set_label(self, kind: &str, text: &str, number: u64) -> Self {
        let ty = self.ty();
        self.set_metadata(kind, &[ty.metadata_text(text), ty.with_bits(64).scalar().int(number as i64)]);
        self
    }

    pub fn label(self, kind: &str) -> Option<(String, u64)> {
        let node =
            self.is_instruction().then(|| llvm!(core::LLVMGetMetadata(self.0, self.metadata_kind(kind))));
        let node = Self::nullable(node?)?;
        Some((node.operand(0).metadata_text().into_owned(), node.operand(1).as_int()? as u64))
    }

    /// Whether LLVM takes a global variable never to change.
    pub fn is_read_only(self) -> bool {
        self.is_global_variable() && llvm!(core::LLVMIsGlobalConstant(self.0)) != 0
    }

    pub fn set_read_only(self, is_read_only: bool) {
        require!(self.is_global_variable(), self);
        llvm!(core::LLVMSetGlobalConstant(self.0, is_read_only.into()));
    }
}
