#!/usr/bin/env python3
"""Runs frames.c on several runtimes, each time with an empty cache, and plots the median run of each."""

import json
import statistics
import subprocess
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from runtimes import compile_c, environment, parser_for, print_table

FRAME_MS = 16.7
Run = dict[str, list[float]]


def late_frames(run: Run) -> int:
    return sum(frame > FRAME_MS for frame in run["frames"])


def plot(medians: dict[str, Run], path: Path) -> None:
    figure, (frames, waits) = plt.subplots(2, 1, figsize=(9, 6), layout="constrained")
    for order, (name, run) in enumerate(medians.items()):
        frames.plot(run["frames"], linewidth=0.9, label=name, zorder=10 - order)
        waits.plot(run["waits"], marker=".", linewidth=0.9)
    frames.axhline(FRAME_MS, color="black", linestyle="--", linewidth=0.8, label="16.7 ms")
    frames.set(xlabel="frame", ylabel="frame time, ms", yscale="log")
    waits.set(xlabel="new kernel", ylabel="wait until it was on screen, ms", yscale="log")
    frames.legend(ncol=4, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--plot", type=Path, required=True)
    options = parser.parse_args()
    medians = {}
    with tempfile.TemporaryDirectory() as scratch:
        loop = compile_c("frames", Path(scratch))
        for name, icd in options.runtimes:
            folders = (Path(scratch, name, str(run)) for run in range(options.runs))
            runs = [json.loads(subprocess.check_output([loop], env=environment(icd, folder))) for folder in folders]
            medians[name] = sorted(runs, key=lambda run: (late_frames(run), max(run["frames"])))[len(runs) // 2]
    rows = ([name, late_frames(run), statistics.median(run["frames"]), max(run["frames"]), statistics.median(run["waits"])]
            for name, run in medians.items())
    print_table(["", "Frames over 16.7 ms", "Median frame, ms", "Longest frame, ms", "Median wait, ms"], rows)
    plot(medians, options.plot)


if __name__ == "__main__":
    main()
