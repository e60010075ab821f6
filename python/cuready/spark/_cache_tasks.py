"""What Spark's tasks do for a cached dataset. `_cache.py` has the whole picture."""

from __future__ import annotations

import glob
import io
import itertools
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .._dataset import Dataset
from .._report import Finding, UsageError
from .._steps import Step
from ._executor import (
    Work,
    assigned_gpus,
    encode_failure,
    executor_process,
    noting_findings,
)
from ._keeper_client import Level, Request, ask
from ._schema import batches_for_spark


class Label(NamedTuple):
    """Stands for a partition that has rows."""

    partition: int
    checksum: int
    file: str
    """The name under which the rows were left for the keeper, which needs them only once."""


class Answer(NamedTuple):
    """A task's result for a partition."""

    label: Label
    results: list[Any]
    """It is empty if the task ran on an executor that does not hold the partition."""
    findings: list[Finding]


def pieces_of(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Cuts a partition, whose last column has each row's hash, into the pieces of an Arrow stream.

    Each row of the result is a pickle of a checksum and a piece.
    """
    is_first = True
    for batch in batches:
        if batch.num_rows:
            rows = batch.select(range(batch.num_columns - 1))
            piece = rows.serialize().to_pybytes()
            if is_first:
                piece, is_first = rows.schema.serialize().to_pybytes() + piece, False
            # A sum does not depend on the rows' order, which a shuffle does not keep.
            checksum = int(np.asarray(batch.columns[-1]).sum())
            yield pa.record_batch([[pickle.dumps((checksum, piece))]], ["piece"])


def _block_folders() -> list[str]:
    """Where this executor keeps its blocks. No other executor or application shares them."""
    return os.environ["SPARK_LOCAL_DIRS"].split(",")


def _private_folder() -> Path:
    folder = Path(_block_folders()[0], "cuready")
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def _block_file(rdd: int | None, partition: int) -> str | None:
    """The file of this partition of a persisted RDD, if Spark has it on this executor."""
    for folder in [] if rdd is None else _block_folders():
        for file in glob.iglob(f"{glob.escape(folder)}/*/rdd_{rdd}_{partition}"):
            return file
    return None


def save(partition: int, pieces: Iterable[tuple[int, bytes]]) -> Iterator[Label]:
    """Writes a partition to a file for this executor's keeper."""
    pieces = iter(pieces)
    if (first := next(pieces, None)) is None:
        return
    descriptor, path = tempfile.mkstemp(".arrows", dir=_private_folder())
    total = 0
    try:
        with open(descriptor, "wb") as file:
            for checksum, piece in itertools.chain([first], pieces):
                file.write(piece)
                total += checksum
    except BaseException:
        os.unlink(path)
        raise
    yield Label(partition, total % 2**64, os.path.basename(path))


def _with_spark_files(root: str, request: bytes) -> Any:
    """Unpickles a request in the keeper, after making `SparkFiles.get` work there."""
    from pyspark import SparkFiles

    SparkFiles._root_directory, SparkFiles._is_running_on_worker = root, True
    return pickle.loads(request)


def _pickled(request: Request) -> bytes:
    """Pickles a request, with the user's functions, for a process that is not Spark's worker."""
    from pyspark import Accumulator, Broadcast, SparkFiles, cloudpickle

    base: type[pickle.Pickler] = cloudpickle.Pickler

    class KeeperPickler(base):  # type: ignore[misc, valid-type]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, Broadcast):
                return SimpleNamespace, (), {"value": value.value}
            if isinstance(value, Accumulator):
                message = "a kernel's functions cannot use an accumulator on a cached dataset"
                raise encode_failure(UsageError(message))
            return super().reducer_override(value)

    class WithSparkFiles:
        def __reduce__(self) -> tuple[Any, ...]:
            return _with_spark_files, (SparkFiles.getRootDirectory(), content.getvalue())

    content = io.BytesIO()
    KeeperPickler(content).dump(request)
    return pickle.dumps(WithSparkFiles())


@dataclass(frozen=True)
class CachedJob:
    """What each task asks of its executor's keeper."""

    levels: tuple[tuple[tuple[Step, ...], int | None], ...]
    """Each cache's steps, with the id of its RDD of labels unless it has been released."""
    work: Work
    finish: Callable[[Dataset], Any]

    def _results(self, label: Label) -> list[Any]:
        folder = _private_folder()
        file = folder / label.file
        levels = tuple(
            Level(steps, _block_file(rdd, label.partition)) for steps, rdd in self.levels
        )
        request = Request(
            levels, self.work, self.finish, label.checksum, str(file), assigned_gpus()
        )
        try:
            return ask(folder, executor_process(), _pickled(request))
        finally:
            # The keeper has mapped the file, so its space is freed when the partition is.
            file.unlink(missing_ok=True)

    def answers(self, labels: Iterable[Label]) -> Iterator[Answer]:
        """The partition function that gives what `finish` made."""
        for label in labels:
            with noting_findings() as findings:
                results = self._results(label)
            yield Answer(label, results, findings)

    def rows(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The function for `mapInArrow` over pickled labels, where `finish` makes a table."""
        for batch in batches:
            for label in map(pickle.loads, batch.column(0).to_pylist()):
                (table,) = self._results(label)
                yield from batches_for_spark(table)


def checked_labels(
    checksums: Mapping[int, int], partition: int, pieces: Iterable[tuple[int, bytes]]
) -> Iterator[tuple[bytes]]:
    """Saves a partition and gives its label as a row, unless it is not the one that was cached."""
    label = next(save(partition, pieces), None)
    if (label and label.checksum) != checksums.get(partition):
        if label:
            (_private_folder() / label.file).unlink()
        message = (
            f"partition {partition} of a cached dataset was computed again, and now has other "
            "rows; call to_spark() again"
        )
        raise encode_failure(UsageError(message))
    if label:
        yield (pickle.dumps(label),)
