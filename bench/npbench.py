#!/usr/bin/env python3
"""NPBench's NumPy kernels on cuready.array, with only the import changed, beside NumPy itself.

    git clone https://github.com/spcl/npbench
    CUREADY_BACKEND=cpu python3 bench/npbench.py npbench

NumPy makes the inputs, which are on the device before the clock starts. The results, and the
arguments that a kernel changes, are compared by NPBench's own tolerances.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import cuready.array as xp
import numpy as np


def load(path: Path, name: str, library: ModuleType) -> Callable[..., Any]:
    """A function of a file, which sees this library under the name `np`."""
    scope: dict[str, Any] = {}
    source = path.read_text().replace("import numpy as np", f"import {library.__name__} as np")
    exec(compile(source, path, "exec"), scope)
    function: Callable[..., Any] = scope[name]
    return function


def arguments(info: dict[str, Any], folder: Path, preset: str) -> list[Any]:
    """The kernel's arguments, as NPBench makes them."""
    known = dict(info["parameters"][preset])
    if setup := info.get("init"):
        initialise = load(folder / f"{info['module_name']}.py", setup["func_name"], np)
        made = initialise(*(known[name] for name in setup["input_args"]))
        names = setup["output_args"]
        known.update(zip(names, made if len(names) > 1 else [made], strict=True))
    return [known[name] for name in info["input_args"]]


def run_once(
    kernel: Callable[..., Any], library: ModuleType, given: list[Any]
) -> tuple[float, list[Any]]:
    """The seconds that one call takes, and all that it gave or was given."""
    own = [library.array(value) if isinstance(value, np.ndarray) else value for value in given]
    start = time.perf_counter()
    result = kernel(*own)
    found = [*(result if isinstance(result, tuple) else [result]), *own]
    if library is xp:
        xp.wait(*(value for value in found if isinstance(value, xp.ndarray)))
    return time.perf_counter() - start, [value for value in found if value is not None]


def agrees(ours: Any, theirs: Any, info: dict[str, Any]) -> bool:
    """NPBench's test: each value is close, or else the whole error is small."""
    ours = np.asarray(ours)
    if np.shape(theirs) != ours.shape:
        return False
    if np.allclose(theirs, ours, info.get("rtol", 1e-5), info.get("atol", 1e-8), equal_nan=True):
        return True
    return bool(
        np.linalg.norm(theirs - ours) < info.get("norm_error", 1e-5) * np.linalg.norm(theirs)
    )


def measure(
    info: dict[str, Any], checkout: Path, preset: str, seconds: float
) -> tuple[float, float, bool]:
    """Our median time, NumPy's, and whether the results agree. The two take turns."""
    folder = checkout / "npbench/benchmarks" / info["relative_path"]
    given, source = arguments(info, folder, preset), folder / f"{info['module_name']}_numpy.py"
    kernels = {library: load(source, info["func_name"], library) for library in (xp, np)}
    times: dict[ModuleType, list[float]] = {xp: [], np: []}
    results, until = {}, time.perf_counter() + seconds
    while not times[xp] or time.perf_counter() < until:
        for library, kernel in kernels.items():
            # OpenBLAS's threads spin for a while after a call, and would take the cores.
            time.sleep(0.12 if library is xp and times[xp] else 0)
            took, results[library] = run_once(kernel, library, given)
            times[library].append(took)
    is_right = all(agrees(*pair, info) for pair in zip(results[xp], results[np], strict=True))
    return statistics.median(times[xp]), statistics.median(times[np]), is_right


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("checkout", type=Path, help="a checkout of spcl/npbench")
    parser.add_argument("--only", nargs="+", help="the kernels to run")
    parser.add_argument("--preset", default="S", help="NPBench's size of the inputs")
    parser.add_argument(
        "--seconds", type=float, default=1.5, help="the time to spend on each kernel"
    )
    options = parser.parse_args()
    ratios, wrong = [], []
    for path in sorted((options.checkout / "bench_info").glob("*.json")):
        if options.only and path.stem not in options.only:
            continue
        info = json.loads(path.read_text())["benchmark"]
        ours, theirs, is_right = measure(info, options.checkout, options.preset, options.seconds)
        ratios.append(ours / theirs)
        wrong += [] if is_right else [path.stem]
        print(
            f"{path.stem:26}{1e3 * ours:10.2f} ms, NumPy {1e3 * theirs:8.2f} ms {ratios[-1]:7.2f}x",
            flush=True,
        )
    print(f"{len(ratios) - len(wrong)} of {len(ratios)} are right {wrong or ''}")
    print(f"the median is {statistics.median(ratios):.2f} times NumPy's time")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
