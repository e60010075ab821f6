"""What a task does with its Arrow batches, and how its failure gets back to the driver."""

from __future__ import annotations

import json
import os
import pickle
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from .._dataset import Dataset
from .._kernel import Kernel
from .._report import Finding, FindingWarning, NotReadyError, UsageError, error_of
from .._runtime import Backend, Runtime
from .._steps import Step
from ._schema import batches_for_spark

# Spark passes on only the text of a task's exception, so the details are encoded in that text.
_MARK = "cuready-failure:"
_MARKED = re.compile(rf"{_MARK}(finding|usage):([0-9a-f]+)")


class TaskError(Exception):
    """A task's failure. Its text is the message, followed by an encoding for Spark's driver."""


def encode_failure(error: NotReadyError | UsageError) -> TaskError:
    """The exception with which a task fails, so that `reraising` can restore this one."""
    kind, text = "usage", str(error)
    if isinstance(error, NotReadyError):
        finding = error.report.json["findings"][0]
        evidence = [*finding["evidence"], f"in a Spark task on {os.uname().nodename}"]
        kind, text = "finding", json.dumps({**finding, "evidence": evidence})
    return TaskError(f"{error}\n{_MARK}{kind}:{text.encode().hex()}")


def _decode_failure(error: BaseException) -> NotReadyError | UsageError | None:
    if found := _MARKED.search(str(error)):
        text = bytes.fromhex(found[2]).decode()
        return error_of(text) if found[1] == "finding" else UsageError(text)
    return None


def finding_of(error: BaseException) -> Finding | None:
    """The executor's finding in an exception from one of Spark's own actions, if there is one."""
    original = error if isinstance(error, NotReadyError) else _decode_failure(error)
    return original.finding if isinstance(original, NotReadyError) else None


@contextmanager
def reraising() -> Iterator[None]:
    """On Spark's driver, raises a task's failure again as its original exception."""
    try:
        yield
    except Exception as error:
        if original := _decode_failure(error):
            raise original from None
        raise


def executor_process() -> int:
    """The JVM above this worker. Python is not told an executor's id."""
    process = os.getppid()
    while process > 1:
        name, rest = Path(f"/proc/{process}/stat").read_text().rsplit(")", 1)
        if "(python" not in name:
            break
        process = int(rest.split()[1])
    return process


def assigned_gpus() -> tuple[str, ...]:
    """The GPUs that Spark assigned to this task, as CUDA numbers them in this process."""
    spark = sys.modules.get("pyspark")
    task = spark and spark.TaskContext.get()
    resource = task and task.resources().get("gpu")
    addresses: list[str] = resource.addresses if resource else []
    # A discovery script may give the machine's own indexes, though the variable hides some GPUs.
    visible = [entry.strip() for entry in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    is_physical = bool(addresses) and all(address in visible for address in addresses)
    return tuple(str(visible.index(address)) if is_physical else address for address in addresses)


@cache
def _runtime(backend: Backend | None, assigned: tuple[str, ...], budget: int | None) -> Runtime:
    """A worker keeps its runtimes, and so its loaded modules, from one task to the next."""
    forced = backend or os.environ.get("CUREADY_BACKEND", "").lower()
    if assigned:
        # A GPU that was scheduled and does not work is a failure, so that Spark tries elsewhere.
        return Runtime(backend if forced else "cuda", gpus=assigned, memory_budget=budget)
    count = 0 if forced == "cpu" else Runtime(backend)._native.gpu_count()
    return Runtime(backend, gpus=[os.getpid() % count] if count else None, memory_budget=budget)


def after_steps(dataset: Dataset, steps: Iterable[Step]) -> Dataset:
    """The dataset with these steps added."""
    for step in steps:
        dataset = dataset._then(step)
    return dataset


@contextmanager
def noting_findings() -> Iterator[list[Finding]]:
    """Gives a list, which after the block has the findings of its warnings."""
    findings: list[Finding] = []
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always", FindingWarning)
        yield findings
    findings += [
        warning.message.finding for warning in seen if isinstance(warning.message, FindingWarning)
    ]


@dataclass(frozen=True)
class Work:
    """What each task does for a `SparkDataset`: its steps, and its runtime's options."""

    steps: tuple[Step, ...] = ()
    backend: Backend | None = None
    memory_budget: int | None = None
    batch_bytes: int = 256 << 20
    checks_overflow: bool = False
    schema: pa.Schema | None = None
    """All the DataFrame's columns. Without it, they are those that Spark sends."""
    sent: tuple[str, ...] = ()
    """The names in the schema of the columns that Spark sends, in order."""

    def source(self, table: pa.Table | None, runtime: Runtime) -> Dataset:
        """The rows from Spark as one partition, before any step. With no table it is empty."""
        schema = self.schema
        if table is not None and schema is None:
            schema = table.schema
        elif table is not None:
            # A job that reads no column is still sent one, so that its rows can be counted.
            table = table.rename_columns(self.sent) if self.sent else table.select([])
        dataset = Dataset._of_schema(schema, table, runtime)
        return dataset._checking_overflow() if self.checks_overflow else dataset

    def dataset(self, table: pa.Table, gpus: tuple[str, ...]) -> Dataset:
        """The rows from Spark, on this process's runtime for these GPUs."""
        return self.source(table, _runtime(self.backend, gpus, self.memory_budget))

    def _coalesced(self, batches: Iterable[pa.RecordBatch], is_whole: bool) -> Iterator[pa.Table]:
        """Joins Spark's batches, which are too small to be worth a launch. This copies nothing."""
        group, size = [], 0
        for batch in batches:
            group.append(batch)
            size += batch.nbytes
            if size >= self.batch_bytes and not is_whole:
                yield pa.Table.from_batches(group)
                group, size = [], 0
        if group:
            yield pa.Table.from_batches(group)

    def _results(
        self, batches: Iterable[pa.RecordBatch], finish: Callable[[Dataset], Any], is_whole: bool
    ) -> Iterator[Any]:
        # As on one machine, a kernel is given a whole partition.
        is_whole = is_whole or any(isinstance(step, Kernel) for step in self.steps)
        try:
            for table in self._coalesced(batches, is_whole):
                yield finish(after_steps(self.dataset(table, assigned_gpus()), self.steps))
        except (NotReadyError, UsageError) as error:
            raise encode_failure(error) from None

    def rows(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
        """The partition function that gives the rows."""
        for table in self._results(batches, Dataset.to_arrow, False):
            yield from batches_for_spark(table)

    def partials(
        self, finish: Callable[[Dataset], Any], is_whole: bool, batches: Iterable[pa.RecordBatch]
    ) -> Iterator[Any]:
        """The partition function that gives one pickle: what `finish` made, and the warnings."""
        with noting_findings() as findings:
            results = list(self._results(batches, finish, is_whole))
        yield pa.record_batch([pa.array([pickle.dumps((results, findings))])], ["partial"])
