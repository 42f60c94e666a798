// Keeps Clang 22 from crashing on `v.xyz.hi` and `v.xyz.odd`. They name a fourth element, which the inner swizzle lacks.

#pragma once

#include <clang/AST/ASTContext.h>
#include <clang/AST/Expr.h>

namespace cruller {

// The inner swizzle, if `statement` names the fourth element of one that has three.
inline clang::Expr *short_swizzle_under(clang::Stmt &statement) {
  auto *outer = llvm::dyn_cast<clang::ExtVectorElementExpr>(&statement);
  auto *inner = outer ? llvm::dyn_cast<clang::ExtVectorElementExpr>(outer->getBase()->IgnoreParens()) : nullptr;
  if (!inner || !inner->isGLValue())
    return nullptr;
  llvm::SmallVector<uint32_t, 16> picks;
  outer->getEncodedElementAccess(picks);
  return llvm::any_of(picks, [&](uint32_t pick) { return pick >= inner->getNumElements(); }) ? inner : nullptr;
}

// Where such a swizzle is read, the inner one is read first, and becomes an ordinary vector. To write one is an error.
// The caller must visit a read before the swizzles within it.
inline void mend_short_swizzles(clang::ASTContext &context, clang::Stmt &statement) {
  if (short_swizzle_under(statement)) {
    clang::DiagnosticsEngine &diagnostics = context.getDiagnostics();
    diagnostics.Report(statement.getBeginLoc(),
                       diagnostics.getCustomDiagID(clang::DiagnosticsEngine::Error,
                                                   "this swizzle has three elements, so its fourth can only be read"));
  }
  auto *read = llvm::dyn_cast<clang::ImplicitCastExpr>(&statement);
  if (!read || read->getCastKind() != clang::CK_LValueToRValue)
    return;
  clang::Expr *part = read->getSubExpr()->IgnoreParens();
  while (auto *swizzle = llvm::dyn_cast<clang::ExtVectorElementExpr>(part)) {
    part = swizzle->getBase()->IgnoreParens();
    if (short_swizzle_under(*swizzle))
      swizzle->setBase(clang::ImplicitCastExpr::Create(context, part->getType().getUnqualifiedType(), clang::CK_LValueToRValue,
                                                       part, nullptr, clang::VK_PRValue, {}));
  }
}

} // namespace cruller
