"""Arrow's several layouts for strings, not all of which pyarrow's functions take."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

# They are compared by name, because the older releases of pyarrow lack them.
_VIEWS = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}


def is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return is_text(kind.value_type)
    return str(kind) in ("string", "large_string", "string_view")


def without_views(kind: pa.DataType) -> pa.DataType:
    """The same type with plain strings in place of views, at any depth."""
    fields = [kind.field(index) for index in range(kind.num_fields)]
    fields = [field.with_type(without_views(field.type)) for field in fields]
    if pa.types.is_struct(kind):
        return pa.struct(fields)
    if pa.types.is_map(kind):
        return pa.map_(*fields[0].type, kind.keys_sorted)
    if pa.types.is_large_list(kind):
        return pa.large_list(fields[0])
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(fields[0], getattr(kind, "list_size", -1))
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, without_views(kind.value_type), kind.ordered)
    return _VIEWS.get(str(kind), kind)


def plain(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """The same values, not as views or as a dictionary."""
    values = values.cast(without_views(values.type))
    return values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values


def _equal_to_text(chunk: pa.Array, text: str) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_dictionary(chunk.type) and len(chunk.dictionary) <= len(chunk):
        return _equal_to_text(chunk.dictionary, text).take(chunk.indices)
    return pc.equal(plain(pa.chunked_array([chunk])), text).combine_chunks()


def equal(values: pa.ChunkedArray, other: pa.ChunkedArray | str) -> pa.ChunkedArray:
    if isinstance(other, str):
        return pa.chunked_array(
            [_equal_to_text(chunk, other) for chunk in values.chunks], pa.bool_()
        )
    return pc.equal(plain(values), plain(other))
