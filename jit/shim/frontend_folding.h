// Keeps Clang from giving its own answers to divisions and conversions that C leaves undefined.
//
// `src/kernel/semantics/` defines them all, but it sees only the IR. By then Clang's IR builder has made poison of
// `5 % 0`, and its constant evaluator has saturated `(uchar)256.0f`. So each declaration is rewritten first.

#pragma once

#include "frontend_swizzles.h"

#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/AST/Expr.h>

namespace cruller {

class UndefinedFolds final : public clang::ASTConsumer {
  clang::ASTContext *context = nullptr;

  void Initialize(clang::ASTContext &initialised) override { context = &initialised; }

  bool HandleTopLevelDecl(clang::DeclGroupRef group) override {
    for (clang::Decl *declaration : group) {
      rewrite(declaration->getBody());
      rewrite_variable(*declaration);
    }
    return true;
  }

  void rewrite_variable(clang::Decl &declaration) {
    auto *variable = llvm::dyn_cast<clang::VarDecl>(&declaration);
    if (!variable || !variable->getInit())
      return;
    rewrite(variable->getInit());
    // Clang may have evaluated the initialiser already, to look for warnings.
    if (clang::EvaluatedStmt *known = variable->getEvaluatedStmt())
      known->WasEvaluated = false;
  }

  // Operands are rewritten first, since rewriting a conversion evaluates its operand.
  void rewrite(clang::Stmt *statement) {
    if (auto *declarations = llvm::dyn_cast_or_null<clang::DeclStmt>(statement)) {
      for (clang::Decl *declaration : declarations->decls())
        rewrite_variable(*declaration);
      return;
    }
    // The operand of `sizeof` or `vec_step` is never run.
    if (!statement || llvm::isa<clang::UnaryExprOrTypeTraitExpr>(statement))
      return;
    mend_short_swizzles(*context, *statement);
    for (clang::Stmt *child : statement->children())
      rewrite(child);
    if (auto *cast = llvm::dyn_cast<clang::CastExpr>(statement); cast && cast->getCastKind() == clang::CK_FloatingToIntegral)
      rewrite_conversion(*cast);
    else if (auto *operation = llvm::dyn_cast<clang::BinaryOperator>(statement); operation && is_division(*operation))
      operation->setRHS(opaque(operation->getRHS()));
  }

  static bool is_division(const clang::BinaryOperator &operation) {
    return (operation.getOpcode() == clang::BO_Div || operation.getOpcode() == clang::BO_Rem) &&
           operation.getType()->hasIntegerRepresentation();
  }

  // Wraps `value` in a compound literal. The constant evaluator sees through that, but the IR builder gets a load, which
  // it cannot fold.
  clang::Expr *opaque(clang::Expr *value) {
    clang::QualType type = value->getType();
    return new (*context) clang::CompoundLiteralExpr(value->getBeginLoc(), context->getTrivialTypeSourceInfo(type), type,
                                                     clang::VK_PRValue, value, false);
  }

  // A constant may initialise a variable before any code runs, so it is converted here.
  void rewrite_conversion(clang::CastExpr &cast) {
    clang::Expr *operand = cast.getSubExpr();
    llvm::APFloat constant(0.0);
    if (operand->containsErrors() || !cast.getType()->isIntegerType() || !operand->EvaluateAsFloat(constant, *context))
      return cast.setSubExpr(opaque(operand));
    unsigned bits = context->getIntWidth(cast.getType());
    clang::QualType wide = bits < 32 ? context->IntTy : cast.getType();
    llvm::APSInt result(context->getIntWidth(wide), !wide->isSignedIntegerOrEnumerationType());
    convert(constant, result);
    // Only a literal's bits matter, and it must have one of the plain integer types.
    clang::QualType plain = context->getIntTypeForBitwidth(result.getBitWidth(), result.isSigned());
    if (plain.isNull())
      return cast.setSubExpr(opaque(operand));
    cast.setSubExpr(clang::IntegerLiteral::Create(*context, result, plain, operand->getBeginLoc()));
    cast.setCastKind(clang::CK_IntegralCast);
  }

  // As `float_to_integer` does: clamps to the floats that fit, with NaN as the lowest.
  static void convert(llvm::APFloat value, llvm::APSInt &result) {
    bool ignored;
    if (&value.getSemantics() == &llvm::APFloat::IEEEhalf())
      value.convert(llvm::APFloat::IEEEsingle(), llvm::APFloat::rmTowardZero, &ignored);
    if (value.isNaN())
      value = llvm::APFloat::getInf(value.getSemantics(), true);
    value.convertToInteger(result, llvm::APFloat::rmTowardZero, &ignored);
    value.convertFromAPInt(result, result.isSigned(), llvm::APFloat::rmTowardZero);
    value.convertToInteger(result, llvm::APFloat::rmTowardZero, &ignored);
  }
};

} // namespace cruller
