// Optimisation and code generation without some of their passes. LLVM's own switches for them are process-wide.

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar/InferAddressSpaces.h>

#include "codegen_bit_selects.h"
#include "codegen_masks.h"
#include "codegen_workaround.h"
#include "select_patterns.h"

using namespace llvm;

namespace cruller {

// Asks the Rust side whether the pass of this name should run.
struct Filter {
    const void *closure;
    bool (*call)(const void *closure, const char *name, size_t size);

    bool runs(StringRef name) const { return call(closure, name.data(), name.size()); }
};

namespace {

class FilteredPasses final : public legacy::PassManager {
    // The filter's closure lives only while passes are added, and must not be called later.
    Filter filter;
    // The passes that are left out stay alive, since the target still looks at a pass after it has added it.
    SmallVector<std::unique_ptr<Pass>> unused;

    template <typename Workaround> void addWorkaround(StringRef next) {
        if (next == Workaround::RUNS_BEFORE && filter.runs(Workaround::NAME))
            legacy::PassManager::add(new WorkaroundPass<Workaround>);
    }

  public:
    explicit FilteredPasses(Filter filter) : filter(filter) {}

    void add(Pass *pass) override {
        const PassInfo *info = Pass::lookupPassInfo(pass->getPassID());
        if (info) {
            addWorkaround<MendBitSelects>(info->getPassArgument());
            addWorkaround<KeepMaskClearing>(info->getPassArgument());
        }
        if (!info || filter.runs(info->getPassArgument())) legacy::PassManager::add(pass);
        else unused.emplace_back(pass);
    }
};

} // namespace

struct Generator {
    SmallString<0> output;
    raw_svector_ostream stream{output};
    FilteredPasses passes;

    explicit Generator(Filter filter) : passes(filter) {}
};

// The filter is given the names of the passes' classes. `machine` may be null.
extern "C" LLVMErrorRef cruller_optimise(LLVMModuleRef module, const char *pipeline, size_t size,
                                         TargetMachine *machine, Filter filter) {
    PipelineTuningOptions tuning;
    // Only the loops that ask for it are unrolled.
    tuning.LoopUnrolling = false;
    PassInstrumentationCallbacks callbacks;
    callbacks.registerShouldRunOptionalPassCallback([&](StringRef name, Any) { return filter.runs(name); });
    PassBuilder builder(machine, tuning, std::nullopt, &callbacks);

    LoopAnalysisManager loops;
    FunctionAnalysisManager functions;
    CGSCCAnalysisManager call_graph;
    ModuleAnalysisManager modules;
    builder.registerLoopAnalyses(loops);
    builder.registerFunctionAnalyses(functions);
    builder.registerCGSCCAnalyses(call_graph);
    builder.registerModuleAnalyses(modules);
    builder.crossRegisterProxies(loops, functions, call_graph, modules);

    // LLVM's own spelling of this pass asks the target which address space is the generic one.
    builder.registerPipelineParsingCallback([](StringRef name, FunctionPassManager &passes, auto) {
        unsigned space;
        if (!name.consume_front("infer-from-space-") || name.getAsInteger(10, space)) return false;
        passes.addPass(InferAddressSpacesPass(space));
        return true;
    });

    ModulePassManager passes;
    if (Error error = builder.parsePassPipeline(passes, StringRef(pipeline, size))) return wrap(std::move(error));
    passes.run(*unwrap(module), modules);
    return nullptr;
}

// The filter is given the passes' command-line names. Gives null on failure.
extern "C" Generator *cruller_generator_new(TargetMachine *machine, bool assembly, Filter filter) {
    auto generator = std::make_unique<Generator>(filter);
    auto kind = assembly ? CodeGenFileType::AssemblyFile : CodeGenFileType::ObjectFile;
    return machine->addPassesToEmitFile(generator->passes, generator->stream, nullptr, kind) ? nullptr : generator.release();
}

extern "C" LLVMMemoryBufferRef cruller_generator_run(Generator *generator, LLVMModuleRef module) {
    generator->output.clear();
    generator->passes.run(*unwrap(module));
    return wrap(MemoryBuffer::getMemBufferCopy(generator->output).release());
}

extern "C" void cruller_generator_free(Generator *generator) { delete generator; }

// Says whether LLVM has the switch, and took the value.
extern "C" bool cruller_set_switch(const char *name, const char *value) {
    cl::Option *found = cl::getRegisteredOptions().lookup(name);
    return found && !found->addOccurrence(0, name, value);
}

extern "C" uint64_t cruller_reported_frame_size(LLVMDiagnosticInfoRef diagnostic) {
    auto *frame = dyn_cast<DiagnosticInfoStackSize>(unwrap(diagnostic));
    return frame ? frame->getStackSize() : 0;
}

} // namespace cruller
