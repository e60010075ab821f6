"""The runtime's columns over NumPy's memory, and its results as NumPy arrays."""

from __future__ import annotations

import numpy as np

from . import _native
from ._values import Array, ValueType, decimal_of

TYPES = set(_native.column_types())
NULLS = "has nulls among its arrays; fill or drop them first"


def of_arrays(dtype: str, width: int | None, arrays: list[Array]) -> _native.Column:
    """A column over these arrays. Only a strided, unaligned or byte-swapped array is copied."""
    return _native.Column(
        dtype, width, [np.require(array, dtype, ["C", "A", "E"]) for array in arrays]
    )


def of_integers(value_type: ValueType, arrays: list[Array]) -> _native.Column:
    """A column of times or decimals, over the integers that hold them."""
    return _native.Column.typed(
        value_type, [np.require(array, None, ["C", "A"]) for array in arrays]
    )


def booleans(values: Array) -> _native.Column:
    return of_arrays("bool", None, [values])


def with_nulls(column: _native.Column, is_null: Array) -> _native.Column:
    return column.with_bitmaps([((~np.packbits(is_null, bitorder="little"), 0), len(is_null))])


def of_times(times: Array, value_type: ValueType) -> _native.Column:
    """A column over NumPy's times, which have the type's unit. NaT is null."""
    return of_arrays("int64", None, [times.view(np.int64)]).as_numpy_times(value_type)


def nulls_of(column: _native.Column) -> Array | None:
    """Whether each row of a result is null, if any is."""
    return None if (valid := column.validity) is None else ~np.asarray(valid)


def to_numpy(column: _native.Column) -> Array:
    """A result that was not carried. A null is NaT among times, and `None` among decimals.

    Nulls among numbers are masked, since NaN would look like a value.
    """
    values, is_null = np.asarray(column), nulls_of(column)
    if column.value_type is None:
        return values if is_null is None else np.ma.masked_array(values, is_null)
    value_type = ValueType(*column.value_type)
    if value_type.name == "decimal":
        words = zip(values[:, 0].view(np.uint64).tolist(), values[:, 1].tolist(), strict=True)
        decimals = (decimal_of(high << 64 | low, value_type.scale) for low, high in words)
        values = np.fromiter(decimals, object, len(values))
    else:
        values = values.astype(np.int64, copy=False).view(value_type.time_dtype)
    return values if is_null is None else np.where(is_null, np.array(None, values.dtype), values)
