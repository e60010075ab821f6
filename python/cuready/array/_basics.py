"""Converts arguments such as shapes, axes and devices for the native module."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from .._report import UsageError
from .._runtime import Runtime

DType = Any
Like = Any
"""An array, a number, or anything that `asarray` takes."""
Shape = int | Sequence[int]
Axes = int | Sequence[int] | None


def numbers(value: Any) -> list[int]:
    """One integer or several, as a list."""
    if type(value) is int:
        return [value]
    if isinstance(value, (tuple, list, range)) or getattr(value, "ndim", 0) > 0:
        return [operator.index(item) for item in value]
    return [operator.index(value)]


def sizes(shape: Shape) -> list[int]:
    """A shape as a list, after checking that no size is negative or too large."""
    found = numbers(shape)
    if found and not 0 <= min(found) <= max(found) < 2**63:
        raise UsageError(f"{tuple(found)} is not a valid shape: a size is negative or too large")
    return found


def axis_of(axis: int, ndim: int) -> int:
    """Resolves an axis, which may be negative."""
    if not -ndim <= operator.index(axis) < ndim:
        raise IndexError(f"axis {axis} is out of bounds for an array of {ndim} axes")
    return operator.index(axis) % ndim


def axes_of(axes: Axes, ndim: int) -> list[int]:
    """Resolves several axes, which must be distinct. None means all of them."""
    found = list(range(ndim)) if axes is None else [axis_of(axis, ndim) for axis in numbers(axes)]
    if len(set(found)) < len(found):
        raise UsageError(f"an axis is named twice in {axes}")
    return found


def device_of(device: Runtime | None) -> Runtime:
    """The runtime that a `device` argument means."""
    if device is None:
        return Runtime.shared()
    if not isinstance(device, Runtime):
        raise UsageError(
            f'device must be a Runtime, such as cuready.Runtime("cpu"), not {device!r}'
        )
    return device
