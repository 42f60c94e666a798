#!/usr/bin/env python3
"""Runs commands.c and replay.c on several runtimes in turn, and prints the first one's speed-up over the best of the others.

An ICD's path may end in @cpu, @gpu or @ and a part of a device's name.
"""

import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from runtimes import compile_c, environment, parser_for, print_table

# Microseconds for one round, by row and then by runtime.
Times = dict[str, dict[str, float]]


def measure(program: Path, runtimes: list[list[str]], rounds: int, seconds: float) -> Times:
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for name, runtime in runtimes:
            icd, _, device = runtime.partition("@")
            command = [str(program), device or "cpu", str(seconds)]
            for line in subprocess.check_output(command, env=environment(icd, program.parent / name)).splitlines():
                row = json.loads(line)
                if not row["right"]:
                    sys.exit(f"{name} gives a wrong result in {row['row']}")
                samples[row["row"]][name].append(row["us"])
    return {row: {name: statistics.median(times) for name, times in each.items()} for row, each in samples.items()}


def show(times: Times, names: list[str]) -> list[float]:
    """Prints the table, and returns the speed-up of each row that a peer can do too."""
    rows, speedups = [], []
    for label, each in times.items():
        speedup = min(each.get(peer, math.inf) for peer in names[1:]) / each[names[0]]
        cells: list[str | float] = [f"`{label}`", *(each.get(name, "") for name in names)]
        rows.append([*cells, speedup if math.isfinite(speedup) else ""])
        speedups += [speedup] if math.isfinite(speedup) else []
    print_table(["One round, µs", *names, "Speed-up"], rows)
    return speedups


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--seconds", type=float, default=0.5, help="time for each row")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if len(options.runtimes) < 2:
        parser.error("name at least two runtimes")
    names = [name for name, _ in options.runtimes]
    with tempfile.TemporaryDirectory() as scratch:
        commands, replay = (
            measure(compile_c(program, Path(scratch)), options.runtimes, options.rounds, options.seconds)
            for program in ("commands", "replay")
        )
    speedups = show(commands, names)
    print(f"\ngeometric mean {statistics.geometric_mean(speedups):.2f}, worst {min(speedups):.2f}")
    show(replay, names)


if __name__ == "__main__":
    main()
