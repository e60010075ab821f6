"""Power iteration on many threads at once, with the flags and output of TensorFlow's first example.

The matrix has the eigenvalues 2 and 1, so each step ends at `lambda = 2`.
"""

import argparse
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import cuready.array as xp
import numpy as np
from cuready import NotReadyError, Runtime

Graph = Callable[[xp.ndarray], xp.ndarray]


def graph(device: Runtime) -> Graph:
    """From x to the rows y = A x, and y normalised."""
    a = xp.asarray([[3, 2], [-1, 0]], xp.float32, device=device)

    @xp.capture
    def iterate(x: xp.ndarray) -> xp.ndarray:
        y = a @ x
        return xp.stack([y, y / xp.sqrt(xp.sum(xp.square(y), axis=0))])

    return iterate


def run_step(iterate: Graph, device: Runtime, session: int, step: int, iterations: int) -> None:
    x = np.random.default_rng([session, step]).uniform(0.01, 1, (2, 1)).astype(np.float32)
    x /= np.linalg.norm(x)
    for _ in range(iterations):
        y, normalised = np.asarray(iterate(xp.asarray(x, device=device)))
        (x0, x1), (y0, y1) = x.ravel(), y.ravel()
        sys.stdout.write(
            f"{session:06d}/{step:06d} lambda = {x0 * y0 + x1 * y1:8.6f} "
            f"x = [{x0:8.6f} {x1:8.6f}] y = [{y0:8.6f} {y1:8.6f}]\n"
        )
        x = normalised


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--num_concurrent_sessions", type=positive, default=10)
    parser.add_argument("--num_concurrent_steps", type=positive, default=10)
    parser.add_argument("--num_iterations", type=positive, default=100)
    parser.add_argument("--use_gpu", nargs="?", choices=["true", "false", "1", "0"], const="true")
    flags = parser.parse_args()
    device = Runtime("cuda" if flags.use_gpu in ("true", "1") else "cpu")
    graphs = [graph(device) for _ in range(flags.num_concurrent_sessions)]
    with ThreadPoolExecutor(len(graphs) * flags.num_concurrent_steps) as threads:
        steps = [
            threads.submit(run_step, iterate, device, session, step, flags.num_iterations)
            for session, iterate in enumerate(graphs)
            for step in range(flags.num_concurrent_steps)
        ]
    for done in steps:
        done.result()


if __name__ == "__main__":
    try:
        main()
    except NotReadyError as error:
        sys.exit(str(error))
