"""Reductions. `axis` is one, several or None for all, and `keepdims` leaves them at size 1."""

from __future__ import annotations

import builtins
import math
from typing import Any

import numpy as np

from .._report import UsageError
from ._basics import Axes, DType, Like, axes_of, axis_of, numbers
from ._core import asarray, beside, elementwise, into, ndarray, wrap
from ._creation import full
from ._shape import concatenate, swapaxes

Out = ndarray | None


def _reduce(
    name: str, x: Like, axis: Axes, out: Out, keepdims: bool, dtype: DType = None
) -> ndarray:
    native = (x if type(x) is ndarray and dtype is None else beside(out, x, dtype))._native
    result = wrap(native.reduce(name, None if axis is None else numbers(axis), bool(keepdims)))
    return into(out, result if dtype is None else result.astype(dtype, copy=False))


def _count(x: ndarray, axis: Axes) -> int:
    return math.prod(x.shape[it] for it in axes_of(axis, x.ndim))


def sum(
    x: Like, /, axis: Axes = None, dtype: DType = None, out: Out = None, keepdims: bool = False
) -> ndarray:
    """The sum. By default, that of integers or truth values has 64 bits."""
    return _reduce("sum", x, axis, out, keepdims, dtype)


def prod(
    x: Like, /, axis: Axes = None, dtype: DType = None, out: Out = None, keepdims: bool = False
) -> ndarray:
    """The product, in the type of a sum."""
    return _reduce("prod", x, axis, out, keepdims, dtype)


def mean(
    x: Like, /, axis: Axes = None, dtype: DType = None, out: Out = None, keepdims: bool = False
) -> ndarray:
    """The mean. By default, that of integers or truth values is a float64."""
    if dtype is None or np.dtype(dtype).kind == "f":
        return _reduce("mean", x, axis, out, keepdims, dtype)
    array = beside(out, x)
    return into(out, (sum(array, axis, dtype, None, keepdims) / _count(array, axis)).astype(dtype))


def min(x: Like, /, axis: Axes = None, out: Out = None, keepdims: bool = False) -> ndarray:
    """The least value, or NaN if there is one."""
    return _reduce("min", x, axis, out, keepdims)


def max(x: Like, /, axis: Axes = None, out: Out = None, keepdims: bool = False) -> ndarray:
    """The greatest value, or NaN if there is one."""
    return _reduce("max", x, axis, out, keepdims)


def argmin(x: Like, /, axis: Axes = None, out: Out = None, *, keepdims: bool = False) -> ndarray:
    """Where `min` first is. Several axes are counted as one, in C's order."""
    return _reduce("argmin", x, axis, out, keepdims)


def argmax(x: Like, /, axis: Axes = None, out: Out = None, *, keepdims: bool = False) -> ndarray:
    """Where `max` first is. Several axes are counted as one, in C's order."""
    return _reduce("argmax", x, axis, out, keepdims)


def any(x: Like, /, axis: Axes = None, out: Out = None, keepdims: bool = False) -> ndarray:
    """Whether any value is not zero."""
    return _reduce("any", x, axis, out, keepdims)


def all(x: Like, /, axis: Axes = None, out: Out = None, keepdims: bool = False) -> ndarray:
    """Whether no value is zero."""
    return _reduce("all", x, axis, out, keepdims)


def count_nonzero(x: Like, /, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """How many values are not zero."""
    return sum(asarray(x, bool), axis, keepdims=keepdims)


def var(
    x: Like,
    /,
    axis: Axes = None,
    dtype: DType = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float = 0.0,
) -> ndarray:
    """The variance. `ddof` and `correction` are two names for what its divisor lacks."""
    if ddof and correction:
        raise UsageError("give ddof or correction, and not both")
    x = beside(out, x, dtype)
    count = _count(x, axis)
    squares = sum((x - mean(x, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    return into(out, squares / builtins.max(float(count - ddof - correction), 0.0))


def std(
    x: Like,
    /,
    axis: Axes = None,
    dtype: DType = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float = 0.0,
) -> ndarray:
    """The square root of `var`."""
    variance = var(beside(out, x), axis, dtype, None, ddof, keepdims, correction=correction)
    return into(out, elementwise("sqrt", None, variance))


def _scan(name: str, x: ndarray, axis: int | None, dtype: DType, initial: int | None) -> ndarray:
    """Each pass doubles the run that a value covers."""
    if axis is None and x.ndim > 1:
        raise UsageError(f"an array of {x.ndim} axes needs an axis")
    if dtype is None:
        dtype = {"f": x.dtype, "u": np.uint64}.get(x.dtype.kind, np.int64)
    x = x.astype(dtype) if x.ndim else x.astype(dtype)[None]
    axis = axis_of(axis or 0, x.ndim)
    x, run = x.swapaxes(0, axis), 1
    while run < len(x):
        x, run = concatenate([x[:run], elementwise(name, None, x[:-run], x[run:])]), 2 * run
    if initial is not None:
        x = concatenate([full((1, *x.shape[1:]), initial, dtype, device=x.device), x])
    return x.swapaxes(0, axis)


def cumulative_sum(
    x: Like, /, *, axis: int | None = None, dtype: DType = None, include_initial: bool = False
) -> ndarray:
    """The sum of each value and those before it on the axis."""
    return _scan("add", asarray(x), axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: Like, /, *, axis: int | None = None, dtype: DType = None, include_initial: bool = False
) -> ndarray:
    """The product of each value and those before it on the axis."""
    return _scan("multiply", asarray(x), axis, dtype, 1 if include_initial else None)


def cumsum(x: Like, /, axis: int | None = None, dtype: DType = None) -> ndarray:
    """`cumulative_sum`, of all the values in C's order if no axis is given."""
    return cumulative_sum(asarray(x).ravel() if axis is None else x, axis=axis, dtype=dtype)


def diff(
    x: Like, /, n: int = 1, axis: int = -1, prepend: Like = None, append: Like = None
) -> ndarray:
    """Each value less the one before it on the axis, `n` times over."""
    if n < 0:
        raise UsageError(f"n cannot be {n}")
    if n == 0:
        return asarray(x)
    x = asarray(x)
    if not x.ndim:
        raise UsageError("an array without axes has no differences")
    axis = axis_of(axis, x.ndim)
    edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    parts: list[Any] = [it for it in (prepend, x, append) if it is not None]
    if len(parts) > 1:
        parts = [asarray(it, device=x.device) for it in parts]
        x = concatenate([it if it.ndim else full(edge, it) for it in parts], axis)
    lines = swapaxes(x, 0, axis)
    name = "not_equal" if lines.dtype.kind == "b" else "subtract"
    for _ in range(n):
        lines = elementwise(name, None, lines[1:], lines[:-1])
    return lines.swapaxes(0, axis)
