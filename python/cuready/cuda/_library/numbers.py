"""The simpler functions of real numbers, and of their bits."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._intrinsics import ballot_sync, ffs, fma, laneid, shfl_sync


def as_float(x: Any) -> Any:
    """A float as it is, and an integer as a float64."""
    return type(math.sqrt(x))(x)


def positive(x: Any) -> Any:
    return x


def isnan(x: Any) -> Any:
    return x != x


def isinf(x: Any) -> Any:
    return abs(x) == math.inf


def isfinite(x: Any) -> Any:
    return abs(x) < math.inf


def fabs(x: Any) -> Any:
    return abs(as_float(x))


def pow_(x: Any, y: Any) -> Any:
    return as_float(x) ** y


def log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def square(x: Any) -> Any:
    return x * x


def sign(x: Any) -> Any:
    return type(x)((x > 0) - (x < 0)) if x == x else x


def signbit(x: Any) -> Any:
    return math.copysign(1.0, x) < 0


def fmin(x: Any, y: Any) -> Any:
    return min(x, y)


def fmax(x: Any, y: Any) -> Any:
    return max(x, y)


def logical_and(x: Any, y: Any) -> Any:
    return bool(x) & bool(y)


def logical_or(x: Any, y: Any) -> Any:
    return bool(x) | bool(y)


def logical_xor(x: Any, y: Any) -> Any:
    return bool(x) ^ bool(y)


def logical_not(x: Any) -> Any:
    return not x


def degrees(x: Any) -> Any:
    x = as_float(x)
    return x * type(x)(180 / math.pi)


def radians(x: Any) -> Any:
    x = as_float(x)
    return x * type(x)(math.pi / 180)


def divmod_(x: Any, y: Any) -> Any:
    return x // y, x % y


def fmod(x: Any, y: Any) -> Any:
    return math.copysign(abs(x) % abs(y), x)


def remainder(x: Any, y: Any) -> Any:
    """IEEE 754's, where the quotient is rounded to the nearest even number."""
    x, size = as_float(x), fabs(y)
    rest = abs(x) % (size + size)
    if rest > size - rest:
        rest -= size
        if rest >= size - rest:
            rest -= size
    return rest * math.copysign(type(x)(1), x)


def modf(x: Any) -> Any:
    x = as_float(x)
    whole = math.trunc(x)
    return math.copysign(type(x)(0) if isinf(x) else x - whole, x), whole


def gcd(x: Any, y: Any) -> Any:
    x, y = abs(int(x)), abs(int(y))
    while y:
        x, y = y, x % y
    return x


def round_to(x: Any, digits: Any) -> Any:
    scale = 10.0 ** abs(digits)
    if digits < 0:
        return type(x)(np.rint(x / scale) * scale)
    scaled = x * scale
    if not abs(scaled) < 2.0**53:
        return x
    whole = np.rint(scaled)
    # The product was rounded, so what looks like a tie may lie just to one side of it.
    error = fma(float(x), scale, -scaled)
    if abs(scaled - whole) == 0.5 and error != 0:
        whole = scaled + math.copysign(0.5, error)
    return type(x)(whole / scale)


def _power_of_two(exponent: Any) -> Any:
    return np.int64((exponent + 1023) << 52).view(np.float64)


def frexp(x: Any) -> Any:
    x = as_float(x)
    if x == 0 or not isfinite(x):
        return x, np.int32(0)
    extra = 64 if abs(x) < 1e-300 else 0
    bits = np.float64(x * _power_of_two(extra)).view(np.int64)
    fraction = np.int64(bits & ~(0x7FF << 52) | 1022 << 52).view(np.float64)
    return type(x)(fraction), np.int32((bits >> 52 & 0x7FF) - 1022 - extra)


def ldexp(x: Any, exponent: Any) -> Any:
    x = as_float(x)
    fraction, own = frexp(float(x))
    # Only the last of the two factors can round.
    total = max(-2000, min(2000, own + max(-9999, min(9999, exponent))))
    return type(x)(fraction * _power_of_two(total // 2) * _power_of_two(total - total // 2))


def nextafter(x: Any, toward: Any) -> Any:
    x = as_float(x)
    if not (x < toward or x > toward):
        return type(x)(toward if x == x else x)
    start = x if x != 0 else type(x)(math.copysign(0.0, toward))
    word = np.int64 if type(x) is np.float64 else np.int32 if type(x) is np.float32 else np.int16
    step = 1 if x == 0 or (toward > x) == (x > 0) else -1
    return word(start.view(word) + step).view(type(x))


def brev(x: Any) -> Any:
    """An integer with its bits in reverse order."""
    bits = np.uint64(x)
    for width, low_halves in (
        (1, 0x5555555555555555),
        (2, 0x3333333333333333),
        (4, 0x0F0F0F0F0F0F0F0F),
        (8, 0x00FF00FF00FF00FF),
        (16, 0x0000FFFF0000FFFF),
        (32, 0x00000000FFFFFFFF),
    ):
        mask = np.uint64(low_halves)
        bits = (bits & mask) << width | bits >> width & mask
    return type(x)(bits >> 64 - 8 * type(x).itemsize)


def match_any_sync(mask: Any, value: Any) -> Any:
    """A bit for each lane that has the same value."""
    left, own = np.uint32(mask) & ballot_sync(mask, True), np.uint32(0)
    while left:
        lane = ffs(left) - 1
        same = ballot_sync(mask, (shfl_sync(mask, value, lane) == value) | (lane == laneid))
        if same >> laneid & 1:
            own = same
        left &= ~np.uint64(same)
    return own


def match_all_sync(mask: Any, value: Any) -> Any:
    """The lanes and True if they all have the same value, and otherwise 0 and False."""
    same, present = match_any_sync(mask, value), ballot_sync(mask, True)
    return np.uint32(present if same == present else 0), same == present


def nanosleep(nanoseconds: Any) -> None:
    """CUDA lets a thread sleep for anything from no time to twice as long as it asks."""
