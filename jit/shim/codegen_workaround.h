// What the workarounds in LLVM's code generator share.

#pragma once

#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>

// A pass that offers each instruction to `Workaround::mend`, which changes it in place and says whether it did.
template <typename Workaround> class WorkaroundPass final : public llvm::MachineFunctionPass {
    static inline char ID = 0;

    void getAnalysisUsage(llvm::AnalysisUsage &usage) const override {
        usage.setPreservesAll();
        MachineFunctionPass::getAnalysisUsage(usage);
    }

    bool runOnMachineFunction(llvm::MachineFunction &function) override {
        const llvm::TargetInstrInfo &info = *function.getSubtarget().getInstrInfo();
        bool changed = false;
        for (llvm::MachineBasicBlock &block : function)
            for (llvm::MachineInstr &instruction : block) changed |= Workaround::mend(instruction, info);
        return changed;
    }

  public:
    WorkaroundPass() : MachineFunctionPass(ID) {}
};
