// Keeps InstCombine from rewriting a select of floats as if it were a minimum or maximum.
//
// LLVM 22 takes `x < 1 ? 1 : x` and `x > 1 ? x : 1` for the same maximum, and drops one that follows the other, though
// they differ on a NaN. It also moves a conversion out of such a select, and then picks the other of two zeros. A constant
// may turn up in the middle of InstCombine's run, so no earlier pass could hide the pattern from it.

#pragma once

#include <llvm/Analysis/ValueTracking.h>

// `build.rs` makes InstCombine call this in place of `llvm::matchSelectPattern`.
extern "C" llvm::SelectPatternResult cruller_match_select_pattern(llvm::Value *select, llvm::Value *&left,
                                                                  llvm::Value *&right, llvm::Instruction::CastOps *cast,
                                                                  unsigned depth) {
    // Only the fold that rewrites selects asks for the cast. The other callers ask so as to leave the pattern whole for the
    // code generator, and they still get their answer.
    if (cast && select->getType()->isFPOrFPVectorTy()) return {llvm::SPF_UNKNOWN, llvm::SPNB_NA, false};
    return llvm::matchSelectPattern(select, left, right, cast, depth);
}
