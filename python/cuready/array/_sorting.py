"""Sorting and searching. Every sort is stable, and NaN comes last."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from .. import _native
from .._report import UsageError
from ._basics import Like, Shape, axis_of, numbers
from ._core import arrays, as_array, ndarray
from ._creation import index_array
from ._elementwise import where
from ._picking import pick_along_axis
from ._shape import broadcast_to, concatenate, swapaxes

# A line is sorted whole, and not narrowed to its best chunks first, unless it has this many for
# each value that is wanted.
_MIN_CHUNKS_PER_VALUE = 8
_CHUNK = 64


def _lines(x: Like, axis: int | None, kind: str | None) -> tuple[ndarray, int]:
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise UsageError(f"{kind!r} is no kind of sort")
    array = as_array(x).reshape(-1) if axis is None else as_array(x)
    return array, axis_of(axis or 0, array.ndim)


def _order_by(keys: Iterable[ndarray], axis: int, descending: bool = False) -> ndarray:
    """The order by the last key, in which the earlier ones break ties."""
    order = None
    for key in keys:
        if order is None:
            order = argsort(key, axis, descending=descending)
        else:
            within = argsort(pick_along_axis(key, order, axis), axis, descending=descending)
            order = pick_along_axis(order, within, axis)
    if order is None:
        raise TypeError("at least one key is needed")
    return order


def sort(
    x: Like,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> ndarray:
    """The values in order along the axis, or all of them as a vector if that is None."""
    array, axis = _lines(x, axis, kind)
    if array.dtype.kind == "c":
        return pick_along_axis(array, argsort(array, axis, descending=descending), axis)
    return _native.sort(array, axis, bool(descending))


def argsort(
    x: Like,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> ndarray:
    """The indexes that would sort the array along the axis."""
    array, axis = _lines(x, axis, kind)
    if array.dtype.kind == "c":
        # As in NumPy, a number with NaN in either part comes after all others.
        return _order_by([array.imag, array.real, array != array], axis, descending)
    return _native.argsort(array, axis, bool(descending))


def lexsort(keys: Iterable[Like], /, axis: int = -1) -> ndarray:
    """The indexes that would sort by the last key, with the earlier ones breaking ties."""
    found = arrays(*keys)
    if len({key.shape for key in found}) > 1:
        raise UsageError(f"the keys have different shapes: {[key.shape for key in found]}")
    return _order_by(found, axis)


def _partitioned(x: Like, kth: Shape, axis: int | None) -> tuple[ndarray, int]:
    array, axis = _lines(x, axis, None)
    if array.size and not all(-array.shape[axis] <= k < array.shape[axis] for k in numbers(kth)):
        raise UsageError(f"kth {kth} is out of bounds for an axis of size {array.shape[axis]}")
    return array, axis


def partition(x: Like, /, kth: Shape, axis: int | None = -1) -> ndarray:
    """Puts the `kth` value where a sort would, with no greater one before it, by sorting."""
    return sort(*_partitioned(x, kth, axis))


def argpartition(x: Like, /, kth: Shape, axis: int | None = -1) -> ndarray:
    """The indexes that would give `partition`."""
    return argsort(*_partitioned(x, kth, axis))


class TopK(NamedTuple):
    """The best values, the very best first, and their indexes on the axis."""

    values: ndarray
    indices: ndarray


def _integer_keys(x: ndarray) -> ndarray:
    """Integers in the order in which the values are sorted, so that NaN is simply the greatest."""
    if x.dtype.kind != "f":
        return x
    limits = np.iinfo(f"int{8 * x.itemsize}")
    size = x.view(limits.dtype) & limits.max
    return where(x != x, limits.max, where(x < 0, -size, size))


def _best_indexes(lines: ndarray, k: int, is_largest: bool) -> ndarray:
    """The best `k` values of a line lie in the `k` chunks that have the best extremes."""
    *stack, size = lines.shape
    chunk = max(_CHUNK, math.isqrt(size // max(k, 1)) // _CHUNK * _CHUNK)
    count = size // chunk
    if not lines.size or not 0 < k * _MIN_CHUNKS_PER_VALUE <= count or lines.dtype.kind == "c":
        return argsort(lines, descending=is_largest)[..., :k]
    chunks = _integer_keys(lines[..., : count * chunk].reshape(*stack, count, chunk))
    best = sort(_best_indexes(chunks.max(-1) if is_largest else chunks.min(-1), k, is_largest))
    inside = (best[..., None] * chunk + index_array(chunk, lines.device)).reshape(*stack, k * chunk)
    rest = count * chunk + index_array(size % chunk, lines.device)
    candidates = concatenate([inside, broadcast_to(rest, (*stack, rest.size))], -1)
    order = argsort(pick_along_axis(lines, candidates), descending=is_largest)
    return pick_along_axis(candidates, order[..., :k])


def top_k(
    x: Like, k: int, /, *, axis: int | None = -1, mode: Literal["largest", "smallest"] = "largest"
) -> TopK:
    """The `k` largest or smallest values along the axis. Of equal ones, the first are taken."""
    array, axis = _lines(x, axis, None)
    if mode not in ("largest", "smallest") or not 0 <= operator.index(k) <= array.shape[axis]:
        raise UsageError(
            f"top_k needs the mode 'largest' or 'smallest' and a k from 0 to {array.shape[axis]}, "
            f"not {mode!r} and {k}"
        )
    indexes = swapaxes(_best_indexes(swapaxes(array, axis, -1), k, mode == "largest"), axis, -1)
    return TopK(pick_along_axis(array, indexes, axis), indexes.copy())


def searchsorted(
    x1: Like, x2: Like, /, side: Literal["left", "right"] = "left", sorter: Like = None
) -> ndarray:
    """For each of `x2`, the first or last place in the sorted vector `x1` where it could go."""
    table, values = arrays(x1, x2)
    if table.ndim != 1 or side not in ("left", "right"):
        raise UsageError(
            f"searchsorted needs one axis and the side 'left' or 'right', "
            f"not the shape {table.shape} and {side!r}"
        )
    return _native.searchsorted(table if sorter is None else table[sorter], values, side == "right")
