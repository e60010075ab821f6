"""Arrow's arrays as columns, and results as Arrow's arrays. It needs pyarrow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa

from . import _native, _strings
from ._carried import Carried
from ._stored import NULLS, TYPES, nulls_of, of_arrays, of_integers
from ._values import DATE, MAX_DIGITS, TEXT, Array, ValueType

_RAGGED = "holds lists that are empty or of different lengths"
_NAMES = {pa.from_numpy_dtype(name): name for name in TYPES}


class UnreadableError(Exception):
    """A column has to be carried. The text follows the column's name in the final message."""


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _value_type(kind: pa.DataType) -> ValueType | None:
    """The runtime's type for one of Arrow's, if it stores the values in the same way."""
    if pa.types.is_date32(kind):
        return DATE
    if pa.types.is_timestamp(kind):
        return ValueType("timestamp", kind.unit, kind.tz)
    if pa.types.is_duration(kind):
        return ValueType("duration", kind.unit)
    if pa.types.is_decimal128(kind) and 0 <= kind.scale <= kind.precision:
        return ValueType("decimal", precision=kind.precision, scale=kind.scale)
    return ValueType(_NAMES[kind]) if kind in _NAMES else None


def _arrow_type(value_type: ValueType) -> pa.DataType:
    if value_type.name == "decimal":
        return pa.decimal128(value_type.precision, value_type.scale)
    if value_type.name == "timestamp":
        return pa.timestamp(value_type.unit, value_type.zone)
    return pa.from_numpy_dtype(value_type.time_dtype)


def _converted_type(kind: pa.DataType) -> pa.DataType:
    """The type to which a carried column is cast when an expression reads it."""
    if pa.types.is_dictionary(kind):
        return _converted_type(kind.value_type)
    if pa.types.is_decimal(kind) and kind.precision <= MAX_DIGITS:
        return pa.decimal128(kind.precision, kind.scale)
    return pa.date32() if pa.types.is_date64(kind) else kind


def content(kind: pa.DataType) -> ValueType | None:
    """The type as which expressions read a carried column of this type, if they can."""
    return TEXT if _strings.is_text(kind) else _value_type(_converted_type(kind))


def converted(values: pa.ChunkedArray) -> _native.Column:
    """Some rows of a carried column, as the type that `content` gives."""
    return readable(values.cast(_converted_type(values.type), safe=False))


def _buffer(chunk: pa.Array, dtype: str) -> Array:
    """The memory of the values, including whatever lies under the nulls."""
    if dtype == "bool":
        unmasked = pa.Array.from_buffers(
            chunk.type, len(chunk), [None, chunk.buffers()[1]], 0, chunk.offset
        )
        values: Array = unmasked.to_numpy(zero_copy_only=False)
        return values
    size = chunk.type.byte_width
    return np.frombuffer(chunk.buffers()[1].slice(chunk.offset * size, len(chunk) * size), dtype)


def _bitmap(chunk: pa.Array) -> tuple[Array, int] | None:
    """The bytes that say which rows are not null, and the index of the first row's bit."""
    return (np.frombuffer(chunk.buffers()[0], np.uint8), chunk.offset) if chunk.null_count else None


def _flattened(chunk: pa.Array) -> tuple[Array, int]:
    values = chunk.flatten()
    if chunk.null_count or values.null_count:
        raise UnreadableError(NULLS)
    width = len(values) // len(chunk)
    is_fixed = isinstance(chunk.type, pa.FixedSizeListType)
    if not width or not (is_fixed or np.all(np.diff(chunk.offsets.to_numpy()) == width)):
        raise UnreadableError(_RAGGED)
    return values.to_numpy(zero_copy_only=False), width


def _of_lists(kind: pa.DataType, chunks: list[pa.Array]) -> _native.Column:
    flat = [_flattened(chunk) for chunk in chunks]
    width, *others = {width for _, width in flat} or {getattr(kind, "list_size", 1) or 1}
    if others:
        raise UnreadableError(_RAGGED)
    return of_arrays(_NAMES[kind.value_type], width, [array for array, _ in flat])


def readable(values: pa.Array | pa.ChunkedArray, is_nullable: bool = False) -> _native.Column:
    """A column that shares the chunks' memory. Booleans are copied, since Arrow packs them."""
    kind = values.type
    chunks = [chunk for chunk in getattr(values, "chunks", [values]) if len(chunk)]
    if is_list(kind) and kind.value_type in _NAMES:
        return _of_lists(kind, chunks)
    if (value_type := _value_type(kind)) is None:
        raise UnreadableError(f"holds {kind}, which this step cannot read")
    if value_type.name in TYPES:
        column = of_arrays(
            value_type.name, None, [_buffer(chunk, value_type.name) for chunk in chunks]
        )
    else:
        integer = "int32" if value_type == DATE else "int64"
        column = of_integers(value_type, [_buffer(chunk, integer) for chunk in chunks])
    if not (is_nullable or values.null_count):
        return column
    return column.with_bitmaps([(_bitmap(chunk), len(chunk)) for chunk in chunks])


def _taken(values: pa.Array | pa.ChunkedArray, rows: Array) -> pa.Array | pa.ChunkedArray:
    if len(rows) == len(values):
        return values
    try:
        return values.take(rows)
    except pa.ArrowNotImplementedError:
        return values.cast(_strings.without_views(values.type)).take(rows).cast(values.type)


class CarriedChunks(Carried):
    """Arrow data in pieces of these lengths, which `read` gives by their index."""

    def __init__(
        self,
        kind: pa.DataType,
        lengths: Sequence[int],
        read: Callable[[int], pa.Array | pa.ChunkedArray],
    ) -> None:
        self._type, self._read = kind, read
        self._starts = np.array([0, *accumulate(lengths)])

    def _joined(self, pieces: list[pa.Array | pa.ChunkedArray]) -> pa.ChunkedArray:
        chunks = [chunk for piece in pieces for chunk in getattr(piece, "chunks", [piece])]
        return pa.chunked_array(chunks, self._type)

    def arrow_type(self) -> pa.DataType:
        return self._type

    def slice(self, start: int, stop: int) -> pa.ChunkedArray:
        first, last = np.searchsorted(self._starts, [start, stop - 1], "right") - 1
        pieces = [self._read(index) for index in range(first, last + 1)]
        return self._joined(pieces).slice(start - self._starts[first], stop - start)

    def take(self, rows: Array, fill: str | None) -> pa.ChunkedArray:
        # One piece at a time, so a file is never in memory as a whole, and no offset overflows.
        ends = np.searchsorted(rows, self._starts)
        pieces = [
            _taken(self._read(index), rows[ends[index] : ends[index + 1]] - self._starts[index])
            for index in np.flatnonzero(np.diff(ends)).tolist()
        ]
        values = self._joined(pieces)
        return values if fill is None else _strings.plain(values).fill_null(fill)


def column_of(values: pa.Array | pa.ChunkedArray) -> _native.Column:
    try:
        return readable(values)
    except UnreadableError as reason:
        chunks = getattr(values, "chunks", [values])
        carried = CarriedChunks(values.type, [len(chunk) for chunk in chunks], chunks.__getitem__)
        return _native.Column.carrying(str(reason), carried, len(values))


def _from_numpy(values: Array, is_null: Array | None = None) -> pa.Array:
    if values.ndim == 1:
        return pa.array(values, mask=is_null)
    flat = _from_numpy(values.reshape(len(values) * values.shape[1], *values.shape[2:]))
    return pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def to_arrow(column: _native.Column) -> pa.Array | pa.ChunkedArray:
    """Converts a result's column to Arrow, without copying its numbers."""
    values, is_null = np.asarray(column), nulls_of(column)
    if column.original is not None:
        taken = column.original.take(values, column.fill)
        if not isinstance(taken, np.ndarray):
            return taken
        # An object that stands for a missing value, such as NaN among strings, becomes a null.
        is_object = taken.dtype.kind == "O" and taken.ndim == 1
        return pa.array(taken, from_pandas=True) if is_object else _from_numpy(taken)
    if column.value_type is None:
        return _from_numpy(values, is_null)
    valid = None if is_null is None else pa.array(~is_null).buffers()[1]
    return pa.Array.from_buffers(
        _arrow_type(ValueType(*column.value_type)), len(values), [valid, pa.py_buffer(values)]
    )


def to_numpy(values: pa.ChunkedArray) -> Array:
    """Converts a carried column. Nulls among integers are masked, or they would become floats."""
    if pa.types.is_dictionary(values.type) or values.type != _strings.without_views(values.type):
        values = _strings.plain(values)
    if values.null_count and pa.types.is_integer(values.type):
        filled = values.fill_null(pa.scalar(0).cast(values.type))
        return np.ma.masked_array(np.asarray(filled), np.asarray(values.is_null()))
    return np.asarray(values)
