// Keeps a builtin visible beside a user's overloads of its name.
//
// Clang declares OpenCL C's builtins only when the lookup of a name finds nothing else. So once the user has declared
// an overload, we declare them, just before the parser looks the name up in a function's body. Outside the bodies
// they are withdrawn, so that the user's next overload cannot clash with one.

#pragma once

#include <clang/AST/Attr.h>
#include <clang/Sema/Lookup.h>
#include <clang/Sema/Sema.h>

namespace cruller {

class Overloads {
public:
  explicit Overloads(clang::Sema &sema) : sema(sema) {}

  void see(const clang::Token &token) {
    clang::IdentifierInfo *name = token.is(clang::tok::identifier) ? token.getIdentifierInfo() : nullptr;
    if (!name || !name->getFETokenInfo())
      return;
    if (!sema.CurContext->isFunctionOrMethod())
      withdraw(name);
    else if (!declared.contains(name))
      declare(name);
  }

private:
  void declare(clang::IdentifierInfo *name) {
    llvm::SmallVector<clang::FunctionDecl *> own;
    for (clang::NamedDecl *visible : sema.IdResolver.decls(name)) {
      if (!visible->isInIdentifierNamespace(clang::Decl::IDNS_Ordinary))
        continue;
      auto *function = llvm::dyn_cast<clang::FunctionDecl>(visible);
      // A variable, or a declaration in a block, hides the builtins as it hides the user's own.
      if (!function || !function->getLexicalDeclContext()->isTranslationUnit())
        return;
      own.push_back(function);
    }
    // A plain C function is no overload: calls convert their arguments to suit it.
    auto is_overload = [](clang::FunctionDecl *function) { return function->hasAttr<clang::OverloadableAttr>(); };
    if (llvm::none_of(own, is_overload))
      return;

    llvm::SmallVector<clang::NamedDecl *, 0> &added = declared[name];
    clang::LookupResult builtins(sema, name, {}, clang::Sema::LookupOrdinaryName);
    // Clang's own builtins, which start with underscores, cannot be overloaded.
    if (name->getName().starts_with("__") || !sema.LookupBuiltin(builtins))
      return;
    for (clang::NamedDecl *builtin : builtins) {
      auto differs = [&](clang::FunctionDecl *function) {
        return sema.IsOverload(function, builtin->getAsFunction(), false);
      };
      if (llvm::all_of(own, differs)) {
        sema.IdResolver.AddDecl(builtin);
        added.push_back(builtin);
      }
    }
  }

  void withdraw(clang::IdentifierInfo *name) {
    // A declaration in a block may have replaced one.
    for (clang::NamedDecl *builtin : declared.lookup(name))
      if (llvm::is_contained(sema.IdResolver.decls(name), builtin))
        sema.IdResolver.RemoveDecl(builtin);
    declared.erase(name);
  }

  clang::Sema &sema;
  llvm::DenseMap<clang::IdentifierInfo *, llvm::SmallVector<clang::NamedDecl *, 0>> declared;
};

} // namespace cruller
