// Makes a function return its struct through memory. `src/program/returns.rs` says why.

#include <llvm-c/Core.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace {

// Clang loads the result from the function's own variable, and returns it at once.
void copy_out(ReturnInst *exit, Argument *result, const DataLayout &layout) {
    IRBuilder<> build(exit);
    Value *value = exit->getReturnValue();
    auto *load = dyn_cast<LoadInst>(value);
    if (load && load->hasOneUse() && load->getNextNode() == exit)
        build.CreateMemCpy(result, layout.getABITypeAlign(load->getType()), load->getPointerOperand(),
                           load->getAlign(), layout.getTypeAllocSize(load->getType()));
    else
        build.CreateStore(value, result);
    build.CreateRetVoid();
    exit->eraseFromParent();
    if (load && load->use_empty()) load->eraseFromParent();
}

// Clang stores the members of a call's result one by one. Each is now copied, with the gap behind it.
void copy_in(CallInst *call, AllocaInst *result, const DataLayout &layout) {
    auto *type = cast<StructType>(call->getType());
    const StructLayout *members = layout.getStructLayout(type);
    for (User *user : make_early_inc_range(call->users())) {
        auto *member = dyn_cast<ExtractValueInst>(user);
        auto *store = member && member->hasOneUse() ? dyn_cast<StoreInst>(member->user_back()) : nullptr;
        if (!store || member->getNumIndices() != 1) continue;
        unsigned index = member->getIndices()[0];
        uint64_t start = members->getElementOffset(index);
        uint64_t end =
            index + 1 < type->getNumElements() ? members->getElementOffset(index + 1) : members->getSizeInBytes();
        IRBuilder<> build(store);
        build.CreateMemCpy(store->getPointerOperand(), store->getAlign(), build.CreateStructGEP(type, result, index),
                           commonAlignment(result->getAlign(), start), end - start, store->isVolatile());
        store->eraseFromParent();
        member->eraseFromParent();
    }
    if (!call->use_empty()) call->replaceAllUsesWith(IRBuilder<>(call).CreateLoad(type, result));
}

} // namespace

// The function must be defined, and only ever called, with its own signature. The address of the result becomes its
// last parameter, so the others keep their attributes.
extern "C" void cruller_return_through_memory(LLVMValueRef function) {
    Function *old = unwrap<Function>(function);
    const DataLayout &layout = old->getDataLayout();
    LLVMContext &context = old->getContext();
    SmallVector<Type *> parameters(old->getFunctionType()->params());
    parameters.push_back(PointerType::getUnqual(context));
    auto *signature = FunctionType::get(Type::getVoidTy(context), parameters, false);
    // A `const` or `pure` function now writes memory.
    auto adapted = [&](AttributeList attributes) {
        return attributes.removeAttributesAtIndex(context, AttributeList::ReturnIndex)
            .removeFnAttribute(context, Attribute::Memory);
    };

    Function *replacement = Function::Create(signature, old->getLinkage(), "", old->getParent());
    replacement->setAttributes(adapted(old->getAttributes()));
    replacement->takeName(old);
    replacement->setSubprogram(old->getSubprogram());
    replacement->splice(replacement->begin(), old);
    for (Argument &parameter : old->args()) parameter.replaceAllUsesWith(replacement->getArg(parameter.getArgNo()));
    for (BasicBlock &block : *replacement)
        if (auto *exit = dyn_cast<ReturnInst>(block.getTerminator()))
            copy_out(exit, replacement->getArg(old->arg_size()), layout);

    for (User *user : make_early_inc_range(old->users())) {
        auto *call = cast<CallInst>(user);
        AllocaInst *result = IRBuilder<>(&call->getFunction()->front().front()).CreateAlloca(call->getType());
        SmallVector<Value *> arguments(call->args());
        arguments.push_back(result);
        IRBuilder<>(call).CreateCall(replacement, arguments)->setAttributes(adapted(call->getAttributes()));
        copy_in(call, result, layout);
        call->eraseFromParent();
    }
    old->eraseFromParent();
}
