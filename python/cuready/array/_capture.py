"""Functions that are traced once and replayed."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, ParamSpec, TypeVar

import numpy as np

from .._native import Array, Captured
from .._runtime import Runtime
from ._basics import device_of
from ._core import asarray, ndarray, wrap
from ._exchange import is_on_gpu

P = ParamSpec("P")
T = TypeVar("T")

# Each holds the memory of its arrays.
_MAX_TRACES = 16


def _is_array(value: object) -> bool:
    return isinstance(value, ndarray | np.ndarray) or is_on_gpu(value)


def _outline(value: Any, leaves: list[Any]) -> Any:
    """The value without its arrays, which go to `leaves`."""
    if _is_array(value):
        leaves.append(value)
        return None
    if isinstance(value, tuple | list):
        return type(value), tuple([_outline(it, leaves) for it in value])
    if type(value) is dict:
        return dict, tuple([(key, _outline(it, leaves)) for key, it in value.items()])
    # 1, 1.0 and True are equal, as are 0.0 and -0.0, and NaN equals nothing.
    return (float, value.hex()) if type(value) is float else (None, (type(value), value))


def _filled(outline: Any, arrays: Iterator[Array]) -> Any:
    if outline is None:
        return wrap(next(arrays))
    kind, content = outline
    if kind is None or kind is float:
        return float.fromhex(content) if kind else content[1]
    if kind is dict:
        return {key: _filled(it, arrays) for key, it in content}
    return getattr(kind, "_make", kind)([_filled(it, arrays) for it in content])


def _beside(leaves: list[Any], device: Runtime) -> list[Array]:
    return [(it if type(it) is ndarray else asarray(it, device=device))._native for it in leaves]


def capture(function: Callable[P, T], /, *, device: Runtime | None = None) -> Callable[P, T]:
    """A function that does the same with one call of the driver, on any number of threads.

    It is traced, without running, for each new mix of its arrays' shapes and types and its other
    arguments' values. It cannot read values. Each call sees and makes changes in place, to its
    arguments and to the arrays that it closes over, and draws new random numbers; its other Python
    code runs only in the trace. `device` is needed only where no argument is an array on it.
    """
    traces: dict[Hashable, tuple[Captured, Any]] = {}
    lock = threading.Lock()

    def trace(outline: Any, examples: list[Array], runtime: Runtime) -> tuple[Captured, Any]:
        results: list[Any] = []

        def run(arrays: list[Array]) -> list[Array]:
            args, options = _filled(outline, iter(arrays))
            leaves: list[Any] = []
            results.append(_outline(function(*args, **options), leaves))
            return _beside(leaves, runtime)

        return Captured(runtime, examples, run), results[0]

    @functools.wraps(function)
    def replay(*args: P.args, **options: P.kwargs) -> T:
        if Captured.is_tracing():
            return function(*args, **options)
        leaves: list[Any] = []
        outline = _outline((args, options), leaves)
        runtime = next((it.device for it in leaves if type(it) is ndarray), None) or device_of(
            device
        )
        arrays = _beside(leaves, runtime)
        key = (outline, runtime, *[(it.shape, it.dtype) for it in arrays])
        try:
            found = traces.get(key)
        except TypeError as error:
            raise TypeError(
                f"a captured function takes arrays and hashable values: {error}"
            ) from None
        if found is None:
            with lock:
                found = traces[key] = traces.get(key) or trace(outline, arrays, runtime)
                if len(traces) > _MAX_TRACES:
                    del traces[next(iter(traces))]
        return _filled(found[1], iter(found[0].call(arrays)))  # type: ignore[no-any-return]

    return replay
