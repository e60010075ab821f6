"""Elementwise functions of floats that are formulas of the native ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._core import ndarray
from ._elementwise import (
    absolute,
    arccos,
    arcsin,
    arctan,
    copysign,
    exp,
    fabs,
    floats,
    from_parts,
    isinf,
    log,
    log1p,
    maximum,
    minimum,
    power,
    sqrt,
    where,
)
from ._ufuncs import binary, unary

# Above this, x * x + 1 rounds to x * x in every floating-point type.
_LARGE = 2.0**28


def _in_single_precision(formula: Callable[..., ndarray], *values: Any) -> ndarray:
    """Applies a formula to floats. Those of 16 bits would round too much at each of its steps."""
    given = floats(*values)
    if given[0].itemsize > 2:
        return formula(*given)
    return formula(*(array.astype(np.float32) for array in given)).astype(given[0].dtype)


def _mirrored(z: ndarray) -> ndarray:
    """Exchanges the parts, which turns an odd circular function into its hyperbolic one."""
    return from_parts(z.imag, z.real)


@unary
def arcsinh(x: ndarray) -> ndarray:
    """The inverse of `sinh`."""

    def formula(x: ndarray) -> ndarray:
        size = fabs(x)
        usual = log1p(size + size * size / (1 + sqrt(1 + size * size)))
        return copysign(where(size > _LARGE, log(size) + math.log(2), usual), x)

    is_complex = x.dtype.kind == "c"
    return _mirrored(arcsin(_mirrored(x))) if is_complex else _in_single_precision(formula, x)


@unary
def arccosh(x: ndarray) -> ndarray:
    """The inverse of `cosh`."""

    def formula(x: ndarray) -> ndarray:
        usual = log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))
        return where(x > _LARGE, log(x) + math.log(2), usual)

    if x.dtype.kind != "c":
        return _in_single_precision(formula, x)
    circular = arccos(x)
    return from_parts(absolute(circular.imag), copysign(circular.real, x.imag))


@unary
def arctanh(x: ndarray) -> ndarray:
    """The inverse of `tanh`."""

    def formula(x: ndarray) -> ndarray:
        size = fabs(x)
        return copysign(where(size > 1, math.nan, log1p(2 * size / (1 - size)) / 2), x)

    is_complex = x.dtype.kind == "c"
    return _mirrored(arctan(_mirrored(x))) if is_complex else _in_single_precision(formula, x)


@binary
def hypot(x1: Any, x2: Any) -> ndarray:
    """`sqrt(x1**2 + x2**2)`, without overflow on the way."""

    def formula(x: ndarray, y: ndarray) -> ndarray:
        a, b = absolute(x), absolute(y)
        short, long = minimum(a, b), maximum(a, b)
        usual = where(long == 0, 0, long * sqrt(1 + (short / long) ** 2))
        return where(isinf(a) | isinf(b), math.inf, usual)

    return _in_single_precision(formula, x1, x2)


@binary
def logaddexp(x1: Any, x2: Any) -> ndarray:
    """`log(exp(x1) + exp(x2))`, without overflow on the way."""

    def formula(a: ndarray, b: ndarray) -> ndarray:
        return maximum(a, b) + log1p(exp(where(a == b, 0, -absolute(a - b))))

    return _in_single_precision(formula, x1, x2)


@binary
def nextafter(x1: Any, x2: Any) -> ndarray:
    """The float next to `x1`, in the direction of `x2`."""
    a, b = floats(x1, x2)
    bits = a.view(f"int{8 * a.itemsize}")
    # A float's bits, read as an integer, grow with its magnitude.
    stepped = where(((a < b) == (a > 0)) | (a == 0), bits + 1, bits - 1).view(a.dtype)
    stepped = copysign(stepped, where(a == 0, b, a))
    return where((a != a) | (b != b), math.nan, where(a == b, b, stepped))


@unary
def exp2(x: ndarray) -> ndarray:
    """`2 ** x`"""
    return power(2, x if x.dtype.kind == "c" else floats(x)[0])


@unary
def deg2rad(x: ndarray) -> ndarray:
    """Converts degrees to radians."""
    return _in_single_precision(lambda degrees: degrees * (math.pi / 180), x)


@unary
def rad2deg(x: ndarray) -> ndarray:
    """Converts radians to degrees."""
    return _in_single_precision(lambda radians: radians * (180 / math.pi), x)
