"""Complex numbers. The compiler looks for an operation here under `complex_` and NumPy's name."""

from __future__ import annotations

import math
from typing import Any

OF_CMATH = ("exp", "log", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")


def complex_add(a: Any, b: Any) -> Any:
    return complex(a.real + b.real, a.imag + b.imag)


def complex_subtract(a: Any, b: Any) -> Any:
    return complex(a.real - b.real, a.imag - b.imag)


def complex_multiply(a: Any, b: Any) -> Any:
    return complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def complex_divide(a: Any, b: Any) -> Any:
    """Smith's method, which does not overflow on the way."""
    if abs(b.real) >= abs(b.imag):
        ratio = b.imag / b.real
        size = b.real + b.imag * ratio
        return complex((a.real + a.imag * ratio) / size, (a.imag - a.real * ratio) / size)
    ratio = b.real / b.imag
    size = b.real * ratio + b.imag
    return complex((a.real * ratio + a.imag) / size, (a.imag * ratio - a.real) / size)


def complex_negative(a: Any) -> Any:
    return complex(-a.real, -a.imag)


def complex_absolute(a: Any) -> Any:
    return math.hypot(a.real, a.imag)


def complex_whole_power(a: Any, exponent: Any) -> Any:
    if exponent == 2:
        return a * a
    product, left = type(a)(1), abs(int(exponent))
    while left:
        if left & 1:
            product *= a
        a, left = a * a, left >> 1
    return product if exponent >= 0 else type(a)(1) / product


def complex_power(a: Any, b: Any) -> Any:
    return type(a)(b == 0) if a == 0 else complex_exp(b * complex_log(a))


def phase(a: Any) -> Any:
    return math.atan2(a.imag, a.real)


def polar(a: Any) -> Any:
    return math.hypot(a.real, a.imag), phase(a)


def _times(a: Any, b: Any) -> Any:
    """A product in which zero outweighs infinity, as C's complex functions have it."""
    product = a * b
    return type(product)(0) if product != product and (a == 0 or b == 0) else product


def rect(size: Any, angle: Any) -> Any:
    return complex(_times(size, math.cos(angle)), _times(size, math.sin(angle)))


def isnan(a: Any) -> Any:
    return a != a


def isinf(a: Any) -> Any:
    return math.isinf(a.real) or math.isinf(a.imag)


def isfinite(a: Any) -> Any:
    return math.isfinite(a.real) and math.isfinite(a.imag)


def complex_exp(a: Any) -> Any:
    return rect(math.exp(a.real), a.imag)


def complex_log(a: Any, base: Any = None) -> Any:
    natural = complex(math.log(math.hypot(a.real, a.imag)), phase(a))
    return natural if base is None else natural / complex_log(base)


def complex_log10(a: Any) -> Any:
    natural = complex_log(a)
    scale = type(natural.real)(math.log(10))
    return complex(natural.real / scale, natural.imag / scale)


def complex_sqrt(a: Any) -> Any:
    size = math.hypot(a.real, a.imag)
    half = type(size)(0.5)
    larger = math.sqrt(half * size + half * math.fabs(a.real))
    smaller = half * math.fabs(a.imag) / larger if larger else larger
    if a.real < 0:
        return complex(smaller, math.copysign(larger, a.imag))
    return complex(larger, math.copysign(smaller, a.imag))


def complex_sinh(a: Any) -> Any:
    return complex(rect(math.sinh(a.real), a.imag).real, rect(math.cosh(a.real), a.imag).imag)


def complex_cosh(a: Any) -> Any:
    return complex(rect(math.cosh(a.real), a.imag).real, rect(math.sinh(a.real), a.imag).imag)


def complex_tanh(a: Any) -> Any:
    real, imaginary = math.tanh(a.real), math.tan(a.imag)
    return complex(real, imaginary) / complex(type(real)(1), real * imaginary)


def complex_sin(a: Any) -> Any:
    turned = complex_sinh(complex(-a.imag, a.real))
    return complex(turned.imag, -turned.real)


def complex_cos(a: Any) -> Any:
    return complex_cosh(complex(-a.imag, a.real))


def complex_tan(a: Any) -> Any:
    turned = complex_tanh(complex(-a.imag, a.real))
    return complex(turned.imag, -turned.real)
