// Edits the debug information that Clang makes under `-g`. `src/kernel/debug_info.rs` says what each step is for.

#include <llvm-c/Core.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/BinaryFormat/Dwarf.h>
#include <llvm/IR/DIBuilder.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

using namespace llvm;

namespace {

SmallVector<DbgVariableRecord *> declarations(Function &function) {
    SmallVector<DbgVariableRecord *> found;
    for (Instruction &instruction : instructions(function))
        for (DbgVariableRecord &record : filterDbgVars(instruction.getDbgRecordRange()))
            if (record.isDbgDeclare() && !record.isKillLocation()) found.push_back(&record);
    return found;
}

// A builder for the start of the function, whose code belongs to no line.
struct Prologue : IRBuilder<> {
    explicit Prologue(Function &function) : IRBuilder<>(function.getContext()) {
        SetInsertPoint(function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
        SetCurrentDebugLocation({});
    }

    AllocaInst *variable(Type *type) {
        BasicBlock *entry = GetInsertBlock();
        return new AllocaInst(type, 0, "", entry->begin());
    }

    // Makes the address escape, so that no pass can move what lies there into a register.
    void pin(Value *address) {
        if (!pinned) pinned = variable(getPtrTy());
        CreateStore(address, pinned, /*isVolatile=*/true);
    }

  private:
    AllocaInst *pinned = nullptr;
};

// A copy of a pointer to a variable would make the variable escape, and so change what is folded.
// The numbers are `space::PRIVATE` and `space::GENERIC`.
bool may_point_to_a_variable(Type *type) {
    return type->isPointerTy() && is_contained({0u, 2u}, type->getPointerAddressSpace());
}

// A function of the source, and the call for which it was inlined.
using Instance = std::pair<DISubprogram *, DILocation *>;

SetVector<Instance> instances(Function &function) {
    SetVector<Instance> found;
    for (Instruction &instruction : instructions(function))
        for (DILocation *at = instruction.getDebugLoc(); at; at = at->getInlinedAt())
            found.insert({at->getScope()->getSubprogram(), at->getInlinedAt()});
    return found;
}

bool has_variable(DISubprogram *function, StringRef name) {
    return any_of(function->getRetainedNodes(), [&](DINode *node) {
        auto *variable = dyn_cast<DILocalVariable>(node);
        return variable && variable->getName() == name;
    });
}

// A variable of the kernel's that the source declares as a global, or not at all.
struct Shown {
    // Null for one that every function has.
    DILocalScope *scope;
    StringRef name;
    DIType *type;
    Value *base;
    uint64_t offset = 0;

    // Declares it in each function that the kernel has inlined and that can name it.
    void declare_in(Function &kernel) const {
        DIBuilder build(*kernel.getParent());
        DIExpression *place = DIExpression::prepend(build.createExpression(), DIExpression::ApplyOffset, offset);
        DenseMap<DISubprogram *, DILocalVariable *> variables;
        for (auto [function, call] : instances(kernel)) {
            if (!call || (scope ? scope->getSubprogram() != function : has_variable(function, name))) continue;
            DILocalVariable *&variable = variables[function];
            if (!variable)
                variable = build.createAutoVariable(scope ? scope : function, name, function->getFile(), 0, type);
            DILocation *at = DILocation::get(kernel.getContext(), 0, 0, variable->getScope(), call);
            BasicBlock &entry = kernel.getEntryBlock();
            entry.insertDbgRecordBefore(DbgVariableRecord::createDVRDeclare(base, variable, place, at),
                                        entry.getTerminator()->getIterator());
        }
    }
};

void show_global(DIGlobalVariable *variable, Value *base, uint64_t offset, Function &kernel) {
    auto *scope = dyn_cast_or_null<DILocalScope>(variable->getScope());
    Shown{scope, variable->getName(), variable->getType(), base, offset}.declare_in(kernel);
}

} // namespace

extern "C" {

// Gives each file the folder that `choose` names for it.
void cruller_place_source_files(LLVMModuleRef module, const void *closure,
                                const char *(*choose)(const void *closure, const char *name, size_t size)) {
    DebugInfoFinder finder;
    finder.processModule(*unwrap(module));
    SetVector<DIFile *> files;
    for (DIScope *scope : concat<DIScope *const>(SmallVector<DIScope *>(finder.compile_units()),
                                                 SmallVector<DIScope *>(finder.subprograms()), finder.scopes()))
        if (scope->getFile()) files.insert(scope->getFile());
    for (DIFile *file : files) {
        const char *folder = choose(closure, file->getFilename().data(), file->getFilename().size());
        file->replaceOperandWith(1, MDString::get(file->getContext(), folder));
    }
}

// A debugger would show the mangled name in place of the one that the user wrote.
void cruller_drop_linkage_name(LLVMValueRef function) {
    if (DISubprogram *described = unwrap<Function>(function)->getSubprogram()) described->replaceLinkageName(nullptr);
}

// Makes the whole of a function that has debug information one line of a function of this name, with no variables.
void cruller_describe_as_wrapper(LLVMValueRef function, const char *name, size_t size) {
    Function &body = *unwrap<Function>(function);
    DISubprogram *old = body.getSubprogram();
    stripDebugInfo(body);
    DIBuilder build(*body.getParent(), false, old->getUnit());
    DISubroutineType *type = build.createSubroutineType(build.getOrCreateTypeArray({nullptr}));
    DISubprogram *wrapper = build.createFunction(old->getFile(), {name, size}, "", old->getFile(), old->getLine(), type,
                                                 old->getLine(), DINode::FlagZero, DISubprogram::SPFlagDefinition);
    body.setSubprogram(wrapper);
    for (Instruction &instruction : instructions(body))
        instruction.setDebugLoc(DILocation::get(body.getContext(), old->getLine(), 0, wrapper));
}

void cruller_keep_only_lines(LLVMModuleRef module) { stripNonLineTableDebugInfo(*unwrap(module)); }

// Keeps each variable of the source in memory. One that could have been a register starts as zero. With `as_copies`,
// the variables are left to the optimiser, and each that could be a register gets a copy which the code never reads.
void cruller_pin_variables(LLVMValueRef function, bool as_copies) {
    Function &body = *unwrap<Function>(function);
    Prologue prologue(body);
    for (DbgVariableRecord *declaration : declarations(body)) {
        Value *address = declaration->getAddress();
        auto *variable = dyn_cast<AllocaInst>(address);
        bool is_register = variable && isAllocaPromotable(variable);
        if (as_copies) {
            if (!is_register || may_point_to_a_variable(variable->getAllocatedType())) continue;
            address = prologue.variable(variable->getAllocatedType());
            declaration->replaceVariableLocationOp(variable, address);
            for (User *user : variable->users())
                if (auto *store = dyn_cast<StoreInst>(user)) {
                    auto *copy = cast<StoreInst>(store->clone());
                    copy->setOperand(StoreInst::getPointerOperandIndex(), address);
                    copy->setVolatile(true);
                    copy->insertAfter(store);
                }
        }
        if (is_register) prologue.CreateStore(Constant::getNullValue(variable->getAllocatedType()), address);
        prologue.pin(address);
    }
}

// Keeps the module's named constants, also where every load of them is folded.
void cruller_pin_constants(LLVMValueRef kernel) {
    Prologue prologue(*unwrap<Function>(kernel));
    for (GlobalVariable &global : unwrap<Function>(kernel)->getParent()->globals())
        if (global.isConstant() && global.hasMetadata(LLVMContext::MD_dbg)) prologue.pin(&global);
}

// Puts a store before each jump, call and return that starts a line, since those may compile to no instruction,
// which would leave a breakpoint nowhere to stop.
void cruller_pin_lines(LLVMValueRef function) {
    Function &body = *unwrap<Function>(function);
    Prologue prologue(body);
    AllocaInst *sink = prologue.variable(prologue.getInt8Ty());
    for (BasicBlock &block : body) {
        unsigned line = 0;
        for (Instruction &instruction : block) {
            const DebugLoc &at = instruction.getDebugLoc();
            if (!at || !at.getLine() || std::exchange(line, at.getLine()) == at.getLine()) continue;
            if (instruction.isTerminator() || isa<CallInst>(instruction))
                IRBuilder<>(&instruction).CreateStore(prologue.getInt8(0), sink, /*isVolatile=*/true);
        }
    }
}

// The inliner puts the copy of a struct argument into the callee, ahead of its parameters. A breakpoint on the callee
// would stop there, and show them unset. So the copy becomes part of the call.
void cruller_give_argument_copies_to_callers(LLVMValueRef function) {
    for (Instruction &instruction : instructions(*unwrap<Function>(function)))
        if (DILocation *at = instruction.getDebugLoc(); at && isa<MemCpyInst>(instruction))
            if (at->getLine() == 0 && at->getInlinedAt()) instruction.setDebugLoc(at->getInlinedAt());
}

// Notes that a variable now lies at this offset in the buffer of the program's variables.
void cruller_describe_as_moved(LLVMValueRef variable, uint64_t offset) {
    auto *global = unwrap<GlobalVariable>(variable);
    if (MDNode *described = global->getMetadata(LLVMContext::MD_dbg))
        described->replaceOperandWith(1, DIExpression::get(global->getContext(), {dwarf::DW_OP_plus_uconst, offset}));
    global->eraseMetadata(LLVMContext::MD_dbg);
}

// Makes the variables in the space `local`, and those that have moved to the `buffer`, the kernel's own. The others
// lose the address space in their locations. A variable that the module no longer has is forgotten.
void cruller_describe_globals(LLVMValueRef kernel, unsigned local, LLVMValueRef buffer) {
    Function &body = *unwrap<Function>(kernel);
    Module &module = *body.getParent();
    LLVMContext &context = module.getContext();
    DenseMap<DIGlobalVariable *, DIGlobalVariableExpression *> kept;
    for (GlobalVariable &global : module.globals()) {
        auto *described = cast_or_null<DIGlobalVariableExpression>(global.getMetadata(LLVMContext::MD_dbg));
        if (!described) continue;
        global.eraseMetadata(LLVMContext::MD_dbg);
        DIGlobalVariable *variable = described->getVariable();
        if (global.getAddressSpace() == local) {
            show_global(variable, &global, 0, body);
        } else {
            kept[variable] = DIGlobalVariableExpression::get(context, variable, DIExpression::get(context, {}));
            global.addDebugInfo(kept[variable]);
        }
    }
    for (DICompileUnit *unit : module.debug_compile_units()) {
        SmallVector<Metadata *> globals;
        for (DIGlobalVariableExpression *described : unit->getGlobalVariables()) {
            DIExpression *place = described->getExpression();
            if (auto *replacement = kept.lookup(described->getVariable())) globals.push_back(replacement);
            else if (place->isConstant()) globals.push_back(described);
            else if (buffer && place->getNumElements() == 2 && place->getElement(0) == dwarf::DW_OP_plus_uconst)
                show_global(described->getVariable(), unwrap(buffer), place->getElement(1), body);
        }
        unit->replaceGlobalVariables(MDTuple::get(context, globals));
    }
}

// Declares the struct at `address`, whose members are arrays of three `size_t`, in each function that the kernel has
// inlined. A function that has a variable of that name keeps its own.
void cruller_declare_everywhere(LLVMValueRef kernel, LLVMValueRef address, const char *name,
                                const char *const *members, size_t count) {
    Function &body = *unwrap<Function>(kernel);
    DIBuilder build(*body.getParent());
    constexpr uint64_t WORD = 64, AXES = 3;
    DIType *word = build.createBasicType("size_t", WORD, dwarf::DW_ATE_unsigned);
    DIType *array = build.createArrayType(AXES * WORD, 0, word, build.getOrCreateArray({build.getOrCreateSubrange(0, AXES)}));
    SmallVector<Metadata *> fields;
    for (size_t i = 0; i < count; i++)
        fields.push_back(build.createMemberType(nullptr, members[i], nullptr, 0, AXES * WORD, 0, i * AXES * WORD,
                                                DINode::FlagZero, array));
    DIType *type = build.createStructType(nullptr, "", nullptr, 0, count * AXES * WORD, 0, DINode::FlagZero, nullptr,
                                          build.getOrCreateArray(fields));
    Shown{nullptr, name, type, unwrap(address)}.declare_in(body);
}

// Has the debugger see only the bits of `mask` in each variable that is a pointer into this address space.
void cruller_mask_pointers(LLVMValueRef function, unsigned space, uint64_t mask) {
    Function &body = *unwrap<Function>(function);
    const uint64_t masked[] = {dwarf::DW_OP_deref, dwarf::DW_OP_constu, mask, dwarf::DW_OP_and, dwarf::DW_OP_stack_value};
    for (DbgVariableRecord *declaration : declarations(body))
        if (auto *variable = dyn_cast<AllocaInst>(declaration->getAddress());
            variable && variable->getAllocatedType() == PointerType::get(body.getContext(), space))
            declaration->setExpression(DIExpression::get(body.getContext(), masked));
}

// Declares the variables of `original` again in the function of `builder`, at the addresses that `map` gives. Each
// address is stored in the frame, which is the one place that a debugger can always find.
void cruller_redeclare_variables(LLVMBuilderRef builder, LLVMValueRef original, const void *closure,
                                 LLVMValueRef (*map)(const void *closure, LLVMValueRef address)) {
    IRBuilder<> &build = *unwrap(builder);
    BasicBlock &entry = build.GetInsertBlock()->getParent()->getEntryBlock();
    for (DbgVariableRecord *declaration : declarations(*unwrap<Function>(original))) {
        Value *address = unwrap(map(closure, wrap(declaration->getAddress())));
        auto *slot = new AllocaInst(address->getType(), 0, "", entry.begin());
        StoreInst *store = build.CreateStore(address, slot, /*isVolatile=*/true);
        DIExpression *through = DIExpression::prepend(declaration->getExpression(), DIExpression::DerefBefore);
        auto *record = DbgVariableRecord::createDVRDeclare(slot, declaration->getVariable(), through, declaration->getDebugLoc());
        store->getParent()->insertDbgRecordBefore(record, store->getIterator());
    }
}

// Gives the function's own first line to each block that has no line at all.
void cruller_fill_in_lines(LLVMValueRef function) {
    Function &body = *unwrap<Function>(function);
    DISubprogram *described = body.getSubprogram();
    for (BasicBlock &block : body)
        if (none_of(block, [](Instruction &instruction) { return bool(instruction.getDebugLoc()); }))
            for (Instruction &instruction : block)
                instruction.setDebugLoc(DILocation::get(body.getContext(), described->getLine(), 0, described));
}
}
