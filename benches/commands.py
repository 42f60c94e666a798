#!/usr/bin/env python3
"""Runs commands.c and replay.c on several runtimes in turn, and prints the first one's speed-up over the best of the others.

An ICD's path may end in @cpu, @gpu or @ and a part of a device's name.
"""

import tempfile
from pathlib import Path

from runtimes import Times, compile_c, measure_rows, parser_for, program_on, show_rows, show_summary


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--seconds", type=float, default=0.5, help="time for each row")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if len(options.runtimes) < 2:
        parser.error("name at least two runtimes")
    with tempfile.TemporaryDirectory() as scratch:

        def measure(source: str) -> Times:
            program = compile_c(source, Path(scratch))
            runs = {name: program_on(runtime, program, options.seconds, Path(scratch, name)) for name, runtime in options.runtimes}
            return measure_rows(runs, options.rounds)

        commands = measure("commands")
        replay = measure("replay")
    names = [name for name, _ in options.runtimes]
    show_summary(show_rows("One round, µs", commands, names))
    show_rows("One round, µs", replay, names)


if __name__ == "__main__":
    main()
