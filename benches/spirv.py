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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("icd")
    parser.add_argument("kernels", nargs="*", type=Path, default=KERNELS)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rows, ratios = [], []
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(options.icd, Path(scratch))

        def launch_ms(kernel: Path, **settings: str) -> float:
            return float(runner.run([kernel], 0.1, OCL_TIER="2", OCL_CACHE_SIZE="1G", **settings)[0][0]["steady_ms"])

        for kernel in options.kernels:
            subprocess.run([*CLANG, kernel, "-o", f"{scratch}/{kernel.stem}.bin"], check=True)
            # The two take turns, since the speed of a shared machine drifts.
            turns = [(launch_ms(kernel), launch_ms(kernel, CLRUN_BINARIES=scratch)) for _ in range(options.rounds)]
            source, spirv = map(min, zip(*turns))
            ratios.append(spirv / source)
            rows.append([kernel.stem, source, spirv, ratios[-1]])
    rows.append(["**geometric mean**", "", "", statistics.geometric_mean(ratios)])
    print_table(["ms", "Source", "SPIR-V", "Ratio"], rows)


if __name__ == "__main__":
    main()
