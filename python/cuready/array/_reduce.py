"""Reductions. `axis` is one, several or None for all, and `keepdims` leaves them at size 1."""

from __future__ import annotations

import builtins
import math

from .. import _native
from .._report import UsageError
from ._basics import Axes, DType, Like, axes_of, numbers
from ._core import asarray, asarray_near, check_out, elementwise, ndarray, store_result
from ._dtypes import dtype_of, promoted

Out = ndarray | None


def _widened(x: Like, out: Out) -> Like:
    """As in NumPy, converts the input to the type of a floating-point `out` that is wider."""
    if out is None or check_out(out).dtype.kind != "f":
        return x
    array = asarray_near(out, x)
    return array.astype(promoted(array.dtype, out.dtype), copy=False)


def _reduce(
    name: str, x: Like, axis: Axes, out: Out, keepdims: bool, dtype: DType = None
) -> ndarray:
    array = x if type(x) is ndarray and dtype is None else asarray_near(out, x, dtype)
    result = _native.reduce(array, name, None if axis is None else numbers(axis), bool(keepdims))
    return store_result(out, result if dtype is None else result.astype(dtype, copy=False))


def _widened_floats(x: Like, out: Out) -> Like:
    """Like `_widened`, for a mean, which converts integers to float64 anyway."""
    if out is None:
        return x
    array = asarray_near(out, x)
    return _widened(array, out) if array.dtype.kind == "f" else array


def count_of(x: ndarray, axis: Axes) -> int:
    return math.prod(x.shape[index] for index in axes_of(axis, x.ndim))


def sum(
    x: Like, /, axis: Axes = None, dtype: DType = None, out: Out = None, keepdims: bool = False
) -> ndarray:
    """The sum. By default, that of integers or booleans has 64 bits."""
    return _reduce("sum", _widened(x, out) if dtype is None else x, axis, out, keepdims, dtype)


def prod(
    x: Like, /, axis: Axes = None, dtype: DType = None, out: Out = None, keepdims: bool = False
) -> ndarray:
    """The product, which has the type that a sum would have."""
    return _reduce("prod", _widened(x, out) if dtype is None else x, axis, out, keepdims, dtype)


def mean(
    x: Like, /, axis: Axes = None, dtype: DType = None, out: Out = None, keepdims: bool = False
) -> ndarray:
    """The mean. By default, that of integers or booleans is a float64."""
    if dtype is None:
        return _reduce("mean", _widened_floats(x, out), axis, out, keepdims)
    if dtype_of(dtype).kind in "fc":
        return _reduce("mean", x, axis, out, keepdims, dtype)
    array = asarray_near(out, x)
    return store_result(
        out, (sum(array, axis, dtype, None, keepdims) / count_of(array, axis)).astype(dtype)
    )


def min(x: Like, /, axis: Axes = None, out: Out = None, keepdims: bool = False) -> ndarray:
    """The least value, or NaN if there is one."""
    return _reduce("min", x, axis, out, keepdims)


def max(x: Like, /, axis: Axes = None, out: Out = None, keepdims: bool = False) -> ndarray:
    """The greatest value, or NaN if there is one."""
    return _reduce("max", x, axis, out, keepdims)


def argmin(x: Like, /, axis: Axes = None, out: Out = None, *, keepdims: bool = False) -> ndarray:
    """The index of the first minimum. Several axes are counted as one, in C's order."""
    return _reduce("argmin", x, axis, out, keepdims)


def argmax(x: Like, /, axis: Axes = None, out: Out = None, *, keepdims: bool = False) -> ndarray:
    """The index of the first maximum. Several axes are counted as one, in C's order."""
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


def squared_size(x: ndarray) -> ndarray:
    """`abs(x) ** 2`, without a square root on the way."""
    return x.real**2 + x.imag**2 if x.dtype.kind == "c" else x**2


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
    """The variance. `ddof`, also called `correction`, is subtracted from the divisor."""
    if ddof and correction:
        raise UsageError("ddof and correction mean the same; give only one of them")
    x = asarray_near(out, _widened_floats(x, out) if dtype is None else x, dtype)
    if x.dtype.kind == "f" and x.itemsize == 2:
        wide = var(x, axis, "float32", None, ddof, keepdims, correction=correction)
        return store_result(out, wide.astype(x.dtype))
    squares = sum(squared_size(x - mean(x, axis, keepdims=True)), axis, keepdims=keepdims)
    divisor = builtins.max(float(count_of(x, axis) - ddof - correction), 0.0)
    return store_result(out, squares / divisor)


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
    x = asarray_near(out, _widened_floats(x, out) if dtype is None else x)
    variance = var(x, axis, dtype, None, ddof, keepdims, correction=correction)
    return store_result(out, elementwise("sqrt", None, variance))
