// Works round a fault of LLVM 22 with AVX-512. Where instruction selection folds both a mask and a load into a
// `vpternlog`, it reorders the operands. For two of the six orders it then takes the truth table of the other.

#pragma once

#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/Config/llvm-config.h>

static_assert(LLVM_VERSION_MAJOR == 22, "LLVM has since mended these tables, and this pass would break them again");

// Swaps the two tables back. The only function that LLVM folds in this way is `a ? b : c` on bits, and each order of
// its operands has a table of its own.
class MendBitSelects final : public llvm::MachineFunctionPass {
    static inline char ID = 0;
    static constexpr uint8_t SWAPPED_TABLES[] = {0xb8, 0xe4};

    void getAnalysisUsage(llvm::AnalysisUsage &usage) const override {
        usage.setPreservesAll();
        MachineFunctionPass::getAnalysisUsage(usage);
    }

    bool runOnMachineFunction(llvm::MachineFunction &function) override {
        const llvm::TargetInstrInfo &info = *function.getSubtarget().getInstrInfo();
        bool changed = false;
        for (llvm::MachineBasicBlock &block : function)
            for (llvm::MachineInstr &instruction : block) {
                if (!instruction.mayLoad()) continue;
                llvm::StringRef name = info.getName(instruction.getOpcode());
                if (!name.starts_with("VPTERNLOG") || !name.ends_with("ik")) continue;
                llvm::MachineOperand &table = instruction.getOperand(instruction.getNumExplicitOperands() - 1);
                uint8_t bits = table.getImm();
                if (!llvm::is_contained(SWAPPED_TABLES, bits)) continue;
                table.setImm(bits ^ SWAPPED_TABLES[0] ^ SWAPPED_TABLES[1]);
                changed = true;
            }
        return changed;
    }

  public:
    static constexpr llvm::StringRef NAME = "mend-bit-selects";
    // The first pass after instruction selection. Later ones fold loads and reorder operands correctly.
    static constexpr llvm::StringRef RUNS_BEFORE = "finalize-isel";

    MendBitSelects() : MachineFunctionPass(ID) {}
};
