"""Statistics that are formulas of sums and sorts."""

from __future__ import annotations

import math

import numpy as np

from .. import _native
from .._report import UsageError
from ._basics import Axes, DType, Like, axes_of
from ._core import arrays, as_array, asarray, ndarray
from ._dtypes import promoted
from ._elementwise import clip, conjugate, from_parts, sqrt, where
from ._joining import atleast_2d
from ._reduce import count_of, mean, squared_size, sum
from ._shape import concatenate, diagonal, moveaxis
from ._sorting import sort

_METHODS = ("linear", "lower", "higher", "nearest", "midpoint")


def _sorted_lines(x: ndarray, axis: Axes, keepdims: bool) -> ndarray:
    """Merges the axes into a last one, and sorts it."""
    axes = axes_of(axis, x.ndim)
    lines = moveaxis(x, axes, range(-len(axes), 0))
    shape = [1 if index in axes else size for index, size in enumerate(x.shape)]
    kept = shape if keepdims else lines.shape[: x.ndim - len(axes)]
    return sort(lines.reshape(*kept, count_of(x, axis)))


def _unless_nan(lines: ndarray, result: ndarray) -> ndarray:
    """A line that holds NaN ends in it."""
    last = lines[..., -1]
    return where(last != last, math.nan, result) if lines.dtype.kind in "fc" else result


def median(x: Like, /, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """The middle value, or the mean of the middle two. It is NaN if any value is."""
    lines = _sorted_lines(as_array(x), axis, keepdims)
    count = lines.shape[-1]
    middle = mean(lines[..., max(count - 1, 0) // 2 : count // 2 + 1], -1)
    return _unless_nan(lines, middle) if count else middle


def quantile(
    x: Like, /, q: Like, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> ndarray:
    """The values below which these fractions of the values lie. The axes of `q` come first."""
    array = as_array(x)
    is_weak = type(q) in (int, float) and array.dtype.kind == "f"
    fractions = asarray(q, device=array.device).astype(np.float64)
    if array.dtype.kind in "bc":
        raise TypeError(f"quantile is not defined for {array.dtype}")
    if method not in _METHODS:
        raise UsageError(
            f"the method {method!r} is not supported; use one of {', '.join(_METHODS)}"
        )
    if fractions.ndim > 1 or not (
        0 <= q <= 1 if is_weak else ((fractions >= 0) & (fractions <= 1)).all()
    ):
        raise UsageError("q must be a number from 0 to 1, or a vector of them")
    lines = _sorted_lines(array, axis, keepdims)
    if not lines.shape[-1]:
        raise IndexError("an axis of size 0 has no quantiles")
    places, by_place = fractions * (lines.shape[-1] - 1), moveaxis(lines, -1, 0)
    rounded = {"lower": places // 1, "higher": -(-places // 1), "nearest": places.round()}

    def value(rounding: str) -> ndarray:
        return _native.take(by_place, [rounded[rounding].astype(np.int64)], True)

    if method in rounded:
        return _unless_nan(lines, value(method))
    dtype = array.dtype if is_weak else promoted(array.dtype, np.float64)
    below, above = (value(rounding).astype(dtype, copy=False) for rounding in ("lower", "higher"))
    share = places % 1 if method == "linear" else where(places % 1 > 0, 0.5, 0.0)
    share = share.astype(dtype).reshape((*share.shape, *[1] * (lines.ndim - 1)))
    # Measuring from the nearer end keeps the result between the two.
    step = above - below
    return _unless_nan(lines, where(share < 0.5, below + step * share, above - step * (1 - share)))


def percentile(
    x: Like, /, q: Like, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> ndarray:
    """`quantile`, for percentages."""
    array = as_array(x)
    fractions = (q if type(q) in (int, float) else as_array(q, array.device)) / 100
    return quantile(array, fractions, axis, method=method, keepdims=keepdims)


def ptp(x: Like, /, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """The maximum less the minimum."""
    array = as_array(x)
    return array.max(axis, keepdims=keepdims) - array.min(axis, keepdims=keepdims)


def average(
    x: Like, /, axis: int | None = None, weights: Like = None, *, keepdims: bool = False
) -> ndarray:
    """The weighted mean. The weights have the array's shape, or are a vector along the axis."""
    if weights is None:
        return mean(x, axis, keepdims=keepdims)
    array, given = arrays(x, weights)
    if given.shape != array.shape:
        if axis is None:
            raise TypeError("the axis must be given if the weights have another shape")
        if given.shape != (array.shape[axis],):
            raise UsageError(
                f"weights of shape {given.shape} do not match axis {axis} of {array.shape}"
            )
        given = moveaxis(given.reshape(given.size, *[1] * (array.ndim - 1)), 0, axis)
    given = given.astype(
        promoted(array.dtype, given.dtype, *([] if array.dtype.kind in "fc" else [np.float64]))
    )
    return sum(array * given, axis, keepdims=keepdims) / sum(given, axis, keepdims=keepdims)


def cov(
    m: Like,
    /,
    y: Like = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    *,
    dtype: DType = None,
) -> ndarray:
    """The covariance of each pair of variables, which are the rows unless `rowvar` is false."""
    given = arrays(m) if y is None else arrays(m, y)
    if any(part.ndim > 2 for part in given):
        raise UsageError(f"cov needs vectors or matrices, not {[part.shape for part in given]}")
    wanted = promoted(*(part.dtype for part in given), np.float64) if dtype is None else dtype
    parts = [part.T if part.ndim == 2 and not rowvar else atleast_2d(part) for part in given]
    rows = (concatenate(parts) if y is not None else parts[0]).astype(wanted, copy=False)
    centred = rows - mean(rows, 1, keepdims=True)
    divisor = max(rows.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    other = conjugate(centred) if centred.dtype.kind == "c" else centred
    return (centred @ other.T / float(divisor)).squeeze()


def corrcoef(x: Like, /, y: Like = None, rowvar: bool = True, *, dtype: DType = None) -> ndarray:
    """Pearson's correlation of each pair of variables, as in `cov`."""
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    deviations = sqrt(diagonal(covariance).real)
    found = covariance / deviations[:, None] / deviations
    if found.dtype.kind == "c":
        return from_parts(clip(found.real, -1, 1), clip(found.imag, -1, 1))
    return clip(found, -1, 1)


def _filled(x: Like, fill: float) -> tuple[ndarray, ndarray]:
    """The values with this one in place of NaN, and where they were not NaN."""
    array = as_array(x)
    is_number = array == array
    return where(is_number, array, fill) if array.dtype.kind in "fc" else array, is_number


def nansum(
    x: Like, /, axis: Axes = None, dtype: DType = None, *, keepdims: bool = False
) -> ndarray:
    """`sum`, without the values that are NaN."""
    return sum(_filled(x, 0)[0], axis, dtype, keepdims=keepdims)


def nanmean(x: Like, /, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """`mean`, without the values that are NaN."""
    values, is_number = _filled(x, 0)
    if values.dtype.kind not in "fc":
        return mean(values, axis, keepdims=keepdims)
    wide = promoted(values.dtype, np.float32)
    count = sum(is_number, axis, keepdims=keepdims).astype(wide)
    return (sum(values, axis, wide, keepdims=keepdims) / count).astype(values.dtype, copy=False)


def nanvar(x: Like, /, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> ndarray:
    """`var`, without the values that are NaN."""
    array = as_array(x)
    is_number = array == array
    squares = where(is_number, squared_size(array - nanmean(array, axis, keepdims=True)), 0)
    wide = promoted(squares.dtype, np.float32)
    count = (sum(is_number, axis, keepdims=keepdims) - ddof).astype(wide)
    variance = sum(squares, axis, wide, keepdims=keepdims) / count
    return where(count > 0, variance, math.nan).astype(squares.dtype, copy=False)


def nanstd(x: Like, /, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> ndarray:
    """`std`, without the values that are NaN."""
    return sqrt(nanvar(x, axis, ddof=ddof, keepdims=keepdims))


def _extreme_number(x: Like, name: str, fill: float, axis: Axes, keepdims: bool) -> ndarray:
    values, is_number = _filled(x, fill)
    found = getattr(values, name)(axis, keepdims=keepdims)
    is_float = values.dtype.kind == "f"
    return where(is_number.any(axis, keepdims=keepdims), found, math.nan) if is_float else found


def nanmin(x: Like, /, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """`min`, without the values that are NaN."""
    return _extreme_number(x, "min", math.inf, axis, keepdims)


def nanmax(x: Like, /, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """`max`, without the values that are NaN."""
    return _extreme_number(x, "max", -math.inf, axis, keepdims)
