"""Elementwise functions. All of them broadcast, and all but `where` take `out`."""

from __future__ import annotations

import math
import operator
from typing import Any, overload

import numpy as np

from .. import _native
from .._report import UsageError
from ._basics import Like
from ._core import (
    arrays,
    as_array,
    asarray,
    asarray_near,
    device_among,
    elementwise,
    ndarray,
    operands,
    package,
    store_result,
)
from ._dtypes import floating, promoted
from ._ufuncs import binary, unary
from ._ufuncs import native_binary as _binary
from ._ufuncs import native_unary as _unary

absolute, negative, invert = map(_unary, ("absolute", "negative", "invert"))
floor, ceil, trunc, sqrt = map(_unary, ("floor", "ceil", "trunc", "sqrt"))
exp, expm1, log, log2, log10, log1p = map(_unary, ("exp", "expm1", "log", "log2", "log10", "log1p"))
sin, cos, tan, sinh, cosh, tanh = map(_unary, ("sin", "cos", "tan", "sinh", "cosh", "tanh"))
arcsin, arccos, arctan = map(_unary, ("arcsin", "arccos", "arctan"))
add, subtract, multiply, divide = map(_binary, ("add", "subtract", "multiply", "divide"))
floor_divide, remainder, power = map(_binary, ("floor_divide", "remainder", "power"))
minimum, maximum, arctan2, copysign = map(_binary, ("minimum", "maximum", "arctan2", "copysign"))
bitwise_and, bitwise_or, bitwise_xor = map(_binary, ("bitwise_and", "bitwise_or", "bitwise_xor"))
left_shift, right_shift = map(_binary, ("left_shift", "right_shift"))
equal, not_equal, less, less_equal = map(_binary, ("equal", "not_equal", "less", "less_equal"))
greater, greater_equal = map(_binary, ("greater", "greater_equal"))


@overload
def where(condition: Like, /) -> tuple[ndarray, ...]: ...
@overload
def where(condition: Like, x1: Like, x2: Like, /) -> ndarray: ...
def where(condition: Like, x1: Like = None, x2: Like = None, /) -> Any:
    """`x1` where the condition is true, and `x2` elsewhere. Without those it is `nonzero`."""
    if x1 is None and x2 is None:
        return package.nonzero(condition)
    if x1 is None or x2 is None:
        raise UsageError("where needs either both x1 and x2, or neither")
    if type(condition) is type(x1) is type(x2) is ndarray:
        return _native.apply("where", None, condition, x1, x2)
    return elementwise("where", None, condition, x1, x2)


def from_parts(real: Like, imag: Like) -> ndarray:
    """The complex numbers with these parts, which `real + 1j * imag` would spoil if infinite."""
    return elementwise("complex", None, real, imag)


def clip(x: Like, /, min: Like = None, max: Like = None, out: ndarray | None = None) -> ndarray:
    """Limits each value to the range from `min` to `max`."""
    x = asarray(x, device=device_among(x, min, max, out))
    if x.dtype.kind in "iu":
        # A bound beyond the type's range has no effect, and would not fit in the type.
        min = None if type(min) is int and min <= np.iinfo(x.dtype).min else min
        max = None if type(max) is int and max >= np.iinfo(x.dtype).max else max
    # The type is chosen from both bounds first, so that a Python number is converted only once.
    bounds = operands(x, *(bound for bound in (min, max) if bound is not None))[1:]
    dtype = promoted(x.dtype, *(getattr(bound, "dtype", bound) for bound in bounds))
    x = x.astype(dtype) if min is None else maximum(x.astype(dtype, copy=False), min)
    return store_result(out, x if max is None else minimum(x, max), may_broadcast=True)


def round(x: Like, /, decimals: int = 0, out: ndarray | None = None) -> ndarray:
    """Rounds to this many decimals. Halves go to the even digit."""
    array, scale = asarray_near(out, x), 10.0 ** abs(operator.index(decimals))
    if array.dtype.kind == "c":
        rounded = from_parts(round(array.real, decimals), round(array.imag, decimals))
    elif decimals < 0:
        rounded = (elementwise("rint", None, array / scale) * scale).astype(array.dtype)
    elif decimals > 0 and array.dtype.kind == "f":
        rounded = elementwise("rint", None, array * scale) / scale
    else:
        rounded = elementwise("rint", None, array)
    return store_result(out, rounded, may_broadcast=True)


def floats(*values: Any) -> list[ndarray]:
    """Converts real values to the one floating-point type that holds each of them."""
    given = [getattr(value, "dtype", value) for value in values]
    dtype = promoted(*given)
    if dtype.kind == "c":
        raise TypeError(f"this function is not defined for {dtype}")
    if dtype.kind != "f":
        are_arrays = all(type(value) is ndarray for value in values)
        dtype = promoted(*map(floating, given)) if are_arrays else floating(dtype)
    return [asarray(value, dtype, device=device_among(*values)) for value in values]


@unary
def rint(x: ndarray) -> ndarray:
    """The nearest whole number, as a float. Halves go to the even one."""
    return round(x.astype(floating(x.dtype), copy=False))


@unary
def fabs(x: ndarray) -> ndarray:
    """The absolute value, as a float."""
    return absolute(*floats(x))


@unary
def positive(x: ndarray) -> ndarray:
    """A copy."""
    return +x


def _bool_as_int8(x: ndarray) -> ndarray:
    return x.astype(np.int8) if x.dtype.kind == "b" else x


@unary
def square(x: ndarray) -> ndarray:
    """`x * x`"""
    x = _bool_as_int8(x)
    return x * x


@unary
def reciprocal(x: ndarray) -> ndarray:
    """`1 / x`, in the type of `x`. An integer's is rounded toward zero, and that of 0 is 0."""
    return 1 / x if x.dtype.kind in "fc" else where(absolute(x) == 1, _bool_as_int8(x), 0)


@unary
def sign(x: ndarray) -> ndarray:
    """-1, 0 or 1, or NaN for NaN. For a complex number it is `x / abs(x)`, or 0."""
    if x.dtype.kind == "c":
        size = absolute(x)
        # As in NumPy, an infinite part outweighs a finite one.
        divided = (where(isinf(part), sign(part), part / size) for part in (x.real, x.imag))
        return where(size == 0, 0, from_parts(*divided))
    return where(x != x, x, (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype))


@unary
def signbit(x: ndarray) -> ndarray:
    """Whether the sign bit is set, as it is for -0.0."""
    return copysign(1.0, x) < 0


@unary
def isnan(x: ndarray) -> ndarray:
    """Whether each value is NaN."""
    return x != x


@unary
def isinf(x: ndarray) -> ndarray:
    """Whether each value is infinite."""
    return isinf(x.real) | isinf(x.imag) if x.dtype.kind == "c" else absolute(x) == math.inf


@unary
def isfinite(x: ndarray) -> ndarray:
    """Whether each value is neither infinite nor NaN."""
    return isfinite(x.real) & isfinite(x.imag) if x.dtype.kind == "c" else absolute(x) < math.inf


@unary
def logical_not(x: ndarray) -> ndarray:
    """Whether each value is zero."""
    return x == 0


@binary
def logical_and(x1: Any, x2: Any) -> ndarray:
    """Whether neither is zero."""
    return bitwise_and(x1 != 0, x2 != 0)


@binary
def logical_or(x1: Any, x2: Any) -> ndarray:
    """Whether either is not zero."""
    return bitwise_or(x1 != 0, x2 != 0)


@binary
def logical_xor(x1: Any, x2: Any) -> ndarray:
    """Whether exactly one is zero."""
    return bitwise_xor(x1 != 0, x2 != 0)


@unary
def conjugate(x: ndarray) -> ndarray:
    """The complex conjugate."""
    return _native.conj(_bool_as_int8(x))


def real(x: Like, /) -> ndarray:
    """A view of the real parts."""
    return as_array(x).real


def imag(x: Like, /) -> ndarray:
    """A view of the imaginary parts. Those of a real array are zeros."""
    return as_array(x).imag


def angle(x: Like, /, deg: bool = False) -> ndarray:
    """The argument of each complex number, in radians unless `deg` is set."""
    z = as_array(x)
    radians = arctan2(z.imag, z.real) if z.dtype.kind == "c" else arctan2(0, z)
    return radians * (180 / math.pi) if deg else radians


def isclose(
    a: Like, b: Like, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> ndarray:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`."""
    x, y = operands(a, b)
    y = asarray_near(x, y, promoted(getattr(x, "dtype", x), getattr(y, "dtype", y), 1.0))
    is_close = (absolute(x - y) <= atol + rtol * absolute(y)) & isfinite(y) | (x == y)
    return logical_or(is_close, (y != y) & (x != x)) if equal_nan else as_array(is_close)


def allclose(
    a: Like, b: Like, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a: Like, b: Like, /, equal_nan: bool = False) -> bool:
    """Whether both have the same shape and the same values."""
    x, y = arrays(a, b)
    return x.shape == y.shape and bool(((x == y) | (x != x) & (y != y) & equal_nan).all())


def nan_to_num(
    x: Like, /, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> ndarray:
    """A copy in which NaN is zero, and each infinity the largest finite number of its sign."""
    array = as_array(x)
    if array.dtype.kind == "c":
        parts = (array.real, array.imag)
        return from_parts(*(nan_to_num(it, nan=nan, posinf=posinf, neginf=neginf) for it in parts))
    if array.dtype.kind != "f":
        return array.copy()
    largest = package.finfo(array).max
    ends = where(
        array > 0, largest if posinf is None else posinf, -largest if neginf is None else neginf
    )
    return where(array != array, nan, where(isinf(array), ends.astype(array.dtype), array))
