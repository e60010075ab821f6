"""Discrete Fourier transforms, as in `numpy.fft`.

`n` or `s` cuts the input, or pads it with zeros. `norm` says which direction is divided by the
length: "backward", "forward", or "ortho" for both by its root.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from .. import _native
from .._report import UsageError
from ._basics import Axes, DType, Like, axes_of, axis_of, numbers
from ._core import as_array, ndarray
from ._creation import Device, index_array, zeros
from ._dtypes import promoted
from ._elementwise import conjugate, where
from ._fourier import transform
from ._host import run_on_host
from ._shape import roll

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

Norm = Literal["backward", "ortho", "forward"] | None
Sizes = Sequence[int] | None
_OPPOSITES: dict[Norm, Norm] = {
    None: "forward",
    "backward": "forward",
    "ortho": "ortho",
    "forward": "backward",
}


def _resized(x: ndarray, sizes: dict[int, int]) -> ndarray:
    """Cuts these axes, or pads them with zeros."""
    shape = tuple(sizes.get(axis, size) for axis, size in enumerate(x.shape))
    part = x if shape == x.shape else x[tuple(map(slice, shape))]
    if part.shape == shape:
        return part
    padded = zeros(shape, x.dtype, device=x.device)
    padded[tuple(map(slice, part.shape))] = part
    return padded


def _axes_and_sizes(
    x: ndarray, s: Sizes, axes: Sizes, is_to_real: bool
) -> tuple[list[int], list[int]]:
    given = range(-(x.ndim if s is None else len(s)), 0) if axes is None else axes
    found = [axis_of(axis, x.ndim) for axis in numbers(given)]
    sizes = [-1] * len(found) if s is None else numbers(s)
    if len(sizes) != len(found) or len(set(found)) < len(found):
        raise UsageError(f"the axes {axes} must be distinct, and as many as the sizes {s}")
    sizes = [x.shape[axis] if size == -1 else size for axis, size in zip(found, sizes, strict=True)]
    if is_to_real and s is None and sizes:
        sizes[-1] = 2 * (sizes[-1] - 1)
    if any(size < 1 for size in sizes):
        raise UsageError(f"a transform needs at least one value on each axis, not {sizes}")
    return found, sizes


def _transform(x: Like, s: Sizes, axes: Sizes, norm: Norm, like: Any) -> ndarray:
    """The transform that `like` is in NumPy."""
    array, is_inverse = as_array(x), like in (np.fft.ifftn, np.fft.irfftn)
    is_from_real, is_to_real = like is np.fft.rfftn, like is np.fft.irfftn
    if norm not in _OPPOSITES:
        raise UsageError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    if is_from_real and array.dtype.kind == "c":
        raise TypeError(f"this transform needs real values, not {array.dtype}")
    found, sizes = _axes_and_sizes(array, s, axes, is_to_real)
    spectrum_type = promoted(array.dtype if array.dtype.kind in "fc" else np.float64, np.complex64)
    real_type = np.finfo(spectrum_type).dtype
    if not found:
        return array.copy()
    if not _native.is_on_gpu(array):
        array = array.astype(promoted(real_type, array.dtype), copy=False)
        result: ndarray = run_on_host(like, array, s=sizes, axes=found, norm=norm)
        return result.astype(real_type if is_to_real else spectrum_type, copy=False)
    array = array.astype(real_type if is_from_real else spectrum_type, copy=False)
    wanted = dict(zip(found, sizes, strict=True))
    if is_to_real:
        wanted[found[-1]] = sizes[-1] // 2 + 1
    # Axes in their own order need no transposing, but a real transform halves the last named.
    order = [*sorted(found[:-1]), found[-1]] if is_from_real or is_to_real else sorted(found)
    result = transform(
        _resized(array, wanted), order, is_inverse, sizes[-1] if is_to_real else None
    )
    power = {"ortho": 0.5, "forward": 1}.get((_OPPOSITES[norm] if is_inverse else norm) or "", 0)
    return result * math.prod(sizes) ** -power if power else result


def fft(x: Like, /, n: int | None = None, axis: int = -1, norm: Norm = None) -> ndarray:
    """The transform, along one axis."""
    return _transform(x, None if n is None else [n], [axis], norm, np.fft.fftn)


def fft2(x: Like, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = None) -> ndarray:
    """`fftn` of two axes."""
    return _transform(x, s, axes, norm, np.fft.fftn)


def fftn(x: Like, /, s: Sizes = None, axes: Sizes = None, norm: Norm = None) -> ndarray:
    """The transform, along these axes or all."""
    return _transform(x, s, axes, norm, np.fft.fftn)


def ifft(x: Like, /, n: int | None = None, axis: int = -1, norm: Norm = None) -> ndarray:
    """The inverse transform, along one axis."""
    return _transform(x, None if n is None else [n], [axis], norm, np.fft.ifftn)


def ifft2(x: Like, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = None) -> ndarray:
    """`ifftn` of two axes."""
    return _transform(x, s, axes, norm, np.fft.ifftn)


def ifftn(x: Like, /, s: Sizes = None, axes: Sizes = None, norm: Norm = None) -> ndarray:
    """The inverse transform, along these axes or all."""
    return _transform(x, s, axes, norm, np.fft.ifftn)


def rfft(x: Like, /, n: int | None = None, axis: int = -1, norm: Norm = None) -> ndarray:
    """Half the spectrum of real values, along one axis."""
    return _transform(x, None if n is None else [n], [axis], norm, np.fft.rfftn)


def rfft2(x: Like, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = None) -> ndarray:
    """`rfftn` of two axes."""
    return _transform(x, s, axes, norm, np.fft.rfftn)


def rfftn(x: Like, /, s: Sizes = None, axes: Sizes = None, norm: Norm = None) -> ndarray:
    """Half the spectrum of real values, along these axes or all."""
    return _transform(x, s, axes, norm, np.fft.rfftn)


def irfft(x: Like, /, n: int | None = None, axis: int = -1, norm: Norm = None) -> ndarray:
    """The real values that have this half of a spectrum, along one axis."""
    return _transform(x, None if n is None else [n], [axis], norm, np.fft.irfftn)


def irfft2(x: Like, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = None) -> ndarray:
    """`irfftn` of two axes."""
    return _transform(x, s, axes, norm, np.fft.irfftn)


def irfftn(x: Like, /, s: Sizes = None, axes: Sizes = None, norm: Norm = None) -> ndarray:
    """The real values that have this half of a spectrum, along these axes or all."""
    return _transform(x, s, axes, norm, np.fft.irfftn)


def hfft(x: Like, /, n: int | None = None, axis: int = -1, norm: Norm = None) -> ndarray:
    """The real spectrum of a Hermitian signal, given its first half."""
    return irfft(conjugate(x), n, axis, _OPPOSITES.get(norm, norm))


def ihfft(x: Like, /, n: int | None = None, axis: int = -1, norm: Norm = None) -> ndarray:
    """The inverse of `hfft`."""
    return conjugate(rfft(x, n, axis, _OPPOSITES.get(norm, norm)))


def fftfreq(n: int, /, d: float = 1.0, *, dtype: DType = None, device: Device = None) -> ndarray:
    """The frequency of each term of `fft`, for `n` samples that are `d` apart."""
    steps = index_array(n, device)
    return (where(steps < (n + 1) // 2, steps, steps - n) * (1 / (n * d))).astype(dtype, copy=False)


def rfftfreq(n: int, /, d: float = 1.0, *, dtype: DType = None, device: Device = None) -> ndarray:
    """The frequency of each term of `rfft`."""
    return (index_array(n // 2 + 1, device) * (1 / (n * d))).astype(dtype, copy=False)


def _shifted(x: Like, axes: Axes, sign: int) -> ndarray:
    array = as_array(x)
    found = axes_of(axes, array.ndim)
    return roll(array, [sign * (array.shape[axis] // 2) for axis in found], found)


def fftshift(x: Like, /, axes: Axes = None) -> ndarray:
    """Moves the term of frequency zero to the middle of these axes, or of all."""
    return _shifted(x, axes, 1)


def ifftshift(x: Like, /, axes: Axes = None) -> ndarray:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)
