"""Converts the columns that users have to the runtime's, and results back to NumPy."""

from __future__ import annotations

import sys
from importlib.util import find_spec
from typing import Any

import numpy as np

from . import _native, _stored
from ._carried import CarriedArray
from ._report import UsageError
from ._stored import NULLS, TYPES, of_times, with_nulls
from ._stored import of_arrays as of_arrays
from ._values import Array as Array
from ._values import time_type


def is_arrow(value: object, *classes: str) -> bool:
    """Whether the value is of one of these pyarrow classes, without the slow import of pyarrow."""
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(value, tuple(getattr(arrow, name) for name in classes))


def _as_arrow(values: Any) -> Any:
    """Converts a series of Polars or pandas that NumPy would not get whole."""
    dtype = getattr(values, "dtype", None)
    # pandas cannot convert views to NumPy at all.
    if "_view" in str(getattr(dtype, "pyarrow_dtype", "")):
        import pyarrow as pa

        return pa.array(values)
    is_of_polars = hasattr(values, "has_nulls") and hasattr(values, "to_arrow")
    if is_of_polars and (values.has_nulls() or getattr(dtype, "time_zone", None)):
        return values.to_arrow() if find_spec("pyarrow") else values
    return values


def _readable(array: Array) -> _native.Column | str:
    """The column, or why it has to be carried."""
    is_masked = type(array) is not np.ndarray and np.ma.is_masked(array)
    value_type = time_type(array.dtype) if array.ndim == 1 and not is_masked else None
    # Times of another unit are carried, so that they come back in that unit.
    if value_type and value_type.time_dtype == array.dtype:
        return of_times(array, value_type)
    if (dtype := array.dtype.name) not in TYPES:
        return f"holds {array.dtype}, which this step cannot read"
    if array.ndim > 2 or 0 in array.shape[1:]:
        return f"has rows of shape {array.shape[1:]}, but a step can read only flat rows"
    if array.ndim == 2 and is_masked:
        return NULLS
    column = of_arrays(dtype, array.shape[1] if array.ndim == 2 else None, [array])
    return with_nulls(column, np.ma.getmaskarray(array)) if is_masked else column


def column_of(name: str, values: Any) -> _native.Column:
    """Converts a user's column. One that cannot go to a device is carried, with the reason."""
    values = values if type(values) is np.ndarray else _as_arrow(values)
    if is_arrow(values, "Array", "ChunkedArray"):
        from . import _arrow

        return _arrow.column_of(values)
    # NumPy would turn the nulls of pandas's own types into NaN, and their integers into floats.
    dtype = getattr(values, "dtype", None)
    plain = getattr(dtype, "numpy_dtype", None)
    if plain is not None and plain.kind in "biuf" and getattr(values, "hasnans", False):
        values = np.ma.masked_array(values.to_numpy(plain, na_value=plain.type()), values.isna())
    try:
        array = np.asanyarray(values)
    except (ValueError, TypeError) as error:
        raise UsageError(f"column {name!r} is not an array: {error}") from None
    if array.ndim == 0:
        raise UsageError(f"column {name!r} is one {type(values).__name__}, not an array")
    if not isinstance(column := _readable(array), str):
        return column
    extension = None if isinstance(dtype, np.dtype) else getattr(values, "array", None)
    carried = CarriedArray(name, array, extension)
    if carried.needs_arrow and find_spec("pyarrow") is None:
        column = f"holds {array.dtype}, which steps can read only if pyarrow is installed"
    return _native.Column.carrying(column, carried, len(array))


def array_of(column: _native.Column) -> Array:
    """A column of a result as a NumPy array."""
    if column.original is None:
        return _stored.to_numpy(column)
    values = column.original.take(np.asarray(column), column.fill)
    if isinstance(values, np.ndarray):
        return values
    from . import _arrow

    return _arrow.to_numpy(values)
