//! The queries and edits that apply to instructions.

use inkwell::llvm_sys::{LLVMAtomicOrdering, LLVMIntPredicate, LLVMOpcode, LLVMRealPredicate, core};
pub use inkwell::{FloatPredicate as FloatTest, IntPredicate as IntTest};

use super::{Block, Function, Value, shim};

macro_rules! opcodes {
    ($($ours:ident = $theirs:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $($ours,)*
            /// An instruction that OpenCL C does not give rise to.
            Other,
            /// A constant or a parameter.
            None,
        }

        impl Op {
            pub(super) fn new(raw: LLVMOpcode) -> Self {
                match raw {
                    $(LLVMOpcode::$theirs => Self::$ours,)*
                    _ => Self::Other,
                }
            }

            pub(super) fn raw(self) -> LLVMOpcode {
                match self {
                    $(Self::$ours => LLVMOpcode::$theirs,)*
                    Self::Other | Self::None => panic!("{self:?} is no opcode"),
                }
            }
        }
    };
}

opcodes! {
    Ret = LLVMRet, Br = LLVMBr, Switch = LLVMSwitch, Unreachable = LLVMUnreachable,
    Add = LLVMAdd, Sub = LLVMSub, Mul = LLVMMul, UDiv = LLVMUDiv, SDiv = LLVMSDiv, URem = LLVMURem, SRem = LLVMSRem,
    Shl = LLVMShl, LShr = LLVMLShr, AShr = LLVMAShr, And = LLVMAnd, Or = LLVMOr, Xor = LLVMXor,
    FNeg = LLVMFNeg, FAdd = LLVMFAdd, FSub = LLVMFSub, FMul = LLVMFMul, FDiv = LLVMFDiv,
    Alloca = LLVMAlloca, Load = LLVMLoad, Store = LLVMStore, Gep = LLVMGetElementPtr,
    Fence = LLVMFence, CmpXchg = LLVMAtomicCmpXchg, AtomicRmw = LLVMAtomicRMW,
    Trunc = LLVMTrunc, ZExt = LLVMZExt, SExt = LLVMSExt, FpToUi = LLVMFPToUI, FpToSi = LLVMFPToSI,
    UiToFp = LLVMUIToFP, SiToFp = LLVMSIToFP, FpTrunc = LLVMFPTrunc, FpExt = LLVMFPExt,
    PtrToInt = LLVMPtrToInt, IntToPtr = LLVMIntToPtr, BitCast = LLVMBitCast, AddrSpaceCast = LLVMAddrSpaceCast,
    ICmp = LLVMICmp, FCmp = LLVMFCmp, Phi = LLVMPHI, Call = LLVMCall, Select = LLVMSelect, Freeze = LLVMFreeze,
    ExtractElement = LLVMExtractElement, InsertElement = LLVMInsertElement, Shuffle = LLVMShuffleVector,
    ExtractValue = LLVMExtractValue, InsertValue = LLVMInsertValue,
}

impl Op {
    pub fn is_integer_division(self) -> bool {
        matches!(self, Self::UDiv | Self::SDiv | Self::URem | Self::SRem)
    }

    pub fn is_binary(self) -> bool {
        self.is_integer_division()
            || matches!(self, Self::Add | Self::Sub | Self::Mul | Self::Shl | Self::LShr | Self::AShr)
            || matches!(
                self,
                Self::And | Self::Or | Self::Xor | Self::FAdd | Self::FSub | Self::FMul | Self::FDiv
            )
    }

    pub fn is_cast(self) -> bool {
        matches!(self, Self::Trunc | Self::ZExt | Self::SExt | Self::FpTrunc | Self::FpExt | Self::BitCast)
            || matches!(self, Self::FpToUi | Self::FpToSi | Self::UiToFp | Self::SiToFp)
            || matches!(self, Self::PtrToInt | Self::IntToPtr | Self::AddrSpaceCast)
    }

    pub fn is_terminator(self) -> bool {
        matches!(self, Self::Ret | Self::Br | Self::Switch | Self::Unreachable)
    }
}

impl<'c> Value<'c> {
    pub fn op(self) -> Op {
        if self.is_instruction() { Op::new(llvm!(core::LLVMGetInstructionOpcode(self.0))) } else { Op::None }
    }

    pub fn block(self) -> Block<'c> {
        Block::new(llvm!(core::LLVMGetInstructionParent(self.instruction())))
    }

    /// The instruction's size in scalar operations: one for each element of the result.
    pub fn operations(self) -> u64 {
        self.ty().lanes().unwrap_or(1).into()
    }

    pub fn next(self) -> Option<Self> {
        Self::nullable(llvm!(core::LLVMGetNextInstruction(self.instruction())))
    }

    /// Erases an instruction that nothing uses. No handle on it may be used afterwards.
    pub fn erase(self) {
        require!(!self.is_used(), self);
        llvm!(core::LLVMInstructionEraseFromParent(self.instruction()));
    }

    /// Hands this instruction's uses to `value`, and erases it.
    pub fn replace_with(self, value: Self) {
        self.replace_uses(value);
        self.erase();
    }

    /// Turns an alloca that is only loaded and stored, and each time soon after a store, into SSA values.
    pub fn promote_short_lived(self) {
        require!(self.op() == Op::Alloca && self.users().iter().all(|user| user.is_plain_access()), self);
        llvm!(shim::cruller_promote_short_lived(self.0));
    }

    /// Moves this instruction and all after it to a new block, which the old one jumps to.
    pub fn split_block(self) -> Block<'c> {
        require!(self.op() != Op::Phi, self);
        Block::new(llvm!(shim::cruller_split_block(self.instruction())))
    }

    /// The function that a direct call calls.
    pub fn callee(self) -> Option<Function<'c>> {
        (self.op() == Op::Call).then(|| Self::new(llvm!(core::LLVMGetCalledValue(self.0))).as_function())?
    }

    /// The function that a direct call calls, if the module holds its body.
    pub fn defined_callee(self) -> Option<Function<'c>> {
        self.callee().filter(|callee| !callee.is_declaration())
    }

    /// For a call to an intrinsic, its name without `llvm.` and types.
    pub fn intrinsic(self) -> Option<&'static str> {
        self.callee()?.intrinsic()
    }

    pub fn arguments(self) -> Vec<Self> {
        self.operands().take(self.argument_count() as usize).collect()
    }

    fn argument_count(self) -> u32 {
        llvm!(core::LLVMGetNumArgOperands(self.one_of(&[Op::Call])))
    }

    /// Where a call keeps the attributes of an argument.
    fn argument_slot(self, index: u32) -> u32 {
        require!(index < self.argument_count(), index, self);
        index + 1
    }

    /// The address of a load, store or atomic.
    pub fn pointer(self) -> Self {
        self.operand(usize::from(self.op() == Op::Store))
    }

    /// The addresses that a load, store, atomic or block copy touches, as the indices of its operands.
    pub fn address_operands(self) -> std::ops::Range<usize> {
        match (self.op(), self.intrinsic()) {
            (Op::Store, _) => 1..2,
            (Op::Load | Op::CmpXchg | Op::AtomicRmw, _) | (_, Some("memset")) => 0..1,
            (_, Some("memcpy" | "memmove")) => 0..2,
            _ => 0..0,
        }
    }

    /// The type that a load or store moves.
    pub fn accessed_type(self) -> super::Type<'c> {
        if self.op() == Op::Store { self.operand(0).ty() } else { self.ty() }
    }

    /// A load or store that is neither volatile nor atomic.
    pub fn is_plain_access(self) -> bool {
        matches!(self.op(), Op::Load | Op::Store) && !self.is_volatile() && !self.is_atomic()
    }

    pub fn is_volatile(self) -> bool {
        matches!(self.op(), Op::Load | Op::Store | Op::CmpXchg | Op::AtomicRmw)
            && llvm!(core::LLVMGetVolatile(self.0)) != 0
    }

    pub fn set_volatile(self, volatile: bool) -> Self {
        llvm!(core::LLVMSetVolatile(
            self.one_of(&[Op::Load, Op::Store, Op::CmpXchg, Op::AtomicRmw]),
            volatile.into()
        ));
        self
    }

    pub fn is_atomic(self) -> bool {
        match self.op() {
            Op::Load | Op::Store => {
                llvm!(core::LLVMGetOrdering(self.0)) != LLVMAtomicOrdering::LLVMAtomicOrderingNotAtomic
            }
            op => matches!(op, Op::CmpXchg | Op::AtomicRmw | Op::Fence),
        }
    }

    /// Narrows an atomic or a fence to the threads that the target calls `scope`.
    pub fn set_scope(self, scope: &str) {
        require!(self.is_atomic(), self);
        llvm!(core::LLVMSetAtomicSyncScopeID(
            self.0,
            core::LLVMGetSyncScopeID(self.ty().context(), scope.as_ptr().cast(), scope.len())
        ));
    }

    /// Rewrites an atomic update as a load and a store.
    pub fn lower_atomic(self) {
        llvm!(shim::cruller_lower_atomic(self.one_of(&[Op::CmpXchg, Op::AtomicRmw])));
    }

    pub fn int_test(self) -> IntTest {
        let raw: LLVMIntPredicate = llvm!(core::LLVMGetICmpPredicate(self.one_of(&[Op::ICmp])));
        raw.into()
    }

    pub fn float_test(self) -> FloatTest {
        let raw: LLVMRealPredicate = llvm!(core::LLVMGetFCmpPredicate(self.one_of(&[Op::FCmp])));
        raw.into()
    }

    /// The indices of an `extractvalue` or `insertvalue`.
    pub fn member_path(self) -> &'c [u32] {
        llvm!(std::slice::from_raw_parts(
            core::LLVMGetIndices(self.one_of(&[Op::ExtractValue, Op::InsertValue])),
            core::LLVMGetNumIndices(self.0) as usize
        ))
    }

    /// Whether an add, subtract, multiply or shift is poison if it overflows as signed, or as unsigned.
    pub fn never_wraps(self, signed: bool) -> bool {
        if !matches!(self.op(), Op::Add | Op::Sub | Op::Mul | Op::Shl) {
            return false;
        }
        let flag = if signed { llvm!(core::LLVMGetNSW(self.0)) } else { llvm!(core::LLVMGetNUW(self.0)) };
        flag != 0
    }

    /// An `or` whose operands share no bit, so that it adds them.
    pub fn is_disjoint_or(self) -> bool {
        self.op() == Op::Or && llvm!(core::LLVMGetIsDisjoint(self.0)) != 0
    }

    /// Whether a `zext` or `uitofp` could as well be signed.
    pub fn has_non_negative_operand(self) -> bool {
        matches!(self.op(), Op::ZExt | Op::UiToFp) && llvm!(core::LLVMGetNNeg(self.0)) != 0
    }

    /// Removes the fast-math flags, and each flag, range or attribute that can make the result poison.
    pub fn clear_flags(self) {
        llvm!(shim::cruller_clear_flags(self.instruction()));
    }

    pub fn clear_metadata(self, kind: &str) {
        if llvm!(core::LLVMHasMetadata(self.instruction())) != 0 {
            llvm!(core::LLVMSetMetadata(self.0, self.metadata_kind(kind), std::ptr::null_mut()));
        }
    }

    pub fn copy_metadata(self, kind: &str, from: Self) {
        let kind = self.metadata_kind(kind);
        llvm!(core::LLVMSetMetadata(
            self.instruction(),
            kind,
            core::LLVMGetMetadata(from.instruction(), kind)
        ));
    }

    /// Attaches empty metadata, for a later pass of ours to find.
    pub fn mark(self, kind: &str) -> Self {
        let context = self.ty().context();
        let empty = llvm!(core::LLVMMetadataAsValue(
            context,
            core::LLVMMDNodeInContext2(context, std::ptr::null_mut(), 0)
        ));
        llvm!(core::LLVMSetMetadata(self.instruction(), self.metadata_kind(kind), empty));
        self
    }

    pub fn is_marked(self, kind: &str) -> bool {
        self.is_instruction() && !llvm!(core::LLVMGetMetadata(self.0, self.metadata_kind(kind))).is_null()
    }

    pub(super) fn metadata_kind(self, kind: &str) -> u32 {
        llvm!(core::LLVMGetMDKindIDInContext(self.ty().context(), kind.as_ptr().cast(), kind.len() as _))
    }

    /// Tells LLVM that a call's result is below `end`.
    pub fn set_range(self, end: u64) {
        require!(self.ty().is_integer(), self);
        llvm!(shim::cruller_set_range(self.one_of(&[Op::Call]), end));
    }

    /// Tells LLVM the alignment of a pointer that a call is given.
    pub fn set_argument_align(self, index: u32, align: u64) -> Self {
        require!(align.is_power_of_two(), align);
        let attribute = super::function::attribute(self.ty(), "align", align);
        llvm!(core::LLVMAddCallSiteAttribute(self.0, self.argument_slot(index), attribute));
        self
    }

    /// The alignment that a call promises for a pointer argument.
    pub fn argument_align(self, index: u32) -> u64 {
        let attribute = llvm!(core::LLVMGetCallSiteEnumAttribute(
            self.0,
            self.argument_slot(index),
            super::function::attribute_kind("align")
        ));
        if attribute.is_null() { 1 } else { llvm!(core::LLVMGetEnumAttributeValue(attribute)) }
    }

    pub fn remove_argument_attribute(self, index: u32, name: &str) {
        llvm!(core::LLVMRemoveCallSiteEnumAttribute(
            self.0,
            self.argument_slot(index),
            super::function::attribute_kind(name)
        ));
    }

    pub fn is_speculatable(self) -> bool {
        !self.is_instruction() || llvm!(shim::cruller_is_speculatable(self.0))
    }

    pub fn may_write(self) -> bool {
        self.is_instruction() && llvm!(shim::cruller_may_write(self.0))
    }

    pub fn may_read(self) -> bool {
        self.is_instruction() && llvm!(shim::cruller_may_read(self.0))
    }

    /// A phi's values, each with the block that it comes from.
    pub fn incoming(self) -> impl Iterator<Item = (Self, Block<'c>)> + use<'c> {
        let phi = self.one_of(&[Op::Phi]);
        self.operands()
            .zip(0..)
            .map(move |(value, index)| (value, Block::new(llvm!(core::LLVMGetIncomingBlock(phi, index)))))
    }

    pub fn incoming_from(self, block: Block<'c>) -> Self {
        self.incoming().find(|&(_, from)| from == block).expect("a phi has a value for each predecessor").0
    }

    pub fn add_incoming(self, mut value: Self, mut from: Block<'c>) {
        require!(value.ty() == self.ty(), self, value);
        llvm!(core::LLVMAddIncoming(self.one_of(&[Op::Phi]), &mut value.0, &mut from.0, 1));
    }

    /// The condition of a two-way branch.
    pub fn condition(self) -> Option<Self> {
        (self.op() == Op::Br && llvm!(core::LLVMIsConditional(self.0)) != 0).then(|| self.operand(0))
    }

    pub fn set_successor(self, index: usize, block: Block<'c>) {
        require!(self.op().is_terminator(), self);
        let successors = llvm!(core::LLVMGetNumSuccessors(self.0)) as usize;
        require!(index < successors, index, self);
        llvm!(core::LLVMSetSuccessor(self.0, index as _, block.0));
    }

    /// Asks that the loop which this branch closes be unrolled so many times, or else fully.
    pub fn request_unrolling(self, times: Option<u32>) {
        llvm!(shim::cruller_request_unrolling(self.one_of(&[Op::Br, Op::Switch]), times.unwrap_or(0)));
    }

    /// Tells the code generator that a branch nearly always goes to its first or its second successor.
    pub fn expect(self, taken: bool) {
        require!(self.condition().is_some(), self);
        llvm!(shim::cruller_expect(self.0, taken));
    }

    /// Which way a two-way branch nearly always goes, if its source says so.
    pub fn expected(self) -> Option<bool> {
        let mut taken = false;
        llvm!(shim::cruller_expected(self.instruction(), &mut taken)).then_some(taken)
    }
}
