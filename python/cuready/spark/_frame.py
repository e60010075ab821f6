"""A DataFrame with the steps of a `Dataset`."""

from __future__ import annotations

import dataclasses
import pickle
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _native
from .._columns import Array
from .._dataset import Dataset
from .._expr import Aggregate
from .._kernel import Kernel
from .._report import Finding, FindingWarning, UsageError
from .._runtime import Backend, Runtime, positive, warn
from .._steps import Number, Step, Steps
from ._cache import Cache, Snapshot
from ._executor import Work, reraising
from ._pruning import columns_in, pruned

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import DataType

_CACHES_LOCK = threading.Lock()
_FOLDS: dict[str, np.ufunc] = {"product": np.multiply, "min": np.minimum, "max": np.maximum}


_SPARK_TYPES = {
    "bool": "boolean",
    "int8": "tinyint",
    "int16": "smallint",
    "int32": "int",
    "int64": "bigint",
    "float32": "float",
    "float64": "double",
}
_TYPES = {theirs: ours for ours, theirs in _SPARK_TYPES.items()}


def _empty_column(kind: DataType) -> _native.Column:
    """An empty column of a Spark type. One that no step can read carries the type along."""
    element = getattr(kind, "elementType", None)
    if dtype := _TYPES.get((element or kind).simpleString()):
        return _native.Column(dtype, None if element is None else 1, [])
    reason = f"holds {kind.simpleString()}, which no step can read"
    return _native.Column.carrying(reason, lambda: kind, 0)


def _spark_type(column: _native.Column) -> DataType:
    from pyspark.sql.types import DataType

    if column.original:
        carried: DataType = column.original()
        return carried
    values = np.asarray(column)
    # Spark has no unsigned type.
    name = _SPARK_TYPES.get(values.dtype.name, "smallint")
    return DataType.fromDDL(name if values.ndim == 1 else f"array<{name}>")


def _aggregate_any(wanted: list[Aggregate], dataset: Dataset) -> list[Number] | None:
    """Aggregates one part. An empty part has no minimum or maximum, and then gives None."""
    try:
        return dataset._aggregate(wanted)
    except UsageError:
        if not any(aggregate.fold in ("min", "max") for aggregate in wanted) or dataset.count():
            raise
        return None


def _warn_of(answers: list[tuple[list[Any], list[Finding]]]) -> None:
    """Repeats each of the executors' warnings once, on Spark's driver."""
    distinct = {finding.summary: finding for _, findings in answers for finding in findings}
    for finding in distinct.values():
        warn(FindingWarning(finding))


class SparkDataset(Steps):
    """The rows of a DataFrame, with the same `map`, `filter`, `select` and reductions as `Dataset`.

    Each task uses the GPU that Spark assigned to it. Its Arrow batches are joined up to
    `batch_bytes`, or for a kernel into the whole partition. The other options are a `Runtime`'s.
    """

    def __init__(
        self,
        frame: DataFrame,
        *,
        backend: Backend | None = None,
        memory_budget: int | None = None,
        batch_bytes: int = Work.batch_bytes,
    ) -> None:
        # Refuses bad options here, and not in every task.
        Runtime(backend, memory_budget=memory_budget)
        positive("batch_bytes", batch_bytes)
        self._frame = frame
        self._work = Work((), backend, memory_budget, batch_bytes)
        # An empty dataset checks each step on Spark's driver, and gives the columns after it.
        columns = [(field.name, _empty_column(field.dataType)) for field in frame.schema]
        self._model = Dataset._of(_native.Dataset(columns, None, Runtime("cpu")._native))
        # The dataset before this one, and the step from there.
        self._origin: tuple[SparkDataset, Step] | None = None
        self._wants_cache = False
        self._cache: Cache | None = None

    def _then(self, step: Step) -> SparkDataset:
        after = SparkDataset.__new__(SparkDataset)
        after._frame, after._work, after._model = self._frame, self._work, self._model._then(step)
        after._origin, after._wants_cache, after._cache = (self, step), False, None
        return after

    def _lineage(self) -> tuple[list[SparkDataset], tuple[Step, ...]]:
        """The datasets from the DataFrame to this one, and the steps between them."""
        datasets: list[SparkDataset] = [self]
        steps: list[Step] = []
        while origin := datasets[-1]._origin:
            datasets.append(origin[0])
            steps.append(origin[1])
        return datasets[::-1], tuple(reversed(steps))

    def _uncached_job(self, wanted: Sequence[str]) -> tuple[DataFrame, Work]:
        """What Spark must send to give these columns, and what the tasks do with it."""
        frame, names, steps = pruned(self._frame, self._lineage()[1], wanted)
        return frame, dataclasses.replace(self._work, steps=steps, names=names)

    def _cached_job(self) -> tuple[Cache, tuple[Step, ...]] | None:
        """The last cache on the way to this dataset, if there is one, and the steps after it."""
        datasets, steps = self._lineage()
        last: Cache | None = None
        done = 0
        for count, dataset in enumerate(datasets):
            if dataset._wants_cache:
                last, done = dataset._own_cache(last, steps[done:count]), count
        return (last, steps[done:]) if last else None

    def _own_cache(self, before: Cache | None, steps_since: tuple[Step, ...]) -> Cache:
        """This dataset's cache. It is made for the first job, when those before it are known."""
        with _CACHES_LOCK:
            if self._cache is None and before:
                self._cache = Cache(before.snapshot, steps_since, before)
            elif self._cache is None:
                frame, work = self._uncached_job(list(self._model.fields))
                self._cache = Cache(Snapshot(frame, work), work.steps, None)
            return self._cache

    def cache(self) -> SparkDataset:
        """Keeps each partition on its executor's GPU once it is computed, and returns this dataset.

        Spark keeps the DataFrame's rows on the executor's disk too, and rebuilds them if it loses
        the executor.
        """
        if type(self._frame).__module__.startswith("pyspark.sql.connect"):
            raise UsageError("cache() needs a SparkContext, which Spark Connect does not have")
        self._wants_cache = True
        return self

    def load(self) -> SparkDataset:
        """Caches the dataset, and computes it now."""
        self.cache().count()
        return self

    def uncache(self) -> SparkDataset:
        """Has the executors free the partitions that `cache` has kept, and stops caching."""
        with _CACHES_LOCK:
            cache, self._cache, self._wants_cache = self._cache, None, False
        if cache:
            cache.release()
        return self

    def _partials(
        self, finish: Callable[[Dataset], Any], reads: Sequence[str], is_whole: bool
    ) -> list[Any]:
        """What `finish` makes of each part of these columns, in the order of the partitions."""
        finish(self._model)
        with reraising():
            if cached := self._cached_job():
                cache, steps = cached
                answers = cache.partials(steps, finish)
            else:
                frame, work = self._uncached_job(reads)
                rows = frame.mapInArrow(partial(work.partials, finish, is_whole), "partial binary")
                answers = [pickle.loads(row[0]) for row in rows.collect()]
        _warn_of(answers)
        return [result for results, _ in answers for result in results]

    def _aggregate(self, wanted: list[Aggregate]) -> list[Number]:
        reads = sorted(columns_in(aggregate.of for aggregate in wanted))
        partials = self._partials(partial(_aggregate_any, wanted), reads, False)
        parts = [part for part in partials if part]
        if not parts:
            return self._model._aggregate(wanted)
        with np.errstate(all="ignore"):
            return [
                _FOLDS.get(aggregate.fold, np.add).reduce(values).item()
                for aggregate, values in zip(wanted, zip(*parts, strict=True), strict=True)
            ]

    def _partial_rows(self, kernel: Kernel) -> list[tuple[Any, ...]]:
        reads = sorted(set(kernel._inputs))
        parts = self._partials(partial(Dataset._partial_rows, kernel=kernel), reads, True)
        return [row for rows in parts for row in rows]

    def to_spark(self) -> DataFrame:
        """The rows as a DataFrame. `finding_of` reads the exception if an action on that fails."""
        from pyspark.sql.types import StructField, StructType

        columns = self._model._native.collect()
        schema = StructType([StructField(name, _spark_type(column)) for name, column in columns])
        if cached := self._cached_job():
            cache, steps = cached
            # A DataFrame cannot build the cache again if a lost partition has changed. This can.
            with reraising():
                _warn_of(cache.partials((), Dataset.count))
            return cache.rows(steps, schema)
        frame, work = self._uncached_job(schema.names)
        return frame.mapInArrow(partial(work.rows), schema)

    def collect(self) -> dict[str, Array]:
        """Computes every column, and brings it to the driver as a NumPy array."""
        with reraising():
            table = self.to_spark().toArrow()
        return Dataset(table, runtime=Runtime("cpu")).collect()
