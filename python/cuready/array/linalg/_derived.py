"""Norms, and what is computed from other decompositions."""

from __future__ import annotations

import math
import operator

import numpy as np

from ..._report import UsageError
from .. import _products, _shape
from .._basics import Axes, DType, Like, axes_of
from .._core import arrays, as_array, asarray, ndarray
from .._creation import eye, zeros
from .._elementwise import sqrt, where
from .._products import conjugated
from .._reduce import squared_size
from .._shape import broadcast_to, expand_dims, moveaxis
from ._decompositions import svd, svdvals
from ._stacks import matrices
from ._systems import inv

Order = float | str | None


def _inexact(x: Like) -> ndarray:
    array = as_array(x)
    return array if array.dtype.kind in "fc" else array.astype(np.float64)


def _greatest(x: ndarray, axes: Axes, keepdims: bool = False) -> ndarray:
    """The maximum of values that are not negative, which is 0 if there are none."""
    return x.max(axes, keepdims=keepdims) if x.size else x.sum(axes, keepdims=keepdims)


def vector_norm(
    x: Like, /, *, axis: Axes = None, keepdims: bool = False, ord: Order = 2
) -> ndarray:
    """The norm of the vectors along these axes, or of all the values."""
    array = _inexact(x)
    if isinstance(ord, str):
        raise UsageError(f"{ord!r} is no order of a vector's norm")
    if array.itemsize == 2:
        wide = vector_norm(array.astype(np.float32), axis=axis, keepdims=keepdims, ord=ord)
        return wide.astype(array.dtype)
    if ord is None or ord == 2:
        return sqrt(squared_size(array).sum(axis, keepdims=keepdims))
    sizes = abs(array)
    if math.isinf(ord):
        return _greatest(sizes, axis, keepdims) if ord > 0 else sizes.min(axis, keepdims=keepdims)
    if ord in (0, 1):
        return (sizes if ord else sizes != 0).sum(axis, sizes.dtype, keepdims=keepdims)
    return (sizes ** float(ord)).sum(axis, keepdims=keepdims) ** float(1 / ord)


def matrix_norm(x: Like, /, *, keepdims: bool = False, ord: Order = "fro") -> ndarray:
    """The norm of each matrix: "fro", "nuc", or that of order ±1, ±2 or ±inf."""
    array = _inexact(x)
    axes_of((-2, -1), array.ndim)
    if ord is None or ord == "fro":
        return vector_norm(array, axis=(-2, -1), keepdims=keepdims)
    if ord == "nuc":
        found = svdvals(array).sum(-1)
    elif not isinstance(ord, str) and abs(ord) in (1, 2, math.inf):
        sizes = svdvals(array) if abs(ord) == 2 else abs(array).sum(-2 if abs(ord) == 1 else -1)
        found = _greatest(sizes, -1) if ord > 0 else sizes.min(-1)
    else:
        raise UsageError(f"{ord!r} is no order of a matrix's norm")
    return found[..., None, None] if keepdims else found


def norm(x: Like, /, ord: Order = None, axis: Axes = None, keepdims: bool = False) -> ndarray:
    """`vector_norm` over one axis, `matrix_norm` over two, or by default the 2-norm of all."""
    array = as_array(x)
    axes = axes_of(axis, array.ndim)
    if len(axes) == 1 or axis is None and ord is None:
        return vector_norm(array, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise UsageError(f"a norm is taken over one axis or two, not {len(axes)}")
    found = matrix_norm(moveaxis(array, axes, (-2, -1)), ord=ord)
    return expand_dims(found, axes) if keepdims else found


def _are_significant(values: ndarray, array: ndarray, rtol: Like) -> ndarray:
    """Whether each singular value exceeds the greatest one of its matrix times the tolerance."""
    if rtol is None:
        rtol = max(array.shape[-2:]) * float(np.finfo(values.dtype).eps)
    scale = asarray(rtol, values.dtype, device=values.device)[..., None]
    return values > _greatest(values, -1, keepdims=True) * scale


def matrix_rank(x: Like, /, tol: Like = None, *, rtol: Like = None) -> ndarray:
    """How many singular values exceed `tol`, or the greatest one times `rtol`."""
    array = as_array(x)
    if array.ndim < 2:
        return array.any().astype(np.int64)
    values = svdvals(array)
    if tol is None:
        return _are_significant(values, array, rtol).sum(-1)
    return (values > as_array(tol, array.device)[..., None]).sum(-1)


def _pseudo_inverse(array: ndarray, rtol: Like) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """Two factors of the pseudo-inverse, the singular values, and which of those count."""
    u, values, vh = svd(array, full_matrices=False)
    counts = _are_significant(values, array, rtol)
    return (
        conjugated(vh.mT) * where(counts, 1 / values, 0)[..., None, :],
        conjugated(u.mT),
        values,
        counts,
    )


def pinv(x: Like, /, rcond: Like = None, *, rtol: Like = None) -> ndarray:
    """The pseudo-inverse. Singular values up to the greatest one times `rtol` count as zero."""
    left, right, _, _ = _pseudo_inverse(matrices(x), rtol if rcond is None else rcond)
    return left @ right


def lstsq(
    x1: Like, x2: Like, /, rcond: float | None = None
) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """The least-squares solution, the squared residuals, the rank and the singular values."""
    a, b = arrays(x1, x2)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(f"shapes {a.shape} and {b.shape} are no linear system")
    left, right, values, counts = _pseudo_inverse(matrices(a), rcond)
    solution, rank = left @ (right @ b), counts.sum()
    residuals = squared_size(b - a @ solution).sum(0).reshape(-1)
    if not len(a) > a.shape[1] == int(rank):
        residuals = zeros(0, residuals.dtype, device=a.device)
    return solution, residuals, rank, values


def matrix_power(x: Like, /, n: int) -> ndarray:
    """Each square matrix to a whole power, by repeated squaring."""
    array, count = as_array(x), operator.index(n)
    if array.ndim < 2 or array.shape[-1] != array.shape[-2]:
        raise np.linalg.LinAlgError(
            f"the last two axes must be square matrices, but the shape is {array.shape}"
        )
    if not count:
        return broadcast_to(
            eye(array.shape[-1], dtype=array.dtype, device=array.device), array.shape
        ).copy()
    base = inv(array) if count < 0 else array
    product = base.copy()
    for bit in f"{abs(count):b}"[1:]:
        product = product @ product @ base if bit == "1" else product @ product
    return product


def diagonal(x: Like, /, *, offset: int = 0) -> ndarray:
    """A view of a diagonal of each matrix."""
    return _shape.diagonal(x, offset, -2, -1)


def trace(x: Like, /, *, offset: int = 0, dtype: DType = None) -> ndarray:
    """The sum of a diagonal of each matrix."""
    return _products.trace(x, offset, -2, -1, dtype)


def outer(x1: Like, x2: Like, /) -> ndarray:
    """The product of each value of one vector with each of another."""
    a, b = arrays(x1, x2)
    if (a.ndim, b.ndim) != (1, 1):
        raise UsageError(f"outer needs two vectors, but the shapes are {a.shape} and {b.shape}")
    return _products.outer(a, b)
