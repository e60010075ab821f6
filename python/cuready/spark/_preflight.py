"""Runs `cuready.check` on every executor, and compares them."""

from __future__ import annotations

import fcntl
import os
import pickle
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from .._api import check
from .._kernel import Module
from .._report import Error, Finding, Fix, Report, _escaped
from .._subprocess import Target
from ._executor import executor_process

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# A task holds its slot this long, so that its neighbours go to other executors.
_HOLD_SLOT_SECONDS = 0.5
_ROUNDS = 4
_LOCK_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Executor:
    """What `check` found on one executor."""

    name: str
    """Its host and the id of its process."""
    findings: list[Finding]
    """The root cause is first."""
    traits: dict[str, str]
    """What is compared: its GPUs, its driver, its cuready and the verdicts on the targets."""
    report: Report | None
    """None if the check could not be done."""


@dataclass(frozen=True)
class Preflight:
    """The state of a cluster. It is true if no executor has an error."""

    executors: list[Executor]
    differences: list[str]
    """Each trait in which the executors differ, with the executors that have each value."""
    unreached: int
    """How many executors took none of the tasks."""

    @property
    def findings(self) -> list[Finding]:
        """Each finding once, errors first, with its executors named in its evidence."""
        found: dict[tuple[str, str], tuple[Finding, list[str]]] = {}
        for executor in self.executors:
            for finding in executor.findings:
                found.setdefault((finding.cause, finding.summary), (finding, []))[1].append(
                    executor.name
                )
        named = [
            replace(finding, evidence=[f"on {_listed(names)}", *finding.evidence])
            for finding, names in found.values()
        ]
        return sorted(
            named, key=lambda finding: ["error", "warning", "note"].index(finding.severity)
        )

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        failed = sum(
            any(finding.severity == "error" for finding in one.findings) for one in self.executors
        )
        total = f"{len(self.executors) - failed} of {len(self.executors)} executors are ready"
        if self.unreached:
            total += f", and {self.unreached} more could not be reached"
        unlike = [_escaped(f"executors differ in {difference}") for difference in self.differences]
        return "\n\n".join([*map(str, self.findings), *unlike, total])


def _listed(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")


def _check(name: str, targets: list[str], timeout: float | None) -> Executor:
    traits = {"cuready": version("cuready")}
    try:
        report = check(*targets, timeout=timeout)
    except Error as error:
        fix = Fix(
            "Name only targets that exist on every executor, by their path on the executors", None
        )
        summary = "the check could not run on this executor"
        finding = Finding("unknown", "error", "proven", "environment", summary, [str(error)], [fix])
        return Executor(name, [finding], traits, None)
    host = report.json["host"]
    gpus = sorted(f"{gpu['name']} ({gpu['target']})" for gpu in host["gpus"])
    traits["GPUs"] = (
        ", ".join(f"{gpus.count(gpu)} x {gpu}" for gpu in dict.fromkeys(gpus)) or "none"
    )
    traits["driver"] = host["driver"] or host["cuda"] or "none"
    traits["verdicts"] = ", ".join(sorted(set(report.verdicts.values()))) or "none"
    return Executor(name, report.findings, traits, report)


@contextmanager
def _host_lock() -> Iterator[None]:
    """Lets one check at a time run on a host. Two would compete for an exclusive-mode GPU."""
    folder, deadline = (
        os.open(tempfile.gettempdir(), os.O_RDONLY),
        time.monotonic() + _LOCK_TIMEOUT_SECONDS,
    )
    try:
        while time.monotonic() < deadline:
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(0.05)
        yield
    finally:
        os.close(folder)


def _path_of(target: str | Module, folder: Path) -> list[str]:
    """The path to check for a target. A `Module` is written to a file.

    CUDA C has no path, because it is compiled for each GPU and so there is nothing to judge.
    """
    if isinstance(target, str):
        return [target]
    name, content, options = target._native.recipe()
    if options is not None:
        return []
    path = Path(tempfile.mkdtemp(dir=folder), Path(name).name.lstrip(".") or "module")
    path.write_bytes(content)
    return [str(path)]


def _task(
    token: str, targets: list[str | Module], timeout: float | None, _: object
) -> Iterator[Executor]:
    from pyspark import SparkFiles

    # Spark removes this folder with the executor.
    name, folder = f"{os.uname().nodename}:{executor_process()}", SparkFiles.getRootDirectory()
    answer = Path(folder, f"cuready-{token}-{name}")
    with _host_lock():
        if not answer.exists():
            paths = [path for target in targets for path in _path_of(target, Path(folder))]
            answer.write_bytes(pickle.dumps(_check(name, paths, timeout)))
        executor = pickle.loads(answer.read_bytes())
    time.sleep(_HOLD_SLOT_SECONDS)
    yield executor


def _differences(executors: list[Executor]) -> list[str]:
    holders: dict[str, dict[str, list[str]]] = {}
    for executor in executors:
        for trait, value in executor.traits.items():
            holders.setdefault(trait, {}).setdefault(value, []).append(executor.name)
    return [
        f"{trait}: " + "; ".join(f"{value} on {_listed(names)}" for value, names in values.items())
        for trait, values in holders.items()
        if len(values) > 1
    ]


def preflight(
    spark: SparkSession,
    targets: Target | Module | Iterable[Target | Module] = (),
    *,
    timeout: float | None = None,
) -> Preflight:
    """Runs a kernel on every executor's GPUs, and judges the targets against those.

    A target is a `Module`, or a path or a package as the executors see it. Only executors that
    are up are checked, so under dynamic allocation others may join later.
    """
    given = [targets] if isinstance(targets, str | os.PathLike | Module) else targets
    sent = [target if isinstance(target, Module) else os.fspath(target) for target in given]
    task = partial(_task, uuid.uuid4().hex, sent, timeout)
    context, seen, expected = spark.sparkContext, {}, 0
    for round in range(1, _ROUNDS + 1):
        count = max(context.defaultParallelism, expected) * round
        answers = context.parallelize(range(count), count).mapPartitions(task).collect()
        seen.update({executor.name: executor for executor in answers})
        # The driver is listed too, and in local mode it is the one executor.
        expected = max(1, len(context._jsc.sc().statusTracker().getExecutorInfos()) - 1)
        if len(seen) >= expected:
            break
    executors = [seen[name] for name in sorted(seen)]
    return Preflight(executors, _differences(executors), max(0, expected - len(seen)))
