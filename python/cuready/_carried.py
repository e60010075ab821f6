"""Columns that stay on the host, such as strings.

Only their row numbers go through a job. When an expression needs to know something of them, the
runtime asks here, for some rows at a time and from several threads.
"""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from datetime import datetime
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._report import UsageError
from ._stored import booleans, of_times
from ._values import Array, ValueType, in_unit, time_type

if TYPE_CHECKING:
    import pyarrow as pa


class Carried(ABC):
    """The runtime calls `content`, `values`, `is_valid` and `equals`."""

    @abstractmethod
    def arrow_type(self) -> pa.DataType | None:
        """The type that `slice` gives, unless the values have none."""

    @abstractmethod
    def slice(self, start: int, stop: int) -> pa.ChunkedArray:
        """Some rows, which are all in one partition."""

    @abstractmethod
    def take(self, rows: Array, fill: str | None) -> Array | pa.ChunkedArray:
        """These rows, which are in order, in their original form. `fill` replaces null strings."""

    def content(self) -> ValueType | None:
        """The type as which expressions read the column, if they can."""
        if (kind := self.arrow_type()) is None:
            return None
        from . import _arrow

        return _arrow.content(kind)

    def values(self, start: int, stop: int) -> _native.Column:
        from . import _arrow

        return _arrow.converted(self.slice(start, stop))

    def is_valid(self, start: int, stop: int) -> _native.Column:
        from . import _arrow

        return _arrow.readable(self.slice(start, stop).is_valid())

    def equals(self, start: int, stop: int, other: str | Carried) -> _native.Column:
        from . import _arrow, _strings

        second = other if isinstance(other, str) else other.slice(start, stop)
        return _arrow.readable(_strings.equal(self.slice(start, stop), second))


def _is_missing(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    is_of_pandas = pandas is not None and (value is pandas.NA or value is pandas.NaT)
    return value is None or is_of_pandas or (isinstance(value, float) and value != value)


class CarriedArray(Carried):
    """A NumPy array. `extension` is the array of pandas that it was made from, if any."""

    def __init__(self, name: str, array: Array, extension: Any = None) -> None:
        self._name, self._array, self._extension = name, array, extension

    @property
    def needs_arrow(self) -> bool:
        """Whether it holds strings or Python's objects, which pyarrow reads for us."""
        return self._array.ndim == 1 and self._array.dtype.kind in "OUT"

    @cached_property
    def _arrow_type(self) -> pa.DataType | None:
        if not self.needs_arrow or find_spec("pyarrow") is None:
            return None
        import pyarrow as pa

        if self._array.dtype.kind != "O":
            return pa.large_string()
        try:
            source = self._array if self._extension is None else self._extension[:0]
            kind = pa.array(source, from_pandas=True).type
        except (pa.ArrowException, OverflowError):
            return None
        # If the first value is a date, pyarrow drops the time of day from the later ones.
        has_times = pa.types.is_date(kind) and any(
            isinstance(value, datetime) and not _is_missing(value) for value in source
        )
        return None if has_times else kind

    def arrow_type(self) -> pa.DataType | None:
        return self._arrow_type

    def slice(self, start: int, stop: int) -> pa.ChunkedArray:
        import pyarrow as pa

        if self._extension is not None:
            values = pa.array(self._extension[start:stop])
        else:
            rows = self._array[start:stop]
            mask = np.ma.getmaskarray(rows) if np.ma.is_masked(rows) else None
            objects = np.asarray(rows).astype(object, copy=False)
            values = pa.array(objects, self._arrow_type, mask=mask, from_pandas=True)
        return pa.chunked_array(getattr(values, "chunks", [values]), values.type)

    def take(self, rows: Array, fill: str | None) -> Array:
        taken: Array = self._array[rows]
        if fill is None or not (is_null := _nulls(taken)).any():
            return taken
        return np.where(is_null, fill, np.asarray(taken))

    def _time_type(self) -> ValueType | None:
        return time_type(self._array.dtype) if self._array.ndim == 1 else None

    def content(self) -> ValueType | None:
        return self._time_type() or super().content()

    def values(self, start: int, stop: int) -> _native.Column:
        if (value_type := self._time_type()) is None:
            return super().values(start, stop)
        given = self._array[start:stop]
        times = np.where(_nulls(given), np.array("NaT", given.dtype), np.asarray(given))
        if (converted := in_unit(times, value_type)) is None:
            raise UsageError(f"column {self._name!r} has a time too far from 1970 to be read")
        return of_times(converted, value_type)

    def is_valid(self, start: int, stop: int) -> _native.Column:
        if self._arrow_type is not None:
            return super().is_valid(start, stop)
        return booleans(~_nulls(self._array[start:stop]))


def _nulls(array: Array) -> Array:
    """Whether each row is null. A row that is an array is null only if all of it is."""
    is_null, plain = np.ma.getmaskarray(array), np.asarray(array)
    if is_null.dtype.names:
        is_null = np.zeros(array.shape, bool)
    elif array.dtype.kind in "Mm":
        is_null = is_null | np.isnat(plain)
    elif array.dtype.kind in "OT":
        missing = np.fromiter(map(_is_missing, plain.flat), bool, plain.size)
        is_null = is_null | missing.reshape(plain.shape)
    is_row_null = np.asarray(is_null.all(axis=tuple(range(1, array.ndim))))
    return is_row_null & (0 not in array.shape[1:])
