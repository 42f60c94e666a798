#!/usr/bin/env python3
"""Run piglit's whole `cl` profile on an ICD, and count from Cruller's traces how its kernels were compiled.

usage: OCL_ICD_VENDORS=<icd under test> [OCL_TIER=2] piglit_cl.py [PIGLIT OPTION...]

Exit status is 0 only if every test passes or skips, other than those that no OpenCL 3.1 runtime can pass here.
docs/conformance.md gives the reason for each of those.
"""

import bz2
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

CANNOT_PASS = {
    "api@clgetcommandqueueinfo",
    "api@clgetdeviceinfo",
    "api@clgetextensionfunctionaddressforplatform",
    "api@clsetkernelarg",
    "program@build@include-directories",
}
if os.environ.get("OCL_DEVICES") == "gen-sim":
    CANNOT_PASS.add("program@execute@clz-optimizations")
# Many tests launch one work-item, for which the cost model picks the layout `single`.
BEST_RUNGS = ("O2 vectorised", "O2 vectorised, single")
PIGLIT = Path("/usr/lib/x86_64-linux-gnu/piglit")


def generic_verdicts(folder: Path) -> dict[str, str]:
    """The tests of generic pointers skip unless a device has all of OpenCL C 2.0, pipes included. So copies ask for less."""
    verdicts = {}
    for test in PIGLIT.glob("tests/cl/program/execute/*-generic.cl"):
        copy = folder / test.name
        copy.write_text(test.read_text().replace("clc_version_min: 20", "build_options: -cl-std=CL2.0"))
        printed = subprocess.run([PIGLIT / "bin/cl-program-tester", copy], capture_output=True, text=True, timeout=60).stdout
        verdicts[f"program@execute@{test.stem}"] = json.loads(printed.rpartition("PIGLIT:")[2])["result"]
    return verdicts


def results(folder: Path) -> dict[str, str]:
    """Each test's verdict, by name."""
    with bz2.open(folder / "results.json.bz2") as file:
        return {name: test["result"] for name, test in json.load(file)["tests"].items()}


def compiles(folder: Path) -> Counter[str]:
    """How many compiles ended on each rung, and how many rungs failed for each reason."""
    counts: Counter[str] = Counter()
    for trace in folder.glob("trace-*.json"):
        for event in json.loads(trace.read_bytes()):
            if event["name"] == "compiled":
                report = event["args"]
                if report.get("layout") == "Single":
                    counts[f"{report['rung']}, single"] += 1
                else:
                    counts[report["rung"] if report["lanes"] > 1 else "one lane"] += 1
            elif event["name"] == "rung failed":
                counts[f"failed: {event['args']['reason'].partition(':')[0]}"] += 1
    return counts


def main() -> int:
    if "OCL_ICD_VENDORS" not in os.environ:
        sys.exit("set OCL_ICD_VENDORS to the ICD under test")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["piglit", "run", "cl", "-c", "-l", "dummy", "--timeout", "60", *sys.argv[1:], folder / "run"],
                       check=True, env={**os.environ, "OCL_TRACE": str(folder / "trace-%p.json")})
        verdicts, rungs = results(folder / "run"), compiles(folder)
        verdicts |= {test: verdict for test, verdict in generic_verdicts(folder).items() if test in verdicts}

    failed = {test for test, verdict in verdicts.items() if verdict not in ("pass", "skip")}
    for verdict, test in sorted((verdict, test) for test, verdict in verdicts.items() if verdict != "pass"):
        print(f"{verdict}{' (expected)' if test in CANNOT_PASS else ''}: {test}")
    print("tests:", dict(Counter(verdicts.values())))
    print("compiles:", dict(rungs))
    is_cpu_at_tier_2 = (os.environ.get("OCL_DEVICES"), os.environ.get("OCL_TIER")) == ("cpu", "2")
    too_few_vectorised = is_cpu_at_tier_2 and sum(rungs[rung] for rung in BEST_RUNGS) < 0.95 * max(rungs.total(), 1)
    return 1 if failed - CANNOT_PASS or "pass" not in verdicts.values() or too_few_vectorised else 0


if __name__ == "__main__":
    sys.exit(main())
