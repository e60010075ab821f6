"""Counting values in bins. On a GPU, sums of weights are added in an order that varies."""

from __future__ import annotations

import operator

import numpy as np

from .. import _native
from .._report import UsageError
from ._basics import Like
from ._core import arrays, as_array, asarray, ndarray
from ._dtypes import host_type, promoted
from ._elementwise import clip, where
from ._scan import diff
from ._sorting import searchsorted


def _weights(weights: Like, values: ndarray) -> ndarray | None:
    found = None if weights is None else as_array(weights, values.device)
    if found is not None and found.shape != values.shape:
        raise UsageError(f"weights of shape {found.shape} do not match values of {values.shape}")
    return found


def bincount(x: Like, /, weights: Like = None, minlength: int = 0) -> ndarray:
    """How often each number from 0 on occurs in a vector, or the float64 sum of its weights."""
    values = as_array(x)
    if values.dtype.kind not in "biu" and (values.size or not isinstance(x, list | tuple)):
        raise TypeError(f"bincount needs integers, not {values.dtype}")
    if values.ndim != 1 or operator.index(minlength) < 0:
        raise UsageError(
            f"bincount needs a vector and minlength >= 0, not {values.shape} and {minlength}"
        )
    given = _weights(weights, values)
    if given is not None and given.dtype.kind == "c":
        raise TypeError(f"bincount needs real weights, not {given.dtype}")
    if values.dtype.kind not in "iu":
        values = values.astype(np.int32)
    # One pass finds both the greatest value and whether any is negative.
    limit = np.iinfo(values.dtype).max
    greatest = int(values.view(f"uint{8 * values.itemsize}").max()) if values.size else -1
    if greatest > limit:
        raise UsageError("bincount needs numbers that are not negative")
    summed = None if given is None or not values.size else given.astype(np.float64, copy=False)
    return _native.bincount(values, max(greatest + 1, minlength), summed)


def _even_bins(
    values: ndarray, count: int, ends: tuple[float, float] | None
) -> tuple[ndarray, ndarray]:
    """The edges of equal bins, and each value's bin or else -1."""
    if ends is None:
        ends = (values.min().item(), values.max().item()) if values.size else (0, 1)
        ends = tuple(np.array(ends, host_type(values.dtype)))
    host_edges = np.histogram_bin_edges(np.empty(0, host_type(values.dtype)), count, ends)
    edges = asarray(host_edges, device=values.device)
    first, last = host_edges[[0, -1]].tolist()
    values = values.astype(promoted(edges.dtype, np.float32), copy=False)
    guess = clip(((values - first) / (last - first) * count).astype(np.int32), 0, count - 1)
    # The guess can be one off beside an edge, and the edges decide.
    lower, upper = (_native.take(part, [guess], True) for part in (edges, edges[1:]))
    bins = guess - (values < lower) + ((values >= upper) & (guess < count - 1))
    return edges, where((values >= first) & (values <= last), bins, -1)


def histogram(
    x: Like,
    /,
    bins: Like = 10,
    range: tuple[float, float] | None = None,
    density: bool | None = None,
    weights: Like = None,
) -> tuple[ndarray, ndarray]:
    """The counts in this many equal bins, or between these edges, and the edges."""
    values = as_array(x)
    given = _weights(weights, values)
    if isinstance(bins, str):
        raise UsageError(f"bins={bins!r} is not supported; give their number or their edges")
    if values.dtype.kind in "bc":
        if values.dtype.kind == "c":
            raise TypeError(f"histogram is not defined for {values.dtype}")
        values = values.astype(np.uint8)
    if np.ndim(bins):
        edges = as_array(bins, values.device)
        if edges.ndim != 1 or not edges.size or (edges[:-1] > edges[1:]).any():
            raise UsageError("the edges must be a vector that does not fall")
        places = searchsorted(edges, values, "right") - 1 - (values == edges[-1])
    else:
        edges, places = _even_bins(values, operator.index(bins), range)
    if given is None:
        counts = _native.bincount(places, edges.size - 1, None)
    else:
        wide = (
            given if given.dtype.kind in "iu" else given.astype(promoted(given.dtype, np.float64))
        )
        counts = _native.bincount(places, edges.size - 1, wide).astype(given.dtype, copy=False)
    return (counts / diff(edges).astype(np.float64) / counts.sum() if density else counts), edges


def digitize(x: Like, /, bins: Like, right: bool = False) -> ndarray:
    """For each value, how many of the edges it has passed. They may rise or fall."""
    values, edges = arrays(x, bins)
    if edges.ndim != 1:
        raise UsageError(f"the edges must be a vector, but their shape is {edges.shape}")
    if (edges[:-1] <= edges[1:]).all():
        return searchsorted(edges, values, "left" if right else "right")
    if not (edges[:-1] >= edges[1:]).all():
        raise UsageError("the edges must either rise or fall")
    return edges.size - searchsorted(edges[::-1], values, "left" if right else "right")


def interp(
    x: Like, /, xp: Like, fp: Like, left: float | None = None, right: float | None = None
) -> ndarray:
    """Interpolates linearly between the points (`xp`, `fp`), where `xp` rises."""
    at, knots, heights = (it.astype(promoted(it.dtype, np.float64)) for it in arrays(x, xp, fp))
    if knots.ndim != 1 or knots.shape != heights.shape or not knots.size:
        raise UsageError(
            f"xp and fp must be vectors of one length, not {knots.shape} and {heights.shape}"
        )
    before = clip(searchsorted(knots, at, "right") - 1, 0)
    (x0, y0), (x1, y1) = (
        [_native.take(part, [index], True) for part in (knots, heights)]
        for index in (before, before + 1)
    )
    inside = where(at == x0, y0, (y1 - y0) / (x1 - x0) * (at - x0) + y0)
    inside = where(at < knots[0], heights[0] if left is None else left, inside)
    return where(at > knots[-1], heights[-1] if right is None else right, inside)
