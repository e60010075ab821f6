"""The kernels that `kernels.py` times. Each is built from one source for cuready and for Numba.

A case without barriers also has a version for `numba.njit(parallel=True)`, with the same body.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import float32

TILE = 16
BLOCK = 256
WARPS = BLOCK // 32


@dataclass
class Case:
    """A kernel's launch, and its arguments on the host. It writes only to the first."""

    kernel: Callable[..., None]
    sizes: tuple[Any, Any]
    arguments: list[Any]
    parallel: Callable[..., None] | None = None
    tolerance: float = 1e-5


def numbers(*shape: int, dtype: Any = float32) -> Any:
    return np.random.default_rng(shape).random(shape, dtype)


def each_item(cuda: Any, numba: Any, body: Any, arguments: list[Any], **options: Any) -> Case:
    """A case that calls `body(i, *arguments)` for each item of its first argument."""
    on_device, on_host = cuda.jit(device=True)(body), numba.njit(inline="always")(body)

    def kernel(out: Any, a: Any, b: Any) -> None:
        i = cuda.grid(1)
        if i < out.size:
            on_device(i, out, a, b)

    def parallel(out: Any, a: Any, b: Any) -> None:
        for i in numba.prange(out.size):
            on_host(i, out, a, b)

    return Case(kernel, (-(-arguments[0].size // BLOCK), BLOCK), arguments, parallel, **options)


def each_cell(cuda: Any, numba: Any, body: Any, arguments: list[Any], **options: Any) -> Case:
    """The same with `body(y, x, *arguments)`, for a matrix."""
    on_device, on_host = cuda.jit(device=True)(body), numba.njit(inline="always")(body)

    def kernel(out: Any, a: Any, b: Any) -> None:
        x, y = cuda.grid(2)
        if y < out.shape[0] and x < out.shape[1]:
            on_device(y, x, out, a, b)

    def parallel(out: Any, a: Any, b: Any) -> None:
        for y in numba.prange(out.shape[0]):
            for x in range(out.shape[1]):
                on_host(np.int64(y), x, out, a, b)

    rows, columns = arguments[0].shape
    return Case(
        kernel, ((-(-columns // 32), -(-rows // 8)), (32, 8)), arguments, parallel, **options
    )


def saxpy(cuda: Any, numba: Any, scale: int) -> Case:
    def body(i: int, out: Any, x: Any, y: Any) -> None:
        out[i] = float32(2.5) * x[i] + y[i]

    count = (1 << 26) // scale
    return each_item(cuda, numba, body, [np.zeros(count, float32), numbers(count), numbers(count)])


def stencil(cuda: Any, numba: Any, scale: int) -> Case:
    def body(y: int, x: int, out: Any, a: Any, weight: float) -> None:
        if 0 < y < a.shape[0] - 1 and 0 < x < a.shape[1] - 1:
            out[y, x] = weight * (a[y - 1, x] + a[y + 1, x] + a[y, x - 1] + a[y, x + 1])

    shape = (4096 // scale, 8192)
    return each_cell(cuda, numba, body, [np.zeros(shape), numbers(*shape, dtype=np.float64), 0.25])


def black_scholes(cuda: Any, numba: Any, scale: int) -> Case:
    def body(i: int, out: Any, price: Any, years: Any) -> None:
        rate, volatility, strike = 0.02, 0.3, 1.2
        spread = volatility * math.sqrt(years[i])
        high = (math.log(price[i] / strike) + (rate + volatility**2 / 2) * years[i]) / spread
        discounted = strike * math.exp(-rate * years[i])
        gain = price[i] * math.erfc(-high / math.sqrt(2.0))
        out[i] = (gain - discounted * math.erfc((spread - high) / math.sqrt(2.0))) / 2

    count = (1 << 24) // scale
    given = [numbers(count + extra, dtype=np.float64)[:count] + 0.5 for extra in (0, 1)]
    return each_item(cuda, numba, body, [np.zeros(count), *given], tolerance=1e-12)


def mandelbrot(cuda: Any, numba: Any, scale: int) -> Case:
    def body(y: int, x: int, out: Any, size: float, limit: int) -> None:
        point = complex(size * x / out.shape[1] - 2, size * (y / out.shape[0] - 0.5))
        z, count = 0j, 0
        while count < limit and z.real * z.real + z.imag * z.imag < 4:
            z, count = z * z + point, count + 1
        out[y, x] = count

    return each_cell(cuda, numba, body, [np.zeros((2048 // scale, 2048), np.int32), 2.6, 256])


def n_body(cuda: Any, numba: Any, scale: int) -> Case:
    def body(i: int, out: Any, places: Any, softening: Any) -> None:
        x, y, z = places[i, 0], places[i, 1], places[i, 2]
        pull = float32(0)
        for j in range(places.shape[0]):
            dx, dy, dz = places[j, 0] - x, places[j, 1] - y, places[j, 2] - z
            square = dx * dx + dy * dy + dz * dz + softening
            pull += dx / (square * math.sqrt(square))
        out[i] = pull

    count = 32768 // scale
    given = [np.zeros(count, float32), numbers(count, 3), float32(0.01)]
    return each_item(cuda, numba, body, given, tolerance=1e-3)


def histogram(cuda: Any, numba: Any, scale: int) -> Case:
    def kernel(counts: Any, values: Any) -> None:
        for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
            cuda.atomic.add(counts, int(values[i] * counts.size), 1)

    def parallel(counts: Any, values: Any) -> None:
        # Numba has no atomics on the CPU, so each part counts by itself.
        parts = np.zeros((64, counts.size), counts.dtype)
        for part in numba.prange(64):
            for value in values[values.size * part // 64 : values.size * (part + 1) // 64]:
                parts[part, int(value * counts.size)] += 1
        for part in range(64):
            counts += parts[part]

    count = (1 << 25) // scale
    return Case(
        kernel, (count // BLOCK // 4, BLOCK), [np.zeros(4096, np.int32), numbers(count)], parallel
    )


def tiled_product(cuda: Any, numba: Any, scale: int) -> Case:
    def kernel(out: Any, a: Any, b: Any) -> None:
        left = cuda.shared.array((TILE, TILE), float32)
        right = cuda.shared.array((TILE, TILE), float32)
        (x, y), tx, ty = cuda.grid(2), cuda.threadIdx.x, cuda.threadIdx.y
        total = float32(0)
        for start in range(0, a.shape[1], TILE):
            left[ty, tx], right[ty, tx] = a[y, start + tx], b[start + ty, x]
            cuda.syncthreads()
            for k in range(TILE):
                total += left[ty, k] * right[k, tx]
            cuda.syncthreads()
        out[y, x] = total

    side = 2048 // scale
    given = [np.zeros((side, side), float32), numbers(side, side), numbers(side, side)]
    return Case(kernel, ((side // TILE,) * 2, (TILE, TILE)), given)


def warp_sum(cuda: Any, numba: Any, scale: int) -> Case:
    def kernel(total: Any, values: Any) -> None:
        of_warps = cuda.shared.array(WARPS, np.float64)
        own = 0.0
        for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
            own += values[i]
        offset = 16
        while offset:
            own += cuda.shfl_down_sync(0xFFFFFFFF, own, offset)
            offset //= 2
        if cuda.laneid == 0:
            of_warps[cuda.threadIdx.x // 32] = own
        cuda.syncthreads()
        if cuda.threadIdx.x < WARPS:
            cuda.atomic.add(total, 0, of_warps[cuda.threadIdx.x])

    count = (1 << 26) // scale
    return Case(kernel, (2048 // scale, BLOCK), [np.zeros(1), numbers(count)])


CASES = [saxpy, stencil, black_scholes, mandelbrot, n_body, histogram, tiled_product, warp_sum]
