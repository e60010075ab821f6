"""Python's and NumPy's times and decimals as the integers that the runtime stores, and back."""

from __future__ import annotations

import datetime as dt
import zoneinfo
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ._report import UsageError

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"

MAX_DIGITS = 38
_MICROSECOND = dt.timedelta(microseconds=1)
# NumPy has more units than Arrow. Each of the others is read as one that holds it exactly.
_FINE_UNITS = {unit: unit for unit in ("s", "ms", "us", "ns")} | {"h": "s", "m": "s"}
_UNITS = {
    "M": _FINE_UNITS | dict.fromkeys(["Y", "M", "W", "D"], "D"),
    "m": _FINE_UNITS | dict.fromkeys(["W", "D"], "s"),
}


class ValueType(NamedTuple):
    """The name is that of a NumPy type, or `date`, `timestamp`, `duration`, `decimal` or `text`."""

    name: str
    unit: str = ""
    zone: str | None = None
    precision: int = 0
    scale: int = 0

    @property
    def time_dtype(self) -> np.dtype[Any]:
        """NumPy's type for a date, a timestamp or a duration."""
        return np.dtype(f"{'m' if self.name == 'duration' else 'M'}8[{self.unit}]")


DATE = ValueType("date", "D")
TEXT = ValueType("text")
Stored: TypeAlias = tuple[ValueType, int]
"""A time or a decimal, as its type and the integer that holds it."""


def time_type(dtype: np.dtype[Any]) -> ValueType | None:
    """The type as which NumPy's `datetime64` or `timedelta64` is read, if there is one."""
    unit = _UNITS[dtype.kind].get(np.datetime_data(dtype)[0]) if dtype.kind in _UNITS else None
    if unit is None:
        return None
    return (
        DATE if unit == "D" else ValueType("timestamp" if dtype.kind == "M" else "duration", unit)
    )


def in_unit(times: Array, value_type: ValueType) -> Array | None:
    """NumPy's times in the type's unit, or `None` if one is out of that unit's range."""
    try:
        converted = times.astype(value_type.time_dtype)
    except OverflowError:
        return None
    # Before 2.5, NumPy wraps without a word.
    return converted if np.all((converted.astype(times.dtype) == times) | np.isnat(times)) else None


def _stored_decimal(value: Decimal) -> Stored:
    sign, digits, exponent = value.as_tuple()
    if (
        not isinstance(exponent, int)
        or max(len(digits), len(digits) + exponent, -exponent) > MAX_DIGITS
    ):
        raise UsageError(f"a decimal must be finite and have at most {MAX_DIGITS} digits: {value}")
    units = int(Decimal((sign, digits, max(exponent, 0))))
    return ValueType("decimal", precision=MAX_DIGITS, scale=max(-exponent, 0)), units


def stored(value: Decimal | dt.date | dt.timedelta | np.generic | Array) -> Stored | None:
    """Converts a literal. NaT gives `None`."""
    if isinstance(value, Decimal):
        return _stored_decimal(value)
    zone = "UTC" if getattr(value, "tzinfo", None) else None
    # The times of pandas have nanoseconds, which their base classes do not show.
    time: Any = getattr(value, "asm8", value)
    if isinstance(time, dt.datetime):
        epoch = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc if zone else None)
        return ValueType("timestamp", "us", zone), (time - epoch) // _MICROSECOND
    if isinstance(time, dt.timedelta):
        return ValueType("duration", "us"), time // _MICROSECOND
    times = np.array([time], "M8[D]" if isinstance(time, dt.date) else None)
    if np.isnat(times[0]):
        return None
    value_type = time_type(times.dtype)
    if value_type is None or (converted := in_unit(times, value_type)) is None:
        raise UsageError(f"expressions have no type that holds {value!r} exactly")
    return value_type._replace(zone=zone), int(converted.view(np.int64)[0])


def decimal_of(units: int, scale: int) -> Decimal:
    # Arithmetic would round to the precision of the caller's context.
    return Decimal(f"{units}e-{scale}")


def _time_zone(name: str) -> dt.tzinfo:
    """Arrow's zone is a name or an offset. An unknown one gives UTC, which is the same instant."""
    with suppress(ValueError):
        return dt.datetime.strptime(name, "%z").tzinfo or dt.timezone.utc
    with suppress(ValueError, OSError, zoneinfo.ZoneInfoNotFoundError):
        return zoneinfo.ZoneInfo(name)
    return dt.timezone.utc


def result_of(result: int | float | tuple[Any, int] | None) -> Any:
    """A reduction's result as a Python value. A time that Python's types cannot hold is NumPy's."""
    if not isinstance(result, tuple):
        return result
    value_type, ticks = ValueType(*result[0]), result[1]
    if value_type.name == "decimal":
        return decimal_of(ticks, value_type.scale)
    time = np.array([ticks]).astype(value_type.time_dtype)[0]
    is_whole = value_type.unit == "ns" and ticks % 1000 == 0
    plain = (
        time.astype(value_type._replace(unit="us").time_dtype).item() if is_whole else time.item()
    )
    if isinstance(plain, int):
        return time
    if value_type.zone is None:
        return plain
    in_utc = plain.replace(tzinfo=dt.timezone.utc)
    with suppress(OverflowError):
        return in_utc.astimezone(_time_zone(value_type.zone))
    return in_utc
