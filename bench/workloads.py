#!/usr/bin/env python3
"""Whole workloads in cuready.array, CuPy and eager PyTorch, as a user would write them.

Each cell is the median in ms, with the first call's in brackets, which includes compiling. Inputs
are on the device before the clock starts, and each call ends with a wait for its results. Those
are compared with CuPy's. The last column is our time over the best peer's. With --cpu the peer is
NumPy.
"""

import argparse
import gc
import json
import math
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from libraries import CuPy, Cuready, NumPy, PyTorch
from workload_cases import CASES, Case, Run

MAX_ROUNDS = 15


def measure(
    library: NumPy, case: Case, host: list[Any], run: Run, seconds: float
) -> tuple[float, float, list[Any]]:
    """The median time and the first, in ms, and the results on the host."""
    given = host if case.starts_on_host else [library.put(array) for array in host]
    library.wait(given)
    times: list[float] = []
    until = math.inf
    while len(times) <= MAX_ROUNDS and (len(times) < 2 or time.perf_counter() < until):
        results: Any = None
        start = time.perf_counter()
        results = run(library, *given)
        results = results if isinstance(results, tuple) else (results,)
        library.wait(results)
        times.append(1e3 * (time.perf_counter() - start))
        until = min(until, time.perf_counter() + seconds)
    found = [it if isinstance(it, np.ndarray) else library.get(it) for it in results]
    return statistics.median(times[1:]), times[0], found


def difference(ours: list[Any], theirs: list[Any], case: Case) -> str | None:
    """How the results differ, if they do. The tolerance is relative to the largest value."""
    if case.check:
        return None if case.check(ours[0]) else "its statistics are wrong"
    for a, b in zip(ours, theirs, strict=True):
        if a.shape != b.shape:
            return f"the shape is {a.shape}, not {b.shape}"
        if not np.array_equal(a, b):
            share = 1 - np.mean(np.abs(a - b) <= case.tolerance * np.abs(b).max())
            if share > case.outliers:
                return f"{share:.2%} of the values differ, by up to {np.abs(a - b).max():.3g}"
    return None


def compare(case: Case, libraries: list[NumPy], seconds: float) -> dict[str, Any]:
    """Prints a row of the table, and returns it."""
    host, run = case.make(np.random.default_rng(0))
    libraries = libraries[:2] if case.group == "fits" else libraries
    times, results, cells = {}, {}, ""
    for library in libraries:
        times[library.name], first, results[library.name] = measure(
            library, case, host, run, seconds
        )
        cells += f"{times[library.name]:11.3f} ({first:5.0f})"
        gc.collect()
        library.free()
    ratio = times["cuready"] / min(times[peer.name] for peer in libraries[1:])
    problem = difference(results["cuready"], results[libraries[1].name], case)
    print(f"{case.name:20}{cells:57}{ratio:8.2f}  {problem or ''}", flush=True)
    return {"name": case.name, "group": case.group, "ms": times, "ratio": ratio, "problem": problem}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "--only", nargs="+", help="the workloads or groups to run: core, more or fits"
    )
    parser.add_argument("--cpu", action="store_true", help="compare the CPU back end with NumPy")
    parser.add_argument(
        "--seconds", type=float, default=0.6, help="the time for each library's rounds"
    )
    parser.add_argument("--json", type=Path, help="also write the table to this file")
    options = parser.parse_args()
    # A back end is named, so that a silent fall-back to the CPU is never timed.
    os.environ.update(CUREADY_BACKEND="cpu" if options.cpu else "cuda", SCIPY_ARRAY_API="1")
    libraries = [Cuready(), NumPy()] if options.cpu else [Cuready(), CuPy(), PyTorch()]
    print(" " * 20 + "".join(f"{library.name:>19}" for library in libraries))
    chosen = [
        case for case in CASES if not options.only or {case.name, case.group} & {*options.only}
    ]
    rows = [compare(case, libraries, options.seconds) for case in chosen]
    if core := [row["ratio"] for row in rows if row["group"] == "core"]:
        speed = 1 / statistics.geometric_mean(core)
        print(
            f"{len(core)} core workloads: {speed:.2f} times the best peer's speed (geometric mean)"
        )
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))
    return any(row["problem"] for row in rows)


if __name__ == "__main__":
    sys.exit(main())
