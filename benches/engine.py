#!/usr/bin/env python3
"""Times an engine's kernels on OpenCL runtimes and on ispc, and prints the first runtime's speed-up over the best of the rest.

ispc's time on each row is that of the best target that the machine has. Each runtime's results are checked against ispc's.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from runtimes import HERE, compile_c, measure_rows, parser_for, program_on, show_rows, show_summary

# ispc's targets, by the flag in /proc/cpuinfo that they need.
TARGETS = {"avx512bw": ["avx512skx-i32x16", "avx512skx-i32x8"], "avx2": ["avx2-i32x16", "avx2-i32x8"]}


def build(ispc: Path, target: str, folder: Path) -> Path:
    (folder / "engine").mkdir(parents=True)
    code, header = folder / "kernels.o", folder / "kernels_ispc.h"
    subprocess.run([ispc, "-O3", "--pic", "--wno-perf", f"--target={target}", "kernels.ispc", "-o", code, "-h", header], check=True)
    return compile_c("engine/engine", folder, "-fopenmp", f"-I{folder}", str(code), "-lm")


def main() -> None:
    first = argparse.ArgumentParser(add_help=False)
    first.add_argument("ispc", type=lambda path: Path(path).absolute(), help="the path of the compiler")
    parser = parser_for(__doc__, first)
    parser.add_argument("--seconds", type=float, default=1, help="time for each row")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    flags = Path("/proc/cpuinfo").read_text().split()
    targets = [target for flag, each in TARGETS.items() if flag in flags for target in each] or ["sse4-i32x4"]
    runtimes = {name: os.path.abspath(runtime) for name, runtime in options.runtimes}
    os.chdir(HERE / "engine")
    with tempfile.TemporaryDirectory() as scratch:
        programs = {target: build(options.ispc, target, Path(scratch, target)) for target in targets}
        runs = {name: program_on(runtime, programs[targets[0]], options.seconds, Path(scratch, name))
                for name, runtime in runtimes.items()}
        # ispc needs no warm-up. Threads that are not pinned may spin for each other on one core.
        runs |= {target: ([str(program), "ispc", str(options.seconds / 4)], os.environ | {"OMP_PROC_BIND": "true"})
                 for target, program in programs.items()}
        times = measure_rows(runs, options.rounds)
    for each in times.values():
        each["ispc"] = min(each[target] for target in targets)
    show_summary(show_rows("One round, µs", times, [*runtimes, "ispc"]))


if __name__ == "__main__":
    main()
