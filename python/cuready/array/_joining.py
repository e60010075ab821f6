"""NumPy's other ways to join, split and pad arrays."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._report import UsageError
from ._basics import Like, Shape
from ._core import arrays, as_array, ndarray
from ._creation import zeros
from ._shape import concatenate, diagonal, flip, split

_ALL = slice(None)


def _with_axes(given: Iterable[Like], keys: list[Any]) -> Any:
    """Indexes each array that has fewer axes than there are keys with the key for its number."""
    found = [
        array[keys[array.ndim]] if array.ndim < len(keys) else array for array in arrays(*given)
    ]
    return found[0] if len(found) == 1 else tuple(found)


def atleast_1d(*given: Like) -> Any:
    """Views with at least one axis."""
    return _with_axes(given, [None])


def atleast_2d(*given: Like) -> Any:
    """Views with at least two axes. A vector becomes a row."""
    return _with_axes(given, [(None, None), None])


def atleast_3d(*given: Like) -> Any:
    """Views with at least three axes. A vector becomes a row, and the new axis is last."""
    return _with_axes(given, [(None, None, None), (None, _ALL, None), (..., None)])


def hstack(parts: Iterable[Like], /) -> ndarray:
    """Joins arrays along their second axis, and vectors along their only one."""
    found = [atleast_1d(part) for part in arrays(*parts)]
    return concatenate(found, 1 if found and found[0].ndim > 1 else 0)


def vstack(parts: Iterable[Like], /) -> ndarray:
    """Joins arrays along their first axis, where a vector is a row."""
    return concatenate(map(atleast_2d, arrays(*parts)), 0)


def dstack(parts: Iterable[Like], /) -> ndarray:
    """Joins arrays along their third axis."""
    return concatenate(map(atleast_3d, arrays(*parts)), 2)


def column_stack(parts: Iterable[Like], /) -> ndarray:
    """Joins arrays along their second axis, where a vector is a column."""
    return concatenate([it if it.ndim > 1 else atleast_2d(it).T for it in arrays(*parts)], 1)


def append(x: Like, /, values: Like, axis: int | None = None) -> ndarray:
    """`concatenate` of two arrays, which are flattened unless an axis is given."""
    return concatenate([x, values], axis)


def _with_at_least(count: int, x: Like, name: str) -> ndarray:
    array = as_array(x)
    if array.ndim < count:
        raise UsageError(f"{name} needs at least {count} axes, but the shape is {array.shape}")
    return array


def hsplit(x: Like, /, indices_or_sections: Shape) -> list[ndarray]:
    """`split` along the second axis, or along a vector's only one."""
    array = _with_at_least(1, x, "hsplit")
    return split(array, indices_or_sections, min(array.ndim - 1, 1))


def vsplit(x: Like, /, indices_or_sections: Shape) -> list[ndarray]:
    """`split` along the first axis."""
    return split(_with_at_least(2, x, "vsplit"), indices_or_sections)


def dsplit(x: Like, /, indices_or_sections: Shape) -> list[ndarray]:
    """`split` along the third axis."""
    return split(_with_at_least(3, x, "dsplit"), indices_or_sections, 2)


def flipud(x: Like, /) -> ndarray:
    """`flip` along the first axis."""
    return flip(_with_at_least(1, x, "flipud"), 0)


def fliplr(x: Like, /) -> ndarray:
    """`flip` along the second axis."""
    return flip(_with_at_least(2, x, "fliplr"), 1)


def diag(x: Like, /, k: int = 0) -> ndarray:
    """The `k`th diagonal of a matrix, or the square matrix that has a vector there."""
    array = as_array(x)
    if array.ndim == 2:
        return diagonal(array, k)
    if array.ndim != 1:
        raise UsageError(f"diag needs a vector or a matrix, but the shape is {array.shape}")
    square = zeros((array.size + abs(k),) * 2, array.dtype, device=array.device)
    diagonal(square, k)[...] = array
    return square


def fill_diagonal(x: ndarray, /, val: Like) -> None:
    """Overwrites the diagonal of a matrix."""
    if not isinstance(x, ndarray) or x.ndim != 2:
        raise UsageError("fill_diagonal needs a cuready array with two axes")
    diagonal(x)[...] = val


def pad(
    x: Like, /, pad_width: Like, mode: str = "constant", *, constant_values: Like = 0
) -> ndarray:
    """Extends each axis at both ends: by `constant`, `edge`, `reflect`, `symmetric` or `wrap`."""
    array, given = as_array(x), np.asarray(pad_width)
    if given.dtype.kind not in "iu":
        raise TypeError(f"pad_width must hold integers, not {given.dtype}")
    if (given < 0).any():
        raise UsageError(f"pad_width must not be negative, but it is {pad_width}")
    widths = np.broadcast_to(given, (array.ndim, 2)).tolist()
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        # Padding each axis's indexes says where every value comes from.
        extend: Any = np.pad
        sources = [
            extend(np.arange(n), ends, mode) for n, ends in zip(array.shape, widths, strict=True)
        ]
        return array[np.ix_(*sources)]
    if mode != "constant":
        raise UsageError(
            f"the mode {mode!r} is not supported; use constant, edge, reflect, symmetric or wrap"
        )
    inner = [slice(before, before + n) for n, (before, _) in zip(array.shape, widths, strict=True)]
    shape = [n + before + after for n, (before, after) in zip(array.shape, widths, strict=True)]
    padded = zeros(shape, array.dtype, device=array.device)
    padded[tuple(inner)] = array
    fills = np.broadcast_to(constant_values, (array.ndim, 2)).tolist()
    for axis, (part, (first, last)) in enumerate(zip(inner, fills, strict=True)):
        if np.any(constant_values):
            padded[(*[_ALL] * axis, slice(part.start))] = first
            padded[(*[_ALL] * axis, slice(part.stop, None))] = last
    return padded
