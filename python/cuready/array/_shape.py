"""Views, and arrays that are put together from others."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import numpy as np

from .._native import Array
from .._report import UsageError
from ._basics import Axes, Like, Shape, axes_of, axis_of, numbers, sizes
from ._core import arrays, asarray, beside, checked_out, filled, into, native_of, ndarray, wrap
from ._creation import counting
from ._exchange import is_on_gpu

_ALL = slice(None)


def reshape(x: Like, /, shape: Shape, *, copy: bool | None = None) -> ndarray:
    """The values in another shape, one size of which may be -1. It is a view if it can be."""
    x = asarray(x, copy=copy or None)
    return wrap(x._native.reshape(numbers(shape), copy is not False))


def ravel(x: Like, /) -> ndarray:
    """The values in C's order: a view if they lie so, and otherwise a copy."""
    return wrap(native_of(x).packed()).reshape(-1)


def transpose(x: Like, /, axes: Axes = None) -> ndarray:
    """A view with the axes in this order, or else reversed."""
    return asarray(x).transpose(axes)


def matrix_transpose(x: Like, /) -> ndarray:
    """A view with the last two axes exchanged."""
    return asarray(x).mT


def swapaxes(x: Like, /, axis1: int, axis2: int) -> ndarray:
    """A view with two axes exchanged."""
    x = asarray(x)
    order, a, b = list(range(x.ndim)), axis_of(axis1, x.ndim), axis_of(axis2, x.ndim)
    order[a], order[b] = b, a
    return wrap(x._native.permute(order))


def moveaxis(x: Like, source: Shape, destination: Shape, /) -> ndarray:
    """A view with some axes in new places, and the others in their old order."""
    x = asarray(x)
    old, new = axes_of(source, x.ndim), axes_of(destination, x.ndim)
    if len(old) != len(new):
        raise UsageError(f"{len(old)} axes cannot go to {len(new)} places")
    order = [axis for axis in range(x.ndim) if axis not in old]
    for place, axis in sorted(zip(new, old, strict=True)):
        order.insert(place, axis)
    return wrap(x._native.permute(order))


def expand_dims(x: Like, /, axis: Shape = 0) -> ndarray:
    """A view with axes of size 1 in these places."""
    array = asarray(x)
    ndim = array.ndim + len(numbers(axis))
    new = axes_of(axis, ndim)
    return array[(*(None if it in new else _ALL for it in range(ndim)), ...)]


def squeeze(x: Like, /, axis: Axes = None) -> ndarray:
    """A view without these axes of size 1, or without any."""
    array = asarray(x)
    ones = [it for it, size in enumerate(array.shape) if size == 1]
    gone = ones if axis is None else axes_of(axis, array.ndim)
    if not set(gone) <= set(ones):
        raise UsageError(f"axis {axis} of shape {array.shape} does not have size 1")
    return array[(*(0 if it in gone else _ALL for it in range(array.ndim)), ...)]


def flip(x: Like, /, axis: Axes = None) -> ndarray:
    """A view that runs backward along these axes."""
    array = asarray(x)
    turned = axes_of(axis, array.ndim)
    return array[tuple(slice(None, None, -1 if it in turned else 1) for it in range(array.ndim))]


def broadcast_to(x: Like, /, shape: Shape) -> ndarray:
    """A view that repeats the values. Neither it nor its views can be written to."""
    return wrap(native_of(x).broadcast_to(sizes(shape)))


def broadcast_arrays(*given: Like) -> tuple[ndarray, ...]:
    """Views that all have one shape."""
    found = arrays(*given)
    shape = np.broadcast_shapes(*(it.shape for it in found))
    return tuple(it[...] if it.shape == shape else broadcast_to(it, shape) for it in found)


def concatenate(
    parts: Iterable[Like], /, axis: int | None = 0, out: ndarray | None = None
) -> ndarray:
    """The arrays, one after another along an axis. With None, each is flattened first."""
    found = arrays(*parts, out=out)
    if out is not None:
        # Each is converted by itself, since their common type can be a float where none is one.
        dtype = checked_out(out).dtype
        found = [
            it.astype(dtype) if np.can_cast(it.dtype, dtype, "same_kind") else it for it in found
        ]
    natives = [(it.reshape(-1) if axis is None else it)._native for it in found]
    return into(out, wrap(Array.concatenate(natives, axis or 0)))


def stack(parts: Iterable[Like], /, axis: int = 0, out: ndarray | None = None) -> ndarray:
    """Arrays of one shape, along a new axis."""
    found = arrays(*parts, out=out)
    if len({it.shape for it in found}) > 1:
        raise UsageError(f"shapes {[it.shape for it in found]} cannot be stacked")
    return concatenate([expand_dims(it, axis) for it in found], axis, out)


def unstack(x: Like, /, *, axis: int = 0) -> tuple[ndarray, ...]:
    """A view for each index on the axis."""
    array = asarray(x)
    if not array.ndim:
        raise UsageError("an array without axes cannot be unstacked")
    return tuple(moveaxis(array, axis, 0))


def array_split(x: Like, /, indices_or_sections: Shape, axis: int = 0) -> list[ndarray]:
    """Views of the parts between these indexes, or of so many parts that are nearly equal."""
    x, at = asarray(x), numbers(indices_or_sections)
    if not np.ndim(indices_or_sections):
        if at[0] <= 0:
            raise UsageError(f"an array cannot be split into {at[0]} parts")
        each, more = divmod(x.shape[axis_of(axis, x.ndim)], at[0])
        at = list(accumulate(each + (part < more) for part in range(at[0] - 1)))
    return [wrap(it) for it in x._native.split(at, axis)]


def split(x: Like, /, indices_or_sections: Shape, axis: int = 0) -> list[ndarray]:
    """`array_split`, but so many parts must be equal."""
    parts = array_split(x, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise UsageError(f"axis {axis} cannot be split into {len(parts)} equal parts")
    return parts


def roll(x: Like, /, shift: Shape, axis: Axes = None) -> ndarray:
    """Moves the values along the axes, and those that leave at one end come back at the other."""
    x = asarray(x)
    if axis is None:
        return roll(x.reshape(-1), shift, 0).reshape(x.shape)
    rolled = asarray(x, copy=True)
    for by, along in np.broadcast(np.array(numbers(shift), object), numbers(axis)):
        size = x.shape[along := axis_of(along, x.ndim)]
        rolled = concatenate(split(rolled, [size - by % max(size, 1)], along)[::-1], along)
    return rolled


def _stretched(x: ndarray, axes: list[tuple[int, int]], shape: list[int]) -> ndarray:
    """A copy in this shape, of the array with each axis broadcast from one size to the other."""
    if 0 in shape:
        return filled(x.device, shape, 0, x._native.dtype)
    # With those of size 1, there could be more axes than an array can have.
    axes = [it for it in axes if it[1] != 1]
    spread = broadcast_to(x.reshape([it[0] for it in axes]), [it[1] for it in axes])
    return spread.copy().reshape(shape)


def tile(x: Like, repetitions: Shape, /) -> ndarray:
    """The whole array, repeated so often along each axis."""
    x, counts = asarray(x), sizes(repetitions)
    ndim = max(x.ndim, len(counts))
    counts, shape = [1] * (ndim - len(counts)) + counts, (1,) * (ndim - x.ndim) + x.shape
    pairs = list(zip(counts, shape, strict=True))
    axes = [it for count, size in pairs for it in ((1, count), (size, size))]
    return _stretched(x, axes, sizes([math.prod(it) for it in pairs]))


def _whole(values: Like) -> Any:
    """Indexes or counts, on the device or the host as they are. Truth values count as 0 and 1."""
    if not isinstance(values, ndarray | np.ndarray):
        return values if is_on_gpu(values) else np.asarray(values, np.int64)
    if values.dtype.kind not in "biu":
        raise TypeError(f"indexes and counts are integers, and not {values.dtype}")
    return values.astype(np.int64) if values.dtype.kind == "b" else values


def repeat(x: Like, repeats: Like, /, axis: int | None = None) -> ndarray:
    """Each value so often along the axis. An array of counts is read on the host."""
    x = asarray(x).reshape(-1) if axis is None else asarray(x)
    axis = axis_of(axis or 0, x.ndim)
    if np.ndim(repeats):
        return take(x, np.arange(x.shape[axis]).repeat(np.asarray(_whole(repeats), np.int64)), axis)
    axes, shape, (count,) = [(it, it) for it in x.shape], list(x.shape), sizes(repeats)
    axes.insert(axis + 1, (1, count))
    shape[axis] *= count
    return _stretched(x, axes, sizes(shape))


def take(x: Like, indices: Like, /, axis: int | None = None) -> ndarray:
    """The values at these indexes on the axis, or among all in C's order."""
    array = beside(indices, x).reshape(-1) if axis is None else beside(indices, x)
    return array[(*[_ALL] * axis_of(axis or 0, array.ndim), _whole(indices))]


def take_along_axis(x: Like, indices: Like, /, axis: int | None = -1) -> ndarray:
    """From each line along the axis, the values at that line's indexes."""
    array, at = arrays(x, indices)
    array = array.reshape(-1) if axis is None else array
    if at.dtype.kind not in "iu":
        raise IndexError(f"an index must be an integer, and not {at.dtype}")
    if array.ndim != at.ndim:
        raise UsageError(f"indexes of shape {at.shape} do not suit the shape {array.shape}")
    key = [
        counting((size, *[1] * (at.ndim - 1 - it)), at.device)
        for it, size in enumerate(array.shape)
    ]
    key[axis_of(axis or 0, at.ndim)] = at
    return array[tuple(key)]


def nonzero(x: Like, /) -> tuple[ndarray, ...]:
    """For each axis, the indexes of the values that are not zero. They are found on the host."""
    x = asarray(x)
    if not x.ndim:
        raise UsageError("an array without axes has no indexes")
    return tuple(asarray(it, device=x.device) for it in np.asarray(x != 0).nonzero())
