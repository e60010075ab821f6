"""Where datasets and arrays run."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple

from . import _native
from ._command import command_line
from ._report import FindingWarning, UsageError, error_of

Backend = Literal["cuda", "cpu"]

# Where NVIDIA's wheels put NVRTC and cuBLAS, from CUDA 13 on and before.
_LIBRARY_FOLDERS = ("nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib", "nvidia/cublas/lib")


class Usage(NamedTuple):
    """The memory that a runtime holds, in bytes."""

    device: int
    """On all its GPUs, now."""
    device_peak: int
    """The most that it has held on any one."""
    cached: int
    """In cached partitions, on the GPUs or the host."""
    pinned: int
    """Pinned on the host for its GPUs, which all runtimes share."""


def _warn(finding: str) -> None:
    """Points at the caller's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and f"{frame.f_globals.get('__package__')}.".startswith("cuready."):
        frame, level = frame.f_back, level + 1
    warnings.warn(FindingWarning(error_of(finding).finding), stacklevel=level)


def positive(name: str, value: int | None) -> int | None:
    """Refuses a count that is given and is not one."""
    if value is not None and not 0 < value < 2**63:
        raise UsageError(f"{name} must be a positive number, not {value}")
    return value


class Runtime:
    """A back end with its memory and caches. The driver is not touched until a job needs it.

    With no `backend` and no `CUREADY_BACKEND`, it uses the GPUs if they work, and otherwise the CPU
    with one `FindingWarning`. `gpus` picks among the visible ones, by index or UUID.
    `memory_budget` bounds the bytes that it holds on each, cached partitions included.
    """

    def __init__(
        self,
        backend: Backend | None = None,
        *,
        gpus: Iterable[int | str] | None = None,
        memory_budget: int | None = None,
    ) -> None:
        program, *arguments = command_line()
        self._native = _native.Runtime(
            backend,
            None
            if gpus is None
            else [str(it) for it in ([gpus] if isinstance(gpus, str) else gpus)],
            positive("memory_budget", memory_budget),
            (program or "", arguments),
            [os.path.join(site, it) for site in sys.path if site for it in _LIBRARY_FOLDERS],
            _warn,
        )

    @staticmethod
    @cache
    def shared() -> Runtime:
        """The one that datasets and arrays use unless they are given another."""
        return Runtime()

    def backend(self) -> Backend:
        """Starts it, and says which back end it uses."""
        return "cuda" if self._native.is_cuda() else "cpu"

    def trim(self) -> None:
        """Gives the driver back the device memory that it keeps for later work."""
        self._native.trim()

    def usage(self) -> Usage:
        """The memory that it holds."""
        return Usage(*self._native.usage())
