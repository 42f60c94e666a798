//! SPIR-V to the unoptimised IR that Clang would give for the same program, so that all later steps are shared.
//!
//! A module is untrusted. Each instruction's ids, types and counts are checked before LLVM sees them, and a failure
//! names the instruction. Rules that span instructions, such as dominance, are left to LLVM's verifier.
//!
//! LLVM's pointers have no pointee, and its integers no sign. So most instructions need only their operands' LLVM
//! types, and the SPIR-V type is looked up for the rest: what a pointer points to, and what an image is.

/// Fails the instruction at hand unless `$holds`.
macro_rules! check {
    ($holds:expr, $($reason:tt)+) => {
        if !$holds {
            return Err(format!($($reason)+));
        }
    };
}

mod annotations;
mod arithmetic;
mod atomics;
mod builtins;
mod composites;
mod constants;
mod conversions;
mod extended;
mod functions;
mod groups;
mod images;
mod instruction;
mod kernels;
mod memory;
mod types;
mod variables;

use cruller_abi::CompileError;
use cruller_abi::spirv::{Input, Words};
use inkwell::module::Module;
use inkwell::targets::{TargetData, TargetTriple};
use rspirv::spirv::Op;
use rustc_hash::FxHashMap;

use self::annotations::Annotations;
use self::functions::{FunctionState, parts};
use self::instruction::{Id, Instruction};
use self::types::Ty;
use crate::ir::{Builder, DataLayout, Function, LlvmSession, ModuleExt, SPIRV_PREFIX, Type, Value};

/// The triple and the data layout are those of Clang's output and of the builtins.
const TRIPLE: &str = "nvptx64-unknown-unknown";
const DATA_LAYOUT: &str = "e-p6:32:32-i64:64-i128:128-i256:256-v16:16-v32:32-n16:32:64";
const MAX_EXTRA_STEPS: u64 = 2_000_000;

type Result<T> = std::result::Result<T, String>;

/// What an instruction gives: `None` if its opcode belongs to another file.
type MaybeValue<'c> = Result<Option<Value<'c>>>;

/// A value, with the id of its type.
#[derive(Clone, Copy)]
struct TypedValue<'c> {
    value: Value<'c>,
    ty: Id,
}

struct Reader<'m, 'c> {
    session: &'c LlvmSession,
    module: &'m Module<'c>,
    input: &'m Input<'m>,
    build: Builder<'c>,
    layout: DataLayout<'c>,
    annotations: Annotations<'m>,
    types: FxHashMap<Id, Ty<'m, 'c>>,
    globals: FxHashMap<Id, TypedValue<'c>>,
    functions: FxHashMap<Id, Function<'c>>,
    /// The type of each variable that stands for an id or a size.
    built_in_variables: FxHashMap<Id, Id>,
    /// The function at hand.
    body: FunctionState<'m, 'c>,
    extra_steps: u64,
}

pub(crate) fn translate<'c>(
    session: &'c LlvmSession,
    input: &Input<'_>,
) -> std::result::Result<Module<'c>, CompileError> {
    let module = session.context().create_module("program");
    module.set_triple(&TargetTriple::create(TRIPLE));
    module.set_data_layout(&TargetData::create(DATA_LAYOUT).get_data_layout());
    fill(session, &module, input)
        .map_err(|reason| CompileError::in_source(format_args!("SPIR-V: {reason}")))?;
    Ok(module)
}

fn fill<'c>(session: &'c LlvmSession, module: &Module<'c>, input: &Input<'_>) -> Result<()> {
    let words = Words::new(&input.bytes)?;
    let instructions = instruction::decode(&words)?;
    // Constants are folded in this function.
    module.add_function(SPIRV_PREFIX, session.context().void_type().fn_type(&[], false), None);
    let scratch = module.functions()[0];
    let mut reader = Reader {
        session,
        module,
        input,
        build: Builder::new(scratch),
        layout: scratch.layout(),
        annotations: Annotations::default(),
        types: FxHashMap::default(),
        globals: FxHashMap::default(),
        functions: FxHashMap::default(),
        built_in_variables: FxHashMap::default(),
        body: FunctionState::default(),
        extra_steps: 0,
    };
    reader.build.at_end(scratch.append_block());
    reader.read(&instructions)?;
    drop(reader);
    scratch.erase();
    module.verify().map_err(|reason| {
        let reason = reason.to_string_lossy();
        format!("the module is invalid: {}", reason.lines().take(3).collect::<Vec<_>>().join("\n"))
    })
}

impl<'m, 'c> Reader<'m, 'c> {
    fn read(&mut self, instructions: &[Instruction<'m>]) -> Result<()> {
        let start = instructions.iter().position(|each| each.op == Op::Function);
        let (declarations, code) = instructions.split_at(start.unwrap_or(instructions.len()));
        for each in declarations {
            each.blame(self.declaration(each))?;
        }
        check!(self.annotations.has_memory_model, "the module has no OpMemoryModel");
        let functions: Vec<_> = code.split_inclusive(|each| each.op == Op::FunctionEnd).collect();
        for function in &functions {
            function[0].blame(self.declare_function(function))?;
        }
        functions.iter().try_for_each(|function| self.define_function(function))?;
        let parameters: FxHashMap<_, _> =
            functions.iter().map(|each| (each[0].result, parts(each).0)).collect();
        for entry in std::mem::take(&mut self.annotations.entry_points) {
            let id = entry.blame(entry.word(1))?;
            let found = parameters.get(&id).ok_or_else(|| format!("%{id} is no function"));
            let kernel = entry.blame(found.and_then(|parameters| self.define_kernel(&entry, parameters)))?;
            for mode in self.annotations.execution_modes.get(&id).cloned().unwrap_or_default() {
                mode.blame(self.set_execution_mode(kernel, &mode))?;
            }
        }
        Ok(())
    }

    /// Counts work that is not in proportion to the words that ask for it.
    fn spend(&mut self, steps: u64) -> Result<()> {
        self.extra_steps += steps;
        check!(
            self.extra_steps <= MAX_EXTRA_STEPS,
            "the module expands by over {MAX_EXTRA_STEPS} operations"
        );
        Ok(())
    }

    /// An instruction that comes before the functions.
    fn declaration(&mut self, it: &Instruction<'m>) -> Result<()> {
        if self.annotations.note(it, self.input.device.language())? || self.declare_type(it)? {
            return Ok(());
        }
        let value = match it.op {
            Op::Variable => self.global_variable(it)?,
            Op::ExtInst if self.annotations.is_ignored_set(it.word(0)?)? => None,
            _ => Some(self.constant(it)?),
        };
        if let Some(value) = value {
            self.globals.insert(it.result, self.as_result(it, value)?);
        }
        Ok(())
    }

    /// An instruction that computes a value or touches memory. One that has no result gives any value.
    fn operation(&mut self, it: &Instruction<'m>) -> Result<Value<'c>> {
        let translators = [
            Self::memory_operation,
            Self::arithmetic,
            Self::conversion,
            Self::composite_operation,
            Self::extended_operation,
            Self::atomic_operation,
            Self::image_operation,
            Self::group_operation,
        ];
        let outcome = translators.into_iter().find_map(|translate| translate(self, it).transpose());
        outcome.unwrap_or_else(|| Err(it.why_unsupported()))
    }

    fn as_result(&self, it: &Instruction<'m>, value: Value<'c>) -> Result<TypedValue<'c>> {
        let (stated, found) = (self.result_type(it)?, value.ty());
        check!(stated == found, "its result has the type {found:?}, and not the stated {stated:?}");
        Ok(TypedValue { value, ty: it.result_type })
    }

    fn result_type(&self, it: &Instruction<'m>) -> Result<Type<'c>> {
        self.value_type(it.result_type)
    }

    fn object(&mut self, id: Id) -> Result<TypedValue<'c>> {
        match self.body.objects.get(&id).or_else(|| self.globals.get(&id)) {
            Some(&object) => Ok(object),
            None => self.built_in_variable(id),
        }
    }

    /// The value that the operand at `index` names.
    fn operand(&mut self, it: &Instruction<'m>, index: usize) -> Result<Value<'c>> {
        Ok(self.object(it.word(index)?)?.value)
    }

    /// The values that the operands from `first` on name.
    fn operands(&mut self, it: &Instruction<'m>, first: usize) -> Result<Vec<Value<'c>>> {
        (first..it.operands.len()).map(|index| self.operand(it, index)).collect()
    }

    /// An operand whose type must pass the test `accepts`. The error calls such a type `what`.
    fn operand_that(
        &mut self,
        it: &Instruction<'m>,
        index: usize,
        what: &str,
        accepts: impl FnOnce(Type<'c>) -> bool,
    ) -> Result<Value<'c>> {
        let value = self.operand(it, index)?;
        check!(
            accepts(value.ty()),
            "%{} has the type {:?}, which is not {what}",
            it.operands[index],
            value.ty()
        );
        Ok(value)
    }

    fn operand_of(&mut self, it: &Instruction<'m>, index: usize, ty: Type<'c>) -> Result<Value<'c>> {
        let value = self.operand(it, index)?;
        check!(value.ty() == ty, "%{} has the type {:?}, and not {ty:?}", it.operands[index], value.ty());
        Ok(value)
    }

    fn integers(&mut self, it: &Instruction<'m>, index: usize) -> Result<Value<'c>> {
        self.operand_that(it, index, "of integers", |ty| ty.scalar().is_integer())
    }

    fn floats(&mut self, it: &Instruction<'m>, index: usize) -> Result<Value<'c>> {
        self.operand_that(it, index, "of floats", |ty| ty.scalar().is_float())
    }

    fn pointer(&mut self, it: &Instruction<'m>, index: usize) -> Result<Value<'c>> {
        self.operand_that(it, index, "a pointer", Type::is_pointer)
    }

    /// An unsigned scalar of any width, as one of `bits`.
    fn count(&mut self, it: &Instruction<'m>, index: usize, bits: u32) -> Result<Value<'c>> {
        let count = self.operand_that(it, index, "an integer", Type::is_integer)?;
        Ok(self.build.resize(count, bits, false))
    }

    /// The unsigned value of an integer constant.
    fn number(&self, id: Id) -> Result<u64> {
        let value = self.globals.get(&id).map(|object| object.value).filter(|value| value.ty().is_integer());
        let number = value.and_then(|value| self.build.resize(value, 64, false).as_int());
        number.map(|number| number as u64).ok_or_else(|| format!("%{id} is no integer constant"))
    }
}
