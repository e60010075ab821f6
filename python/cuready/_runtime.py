"""Where datasets and arrays run."""

from __future__ import annotations

import contextlib
import os
import sys
import warnings
from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple

from . import _native
from ._command import program
from ._report import Error, FindingWarning, UsageError, error_of

Backend = Literal["cuda", "cpu"]

# Where NVIDIA's wheels put the libraries that the runtime can use, from CUDA 13 on and before.
_LIBRARY_FOLDERS = [
    f"nvidia/{name}/lib" for name in ("cu13", "cuda_nvrtc", "cublas", "cufft", "cusolver")
]


class Usage(NamedTuple):
    """The memory that a runtime holds, in bytes."""

    device: int
    """The device memory that it holds now, on all its GPUs together."""
    device_peak: int
    """The most device memory that it has held on any one GPU."""
    cached: int
    """The memory of its cached partitions, on the GPUs or the host."""
    pinned: int
    """The pinned host memory for copies to and from its GPUs, which all runtimes share."""


def warn(warning: Warning) -> None:
    """Issues a warning, attributed to the first line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and f"{frame.f_globals.get('__package__')}.".startswith("cuready."):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def _warn(finding: str) -> None:
    warn(FindingWarning(error_of(finding).finding))


def positive(name: str, value: int | None) -> int | None:
    """Checks that an optional count is positive."""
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
        # Only a failure needs the command, so a package that was copied without it still computes.
        command = ""
        with contextlib.suppress(Error):
            command = program()
        self._native = _native.Runtime(
            backend,
            None
            if gpus is None
            else [str(gpu) for gpu in ([gpus] if isinstance(gpus, str) else gpus)],
            positive("memory_budget", memory_budget),
            command,
            [
                os.path.join(site, folder)
                for site in sys.path
                if site
                for folder in _LIBRARY_FOLDERS
            ],
            _warn,
        )

    @staticmethod
    @cache
    def shared() -> Runtime:
        """The runtime that datasets and arrays use unless they are given another."""
        return Runtime()

    def backend(self) -> Backend:
        """Starts the runtime if need be, and returns the back end that it uses."""
        return "cuda" if self._native.is_cuda() else "cpu"

    def trim(self) -> None:
        """Frees the idle memory that the runtime keeps for later work."""
        self._native.trim()

    def usage(self) -> Usage:
        """The memory that the runtime holds."""
        return Usage(*self._native.usage())
