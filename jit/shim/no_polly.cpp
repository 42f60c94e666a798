// Debian builds Clang to load Polly, a loop optimiser that we never run. This stands in for it, so it is not linked.

#include <llvm/Plugins/PassPlugin.h>

llvm::PassPluginLibraryInfo getPollyPluginInfo() {
    return {LLVM_PLUGIN_API_VERSION, "", "", [](llvm::PassBuilder &) {}};
}
