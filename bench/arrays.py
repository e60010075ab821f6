"""Times arrays on a GPU beside PyTorch, CuPy and JAX, which must all be installed.

A time is that of several calls in a row and one wait, divided by their number. Every result is
checked against PyTorch's in float64.
"""

import argparse
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import cuready.array as xp
import numpy as np
from cuready import Runtime

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
torch, cupy, jax = map(importlib.import_module, ("torch", "cupy", "jax"))
Work = dict[str, Callable[[], Any]]
GPU = Runtime("cuda")
GIB = 1 << 30

FIRST_CALL = """
import time, numpy as np
{setup}
x, y = (resident(np.full(1 << 28, it, "float32")) for it in (0.25, 0.5))
formula = lambda x, y: lib.sum(lib.tanh(2 * x + y) * x)
start = time.perf_counter()
assert abs(float(compiled(formula)(x, y)) / 2**26 - np.tanh(1)) < 1e-3
print(time.perf_counter() - start)
"""
FIRST_SETUPS = {
    "cuready": "import cuready.array as lib; resident, compiled = lib.asarray, lambda it: it",
    "torch.compile": "import torch as lib, torch._dynamo; compiled = lib.compile\n"
    "resident = lambda it: lib.from_numpy(it).cuda()",
}


def finish(result: Any) -> None:
    if isinstance(result, jax.Array):
        result.block_until_ready()
    torch.cuda.synchronize()


def race(title: str, work: Work, expected: Any, calls: int = 20) -> dict[str, float]:
    """Median milliseconds of 15 rounds, in turns, after two that are not timed."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for turn in range(17):
        for name, function in work.items():
            start = time.perf_counter()
            for _ in range(calls):
                result = function()
                if isinstance(result, xp.ndarray):
                    xp.start(result)
            finish(result)
            times[name].append((time.perf_counter() - start) * 1000 / calls)
            if turn == 0 and expected is not None:
                error = (torch.from_dlpack(result) - expected).norm() / expected.norm()
                assert error < 1e-4, f"{name} is wrong by {error}"
    print(f"\n{title}")
    medians = {name: statistics.median(each[2:]) for name, each in times.items()}
    for name, each in times.items():
        print(f"  {name:26} {medians[name]:8.4f} ms  ({min(each[2:]):.4f} to {max(each[2:]):.4f})")
    return medians


def normal(*shape: int, device: Runtime = GPU) -> tuple[Any, Any, Any, Any]:
    """The same values for us, PyTorch, CuPy and JAX, none of them shared."""
    values = torch.randn(*shape, device="cuda")
    ours = xp.asarray(values, device=device, copy=True)
    return ours, values, cupy.from_dlpack(values.clone()), jax.numpy.from_dlpack(values.clone())


def against_best(times: dict[str, float]) -> None:
    best = min((name for name in times if name != "cuready"), key=times.__getitem__)
    print(f"  {times[best] / times['cuready']:.3f} times as fast as {best}")


def fused() -> None:
    def formula(lib: Any) -> Callable[[Any, Any], Any]:
        return lambda x, y: lib.sum(lib.tanh(2 * x + y) * x)

    device = Runtime("cuda")
    (x, tx, cx, jx), (y, ty, cy, jy) = (normal(GIB // 4, device=device) for _ in range(2))
    compiled, jitted = torch.compile(formula(torch)), jax.jit(formula(jax.numpy))
    work: Work = {
        "cuready": lambda: formula(xp)(x, y),
        "torch.compile": lambda: compiled(tx, ty),
        "jax.jit": lambda: jitted(jx, jy),
        "torch": lambda: formula(torch)(tx, ty),
        "cupy": lambda: formula(cupy)(cx, cy),
    }
    times = race(
        "sum(tanh(2*x+y)*x), 1 GiB each", work, formula(torch)(tx.double(), ty.double()), 5
    )
    spare = torch.empty_like(tx)
    copy = race("a copy of 1 GiB", {"torch": lambda: spare.copy_(tx)}, None, 5)["torch"]
    ratios = [times[it] / times["cuready"] for it in ("torch.compile", "cupy")]
    print(f"  {ratios[0]:.3f} times torch.compile's speed, and {ratios[1]:.1f} times CuPy's")
    print(f"  {2e-6 * GIB / times['cuready']:.0f} GB/s, {copy / times['cuready']:.0%} of a copy's")
    print(f"  peak device memory: {device.usage().device_peak / (2 * GIB) - 1:+.4%} on its inputs")


def first() -> None:
    print("\nits first call, with cold caches")
    for name, setup in FIRST_SETUPS.items():
        with tempfile.TemporaryDirectory() as folder:
            caches = "CUREADY_CACHE_DIR TORCHINDUCTOR_CACHE_DIR TRITON_CACHE_DIR CUDA_CACHE_PATH"
            variables = {**os.environ, **dict.fromkeys(caches.split(), folder)}
            command = [sys.executable, "-c", FIRST_CALL.format(setup=setup)]
            seconds = float(subprocess.check_output(command, env=variables))
        print(f"  {name:26} {seconds * 1000:8.1f} ms")


def rows() -> None:
    x, tx, cx, jx = normal(16384, 4096)

    def cupy_softmax() -> Any:
        powers = cupy.exp(cx - cx.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)

    softmax, total = jax.jit(jax.nn.softmax), jax.jit(jax.numpy.sum, static_argnums=1)
    work: Work = {
        "cuready": lambda: xp.nnet.softmax(x),
        "torch": lambda: tx.softmax(1),
        "cupy": cupy_softmax,
        "jax.jit": lambda: softmax(jx),
    }
    against_best(race("row softmax, 16384 x 4096", work, tx.double().softmax(1)))

    def sums(axis: int) -> Work:
        return {
            "cuready": lambda: x.sum(axis),
            "torch": lambda: tx.sum(axis),
            "cupy": lambda: cx.sum(axis),
            "jax.jit": lambda: total(jx, axis),
        }

    for axis in (0, 1):
        against_best(race(f"sum along axis {axis}", sums(axis), tx.double().sum(axis)))


def power() -> None:
    def steps(lib: Any, a: Any, x: Any) -> Any:
        for _ in range(100):
            y = a @ x
            x = y / lib.sqrt(lib.sum(y * y, 0))
        return x

    ta, tx = (torch.tensor(it, device="cuda") for it in ([[3.0, 2], [-1, 0]], [[0.3], [0.8]]))
    a, x = (xp.asarray(it, device=GPU, copy=True) for it in (ta, tx))
    captured = xp.capture(lambda x: steps(xp, a, x))
    work: Work = {
        "cuready, captured": lambda: captured(x),
        "cuready": lambda: steps(xp, a, x),
        "torch": lambda: steps(torch, ta, tx),
    }
    times = race("100 steps of power iteration", work, steps(torch, ta.double(), tx.double()), 3)
    print(f"  {times['torch'] / times['cuready, captured']:.1f} times as fast as torch")


def perceptron() -> None:
    """The network of examples/digits_mlp.py, which PyTorch trains with autograd and by hand."""
    nn = torch.nn
    network = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10)).cuda()
    optimiser = torch.optim.SGD(network.parameters(), lr=0.01)
    tx, labels = torch.rand(64, 64, device="cuda"), torch.randint(10, (64,), device="cuda")
    start = [it.detach().t().contiguous() for it in network.parameters()]
    start += [tx, nn.functional.one_hot(labels, 10).float()]

    def by_autograd() -> Any:
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(tx), labels).backward()
        optimiser.step()
        return network[0].bias.detach()

    def by_hand(lib: Any, copy: Callable[[Any], Any]) -> Callable[[], Any]:
        w1, b1, w2, b2, x, targets = map(copy, start)

        def step() -> Any:
            hidden = lib.relu(x @ w1 + b1)
            d2 = (lib.softmax(hidden @ w2 + b2, 1) - targets) * (0.01 / 64)
            d1 = (d2 @ w2.T) * (hidden > 0)
            for it, change in [
                (w1, x.T @ d1),
                (b1, d1.sum(0)),
                (w2, hidden.T @ d2),
                (b2, d2.sum(0)),
            ]:
                it -= change
            return b1

        return step

    def ours() -> Callable[[], Any]:
        return by_hand(xp.nnet, lambda it: xp.asarray(it, device=GPU, copy=True))

    work: Work = {
        "cuready, captured": xp.capture(ours(), device=GPU),
        "cuready": ours(),
        "torch, by hand": by_hand(torch, torch.clone),
        "torch, autograd": by_autograd,
    }
    reference = by_hand(torch, lambda it: it.double())
    race("a training step of the perceptron", work, [reference() for _ in range(20)][-1])


def products() -> None:
    os.environ["CUREADY_CUBLAS"] = "0"
    own = Runtime("cuda")
    (a, ta, _, _), (b, tb, _, _) = (normal(4096, 4096, device=own) for _ in range(2))
    xp.wait(a @ b)
    del os.environ["CUREADY_CUBLAS"]
    other = Runtime("cuda")
    oa, ob = (xp.asarray(it, device=other, copy=True) for it in (ta, tb))
    torch.backends.cuda.matmul.allow_tf32 = False
    work: Work = {
        "cuready's own": lambda: a @ b,
        "cuready, by cuBLAS": lambda: oa @ ob,
        "torch": lambda: ta @ tb,
    }
    times = race("float32 matmul, 4096 cubed", work, ta.double() @ tb.double(), 3)
    own_time, best = times.pop("cuready's own"), min(times.values())
    print(f"  ours: {2e-9 * 4096**3 / own_time:.1f} TFLOP/s, {best / own_time:.0%} of cuBLAS")


def main() -> None:
    parts = {it.__name__: it for it in (fused, first, rows, power, perceptron, products)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    chosen = parser.parse_args().only
    versions = (f"{it.__name__} {it.__version__}" for it in (torch, cupy, jax, np))
    print(torch.cuda.get_device_name(), *versions, sep=", ")
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
