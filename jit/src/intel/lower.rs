//! LLVM IR to Gen IR: the walk over a kernel, and the instructions that only move values about.
//!
//! A value becomes the list of its scalars, each an [`Int`] of its bits, whether it is a vector, a struct or one
//! float. A scalar of one bit is always 0 or all ones, as Gen IR's truth values are.

use cruller_abi::Specialisation;
use cruller_gen::ir::{self, Address, Condition, Int, Signedness};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::{Block, Builder, DataLayout, Flow, Function, Op, Type, TypeKind, Value, space};

pub(super) type Scalars = SmallVec<[Int; 1]>;

pub(super) struct Lowering<'c, 'f> {
    pub kernel: Function<'c>,
    pub layout: DataLayout<'c>,
    pub facts: &'f Specialisation,
    /// Only ever given constants, which it folds.
    pub folder: Builder<'c>,
    pub out: ir::Builder,
    pub values: FxHashMap<Value<'c>, Scalars>,
    /// The pointers that are known as a base and a constant.
    pub addresses: FxHashMap<Value<'c>, Address>,
    /// Pointers into struct arguments that are read where they arrive: the struct's dwords, and a byte offset.
    pub in_payload: FxHashMap<Value<'c>, (Vec<ir::Value>, i64)>,
    /// Where each constant variable lies among the kernel's constants.
    pub placed: FxHashMap<Value<'c>, u32>,
    /// The dwords of each image argument's descriptor.
    pub images: FxHashMap<Value<'c>, Int>,
}

pub(super) fn unsupported<T>(what: Value<'_>) -> Result<T, String> {
    Err(format!("Gen12LP cannot do `{what:?}`"))
}

/// The widths of the scalars in a type.
pub(super) fn scalar_widths(ty: Type<'_>) -> SmallVec<[u32; 4]> {
    match ty.kind() {
        TypeKind::Void | TypeKind::Other => SmallVec::new(),
        TypeKind::Struct | TypeKind::Array(_) => ty.members().into_iter().flat_map(scalar_widths).collect(),
        _ => SmallVec::from_elem(ty.bits(), ty.lanes().unwrap_or(1) as usize),
    }
}

/// The flow must be reducible, with no `switch`.
pub(super) fn lower<'c>(
    kernel: Function<'c>,
    variables: &[Value<'c>],
    facts: &Specialisation,
) -> Result<ir::Function, String> {
    let flow = Flow::of(kernel).ok_or("the control flow is irreducible")?;
    let mut lowering = Lowering {
        kernel,
        layout: kernel.layout(),
        facts,
        folder: Builder::new(kernel),
        out: ir::Builder::new(&kernel.name()).flushing_denormals(kernel.flushes_denormals()),
        values: FxHashMap::default(),
        addresses: FxHashMap::default(),
        in_payload: FxHashMap::default(),
        placed: FxHashMap::default(),
        images: FxHashMap::default(),
    };
    for &variable in variables
        .iter()
        .filter(|variable| variable.ty().address_space() == Some(space::LOCAL) && variable.is_used())
    {
        lowering.scalars(variable)?;
    }
    lowering.parameters_and_variables()?;
    let mut starts = vec![lowering.out.current_block()];
    starts.resize_with(flow.blocks.len(), || lowering.out.new_block());

    // An instruction may need blocks of its own, so an LLVM block can start in one Gen block and end in another.
    let mut ends = Vec::new();
    for (number, &block) in flow.blocks.iter().enumerate() {
        lowering.out.switch_to(starts[number]);
        let successors: Vec<_> = flow.successors[number].iter().map(|&to| starts[to]).collect();
        lowering.block(block, &successors)?;
        ends.push(lowering.out.current_block());
    }
    for phi in flow.blocks.iter().flat_map(|block| block.phis()) {
        for (value, from) in phi.incoming() {
            if let Some(from) = flow.number(from) {
                lowering.export(ends[from], phi, value)?;
            }
        }
    }
    lowering.out.finish().map_err(|error| error.to_string())
}

impl<'c> Lowering<'c, '_> {
    fn block(&mut self, block: Block<'c>, successors: &[ir::Block]) -> Result<(), String> {
        let terminator = block.terminator();
        for instruction in block.instructions().take_while(|&instruction| instruction != terminator) {
            if instruction.op() != Op::Alloca {
                let scalars = self.operation(instruction)?;
                self.values.insert(instruction, scalars);
            }
        }
        match (terminator.op(), terminator.condition()) {
            (Op::Ret | Op::Unreachable, _) => {}
            (Op::Br, None) => self.out.jump(successors[0]),
            (_, Some(condition)) => {
                let condition = self.dword(condition)?;
                self.out.branch(condition, successors[0], successors[successors.len() - 1]);
            }
            _ => return unsupported(terminator),
        }
        Ok(())
    }

    /// Has the block `from` give `value` to `phi`, a dword at a time.
    fn export(&mut self, from: ir::Block, phi: Value<'c>, value: Value<'c>) -> Result<(), String> {
        for (phi, value) in self.scalars(phi)?.into_iter().zip(self.scalars(value)?) {
            for (phi, word) in phi.words.into_iter().zip(value.words) {
                self.out.export(from, phi, word);
            }
        }
        Ok(())
    }

    pub fn scalars(&mut self, value: Value<'c>) -> Result<Scalars, String> {
        if let Some(known) = self.values.get(&value) {
            return Ok(known.clone());
        }
        let outer = self.out.enter_entry();
        let constant = self.constant(value);
        self.out.resume(outer);
        self.values.insert(value, constant.clone()?);
        constant
    }

    pub fn scalar(&mut self, value: Value<'c>) -> Result<Int, String> {
        Ok(self.scalars(value)?.swap_remove(0))
    }

    pub fn dword(&mut self, value: Value<'c>) -> Result<ir::Value, String> {
        Ok(self.scalar(value)?.low())
    }

    pub fn zeros(&mut self, ty: Type<'c>) -> Scalars {
        scalar_widths(ty).into_iter().map(|bits| self.out.int(0, bits)).collect()
    }

    /// Makes a scalar of one bit a truth value.
    pub fn spread(&mut self, scalar: Int) -> Int {
        if scalar.bits == 1 { self.out.resize(&scalar, 32, Signedness::Signed).truncated(1) } else { scalar }
    }

    /// Cuts `words`, from bit `start`, into the lanes of a scalar or vector type.
    pub fn unpack(&mut self, words: &[ir::Value], start: u32, ty: Type<'c>) -> Scalars {
        let lanes = (0..ty.lanes().unwrap_or(1)).map(|lane| {
            let scalar = self.out.field(words, start + lane * ty.bits(), ty.bits());
            self.spread(scalar)
        });
        lanes.collect()
    }

    /// Applies `scalar` to each lane of `operands`. An operand that is no vector serves every lane.
    pub fn lanewise(
        &mut self,
        operands: &[Value<'c>],
        mut scalar: impl FnMut(&mut Self, &[Int]) -> Option<Int>,
    ) -> Result<Option<Scalars>, String> {
        let operands =
            operands.iter().map(|&operand| self.scalars(operand)).collect::<Result<SmallVec<[_; 3]>, _>>()?;
        let lane = |lane: usize| {
            operands.iter().map(|scalars| scalars[lane % scalars.len()].clone()).collect::<SmallVec<[_; 3]>>()
        };
        let count = operands.iter().map(SmallVec::len).max().unwrap_or(0);
        Ok((0..count).map(|index| scalar(self, &lane(index))).collect())
    }

    /// Lowers an instruction or a constant expression.
    pub fn operation(&mut self, value: Value<'c>) -> Result<Scalars, String> {
        let operand = |index| value.operand(index);
        let lowered = match value.operation() {
            Op::Phi => {
                let phi = |bits| Int::new(std::iter::repeat_with(|| self.out.phi()), bits);
                Some(scalar_widths(value.ty()).into_iter().map(phi).collect())
            }
            Op::Freeze => Some(self.scalars(operand(0))?),
            Op::Select => self.lanewise(&[operand(0), operand(1), operand(2)], |this, operands| {
                Some(this.out.int_select(operands[0].low(), &operands[1], &operands[2]))
            })?,
            Op::BitCast => {
                let scalars = self.scalars(operand(0))?;
                let whole = self.out.concatenate(&scalars);
                Some(if operand(0).ty().lanes() == value.ty().lanes() {
                    scalars
                } else {
                    self.unpack(&whole.words, 0, value.ty())
                })
            }
            Op::Shuffle => {
                let lanes: Vec<_> =
                    self.scalars(operand(0))?.into_iter().chain(self.scalars(operand(1))?).collect();
                let zero = self.out.int(0, value.ty().bits());
                Some(
                    value
                        .shuffle_mask()
                        .map(|lane| lane.map_or(&zero, |lane| &lanes[lane]).clone())
                        .collect(),
                )
            }
            Op::ExtractElement => {
                let lanes = self.scalars(operand(0))?;
                let hits = self.lane_hits(operand(0), operand(1))?;
                let mut found = lanes[0].clone();
                for (lane, hit) in lanes.iter().zip(hits).skip(1) {
                    found = self.out.int_select(hit, lane, &found);
                }
                Some([found].into())
            }
            Op::InsertElement => {
                let lanes = self.scalars(operand(0))?;
                let new = self.scalar(operand(1))?;
                let hits = self.lane_hits(operand(0), operand(2))?;
                Some(lanes.iter().zip(hits).map(|(lane, hit)| self.out.int_select(hit, &new, lane)).collect())
            }
            Op::ExtractValue => {
                Some(self.scalars(operand(0))?[member_range(value)].iter().cloned().collect())
            }
            Op::InsertValue => {
                let mut scalars = self.scalars(operand(0))?;
                scalars[member_range(value)].clone_from_slice(&self.scalars(operand(1))?);
                Some(scalars)
            }
            Op::Gep | Op::Load | Op::Store | Op::AtomicRmw | Op::CmpXchg | Op::Fence => {
                self.memory_operation(value)?
            }
            Op::Call => self.call(value)?,
            op => self.arithmetic(op, value)?,
        };
        lowered.map_or_else(|| unsupported(value), Ok)
    }

    /// For each lane of `vector`, whether `index` names it.
    fn lane_hits(&mut self, vector: Value<'c>, index: Value<'c>) -> Result<Vec<ir::Value>, String> {
        let index = self.scalar(index)?;
        let index = self.out.resize(&index, 32, Signedness::Unsigned).low();
        let hits = (0..vector.ty().lanes().unwrap_or(0)).map(|lane| {
            let lane = self.out.constant(lane);
            self.out.compare(Condition::Eq, Signedness::Unsigned, index, lane)
        });
        Ok(hits.collect())
    }
}

/// The scalars that an `extractvalue` or `insertvalue` names.
fn member_range(instruction: Value<'_>) -> std::ops::Range<usize> {
    let mut ty = instruction.operand(0).ty();
    let mut start = 0;
    for &index in instruction.member_path() {
        let members = ty.members();
        start += members[..index as usize].iter().map(|&member| scalar_widths(member).len()).sum::<usize>();
        ty = members[index as usize];
    }
    start..start + scalar_widths(ty).len()
}
