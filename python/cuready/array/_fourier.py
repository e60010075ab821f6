"""Unscaled Fourier transforms on a GPU: by cuFFT if one fits, and else by our own kernels."""

from __future__ import annotations

import math

import numpy as np

from .. import _native
from ._core import ndarray
from ._creation import index_array, zeros
from ._dtypes import promoted
from ._elementwise import conjugate, exp
from ._shape import concatenate, moveaxis

# cuFFT transforms at most this many axes at once.
_MAX_AXES = 3


def _by_chirps(x: ndarray, is_inverse: bool) -> ndarray:
    """Bluestein's method: a transform of any length, as a convolution of a power of 2."""
    size = x.shape[-1]
    padded_size = 1 << (2 * size - 2).bit_length()
    steps = index_array(size, x.device)
    sign = 1j if is_inverse else -1j
    chirp = exp(steps * steps % (2 * size) * (sign * math.pi / size)).astype(x.dtype)
    signal = zeros((*x.shape[:-1], padded_size), x.dtype, device=x.device)
    kernel = zeros(padded_size, x.dtype, device=x.device)
    signal[..., :size] = x * chirp
    kernel[:size] = conjugate(chirp)
    kernel[padded_size - size + 1 :] = conjugate(chirp[:0:-1])
    product = _rows(signal, is_inverse=False) * _rows(kernel / padded_size, is_inverse=False)
    return _rows(product, is_inverse=True)[..., :size] * chirp


def _rows(x: ndarray, is_inverse: bool) -> ndarray:
    found = _native.transform_rows(x, is_inverse)
    return _by_chirps(x, is_inverse) if found is None else found


def _by_own_kernels(x: ndarray, axes: range, is_inverse: bool) -> ndarray:
    x = x.astype(promoted(x.dtype, np.complex64), copy=False)
    for axis in reversed(axes):
        x = moveaxis(_rows(moveaxis(x, axis, -1), is_inverse), -1, axis)
    return x


def _to_real(half: ndarray, count: int, size: int) -> ndarray:
    """Transforms half a spectrum along the last `count` axes, into rows of `size` reals."""
    others, symmetric = range(-count, -1), half.copy()
    # The first term of a row mirrors itself, and so does the last if the size is even. NumPy
    # ignores what is not symmetric in them, and cuFFT's result would be undefined.
    ends = (..., slice(None, None, size if size % 2 else size // 2))
    mirrored = half[ends]
    for axis in others:
        length = half.shape[axis]
        opposite = (length - index_array(length, half.device)) % length
        mirrored = _native.take(mirrored.swapaxes(0, axis), [opposite], True).swapaxes(0, axis)
    symmetric[ends] = (half[ends] + conjugate(mirrored)) * 0.5
    found = _native.transform_by_cufft(symmetric, count, True, size)
    if found is not None:
        return found
    half = _by_own_kernels(half, others, is_inverse=True)
    whole = concatenate([half, conjugate(half[..., (size - 1) // 2 : 0 : -1])], -1)
    return _rows(whole, is_inverse=True).real


def _last_axes(x: ndarray, count: int, is_inverse: bool, real_size: int | None) -> ndarray:
    if real_size is not None:
        return _to_real(x, count, real_size)
    found = _native.transform_by_cufft(x, count, is_inverse, None)
    if found is not None:
        return found
    rows = _by_own_kernels(x, range(-1, 0), is_inverse)
    rows = rows if x.dtype.kind == "c" else rows[..., : x.shape[-1] // 2 + 1]
    return _by_own_kernels(rows, range(-count, -1), is_inverse)


def transform(
    x: ndarray, axes: list[int], is_inverse: bool, real_size: int | None = None
) -> ndarray:
    """Transforms these distinct axes.

    Real values give half a spectrum along the last of them. Such a half gives real values if
    `real_size` says how many.
    """
    earlier, group = axes[:-_MAX_AXES], axes[-_MAX_AXES:]
    if earlier and real_size is not None:
        return transform(transform(x, earlier, is_inverse), group, is_inverse, real_size)
    places = range(x.ndim - len(group), x.ndim)
    if axes == list(places):
        return _last_axes(x, len(axes), is_inverse, real_size)
    found = _last_axes(moveaxis(x, group, places), len(group), is_inverse, real_size)
    found = moveaxis(found, places, group)
    return transform(found, earlier, is_inverse) if earlier else found
