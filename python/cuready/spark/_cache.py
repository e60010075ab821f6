"""A cached dataset, as Spark's driver sees it.

    DataFrame -> pieces -> labels -> a job's tasks, which ask their executor's keeper

Both RDDs in the middle are persisted on the executors' disks. The *pieces* are the DataFrame's rows
as Arrow streams. Computing a partition's *label*, which is a few bytes, leaves its rows for the
executor's keeper (`_keeper.py`). So Spark's own bookkeeping does the rest:

- It sends a task to the executor that has the label, which is the one that holds the partition.
  A task that runs elsewhere says so, and is run again on the pieces.
- It computes a lost executor's pieces and labels again, on another executor.
- It deletes a label's file when the RDD is unpersisted or collected, or the application ends. The
  keeper holds a partition only while that file, its *lease*, exists.
"""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._dataset import Dataset
from .._kernel import Kernel
from .._report import Finding
from .._runtime import warn
from .._steps import Step
from ._cache_tasks import Answer, CachedJob, Label, checked_labels, pieces_of, save
from ._executor import Work

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import DataFrame
    from pyspark.sql.types import DataType, StructType

_CHANGED = (
    "a cached partition was lost, and Spark computed it again with other rows: the DataFrame or "
    "its partitioning is not deterministic, or its source has changed. The whole cache is built "
    "again, so results may differ from earlier ones. Checkpoint the DataFrame to prevent this."
)


def _is_hashable(kind: DataType) -> bool:
    """Whether Spark's `xxhash64` is sure to take this type. It refuses maps, for example."""
    from pyspark.sql import types

    if isinstance(kind, types.ArrayType):
        return _is_hashable(kind.elementType)
    if isinstance(kind, types.StructType):
        return all(_is_hashable(field.dataType) for field in kind)
    return isinstance(
        kind,
        types.NumericType
        | types.BooleanType
        | types.StringType
        | types.BinaryType
        | types.DateType
        | types.TimestampType
        | types.TimestampNTZType,
    )


def _unpickled(frame: DataFrame) -> RDD[Any]:
    """The objects in a DataFrame's one column of pickles.

    `frame.rdd` would have the JVM pickle each once more, and it is slow to do that with bytes.
    """
    from pyspark import RDD, CPickleSerializer

    context = frame.sparkSession.sparkContext
    jvm: Any = context._jvm
    pickles = getattr(frame._jdf, "as")(jvm.org.apache.spark.sql.Encoders.BINARY())
    return RDD(pickles.javaRDD(), context, CPickleSerializer())


def _with_own_arrays(step: Step) -> Step:
    """Copies a kernel's arrays, so that a partition that is rebuilt later gets the same values."""
    if not isinstance(step, Kernel):
        return step
    args = tuple(arg.copy() if isinstance(arg, np.ndarray) else arg for arg in step._args)
    return dataclasses.replace(step, _args=args)


def _persisted(rdd: RDD[Any]) -> RDD[Any]:
    from pyspark import StorageLevel

    return rdd.persist(StorageLevel.DISK_ONLY)


def _unpersist(rdd: RDD[Any]) -> None:
    # A context that has stopped has no JVM side, and its executors have freed everything.
    if rdd.context._jsc is not None:
        rdd.unpersist()


class Snapshot:
    """One computation of a DataFrame, which a cache shares with the caches that follow it."""

    def __init__(self, frame: DataFrame, work: Work) -> None:
        self.frame = frame
        self.work = work
        self.lock = threading.RLock()
        self.checksums: dict[int, int] | None = None
        """Those of the partitions that have rows, once a job has seen them."""
        self._pieces: RDD[Any] | None = None
        self._labels: dict[Cache, RDD[Label]] = {}

    def pieces(self) -> RDD[Any]:
        """The rows. They are one RDD for good, since planning again could partition them anew."""
        from pyspark.sql import functions

        if self._pieces is None:
            hashed = [field.name for field in self.frame.schema if _is_hashable(field.dataType)]
            hashes = functions.xxhash64(functions.lit(0), *hashed).alias("hash")
            pieces = self.frame.select("*", hashes).mapInArrow(pieces_of, "piece binary")
            self._pieces = _persisted(_unpickled(pieces))
        return self._pieces

    def labels(self, cache: Cache) -> RDD[Label]:
        """A cache's labels. Each cache has its own, so that it can be released alone."""
        if cache not in self._labels:
            self._labels[cache] = _persisted(self.pieces().mapPartitionsWithIndex(save))
        return self._labels[cache]

    def release(self, cache: Cache) -> None:
        """Frees one cache, and the rows if it was the last."""
        if labels := self._labels.pop(cache, None):
            _unpersist(labels)
        if not self._labels:
            self.clear()

    def clear(self) -> None:
        """Frees everything. The next job computes the DataFrame again."""
        rdds = [*self._labels.values(), self._pieces]
        self._labels, self._pieces, self.checksums = {}, None, None
        for rdd in filter(None, rdds):
            _unpersist(rdd)


class Cache:
    """The partitions of one dataset, on the executors' GPUs."""

    def __init__(self, snapshot: Snapshot, steps: tuple[Step, ...], before: Cache | None) -> None:
        """`steps` lead here from the cache before this one or, if there is none, from the rows."""
        self.snapshot = snapshot
        self._levels: list[tuple[Cache, tuple[Step, ...]]] = [
            *(before._levels if before else []),
            (self, tuple(map(_with_own_arrays, steps))),
        ]
        self._is_released = False

    def release(self) -> None:
        """Has the executors free the partitions."""
        with self.snapshot.lock:
            self._is_released = True
            self.snapshot.release(self)

    def _job(self, steps: tuple[Step, ...], finish: Callable[[Dataset], Any]) -> CachedJob:
        levels = tuple(
            (own_steps, None if cache._is_released else self.snapshot.labels(cache).id())
            for cache, own_steps in self._levels
        )
        return CachedJob(levels, dataclasses.replace(self.snapshot.work, steps=steps), finish)

    def _answers(self, steps: tuple[Step, ...], finish: Callable[[Dataset], Any]) -> list[Answer]:
        with self.snapshot.lock:
            job, pieces = self._job(steps, finish), self.snapshot.pieces()
            unkept = pieces.mapPartitionsWithIndex(save)
            # Another thread may just have released this cache.
            labels = unkept if self._is_released else self.snapshot.labels(self)
        answers = labels.mapPartitions(job.answers).collect()
        if missed := [answer.label.partition for answer in answers if not answer.results]:
            answers = [answer for answer in answers if answer.results]
            answers += pieces.context.runJob(unkept, job.answers, missed)
        return sorted(answers, key=lambda answer: answer.label.partition)

    def partials(
        self, steps: tuple[Step, ...], finish: Callable[[Dataset], Any]
    ) -> list[tuple[list[Any], list[Finding]]]:
        """For each partition in order, what `finish` makes of it after the steps, and warnings."""
        answers = self._answers(steps, finish)
        checksums = {answer.label.partition: answer.label.checksum for answer in answers}
        with self.snapshot.lock:
            if self.snapshot.checksums in (None, checksums):
                self.snapshot.checksums = checksums
                return [(answer.results, answer.findings) for answer in answers]
            # Together with the older partitions, the new one could repeat rows or lack some.
            self.snapshot.clear()
        warn(RuntimeWarning(_CHANGED))
        return self.partials(steps, finish)

    def rows(self, steps: tuple[Step, ...], schema: StructType) -> DataFrame:
        """The rows after the steps, once `partials` has loaded the cache.

        A DataFrame's task cannot be run a second time where the partition is, so each reads the
        pieces. The keeper ignores those if it holds the partition.
        """
        with self.snapshot.lock:
            job, pieces = self._job(steps, Dataset.to_arrow), self.snapshot.pieces()
            checksums = self.snapshot.checksums or {}
        labels = pieces.mapPartitionsWithIndex(partial(checked_labels, checksums))
        frame = self.snapshot.frame.sparkSession.createDataFrame(labels, "label binary")
        return frame.mapInArrow(partial(job.rows), schema)
