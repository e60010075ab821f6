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

from .._native import Captured
from .._report import UsageError
from .._runtime import Runtime
from ._basics import device_of
from ._core import asarray, from_dlpack, ndarray
from ._exchange import is_on_gpu, shared

P = ParamSpec("P")
T = TypeVar("T")

# The number is limited because each trace holds the memory of its arrays.
_MAX_TRACES = 16


@dataclass(slots=True)
class _Trace:
    captured: Captured
    result: Any
    """The structure of the function's result."""
    changed: list[int]
    """The indexes, among the arguments' arrays, of those that the function writes to."""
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
    """A constant that is compared by its bits, because 0.0 equals -0.0 and NaN equals nothing."""

    value: Any = field(compare=False)
    bits: bytes


def _constant(value: Any) -> Any:
    # The type is part of the key, because 1 and True are equal.
    kind = type(value)
    if kind is float:
        return float, value.hex()
    if isinstance(value, (float, complex, np.inexact)):
        return None, (kind, _Number(value, np.asarray(value).tobytes()))
    return None, (kind, value)


def _flatten(value: Any, leaves: list[Any]) -> Any:
    """The hashable structure of a value. Its arrays are appended to `leaves` instead."""
    if _is_array(value):
        leaves.append(value)
        return None
    if isinstance(value, (tuple, list)):
        return type(value), tuple([_flatten(item, leaves) for item in value])
    if isinstance(value, dict):
        items = tuple([(key, type(key), _flatten(item, leaves)) for key, item in value.items()])
        extras = (value.default_factory,) if isinstance(value, defaultdict) else ()
        return dict, (type(value), extras, items)
    return _constant(value)


def _unflatten(structure: Any, arrays: Iterator[ndarray]) -> Any:
    if structure is None:
        return next(arrays)
    kind, content = structure
    if kind is float:
        return float.fromhex(content)
    if kind is None:
        return content[1].value if type(content[1]) is _Number else content[1]
    if kind is dict:
        kind, extras, items = content
        return kind(*extras, {key: _unflatten(item, arrays) for key, _, item in items})
    return getattr(kind, "_make", kind)([_unflatten(item, arrays) for item in content])


def _import_array(value: Any, device: Runtime) -> tuple[ndarray, bool]:
    """Brings another library's array to the device, and says whether that made a copy."""
    if is_on_gpu(value):
        value = shared(value, device)
        return value.to_device(device), value.device is not device
    if not hasattr(value, "__array__"):
        value = from_dlpack(value, device=device, copy=True)
    return asarray(value, device=device), True


def _native_arrays(leaves: list[Any], device: Runtime) -> tuple[list[ndarray], list[int]]:
    """The leaves as native arrays, and the indexes of those that had to be copied."""
    arrays, copies = [], []
    for place, leaf in enumerate(leaves):
        array, is_copy = (leaf, False) if isinstance(leaf, ndarray) else _import_array(leaf, device)
        arrays.append(array)
        if is_copy:
            copies.append(place)
    return arrays, copies


def capture(function: Callable[P, T], /, *, device: Runtime | None = None) -> Callable[P, T]:
    """Wraps a function so that all its kernels start with one call of the driver.

    It is traced, without running, for each new mix of its arrays' shapes and types and its other
    arguments' values. It cannot read values. Each call sees and makes changes in place, to its
    arguments and to the arrays that it closes over, and draws new random numbers; its other Python
    code runs only in the trace. `device` is needed only where no argument is an array on it.
    """
    traces: dict[Hashable, _Trace] = {}
    # Each process has its own lock, because a child forked during a trace would inherit it locked.
    locks: dict[int, threading.Lock] = {}
    clock = itertools.count()

    def trace(structure: Any, examples: list[ndarray], runtime: Runtime) -> _Trace:
        results: list[Any] = []

        def run(arrays: list[ndarray]) -> list[ndarray]:
            args, options = given = _unflatten(structure, iter(arrays))
            before: list[Any] = []
            after: list[Any] = []
            leaves: list[Any] = []
            at_first = _flatten(given, before)
            results.append(_flatten(function(*args, **options), leaves))
            if _flatten(given, after) != at_first or any(map(operator.is_not, before, after)):
                raise UsageError(
                    "a captured function cannot change a list or dict among its arguments; "
                    "write into the array, as in p[key][...] = value, or return the new one"
                )
            return _native_arrays(leaves, runtime)[0]

        captured = Captured(runtime, examples, run)
        return _Trace(captured, results[0], captured.changed_arguments(), next(clock))

    @functools.wraps(function)
    def replay(*args: P.args, **options: P.kwargs) -> T:
        if Captured.is_tracing():
            return function(*args, **options)
        leaves: list[Any] = []
        structure = _flatten((args, options), leaves)
        runtime = next(
            (leaf.device for leaf in leaves if isinstance(leaf, ndarray)), None
        ) or device_of(device)
        arrays, copies = _native_arrays(leaves, runtime)
        key = (structure, runtime, *[(array.shape, array._type_name) for array in arrays])
        try:
            found = traces.get(key)
        except TypeError as error:
            raise TypeError(
                f"a captured function takes only arrays and hashable values: {error}"
            ) from None
        if found is None:
            with locks.setdefault(os.getpid(), threading.Lock()):
                found = traces[key] = traces.get(key) or trace(structure, arrays, runtime)
                if len(traces) > _MAX_TRACES:
                    del traces[min(traces, key=lambda old: traces[old].last_use)]
        found.last_use = next(clock)
        for place in copies:
            if place in found.changed:
                kind = type(leaves[place])
                raise UsageError(
                    f"the captured function writes to a {kind.__module__}.{kind.__name__}, of which"
                    " it gets only a copy; pass an array that is on its device"
                )
        results = iter(found.captured.call(arrays))
        return _unflatten(found.result, results)  # type: ignore[no-any-return]

    return replay
