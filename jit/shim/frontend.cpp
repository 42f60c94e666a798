// Runs Clang in process, from OpenCL C to unoptimised IR. `src/frontend/shim.rs` is the other side.
//
// It drives the parser and the IR generator itself. Clang's own code-generation action would also make
// a target machine, run passes, and set LLVM's process-wide options.

#include "frontend_files.h"
#include "frontend_folding.h"
#include "frontend_has_builtin.h"
#include "frontend_overloads.h"
#include "frontend_structs.h"
#include "frontend_watch.h"

#include <clang/AST/ASTContext.h>
#include <clang/Basic/TargetInfo.h>
#include <clang/CodeGen/ModuleBuilder.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/MultiplexConsumer.h>
#include <clang/Frontend/TextDiagnosticPrinter.h>
#include <clang/Lex/PreprocessorOptions.h>
#include <clang/Parse/ParseAST.h>
#include <clang/Serialization/ASTReader.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

namespace cruller {

struct Request {
  const Bytes *arguments; // A NUL follows each.
  size_t argument_count;
  Bytes source_name, source;
  Bytes prelude_path, prelude; // A NUL follows the prelude.
  Bytes pch;                   // Empty to parse the prelude.
  Bytes definitions;           // Directives that go between the prelude and the source.
  Limits limits;
  void *host;
  ReadFile read_file;
  IsOffered is_offered;
  void (*write_log)(void *host, Bytes text);
};

struct Outcome {
  LLVMModuleRef module;
  bool pch_refused;
};

namespace {

constexpr const char *PCH_PATH = "/<cruller>.pch";

llvm::IntrusiveRefCntPtr<llvm::vfs::FileSystem> file_system(const Request &request) {
  auto embedded = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
  embedded->addFileNoOwn(llvm::StringRef(request.prelude_path), 0, {request.prelude, request.prelude_path});
  embedded->addFileNoOwn(PCH_PATH, 0, {request.pch, PCH_PATH});
  auto all = llvm::makeIntrusiveRefCnt<llvm::vfs::OverlayFileSystem>(
      llvm::makeIntrusiveRefCnt<HostFiles>(request.host, request.read_file));
  all->pushOverlay(std::move(embedded));
  return all;
}

// Gives null for bad arguments. Most builds have the same ones, and a copy is ten times as quick as reading them.
std::shared_ptr<clang::CompilerInvocation> configure(const Request &request, llvm::raw_ostream &log) {
  thread_local std::vector<std::string> last_arguments;
  thread_local std::optional<clang::CompilerInvocation> last;
  llvm::SmallVector<const char *, 64> arguments;
  for (Bytes argument : llvm::ArrayRef(request.arguments, request.argument_count))
    arguments.push_back(argument.data);
  if (!last || !llvm::equal(last_arguments, arguments)) {
    clang::DiagnosticOptions options;
    clang::TextDiagnosticPrinter printer(log, options);
    clang::DiagnosticsEngine diagnostics(clang::DiagnosticIDs::create(), options, &printer, false);
    if (!clang::CompilerInvocation::CreateFromArgs(last.emplace(), arguments, diagnostics)) {
      last.reset();
      return nullptr;
    }
    last->getPreprocessorOpts().DisablePragmaDebugCrash = true;
    last_arguments.assign(arguments.begin(), arguments.end());
  }
  return std::make_shared<clang::CompilerInvocation>(*last);
}

// Gives the compiler what the prelude declares, or returns false if Clang refuses the PCH.
bool load_prelude(clang::CompilerInstance &compiler, const Request &request) {
  clang::Preprocessor &preprocessor = compiler.getPreprocessor();
  if (request.pch.size == 0) {
    preprocessor.getBuiltinInfo().initializeBuiltins(preprocessor.getIdentifierTable(), compiler.getLangOpts());
    preprocessor.setPredefines(preprocessor.getPredefines() + "#include \"" +
                               llvm::StringRef(request.prelude_path).str() + "\"\n");
    return true;
  }
  compiler.createPCHExternalASTSource(PCH_PATH, clang::DisableValidationForModuleKind::None, false, nullptr, false);
  return compiler.getASTContext().getExternalSource() != nullptr;
}

// For NVPTX, Clang 22 treats `kernel` as CUDA's `__global__`, and crashes if it marks anything but a function:
// a lost bracket is enough. By now the IR generator has taken its conventions from the triple.
void hide_architecture(clang::CompilerInstance &compiler) {
  const_cast<llvm::Triple &>(compiler.getTarget().getTriple()).setArch(llvm::Triple::UnknownArch);
}

// For NVPTX, generic pointers have the address space of private ones. This gives them `space::GENERIC`.
// It derives from `TargetInfo` only to reach a protected member.
struct SpaceNumbers : clang::TargetInfo {
  static void set_generic_apart(clang::TargetInfo &target) {
    struct Renumbered {
      clang::LangASMap numbers;
      explicit Renumbered(const clang::LangASMap &original) {
        llvm::copy(original, numbers);
        numbers[static_cast<unsigned>(clang::LangAS::opencl_generic)] = 2;
      }
    };
    static const Renumbered ours(target.getAddressSpaceMap());
    target.*&SpaceNumbers::AddrSpaceMap = &ours.numbers;
  }
};

// Takes away what would stop a call from being inlined, on any device. `noinline` stays, as a request.
void make_inlinable(llvm::Module &module) {
  for (llvm::Function &function : module) {
    function.removeFnAttr(llvm::Attribute::OptimizeNone);
    function.removeFnAttr("target-cpu");
    function.removeFnAttr("target-features");
    // C99 wants another definition of a plain `inline` function somewhere, which no kernel has.
    if (function.hasAvailableExternallyLinkage())
      function.setLinkage(llvm::GlobalValue::LinkOnceODRLinkage);
  }
}

Outcome parse(llvm::LLVMContext &context, const Request &request, llvm::raw_ostream &log) {
  auto invocation = configure(request, log);
  if (!invocation)
    return {};
  clang::TextDiagnosticPrinter printer(log, invocation->getDiagnosticOpts());

  clang::CompilerInstance compiler(invocation);
  compiler.setVirtualFileSystem(file_system(request));
  compiler.createDiagnostics(&printer, false);
  if (!compiler.createTarget())
    return {};
  if (compiler.getLangOpts().OpenCLGenericAddressSpace)
    SpaceNumbers::set_generic_apart(compiler.getTarget());
  compiler.createFileManager();
  compiler.createSourceManager();
  clang::SourceManager &sources = compiler.getSourceManager();
  sources.setMainFileID(sources.createFileID(llvm::MemoryBuffer::getMemBufferCopy(request.source, llvm::StringRef(request.source_name))));
  compiler.createPreprocessor(clang::TU_Complete);
  compiler.createASTContext();
  clang::Preprocessor &preprocessor = compiler.getPreprocessor();
  printer.BeginSourceFile(compiler.getLangOpts(), &preprocessor);
  if (!load_prelude(compiler, request))
    return {nullptr, true};
  preprocessor.setPredefines(preprocessor.getPredefines() + llvm::StringRef(request.definitions).str());

  context.setDiscardValueNames(true);
  auto owned_generator = clang::CreateLLVMCodeGen(compiler, request.source_name, context);
  clang::CodeGenerator &generator = *owned_generator;
  std::vector<std::unique_ptr<clang::ASTConsumer>> consumers;
  consumers.push_back(std::make_unique<UndefinedFolds>());
  consumers.push_back(std::move(owned_generator));
  compiler.setASTConsumer(std::make_unique<clang::MultiplexConsumer>(std::move(consumers)));
  hide_architecture(compiler);
  compiler.createSema(clang::TU_Complete, nullptr);
  preprocessor.setPreprocessToken(true);
  Watch watch(compiler.getSema(), request.limits, log);
  Overloads overloads(compiler.getSema());
  HasBuiltin &has_builtin = HasBuiltin::install(compiler.getSema(), request.host, request.is_offered);
  preprocessor.setTokenWatcher([&](const clang::Token &token) {
    watch(token);
    has_builtin.see(token);
    overloads.see(token);
  });
  clang::ParseAST(compiler.getSema());
  printer.EndSourceFile();

  std::unique_ptr<llvm::Module> module = generator.ReleaseModule();
  if (!module || compiler.getDiagnostics().hasErrorOccurred())
    return {};
  make_inlinable(*module);
  note_struct_parameters(compiler.getASTContext(), *module);
  return {llvm::wrap(module.release()), false};
}

} // namespace

extern "C" Outcome cruller_parse(LLVMContextRef context, const Request *request) {
  std::string text;
  llvm::raw_string_ostream log(text);
  Outcome outcome = parse(*llvm::unwrap(context), *request, log);
  request->write_log(request->host, {text.data(), text.size()});
  return outcome;
}

} // namespace cruller
