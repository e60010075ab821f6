"""Views, and arrays that are put together from others."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import accumulate

import numpy as np

from .. import _native
from .._report import UsageError
from ._basics import Axes, Like, Shape, axes_of, axis_of, numbers, sizes
from ._core import arrays, as_array, asarray, check_out, filled, ndarray, store_result

_ALL, _BACKWARD = slice(None), slice(None, None, -1)
# A value may be stored as its own kind of number, or as a later one.
_KINDS = "buifc"


def reshape(x: Like, /, shape: Shape, *, copy: bool | None = None) -> ndarray:
    """The values in another shape, one size of which may be -1. It is a view if it can be."""
    array = asarray(x, copy=copy or None)
    if copy is False and _native.reshape_view(array, numbers(shape)) is None:
        raise UsageError("the array cannot be reshaped that way without a copy")
    return array.reshape(shape)


def ravel(x: Like, /) -> ndarray:
    """The values in C's order, as a view if they are contiguous and otherwise as a copy."""
    return _native.packed(as_array(x)).reshape(-1)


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
    return _native.permute(x, order)


def moveaxis(x: Like, /, source: Shape, destination: Shape) -> ndarray:
    """A view with some axes in new places, and the others in their old order."""
    x = asarray(x)
    old, new = axes_of(source, x.ndim), axes_of(destination, x.ndim)
    if len(old) != len(new):
        raise UsageError(f"source has {len(old)} axes, but destination has {len(new)}")
    order = [axis for axis in range(x.ndim) if axis not in old]
    for place, axis in sorted(zip(new, old, strict=True)):
        order.insert(place, axis)
    return _native.permute(x, order)


def expand_dims(x: Like, /, axis: Shape = 0) -> ndarray:
    """A view with axes of size 1 in these places."""
    array = asarray(x)
    ndim = array.ndim + len(numbers(axis))
    new = axes_of(axis, ndim)
    return array[(*(None if index in new else _ALL for index in range(ndim)), ...)]


def squeeze(x: Like, /, axis: Axes = None) -> ndarray:
    """A view without these axes of size 1, or without any."""
    array = asarray(x)
    ones = [index for index, size in enumerate(array.shape) if size == 1]
    gone = ones if axis is None else axes_of(axis, array.ndim)
    if not set(gone) <= set(ones):
        raise UsageError(f"axis {axis} of shape {array.shape} does not have size 1")
    return array[(*(0 if index in gone else _ALL for index in range(array.ndim)), ...)]


def flip(x: Like, /, axis: Axes = None) -> ndarray:
    """A view that runs backward along these axes."""
    array = as_array(x)
    if axis is None:
        return array[(_BACKWARD,) * array.ndim]
    turned = axes_of(axis, array.ndim)
    return array[tuple(_BACKWARD if index in turned else _ALL for index in range(array.ndim))]


def shape(x: Like, /) -> tuple[int, ...]:
    """The size of each axis."""
    return np.shape(x) if isinstance(x, np.ndarray | int | float) else as_array(x).shape


def ndim(x: Like, /) -> int:
    """The number of axes."""
    return len(shape(x))


def diagonal(x: Like, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> ndarray:
    """A view of a diagonal of two axes, which takes their place as the last axis."""
    array = as_array(x)
    if array.ndim < 2:
        raise UsageError(f"an array of shape {array.shape} has no diagonal")
    matrices = moveaxis(array, (axis1, axis2), (-2, -1))
    return _native.diagonal(matrices[..., max(-offset, 0) :, max(offset, 0) :])


def broadcast_to(x: Like, /, shape: Shape) -> ndarray:
    """A view that repeats the values. Neither it nor its views can be written to."""
    return _native.broadcast_to(as_array(x), sizes(shape))


def broadcast_arrays(*given: Like) -> tuple[ndarray, ...]:
    """Views that all have one shape."""
    found = arrays(*given)
    shape = np.broadcast_shapes(*(array.shape for array in found))
    return tuple(
        array[...] if array.shape == shape else broadcast_to(array, shape) for array in found
    )


def concatenate(
    parts: Iterable[Like], /, axis: int | None = 0, out: ndarray | None = None
) -> ndarray:
    """The arrays, one after another along an axis. With None, each is flattened first."""
    found = arrays(*parts, out=out)
    if out is not None:
        # Each is converted separately, since int64 and uint64 together would become float64.
        dtype = check_out(out).dtype
        found = [
            part.astype(dtype)
            if _KINDS.index(part.dtype.kind) <= _KINDS.index(dtype.kind)
            else part
            for part in found
        ]
    found = [part.reshape(-1) for part in found] if axis is None else found
    return store_result(out, _native.concatenate(found, axis or 0))


def stack(parts: Iterable[Like], /, axis: int = 0, out: ndarray | None = None) -> ndarray:
    """Arrays of one shape, along a new axis."""
    found = arrays(*parts, out=out)
    if len({part.shape for part in found}) > 1:
        raise UsageError(f"shapes {[it.shape for it in found]} differ, so they cannot be stacked")
    return concatenate([expand_dims(part, axis) for part in found], axis, out)


def unstack(x: Like, /, *, axis: int = 0) -> tuple[ndarray, ...]:
    """A view for each index on the axis."""
    array = asarray(x)
    if not array.ndim:
        raise UsageError("unstack needs an array with at least one axis")
    return tuple(moveaxis(array, axis, 0))


def array_split(x: Like, /, indices_or_sections: Shape, axis: int = 0) -> list[ndarray]:
    """Views of the parts between these indexes, or of this many parts of nearly equal size."""
    x, at = asarray(x), numbers(indices_or_sections)
    if not np.ndim(indices_or_sections):
        if at[0] <= 0:
            raise UsageError(f"an array cannot be split into {at[0]} parts")
        each, more = divmod(x.shape[axis_of(axis, x.ndim)], at[0])
        at = list(accumulate(each + (part < more) for part in range(at[0] - 1)))
    return _native.split(x, at, axis)


def split(x: Like, /, indices_or_sections: Shape, axis: int = 0) -> list[ndarray]:
    """Like `array_split`, but a number of parts must divide the axis evenly."""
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


def broadcast_copy(x: ndarray, axes: list[tuple[int, int]], shape: list[int]) -> ndarray:
    """Broadcasts each axis from its first size to its second, and returns a copy in `shape`."""
    if 0 in shape:
        return filled(x.device, shape, 0, x._type_name)
    # Axes of size 1 are left out, or there could be more than an array can have.
    axes = [pair for pair in axes if pair[1] != 1]
    spread = broadcast_to(x.reshape([pair[0] for pair in axes]), [pair[1] for pair in axes])
    return spread.copy().reshape(shape)


def tile(x: Like, repetitions: Shape, /) -> ndarray:
    """The whole array, repeated this many times along each axis."""
    x, counts = asarray(x), sizes(repetitions)
    ndim = max(x.ndim, len(counts))
    counts, shape = [1] * (ndim - len(counts)) + counts, (1,) * (ndim - x.ndim) + x.shape
    pairs = list(zip(counts, shape, strict=True))
    axes = [pair for count, size in pairs for pair in ((1, count), (size, size))]
    return broadcast_copy(x, axes, sizes([math.prod(pair) for pair in pairs]))
