//! Functions and their control flow. Each block of SPIR-V is one block of LLVM.

use std::collections::{BTreeMap, BTreeSet};

use rspirv::spirv::{FunctionControl, LinkageType, LoopControl, Op};
use rustc_hash::{FxHashMap, FxHashSet};

use super::annotations::Annotation;
use super::builtins::from_spir;
use super::constants::literal;
use super::instruction::{Id, Instruction};
use super::types::TyKind;
use super::variables::set_linkage;
use super::{Reader, Result, TypedValue};
use crate::ir::{Block, Builder, Function, Type, TypeKind, Value};

/// LLVM takes a struct or an array in registers apart, in time that grows faster than its size.
const MAX_LEAVES_IN_A_VALUE: u64 = 4096;

#[derive(Default)]
pub struct FunctionState<'m, 'c> {
    pub objects: FxHashMap<Id, TypedValue<'c>>,
    /// A block of our own before the function's first, for its variables.
    pub entry: Option<Block<'c>>,
    blocks: FxHashMap<Id, Block<'c>>,
    /// Phis are filled last, as they may name values that come later.
    phis: Vec<(Value<'c>, Instruction<'m>)>,
    /// The heads of the loops that ask to be unrolled.
    unrolled: FxHashSet<Block<'c>>,
}

/// The parameters of a function, and its blocks, without the instructions that open and close it.
pub fn parts<'a, 'm>(function: &'a [Instruction<'m>]) -> (&'a [Instruction<'m>], &'a [Instruction<'m>]) {
    let inside = &function[1..function.len() - 1];
    inside.split_at(inside.iter().take_while(|each| each.op == Op::FunctionParameter).count())
}

impl<'m, 'c> Reader<'m, 'c> {
    pub(super) fn declare_function(&mut self, instructions: &[Instruction<'m>]) -> Result<()> {
        let it = &instructions[0];
        check!(it.op == Op::Function, "it is outside any function");
        check!(instructions.last().is_some_and(|last| last.op == Op::FunctionEnd), "the function has no end");
        let (parameters, code) = parts(instructions);
        let signature = self.signature(it, parameters)?;
        let linkage = self.annotations.linkage(it.result)?;
        let is_import = matches!(linkage, Some((_, LinkageType::Import)));
        check!(is_import == code.is_empty(), "a function must either have a body or be imported");
        let name = linkage.as_ref().map(|(name, _)| name.as_str());
        // Compilers import the builtins that they know no instruction for.
        if let Some(symbol) = name.filter(|_| is_import).and_then(from_spir) {
            self.functions.insert(it.result, self.builtin(&symbol)?);
            return Ok(());
        }
        let is_builtin = |name| name == "printf" || is_import && cruller_stdlib::bitcode_for(name).is_some();
        check!(
            !name.is_some_and(is_builtin),
            "the name '{}' belongs to another builtin",
            name.unwrap_or_default()
        );
        let function = self.add_function(&self.symbol(it.result, name)?, signature);
        if !is_import {
            set_linkage(function.as_value(), linkage.map(|(_, kind)| kind));
        }
        if FunctionControl::from_bits_retain(it.word(0)?).contains(FunctionControl::DONT_INLINE) {
            function.add_attribute("noinline");
        }
        for (index, parameter) in parameters.iter().enumerate() {
            if self.annotations.has(parameter.result, Annotation::ByValue) {
                let held = self.held_type(parameter.result_type)?;
                function.pass_by_value(index, held, self.alignment(parameter.result, held)?);
            }
        }
        self.functions.insert(it.result, function);
        Ok(())
    }

    pub(super) fn add_function(&self, name: &str, signature: Type<'c>) -> Function<'c> {
        let function = self.build.function().sibling(name, signature);
        ["convergent", "nounwind"].into_iter().for_each(|attribute| function.add_attribute(attribute));
        function
    }

    fn signature(&self, it: &Instruction<'m>, parameters: &[Instruction<'m>]) -> Result<Type<'c>> {
        let TyKind::Function([result, stated @ ..]) = self.ty(it.word(1)?)?.kind else {
            return Err(format!("%{} is not the type of a function", it.operands[1]));
        };
        let types = parameters.iter().map(|each| self.result_type(each)).collect::<Result<Vec<_>>>()?;
        let stated = stated.iter().map(|&id| self.value_type(id)).collect::<Result<Vec<_>>>()?;
        let result = self.ty(*result)?.llvm;
        check!(
            types == stated && result == self.ty(it.result_type)?.llvm,
            "it does not have its stated type"
        );
        Ok(result.function(&types))
    }

    pub(super) fn define_function(&mut self, instructions: &[Instruction<'m>]) -> Result<()> {
        let (function, (parameters, code)) = (self.functions[&instructions[0].result], parts(instructions));
        let Some(first) = code.first() else { return Ok(()) };
        let entry = function.append_block();
        let labels = code.iter().filter(|each| each.op == Op::Label);
        let blocks = labels.map(|label| (label.result, function.append_block())).collect();
        self.body = FunctionState { entry: Some(entry), blocks, ..FunctionState::default() };
        self.build = Builder::new(function);
        self.build.at_end(entry).jump(first.blame(self.block(first.result))?);
        for (parameter, value) in parameters.iter().zip(function.parameters()) {
            parameter.blame(self.define(parameter, value))?;
        }
        self.define_blocks(code)?;
        let predecessors = function.predecessors();
        for (phi, it) in std::mem::take(&mut self.body.phis) {
            it.blame(self.fill_phi(phi, &it, predecessors.get(&phi.block()).map_or(&[], Vec::as_slice)))?;
        }
        Ok(())
    }

    /// A block should come after those that dominate it, but some compilers put a loop's exit first. So each waits until a
    /// branch has named it, and those that none names come last.
    fn define_blocks(&mut self, code: &[Instruction<'m>]) -> Result<()> {
        let mut left: BTreeMap<usize, _> =
            code.chunk_by(|_, next| next.op != Op::Label).enumerate().collect();
        let numbers: FxHashMap<_, _> =
            left.iter().map(|(&number, block)| (self.body.blocks[&block[0].result], number)).collect();
        let mut named = BTreeSet::new();
        while let Some(number) = named.pop_first().or_else(|| left.keys().next().copied()) {
            let Some(block) = left.remove(&number) else { continue };
            let [label, inside @ .., last] = block else {
                return block[0].blame(Err("the block is empty".into()));
            };
            self.build.at_end(self.body.blocks[&label.result]);
            inside.iter().try_for_each(|each| each.blame(self.statement(each)))?;
            last.blame(self.terminator(last))?;
            named.extend(self.build.block().successors().map(|to| numbers[&to]));
        }
        Ok(())
    }

    fn block(&self, id: Id) -> Result<Block<'c>> {
        self.body.blocks.get(&id).copied().ok_or_else(|| format!("%{id} is no label of this function"))
    }

    fn define(&mut self, it: &Instruction<'m>, value: Value<'c>) -> Result<()> {
        let is_small = value.is_constant() || self.ty(it.result_type)?.leaves <= MAX_LEAVES_IN_A_VALUE;
        check!(is_small, "its result is over the limit of {MAX_LEAVES_IN_A_VALUE} elements for a value");
        self.body.objects.insert(it.result, self.as_result(it, value)?);
        Ok(())
    }

    fn statement(&mut self, it: &Instruction<'m>) -> Result<()> {
        let value = match it.op {
            Op::LoopMerge if LoopControl::from_bits_retain(it.word(2)?).contains(LoopControl::UNROLL) => {
                self.body.unrolled.insert(self.build.block());
                return Ok(());
            }
            Op::LoopMerge | Op::SelectionMerge | Op::LifetimeStart | Op::LifetimeStop | Op::AssumeTrueKHR => {
                return Ok(());
            }
            Op::ExtInst if self.annotations.is_ignored_set(it.word(0)?)? => return Ok(()),
            Op::Undef => self.null(self.result_type(it)?),
            Op::Variable => self.private_variable(it)?,
            Op::Phi => {
                let phi = self.build.phi(self.result_type(it)?, &[]);
                self.body.phis.push((phi, *it));
                phi
            }
            Op::FunctionCall => {
                let callee = self.functions.get(&it.word(0)?).copied();
                let arguments = self.operands(it, 1)?;
                let callee = callee.ok_or_else(|| format!("%{} is no function", it.operands[0]))?;
                self.call_function(callee, &arguments)?
            }
            _ => self.operation(it)?,
        };
        if it.result == 0 || self.ty(it.result_type)?.llvm.kind() == TypeKind::Void {
            return Ok(());
        }
        self.define(it, value)
    }

    fn terminator(&mut self, it: &Instruction<'m>) -> Result<()> {
        let result = self.build.function().result_type();
        let here = self.build.block();
        match it.op {
            Op::Return => {
                check!(result.kind() == TypeKind::Void, "the function must return a value");
                self.build.ret()
            }
            Op::ReturnValue => {
                let value = self.operand_of(it, 0, result)?;
                self.build.ret_value(value)
            }
            Op::Unreachable => self.build.unreachable(),
            Op::Branch => {
                self.build.jump(self.block(it.word(0)?)?);
            }
            Op::BranchConditional => {
                let condition = self.operand_of(it, 0, self.build.int_type(1))?;
                self.build.branch(condition, self.block(it.word(1)?)?, self.block(it.word(2)?)?);
            }
            Op::Switch => self.switch(it)?,
            _ => return Err("it is the last of its block, and neither branches nor returns".into()),
        }
        // A loop's head comes before its other blocks, so this is the way back.
        if here.successors().any(|to| self.body.unrolled.contains(&to)) {
            here.terminator().request_unrolling(None);
        }
        Ok(())
    }

    fn switch(&mut self, it: &Instruction<'m>) -> Result<()> {
        let selector = self.operand_that(it, 0, "an integer", Type::is_integer)?;
        let words = selector.ty().bits().div_ceil(32) as usize;
        let cases = it.rest(2).chunks(words + 1).map(|case| {
            let (&label, number) = case.split_last().expect("no chunk is empty");
            Ok((literal(number, selector.ty())? as i64, self.block(label)?))
        });
        self.build.switch(selector, &cases.collect::<Result<Vec<_>>>()?, self.block(it.word(1)?)?);
        Ok(())
    }

    /// SPIR-V names each predecessor once, and LLVM once for each of its `edges`.
    fn fill_phi(&mut self, phi: Value<'c>, it: &Instruction<'m>, edges: &[Block<'c>]) -> Result<()> {
        let mut values = FxHashMap::default();
        for index in (0..it.operands.len()).step_by(2) {
            values.insert(self.block(it.word(index + 1)?)?, self.operand_of(it, index, phi.ty())?);
        }
        self.spend(edges.len().saturating_sub(values.len()) as u64)?;
        for from in edges {
            let value = *values.get(from).ok_or("it has no value for one of its block's predecessors")?;
            phi.add_incoming(value, *from);
        }
        Ok(())
    }
}
