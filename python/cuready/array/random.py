"""Random arrays. A seed gives the same bits on every back end, which are not NumPy's."""

from __future__ import annotations

import math
import operator
import os
from typing import Any

import numpy as np

from .. import _native
from .._report import UsageError
from .._runtime import Runtime
from ._basics import DType, Like, Shape, axis_of, device_of, sizes
from ._core import as_array, asarray, device_among, ndarray
from ._creation import index_array
from ._dtypes import dtype_of, type_name
from ._elementwise import add, log
from ._exchange import is_on_gpu
from ._missing import refuse
from ._shape import moveaxis
from ._sorting import argsort, top_k

__all__ = [
    "Generator",
    "choice",
    "default_rng",
    "normal",
    "permutation",
    "rand",
    "randint",
    "randn",
    "random",
    "seed",
    "shuffle",
    "standard_normal",
    "uniform",
]

Size = Shape | None
Device = Runtime | None


def _key(seed: int | None) -> int:
    if seed is not None and not 0 <= operator.index(seed) < 2**64:
        raise UsageError(f"a seed must be from 0 to 2**64 - 1, not {seed}")
    return int.from_bytes(os.urandom(8), "little") if seed is None else operator.index(seed)


def _prepare(
    size: Size, dtype: DType, device: Device, *given: Like
) -> tuple[Runtime, list[int], list[Like]]:
    """The result's device and shape, and the parameters converted to the result's type."""
    device = device_of(device or device_among(*given))
    given = tuple(
        value if type(value) in (int, float) else asarray(value, dtype_of(dtype), device=device)
        for value in given
    )
    shapes = [getattr(value, "shape", ()) for value in given]
    shape = list(np.broadcast_shapes(*shapes, *([] if size is None else [sizes(size)])))
    if size is not None and shape != sizes(size):
        raise UsageError(f"parameters of shapes {shapes} cannot be broadcast to the size {size}")
    return device, shape, list(given)


def _on_host(*given: Like) -> list[np.ndarray[Any, Any]]:
    """The parameters, if they can all be checked without waiting for a device."""
    if any(isinstance(value, ndarray) or is_on_gpu(value) for value in given):
        return []
    return [np.asarray(value, float) for value in given]


class Generator:
    """A stream of random numbers. Floats are float64 by default, and no size means one value."""

    def __init__(self, seed: int | None = None) -> None:
        self._native = _native.Generator(_key(seed))

    def random(self, size: Size = None, dtype: DType = None, *, device: Device = None) -> ndarray:
        """Uniform floats from 0 up to, but not including, 1."""
        device, shape, _ = _prepare(size, dtype, device)
        return self._native.uniform(device, shape, type_name(dtype))

    def uniform(
        self,
        low: Like = 0.0,
        high: Like = 1.0,
        size: Size = None,
        dtype: DType = None,
        *,
        device: Device = None,
    ) -> ndarray:
        """Floats from `low` to `high`."""
        if ends := _on_host(low, high):
            if not np.isfinite(widths := ends[1] - ends[0]).all():
                raise OverflowError(f"the range from {low} to {high} is not finite")
            if (widths < 0).any():
                raise UsageError(
                    f"high must not be less than low, but the range is {low} to {high}"
                )
        device, shape, (low, high) = _prepare(size, dtype, device, low, high)
        return add(self.random(shape, dtype, device=device) * (high - low), low)

    def standard_normal(
        self, size: Size = None, dtype: DType = None, *, device: Device = None
    ) -> ndarray:
        """Normal floats of mean 0 and deviation 1."""
        device, shape, _ = _prepare(size, dtype, device)
        return self._native.normal(device, shape, type_name(dtype))

    def normal(
        self,
        loc: Like = 0.0,
        scale: Like = 1.0,
        size: Size = None,
        dtype: DType = None,
        *,
        device: Device = None,
    ) -> ndarray:
        """Normal floats of mean `loc` and deviation `scale`."""
        if any((values < 0).any() for values in _on_host(scale)):
            raise UsageError(f"scale must not be negative, but it is {scale}")
        device, shape, (loc, scale) = _prepare(size, dtype, device, loc, scale)
        return add(self.standard_normal(shape, dtype, device=device) * scale, loc)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Size = None,
        dtype: DType = np.int64,
        *,
        device: Device = None,
    ) -> ndarray:
        """Integers from `low`, or from 0, up to but without `high`."""
        low, high = (0, int(low)) if high is None else (int(low), int(high))
        kind = np.dtype(dtype).kind
        if kind not in "biu":
            raise TypeError(f"random integers need an integer type, not {np.dtype(dtype)}")
        least, most = (0, 1) if kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not least <= low < high <= most + 1:
            raise UsageError(f"the range {low} to {high} is empty, or exceeds {np.dtype(dtype)}")
        device, shape, _ = _prepare(size, dtype, device)
        # The native generator draws int64, so a range that exceeds it is shifted down and back.
        shift = -(2**63) if high > 2**63 else 0
        values = self._native.integers(device, shape, low + shift, high - 1 + shift)
        return (values + shift if shift else values).astype(dtype, copy=False)

    def permutation(self, x: Like, axis: int = 0, *, device: Device = None) -> ndarray:
        """A copy with the axis in a random order. For an integer, it is that of `arange(x)`."""
        array = _population(x, device)
        size = array.shape[axis_of(axis, array.ndim)]
        return _taken(array, argsort(self.random(size, device=array.device)), axis)

    def shuffle(self, x: ndarray, axis: int = 0) -> None:
        """Puts the axis in a random order, in place."""
        if not isinstance(x, ndarray) or not x.ndim:
            raise TypeError("shuffle needs a cuready array with at least one axis")
        x[...] = self.permutation(x, axis)

    def choice(
        self,
        a: Like,
        size: Size = None,
        replace: bool = True,
        p: Like = None,
        axis: int = 0,
        *,
        device: Device = None,
    ) -> ndarray:
        """Random entries along the axis, or of `arange(a)`, with the probabilities `p` if given."""
        array = _population(a, device or device_among(a, p))
        total, shape = array.shape[axis_of(axis, array.ndim)], [] if size is None else sizes(size)
        count, device = math.prod(shape), array.device
        weights = None if p is None else _probabilities(as_array(p, device), total)
        available = total if weights is None or replace else int((weights > 0).sum())
        if count > available and not (replace and available):
            raise UsageError(
                f"{count} entries cannot be chosen from {available} with replace={replace}"
            )
        if not replace:
            # The least of exponential numbers with these rates are such a sample.
            keys = self.random(total, device=device)
            keys = keys if weights is None else -log(1 - keys) / weights
            picks = top_k(keys, count, mode="smallest").indices.reshape(shape)
        elif weights is None:
            picks = self.integers(max(total, 1), size=shape, device=device)
        else:
            ends = _native.cumsum(weights, 0)
            picks = _native.searchsorted(ends / ends[-1], self.random(shape, device=device), True)
        return _taken(array, picks, axis)


def _population(x: Like, device: Device) -> ndarray:
    if np.ndim(x):
        return as_array(x, device)
    return index_array(operator.index(x), device or device_among(x))


def _taken(array: ndarray, picks: ndarray, axis: int) -> ndarray:
    """`take`, for indexes that need no check."""
    axis = axis_of(axis, array.ndim)
    taken = _native.take(moveaxis(array, axis, 0), [picks], True)
    return moveaxis(taken, range(picks.ndim), range(axis, axis + picks.ndim))


def _probabilities(p: ndarray, count: int) -> ndarray:
    weights = p.astype(np.float64, copy=False)
    # This is NumPy's tolerance for the sum.
    tolerance = np.sqrt(np.finfo(p.dtype if p.dtype == np.float32 else np.float64).eps)
    if p.shape != (count,) or not (weights >= 0).all() & (abs(weights.sum() - 1) <= tolerance):
        raise UsageError(f"p must be {count} probabilities that are not negative and sum to 1")
    return weights


def default_rng(seed: int | None = None) -> Generator:
    """A generator of its own, seeded by the system unless a seed is given."""
    return Generator(seed)


__getattr__ = refuse(__name__, np.random)
_SHARED = Generator()
random, uniform, normal, randint = _SHARED.random, _SHARED.uniform, _SHARED.normal, _SHARED.integers
standard_normal, choice = _SHARED.standard_normal, _SHARED.choice
permutation, shuffle = _SHARED.permutation, _SHARED.shuffle


def rand(*shape: int, device: Device = None) -> ndarray:
    """`random`, with the sizes as separate arguments."""
    return random(shape, device=device)


def randn(*shape: int, device: Device = None) -> ndarray:
    """`standard_normal`, with the sizes as separate arguments."""
    return standard_normal(shape, device=device)


def seed(seed: int | None = None) -> None:
    """Restarts the generator behind this module's functions."""
    _SHARED._native.seed(_key(seed))
