#!/usr/bin/env python3
"""Times CLBlast and pyopencl's algorithms on several runtimes: the first call with an empty cache, and once hot.

An ICD's path may end in @ and a part of a device's name.
"""

import ctypes
import json
import statistics
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyopencl
from pyopencl import algorithm, array, bitonic_sort, scan, tools
from runtimes import Times, environment, own_libraries, parser_for, rows_of, show_rows, show_summary

ROW_MAJOR, PLAIN, TRANSPOSED = 101, 111, 112
random = np.random.default_rng(1)


class Row(NamedTuple):
    """Its kernels are built by the first call, which gives the array that should start with `expected`."""

    call: Callable[[], array.Array]
    expected: np.ndarray


class Device:
    def __init__(self, part_of_name: str) -> None:
        devices = pyopencl.get_platforms()[0].get_devices()
        self.context = pyopencl.Context([next(device for device in devices if part_of_name in device.name)])
        self.queue = pyopencl.CommandQueue(self.context)
        self.pool = tools.MemoryPool(tools.ImmediateAllocator(self.queue))

    def put(self, values: np.ndarray) -> array.Array:
        return array.to_device(self.queue, values, allocator=self.pool)

    def blas(self, routine: str, orders: tuple[int, ...], *arguments: int | float | array.Array) -> array.Array:
        """Gives the output, which is the last array."""
        raw: list[object] = list(orders)
        for argument in arguments:
            if isinstance(argument, array.Array):
                raw += [ctypes.c_void_p(argument.data.int_ptr), ctypes.c_size_t(0)]
                output = argument
            else:
                raw.append(ctypes.c_size_t(argument) if isinstance(argument, int) else ctypes.c_float(argument))
        if status := ctypes.CDLL("libclblast.so.1")[routine](*raw, ctypes.byref(ctypes.c_void_p(self.queue.int_ptr)), None):
            sys.exit(f"{routine} gave {status}")
        return output


def gemm(on: Device, n: int) -> Row:
    a, b = random.random((2, n, n), np.float32)
    left, right, out = on.put(a), on.put(b), on.put(a * 0)
    return Row(lambda: on.blas("CLBlastSgemm", (ROW_MAJOR, PLAIN, PLAIN), n, n, n, 1.0, left, n, right, n, 0.0, out, n), a @ b)


def gemv(on: Device, order: int, n: int = 2048) -> Row:
    a, x = random.random((n, n), np.float32), random.random(n, np.float32)
    matrix, vector, out = on.put(a), on.put(x), on.put(x * 0)
    expected = (a if order == PLAIN else a.T) @ x
    return Row(lambda: on.blas("CLBlastSgemv", (ROW_MAJOR, order), n, n, 1.0, matrix, n, vector, 1, 0.0, out, 1), expected)


def prefix_sum(on: Device) -> Row:
    x = random.integers(0, 9, 1 << 21, np.int32)
    values, out, kernel = on.put(x), on.put(x), cache(lambda: scan.InclusiveScanKernel(on.context, np.int32, "a+b", "0"))
    return Row(lambda: kernel()(values, out, allocator=on.pool), x.cumsum())


def copy_if(on: Device) -> Row:
    x = random.integers(0, 9, 1 << 21, np.int32)
    values = on.put(x)
    return Row(lambda: algorithm.copy_if(values, "ary[i] > 4")[0], x[x > 4])


def radix(on: Device) -> Row:
    x = random.integers(0, 1 << 16, 1 << 18, np.int32)
    values, kernel = on.put(x), cache(lambda: algorithm.RadixSort(on.context, "int *a", key_expr="a[i]", sort_arg_names=["a"]))
    return Row(lambda: kernel()(values, key_bits=16, allocator=on.pool)[0][0], np.sort(x))


def bitonic(on: Device) -> Row:
    x = random.random(1 << 16, np.float32)
    values, kernel = on.put(x), bitonic_sort.BitonicSort(on.context)
    return Row(lambda: kernel(values.copy(), axis=0)[0], np.sort(x))


ROWS: dict[str, Callable[[Device], Row]] = {f"gemm_{n}": partial(gemm, n=n) for n in (256, 512, 1024)} | {
    "gemv": partial(gemv, order=PLAIN),
    "gemv_transposed": partial(gemv, order=TRANSPOSED),
    "scan": prefix_sum,
    "copy_if": copy_if,
    "radix_sort": radix,
    "bitonic_sort": bitonic,
}


def measure(device: str, seconds: str, *names: str) -> None:
    """Runs in a process of its own, since a process picks its runtime once. The last third of a row's calls are the hot ones."""
    warnings.simplefilter("ignore")
    on = Device(device)
    for name in names:
        call, expected = ROWS[name](on)
        times: list[float] = []
        end = 0.0
        while len(times) < 7 or time.perf_counter() < end:
            start = time.perf_counter()
            call()
            on.queue.finish()
            times.append(1000 * (time.perf_counter() - start))
            end = end or time.perf_counter() + float(seconds)
        error = np.abs(call().get()[:len(expected)] - expected).max()
        is_right = bool(error <= (1e-4 * expected.max() if expected.dtype == np.float32 else 0))
        hot = statistics.median(times[-len(times) // 3:])
        print(json.dumps({"row": name, "first": times[0], "hot": hot, "right": is_right}), flush=True)


def main() -> None:
    if sys.argv[1:2] == ["--measure"]:
        return measure(*sys.argv[2:])
    parser = parser_for(__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--seconds", type=float, default=3, help="time for each row")
    options = parser.parse_args()
    if len(options.runtimes) < 2:
        parser.error("name at least two runtimes")
    names = [name for name, _ in options.runtimes]
    first: dict[str, float] = defaultdict(float)
    hot: Times = defaultdict(dict)
    for name, runtime in options.runtimes:
        icd, _, device = runtime.partition("@")
        command = [sys.executable, "-B", __file__, "--measure", device, str(options.seconds), *options.rows]
        with tempfile.TemporaryDirectory() as scratch:
            for row in rows_of(name, (command, environment(icd, Path(scratch)) | own_libraries(icd))):
                # Rows share programs, so first calls count as a sum.
                first[name] += row["first"]
                hot[row["row"]][name] = row["hot"]
    show_rows("First calls, ms", {"all rows": first}, names)
    show_summary(show_rows("A hot call, ms", hot, names))


if __name__ == "__main__":
    main()
