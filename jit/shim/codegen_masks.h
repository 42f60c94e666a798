// Works round a fault of LLVM 22 with AVX-512. It clears a mask's upper lanes with a narrow `kmov`, but also takes
// that for a plain copy: where the result is spilled, it spills the source instead, upper lanes and all.

#pragma once

#include <llvm/CodeGen/MachineInstr.h>
#include <llvm/CodeGen/TargetInstrInfo.h>

// Turns each such move into a `kor` of the mask with itself. Real copies are not `kmov`s until after allocation.
struct KeepMaskClearing {
    static constexpr llvm::StringRef NAME = "keep-mask-clearing";
    // The first pass of register allocation.
    static constexpr llvm::StringRef RUNS_BEFORE = "processimpdefs";

    static bool mend(llvm::MachineInstr &move, const llvm::TargetInstrInfo &info) {
        // The target's own numbers for its opcodes are in no installed header.
        llvm::StringRef name = info.getName(move.getOpcode());
        if (!move.isMoveReg() || !name.consume_front("KMOV") || !name.substr(1).starts_with("kk")) return false;
        std::string wanted = ("KOR" + name.take_front(3)).str();
        auto opcodes = llvm::seq(info.getNumOpcodes());
        auto found = llvm::find_if(opcodes, [&](unsigned each) { return info.getName(each) == wanted; });
        if (found == opcodes.end()) return false;
        move.setDesc(info.get(*found));
        move.addOperand(llvm::MachineOperand(move.getOperand(1)));
        return true;
    }
};
