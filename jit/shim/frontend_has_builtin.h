// Makes `__has_builtin` say no to the builtins that Clang knows but our devices cannot run.
//
// They stay declared, since many still fold to constants, and a function that is never called may use any. Only the
// name that `__has_builtin` reads is changed, to one that is no builtin.

#pragma once

#include "frontend_files.h"

#include <clang/Basic/Builtins.h>
#include <clang/Lex/Preprocessor.h>
#include <clang/Sema/Lookup.h>
#include <clang/Sema/Sema.h>

namespace cruller {

using IsOffered = bool (*)(void *host, Bytes builtin);

class HasBuiltin : public clang::PPCallbacks {
public:
  // The preprocessor owns the result.
  static HasBuiltin &install(clang::Sema &sema, void *host, IsOffered is_offered) {
    auto *callbacks = new HasBuiltin(sema, host, is_offered);
    sema.getPreprocessor().addPPCallbacks(std::unique_ptr<HasBuiltin>(callbacks));
    return *callbacks;
  }

  void MacroExpands(const clang::Token &name, const clang::MacroDefinition &macro, clang::SourceRange,
                    const clang::MacroArgs *) override {
    is_asking = macro.getMacroInfo()->isBuiltinMacro() && name.getIdentifierInfo()->isStr("__has_builtin");
  }

  void see(const clang::Token &token) {
    if (!is_asking || token.is(clang::tok::l_paren))
      return;
    is_asking = false;
    clang::IdentifierInfo *name = token.isAnnotation() ? nullptr : token.getIdentifierInfo();
    if (name && !may_work(*name))
      const_cast<clang::Token &>(token).setIdentifierInfo(sema.getPreprocessor().getIdentifierInfo("absent"));
  }

private:
  HasBuiltin(clang::Sema &sema, void *host, IsOffered is_offered) : sema(sema), host(host), is_offered(is_offered) {}

  bool may_work(clang::IdentifierInfo &name) {
    unsigned id = name.getBuiltinID();
    // The other builtins that are keywords need nothing of a device.
    if (id == 0)
      return name.getTokenID() != clang::tok::kw___builtin_va_arg;
    if (is_offered(host, {name.getNameStart(), name.getLength()}))
      return true;
    // Of C's library, Clang declares only what OpenCL C has too.
    clang::LookupResult found(sema, &name, {}, clang::Sema::LookupOrdinaryName);
    return sema.getPreprocessor().getBuiltinInfo().isPredefinedLibFunction(id) && sema.LookupBuiltin(found);
  }

  clang::Sema &sema;
  void *host;
  IsOffered is_offered;
  bool is_asking = false;
};

} // namespace cruller
