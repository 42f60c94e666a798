// Works round a fault of LLVM 22 with AVX-512. Where instruction selection folds both a mask and a load into a
// `vpternlog`, it reorders the operands. For two of the six orders it then takes the truth table of the other.

#pragma once

#include <llvm/CodeGen/MachineInstr.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/Config/llvm-config.h>

static_assert(LLVM_VERSION_MAJOR == 22, "LLVM has since mended these tables, and this pass would break them again");

// Swaps the two tables back. The only function that LLVM folds in this way is `a ? b : c` on bits, and each order of
// its operands has a table of its own.
struct MendBitSelects {
    static constexpr llvm::StringRef NAME = "mend-bit-selects";
    // The first pass after instruction selection. Later ones fold loads and reorder operands correctly.
    static constexpr llvm::StringRef RUNS_BEFORE = "finalize-isel";
    static constexpr uint8_t SWAPPED_TABLES[] = {0xb8, 0xe4};

    static bool mend(llvm::MachineInstr &instruction, const llvm::TargetInstrInfo &info) {
        if (!instruction.mayLoad()) return false;
        llvm::StringRef name = info.getName(instruction.getOpcode());
        if (!name.starts_with("VPTERNLOG") || !name.ends_with("ik")) return false;
        llvm::MachineOperand &table = instruction.getOperand(instruction.getNumExplicitOperands() - 1);
        uint8_t bits = table.getImm();
        if (!llvm::is_contained(SWAPPED_TABLES, bits)) return false;
        table.setImm(bits ^ SWAPPED_TABLES[0] ^ SWAPPED_TABLES[1]);
        return true;
    }
};
