// Gives a function more parameters.

#include <llvm-c/Core.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

using namespace llvm;

// Replaces a function that is only called. The calls pass poison for the new parameters. Neither they nor the
// replacement have any attribute, unless that is a kernel.
extern "C" LLVMValueRef cruller_add_parameters(LLVMValueRef function, LLVMTypeRef *added, size_t count) {
    Function *old = unwrap<Function>(function);
    SmallVector<Type *> parameters(old->getFunctionType()->params());
    parameters.append(unwrap(added), unwrap(added) + count);
    auto *signature = FunctionType::get(old->getReturnType(), parameters, false);
    Function *replacement = Function::Create(signature, old->getLinkage(), "", old->getParent());
    if (old->getCallingConv() == CallingConv::PTX_Kernel && old->use_empty()) replacement->copyAttributesFrom(old);
    replacement->takeName(old);
    replacement->setSubprogram(old->getSubprogram());
    replacement->splice(replacement->begin(), old);
    for (Argument &parameter : old->args()) parameter.replaceAllUsesWith(replacement->getArg(parameter.getArgNo()));

    for (User *user : make_early_inc_range(old->users())) {
        auto *call = cast<CallInst>(user);
        SmallVector<Value *> arguments(call->arg_begin(), call->arg_begin() + old->arg_size());
        for (Type *type : drop_begin(parameters, old->arg_size())) arguments.push_back(PoisonValue::get(type));
        call->replaceAllUsesWith(IRBuilder<>(call).CreateCall(replacement, arguments));
        call->eraseFromParent();
    }
    old->eraseFromParent();
    return wrap(replacement);
}
