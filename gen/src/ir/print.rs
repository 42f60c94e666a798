//! Gen IR as text, for `OCL_OUTPUT_GEN_IR`. Uniform values are `s`, and the others `v`.

use std::fmt;

use super::{Exit, Function, Op, Value};

impl Function {
    fn name_of(&self, value: Value) -> String {
        match self[value].op {
            Op::Constant(bits @ ..0x1000) => bits.to_string(),
            Op::Constant(bits) => format!("{bits:#x}"),
            Op::Header(dword) => format!("r0.{dword}"),
            Op::Payload(offset) => format!("payload[{offset}]"),
            _ => format!("{}{}", if self.uniform[value.index()] { 's' } else { 'v' }, value.0),
        }
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Gen IR of {}", self.name)?;
        for field in &self.payload {
            writeln!(f, "  payload[{}]: {:?}, {} bytes", field.offset, field.content, field.size)?;
        }
        for (index, block) in self.blocks.iter().enumerate() {
            writeln!(f, "b{index}:")?;
            for &value in &block.instructions {
                let operands: Vec<_> =
                    self[value].operands.iter().map(|&operand| self.name_of(operand)).collect();
                let op: &dyn fmt::Debug = match &self[value].op {
                    Op::Unary(op) => op,
                    Op::Binary(op) => op,
                    op => op,
                };
                writeln!(f, "  {} = {op:?} {}", self.name_of(value), operands.join(", "))?;
            }
            for &(phi, value) in &block.exports {
                writeln!(f, "  {} <- {}", self.name_of(phi), self.name_of(value))?;
            }
            match block.exit {
                Exit::Return => writeln!(f, "  return")?,
                Exit::Jump(target) => writeln!(f, "  jump b{}", target.0)?,
                Exit::Branch(condition, [yes, no]) => {
                    writeln!(f, "  branch {} ? b{} : b{}", self.name_of(condition), yes.0, no.0)?;
                }
            }
        }
        Ok(())
    }
}
