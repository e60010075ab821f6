"""The device that kernels run on, and waiting for it."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from typing import Any

from .. import _api
from .._report import FindingWarning, NotReadyError
from .._runtime import Runtime
from ..array import _exchange, wait, zeros

_selected: Runtime | None = None
# Numba's names for the driver's attributes, with the number of each and its value on the CPU.
_ATTRIBUTES = {
    "MAX_THREADS_PER_BLOCK": (1, 1024),
    "MAX_BLOCK_DIM_X": (2, 1024),
    "MAX_BLOCK_DIM_Y": (3, 1024),
    "MAX_BLOCK_DIM_Z": (4, 64),
    "MAX_GRID_DIM_X": (5, 2**31 - 1),
    "MAX_GRID_DIM_Y": (6, 65535),
    "MAX_GRID_DIM_Z": (7, 65535),
    "MAX_SHARED_MEMORY_PER_BLOCK": (8, 48 << 10),
    "WARP_SIZE": (10, 32),
    "MULTIPROCESSOR_COUNT": (16, os.cpu_count()),
    "MAX_THREADS_PER_MULTI_PROCESSOR": (39, 1024),
    # On the CPU a warp's threads are scheduled apart, as they are from Volta on.
    "COMPUTE_CAPABILITY_MAJOR": (75, 7),
    "COMPUTE_CAPABILITY_MINOR": (76, 0),
    "COOPERATIVE_LAUNCH": (95, 1),
}


def current_runtime() -> Runtime:
    """Where new arrays go, and where a kernel runs unless its arrays are elsewhere."""
    return _selected or Runtime.shared()


def is_available() -> bool:
    """Whether kernels run on a GPU. If not they run on the CPU, and `detect` says why."""
    try:
        return current_runtime().backend() == "cuda"
    except (NotReadyError, FindingWarning):
        return False


def detect() -> bool:
    """Prints each GPU, or why none works and what to do about it. It returns whether one does."""
    report = _api.check()
    devices = _api.devices()
    print(f"Found {len(devices)} CUDA devices")
    for device in devices:
        print(f"id {device.index}: {device.name} ({device.target})")
    for finding in report.findings:
        print(finding)
    return bool(devices) and report.ok


def synchronize() -> None:
    """Waits for all the kernels that have been launched."""
    wait(zeros(0, device=current_runtime()))


class Device:
    """A GPU or the CPU, with the driver's usual attributes, such as `WARP_SIZE`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._location = runtime, runtime._native.location()
        self.id = self._location[0] if self._location else 0

    @property
    def name(self) -> str | None:
        """The name of the product."""
        return _api.devices()[self.id].name if self._location else "CPU"

    @property
    def compute_capability(self) -> tuple[int, int]:
        """Such as `(8, 6)`."""
        return self.COMPUTE_CAPABILITY_MAJOR, self.COMPUTE_CAPABILITY_MINOR

    def __getattr__(self, name: str) -> Any:
        if name not in _ATTRIBUTES:
            raise AttributeError(f"a device has no attribute {name!r}")
        number, on_cpu = _ATTRIBUTES[name]
        return self._runtime._native.gpu_attribute(number) if self._location else on_cpu


def get_current_device() -> Device:
    """The device that kernels run on."""
    return Device(current_runtime())


def select_device(device_id: int) -> Device:
    """Puts later arrays and kernels on this GPU, in all threads."""
    global _selected
    if device_id == 0 and not is_available():
        return get_current_device()
    runtime = _exchange.device_on_gpu(device_id)
    device = Device(runtime)
    _selected = runtime
    return device


class Stream:
    """All work runs in the order in which it was started, so every stream is the same one."""

    def synchronize(self) -> None:
        """Waits for all the work so far."""
        synchronize()

    @contextlib.contextmanager
    def auto_synchronize(self) -> Iterator[Stream]:
        """Waits at the end of a `with` block."""
        yield self
        synchronize()


class Event:
    """A point in time. Recording one waits for all the work so far."""

    def record(self, stream: object = 0) -> None:
        """Waits, and notes the time."""
        synchronize()
        self._seconds = time.perf_counter()

    def synchronize(self) -> None:
        """`record` has waited already."""

    def elapsed_time(self, end: Event) -> float:
        """The milliseconds from this event to a later one."""
        return 1000 * (end._seconds - self._seconds)


def stream() -> Stream:
    """A stream for the arguments that take one."""
    return Stream()


def event(timing: bool = True) -> Event:
    """An event, for timing kernels."""
    return Event()


default_stream, event_elapsed_time = stream, Event.elapsed_time
