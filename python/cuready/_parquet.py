"""Parquet files as one table, read one column of one row group at a time. It needs pyarrow."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from . import _native, _strings
from ._arrow import CarriedChunks, UnreadableError, is_list, readable
from ._report import UsageError, _escaped
from ._stored import NULLS
from ._values import result_of

_WRITTEN_BY_SPARK = b"org.apache.spark.version"


@contextmanager
def _named_errors(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error).strip()
        raise UsageError(f"{path!r}: {_escaped(reason)}") from None


class _File:
    def __init__(self, path: str) -> None:
        self.path = path
        self._options: dict[str, Any] = {}
        with self._open() as file:
            metadata = self._options["metadata"] = file.metadata
        # Spark writes microseconds in a legacy type. As nanoseconds they would wrap after 2262.
        if _WRITTEN_BY_SPARK in (metadata.metadata or {}):
            self._options["coerce_int96_timestamp_unit"] = "us"
        with self._open() as file:
            self.fields: list[pa.Field] = list(file.schema_arrow)
            self.types = {field.name: field.type for field in self.fields}
            self.groups = [metadata.row_group(index) for index in range(file.num_row_groups)]
            self._leaves: dict[str, list[int]] = {}
            for index, (name, *_) in enumerate(file.reader.column_paths):
                self._leaves.setdefault(name, []).append(index)
        self._required = {field.name for field in self.fields if not field.nullable}
        if any(group.num_rows < 0 for group in self.groups):
            raise UsageError(f"{path!r}: it is damaged")

    @contextmanager
    def _open(self) -> Iterator[Any]:
        """Opens the file. Each read has a reader of its own, since several threads read at once."""
        with _named_errors(self.path):
            # Opening a pipe can wait for ever.
            if not stat.S_ISREG(os.stat(self.path).st_mode):
                raise OSError("it is not a regular file")
            with pq.ParquetFile(self.path, **self._options) as file:
                yield file

    def read(self, name: str, group: int) -> pa.ChunkedArray:
        with self._open() as file:
            values = file.read_row_group(group, [name], use_threads=False).column(name)
            if len(values) != self.groups[group].num_rows:
                raise OSError(f"column {name!r} is damaged")
            return values

    def null_counts(self, name: str) -> list[int | None]:
        """What the footer says of each chunk of a column. `None` means that it does not say."""
        if name in self._required and not is_list(self.types[name]):
            return []
        with _named_errors(self.path):
            own = self._leaves.get(name, [])
            return [
                self._null_count(group.column(leaf), leaf) for group in self.groups for leaf in own
            ]

    def _null_count(self, chunk: pq.ColumnChunkMetaData, leaf: int) -> int | None:
        # If these differ, pyarrow aborts the process when it is asked for the statistics.
        if chunk.physical_type != self._options["metadata"].schema.column(leaf).physical_type:
            raise OSError("it is damaged")
        counts = chunk.statistics
        return counts.null_count if counts and counts.has_null_count else None


def _common_types(files: list[_File]) -> dict[str, pa.DataType]:
    """The columns, which every file must have. Only their order and strings' layouts may differ."""
    first, *others = files
    types = dict(first.types)
    for file in files:
        if len(file.types) < len(file.fields):
            raise UsageError(f"{file.path!r}: two of its columns have the same name")
    for file in others:
        if odd := sorted(file.types.keys() ^ types.keys()):
            has, lacks = ("has a", "lacks") if odd[0] in file.types else ("has no", "has")
            raise UsageError(
                f"{file.path!r}: it {has} column {odd[0]!r}, which {first.path!r} {lacks}"
            )
        for name, kind in file.types.items():
            if kind == types[name]:
                continue
            if not (_strings.is_text(kind) and _strings.is_text(types[name])):
                raise UsageError(
                    f"{file.path!r}: column {name!r} holds {_escaped(str(kind))}, "
                    f"but in {first.path!r} it holds {_escaped(str(first.types[name]))}"
                )
            types[name] = pa.large_string()
    return types


class Parquet:
    """The files at or under some paths. Each row group is a partition."""

    def __init__(self, paths: list[Any]) -> None:
        paths = [os.path.abspath(os.fsdecode(path)) for path in paths]
        for path in paths:
            with _named_errors(path):
                os.stat(path)
        found, keys = _native.table_files(paths)
        self._files = [_File(os.fspath(path)) for path in found]
        self._types = _common_types(self._files)
        # A file may hold the column that its folder is named after, and then knows its type best.
        self._keys = {
            name: pa.array([result_of(value) for value in values])
            for name, values in keys
            if name not in self._types
        }
        self._groups = [
            (index, group)
            for index, file in enumerate(self._files)
            for group in range(len(file.groups))
        ]
        self.lengths: list[int] = [group.num_rows for file in self._files for group in file.groups]

    def _read(self, name: str, partition: int) -> pa.Array | pa.ChunkedArray:
        index, group = self._groups[partition]
        if name in self._keys:
            return pa.repeat(self._keys[name][index], self.lengths[partition])
        values, kind = self._files[index].read(name, group), self._types[name]
        return values if values.type == kind else _strings.plain(values).cast(kind)

    def _example(self, name: str, kind: pa.DataType) -> _native.Column:
        try:
            empty = pa.chunked_array([], kind)
            readable(empty)
            if name in self._keys:
                return readable(empty, self._keys[name].null_count > 0)
            counts = [count for file in self._files for count in file.null_counts(name)]
            if not is_list(kind):
                return readable(empty, any(count != 0 for count in counts))
            if any(counts):
                raise UnreadableError(NULLS)
            # The schema does not give the lists' length, so the first rows are read to find it.
            first = next((index for index, rows in enumerate(self.lengths) if rows), None)
            return readable(empty if first is None else self._read(name, first))
        except UnreadableError as reason:
            carried = CarriedChunks(kind, self.lengths, partial(self._read, name))
            return _native.Column.carrying(str(reason), carried, 0)

    def examples(self) -> list[tuple[str, _native.Column]]:
        """For each column, an example that has its type."""
        types = [(field.name, self._types[field.name]) for field in self._files[0].fields]
        types += [(name, values.type) for name, values in self._keys.items()]
        return [(name, self._example(name, kind)) for name, kind in types]

    def read(self, partition: int, name: str) -> _native.Column:
        try:
            return readable(self._read(name, partition))
        except UnreadableError as reason:
            path = self._files[self._groups[partition][0]].path
            raise UsageError(f"{path!r}: column {name!r} {reason}") from None
