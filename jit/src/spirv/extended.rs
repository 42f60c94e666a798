//! The instructions of `OpenCL.std`. Most are the builtin of their own name.

use rspirv::grammar::OPENCL_STD_100_INSTRUCTION_TABLE;
use rspirv::spirv::Op;

use super::builtins::{BuiltinArg, Sign, width_suffix};
use super::conversions::rounding_suffix;
use super::instruction::Instruction;
use super::{MaybeValue, Reader, Result};
use crate::ir::{Value, space};

/// The set and the instruction's number come before its arguments.
const FIRST: usize = 2;

impl<'m, 'c> Reader<'m, 'c> {
    pub(super) fn extended_operation(&mut self, it: &Instruction<'m>) -> MaybeValue<'c> {
        if it.op != Op::ExtInst {
            return Ok(None);
        }
        let number = it.word(1)?;
        let grammar = OPENCL_STD_100_INSTRUCTION_TABLE.lookup_opcode(number);
        let name = grammar.ok_or_else(|| format!("OpenCL.std has no instruction {number}"))?.opname;
        Ok(Some(match name {
            "printf" => self.printf(it)?,
            "prefetch" => self.pointer(it, FIRST)?,
            _ if name.starts_with("vload") => self.vector_load(it, name)?,
            _ if name.starts_with("vstore") => self.vector_store(it, name)?,
            _ => self.math(it, name)?,
        }))
    }

    fn math(&mut self, it: &Instruction<'m>, name: &str) -> Result<Value<'c>> {
        let (name, sign) = match name {
            "fclamp" => ("clamp", Sign::Signed),
            "fmax_common" => ("max", Sign::Signed),
            "fmin_common" => ("min", Sign::Signed),
            "nan" => (name, Sign::Unsigned),
            _ if let Some(name) = name.strip_prefix("u_") => (name, Sign::Unsigned),
            _ => (name.strip_prefix("s_").unwrap_or(name), Sign::Signed),
        };
        let result = self.result_type(it)?;
        let values = self.operands(it, FIRST)?;
        check!(values.len() <= 3, "it has too many operands");
        let argument = |(index, &value): (usize, &Value<'c>)| match name {
            _ if index + 1 < values.len() => BuiltinArg::new(value, sign),
            "shuffle" | "shuffle2" | "upsample" => BuiltinArg::unsigned(value),
            "frexp" | "lgamma_r" | "remquo" => BuiltinArg::pointer(value, result.with_bits(32), sign),
            "fract" | "modf" | "sincos" => BuiltinArg::pointer(value, result, sign),
            _ => BuiltinArg::new(value, sign),
        };
        self.call(name, &values.iter().enumerate().map(argument).collect::<Vec<_>>())
    }

    fn vector_load(&mut self, it: &Instruction<'m>, name: &str) -> Result<Value<'c>> {
        let ty = self.result_type(it)?;
        let element = if name.contains("half") { self.build.half_type() } else { ty.scalar() };
        let offset = BuiltinArg::unsigned(self.count(it, FIRST, 64)?);
        let pointer = BuiltinArg::const_pointer(self.pointer(it, FIRST + 1)?, element, Sign::Signed);
        self.call(&(stem(name, ty.lanes()) + &width_suffix(ty)), &[offset, pointer])
    }

    fn vector_store(&mut self, it: &Instruction<'m>, name: &str) -> Result<Value<'c>> {
        let value = self.operand(it, FIRST)?;
        let ty = value.ty();
        let element = if name.contains("half") { self.build.half_type() } else { ty.scalar() };
        let offset = BuiltinArg::unsigned(self.count(it, FIRST + 1, 64)?);
        let pointer = BuiltinArg::pointer(self.pointer(it, FIRST + 2)?, element, Sign::Signed);
        let rounding = if name.ends_with("_r") { rounding_suffix(it.word(FIRST + 3)?)? } else { "" };
        let name = stem(name, ty.lanes()) + &width_suffix(ty) + rounding;
        self.call(&name, &[BuiltinArg::signed(value), offset, pointer])
    }

    fn printf(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let format = self.build.pointer_type(space::CONSTANT);
        self.operand_of(it, FIRST, format)?;
        let arguments = self.operands(it, FIRST)?;
        check!(self.module.get_global("printf").is_none(), "a variable has the name 'printf'");
        let printf =
            self.build.function().sibling("printf", self.build.int_type(32).variadic_function(format));
        self.call_function(printf, &arguments)
    }
}

/// The name of a load or a store, without what stands for its width and rounding. A scalar is always aligned.
fn stem(name: &str, lanes: Option<u32>) -> String {
    let stem = name.trim_end_matches("_r").trim_end_matches('n');
    if lanes.is_some() { stem.into() } else { stem.replace("a_half", "_half") }
}
