"""The functions of `math` that are formulas of others."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._intrinsics import fma
from .numbers import as_float

# Chebyshev fits, with the highest power first. For a float64 their errors are below 4e-17, and for
# a float32 below 5e-8. The first two are erf(x) / x as a function of x², up to 0.77.
_ERF = (
    *(-8.649130172891781e-10, 1.4115861409563205e-08, -1.6288040588286554e-07),
    *(1.645648983065255e-06, -1.4925380056723126e-05, 0.00012055324284081702),
    *(-0.0008548326838786122, 0.005223977622952812, -0.02686617064493303),
    *(0.1128379167095431, -0.37612638903183737, 1.1283791670955126),
)
_SINGLE_ERF = (-0.000620345327, 0.00503244245, -0.0267917925, 0.112824688, -0.376125522, 1.12837916)
# These are (1 + 2x) exp(x²) erfc(x) as a function of (x - 3) / (x + 3), until erfc underflows.
_ERFC = (
    *(-4.239427932041743e-09, -8.569093851929107e-09, 3.296891515823686e-08),
    *(9.208593454487262e-08, -1.3110966615768804e-07, -6.05314482836576e-07),
    *(3.4890113634653304e-07, 3.464237127857368e-06, -7.274871705654969e-07),
    *(-2.0096744462661272e-05, 4.948092861953475e-06, 0.000125098185791977),
    *(-0.0001051594729330308, -0.0007798320443850716, 0.0018886903087594607),
    *(0.0025293917890060616, -0.0237705149138926, 0.06830802734575751),
    *(-0.11927366341554653, 0.12964515870270693, -0.04756229435344601),
    *(-0.1356211061245807, 1.2530080582697296),
)
_SINGLE_ERFC = (
    *(-0.000178940757, 0.00220021273, 0.0022063701, -0.0240067312, 0.0683664053),
    *(-0.119221586, 0.12964115, -0.0475659719, -0.135621006, 1.2530081),
)
# This is lgamma(2 + t) / t, for t within a half of 0.
_LOG_GAMMA = (
    *(2.7475390051909663e-07, -5.811277768921246e-07, 9.242852225162277e-07),
    *(-1.9743106888421067e-06, 4.3828545383846665e-06, -9.45628851510172e-06),
    *(2.050601970174762e-05, -4.4923727564247656e-05, 9.945761692157133e-05),
    *(-0.00022315497746292723, 0.0005096695196526673, -0.0011927539009983087),
    *(0.002890510330865901, -0.007385551028935545, 0.02058080842778338),
    *(-0.06735230105319563, 0.3224670334241132, 0.42278433509846713),
)
# Stirling's series for the logarithm of gamma, in 1 / x². It is precise enough from _STIRLING_FROM.
_STIRLING = (1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_STIRLING_FROM = 24


def _polynomial(x: Any, terms: Any) -> Any:
    total = type(x)(terms[0])
    for term in terms[1:]:
        total = fma(total, x, type(x)(term))
    return total


def _fitted(x: Any, for_double: Any, for_single: Any) -> Any:
    return _polynomial(x, for_double) if type(x) is np.float64 else _polynomial(x, for_single)


def _tail(size: Any) -> Any:
    """The erfc of a number that is not negative."""
    real = type(size)
    size = np.minimum(size, real(28 if real is np.float64 else 10.25))
    fit = _fitted((size - real(3)) / (size + real(3)), _ERFC, _SINGLE_ERFC)
    # The exponential would magnify the square's rounding error.
    square = size * size
    corrected = fma(fit, fma(-size, size, square), fit)
    return corrected / fma(real(2), size, real(1)) * math.exp(-square)


def erf(x: Any) -> Any:
    x = as_float(x)
    if abs(x) < 0.875:
        return x * _fitted(x * x, _ERF, _SINGLE_ERF)
    return math.copysign(type(x)(1) - _tail(abs(x)), x)


def erfc(x: Any) -> Any:
    x = as_float(x)
    tail = _tail(abs(x))
    return type(x)(2) - tail if x < 0 else tail


def hypot(x: Any, y: Any) -> Any:
    real = type(as_float(x) + as_float(y))
    x, y = abs(real(x)), abs(real(y))
    if x == math.inf or y == math.inf:
        return real(math.inf)
    # Scaling by a power of two is exact, and keeps the squares in range.
    large = real(2.0**500 if real is np.float64 else 2.0**60 if real is np.float32 else 2.0**7)
    scale = real(1) / large if x + y > large else large if x + y < real(1) / large else real(1)
    x, y = x * scale * scale, y * scale * scale
    return math.sqrt(fma(x, x, y * y)) / scale / scale


def asinh(x: Any) -> Any:
    size = abs(float(x))
    if size > 1e9:
        value = math.log(size) + math.log(2)
    else:
        value = math.log1p(size + size * size / (1 + math.sqrt(1 + size * size)))
    return type(as_float(x))(math.copysign(value, x))


def acosh(x: Any) -> Any:
    extra = float(x) - 1
    if extra > 1e9:
        value = math.log(float(x)) + math.log(2)
    else:
        value = math.log1p(extra + math.sqrt(extra) * math.sqrt(extra + 2))
    return type(as_float(x))(value)


def atanh(x: Any) -> Any:
    x = as_float(x)
    size, one = abs(x), type(x)(1)
    return math.copysign(math.log1p((size + size) / (one - size)) * type(x)(0.5), x)


def exp2(x: Any) -> Any:
    x = as_float(x)
    return type(x)(2) ** x


def cbrt(x: Any) -> Any:
    size = abs(float(x))
    root = size ** (1 / 3)
    if 0 < size < math.inf:
        root -= (root - size / (root * root)) / 3
    return type(as_float(x))(math.copysign(root, x))


def _sine_of_pi_times(x: Any) -> Any:
    whole = np.rint(x)
    return math.sin(math.pi * (x - whole)) * (-1 if whole % 2 else 1)


def _through_two(x: Any) -> Any:
    """A small positive x's gamma as exp(power) * product / divisor, by steps of 1 toward 2."""
    whole = np.rint(x)
    offset, product = x - whole, 1.0
    for factor in range(2, int(whole)):
        product *= offset + factor
    divisor = 1.0 if whole > 1 else x if whole == 1 else x * (x + 1)
    return offset * _polynomial(offset, _LOG_GAMMA), product, divisor


def _stirling_series(x: Any) -> Any:
    return _polynomial(1 / (x * x), _STIRLING) / x


def _positive_gamma(x: Any) -> Any:
    if x < _STIRLING_FROM:
        power, product, divisor = _through_two(x)
        return math.exp(power) * product / divisor
    half_power = x ** (x / 2 - 0.25)
    rest = math.exp(-x) * math.sqrt(math.tau) * math.exp(_stirling_series(x))
    return math.inf if x > 172 else half_power * rest * half_power


def gamma(x: Any) -> Any:
    value = _positive_gamma(abs(float(x)))
    if math.copysign(1.0, x) < 0:
        sine = _sine_of_pi_times(float(x))
        value = -value if x == 0 else math.pi / -x / sine / value if sine else math.nan
    return type(as_float(x))(value)


def lgamma(x: Any) -> Any:
    size = abs(float(x))
    if size < _STIRLING_FROM:
        power, product, divisor = _through_two(size)
        value = power + math.log(product) - math.log(divisor)
    else:
        value = (size - 0.5) * (math.log(size) - 1) + (math.log(math.tau) - 1) / 2
        value += _stirling_series(size)
    if x < 0:
        value = math.log(math.pi / abs(_sine_of_pi_times(size))) - math.log(size) - value
    return type(as_float(x))(math.inf if size == math.inf else value)
