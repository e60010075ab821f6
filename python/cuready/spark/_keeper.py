"""The keeper: a process beside an executor, which holds cached partitions and runs jobs on them.

It ends when its executor does, and when it has nothing to hold.
"""

from __future__ import annotations

import importlib
import os
import pickle
import select
import socket
import sys
import threading
import time
import traceback
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn

import pyarrow as pa

from .._dataset import Dataset
from .._report import Finding, FindingWarning, NotReadyError, UsageError
from ._executor import after_steps, encode_failure
from ._keeper_client import Reply, Request

_POLL_SECONDS = 0.2
# Long enough that the tasks of one job do not each start a keeper and a CUDA context.
_IDLE_SECONDS = 3
# Spark cancels a task by killing its worker. If the job then runs on for this long, it may be in
# an endless loop, and only the end of this process can stop it.
_ABANDONED_SECONDS = 5


class _Held(NamedTuple):
    checksum: int
    dataset: Dataset


class Partitions:
    """The cached partitions, each under the path of its lease."""

    def __init__(self) -> None:
        self._held: dict[str, _Held] = {}
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._held)

    def dataset(self, request: Request) -> Dataset | None:
        """The partition at the request's last level, or None if its rows are not here."""
        with self._lock:
            dataset, done = None, 0
            for count, level in enumerate(request.levels, 1):
                held = self._held.get(level.lease or "")
                if held and held.checksum == request.checksum:
                    dataset, done = held.dataset, count
            if dataset is None:
                try:
                    # An evicted partition is computed again from these rows. Mapped from a file,
                    # they are memory that Linux can take back before it would kill the executor.
                    with pa.memory_map(request.file) as file:
                        table = pa.ipc.open_stream(file).read_all()
                except FileNotFoundError:
                    return None
                dataset = request.work.dataset(table, request.gpus)
            for level in request.levels[done:]:
                # A cache belongs to a step, so a level with no steps needs one that does nothing.
                dataset = after_steps(dataset, level.steps or [tuple(dataset.fields)])
                if level.lease:
                    self._held[level.lease] = _Held(request.checksum, dataset.cache())
            return dataset

    def release_expired(self) -> None:
        """Frees the partitions whose leases have been removed."""
        with self._lock:
            expired = [lease for lease in self._held if not os.path.exists(lease)]
            released = [self._held.pop(lease) for lease in expired]
        for held in released:
            held.dataset.uncache()


class Keeper:
    """Serves each task on a thread of its own."""

    def __init__(self, listener: socket.socket, owner: int) -> None:
        self._listener = listener
        # An open file stays with its process, even if another is later given the same id.
        self._owner_status = os.open(f"/proc/{owner}/stat", os.O_RDONLY)
        self._partitions = Partitions()
        self._findings: list[Finding] = []
        # For each task that is being served, when it was last seen to be waiting.
        self._tasks: dict[Connection, float] = {}
        self._lock = threading.Lock()
        self._has_faulted = False
        self._show_warning = warnings.showwarning

    def _note_warning(self, message: Warning | str, *details: Any, **named: Any) -> None:
        if isinstance(message, FindingWarning):
            with self._lock:
                self._findings.append(message.finding)
        else:
            self._show_warning(message, *details, **named)

    def _results(self, request: Request) -> list[Any]:
        dataset = self._partitions.dataset(request)
        return [] if dataset is None else [request.finish(after_steps(dataset, request.work.steps))]

    def _answer(self, connection: Connection) -> None:
        connection.send_bytes(b"ready")
        if added := [entry for entry in connection.recv() if entry not in sys.path]:
            sys.path[1:1] = added
            importlib.invalidate_caches()
        request = connection.recv_bytes()
        results, failure = [], None
        try:
            results = self._results(pickle.loads(request))
        except (NotReadyError, UsageError) as error:
            failure = str(encode_failure(error))
            if isinstance(error, NotReadyError) and error.finding.cause == "kernel-fault":
                self._has_faulted = True
        except BaseException:
            failure = traceback.format_exc()
        with self._lock:
            findings, self._findings = self._findings, []
        connection.send(Reply(results, findings, failure))

    def _serve(self, connection: Connection) -> None:
        try:
            with suppress(EOFError, ConnectionError):
                self._answer(connection)
        finally:
            with self._lock:
                del self._tasks[connection]
                connection.close()

    def _has_abandoned_job(self) -> bool:
        hangups, now = select.poll(), time.monotonic()
        with self._lock:
            for connection in self._tasks:
                hangups.register(connection, select.POLLHUP)
            gone = dict(hangups.poll(0))
            self._tasks.update({task: now for task in self._tasks if task.fileno() not in gone})
            return any(now - seen > _ABANDONED_SECONDS for seen in self._tasks.values())

    def _owner_is_alive(self) -> bool:
        try:
            state = os.pread(self._owner_status, 4096, 0).rsplit(b")", 1)[1].split()[0]
        except ProcessLookupError:
            return False
        return state not in (b"Z", b"X")

    def _accept(self) -> None:
        """Waits briefly for a task, and starts to serve it."""
        try:
            connection = Connection(self._listener.accept()[0].detach())
        except TimeoutError:
            return
        if self._has_faulted:
            connection.close()
            return
        with self._lock:
            self._tasks[connection] = time.monotonic()
        threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _release_for_ever(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            self._partitions.release_expired()

    def run(self) -> None:
        """Serves tasks until there is a reason to end."""
        warnings.simplefilter("always", FindingWarning)
        warnings.showwarning = self._note_warning
        # This thread never calls the driver, so a GPU that hangs cannot keep the process alive.
        threading.Thread(target=self._release_for_ever, daemon=True).start()
        self._listener.settimeout(_POLL_SECONDS)
        last_used = time.monotonic()
        while self._owner_is_alive() and not self._has_abandoned_job():
            if self._has_faulted:
                # The driver will not let this process use the GPU again. Once the socket is
                # closed, the next task starts another keeper.
                self._listener.close()
                if not self._tasks:
                    return
                time.sleep(_POLL_SECONDS)
                continue
            self._accept()
            if self._tasks or self._partitions:
                last_used = time.monotonic()
            if time.monotonic() - last_used > _IDLE_SECONDS:
                return


def main(listener: str, owner: str) -> NoReturn:
    try:
        Keeper(socket.socket(fileno=int(listener)), int(owner)).run()
    except BaseException:
        traceback.print_exc()
    # An orderly exit could wait for ever on a job that hangs. The driver frees the GPU's memory.
    sys.stderr.flush()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
