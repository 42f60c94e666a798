"""What the benchmarks share: running a program on one OpenCL runtime, and printing a table."""

import argparse
import os
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE_VARIABLES = ("XDG_CACHE_HOME", "OCL_CACHE_DIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH")


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("runtimes", nargs="+", metavar="NAME=ICD", type=lambda pair: pair.split("=", 1), help="ours first")
    return parser


def environment(icd: str, folder: Path) -> dict[str, str]:
    """Offers only this runtime, with its default settings and with its cache in `folder`."""
    (folder / "cache").mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "only.icd").write_text(f"{Path(icd).absolute()}\n")  # every loader accepts a vendors folder
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("OCL_", "POCL_"))}
    return inherited | {"OCL_ICD_VENDORS": f"{folder}/"} | {name: str(folder / "cache") for name in CACHE_VARIABLES}


def compile_c(name: str, folder: Path) -> Path:
    subprocess.run(["cc", "-O2", "-pthread", "-o", folder / name, HERE / f"{name}.c", "-lOpenCL"], check=True)
    return folder / name


def print_table(header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """In Markdown, as docs/performance.md has it."""
    print("\n| " + " | ".join(header) + " |\n|---|" + "--:|" * (len(header) - 1))
    for row in rows:
        cells = (cell if isinstance(cell, str) else f"{cell:.3g}" if cell < 1000 else f"{cell:.0f}" for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
