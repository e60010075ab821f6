"""NumPy's advanced indexing, with arrays of integers or booleans."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _native
from .._native import apply

if TYPE_CHECKING:
    from ._core import ndarray

Key = tuple[Any, ...]
_ALL = slice(None)


def plain(entry: Any) -> Any:
    """Converts an index entry on the host to an int, a slice, None, `...` or a NumPy array."""
    if entry is None or entry is ... or type(entry) in (int, slice):
        return entry
    is_number = hasattr(entry, "__index__") and not getattr(entry, "ndim", 0)
    if is_number and not isinstance(entry, bool | np.bool_ | np.ndarray):
        return operator.index(entry)
    host = np.asarray(entry)
    if host.size == 0 and not isinstance(entry, np.ndarray):
        return host.astype(np.int64)
    if host.dtype.kind not in "biu":
        raise IndexError(f"an index must hold integers or booleans, not {host.dtype}")
    return host


def _is_ours(entry: Any) -> bool:
    return type(entry) is _native.ndarray


def _is_mask(entry: Any) -> bool:
    return (_is_ours(entry) or isinstance(entry, np.ndarray)) and entry.dtype.kind == "b"


def unravel(flat: ndarray, shape: tuple[int, ...]) -> tuple[ndarray, ...]:
    """For each axis, the index of each of these positions in C's order."""
    indexes = []
    for size in reversed(shape[1:]):
        rest, flat = flat, flat // max(size, 1)
        indexes.append(rest - flat * size)
    return (flat, *reversed(indexes))


def _picked_by(mask: Any) -> list[Any]:
    """The indexes at which a mask is true, on the host or the device where the mask is."""
    if _is_ours(mask):
        return list(unravel(_native.flat_nonzero(mask), mask.shape))
    return list(np.atleast_1d(mask).nonzero())


def _on_device(index: Any, size: int, like: ndarray, is_used: bool) -> ndarray:
    """Uploads an index, after checking its bounds on the host, where that needs no wait."""
    if _is_ours(index):
        return index  # type: ignore[no-any-return]
    host = np.asarray(index)
    for end in (int(host.min()), int(host.max())) if is_used else ():
        if not -size <= end < size:
            raise IndexError(f"index {end} is out of bounds for an axis of size {size}")
    flat = np.ascontiguousarray(host, np.int64).reshape(-1)
    return _native.upload(like.device, flat, host.shape, "int64")


class _Selection:
    """An advanced index, resolved for the native `take` and `put`.

    `view` has the indexed axes first, and `indexes` has an array for each of them. `order` then
    moves the result's axes to where NumPy puts them.
    """

    def __init__(self, array: ndarray, key: Key) -> None:
        def width(entry: Any) -> int:
            return len(entry.shape) if _is_mask(entry) else entry is not None and entry is not ...

        spare = len(array.shape) - sum(map(width, key))
        basic: list[Any] = []
        picks: dict[int, Any] = {}
        masks, places, axis = [], [], 0
        for place, entry in enumerate(key):
            if entry is None or entry is ... or type(entry) is slice:
                basic.append(entry)
                axis += spare if entry is ... else 1
                continue
            indexes = [entry]
            if _is_mask(entry):
                masks.append((axis, entry.shape or (1,)))
                indexes = _picked_by(entry)
            basic += [_ALL] * width(entry) or [None]
            picks.update(enumerate(indexes, axis))
            places.append(place)
            axis += len(indexes)
        view = array[(*basic,) if ... in basic else (*basic, ...)]
        for axis, shape in masks:
            sizes = view.shape[axis : axis + len(shape)]
            if any(own not in (size, 0) for own, size in zip(shape, sizes, strict=True)):
                raise IndexError(f"a mask of shape {shape} does not match axes of sizes {sizes}")
        shapes = [getattr(index, "shape", ()) for index in picks.values()]
        try:
            common = np.broadcast_shapes(*shapes)
        except ValueError:
            raise IndexError(f"indexes of shapes {shapes} cannot be broadcast together") from None
        rest = [axis for axis in range(len(view.shape)) if axis not in picks]
        self.view = view.transpose([*picks, *rest])
        self.are_in_bounds = all(_is_mask(entry) or not _is_ours(entry) for entry in key)
        self.indexes = [
            _on_device(index, view.shape[axis], array, 0 not in common or type(index) is int)
            for axis, index in picks.items()
        ]
        self.shape = (*common, *(view.shape[axis] for axis in rest))
        # If the index arrays were adjacent in the key, their axes take their place in the result.
        before = min(picks) if places[-1] - places[0] < len(places) else 0
        self.order = list(range(len(common), len(self.shape)))
        self.order[before:before] = range(len(common))

    def spread(self, value: ndarray) -> ndarray:
        """Broadcasts values that are to be stored, and orders their axes as those of `view`."""
        while value.ndim > len(self.shape) and value.shape[0] == 1:
            value = value[0, ...]
        spread = _native.broadcast_to(value, [self.shape[axis] for axis in self.order])
        return spread.transpose(sorted(range(len(self.order)), key=self.order.__getitem__))


def _basic(key: Key) -> Key | None:
    """The key with ints in place of integer arrays without axes, unless it has any other arrays.

    Checking such an index would wait for it too, so reading it costs nothing more.
    """
    for entry in key:
        if isinstance(entry, np.ndarray) or _is_ours(entry) and not _is_readable_integer(entry):
            return None
    return tuple(entry.item() if _is_ours(entry) else entry for entry in key)


def _is_readable_integer(entry: ndarray) -> bool:
    return not entry.ndim and entry.dtype.kind in "iu" and not _native.Captured.is_tracing()


def _leading_mask(array: ndarray, key: Key) -> ndarray | None:
    """The key's only entry, if that is one of our masks and matches the array's first axes."""
    mask = key[0]
    is_one = len(key) == 1 and _is_ours(mask) and _is_mask(mask)
    return mask if is_one and mask.shape == array.shape[: mask.ndim] else None


def _merged_shape(array: ndarray, mask: ndarray) -> list[int]:
    return [math.prod(mask.shape), *array.shape[mask.ndim :]]


def read(array: ndarray, key: Key) -> ndarray:
    """`array[key]`, which is a copy if the key holds any array."""
    if (mask := _leading_mask(array, key)) is not None:
        if mask.ndim == array.ndim:
            return _native.extract(array, mask)
        rows = array.reshape(_merged_shape(array, mask))
        return _native.take(rows, [_native.flat_nonzero(mask)], True)
    if (basic := _basic(key)) is not None:
        return array[basic].copy() if any(map(_is_ours, key)) else array[basic]
    if all(_is_ours(entry) and not _is_mask(entry) for entry in key):
        return _native.take(array, key, False)
    selection = _Selection(array, key)
    taken = _native.take(selection.view, selection.indexes, selection.are_in_bounds)
    return taken.transpose(selection.order)


def write(array: ndarray, key: Key, value: Any) -> None:
    """`array[key] = value`, where the value is one of our arrays or a Python number."""
    if (basic := _basic(key)) is not None:
        array[basic] = value
        return
    if not _is_ours(value) or not value.ndim:
        number, value = value, _native.zeros(array.device, [], array._type_name)
        value[...] = number
    if (mask := _leading_mask(array, key)) is not None:
        if not value.ndim:
            apply("where", array, mask[(..., *[None] * (array.ndim - mask.ndim))], value, array)
            return
        if (rows := _native.reshape_view(array, _merged_shape(array, mask))) is not None:
            array, key = rows, (mask.reshape(rows.shape[0]),)
    selection = _Selection(array, key)
    _native.put(selection.view, selection.indexes, selection.spread(value), selection.are_in_bounds)


def fold_at(name: str, array: ndarray, key: Key, value: ndarray) -> None:
    """NumPy's `name.at(array, key, value)`."""
    if all(entry is None or entry is ... or type(entry) is slice for entry in key):
        apply(name, array[(*key, ...) if ... not in key else key], array[key], value)
        return
    selection = _Selection(array, key)
    _native.fold_at(selection.view, name, selection.indexes, selection.spread(value))
