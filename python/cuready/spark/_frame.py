"""A DataFrame with the steps of a `Dataset`."""

from __future__ import annotations

import dataclasses
import pickle
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from .._columns import Array
from .._dataset import Dataset
from .._expr import Aggregate
from .._kernel import Kernel
from .._report import Finding, FindingWarning, UsageError
from .._runtime import Backend, Runtime, positive, warn
from .._steps import Number, Step, Steps
from ._cache import Cache, Snapshot
from ._executor import Work, reraising
from ._schema import arrow_schema, spark_schema

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_CACHES_LOCK = threading.Lock()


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
        # As for Spark's own expressions, the setting counts when they are written.
        is_ansi = str(frame.sparkSession.conf.get("spark.sql.ansi.enabled")).lower() == "true"
        schema = arrow_schema(frame.schema)
        self._work = Work((), backend, memory_budget, batch_bytes, is_ansi, schema)
        # An empty dataset checks each step on Spark's driver, and gives the columns after it.
        self._model = self._work.source(None, Runtime("cpu"))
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

    def _uncached_job(self, sent: list[str]) -> tuple[DataFrame, Work]:
        """These columns of the DataFrame, and what the tasks do with them."""
        from pyspark.sql import functions

        # Columns go by their position, since Spark would parse `a.b`, and take `x` for `X`.
        aliases = {name: f"c{index}" for index, name in enumerate(self._frame.columns)}
        chosen = [functions.col(aliases[name]) for name in sent] or [functions.lit(True).alias("c")]
        frame = self._frame.toDF(*aliases.values()).select(chosen)
        return frame, dataclasses.replace(self._work, steps=self._lineage()[1], sent=tuple(sent))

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
                frame, work = self._uncached_job(self._model._source_columns())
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
        self, finish: Callable[[Dataset], Any], reads: list[str], is_whole: bool
    ) -> list[Any]:
        """What `finish` makes of each part of the rows, in order. Spark sends only `reads`."""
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
        reads = self._model._source_columns(wanted)
        parts = self._partials(partial(Dataset._totals, wanted=wanted), reads, False)
        return self._model._merged(wanted, parts)

    def _partial_rows(self, kernel: Kernel) -> list[tuple[Any, ...]]:
        model, inputs = self._model, set(kernel._inputs)
        reads = model.select(*inputs)._source_columns() if inputs else model._source_columns([])
        parts = self._partials(partial(Dataset._partial_rows, kernel=kernel), reads, True)
        return [row for rows in parts for row in rows]

    def to_spark(self) -> DataFrame:
        """The rows as a DataFrame. `finding_of` reads the exception if an action on that fails."""
        schema = spark_schema(self._frame.schema, self._lineage()[1], self._model.to_arrow().schema)
        if cached := self._cached_job():
            cache, steps = cached
            # A DataFrame cannot build the cache again if a lost partition has changed. This can.
            with reraising():
                _warn_of(cache.partials((), Dataset.count))
            return cache.rows(steps, schema)
        frame, work = self._uncached_job(self._model._source_columns())
        return frame.mapInArrow(partial(work.rows), schema)

    def collect(self) -> dict[str, Array]:
        """Computes every column, and brings it to the driver as a NumPy array."""
        with reraising():
            table = self.to_spark().toArrow()
        return Dataset(table, runtime=Runtime("cpu")).collect()
