"""The workloads of `workloads.py`. Each gives its inputs on the host, and the function to time."""

import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from libraries import Array, NumPy
from numpy.random import Generator

Run = Callable[..., Any]
Made = tuple[list[Array], Run]


@dataclass
class Case:
    name: str
    make: Callable[[Generator], Made]
    group: str = "core"
    tolerance: float = 1e-4
    outliers: float = 0.0
    """The share of the values that may miss the tolerance."""
    starts_on_host: bool = False
    check: Callable[[Array], bool] | None = None
    """Judges a result that no two libraries share."""


CASES: list[Case] = []


def case(**options: Any) -> Callable[[Callable[[Generator], Made]], None]:
    return lambda make: CASES.append(Case(make.__name__, make, **options))


def uniform(rng: Generator, *shape: int) -> Array:
    return rng.random(shape, dtype=np.float32)


def normal(rng: Generator, *shape: int) -> Array:
    return rng.standard_normal(shape, dtype=np.float32)


def is_normal(values: Array) -> bool:
    some = values[:4_000_000].astype(float)
    return bool(max(abs(some.mean()), abs(some.std() - 1)) < 6 / math.sqrt(some.size))


def fitted(module: str, name: str, attribute: str, **options: Any) -> Run:
    """Fits one of scikit-learn's estimators, and gives the size of each value of an attribute."""
    sklearn = importlib.import_module("sklearn")
    estimator = getattr(importlib.import_module(f"sklearn.{module}"), name)

    def run(lib: NumPy, *data: Array) -> Array:
        with sklearn.config_context(array_api_dispatch=True):
            return abs(getattr(estimator(**options).fit(*data), attribute))

    return run


def labelled(rng: Generator, classes: int) -> list[Array]:
    """200,000 samples of 128 features, whose classes overlap."""
    labels = rng.integers(classes, size=200_000)
    return [normal(rng, labels.size, 128) + 0.1 * normal(rng, classes, 128)[labels], labels]


@case()
def stencil(rng: Generator) -> Made:
    """20 of Jacobi's steps on 4096 × 4096 float32."""

    def run(lib: NumPy, a: Array) -> Array:
        a, b = lib.copy(a), lib.copy(a)
        for _ in range(20):
            b[1:-1, 1:-1] = 0.2 * (
                a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]
            )
            a, b = b, a
        return a

    return [uniform(rng, 4096, 4096)], run


@case(tolerance=1e-3)
def nbody(rng: Generator) -> Made:
    """Three steps of 8,192 bodies."""

    def run(lib: NumPy, places: Array, masses: Array) -> Array:
        speeds = 0 * places
        for _ in range(3):
            gaps = places[None, :, :] - places[:, None, :]
            pulls = ((gaps * gaps).sum(2) + 0.01) ** -1.5 * masses
            speeds = speeds + 0.01 * (gaps * pulls[:, :, None]).sum(1)
            places = places + 0.01 * speeds
        return places, speeds

    return [normal(rng, 8192, 3), uniform(rng, 8192) / np.float32(8192)], run


@case(tolerance=1e-10)
def black_scholes(rng: Generator) -> Made:
    """The prices of 2²⁴ options in float64."""

    def run(lib: NumPy, price: Array, strike: Array, years: Array) -> Array:
        def cdf(x: Array) -> Array:
            k = 1 / (1 + 0.2316419 * abs(x))
            series = 0.31938153 + k * (
                -0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))
            )
            tail = 0.3989422804014327 * lib.xp.exp(-0.5 * x * x) * k * series
            return lib.xp.where(x > 0, 1 - tail, tail)

        spread = 0.3 * lib.xp.sqrt(years)
        d1 = (lib.xp.log(price / strike) + (0.02 + 0.045) * years) / spread
        c1, c2, present = cdf(d1), cdf(d1 - spread), strike * lib.xp.exp(-0.02 * years)
        return price * c1 - present * c2, present * (1 - c2) - price * (1 - c1)

    return [rng.uniform(low, high, 1 << 24) for low, high in ((5, 30), (1, 100), (0.25, 10))], run


@case(tolerance=0, outliers=0.002)
def mandelbrot(rng: Generator) -> Made:
    """100 steps on 2048 × 2048 points."""
    lines = [np.linspace(low, high, 2048, dtype=np.float32) for low, high in ((-2, 1), (-1.5, 1.5))]

    def run(lib: NumPy, cx: Array, cy: Array) -> Array:
        x, y, count = 0 * cx, 0 * cy, lib.cast(0 * cx, "int32")
        for _ in range(100):
            is_live = x * x + y * y <= 4
            x, y = (
                lib.xp.where(is_live, x * x - y * y + cx, x),
                lib.xp.where(is_live, 2 * x * y + cy, y),
            )
            count = count + lib.cast(is_live, "int32")
        return count

    return list(np.meshgrid(*lines)), run


@case(tolerance=2e-3)
def kmeans_step(rng: Generator) -> Made:
    """A million points of 32 values, and 64 centres."""
    start = 3 * normal(rng, 64, 32)

    def run(lib: NumPy, points: Array, centres: Array) -> Array:
        nearest = ((centres * centres).sum(1) - 2 * (points @ centres.T)).argmin(1)
        members = lib.cast(nearest[:, None] == lib.arange(64), "float32")
        return (members.T @ points) / members.sum(0)[:, None]

    return [start[np.arange(1_000_000) % 64] + normal(rng, 1_000_000, 32), start], run


@case()
def pairwise_l1(rng: Generator) -> Made:
    """The distances between two sets of 4,096 points of 32 values."""
    return [uniform(rng, 4096, 32) for _ in "ab"], lambda lib, a, b: abs(
        a[:, None, :] - b[None, :, :]
    ).sum(2)


@case()
def layer_norm(rng: Generator) -> Made:
    """16384 × 2048 values."""
    return [
        normal(rng, 16384, 2048),
        uniform(rng, 2048),
        uniform(rng, 2048),
    ], lambda lib, *given: lib.layer_norm(*given)


@case(tolerance=1e-3)
def attention(rng: Generator) -> Made:
    """8 × 16 heads of 1024 × 64 values, not fused by hand."""
    return [
        normal(rng, 8, 16, 1024, 64) for _ in "qkv"
    ], lambda lib, q, k, v: lib.softmax(q @ k.swapaxes(-1, -2) * 0.125) @ v


@case(tolerance=1e-9)
def cumsum(rng: Generator) -> Made:
    """2²⁵ float64."""
    return [rng.random(1 << 25)], lambda lib, a: a.cumsum(0)


@case(tolerance=0)
def sort(rng: Generator) -> Made:
    """Ten million float32."""
    return [uniform(rng, 10_000_000)], lambda lib, a: lib.sort(a)


@case(tolerance=0)
def argsort(rng: Generator) -> Made:
    """A million float32, stably."""
    return [uniform(rng, 1_000_000)], lambda lib, a: lib.argsort(a)


@case(tolerance=0)
def boolean_mask(rng: Generator) -> Made:
    """Half of 2²⁵ float32."""
    return [uniform(rng, 1 << 25)], lambda lib, a: a[a > 0.5]


@case(tolerance=0)
def gather_scatter(rng: Generator) -> Made:
    """2²³ random reads and writes."""

    def run(lib: NumPy, a: Array, sources: Array, targets: Array) -> Array:
        out = lib.xp.zeros_like(a)
        out[targets] = a[sources]
        return out

    return [uniform(rng, 1 << 23), rng.integers(0, 1 << 23, 1 << 23), rng.permutation(1 << 23)], run


@case(tolerance=0)
def bincount(rng: Generator) -> Made:
    """Ten million int32 into 1,000 bins."""
    return [rng.integers(0, 1000, 10_000_000).astype(np.int32)], lambda lib, a: lib.xp.bincount(
        a, minlength=1000
    )


@case(check=is_normal)
def random_normal(rng: Generator) -> Made:
    """2²⁶ float32."""
    return [], lambda lib: lib.normal(1 << 26)


@case(tolerance=1e-3)
def conv(rng: Generator) -> Made:
    """64 images of 64 × 56 × 56 values, and 64 filters of 3 × 3."""
    return [normal(rng, 64, 64, 56, 56), normal(rng, 64, 64, 3, 3)], lambda lib, *given: lib.conv(
        *given
    )


@case()
def small_ops(rng: Generator) -> Made:
    """500 leapfrog steps of 256 values."""

    def run(lib: NumPy, x: Array, v: Array) -> Array:
        x, v = lib.copy(x), lib.copy(v)
        for _ in range(500):
            v -= 0.01 * x
            x += 0.01 * v
        return x

    return [rng.random(256), rng.random(256)], run


@case(tolerance=1e-9)
def small_sync(rng: Generator) -> Made:
    """200 steps of 256 values, each of which reads a sum."""

    def run(lib: NumPy, x: Array) -> Array:
        for _ in range(200):
            x = x / math.sqrt(float((x * x).sum())) + 0.01
        return x

    return [rng.random(256)], run


@case(tolerance=1e-10)
def matmul_f64(rng: Generator) -> Made:
    """4096³ in float64."""
    return [rng.random((4096, 4096)) for _ in "ab"], lambda lib, a, b: a @ b


@case(tolerance=0, starts_on_host=True)
def to_device(rng: Generator) -> Made:
    """256 MiB of pageable memory."""
    return [uniform(rng, 1 << 26)], lambda lib, a: lib.put(a)


@case(tolerance=0)
def to_host(rng: Generator) -> Made:
    """256 MiB of pageable memory."""
    return [uniform(rng, 1 << 26)], lambda lib, a: lib.get(a)


@case(group="more")
def fft(rng: Generator) -> Made:
    """4,096 rows of 4,096 complex64."""
    return [normal(rng, 4096, 8192).view(np.complex64)], lambda lib, a: lib.xp.fft.fft(a)


@case(group="more")
def fft_filter(rng: Generator) -> Made:
    """A 2048 × 2048 float32 image to its spectrum, and back through a Gaussian filter."""
    squares = np.fft.fftfreq(2048)[:, None] ** 2 + np.fft.rfftfreq(2048) ** 2
    return [
        normal(rng, 2048, 2048),
        np.exp(-50 * squares).astype(np.float32),
    ], lambda lib, a, gains: lib.xp.fft.irfft2(lib.xp.fft.rfft2(a) * gains)


@case(group="more", tolerance=1e-7)
def solve(rng: Generator) -> Made:
    """4,096 equations in float64, with 16 right-hand sides."""
    return [
        rng.standard_normal((4096, 4096)),
        rng.random((4096, 16)),
    ], lambda lib, a, b: lib.xp.linalg.solve(a, b)


@case(group="more")
def small_solves(rng: Generator) -> Made:
    """100,000 systems of 8 equations."""
    return [
        rng.random((100_000, 8, 8)) + 4 * np.eye(8),
        rng.random((100_000, 8, 1)),
    ], lambda lib, a, b: lib.xp.linalg.solve(a, b)


@case(group="more", tolerance=1e-9)
def cholesky(rng: Generator) -> Made:
    """4096 × 4096 float64."""
    a = rng.random((4096, 4096))
    return [a + a.T + 4096 * np.eye(4096)], lambda lib, a: lib.xp.linalg.cholesky(a)


@case(group="more", tolerance=2e-3)
def matmul_f16(rng: Generator) -> Made:
    """4096³ in float16."""
    return [normal(rng, 4096, 4096).astype(np.float16) for _ in "ab"], lambda lib, a, b: a @ b


@case(group="more")
def complex_product(rng: Generator) -> Made:
    """A product and a sum of 2²⁴ complex64."""
    return [normal(rng, 1 << 25).view(np.complex64) for _ in "ab"], lambda lib, a, b: a * b + a


@case(group="more", tolerance=0)
def sort_rows(rng: Generator) -> Made:
    """16,384 rows of 1,000 float32."""
    return [uniform(rng, 16384, 1000)], lambda lib, a: lib.sort(a)


@case(group="more", tolerance=0)
def argsort_f64(rng: Generator) -> Made:
    """Ten million float64, stably."""
    return [rng.standard_normal(10_000_000)], lambda lib, a: lib.argsort(a)


@case(group="more")
def cumsum_rows(rng: Generator) -> Made:
    """8192 × 1000 float32, along each axis."""
    return [uniform(rng, 8192, 1000)], lambda lib, a: (a.cumsum(0), a.cumsum(1))


@case(group="more", tolerance=0)
def unique(rng: Generator) -> Made:
    """Ten million int64, of which 100,000 are distinct."""
    return [rng.integers(0, 100_000, 10_000_000)], lambda lib, a: lib.xp.unique(a)


@case(group="more", tolerance=0)
def searchsorted(rng: Generator) -> Made:
    """Ten million float32 in a table of a million."""
    return [
        np.sort(uniform(rng, 1_000_000)),
        uniform(rng, 10_000_000),
    ], lambda lib, table, a: lib.xp.searchsorted(table, a)


@case(group="more", tolerance=0)
def top_k(rng: Generator) -> Made:
    """The best 10 in each of 1,000 rows of 50,000 float32."""
    return [normal(rng, 1000, 50_000)], lambda lib, a: lib.top_k(a, 10)


@case(group="more", tolerance=0)
def median_rows(rng: Generator) -> Made:
    """2,000 rows of 5,001 float32."""
    return [normal(rng, 2000, 5001)], lambda lib, a: lib.median(a)


@case(group="more", tolerance=0)
def histogram(rng: Generator) -> Made:
    """2²⁵ float32 into 256 bins."""
    return [uniform(rng, 1 << 25)], lambda lib, a: lib.histogram(a, 256)


@case(group="more")
def scatter_add(rng: Generator) -> Made:
    """Ten million float32 into a million."""

    def run(lib: NumPy, a: Array, indexes: Array, values: Array) -> Array:
        lib.add_at(sums := lib.copy(a), indexes, values)
        return sums

    return [
        uniform(rng, 1_000_000),
        rng.integers(0, 1_000_000, 10_000_000),
        uniform(rng, 10_000_000),
    ], run


@case(group="more", tolerance=0)
def argmax(rng: Generator) -> Made:
    """2²⁶ float32, in all and along the first axis."""
    return [normal(rng, 8192, 8192)], lambda lib, a: (a.argmax(), a.argmax(0))


@case(group="more", tolerance=0)
def take_rows(rng: Generator) -> Made:
    """A million random rows of 64 float32."""
    return [
        uniform(rng, 1_000_000, 64),
        rng.integers(0, 1_000_000, 1_000_000),
    ], lambda lib, a, rows: a[rows]


@case(group="fits", tolerance=1e-3)
def pca(rng: Generator) -> Made:
    """16 components of 200,000 samples of 128 features."""
    data = normal(rng, 200_000, 128) * np.linspace(1, 3, 128, dtype=np.float32)
    return [data], fitted(
        "decomposition", "PCA", "singular_values_", n_components=16, svd_solver="full"
    )


@case(group="fits", tolerance=1e-3)
def ridge(rng: Generator) -> Made:
    """200,000 samples of 128 features."""
    data = normal(rng, 200_000, 128)
    return [data, data @ normal(rng, 128)], fitted("linear_model", "Ridge", "coef_", solver="svd")


@case(group="fits", tolerance=1e-2)
def logistic_regression(rng: Generator) -> Made:
    """Ten classes."""
    return labelled(rng, 10), fitted("linear_model", "LogisticRegression", "coef_")


@case(group="fits", tolerance=1e-2)
def lda(rng: Generator) -> Made:
    """Linear discriminant analysis of ten classes."""
    return labelled(rng, 10), fitted("discriminant_analysis", "LinearDiscriminantAnalysis", "coef_")
