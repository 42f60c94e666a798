#!/usr/bin/env python3
"""Cruller against itself: each tier, the PCH, threads, the delay of a promotion, and how compiles scale."""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from runtimes import HERE, compile_c, environment, print_table

KERNELS = sorted((HERE / "kernels").glob("*.cl"))
HEADER = "// global: 4096\n// args: out:f32:4096\n"


class Outcome(NamedTuple):
    rows: list[dict]  # One for each kernel.
    log: str
    peak_mib: float


class Runner:
    """Runs clrun on one runtime, by default with no disk cache."""

    def __init__(self, icd: str, folder: Path) -> None:
        self.folder = folder
        self.program = compile_c("clrun", folder)
        self.env = environment(icd, folder) | {"OCL_CACHE_SIZE": "0"}

    def run(self, kernels: Sequence[Path], seconds: float, **settings: str) -> Outcome:
        command = [str(self.program), "cpu", str(seconds), str(self.folder), *map(str, kernels)]
        with tempfile.TemporaryFile("w+") as log:
            child = subprocess.Popen(command, env=self.env | settings, stdout=subprocess.PIPE, stderr=log, text=True)
            rows = [row for row in map(json.loads, child.stdout or []) if "kernel" in row]
            _, child.returncode, usage = os.wait4(child.pid, 0)
            log.seek(0)
            if child.returncode:
                raise SystemExit(log.read())
            return Outcome(rows, log.read(), usage.ru_maxrss / 1024)

    def fastest_launches(self, kernels: Sequence[Path], seconds: float, rounds: int, *ways: dict[str, str]) -> list[list[float]]:
        """For each set of variables, each kernel's best time in ms. The sets take turns, since a shared machine's speed drifts."""
        fastest = [[math.inf] * len(kernels) for _ in ways]
        for _ in range(rounds):
            for times, settings in zip(fastest, ways):
                for index, row in enumerate(self.run(kernels, seconds, OCL_CACHE_SIZE="1G", **settings).rows):
                    times[index] = min(times[index], row["steady_ms"])
        return fastest

    def figures(self, key: str, seconds: float, rounds: int = 1, **settings: str) -> list[float]:
        runs = [self.run(KERNELS, seconds, **settings).rows for _ in range(rounds)]
        return [statistics.median(row[key] for row in rows) for rows in zip(*runs)]

    def gain_of_second_thread(self, kernel: Path) -> float:
        """The two take turns, since the speed of a shared machine drifts by more than the gain."""
        def launch_ms(threads: str) -> float:
            return float(self.run([kernel], 0.1, OCL_TIER="2", OCL_THREADS=threads).rows[0]["steady_ms"])
        return statistics.median(launch_ms("1") / launch_ms("2") for _ in range(7))

    def promotion_ms(self) -> list[float]:
        """From a kernel's first launch to its tier 2, while its launches keep every core busy."""
        log = self.run(KERNELS, 0.7, OCL_LOG="cruller_core::device::tiered=info").log

        def closed(span: str) -> float:
            found = re.search(rf"^ *([\d.]+)s .* {span}: \S+ close", log, re.MULTILINE)
            return 1000 * float(found[1]) if found else math.inf
        return [closed(rf'promote{{kernel="{k.stem}"}}') - closed(rf'compile{{kernel="{k.stem}" tier=1}}') for k in KERNELS]


def kernel(name: str, lines: int) -> str:
    """A quarter of its lines branch."""
    steps = ("a = a * {0}.5f + b;", "b = fmin(b + a, {0}.0f) - c;", "if (a > {0}.0f) c = sqrt(fabs(c)) + p[{1}];", "c += a * b / {0}.0f;")
    body = "\n".join(steps[line % 4].format(line + 1, line % 64) for line in range(lines))
    return f"kernel void {name}(global float *p) {{\nfloat a = p[get_global_id(0)], b = 1, c = 2;\n{body}\np[get_global_id(0)] = c;\n}}\n"


def scaling(runner: Runner) -> None:
    programs = {f"A kernel of {lines} lines": kernel("big", lines) for lines in (5, 500, 5000)}
    for count in (10, 100):
        programs[f"One of {count} kernels of 50 lines"] = "".join(kernel(f"other{n}" if n else "big", 50) for n in range(count))
    rows = []
    for title, source in programs.items():
        (runner.folder / "big.cl").write_text(HEADER + source)
        row: list[str | float] = [title]
        for tier in ("1", "2"):
            runs = [runner.run([runner.folder / "big.cl"], 0, OCL_TIER=tier) for _ in range(3)]
            row += [statistics.median(run.rows[0]["first_ms"] for run in runs), runs[0].peak_mib]
        rows.append(row)
    print_table(["Source to first result", "Tier 1, ms", "Peak MiB", "Tier 2, ms", "Peak MiB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("icd")
    parser.add_argument("--only-scaling", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(options.icd, Path(scratch))
        scaling(runner)
        if options.only_scaling:
            return
        columns = {
            "First result, PCH on": runner.figures("first_ms", 0, 5),
            "PCH off": runner.figures("first_ms", 0, 5, OCL_USE_PCH="0"),
            "Launch, tier 1": runner.figures("steady_ms", 0.2, OCL_TIER="1", OCL_THREADS="2"),
            "Tier 2": runner.figures("steady_ms", 0.2, OCL_TIER="2", OCL_THREADS="2"),
            "Promoted after": runner.promotion_ms(),
            "Speed-up of 2 threads over 1": [runner.gain_of_second_thread(path) for path in KERNELS],
        }
    rows = [[path.stem, *values] for path, *values in zip(KERNELS, *columns.values())]
    print_table(["ms", *columns], [*rows, ["**geometric mean**", *map(statistics.geometric_mean, columns.values())]])


if __name__ == "__main__":
    main()
