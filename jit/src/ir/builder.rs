//! Building instructions. Constants fold as they are built, and nothing gets a name. Nothing gets a
//! poison flag either, unless its maker says so.

use std::ffi::c_char;

use inkwell::llvm_sys::prelude::{LLVMBuilderRef, LLVMContextRef};
use inkwell::llvm_sys::{LLVMAtomicOrdering, LLVMAtomicRMWBinOp, core};

use super::{Block, FloatTest, Function, IntTest, Op, Type, TypeKind, Value, shim};

const UNNAMED: *const c_char = c"".as_ptr();

pub struct Builder<'c> {
    pub(super) raw: LLVMBuilderRef,
    context: LLVMContextRef,
    function: Function<'c>,
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        llvm!(core::LLVMDisposeBuilder(self.raw));
    }
}

/// Whether `op` can make a `to` of a `from`.
fn is_valid_cast(op: Op, from: Type<'_>, to: Type<'_>) -> bool {
    use TypeKind::{Float, Integer, Pointer};
    let size = |ty: Type<'_>| ty.bits() * ty.lanes().unwrap_or(1);
    match (op, from.scalar().kind(), to.scalar().kind()) {
        (Op::BitCast, Integer(_) | Float(_), Integer(_) | Float(_)) => size(from) == size(to),
        _ if from.lanes() != to.lanes() => false,
        (Op::Trunc, Integer(old), Integer(new)) | (Op::FpTrunc, Float(old), Float(new)) => old > new,
        (Op::ZExt | Op::SExt, Integer(old), Integer(new)) | (Op::FpExt, Float(old), Float(new)) => old < new,
        (Op::FpToUi | Op::FpToSi, Float(_), Integer(_))
        | (Op::UiToFp | Op::SiToFp, Integer(_), Float(_))
        | (Op::PtrToInt, Pointer(_), Integer(_))
        | (Op::IntToPtr, Integer(_), Pointer(_))
        | (Op::AddrSpaceCast, Pointer(_), Pointer(_)) => true,
        _ => false,
    }
}

impl<'c> Builder<'c> {
    /// A builder for `function`, not yet placed anywhere.
    pub fn new(function: Function<'c>) -> Self {
        let context = function.as_value().ty().context();
        Self { raw: llvm!(core::LLVMCreateBuilderInContext(context)), context, function }
    }

    pub fn function(&self) -> Function<'c> {
        self.function
    }

    pub fn before(&self, instruction: Value<'c>) -> &Self {
        llvm!(core::LLVMPositionBuilderBefore(self.raw, instruction.instruction()));
        self
    }

    /// After `instruction`, and after every phi of its block.
    pub fn after(&self, instruction: Value<'c>) -> &Self {
        let mut rest = std::iter::successors(instruction.next(), |at| at.next());
        self.before(rest.find(|next| next.op() != Op::Phi).expect("a terminator follows"))
    }

    pub fn at_start(&self, block: Block<'c>) -> &Self {
        match block.instructions().find(|first| first.op() != Op::Phi) {
            Some(first) => self.before(first),
            None => self.at_end(block),
        }
    }

    pub fn at_end(&self, block: Block<'c>) -> &Self {
        llvm!(core::LLVMPositionBuilderAtEnd(self.raw, block.0));
        self
    }

    pub fn block(&self) -> Block<'c> {
        Block::new(llvm!(core::LLVMGetInsertBlock(self.placed())))
    }

    /// The raw handle, for a call that needs a block. Constants can be folded without one.
    #[track_caller]
    pub(super) fn placed(&self) -> LLVMBuilderRef {
        assert!(!llvm!(core::LLVMGetInsertBlock(self.raw)).is_null(), "the builder is in no block");
        self.raw
    }

    pub fn new_block(&self) -> Block<'c> {
        self.function.append_block()
    }

    pub fn void_type(&self) -> Type<'c> {
        Type::new(llvm!(core::LLVMVoidTypeInContext(self.context)))
    }

    pub fn int_type(&self, bits: u32) -> Type<'c> {
        require!(bits > 0, bits);
        Type::new(llvm!(core::LLVMIntTypeInContext(self.context, bits)))
    }

    pub fn float_type(&self) -> Type<'c> {
        Type::new(llvm!(core::LLVMFloatTypeInContext(self.context)))
    }

    pub fn double_type(&self) -> Type<'c> {
        Type::new(llvm!(core::LLVMDoubleTypeInContext(self.context)))
    }

    pub fn pointer_type(&self, space: u32) -> Type<'c> {
        Type::new(llvm!(core::LLVMPointerTypeInContext(self.context, space)))
    }

    pub fn bool(&self, value: bool) -> Value<'c> {
        self.int_type(1).int(value.into())
    }

    pub fn i32(&self, value: i64) -> Value<'c> {
        self.int_type(32).int(value)
    }

    pub fn i64(&self, value: i64) -> Value<'c> {
        self.int_type(64).int(value)
    }

    /// Inserts a copy of `instruction`, flags and all, with each operand mapped.
    pub fn copy(&self, instruction: Value<'c>, mut map: impl FnMut(Value<'c>) -> Value<'c>) -> Value<'c> {
        let operands: Vec<_> = instruction.operands().map(&mut map).collect();
        let copy = Value::new(llvm!(core::LLVMInstructionClone(instruction.instruction())));
        operands.into_iter().enumerate().for_each(|(index, operand)| copy.set_operand(index, operand));
        llvm!(core::LLVMInsertIntoBuilder(self.placed(), copy.0));
        copy
    }

    /// Copies all the instructions that lead to `value`, which must be few and safe to run here.
    pub fn compute_again(&self, value: Value<'c>) -> Value<'c> {
        if value.is_instruction() { self.copy(value, |operand| self.compute_again(operand)) } else { value }
    }

    pub fn binary(&self, op: Op, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        let ty = left.ty();
        let is_for_floats = matches!(op, Op::FAdd | Op::FSub | Op::FMul | Op::FDiv);
        let suits = if is_for_floats { ty.scalar().is_float() } else { ty.scalar().is_integer() };
        require!(op.is_binary() && suits && ty == right.ty(), op, left, right);
        Value::new(llvm!(core::LLVMBuildBinOp(self.raw, op.raw(), left.0, right.0, UNNAMED)))
    }

    pub fn add(&self, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        require!(left.ty() == right.ty(), left, right);
        match (left == left.ty().zero(), right == right.ty().zero()) {
            (true, _) => right,
            (_, true) => left,
            _ => self.binary(Op::Add, left, right),
        }
    }

    /// An add of numbers that, like their sum, are never negative.
    pub fn add_counts(&self, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        let sum = self.without_overflow(Op::Add, left, right);
        if sum.op() == Op::Add {
            llvm!(core::LLVMSetNUW(sum.0, 1));
        }
        sum
    }

    /// An add or multiply that is known not to overflow as signed.
    pub fn without_overflow(&self, op: Op, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        let result = self.binary(op, left, right);
        if result.op() == op {
            llvm!(core::LLVMSetNSW(result.0, 1));
        }
        result
    }

    pub fn sub(&self, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        self.binary(Op::Sub, left, right)
    }

    pub fn mul(&self, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        self.binary(Op::Mul, left, right)
    }

    pub fn scale(&self, value: Value<'c>, factor: i64) -> Value<'c> {
        if factor == 1 { value } else { self.mul(value, value.ty().int(factor)) }
    }

    pub fn and(&self, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        require!(left.ty() == right.ty(), left, right);
        let ones = left.ty().int(-1);
        match (left == ones, right == ones) {
            (true, _) => right,
            (_, true) => left,
            _ => self.binary(Op::And, left, right),
        }
    }

    pub fn or(&self, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        self.binary(Op::Or, left, right)
    }

    pub fn not(&self, value: Value<'c>) -> Value<'c> {
        self.binary(Op::Xor, value, value.ty().int(-1))
    }

    pub fn negate_float(&self, value: Value<'c>) -> Value<'c> {
        require!(value.ty().scalar().is_float(), value);
        Value::new(llvm!(core::LLVMBuildFNeg(self.raw, value.0, UNNAMED)))
    }

    pub fn compare(&self, test: IntTest, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        let element = left.ty().scalar();
        require!((element.is_integer() || element.is_pointer()) && left.ty() == right.ty(), left, right);
        Value::new(llvm!(core::LLVMBuildICmp(self.raw, test.into(), left.0, right.0, UNNAMED)))
    }

    pub fn compare_floats(&self, test: FloatTest, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        require!(left.ty().scalar().is_float() && left.ty() == right.ty(), left, right);
        Value::new(llvm!(core::LLVMBuildFCmp(self.raw, test.into(), left.0, right.0, UNNAMED)))
    }

    pub fn select(&self, condition: Value<'c>, then: Value<'c>, otherwise: Value<'c>) -> Value<'c> {
        let suits = [self.int_type(1), then.ty().with_bits(1)].contains(&condition.ty());
        require!(suits && then.ty() == otherwise.ty(), condition, then, otherwise);
        Value::new(llvm!(core::LLVMBuildSelect(self.raw, condition.0, then.0, otherwise.0, UNNAMED)))
    }

    pub fn freeze(&self, value: Value<'c>) -> Value<'c> {
        Value::new(llvm!(core::LLVMBuildFreeze(self.raw, value.0, UNNAMED)))
    }

    /// The same floats, but the code generator does not see where they come from.
    pub fn fence(&self, floats: Value<'c>) -> Value<'c> {
        self.intrinsic("arithmetic.fence", floats.ty(), &[floats])
    }

    /// A cast to the type that `value` has already is no instruction.
    pub fn cast(&self, op: Op, value: Value<'c>, to: Type<'c>) -> Value<'c> {
        require!(value.ty() == to || is_valid_cast(op, value.ty(), to), op, value, to);
        Value::new(llvm!(core::LLVMBuildCast(self.raw, op.raw(), value.0, to.0, UNNAMED)))
    }

    /// Truncates or extends each lane to `bits`.
    pub fn resize(&self, value: Value<'c>, bits: u32, signed: bool) -> Value<'c> {
        require!(value.ty().scalar().is_integer(), value);
        Value::new(llvm!(core::LLVMBuildIntCast2(
            self.raw,
            value.0,
            value.ty().with_bits(bits).0,
            signed.into(),
            UNNAMED
        )))
    }

    /// The same bits as another type. Pointers convert to and from integers, and between address spaces.
    pub fn reinterpret(&self, value: Value<'c>, to: Type<'c>) -> Value<'c> {
        let op = match (value.ty().scalar().is_pointer(), to.scalar().is_pointer()) {
            (true, true) => Op::AddrSpaceCast,
            (true, false) => Op::PtrToInt,
            (false, true) => Op::IntToPtr,
            (false, false) => Op::BitCast,
        };
        self.cast(op, value, to)
    }

    pub fn extract(&self, vector: Value<'c>, lane: Value<'c>) -> Value<'c> {
        require!(vector.ty().lanes().is_some() && lane.ty().is_integer(), vector, lane);
        Value::new(llvm!(core::LLVMBuildExtractElement(self.raw, vector.0, lane.0, UNNAMED)))
    }

    pub fn lane(&self, vector: Value<'c>, lane: u32) -> Value<'c> {
        self.extract(vector, self.i32(lane.into()))
    }

    pub fn build_vector(&self, lanes: &[Value<'c>]) -> Value<'c> {
        require!(lanes.iter().all(|lane| lane.ty() == lanes[0].ty()), lanes);
        let mut vector = lanes[0].ty().vector(lanes.len() as u32).poison();
        for (index, &lane) in (0..).zip(lanes) {
            vector = self.with_lane(vector, self.i32(index), lane);
        }
        vector
    }

    /// Picks lanes from the two vectors laid end to end. `None` picks poison.
    pub fn shuffle(
        &self,
        left: Value<'c>,
        right: Value<'c>,
        picks: impl IntoIterator<Item = Option<u32>>,
    ) -> Value<'c> {
        require!(left.ty().lanes().is_some() && left.ty() == right.ty(), left, right);
        let index = self.int_type(32);
        let choices = 2 * left.operations();
        let picks: Vec<_> = picks
            .into_iter()
            .inspect(|pick| require!(pick.is_none_or(|lane| u64::from(lane) < choices), pick, left))
            .map(|pick| pick.map_or(index.poison(), |lane| index.int(lane.into())))
            .collect();
        Value::new(llvm!(core::LLVMBuildShuffleVector(
            self.raw,
            left.0,
            right.0,
            Value::vector(&picks).0,
            UNNAMED
        )))
    }

    pub fn pick(&self, vector: Value<'c>, picks: impl IntoIterator<Item = u32>) -> Value<'c> {
        self.shuffle(vector, vector.ty().poison(), picks.into_iter().map(Some))
    }

    pub fn splat(&self, scalar: Value<'c>, lanes: u32) -> Value<'c> {
        self.pick(self.build_vector(&[scalar]), (0..lanes).map(|_| 0))
    }

    /// Lays vectors of one type end to end, then poison up to a power of two of them.
    pub fn concatenate(&self, vectors: &[Value<'c>]) -> Value<'c> {
        if let [only] = vectors {
            return *only;
        }
        let lanes = vectors[0].ty().lanes().expect("only vectors are concatenated");
        let join = |pair: &[Value<'c>]| {
            self.shuffle(
                pair[0],
                pair.get(1).copied().unwrap_or(pair[0].ty().poison()),
                (0..2 * lanes).map(Some),
            )
        };
        self.concatenate(&vectors.chunks(2).map(join).collect::<Vec<_>>())
    }

    pub fn member(&self, aggregate: Value<'c>, index: u32) -> Value<'c> {
        // This checks the index.
        aggregate.ty().member(index);
        Value::new(llvm!(core::LLVMBuildExtractValue(self.raw, aggregate.0, index, UNNAMED)))
    }

    pub fn build_aggregate(&self, ty: Type<'c>, members: impl IntoIterator<Item = Value<'c>>) -> Value<'c> {
        let mut aggregate = ty.poison();
        for (index, member) in (0..).zip(members) {
            aggregate = self.with_member(aggregate, index, member);
        }
        aggregate
    }

    /// An alloca at the top of the function, wherever the builder is.
    pub fn variable(&self, ty: Type<'c>) -> Value<'c> {
        let top = Self::new(self.function);
        top.at_start(self.function.entry());
        Value::new(llvm!(core::LLVMBuildAlloca(top.raw, ty.sized(), UNNAMED)))
    }

    /// `pointer` plus a count of bytes. Either may be a vector.
    pub fn offset(&self, pointer: Value<'c>, bytes: Value<'c>) -> Value<'c> {
        if bytes.as_int() == Some(0) { pointer } else { self.index(self.int_type(8), pointer, bytes) }
    }

    pub fn offset_by(&self, pointer: Value<'c>, bytes: i64) -> Value<'c> {
        self.offset(pointer, self.i64(bytes))
    }

    /// `pointer` plus a signed count of elements.
    pub fn index(&self, element: Type<'c>, pointer: Value<'c>, mut index: Value<'c>) -> Value<'c> {
        require!(pointer.ty().scalar().is_pointer() && index.ty().scalar().is_integer(), pointer, index);
        Value::new(llvm!(core::LLVMBuildGEP2(self.raw, element.sized(), pointer.0, &mut index.0, 1, UNNAMED)))
    }

    /// Takes the steps of `gep` from another `base`, with each index mapped. Either may be a vector.
    pub fn rebase(&self, gep: Value<'c>, base: Value<'c>, map: impl Fn(Value<'c>) -> Value<'c>) -> Value<'c> {
        let (constant, scaled) = self.function.layout().gep_offsets(gep);
        let step = |pointer, (index, scale): (_, i64)| {
            self.index(self.int_type(8).array(scale as u64), pointer, map(index))
        };
        self.offset_by(scaled.into_iter().fold(base, step), constant)
    }

    /// At the type's own alignment, until [`Value::set_align`] says otherwise.
    pub fn load(&self, ty: Type<'c>, pointer: Value<'c>) -> Value<'c> {
        require!(pointer.ty().is_pointer(), pointer);
        Value::new(llvm!(core::LLVMBuildLoad2(self.placed(), ty.sized(), pointer.0, UNNAMED)))
    }

    /// Loads a [`Self::variable`].
    pub fn read(&self, variable: Value<'c>) -> Value<'c> {
        self.load(variable.held_type(), variable)
    }

    pub fn store(&self, value: Value<'c>, pointer: Value<'c>) -> Value<'c> {
        require!(pointer.ty().is_pointer() && value.ty().kind() != TypeKind::Void, value, pointer);
        Value::new(llvm!(core::LLVMBuildStore(self.placed(), value.0, pointer.0)))
    }

    /// `memset`. `bytes` is an `i64`.
    pub fn fill(&self, pointer: Value<'c>, byte: Value<'c>, bytes: Value<'c>, align: u64) {
        self.intrinsic("memset", self.void_type(), &[pointer, byte, bytes, self.bool(false)])
            .set_argument_align(0, align);
    }

    pub fn clear(&self, pointer: Value<'c>, bytes: Value<'c>, align: u64) {
        self.fill(pointer, self.int_type(8).zero(), bytes, align);
    }

    pub fn atomic_add(&self, pointer: Value<'c>, value: Value<'c>) -> Value<'c> {
        require!(pointer.ty().is_pointer() && value.ty().is_integer(), pointer, value);
        let add = LLVMAtomicRMWBinOp::LLVMAtomicRMWBinOpAdd;
        let relaxed = LLVMAtomicOrdering::LLVMAtomicOrderingMonotonic;
        Value::new(llvm!(core::LLVMBuildAtomicRMW(self.placed(), add, pointer.0, value.0, relaxed, 0)))
    }

    pub fn call(&self, callee: Function<'c>, arguments: &[Value<'c>]) -> Value<'c> {
        require!(callee.takes(arguments), callee.name(), arguments);
        let callee = callee.as_value();
        let count = arguments.len() as _;
        Value::new(llvm!(core::LLVMBuildCall2(
            self.raw,
            callee.held_type().0,
            callee.0,
            arguments.as_ptr() as _,
            count,
            UNNAMED
        )))
    }

    /// Calls the overload of `llvm.NAME` that fits these types, if there is one.
    pub fn try_intrinsic(&self, name: &str, result: Type<'c>, arguments: &[Value<'c>]) -> Option<Value<'c>> {
        let signature = result.function(&arguments.iter().map(|argument| argument.ty()).collect::<Vec<_>>());
        let name = format!("llvm.{name}");
        let callee = llvm!(shim::cruller_declare_intrinsic(
            self.function.module(),
            name.as_ptr(),
            name.len(),
            signature.0
        ));
        Some(self.call(Function(Value::nullable(callee)?), arguments))
    }

    pub fn intrinsic(&self, name: &str, result: Type<'c>, arguments: &[Value<'c>]) -> Value<'c> {
        self.try_intrinsic(name, result, arguments)
            .unwrap_or_else(|| panic!("llvm.{name} takes no {arguments:?}"))
    }

    pub fn phi(&self, ty: Type<'c>, incoming: &[(Value<'c>, Block<'c>)]) -> Value<'c> {
        let phi = Value::new(llvm!(core::LLVMBuildPhi(self.placed(), ty.sized(), UNNAMED)));
        incoming.iter().for_each(|&(value, from)| phi.add_incoming(value, from));
        phi
    }

    pub fn jump(&self, to: Block<'c>) -> Value<'c> {
        Value::new(llvm!(core::LLVMBuildBr(self.raw, to.0)))
    }

    pub fn branch(&self, condition: Value<'c>, then: Block<'c>, otherwise: Block<'c>) -> Value<'c> {
        require!(condition.ty() == self.int_type(1), condition);
        Value::new(llvm!(core::LLVMBuildCondBr(self.raw, condition.0, then.0, otherwise.0)))
    }

    pub fn switch(&self, value: Value<'c>, cases: &[(i64, Block<'c>)], otherwise: Block<'c>) {
        require!(value.ty().is_integer(), value);
        let switch = llvm!(core::LLVMBuildSwitch(self.raw, value.0, otherwise.0, cases.len() as _));
        cases.iter().for_each(|&(case, to)| llvm!(core::LLVMAddCase(switch, value.ty().int(case).0, to.0)));
    }

    pub fn ret(&self) {
        llvm!(core::LLVMBuildRetVoid(self.raw));
    }

    /// Runs `body` for 0, `step`, 2 `step`… while below `end`, and at least once. Gives the branch that
    /// closes the loop, if one is needed.
    pub fn counted_loop(&self, end: Value<'c>, step: i64, body: impl FnOnce(Value<'c>)) -> Option<Value<'c>> {
        if end.as_int().is_some_and(|end| end <= step) {
            body(end.ty().zero());
            return None;
        }
        let (before, head) = (self.block(), self.new_block());
        self.jump(head);
        let counter = self.at_end(head).phi(end.ty(), &[(end.ty().zero(), before)]);
        body(counter);
        let next = self.add_counts(counter, end.ty().int(step));
        counter.add_incoming(next, self.block());
        let after = self.new_block();
        let latch = self.branch(self.compare(IntTest::ULT, next, end), head, after);
        self.at_end(after);
        Some(latch)
    }
}
