"""Grids of coordinates."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._report import UsageError
from ._basics import DType, Like, Shape, sizes
from ._core import arrays, ndarray
from ._creation import Device, arange, index_array, linspace, zeros
from ._dtypes import promoted
from ._shape import broadcast_arrays, stack


def meshgrid(*vectors: Like, indexing: str = "xy", sparse: bool = False) -> tuple[ndarray, ...]:
    """For each vector, a grid that has its values along one axis. A sparse one is not repeated."""
    if indexing not in ("xy", "ij"):
        raise UsageError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    given, axes = arrays(*vectors), list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [
        vector.reshape([vector.size if other == axis else 1 for other in range(len(axes))])
        for vector, axis in zip(given, axes, strict=True)
    ]
    return tuple(line.copy() for line in (lines if sparse else broadcast_arrays(*lines)))


def indices(dimensions: Shape, /, dtype: DType = int, *, device: Device = None) -> ndarray:
    """For each axis, an array of this shape that holds each element's index on that axis."""
    lines = [index_array(size, device).astype(dtype) for size in sizes(dimensions)]
    return stack(meshgrid(*lines, indexing="ij")) if lines else zeros(0, dtype, device=device)


def fromfunction(
    function: Callable[..., Any], shape: Shape, *, dtype: DType = float, device: Device = None
) -> Any:
    """Calls the function with the arrays of `indices`."""
    return function(*indices(shape, dtype, device=device))


class _Grid:
    """Makes grids from slices. A step such as `5j` means 5 values, the stop included."""

    def __init__(self, is_sparse: bool) -> None:
        self._is_sparse = is_sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        def line(part: slice) -> ndarray:
            start, step = part.start or 0, 1 if part.step is None else part.step
            if np.iscomplexobj(step):
                return linspace(start, part.stop, int(abs(step)))
            return arange(start, part.stop, step)

        if isinstance(key, slice):
            return line(key)
        lines = [line(part) for part in key]
        dtype = promoted(*(line.dtype for line in lines))
        lines = [line.astype(dtype, copy=False) for line in lines]
        grids = meshgrid(*lines, indexing="ij", sparse=self._is_sparse)
        return grids if self._is_sparse else stack(grids)


mgrid, ogrid = _Grid(is_sparse=False), _Grid(is_sparse=True)
