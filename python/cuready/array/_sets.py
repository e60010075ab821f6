"""Distinct values, and membership."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from ._basics import Like, axis_of
from ._core import arrays, as_array, ndarray
from ._creation import index_array, ones, zeros
from ._scan import diff
from ._shape import concatenate, moveaxis
from ._sorting import argsort, lexsort, searchsorted, sort


class UniqueAll(NamedTuple):
    """The distinct values in order, and how they relate to the input."""

    values: ndarray
    indices: ndarray
    """The flat index of each one's first occurrence."""
    inverse_indices: ndarray
    """For each value of the input, its index in `values`."""
    counts: ndarray


class UniqueCounts(NamedTuple):
    """Two fields of `UniqueAll`."""

    values: ndarray
    counts: ndarray


class UniqueInverse(NamedTuple):
    """Two fields of `UniqueAll`."""

    values: ndarray
    inverse_indices: ndarray


def _at(x: ndarray, indexes: ndarray) -> ndarray:
    """`x[indexes]`, without the wait that a check needs."""
    return _native.take(x, [indexes], True)


def _is_new(ordered: ndarray, equal_nan: bool) -> ndarray:
    """Whether each of the sorted values or rows differs from the one before."""
    later, earlier = ordered[1:], ordered[:-1]
    differs = later != earlier
    if equal_nan and ordered.dtype.kind in "fc":
        differs &= earlier == earlier
    is_new = ones(len(ordered), bool, device=ordered.device)
    is_new[1:] = differs.any(1) if ordered.ndim > 1 else differs
    return is_new


def _distinct(x: Like, equal_nan: bool) -> ndarray:
    ordered = sort(x, None)
    return _native.extract(ordered, _is_new(ordered, equal_nan))


def _counted(x: Like, equal_nan: bool) -> UniqueCounts:
    ordered = sort(x, None)
    starts = _native.flat_nonzero(_is_new(ordered, equal_nan))
    return UniqueCounts(_at(ordered, starts), diff(starts, append=ordered.size))


def _grouped(items: ndarray, order: ndarray, equal_nan: bool) -> UniqueAll:
    """`unique_all` of a vector's values or of a matrix's rows, given the order that sorts them."""
    is_new = _is_new(_at(items, order), equal_nan)
    starts, inverse = _native.flat_nonzero(is_new), zeros(len(items), np.int64, device=items.device)
    _native.put(inverse, [order], _native.cumsum(is_new, 0) - 1, True)
    firsts = _at(order, starts)
    return UniqueAll(_at(items, firsts), firsts, inverse, diff(starts, append=len(items)))


def _of_values(x: Like, equal_nan: bool) -> UniqueAll:
    array = as_array(x)
    flat = array.reshape(-1)
    found = _grouped(flat, argsort(flat), equal_nan)
    return found._replace(inverse_indices=found.inverse_indices.reshape(array.shape))


def _along_axis(x: Like, axis: int) -> UniqueAll:
    array = as_array(x)
    slices = moveaxis(array, axis_of(axis, array.ndim), 0)
    rows = slices.reshape(len(slices), math.prod(slices.shape[1:]))
    order = lexsort(rows.T[::-1]) if rows.size else index_array(len(rows), rows.device)
    found = _grouped(rows, order, equal_nan=False)
    return found._replace(values=moveaxis(_at(slices, found.indices), 0, axis))


def unique_all(x: Like, /) -> UniqueAll:
    """The distinct values, where every NaN is distinct."""
    return _of_values(x, equal_nan=False)


def unique_counts(x: Like, /) -> UniqueCounts:
    """The values and counts of `unique_all`."""
    return _counted(x, equal_nan=False)


def unique_inverse(x: Like, /) -> UniqueInverse:
    """The values and inverse indexes of `unique_all`."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: Like, /) -> ndarray:
    """The values of `unique_all`."""
    return _distinct(x, equal_nan=False)


def unique(
    x: Like,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    """The distinct values, or slices along an axis, with the wanted fields of `UniqueAll`."""
    if axis is None and not return_index and not return_inverse:
        return tuple(_counted(x, equal_nan)) if return_counts else _distinct(x, equal_nan)
    found = _of_values(x, equal_nan) if axis is None else _along_axis(x, axis)
    are_wanted = (True, return_index, return_inverse, return_counts)
    wanted = tuple(field for field, is_wanted in zip(found, are_wanted, strict=True) if is_wanted)
    return wanted if len(wanted) > 1 else wanted[0]


def isin(x1: Like, x2: Like, /, assume_unique: bool = False, invert: bool = False) -> ndarray:
    """Whether each of `x1` equals any of `x2`."""
    values, known = arrays(x1, x2)
    if "c" in (values.dtype.kind, known.dtype.kind):
        # Complex numbers cannot be searched, so each gives way to its rank among them all.
        ranks = unique_all(concatenate([values, known], None)).inverse_indices
        values, known = ranks[: values.size].reshape(values.shape), ranks[values.size :]
    is_in = zeros(values.shape, bool, device=values.device)
    if known.size:
        table = sort(known, None)
        is_in = _at(table, searchsorted(table, values)) == values
    return ~is_in if invert else is_in
