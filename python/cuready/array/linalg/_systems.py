"""Cholesky's factor, linear systems and determinants.

A GPU has kernels of our own for these. They take small matrices, many at a time, and a large
triangular one is halved until its blocks are small. cuSOLVER takes the large ones if it can.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ... import _native
from ..._report import UsageError
from .._basics import Like
from .._core import arrays, ndarray
from .._creation import eye, index_array, tril
from .._dtypes import promoted
from .._elementwise import log, sign, where
from .._host import run_on_host
from .._products import conjugated
from .._shape import broadcast_to, concatenate, diagonal
from ._stacks import NO_CUSOLVER, check, matrices, stacked, unstacked

# The side of the blocks into which a triangular matrix is cut.
_BLOCK = 32
# One block of threads eliminates a whole matrix, which is too slow beyond this many rows. It is
# also slow beside cuSOLVER beyond this many columns.
_MAX_ELIMINATED = 256
_MAX_COLUMNS = 1024


class SlogdetResult(NamedTuple):
    """A determinant as its sign and the logarithm of its absolute value."""

    sign: ndarray
    logabsdet: ndarray


def _suits_own_kernels(stack: ndarray) -> bool:
    """They take all the matrices at once, and cuSOLVER one after another."""
    count, size, _ = stack.shape
    return size <= max(_BLOCK, min(4 * count, _MAX_ELIMINATED))


def _substitute(lower: ndarray, right: ndarray) -> None:
    """Overwrites `right` with the solution for the lower triangle of each matrix."""
    size = lower.shape[-1]
    if size > _BLOCK:
        half = -(-size // (2 * _BLOCK)) * _BLOCK
        _substitute(lower[:, :half, :half], right[:, :half])
        right[:, half:] -= lower[:, half:, :half] @ right[:, :half]
        _substitute(lower[:, half:, half:], right[:, half:])
    elif _native.is_on_gpu(right):
        _native.substitute(right, lower)
    else:
        right[...] = run_on_host(np.linalg.solve, tril(lower), right)


def _factor(stack: ndarray) -> None:
    """Overwrites the lower triangle of each matrix with its Cholesky factor."""
    size = stack.shape[-1]
    if size <= _BLOCK:
        return _native.factor_by_cholesky(stack)
    half = -(-size // (2 * _BLOCK)) * _BLOCK
    _factor(stack[:, :half, :half])
    upper = conjugated(stack[:, half:, :half].mT).copy()
    _substitute(stack[:, :half, :half], upper)
    stack[:, half:, :half] = conjugated(upper.mT)
    stack[:, half:, half:] -= stack[:, half:, :half] @ upper
    _factor(stack[:, half:, half:])


def cholesky(x: Like, /, *, upper: bool = False) -> ndarray:
    """The lower triangular `l` with `l @ l.mT.conj() == x`, or with `upper` the other factor."""
    array = matrices(x, are_square=True)
    if upper:
        return conjugated(cholesky(conjugated(array.mT)).mT)
    if not _native.is_on_gpu(array):
        return run_on_host(np.linalg.cholesky, array)  # type: ignore[no-any-return]
    stack = stacked(array)
    is_for_library = stack.shape[1] > _BLOCK and stack.shape[1] > 16 * len(stack)
    if found := is_for_library and _native.decompose("cholesky", stack):
        factors, failures = found
    else:
        _factor(factors := stack.copy())
        failures = ~(diagonal(factors, 0, 1, 2).real > 0)
    check(failures, "the matrix is not positive definite")
    return unstacked(tril(factors), array)


def _system(x1: Like, x2: Like) -> tuple[ndarray, ndarray, bool]:
    """Both sides in one type and with the same first axes, and whether the right is a vector."""
    a, b = arrays(x1, x2)
    a, is_vector = matrices(a, are_square=True), b.ndim == 1
    b = matrices(b[:, None] if is_vector else b)
    if b.shape[-2] != a.shape[-1]:
        raise UsageError(
            f"matrices of shape {a.shape} need as many rows on the right, not {b.shape[-2]}"
        )
    first, dtype = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), promoted(a.dtype, b.dtype)
    a, b = (
        broadcast_to(side.astype(dtype, copy=False), first + side.shape[-2:]) for side in (a, b)
    )
    return a, b, is_vector


def _solve_triangles(stack: ndarray, right: ndarray, is_lower: bool) -> ndarray:
    check(diagonal(stack, 0, 1, 2) == 0, "the matrix is singular")
    if is_lower:
        _substitute(stack, solution := right.copy())
        return solution
    # Reversing the order of the equations and of the unknowns makes an upper triangle a lower one.
    if stack.shape[-1] <= _BLOCK:
        solution = right.copy()
        _substitute(stack[:, ::-1, ::-1], solution[:, ::-1])
        return solution
    # A larger system needs matrix products, which are slow on reversed views, so it gets copies.
    _substitute(stack[:, ::-1, ::-1].copy(), solution := right[:, ::-1].copy())
    return solution[:, ::-1].copy()


def solve_triangular(x1: Like, x2: Like, /, *, lower: bool = False) -> ndarray:
    """`solve` for the upper or the lower triangle of each matrix. The rest is not read."""
    a, b, is_vector = _system(x1, x2)
    solution = unstacked(_solve_triangles(stacked(a), stacked(b), lower), a)
    return solution[..., 0] if is_vector else solution


def _solve_stack(a: ndarray, b: ndarray) -> ndarray:
    size = a.shape[-1]
    if _native.is_on_gpu(a) and b.size:
        is_for_library = not _suits_own_kernels(a) or b.shape[-1] > _MAX_COLUMNS
        if found := is_for_library and _native.decompose("solve", a, right=b):
            check(found[1], "the matrix is singular")
            return found[0]
        if size <= _MAX_ELIMINATED:
            _native.eliminate(both := concatenate([a, b], -1))
            return _solve_triangles(both[..., :size], both[..., size:], is_lower=False)
    return run_on_host(np.linalg.solve, a, b, reason=NO_CUSOLVER)  # type: ignore[no-any-return]


def solve(x1: Like, x2: Like, /) -> ndarray:
    """The `x` with `x1 @ x == x2`."""
    a, b, is_vector = _system(x1, x2)
    solution = unstacked(_solve_stack(stacked(a), stacked(b)), a)
    return solution[..., 0] if is_vector else solution


def inv(x: Like, /) -> ndarray:
    """The inverse of each matrix."""
    array = matrices(x, are_square=True)
    return solve(array, eye(array.shape[-1], dtype=array.dtype, device=array.device))


def _pivots(array: ndarray) -> ndarray | None:
    """For each matrix on a GPU, numbers whose product is its determinant, if it can find them."""
    stack = stacked(array)
    if not _native.is_on_gpu(array):
        return None
    if found := not _suits_own_kernels(stack) and _native.decompose("det", stack):
        pivots, is_exchanged = (
            diagonal(found[0], 0, 1, 2),
            found[1] != 1 + index_array(stack.shape[1], stack.device),
        )
        return unstacked(where(is_exchanged, -pivots, pivots), array)
    if stack.shape[1] > _MAX_ELIMINATED:
        return None
    _native.eliminate(stack := stack.copy())
    return unstacked(diagonal(stack, 0, 1, 2), array)


def det(x: Like, /) -> ndarray:
    """The determinant of each matrix."""
    array = matrices(x, are_square=True)
    if (pivots := _pivots(array)) is None:
        return run_on_host(np.linalg.det, array, reason=NO_CUSOLVER)  # type: ignore[no-any-return]
    return pivots.astype(promoted(array.dtype, np.float64)).prod(-1).astype(array.dtype, copy=False)


def slogdet(x: Like, /) -> SlogdetResult:
    """`det`, in a form that does not overflow."""
    array = matrices(x, are_square=True)
    if (pivots := _pivots(array)) is None:
        return SlogdetResult(*run_on_host(np.linalg.slogdet, array, reason=NO_CUSOLVER))
    return SlogdetResult(sign(pivots).prod(-1) + 0, log(abs(pivots)).sum(-1))
