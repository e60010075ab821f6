"""Checks matrices, and arranges them as one stack."""

from __future__ import annotations

import math

import numpy as np
from numpy.linalg import LinAlgError

from .._basics import Like
from .._core import as_array, ndarray

NO_CUSOLVER = "no cuSOLVER that fits the GPU is installed; NVIDIA's package nvidia-cusolver has one"


def matrices(x: Like, *, are_square: bool = False) -> ndarray:
    """The array as floats of at least 32 bits, after checking that it holds matrices."""
    array = as_array(x)
    if array.ndim < 2 or are_square and array.shape[-1] != array.shape[-2]:
        kind = "square matrices" if are_square else "matrices"
        raise LinAlgError(f"the last two axes must be {kind}, but the shape is {array.shape}")
    if array.dtype.kind == "f" and array.itemsize == 2:
        raise TypeError(f"linalg does not support {array.dtype}; convert it to float32")
    return array if array.dtype.kind in "fc" else array.astype(np.float64)


def stacked(x: ndarray) -> ndarray:
    """The matrices along a single first axis."""
    return x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:])


def unstacked(result: ndarray, like: ndarray) -> ndarray:
    """Gives a result for each matrix of `stacked(like)` the first axes of `like`."""
    return result.reshape((*like.shape[:-2], *result.shape[1:]))


def check(has_failed: ndarray, problem: str) -> None:
    """Raises if the decomposition of any matrix has failed, which waits for them."""
    if has_failed.any() if has_failed.size != 1 else has_failed:
        raise LinAlgError(problem)
