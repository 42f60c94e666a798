#!/usr/bin/env python3
"""Kernels at tier 2 with and without OCL_LOCKSTEP, on this processor and as one without FMA would run them."""

import argparse
import statistics
import tempfile
from pathlib import Path

from runtimes import HERE, print_table
from tiers import KERNELS, Runner

WAYS = {
    "Default, ms": {},
    "Lockstep": {"OCL_LOCKSTEP": "1"},
    "x86-64-v2": {"OCL_CPU_LEVEL": "x86-64-v2"},
    "x86-64-v2 in lockstep": {"OCL_CPU_LEVEL": "x86-64-v2", "OCL_LOCKSTEP": "1"},
}
# Its atomics keep their order, so it is left out of the mean.
ORDERED = HERE / "ordered/append.cl"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("icd")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    kernels = [*KERNELS, ORDERED]
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(options.icd, Path(scratch))
        ways = [settings | {"OCL_TIER": "2"} for settings in WAYS.values()]
        default, *others = runner.fastest_launches(kernels, 0.1, options.rounds, *ways)
    columns = [default, *([time / base for time, base in zip(times, default)] for times in others)]
    *rows, ordered = ([kernel.stem, *values] for kernel, *values in zip(kernels, *columns))
    mean: list[str | float] = ["**geometric mean**", *(statistics.geometric_mean(column[:-1]) for column in columns)]
    print_table(["Time over the default", *WAYS], [*rows, mean, ordered])


if __name__ == "__main__":
    main()
