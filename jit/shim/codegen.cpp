// Code generation without some of its passes. LLVM's own switches for them are process-wide.

#include <llvm-c/Core.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>

#include "codegen_masks.h"

using namespace llvm;

namespace {

class Pipeline final : public legacy::PassManager {
    SmallVector<StringRef> skipped;
    // The target still looks at a pass after it has added it.
    SmallVector<std::unique_ptr<Pass>> unused;

  public:
    explicit Pipeline(StringRef names) { names.split(skipped, ','); }

    void add(Pass *pass) override {
        const PassInfo *info = Pass::lookupPassInfo(pass->getPassID());
        if (info && info->getPassArgument() == KeepMaskClearing::RUNS_BEFORE)
            legacy::PassManager::add(new KeepMaskClearing);
        if (info && is_contained(skipped, info->getPassArgument())) unused.emplace_back(pass);
        else legacy::PassManager::add(pass);
    }
};

} // namespace

// `skipped` has the passes' command-line names, with commas between. Gives null on failure.
extern "C" LLVMMemoryBufferRef cruller_generate(TargetMachine *machine, LLVMModuleRef module, bool assembly,
                                                const char *skipped, size_t size) {
    SmallString<0> output;
    raw_svector_ostream stream(output);
    Pipeline pipeline(StringRef(skipped, size));
    auto kind = assembly ? CodeGenFileType::AssemblyFile : CodeGenFileType::ObjectFile;
    if (machine->addPassesToEmitFile(pipeline, stream, nullptr, kind)) return nullptr;
    pipeline.run(*unwrap(module));
    return wrap(MemoryBuffer::getMemBufferCopy(output).release());
}

extern "C" uint64_t cruller_reported_frame_size(LLVMDiagnosticInfoRef diagnostic) {
    auto *frame = dyn_cast<DiagnosticInfoStackSize>(unwrap(diagnostic));
    return frame ? frame->getStackSize() : 0;
}
