"""Functions that pick values by their indexes, or find indexes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import _native
from .._report import UsageError
from ._basics import Like, Shape, axis_of, sizes
from ._core import arrays, as_array, asarray, asarray_near, ndarray
from ._creation import index_array
from ._exchange import is_on_gpu
from ._index import unravel
from ._shape import broadcast_copy, stack

_ALL = slice(None)


def _integers(values: Like) -> Any:
    """Checks indexes or counts, and leaves them where they are. Booleans count as 0 and 1."""
    if not isinstance(values, ndarray | np.ndarray):
        return values if is_on_gpu(values) else np.asarray(values, np.int64)
    if values.dtype.kind not in "biu":
        raise TypeError(f"indexes and counts must be integers, not {values.dtype}")
    return values.astype(np.int64) if values.dtype.kind == "b" else values


def _repeated_indexes(counts: ndarray, size: int) -> ndarray:
    """Each index of an axis, as often as its count says."""
    if counts.shape not in ((1,), (size,)):
        raise UsageError(f"counts of shape {counts.shape} do not match an axis of size {size}")
    counts = _native.broadcast_to(counts.astype(np.int64, copy=False), [size])
    if size and counts.min() < 0:
        raise UsageError("a count must not be negative")
    ends = _native.cumsum(counts, 0)
    return _native.searchsorted(ends, index_array(int(ends[-1]) if size else 0, ends.device), True)


def repeat(x: Like, /, repeats: Like, axis: int | None = None) -> ndarray:
    """Repeats each value along the axis."""
    x = asarray(x).reshape(-1) if axis is None else asarray(x)
    axis = axis_of(axis or 0, x.ndim)
    if np.ndim(repeats):
        return take(x, _repeated_indexes(asarray_near(x, _integers(repeats)), x.shape[axis]), axis)
    axes, shape, (count,) = [(size, size) for size in x.shape], list(x.shape), sizes(repeats)
    axes.insert(axis + 1, (1, count))
    shape[axis] *= count
    return broadcast_copy(x, axes, sizes(shape))


def take(x: Like, /, indices: Like, axis: int | None = None) -> ndarray:
    """The values at these indexes on the axis, or among all in C's order."""
    array = asarray_near(indices, x).reshape(-1) if axis is None else asarray_near(indices, x)
    return array[(*[_ALL] * axis_of(axis or 0, array.ndim), _integers(indices))]


def _along_axis(array: ndarray, at: ndarray, axis: int) -> tuple[ndarray, ...]:
    """The index that takes, from each line along the axis, that line's own indexes."""
    if at.dtype.kind not in "iu":
        raise IndexError(f"an index must be an integer, not {at.dtype}")
    if array.ndim != at.ndim:
        raise UsageError(f"indexes of shape {at.shape} need as many axes as {array.shape}")
    key = [
        index_array((size, *[1] * (at.ndim - 1 - index)), at.device)
        for index, size in enumerate(array.shape)
    ]
    key[axis_of(axis, at.ndim)] = at
    return tuple(key)


def take_along_axis(x: Like, /, indices: Like, axis: int | None = -1) -> ndarray:
    """From each line along the axis, the values at that line's indexes."""
    array, at = arrays(x, indices)
    array = array.reshape(-1) if axis is None else array
    return array[_along_axis(array, at, axis or 0)]


def pick_along_axis(x: ndarray, indexes: ndarray, axis: int = -1) -> ndarray:
    """`take_along_axis` for indexes that are known to be in bounds, which needs no wait."""
    return _native.take(x, _along_axis(x, indexes, axis), True)


def put_along_axis(x: ndarray, /, indices: Like, values: Like, axis: int) -> None:
    """In each line along the axis, stores the values at that line's indexes."""
    x[_along_axis(x, as_array(indices, x.device), axis)] = values


def flatnonzero(x: Like, /) -> ndarray:
    """The indexes of the values that are not zero, counted through all axes in C's order."""
    return _native.flat_nonzero(as_array(x))


def nonzero(x: Like, /) -> tuple[ndarray, ...]:
    """For each axis, the indexes of the values that are not zero."""
    array = as_array(x)
    if not array.ndim:
        raise UsageError("nonzero needs an array with at least one axis")
    return unravel(flatnonzero(array), array.shape)


def argwhere(x: Like, /) -> ndarray:
    """The indexes of the values that are not zero, in a row for each value."""
    array = as_array(x)
    return stack(nonzero(array), 1) if array.ndim else flatnonzero(array)[:, None][:, :0]


def unravel_index(indices: Like, /, shape: Shape) -> tuple[ndarray, ...]:
    """For each axis, the index of each of these positions in C's order."""
    flat, wanted = as_array(indices), tuple(sizes(shape))
    if flat.dtype.kind not in "iu":
        raise TypeError(f"an index must be an integer, not {flat.dtype}")
    if ((flat < 0) | (flat >= math.prod(wanted))).any():
        raise UsageError(f"an index is out of bounds for the shape {wanted}")
    return unravel(flat.astype(np.int64), wanted)[: len(wanted)]
