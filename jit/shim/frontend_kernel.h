// Checks that `kernel` begins the declaration of a function, before Clang sees it.
//
// Clang 22 crashes on `kernel` anywhere else, and a lost bracket or a variable of that name is enough.
// So this reads on to the end of the declarator, and then puts the tokens back.

#pragma once

#include <clang/Lex/Preprocessor.h>
#include <clang/Sema/Sema.h>

namespace cruller {

class KernelDeclarator {
public:
  explicit KernelDeclarator(clang::Sema &sema) : sema(sema) {}

  // If not, the tokens are gone, and the parse must stop.
  bool follows() {
    namespace tok = clang::tok;
    for (next(); !is_name(); next()) {
      bool is_specifier = !last().isAnnotation() && last().getIdentifierInfo() && last().isNot(tok::kw_typedef);
      if (!is_specifier || (last().is(tok::kw___attribute) && !skip_brackets()))
        return false;
    }
    if (!skip_brackets())
      return false;
    while (next().is(tok::kw___attribute))
      if (!skip_brackets())
        return false;
    if (last().isOneOf(tok::comma, tok::r_paren, tok::eof, tok::kw___kernel))
      return false;

    auto owned = std::make_unique<clang::Token[]>(tokens.size());
    llvm::copy(tokens, owned.get());
    sema.getPreprocessor().EnterTokenStream(std::move(owned), tokens.size(), true, true);
    return true;
  }

private:
  const clang::Token &next() {
    clang::Token token;
    sema.getPreprocessor().Lex(token);
    return tokens.emplace_back(token);
  }

  const clang::Token &last() const { return tokens.back(); }

  bool is_name() const {
    return last().is(clang::tok::identifier) &&
           !sema.getTypeName(*last().getIdentifierInfo(), last().getLocation(), sema.getCurScope());
  }

  // Reads `(`, and on to its `)`.
  bool skip_brackets() {
    int depth = next().is(clang::tok::l_paren);
    if (depth == 0)
      return false;
    while (depth > 0 && next().isNot(clang::tok::eof))
      depth += last().is(clang::tok::l_paren) - last().is(clang::tok::r_paren);
    return depth == 0;
  }

  clang::Sema &sema;
  llvm::SmallVector<clang::Token, 64> tokens;
};

} // namespace cruller
