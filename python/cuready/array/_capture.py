"""Functions that are traced once and replayed."""

from __future__ import annotations

import functools
import itertools
import operator
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

import numpy as np

from .._native import Array, Captured
from .._report import UsageError
from .._runtime import Runtime
from ._basics import device_of
from ._core import asarray, from_dlpack, ndarray, wrap
from ._exchange import is_on_gpu, shared

P = ParamSpec("P")
T = TypeVar("T")

# Each holds the memory of its arrays.
_MAX_TRACES = 16


@dataclass(slots=True)
class _Trace:
    captured: Captured
    result: Any
    """The outline of what the function gave."""
    changed: list[int]
    """The places, among the arguments' arrays, of those that it writes to."""
    last_use: int


def _is_array(value: object) -> bool:
    if isinstance(value, (ndarray, np.ndarray)):
        return True
    # NumPy's numbers stay constants, since they can be sizes and axes.
    if isinstance(value, (tuple, list, dict, int, float, str, np.generic)):
        return False
    kind = type(value)
    return hasattr(kind, "__array__") or hasattr(kind, "__dlpack__") or is_on_gpu(value)


@dataclass(slots=True, unsafe_hash=True)
class _Number:
    """Is compared by its bits, since 0.0 equals -0.0 and NaN equals nothing."""

    value: Any = field(compare=False)
    bits: bytes


def _constant(value: Any) -> Any:
    # The type tells 1 from True.
    kind = type(value)
    if kind is float:
        return float, value.hex()
    if isinstance(value, (float, complex, np.inexact)):
        return None, (kind, _Number(value, np.asarray(value).tobytes()))
    return None, (kind, value)


def _outline(value: Any, leaves: list[Any]) -> Any:
    """The value without its arrays, which go to `leaves`."""
    if _is_array(value):
        leaves.append(value)
        return None
    if isinstance(value, (tuple, list)):
        return type(value), tuple([_outline(it, leaves) for it in value])
    if isinstance(value, dict):
        items = tuple([(key, type(key), _outline(it, leaves)) for key, it in value.items()])
        extras = (value.default_factory,) if isinstance(value, defaultdict) else ()
        return dict, (type(value), extras, items)
    return _constant(value)


def _filled(outline: Any, arrays: Iterator[Array]) -> Any:
    if outline is None:
        return wrap(next(arrays))
    kind, content = outline
    if kind is float:
        return float.fromhex(content)
    if kind is None:
        return content[1].value if type(content[1]) is _Number else content[1]
    if kind is dict:
        kind, extras, items = content
        return kind(*extras, {key: _filled(it, arrays) for key, _, it in items})
    return getattr(kind, "_make", kind)([_filled(it, arrays) for it in content])


def _taken(value: Any, device: Runtime) -> tuple[Array, bool]:
    """Another library's array on the device, and whether it is only a copy."""
    if is_on_gpu(value):
        value = wrap(shared(value, device))
        return value.to_device(device)._native, value.device is not device
    if not hasattr(value, "__array__"):
        value = from_dlpack(value, device=device, copy=True)
    return asarray(value, device=device)._native, True


def _beside(leaves: list[Any], device: Runtime) -> tuple[list[Array], list[int]]:
    """Native arrays, and the places of those that are only copies."""
    arrays, copies = [], []
    for place, leaf in enumerate(leaves):
        array, is_copy = (leaf._native, False) if type(leaf) is ndarray else _taken(leaf, device)
        arrays.append(array)
        if is_copy:
            copies.append(place)
    return arrays, copies


def capture(function: Callable[P, T], /, *, device: Runtime | None = None) -> Callable[P, T]:
    """A function that does the same with one call of the driver, on any number of threads.

    It is traced, without running, for each new mix of its arrays' shapes and types and its other
    arguments' values. It cannot read values. Each call sees and makes changes in place, to its
    arguments and to the arrays that it closes over, and draws new random numbers; its other Python
    code runs only in the trace. `device` is needed only where no argument is an array on it.
    """
    traces: dict[Hashable, _Trace] = {}
    # By process, since a child forked during a trace would find its parent's locked for good.
    locks: dict[int, threading.Lock] = {}
    clock = itertools.count()

    def trace(outline: Any, examples: list[Array], runtime: Runtime) -> _Trace:
        results: list[Any] = []

        def run(arrays: list[Array]) -> list[Array]:
            args, options = given = _filled(outline, iter(arrays))
            before: list[Any] = []
            after: list[Any] = []
            leaves: list[Any] = []
            at_first = _outline(given, before)
            results.append(_outline(function(*args, **options), leaves))
            if _outline(given, after) != at_first or any(map(operator.is_not, before, after)):
                raise UsageError(
                    "a captured function cannot change a list or dict among its arguments; "
                    "write into the array, as in p[key][...] = value, or return the new one"
                )
            return _beside(leaves, runtime)[0]

        captured = Captured(runtime, examples, run)
        return _Trace(captured, results[0], captured.changed_arguments(), next(clock))

    @functools.wraps(function)
    def replay(*args: P.args, **options: P.kwargs) -> T:
        if Captured.is_tracing():
            return function(*args, **options)
        leaves: list[Any] = []
        outline = _outline((args, options), leaves)
        runtime = next((it.device for it in leaves if type(it) is ndarray), None) or device_of(
            device
        )
        arrays, copies = _beside(leaves, runtime)
        key = (outline, runtime, *[(it.shape, it.dtype) for it in arrays])
        try:
            found = traces.get(key)
        except TypeError as error:
            raise TypeError(
                f"a captured function takes arrays and hashable values: {error}"
            ) from None
        if found is None:
            with locks.setdefault(os.getpid(), threading.Lock()):
                found = traces[key] = traces.get(key) or trace(outline, arrays, runtime)
                if len(traces) > _MAX_TRACES:
                    del traces[min(traces, key=lambda it: traces[it].last_use)]
        found.last_use = next(clock)
        for place in copies:
            if place in found.changed:
                kind = type(leaves[place])
                raise UsageError(
                    f"the captured function writes to a {kind.__module__}.{kind.__name__}, of which"
                    " it gets only a copy; pass an array that is on its device"
                )
        results = iter(found.captured.call(arrays))
        return _filled(found.result, results)  # type: ignore[no-any-return]

    return replay
