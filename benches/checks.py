#!/usr/bin/env python3
"""The benchmark kernels once hot, with and without checks, and under Oclgrind."""

import argparse
import statistics
import tempfile
from pathlib import Path

from runtimes import print_table
from tiers import KERNELS, Runner

OCLGRIND = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("icd")
    parser.add_argument("kernels", nargs="*", type=Path, default=KERNELS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.0, help="launch time for each kernel")
    parser.add_argument("--tier", default="auto", help="OCL_TIER")
    parser.add_argument("--oclgrind", default=OCLGRIND, help="its ICD, or nothing to leave it out")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(options.icd, Path(scratch))
        ways = [{"OCL_CHECK": check, "OCL_TIER": options.tier} for check in ("0", "1")]
        plain, checked = runner.fastest_launches(options.kernels, options.seconds, options.rounds, *ways)
        columns = {"Unchecked, ms": plain, "Checked, ms": checked, "Ratio": [b / a for a, b in zip(plain, checked)]}
        if options.oclgrind:
            oclgrind = Runner(options.oclgrind, Path(tempfile.mkdtemp(dir=scratch)))
            # It interprets, so its first launch is as fast as any.
            interpreted = [row["first_ms"] - row["build_ms"] for row in oclgrind.run(options.kernels, 0).rows]
            columns |= {"Oclgrind, ms": interpreted, "Times as fast": [b / a for a, b in zip(checked, interpreted)]}
    rows = [[kernel.stem, *values] for kernel, *values in zip(options.kernels, *columns.values())]
    print_table(["Kernel", *columns], [*rows, ["**geometric mean**", *map(statistics.geometric_mean, columns.values())]])


if __name__ == "__main__":
    main()
