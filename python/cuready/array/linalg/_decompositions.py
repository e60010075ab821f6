"""QR, eigenvalues and singular values. On a GPU without cuSOLVER they go to the host."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from ... import _native
from ..._report import UsageError
from .._basics import Like
from .._core import ndarray
from .._creation import triu
from .._dtypes import promoted
from .._host import run_on_host
from .._products import conjugated
from ._stacks import NO_CUSOLVER, check, matrices, stacked, unstacked

_NO_KERNEL = "there is no GPU version of it here; eigh has one, for Hermitian matrices"


class QRResult(NamedTuple):
    """Orthonormal columns, and an upper triangle."""

    Q: ndarray
    R: ndarray


class EighResult(NamedTuple):
    """Eigenvalues, and a column with the vector of each."""

    eigenvalues: ndarray
    eigenvectors: ndarray


class SVDResult(NamedTuple):
    """The factors of `U @ diag(S) @ Vh`, where `S` falls."""

    U: ndarray
    S: ndarray
    Vh: ndarray


def _by_cusolver(name: str, array: ndarray, **options: Any) -> list[ndarray] | None:
    found = _native.is_on_gpu(array) and _native.decompose(name, stacked(array), **options)
    if not found:
        return None
    if name != "qr":
        check(found[-1], f"{name} did not converge")
    return [unstacked(result, array) for result in found[:-1]]


def qr(x: Like, /, mode: Literal["reduced", "complete", "r"] = "reduced") -> Any:
    """`Q` and `R`. `Q` is square if the mode is "complete", and left out if it is "r"."""
    array = matrices(x)
    rows, rank = array.shape[-2], min(array.shape[-2:])
    columns = {"reduced": rank, "complete": rows, "r": 0}.get(mode)
    if columns is None:
        raise UsageError(f"mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    if found := _by_cusolver("qr", array, columns=columns):
        r = triu(found[1][..., : columns or rank, :])
        return r if mode == "r" else QRResult(found[0], r)
    results = run_on_host(np.linalg.qr, array, mode=mode, reason=NO_CUSOLVER)
    return results if mode == "r" else QRResult(*results)


def _lower_triangles(x: Like, part: str) -> ndarray:
    if part not in ("L", "U"):
        raise UsageError(f"UPLO must be 'L' or 'U', not {part!r}")
    array = matrices(x, are_square=True)
    return array if part == "L" else conjugated(array.mT)


def eigh(x: Like, /, UPLO: Literal["L", "U"] = "L") -> EighResult:
    """The rising eigenvalues and the vectors of Hermitian matrices. One triangle is read."""
    array = _lower_triangles(x, UPLO)
    return EighResult(
        *(_by_cusolver("eigh", array) or run_on_host(np.linalg.eigh, array, reason=NO_CUSOLVER))
    )


def eigvalsh(x: Like, /, UPLO: Literal["L", "U"] = "L") -> ndarray:
    """The eigenvalues of `eigh`."""
    array = _lower_triangles(x, UPLO)
    found = _by_cusolver("eigh", array, has_vectors=False)
    return found[0] if found else run_on_host(np.linalg.eigvalsh, array, reason=NO_CUSOLVER)


def _as_complex(x: ndarray) -> ndarray:
    return x.astype(promoted(x.dtype, np.complex64), copy=False)


def eig(x: Like, /) -> EighResult:
    """The complex eigenvalues and vectors of any square matrices. The host finds them."""
    found = run_on_host(np.linalg.eig, matrices(x, are_square=True), reason=_NO_KERNEL)
    return EighResult(*map(_as_complex, found))


def eigvals(x: Like, /) -> ndarray:
    """The eigenvalues of `eig`."""
    return _as_complex(
        run_on_host(np.linalg.eigvals, matrices(x, are_square=True), reason=_NO_KERNEL)
    )


def svd(x: Like, /, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """The singular value decomposition. `U` and `Vh` are square unless `full_matrices` is false."""
    array = matrices(x)
    found = _by_cusolver("svd", array, has_vectors=compute_uv, is_full=full_matrices and compute_uv)
    if not found:
        options = {"full_matrices": full_matrices, "compute_uv": compute_uv}
        results = run_on_host(np.linalg.svd, array, reason=NO_CUSOLVER, **options)
        return SVDResult(*results) if compute_uv else results
    u, values, v = found
    kept = slice(None if full_matrices else values.shape[-1])
    return SVDResult(u[..., kept], values, conjugated(v[..., kept].mT)) if compute_uv else values


def svdvals(x: Like, /) -> ndarray:
    """The singular values of `svd`."""
    return svd(x, compute_uv=False)  # type: ignore[no-any-return]
