"""How a task reaches its executor's keeper: the process that holds the cached partitions.

Spark gives a task to any Python worker, and ends workers when it likes, so a worker cannot hold
them. Nothing here needs Spark.
"""

from __future__ import annotations

import fcntl
import os
import pickle
import socket
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from .._dataset import Dataset
from .._report import Finding, FindingWarning
from .._steps import Step
from ._executor import TaskError, Work

# A task can meet a keeper that is just ending, and then tries again.
_CONNECT_ATTEMPTS = 5


class Level(NamedTuple):
    """One `cache()` on the way from the DataFrame to a job's result."""

    steps: tuple[Step, ...]
    """The steps since the level before."""
    lease: str | None
    """A file. The keeper holds the partition while it exists, and without one holds nothing."""


@dataclass(frozen=True)
class Request:
    """A job on one partition."""

    levels: tuple[Level, ...]
    work: Work
    """The runtime's options, and the steps after the last level."""
    finish: Callable[[Dataset], Any]
    checksum: int
    """Identifies the partition's rows. What the keeper holds is used only if it has the same."""
    file: str
    """The rows as an Arrow stream. It need not exist if the keeper holds the partition."""
    gpus: tuple[str, ...] = ()
    """Where to put a partition that the keeper does not hold yet."""


class Reply(NamedTuple):
    """What the keeper made of a request."""

    results: list[Any]
    """What `finish` gave, or nothing if the keeper has neither the partition nor its file."""
    findings: list[Finding]
    failure: str | None


def _start(address: str, owner: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(address)
    # The socket listens before the keeper runs, so no task has to poll for its start.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        # It stays in the workers' process group, to which Spark sends SIGHUP when it stops.
        keeper = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}._keeper", str(listener.fileno()), str(owner)],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
        )
    threading.Thread(target=keeper.wait, daemon=True).start()


@contextmanager
def _locked(folder: Path) -> Iterator[str]:
    """Lets one task at a time look for the keeper, and gives the address of its socket."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        # The keeper runs the code that it is sent, so nobody else may reach the socket.
        status = os.fstat(descriptor)
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:
            raise TaskError(f"{folder} must belong to this user, and be closed to all others")
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        # A socket's address has at most 107 bytes, and Spark's folders can have longer paths.
        yield f"/proc/self/fd/{descriptor}/keeper"
    finally:
        os.close(descriptor)


def _connect(folder: Path, owner: int) -> Connection:
    for _ in range(_CONNECT_ATTEMPTS):
        with _locked(folder) as address, socket.socket(socket.AF_UNIX) as client:
            # Spark's workers can have a default timeout, which `Connection` cannot work with.
            client.setblocking(True)
            if client.connect_ex(address):
                _start(address, owner)
                if client.connect_ex(address):
                    continue
            connection = Connection(client.detach())
        try:
            # A keeper that has greeted a task does not end for being idle.
            connection.recv_bytes()
            return connection
        except (EOFError, ConnectionError):
            connection.close()
    raise TaskError("the process for cached partitions did not start; see the executor's log")


def ask(folder: Path, owner: int, request: bytes) -> list[Any]:
    """Sends a pickled `Request`, and gives the reply's `results`.

    If this private folder has no keeper, it starts one, which ends when the process `owner` does.
    """
    with _connect(folder, owner) as connection:
        try:
            # The user's functions may come from files that Spark has added to the path.
            connection.send(sys.path)
            connection.send_bytes(request)
            reply: Reply = pickle.loads(connection.recv_bytes())
        except (EOFError, ConnectionError):
            raise TaskError(
                "the process for cached partitions ended during this task; see the executor's log"
            ) from None
    for finding in reply.findings:
        warnings.warn(FindingWarning(finding), stacklevel=2)
    if reply.failure is not None:
        raise TaskError(reply.failure)
    return reply.results
