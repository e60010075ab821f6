#!/usr/bin/env python3
"""Kernels in Python beside Numba's: the first call, a launch, and kernels of several kinds.

A kernel's time is the median of several rounds, in ms for each launch, with its arrays resident.
The two results are compared. With --cpu the peer is `numba.njit(parallel=True)`.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from kernel_cases import CASES

# numba-cuda 0.30 still uses this name, which NumPy 2.5 has removed.
REPAIR = "import numpy; numpy.row_stack = numpy.vstack"
FIRST_CALL = """
import time
import numpy as np
{repair}
start = time.perf_counter()
from {package} import cuda
imported = time.perf_counter()
a = cuda.to_device(np.ones(1000, np.float32))
cuda.synchronize()
opened = time.perf_counter()

@cuda.jit
def double(a):
    i = cuda.grid(1)
    if i < a.size:
        a[i] *= 2

double[4, 256](a)
cuda.synchronize()
done = time.perf_counter()
assert a.copy_to_host().sum() == 2000
print(imported - start, opened - imported, done - opened)
"""


def first_call(package: str) -> list[float]:
    """In a new process with empty caches, the ms to import, to open the GPU, and for the call."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "first.py")
        script.write_text(FIRST_CALL.format(repair=REPAIR, package=package))
        caches = dict.fromkeys(("CUREADY_CACHE_DIR", "CUDA_CACHE_PATH"), folder)
        output = subprocess.check_output([sys.executable, script], env=os.environ | caches)
    return [1e3 * float(seconds) for seconds in output.split()]


def median_ms(launch: Callable[[], object], wait: Callable[[], object], count: int) -> float:
    rounds = []
    for _ in range(9):
        start = time.perf_counter()
        for _ in range(count):
            launch()
        wait()
        rounds.append(1e3 * (time.perf_counter() - start) / count)
    return statistics.median(rounds[2:])


def launch_us(cuda: Any) -> float:
    """A whole `kernel[blocks, threads](...)` with three arrays."""

    def add(a: Any, b: Any, c: Any) -> None:
        i = cuda.grid(1)
        if i < c.size:
            c[i] = a[i] + b[i]

    kernel = cuda.jit(add)
    a, b, c = (cuda.to_device(np.ones(256, np.float32)) for _ in range(3))
    return 1e3 * median_ms(lambda: kernel[1, 256](a, b, c), cuda.synchronize, 2000)


def time_kernel(cuda: Any, case: Any, resident: list[Any], count: int) -> tuple[float, float, Any]:
    """The median time and that of the first call, in ms, and the first call's result."""
    given = [cuda.as_cuda_array(a) if hasattr(a, "copy_to_host") else a for a in resident]
    given[0].copy_to_device(case.arguments[0])
    cuda.synchronize()
    start = time.perf_counter()
    launch = partial(cuda.jit(case.kernel)[case.sizes], *given)
    launch()
    cuda.synchronize()
    first, result = 1e3 * (time.perf_counter() - start), given[0].copy_to_host()
    return median_ms(launch, cuda.synchronize, count), first, result


def time_parallel(numba: Any, case: Any) -> tuple[float, float, Any]:
    run = partial(numba.njit(parallel=True, error_model="numpy")(case.parallel), *case.arguments)
    start = time.perf_counter()
    run()
    first, result = 1e3 * (time.perf_counter() - start), case.arguments[0].copy()
    return median_ms(run, lambda: None, 1), first, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the kernels to time; the default is all")
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--scale", type=int, default=1, help="divides the sizes")
    options = parser.parse_args()
    os.environ["CUREADY_BACKEND"] = "cpu" if options.cpu else "cuda"
    exec(REPAIR)
    import numba  # type: ignore[import-not-found, unused-ignore]
    from cuready import cuda

    if not options.cpu:
        import numba.cuda  # type: ignore[import-not-found, unused-ignore]

        numba.cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False
    for package in [] if options.cpu or options.names else ["cuready", "numba"]:
        runs = [first_call(package) for _ in range(3)]
        parts = [statistics.median(part) for part in zip(*runs, strict=True)]
        print("{:8} import {:.0f} ms, open {:.0f} ms, first call {:.1f} ms".format(package, *parts))
        print(
            f"{package:8} launch {launch_us(cuda if package == 'cuready' else numba.cuda):.1f} µs"
        )

    print(f"{'':16}{'cuready':>20}{'Numba':>20}{'ratio':>8}")
    for make in (make for make in CASES if make.__name__ in options.names or not options.names):
        case = make(cuda, numba, options.scale)
        # Both get the same memory, since the speed of atomics depends on where their array lies.
        resident = [cuda.to_device(a) if isinstance(a, np.ndarray) else a for a in case.arguments]
        ours, our_first, result = time_kernel(cuda, case, resident, 1 if options.cpu else 20)
        row = f"{make.__name__:16}{ours:10.3f} ({our_first:7.1f})"
        if case.parallel or not options.cpu:
            theirs, their_first, wanted = (
                time_parallel(numba, case)
                if options.cpu
                else time_kernel(numba.cuda, make(numba.cuda, numba, options.scale), resident, 20)
            )
            wrong = np.mean(~(np.abs(result - wanted) <= case.tolerance * np.abs(wanted).max()))
            # A fused product can move a point of the Mandelbrot set's edge.
            note = f"  {wrong:.2%} DIFFER" if wrong > 1e-3 else ""
            row += f"{theirs:10.3f} ({their_first:7.1f}){ours / theirs:8.2f}{note}"
        print(row, flush=True)


if __name__ == "__main__":
    main()
