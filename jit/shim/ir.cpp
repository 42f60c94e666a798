// What LLVM's C API lacks: lazy linking, and the transform utilities that have no pass of their own.

#include <llvm-c/Core.h>
#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/ProfDataUtils.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/KnownBits.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/LowerAtomic.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>
#include <llvm/Transforms/Utils/SSAUpdater.h>

using namespace llvm;

namespace {

// Scalar evolution, and the analyses that it rests on.
struct Evolution {
    DominatorTree tree;
    LoopInfo loops;
    TargetLibraryInfoImpl library;
    TargetLibraryInfo library_info;
    AssumptionCache assumptions;
    ScalarEvolution evolution;

    explicit Evolution(Function &body)
        : tree(body), loops(tree), library(body.getParent()->getTargetTriple()), library_info(library),
          assumptions(body), evolution(body, library_info, assumptions, tree, loops) {}
};

} // namespace

extern "C" {

Linker *cruller_linker_new(LLVMModuleRef destination) { return new Linker(*unwrap(destination)); }

void cruller_linker_free(Linker *linker) { delete linker; }

// Reads only the function bodies that get linked. Errors go to the context's diagnostic handler.
bool cruller_linker_add(Linker *linker, LLVMContextRef context, const char *bitcode, size_t size,
                        bool only_needed) {
    auto source = getLazyBitcodeModule(MemoryBufferRef(StringRef(bitcode, size), ""), *unwrap(context));
    if (!source) {
        unwrap(context)->emitError(toString(source.takeError()));
        return false;
    }
    return !linker->linkInModule(std::move(*source), only_needed ? Linker::LinkOnlyNeeded : Linker::None);
}

// Inlines until only declarations and `noinline` functions are called. The call graph has no cycle.
bool cruller_inline_calls(LLVMValueRef function) {
    // Last call first: inlining splits the block, and moves what follows the call.
    SmallVector<CallBase *> calls;
    for (Instruction &instruction : instructions(*unwrap<Function>(function)))
        if (auto *call = dyn_cast<CallBase>(&instruction)) calls.push_back(call);
    while (!calls.empty()) {
        CallBase *call = calls.pop_back_val();
        Function *callee = call->getCalledFunction();
        if (!callee || callee->isDeclaration() || callee->hasFnAttribute(Attribute::NoInline)) continue;
        InlineFunctionInfo info;
        if (!InlineFunction(*call, info, false, nullptr, /*InsertLifetime=*/false).isSuccess()) return false;
        calls.append(info.InlinedCallSites.begin(), info.InlinedCallSites.end());
    }
    return true;
}

// A variable that is read before it is written gives zero if `start_as_zero`, and otherwise `undef`.
void cruller_promote_variables(LLVMValueRef function, bool start_as_zero) {
    Function &body = *unwrap<Function>(function);
    SmallVector<AllocaInst *> variables;
    for (Instruction &instruction : body.getEntryBlock())
        if (auto *variable = dyn_cast<AllocaInst>(&instruction); variable && isAllocaPromotable(variable))
            variables.push_back(variable);
    for (AllocaInst *variable : variables)
        if (start_as_zero)
            new StoreInst(Constant::getNullValue(variable->getAllocatedType()), variable,
                          std::next(variable->getIterator()));
    DominatorTree tree(body);
    PromoteMemToReg(variables, tree);
}

// Promotes one variable by walking back from each load to the nearest stores. `PromoteMemToReg` would walk the whole
// function for each variable.
void cruller_promote_short_lived(LLVMValueRef value) {
    auto *variable = unwrap<AllocaInst>(value);
    SmallVector<Instruction *> accesses;
    for (User *user : variable->users()) accesses.push_back(cast<Instruction>(user));
    SSAUpdater updater;
    LoadAndStorePromoter(accesses, updater).run(accesses);
    variable->eraseFromParent();
}

// Where a definition does not dominate a use, lets poison arrive by the paths that miss it.
void cruller_repair_ssa(LLVMValueRef function) {
    Function &body = *unwrap<Function>(function);
    DominatorTree tree(body);
    LoopInfo loops(tree);
    SmallVector<Instruction *> definitions(make_pointer_range(instructions(body)));
    for (Instruction *definition : definitions) {
        SmallVector<Use *> broken;
        for (Use &use : definition->uses())
            if (!tree.dominates(definition, use)) broken.push_back(&use);
        if (broken.empty()) continue;
        SSAUpdater updater;
        updater.Initialize(definition->getType(), "");
        Value *poison = PoisonValue::get(definition->getType());
        // Otherwise the last iteration's value would hold a register all the way round the loop.
        for (Loop *loop = loops.getLoopFor(definition->getParent()); loop; loop = loop->getParentLoop())
            updater.AddAvailableValue(loop->getHeader(), poison);
        updater.AddAvailableValue(definition->getParent(), definition);
        for (Use *use : broken) updater.RewriteUse(*use);
    }
}

// How many times each of these loop headers runs, or 0 where that is no constant.
void cruller_trip_counts(LLVMValueRef function, const LLVMBasicBlockRef *headers, size_t count,
                         unsigned *trips) {
    Evolution analysis(*unwrap<Function>(function));
    for (size_t i = 0; i < count; i++) {
        Loop *loop = analysis.loops.getLoopFor(unwrap(headers[i]));
        trips[i] = loop ? analysis.evolution.getSmallConstantTripCount(loop) : 0;
    }
}

// The least and the greatest signed value of each of these integers, which have at most 64 bits.
void cruller_signed_ranges(LLVMValueRef function, const LLVMValueRef *integers, size_t count, int64_t (*ranges)[2]) {
    Evolution analysis(*unwrap<Function>(function));
    for (size_t i = 0; i < count; i++) {
        ConstantRange range = analysis.evolution.getSignedRange(analysis.evolution.getSCEV(unwrap(integers[i])));
        ranges[i][0] = range.getSignedMin().getSExtValue();
        ranges[i][1] = range.getSignedMax().getSExtValue();
    }
}

// Asks for the loop to be unrolled so many `times`, or fully if that is 0.
void cruller_request_unrolling(LLVMValueRef latch_branch, unsigned times) {
    auto *branch = unwrap<Instruction>(latch_branch);
    LLVMContext &context = branch->getContext();
    Metadata *count = ConstantAsMetadata::get(ConstantInt::get(Type::getInt32Ty(context), times));
    Metadata *request = times ? MDNode::get(context, {MDString::get(context, "llvm.loop.unroll.count"), count})
                              : MDNode::get(context, MDString::get(context, "llvm.loop.unroll.full"));
    MDNode *id = MDNode::getDistinct(context, {nullptr, request});
    id->replaceOperandWith(0, id);
    branch->setMetadata(LLVMContext::MD_loop, id);
}

void cruller_expand_constant_users(LLVMValueRef global) {
    convertUsersOfConstantsToInstructions(unwrap<Constant>(global));
    unwrap<Constant>(global)->removeDeadConstantUsers();
}

// Gives another value to the null pointer that Clang writes for an address space, which is a cast of that of `from`.
void cruller_replace_cast_null(LLVMValueRef function, unsigned from, LLVMValueRef replacement) {
    auto *pointer = unwrap<Constant>(replacement);
    Constant *null = ConstantPointerNull::get(PointerType::get(pointer->getContext(), from));
    // Other modules of the context share the constant, so its uses are found from this one.
    ValueToValueMapTy map;
    map[ConstantExpr::getAddrSpaceCast(null, pointer->getType())] = pointer;
    RemapFunction(*unwrap<Function>(function), map, RF_IgnoreMissingLocals | RF_NoModuleLevelChanges);
    for (GlobalVariable &variable : unwrap<Function>(function)->getParent()->globals())
        if (variable.hasInitializer()) variable.setInitializer(MapValue(variable.getInitializer(), map));
}

void cruller_remove_unreachable_blocks(LLVMValueRef function) {
    removeUnreachableBlocks(*unwrap<Function>(function));
}

// Moves `at` and all after it to a new block, which the old one jumps to.
LLVMBasicBlockRef cruller_split_block(LLVMValueRef at) {
    auto *instruction = unwrap<Instruction>(at);
    return wrap(instruction->getParent()->splitBasicBlock(instruction));
}

void cruller_replace_phi_predecessor(LLVMBasicBlockRef block, LLVMBasicBlockRef from, LLVMBasicBlockRef to) {
    unwrap(block)->replacePhiUsesWith(unwrap(from), unwrap(to));
}

void cruller_set_range(LLVMValueRef call, uint64_t end) {
    unsigned bits = unwrap(call)->getType()->getIntegerBitWidth();
    unwrap<CallBase>(call)->addRangeRetAttr(ConstantRange(APInt(bits, 0), APInt(bits, end)));
}

void cruller_lower_atomic(LLVMValueRef instruction) {
    if (auto *update = dyn_cast<AtomicRMWInst>(unwrap(instruction))) lowerAtomicRMWInst(update);
    else lowerAtomicCmpXchgInst(unwrap<AtomicCmpXchgInst>(instruction));
}

// The C API can only add flags.
void cruller_clear_flags(LLVMValueRef value) {
    auto *instruction = unwrap<Instruction>(value);
    instruction->dropPoisonGeneratingAnnotations();
    if (isa<FPMathOperator>(instruction)) instruction->copyFastMathFlags(FastMathFlags());
}

// The constant, with zero for each part of it that is undef or poison.
LLVMValueRef cruller_fully_defined(LLVMValueRef value) {
    auto *constant = unwrap<Constant>(value);
    if (isa<UndefValue>(constant)) return wrap(Constant::getNullValue(constant->getType()));
    if (!isa<ConstantAggregate>(constant)) return value;
    SmallVector<Constant *> parts;
    for (Value *part : constant->operands()) parts.push_back(unwrap<Constant>(cruller_fully_defined(wrap(part))));
    if (auto *type = dyn_cast<StructType>(constant->getType())) return wrap(ConstantStruct::get(type, parts));
    if (auto *type = dyn_cast<ArrayType>(constant->getType())) return wrap(ConstantArray::get(type, parts));
    return wrap(ConstantVector::get(parts));
}

unsigned cruller_known_trailing_zeros(LLVMValueRef integer, LLVMModuleRef module) {
    return computeKnownBits(unwrap(integer), unwrap(module)->getDataLayout()).countMinTrailingZeros();
}

void cruller_expect(LLVMValueRef branch, bool taken) {
    MDBuilder builder(unwrap(branch)->getContext());
    MDNode *weights = taken ? builder.createLikelyBranchWeights() : builder.createUnlikelyBranchWeights();
    unwrap<Instruction>(branch)->setMetadata(LLVMContext::MD_prof, weights);
}

// Whether the branch's weights strongly favour one side. If so, `taken` says which.
bool cruller_expected(LLVMValueRef branch, bool *taken) {
    uint64_t first, second;
    if (!extractBranchWeights(*unwrap<Instruction>(branch), first, second)) return false;
    *taken = first > second;
    return std::max(first, second) / 16 > std::min(first, second);
}

void cruller_clear_attributes(LLVMValueRef function) {
    Function &body = *unwrap<Function>(function);
    body.setAttributes(body.getAttributes().removeFnAttributes(body.getContext()));
}

bool cruller_is_speculatable(LLVMValueRef instruction) {
    return isSafeToSpeculativelyExecute(unwrap<Instruction>(instruction));
}

bool cruller_may_write(LLVMValueRef instruction) { return unwrap<Instruction>(instruction)->mayHaveSideEffects(); }

bool cruller_may_read(LLVMValueRef instruction) { return unwrap<Instruction>(instruction)->mayReadFromMemory(); }

// Declares the overload of an intrinsic that has this type, or gives null.
LLVMValueRef cruller_declare_intrinsic(LLVMModuleRef module, const char *name, size_t size, LLVMTypeRef type) {
    Intrinsic::ID id = Intrinsic::lookupIntrinsicID(StringRef(name, size));
    SmallVector<Type *> overloads;
    if (!id || !Intrinsic::getIntrinsicSignature(id, unwrap<FunctionType>(type), overloads)) return nullptr;
    return wrap(Intrinsic::getOrInsertDeclaration(unwrap(module), id, overloads));
}

// An intrinsic's name without its types, or null.
const char *cruller_intrinsic_name(LLVMValueRef function, size_t *size) {
    Intrinsic::ID id = unwrap<Function>(function)->getIntrinsicID();
    StringRef name = id ? Intrinsic::getBaseName(id) : StringRef();
    *size = name.size();
    return name.data();
}
}
