"""Converts a launch's arguments that are not yet on its device."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from .._report import UsageError
from .._runtime import Runtime
from ..array import _exchange, asarray, ndarray
from ..array._dtypes import DTYPES, bfloat16

NUMBER_TYPES: dict[object, str] = {
    kind: np.dtype(kind).name
    for kind in set(np.sctypeDict.values())
    if np.dtype(kind).name in DTYPES and np.dtype(kind).name != bfloat16.name
}
"""NumPy's classes of numbers, and the names of their types."""


def is_array(value: object) -> bool:
    """Whether the value is any library's array, on the host or on a GPU."""
    if isinstance(value, type | np.generic):
        return False
    return hasattr(type(value), "__dlpack__") or _exchange.is_on_gpu(value)


def _flattened(values: tuple[Any, ...]) -> list[Any]:
    nested = (_flattened(value) if isinstance(value, tuple) else [value] for value in values)
    return [value for inner in nested for value in inner]


def _replaced(values: tuple[Any, ...], new: dict[int, Any]) -> tuple[Any, ...]:
    items = [_replaced(v, new) if isinstance(v, tuple) else new.get(id(v), v) for v in values]
    return getattr(values, "_make", tuple)(items)


class Converted:
    """The arguments of one launch, all on one device. An array on the host is copied if need be."""

    def __init__(self, kernel: str, given: tuple[Any, ...], default: Runtime) -> None:
        self._kernel, self._given = kernel, _flattened(given)
        new = {id(v): _exchange.shared(v, default) for v in self._given if _is_foreign(v)}
        known = (new.get(id(value), value) for value in self._given)
        self.device = next((v.device for v in known if isinstance(v, ndarray)), default)
        self._copies: dict[int, ndarray] = {}
        for value in self._given:
            if id(value) not in new:
                new[id(value)] = self._converted(value)
            elif _is_foreign(value) and new[id(value)].device is not self.device:
                new[id(value)] = _exchange.shared(value, self.device)
        self.arguments = _replaced(given, new)

    def _converted(self, value: Any) -> Any:
        if isinstance(value, enum.Enum):
            return value.value
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            raise OverflowError(f"an argument of kernel {self._kernel!r} does not fit in 64 bits")
        if isinstance(value, ndarray | int | float | complex | None) or type(value) in NUMBER_TYPES:
            return value
        if not is_array(value):
            raise TypeError(
                f"kernel {self._kernel!r} takes numbers, tuples and arrays, "
                f"not {type(value).__name__}"
            )
        host = np.asarray(value)
        if self.device.backend() == "cpu" and _can_be_shared(host):
            return asarray(host, device=self.device, copy=False)
        return self._copies.setdefault(id(value), asarray(host, device=self.device))

    def copy_back(self, writes: list[bool]) -> None:
        """Gives the host's arrays what the kernel has written to their copies."""
        written = zip(filter(is_array, self._given), writes, strict=True)
        for value in (value for value, is_written in written if is_written):
            if (copy := self._copies.pop(id(value), None)) is not None:
                host = np.asarray(value)
                if not host.flags.writeable:
                    raise UsageError(f"kernel {self._kernel!r} writes to a read-only array")
                host[...] = np.asarray(copy)


def _is_foreign(value: object) -> bool:
    return not isinstance(value, ndarray) and _exchange.is_on_gpu(value)


def _can_be_shared(host: np.ndarray[Any, Any]) -> bool:
    """Older releases of NumPy refuse to lend a read-only array."""
    is_plain = host.dtype.type in NUMBER_TYPES and host.dtype.isnative and host.flags.aligned
    return is_plain and host.flags.writeable and not any(s % host.itemsize for s in host.strides)
