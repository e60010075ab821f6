"""Running sums and products, and differences."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import _native
from .._report import UsageError
from ._basics import DType, Like, axis_of
from ._core import as_array, asarray, elementwise, ndarray
from ._creation import full
from ._elementwise import copysign, isfinite, where
from ._shape import concatenate, swapaxes


def _float_products(x: ndarray, axis: int) -> ndarray:
    """A GPU joins the products of runs, which can overflow even if no product from the start does.

    So they are taken as float64. If one still overflows and then meets a zero, the result is NaN,
    which is repaired here from the signs.
    """
    if not _native.is_on_gpu(x):
        return _native.cumprod(x, axis)
    products = _native.cumprod(x.astype(np.float64, copy=False), axis)
    signs = where(isfinite(x), copysign(1.0, x), math.nan).astype(np.float32, copy=False)
    zeros = _native.cumprod(signs, axis) * 0
    return where(products != products, zeros, products).astype(x.dtype, copy=False)


def _complex_products(x: ndarray, axis: int) -> ndarray:
    """Each pass multiplies every value by the product that ends twice as far back as before."""
    lines, distance = swapaxes(x, 0, axis).copy(), 1
    while distance < len(lines):
        lines[distance:] *= lines[:-distance]
        distance *= 2
    return swapaxes(lines, 0, axis)


def _scan(x: ndarray, axis: int | None, dtype: DType, is_sum: bool, has_initial: bool) -> ndarray:
    if axis is None and x.ndim > 1:
        raise UsageError(f"the axis must be given for an array of {x.ndim} axes")
    x = asarray(x if x.ndim else x[None], dtype)
    axis = axis_of(axis or 0, x.ndim)
    products = {"f": _float_products, "c": _complex_products}.get(x.dtype.kind, _native.cumprod)
    result = asarray(_native.cumsum(x, axis) if is_sum else products(x, axis), dtype)
    if not has_initial:
        return result
    edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return concatenate(
        [full(edge, 0 if is_sum else 1, result.dtype, device=x.device), result], axis
    )


def cumulative_sum(
    x: Like, /, *, axis: int | None = None, dtype: DType = None, include_initial: bool = False
) -> ndarray:
    """The sum of each value and those before it on the axis."""
    return _scan(as_array(x), axis, dtype, is_sum=True, has_initial=include_initial)


def cumulative_prod(
    x: Like, /, *, axis: int | None = None, dtype: DType = None, include_initial: bool = False
) -> ndarray:
    """The product of each value and those before it on the axis."""
    return _scan(as_array(x), axis, dtype, is_sum=False, has_initial=include_initial)


def cumsum(x: Like, /, axis: int | None = None, dtype: DType = None) -> ndarray:
    """`cumulative_sum`, of all the values in C's order if no axis is given."""
    return cumulative_sum(as_array(x).reshape(-1) if axis is None else x, axis=axis, dtype=dtype)


def cumprod(x: Like, /, axis: int | None = None, dtype: DType = None) -> ndarray:
    """`cumulative_prod`, of all the values in C's order if no axis is given."""
    return cumulative_prod(as_array(x).reshape(-1) if axis is None else x, axis=axis, dtype=dtype)


def diff(
    x: Like, /, n: int = 1, axis: int = -1, prepend: Like = None, append: Like = None
) -> ndarray:
    """The difference between each value and the one before it on the axis, taken `n` times."""
    if n < 0:
        raise UsageError(f"n must not be negative, but it is {n}")
    if n == 0:
        return asarray(x)
    x = asarray(x)
    if not x.ndim:
        raise UsageError("diff needs an array with at least one axis")
    axis = axis_of(axis, x.ndim)
    edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    parts: list[Any] = [part for part in (prepend, x, append) if part is not None]
    if len(parts) > 1:
        parts = [asarray(part, device=x.device) for part in parts]
        x = concatenate([part if part.ndim else full(edge, part) for part in parts], axis)
    lines = swapaxes(x, 0, axis)
    name = "not_equal" if lines.dtype.kind == "b" else "subtract"
    for _ in range(n):
        lines = elementwise(name, None, lines[1:], lines[:-1])
    return lines.swapaxes(0, axis)
