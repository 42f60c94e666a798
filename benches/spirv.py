#!/usr/bin/env python3
"""The benchmark kernels at tier 2, from their source and from the SPIR-V that Clang makes of it."""

import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

from runtimes import print_table
from tiers import KERNELS, Runner

# Clang 22 extends the sign when it converts to a wider unsigned integer, and its module says so.
WIDEN_BYTES = "-Dconvert_ushort8(x)=__builtin_convertvector(x,ushort8)"
CLANG = ["clang-22", "--target=spirv64", "-fintegrated-objemitter", "-c", WIDEN_BYTES]
# clrun measures the cost of a launch with this kernel.
TOUCH = b"kernel void touch(global int *p) { *p = 1; }"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("icd")
    parser.add_argument("kernels", nargs="*", type=Path, default=KERNELS)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(options.icd, Path(scratch))
        sources = {kernel.stem: kernel.read_bytes() for kernel in options.kernels} | {"touch": TOUCH}
        for name, source in sources.items():
            subprocess.run([*CLANG, "-xcl", "-", "-o", f"{scratch}/{name}.bin"], input=source, check=True)
        tier_2 = {"OCL_TIER": "2"}
        best = runner.fastest_launches(options.kernels, 0.1, options.rounds, tier_2, tier_2 | {"CLRUN_BINARIES": scratch})
    rows = [[kernel.stem, text, spirv, spirv / text] for kernel, text, spirv in zip(options.kernels, *best)]
    rows.append(["**geometric mean**", "", "", statistics.geometric_mean(row[3] for row in rows)])
    print_table(["ms", "Source", "SPIR-V", "Ratio"], rows)


if __name__ == "__main__":
    main()
