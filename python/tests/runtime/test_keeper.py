"""The process that holds cached partitions, driven as a task drives it but without Spark."""

import os
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from cuready import Dataset, Module, NotReadyError, UsageError, col
from cuready.spark._executor import TaskError, Work, reraising
from cuready.spark._keeper_client import Level, Request, ask

X = np.arange(20_000, dtype=np.int32)
TOTAL = int(X.sum())
SUM = partial(Dataset.sum, of="x")
PTX = Path(__file__).with_name("scale.ptx").read_bytes()


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def scale(by, code=PTX):
    return Module(code).kernel("scale", "x", {"y": "i4"}, args=[by], cpu=np.multiply)


# These are run in the keeper, which imports this file.
def own_id(_):
    return os.getpid()


def usage(backend, _):
    from cuready.spark._executor import _runtime

    return _runtime(backend, (), None).usage()


def hang(marker, _):
    marker.touch()
    time.sleep(600)


class Executor:
    """A private folder, and a process that stands for the JVM."""

    def __init__(self, folder, backend):
        self.folder, self.backend = folder, backend
        self.process = subprocess.Popen(["sleep", "600"])

    def lease(self, name):
        (self.folder / name).touch()
        return str(self.folder / name)

    def request(self, levels, finish, steps=(), rows=None, checksum=0):
        file = self.folder / f"rows-{checksum}"
        file.unlink(missing_ok=True)
        if rows is not None:
            table = pa.table({"x": rows, "name": rows.astype(str)})
            with pa.ipc.new_stream(file, table.schema) as stream:
                stream.write_table(table, 3_000)
        work = Work(tuple(steps), self.backend, checks_overflow=True)
        return pickle.dumps(Request(tuple(levels), work, finish, checksum, str(file)))

    def ask(self, *args, **options):
        with reraising():
            return ask(self.folder, self.process.pid, self.request(*args, **options))

    def run(self, function):
        return self.ask([], function, rows=X[:1], checksum=-1)[0]

    def usage(self):
        return self.run(partial(usage, self.backend))

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def start(tmp_path, request, monkeypatch):
    # The path is too long for a socket's address, as Spark's can be.
    folder = tmp_path / ("long" * 30)
    folder.mkdir(0o700)

    def start(backend):
        # The keeper is a new process, so it finds the double only through its environment.
        if request.node.name.endswith("[double]"):
            monkeypatch.setenv("LD_LIBRARY_PATH", str(request.getfixturevalue("double")))
        executor = Executor(folder, backend)
        request.addfinalizer(executor.stop)
        return executor

    return start


def test_partitions_stay_on_the_device_until_their_leases_go(start, backend):
    executor = start(backend)
    first = Level((("x",),), executor.lease("first"))
    second = Level((scale(2), {"x": col("y")}, ("x",)), executor.lease("second"))
    assert executor.ask([first], SUM) == []
    assert executor.ask([first], SUM, rows=X) == [TOTAL]
    held = executor.usage().cached
    assert held >= X.nbytes
    for by in range(3):
        assert executor.ask([first], partial(Dataset.sum, of="y"), [scale(by)]) == [by * TOTAL]
    assert executor.ask([first, second], Dataset.to_arrow) == [pa.table({"x": 2 * X})]
    assert executor.usage().cached == 2 * held

    os.unlink(first.lease)
    wait_until(lambda: executor.usage().cached == held)
    assert executor.ask([first._replace(lease=None), second], SUM) == [2 * TOTAL]
    assert executor.ask([first._replace(lease=None)], SUM) == []
    os.unlink(second.lease)
    wait_until(lambda: executor.usage().cached == 0)


def test_tasks_at_once_share_one_keeper_and_get_their_own_rows(start, backend):
    executor = start(backend)

    def task(index):
        levels = [Level((), executor.lease(f"lease-{index}"))]
        executor.ask(levels, Dataset.count, rows=X + index, checksum=index)
        return [executor.ask(levels, finish, checksum=index)[0] for finish in (SUM, own_id)]

    with ThreadPoolExecutor(6) as pool:
        sums, keepers = zip(*pool.map(task, range(6)), strict=True)
    assert sums == tuple(TOTAL + index * len(X) for index in range(6)) and len(set(keepers)) == 1
    executor.stop()
    wait_until(lambda: not is_running(keepers[0]))


def test_other_rows_are_never_answered_from_what_is_held(start):
    executor = start("cpu")
    levels = [Level((), executor.lease("lease"))]
    assert executor.ask(levels, SUM, rows=X, checksum=1) == [TOTAL]
    assert executor.ask(levels, SUM, checksum=2) == []
    assert executor.ask(levels, SUM, rows=-X, checksum=2) == [-TOTAL]
    # A task that is not on the partition's executor has no lease there, and leaves nothing.
    assert executor.ask([Level((), None)], SUM, rows=X, checksum=3) == [TOTAL]
    assert executor.ask([Level((), None)], SUM, checksum=3) == []

    with pytest.raises(UsageError, match="overflow"):
        executor.ask(levels, partial(Dataset.sum, of=col("x") * 2**20), checksum=2)
    with pytest.raises(TaskError, match="TypeError: int"):
        executor.ask(levels, int, checksum=2)
    assert executor.ask(levels, SUM, checksum=2) == [-TOTAL]


def test_after_a_fault_the_next_task_gets_a_working_gpu(start, cuda):
    executor = start(cuda)
    levels, wild = [Level((), executor.lease("lease"))], scale(3, PTX.replace(b"[to]", b"[to+1]"))
    (keeper,) = executor.ask(levels, own_id, rows=X)
    with pytest.raises(NotReadyError) as caught:
        executor.ask(levels, Dataset.to_arrow, [wild])
    assert caught.value.finding.cause == "kernel-fault"
    assert executor.ask(levels, SUM, rows=X) == [TOTAL]
    wait_until(lambda: not is_running(keeper))


def test_a_cancelled_job_that_hangs_ends_its_keeper(start, tmp_path):
    executor = start("cpu")
    levels = [Level((), executor.lease("lease"))]
    (keeper,) = executor.ask(levels, own_id, rows=X)
    request = executor.request(levels, partial(hang, tmp_path / "started"))
    script = "import pickle, sys; pickle.load(sys.stdin.buffer)()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as worker:
        pickle.dump(partial(ask, executor.folder, executor.process.pid, request), worker.stdin)
        worker.stdin.close()
        wait_until((tmp_path / "started").exists)
        worker.kill()
    wait_until(lambda: not is_running(keeper))


def test_a_folder_that_others_can_open_is_refused(start):
    executor = start("cpu")
    executor.folder.chmod(0o750)
    with pytest.raises(TaskError, match="closed to all others"):
        executor.run(own_id)


def test_a_keeper_that_cannot_start_is_an_error(start, monkeypatch):
    monkeypatch.setattr(sys, "executable", "false")
    with pytest.raises(TaskError, match="did not start"):
        start("cpu").run(own_id)
