"""Partitioned columns on this machine."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._columns import Array, array_of, column_of, is_arrow, values_of
from ._expr import Aggregate
from ._kernel import Kernel
from ._runtime import Runtime, positive
from ._steps import Number, Step, Steps, applied

if TYPE_CHECKING:
    import pyarrow as pa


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
    def from_parquet(
        cls, path: str | os.PathLike[str], *, runtime: Runtime | None = None
    ) -> Dataset:
        """Opens a file, with a partition for each row group. It needs pyarrow.

        A job reads only the columns that it needs, a group at a time.
        """
        from ._arrow import Parquet

        file, runtime = Parquet(path), runtime or Runtime.shared()
        return cls._of(
            _native.Dataset.lazy(file.examples(), file.lengths, file.read, runtime._native)
        )

    @property
    def fields(self) -> dict[str, str]:
        """What each column holds: `float32`, `int32[8]`, or `carried` if no step can read it."""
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
        return self._native.reduce([(aggregate.fold, aggregate.of._native) for aggregate in wanted])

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

    def _values(self) -> dict[str, Any]:
        return {name: values_of(column) for name, column in self._native.collect()}

    def collect(self) -> dict[str, Array]:
        """Computes every column, as a NumPy array. An untouched input is a read-only view."""
        return {name: array_of(values) for name, values in self._values().items()}

    def to_arrow(self) -> pa.Table:
        """Computes every column, as an Arrow table."""
        import pyarrow as pa

        from ._arrow import from_numpy

        return pa.table({name: from_numpy(values) for name, values in self._values().items()})
