"""Products of vectors and matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .. import _native
from .._report import UsageError
from ._basics import DType, Like, Shape, axes_of
from ._core import arrays, ndarray, store_result
from ._shape import broadcast_arrays, diagonal, moveaxis, stack


def conjugated(x: ndarray) -> ndarray:
    """The complex conjugate, or the array itself if it is real."""
    return _native.conj(x) if x.dtype.kind == "c" else x


def matmul(x1: Like, x2: Like, /, out: ndarray | None = None) -> ndarray:
    """`x1 @ x2`: the last two axes are multiplied, and the others are broadcast."""
    a, b = arrays(x1, x2, out=out)
    return store_result(out, a @ b)


def tensordot(x1: Like, x2: Like, /, axes: int | Sequence[Shape] = 2) -> ndarray:
    """Sums the products over the given axes, or over the last N of `x1` and first N of `x2`."""
    a, b = arrays(x1, x2)
    left, right = axes if isinstance(axes, Sequence) else (range(-axes, 0), range(axes))
    left, right = axes_of(left, a.ndim), axes_of(right, b.ndim)
    summed = [a.shape[axis] for axis in left]
    if summed != [b.shape[axis] for axis in right]:
        raise UsageError(f"axes {left} of shape {a.shape} do not match axes {right} of {b.shape}")
    a, b = moveaxis(a, left, range(-len(left), 0)), moveaxis(b, right, range(len(right)))
    rows, columns, inner = a.shape[: a.ndim - len(left)], b.shape[len(right) :], math.prod(summed)
    product = a.reshape(math.prod(rows), inner) @ b.reshape(inner, math.prod(columns))
    return product.reshape((*rows, *columns))


def dot(a: Like, b: Like, out: ndarray | None = None) -> ndarray:
    """Sums the products over the last axis of `a`, and the last but one, or only one, of `b`."""
    if out is None and type(a) is type(b) is ndarray and a.ndim and 0 < b.ndim <= 2:
        return a @ b
    x, y = arrays(a, b, out=out)
    if not x.ndim or not y.ndim:
        return store_result(out, x * y)
    return store_result(out, x @ y if y.ndim <= 2 else tensordot(x, y, (-1, -2)))


def inner(a: Like, b: Like, /) -> ndarray:
    """Sums the products over the last axis of each."""
    x, y = arrays(a, b)
    return tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


def outer(a: Like, b: Like, out: ndarray | None = None) -> ndarray:
    """The product of each value of `a` with each of `b`, as a matrix."""
    x, y = arrays(a, b, out=out)
    return store_result(out, x.reshape(x.size, 1) * y.reshape(-1))


def vecdot(x1: Like, x2: Like, /, *, axis: int = -1) -> ndarray:
    """Sums the products over one axis, and broadcasts the others. `x1` is conjugated."""
    a, b = arrays(x1, x2)
    if not a.ndim or not b.ndim:
        raise UsageError("vecdot needs arrays with at least one axis")
    a, b = moveaxis(conjugated(a), axis, -1), moveaxis(b, axis, -1)
    return (a[..., None, :] @ b[..., None]).squeeze((-2, -1))


def vdot(a: Like, b: Like, /) -> ndarray:
    """`vecdot` of all the values of each, in C's order."""
    x, y = arrays(a, b)
    return conjugated(x).reshape(-1) @ y.reshape(-1)


def kron(a: Like, b: Like, /) -> ndarray:
    """The Kronecker product: a block of `b` for each value of `a`, times that value."""
    x, y = arrays(a, b)
    ndim = max(x.ndim, y.ndim)
    outer_sizes, inner_sizes = ((1,) * (ndim - it.ndim) + it.shape for it in (x, y))
    blocks = x.reshape([n for size in outer_sizes for n in (size, 1)])
    products = blocks * y.reshape([n for size in inner_sizes for n in (1, size)])
    return products.reshape([m * n for m, n in zip(outer_sizes, inner_sizes, strict=True)])


def cross(x1: Like, x2: Like, /, *, axis: int = -1) -> ndarray:
    """The cross product of the vectors of three values along an axis."""
    given = [moveaxis(array, axis, -1) for array in arrays(x1, x2)]
    if any(array.shape[-1] != 3 for array in given):
        raise UsageError(
            f"cross needs vectors of 3 values, not of {[it.shape[-1] for it in given]}"
        )
    a, b = (moveaxis(array, -1, 0) for array in broadcast_arrays(*given))
    return stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)], axis)


def trace(
    x: Like, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DType = None
) -> ndarray:
    """The sum of a diagonal."""
    return diagonal(x, offset, axis1, axis2).sum(-1, dtype)
