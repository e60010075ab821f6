"""Partitioned columns on this machine."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native
from ._columns import Array, array_of, column_of, is_arrow
from ._expr import Aggregate
from ._kernel import Kernel
from ._runtime import Runtime, positive
from ._steps import Number, Step, Steps, applied
from ._values import result_of

if TYPE_CHECKING:
    import pyarrow as pa

Path: TypeAlias = "str | os.PathLike[str]"
Totals: TypeAlias = list[tuple[int, int, int, float]]
"""The state of some aggregates after one part of a table."""


def _unwrapped(wanted: list[Aggregate]) -> list[tuple[str, _native.Expr]]:
    return [(aggregate.fold, aggregate.of._native) for aggregate in wanted]


def _named_columns(data: Any) -> list[tuple[str, Any]]:
    if is_arrow(data, "Table", "RecordBatch"):
        return list(zip(data.schema.names, data.columns, strict=True))
    if hasattr(data, "items"):
        return list(data.items())
    if hasattr(data, "__arrow_c_stream__"):
        import pyarrow as pa

        return _named_columns(pa.table(data))
    raise TypeError(f'expected columns by name, such as {{"x": x}}, not {type(data).__name__}')


class Dataset(Steps):
    """Columns in partitions, from NumPy's or Arrow's arrays by name, or an Arrow table.

    The arrays are not copied, so they must not change during a job. A 2-D array is a column with
    an array in each row. The default is partitions of about 64 MiB.
    """

    def __init__(
        self,
        columns: Mapping[str, Any] | pa.Table | pa.RecordBatch,
        partitions: int | None = None,
        *,
        runtime: Runtime | None = None,
    ) -> None:
        self._native = _native.Dataset(
            [(name, column_of(name, values)) for name, values in _named_columns(columns)],
            positive("partitions", partitions),
            (runtime or Runtime.shared())._native,
        )

    @classmethod
    def _of(cls, native: _native.Dataset) -> Dataset:
        dataset = cls.__new__(cls)
        dataset._native = native
        return dataset

    @classmethod
    def _of_schema(
        cls, schema: pa.Schema, table: pa.Table | None = None, runtime: Runtime | None = None
    ) -> Dataset:
        """One partition with the schema's columns. With no table it is empty and on the CPU.

        The table may lack the columns that `_source_columns` does not list for the job.
        """
        rows, given = (0, {}) if table is None else (len(table), dict(_named_columns(table)))
        empty = _named_columns(schema.empty_table())
        columns = [
            (
                name,
                column_of(name, given[name])
                if name in given
                else column_of(name, values).without_values(rows),
            )
            for name, values in empty
        ]
        return cls._of(_native.Dataset(columns, 1, (runtime or Runtime("cpu"))._native))

    @classmethod
    def from_parquet(
        cls, path: Path | Iterable[Path], *, runtime: Runtime | None = None
    ) -> Dataset:
        """Opens a file, a folder or a list of those, with a partition for each row group.

        Folders named `key=value` within a folder become columns. A job reads only the columns that
        it needs, a group at a time. It needs pyarrow.
        """
        from ._parquet import Parquet

        files = Parquet([path] if isinstance(path, str | bytes | os.PathLike) else list(path))
        native = (runtime or Runtime.shared())._native
        return cls._of(_native.Dataset.lazy(files.examples(), files.lengths, files.read, native))

    @property
    def fields(self) -> dict[str, str]:
        """Each type: `float32`, `int32[8]`, `date`, or `carried` if it stays on the host."""
        return dict(self._native.fields())

    @property
    def partitions(self) -> int:
        """The number of partitions."""
        return self._native.partitions()

    def __repr__(self) -> str:
        return f"<Dataset of {self.fields} in {self.partitions} partitions>"

    def _then(self, step: Step) -> Dataset:
        return self._of(applied(self._native, step))

    def _aggregate(self, wanted: list[Aggregate]) -> list[Number]:
        return [result_of(result) for result in self._native.reduce(_unwrapped(wanted))]

    def _checking_overflow(self) -> Dataset:
        """The same rows, but integers that overflow in later steps or reductions are an error."""
        return self._of(self._native.checking_overflow())

    def _totals(self, wanted: list[Aggregate]) -> Totals:
        """Aggregates these rows as one part of a larger table, for `_merged`."""
        return self._native.totals(_unwrapped(wanted))

    def _merged(self, wanted: list[Aggregate], parts: list[Totals]) -> list[Number]:
        """The aggregates of these rows, if any, followed by parts that had the same steps."""
        results = self._native.merge_totals(_unwrapped(wanted), parts)
        return [result_of(result) for result in results]

    def _source_columns(self, wanted: list[Aggregate] | None = None) -> list[str]:
        """The input columns that these aggregates need, or else that `collect` does."""
        return self._native.source_columns(None if wanted is None else _unwrapped(wanted))

    def _partial_rows(self, kernel: Kernel) -> list[tuple[Any, ...]]:
        built = kernel._built(self._native, rows=1)
        columns = self._of(self._native.map_kernel(built)).collect().values()
        return list(
            zip(
                *(column.tolist() if column.ndim == 1 else column for column in columns),
                strict=True,
            )
        )

    def cache(self) -> Dataset:
        """Keeps each partition on its device once it is computed, and returns this dataset.

        A partition that is evicted to free memory is computed again when it is next needed.
        """
        self._native.cache()
        return self

    def load(self) -> Dataset:
        """Caches the dataset, and computes it now."""
        self._native.load()
        return self

    def uncache(self) -> Dataset:
        """Frees the partitions that `cache` has kept, and stops caching."""
        self._native.uncache()
        return self

    def collect(self) -> dict[str, Array]:
        """Computes every column, as a NumPy array. An untouched input is a read-only view."""
        return {name: array_of(column) for name, column in self._native.collect()}

    def to_arrow(self) -> pa.Table:
        """Computes every column, as an Arrow table."""
        import pyarrow as pa

        from ._arrow import to_arrow

        return pa.table({name: to_arrow(column) for name, column in self._native.collect()})
