// Notes the layout of each struct that a kernel takes or points to. The IR's pointers have no types, and its structs no
// names for their members. `src/program/describe.rs` reads these notes.

#pragma once

#include <clang/AST/ASTContext.h>
#include <clang/AST/Decl.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>

namespace cruller {

// The struct's size, and then the declaration, offset and size of each member.
inline llvm::MDNode *describe_struct(const clang::RecordDecl &record, llvm::LLVMContext &context) {
  const clang::ASTContext &ast = record.getASTContext();
  llvm::SmallVector<llvm::Metadata *> operands;
  auto add_bytes = [&](uint64_t bits) {
    operands.push_back(llvm::ConstantAsMetadata::get(llvm::ConstantInt::get(llvm::Type::getInt64Ty(context), bits / 8)));
  };
  clang::PrintingPolicy policy = ast.getPrintingPolicy();
  policy.AnonymousTagLocations = false;
  add_bytes(ast.getTypeSize(ast.getCanonicalTagType(&record)));
  for (const clang::FieldDecl *member : record.fields()) {
    std::string declaration = member->getName().str();
    member->getType().getAsStringInternal(declaration, policy);
    operands.push_back(llvm::MDString::get(context, declaration));
    add_bytes(ast.getFieldOffset(member));
    add_bytes(ast.getTypeSize(member->getType()));
  }
  return llvm::MDNode::get(context, operands);
}

inline void note_struct_parameters(const clang::ASTContext &ast, llvm::Module &module) {
  // The precompiled header defines no kernel, so it stays unread.
  for (const clang::Decl *declaration : ast.getTranslationUnitDecl()->noload_decls()) {
    auto *source = llvm::dyn_cast<clang::FunctionDecl>(declaration);
    if (!source || !source->getIdentifier() || !source->doesThisDeclarationHaveABody())
      continue;
    llvm::Function *kernel = module.getFunction(source->getName());
    if (!kernel || !kernel->hasMetadata("kernel_arg_type"))
      continue;
    for (auto [index, parameter] : llvm::enumerate(source->parameters())) {
      clang::QualType type = parameter->getType();
      const clang::RecordDecl *record = (type->isPointerType() ? type->getPointeeType() : type)->getAsRecordDecl();
      if (const clang::RecordDecl *definition = record ? record->getDefinition() : nullptr)
        kernel->setMetadata("cruller.struct." + std::to_string(index), describe_struct(*definition, module.getContext()));
    }
  }
}

} // namespace cruller
