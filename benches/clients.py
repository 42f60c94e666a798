#!/usr/bin/env python3
"""Times FFmpeg's filters and OpenCV's operations at 1080p on several runtimes, once each is warm."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from runtimes import environment, own_libraries, parser_for, print_table

HDR = "setparams=color_primaries=bt2020:color_trc=smpte2084:colorspace=bt2020nc:range=tv,format=p010le"
# The source's format, the filter, its output's format, and how many frames are timed.
FILTERS = {
    "nlmeans": ("format=yuv420p", "nlmeans_opencl=s=8:p=3:r=5", "yuv420p", 9),
    "unsharp": ("format=yuv420p", "unsharp_opencl=lx=5:ly=5:la=1.5", "yuv420p", 21),
    "tonemap": (HDR, "tonemap_opencl=tonemap=hable:t=bt709:m=bt709:p=bt709:format=nv12", "nv12", 21),
}
FRAME_BYTES = 1920 * 1080 * 3 // 2
WARM_UP_SECONDS = 1
# FFmpeg's `tonemap` reads a buffer that it never wrote, and now and then crashes on a peer.
PEER_ATTEMPTS = 5


def ffmpeg_ms(name: str, icd: str, env: dict[str, str], attempts: int) -> float:
    """The median time between frames."""
    source, call, output, frames = FILTERS[name]
    graph = f"testsrc2=s=1920x1080,{source},loop=-1:1,hwupload,{call},hwdownload,format={output}"
    command = ["ffmpeg", "-nostdin", "-v", "fatal", "-init_hw_device", "opencl=cl:0.0", "-filter_hw_device", "cl",
               "-filter_complex", graph, "-fps_mode", "passthrough", "-f", "rawvideo", "-"]
    arrivals: list[float] = []
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as ffmpeg:
        while sum(arrival - arrivals[0] > WARM_UP_SECONDS for arrival in arrivals) <= frames:
            if ffmpeg.stdout is None or len(ffmpeg.stdout.read(FRAME_BYTES)) < FRAME_BYTES:
                if attempts > 1:
                    return ffmpeg_ms(name, icd, env, attempts - 1)
                sys.exit(f"FFmpeg's {name} gave no frame on {icd}")
            arrivals.append(time.perf_counter())
        ffmpeg.kill()
    return 1000 * float(np.median(np.diff(arrivals[-frames - 1:])))


def opencv_ms() -> Iterator[tuple[str, float]]:
    """Runs in a process of its own, since a process picks its runtime once."""
    import cv2

    if not cv2.ocl.useOpenCL():
        sys.exit("OpenCV found no OpenCL device")
    pixels = cv2.GaussianBlur(np.random.default_rng(1).integers(0, 256, (1080, 1920, 3), dtype=np.uint8), (0, 0), 2)
    colour, grey = cv2.UMat(pixels), cv2.UMat(np.ascontiguousarray(pixels[:, :, 0]))
    turn = cv2.getRotationMatrix2D((960, 540), 10, 1.1)
    operations: dict[str, Callable[[], object]] = {
        "cvtColor": lambda: cv2.cvtColor(colour, cv2.COLOR_BGR2HSV),
        "GaussianBlur": lambda: cv2.GaussianBlur(grey, (7, 7), 1.5),
        "resize": lambda: cv2.resize(colour, (1280, 720)),
        "warpAffine": lambda: cv2.warpAffine(grey, turn, (1920, 1080)),
        "medianBlur": lambda: cv2.medianBlur(grey, 5),
    }
    for name, operation in operations.items():
        samples: list[float] = []
        while sum(samples[1:]) < WARM_UP_SECONDS or len(samples) < 8:
            start = time.perf_counter()
            operation()
            cv2.ocl.finish()
            samples.append(time.perf_counter() - start)
        yield name, 1000 * statistics.median(samples[len(samples) // 2:])


def measure(icd: str, attempts: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        env = environment(icd, Path(scratch)) | {"OPENCV_OPENCL_DEVICE": ":CPU:", "OPENCV_OPENCL_CACHE_ENABLE": "0"}
        env |= own_libraries(icd)
        lines = subprocess.check_output([sys.executable, "-B", __file__, "--opencv"], env=env, text=True).splitlines()
        opencv = {f"OpenCV `{name}`": float(ms) for name, ms in map(str.split, lines)}
        return {f"FFmpeg `{name}`": ffmpeg_ms(name, icd, env, attempts) for name in FILTERS} | opencv


def main() -> None:
    if sys.argv[1:] == ["--opencv"]:
        for name, ms in opencv_ms():
            print(name, ms)
        return
    runtimes = parser_for(__doc__).parse_args().runtimes
    results = {name: measure(icd, PEER_ATTEMPTS if place else 1) for place, (name, icd) in enumerate(runtimes)}
    ours, *peers = results.values()
    print_table(["ms for a frame", *results, "speed-up"],
                ([task, *(times[task] for times in results.values()), min(peer[task] for peer in peers) / ours[task]] for task in ours))


if __name__ == "__main__":
    main()
