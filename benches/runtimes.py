"""What the benchmarks share: running a program on one OpenCL runtime, and printing a table."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE_VARIABLES = ("XDG_CACHE_HOME", "OCL_CACHE_DIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH")

# A command and its environment.
Run = tuple[list[str], dict[str, str]]
# By row, and then by runtime.
Times = dict[str, dict[str, float]]


def parser_for(description: str | None, *parents: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, parents=parents)
    parser.add_argument("runtimes", nargs="+", metavar="NAME=ICD", type=lambda pair: pair.split("=", 1), help="ours first")
    return parser


def environment(icd: str, folder: Path) -> dict[str, str]:
    """Offers only this runtime, with its default settings and with its cache in `folder`."""
    (folder / "cache").mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "only.icd").write_text(f"{Path(icd).absolute()}\n")  # every loader accepts a vendors folder
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("OCL_", "POCL_"))}
    return inherited | {"OCL_ICD_VENDORS": f"{folder}/"} | {name: str(folder / "cache") for name in CACHE_VARIABLES}


def own_libraries(icd: str) -> dict[str, str]:
    """A peer does not load beside the older libraries that Debian's programs bring."""
    own = (parent / name for parent in Path(icd).absolute().parents[:2] for name in ("libstdc++.so.6", "libtbb.so.12"))
    return {"LD_PRELOAD": " ".join(str(library) for library in own if library.exists())}


def compile_c(name: str, folder: Path, *more: str) -> Path:
    subprocess.run(["cc", "-O2", "-pthread", "-o", folder / name, HERE / f"{name}.c", *more, "-lOpenCL"], check=True)
    return folder / name


def program_on(runtime: str, program: Path, seconds: float, folder: Path) -> Run:
    """For a program that is built on rows.h."""
    icd, _, device = runtime.partition("@")
    return [str(program), device or "cpu", str(seconds)], environment(icd, folder)


def rows_of(name: str, run: Run) -> list[dict]:
    """The JSON lines that a run prints, each of which must be right."""
    rows = [json.loads(line) for line in subprocess.check_output(run[0], env=run[1]).splitlines()]
    if wrong := [row["row"] for row in rows if not row["right"]]:
        sys.exit(f"{name} gives a wrong result in {', '.join(wrong)}")
    return rows


def measure_rows(runs: dict[str, Run], rounds: int) -> Times:
    """Takes the runs in turn, and gives each row's median in microseconds."""
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for name, run in runs.items():
            for row in rows_of(name, run):
                samples[row["row"]][name].append(row["us"])
    return {row: {name: statistics.median(times) for name, times in each.items()} for row, each in samples.items()}


def show_rows(title: str, times: Times, names: list[str]) -> list[float]:
    """Prints the table, and returns the first runtime's speed-up on each row that a peer can do too."""
    rows, speedups = [], []
    for label, each in times.items():
        speedup = min(each.get(peer, math.inf) for peer in names[1:]) / each[names[0]]
        cells: list[str | float] = [f"`{label}`", *(each.get(name, "") for name in names)]
        rows.append([*cells, speedup if math.isfinite(speedup) else ""])
        speedups += [speedup] if math.isfinite(speedup) else []
    print_table([title, *names, "Speed-up"], rows)
    return speedups


def show_summary(speedups: list[float]) -> None:
    print(f"\ngeometric mean {statistics.geometric_mean(speedups):.2f}, worst {min(speedups):.2f}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """In Markdown, as docs/performance.md has it."""
    print("\n| " + " | ".join(header) + " |\n|---|" + "--:|" * (len(header) - 1))
    for row in rows:
        cells = (cell if isinstance(cell, str) else f"{cell:.3g}" if cell < 1000 else f"{cell:.0f}" for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
