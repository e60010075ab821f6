"""Types, shapes, axes and devices, between Python and the native module."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._native import Array
from .._report import UsageError
from .._runtime import Runtime

DType = Any
Like = Any
"""An array, a number, or anything that `asarray` takes."""
Shape = int | Sequence[int]
Axes = int | Sequence[int] | None

# In the native module's order.
_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64"
DTYPES: list[np.dtype[Any]] = [np.dtype(name) for name in _NAMES.split()]
_CODES = {dtype: code for code, dtype in enumerate(DTYPES)}


def code_of(dtype: DType) -> int:
    """The native module's number for a type."""
    code = _CODES.get(np.dtype(dtype).newbyteorder("="))
    if code is None:
        raise TypeError(f"arrays cannot hold {np.dtype(dtype)}; convert it to one of: {_NAMES}")
    return code


def downloaded(array: Array) -> np.ndarray[Any, Any]:
    """A copy on the host."""
    host = np.empty(array.shape, DTYPES[array.dtype])
    array.download(host)
    return host


def numbers(value: Any) -> list[int]:
    """One whole number or several, as a list."""
    if isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) > 0:
        return [operator.index(it) for it in value]
    return [operator.index(value)]


def sizes(shape: Shape) -> list[int]:
    """A shape, in which no size is negative."""
    found = numbers(shape)
    if any(not 0 <= size < 2**63 for size in found):
        raise UsageError(f"{tuple(found)} is no shape")
    return found


def axis_of(axis: int, ndim: int) -> int:
    """An axis, counted from the first."""
    if not -ndim <= operator.index(axis) < ndim:
        raise IndexError(f"axis {axis} is out of bounds for an array of {ndim} axes")
    return operator.index(axis) % ndim


def axes_of(axes: Axes, ndim: int) -> list[int]:
    """Distinct axes, counted from the first. None means all."""
    found = list(range(ndim)) if axes is None else [axis_of(it, ndim) for it in numbers(axes)]
    if len(set(found)) < len(found):
        raise UsageError(f"an axis is named twice in {axes}")
    return found


def device_of(device: Runtime | None) -> Runtime:
    """The runtime that a `device` argument means."""
    if device is None:
        return Runtime.shared()
    if not isinstance(device, Runtime):
        raise UsageError(f'a device is a runtime, such as cuready.Runtime("cpu"), not {device!r}')
    return device
