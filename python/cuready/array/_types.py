"""The array API standard's functions that describe types and devices."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._runtime import Runtime
from ._basics import DType, Like
from ._core import asarray, ndarray
from ._dtypes import DTYPES, bfloat16, dtype_of, host_type, promoted

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


class FloatInfo(NamedTuple):
    """The limits of a type of float."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's other name for `smallest_normal`."""
        return self.smallest_normal


def _dtype_of(value: Any) -> Any:
    return value.dtype if isinstance(value, ndarray) else value


def astype(
    x: Like, dtype: DType, /, *, copy: bool = True, device: Runtime | None = None
) -> ndarray:
    """Converts to another type. Integers wrap, floats are truncated, and NaN gives 0."""
    return asarray(asarray(x).astype(dtype, copy=copy), device=device)


def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    """The type that an operation on these gives."""
    return promoted(*map(_dtype_of, arrays_and_dtypes))


def can_cast(from_: Any, to: DType, /) -> bool:
    """Whether the second type holds every value of the first."""
    if bfloat16 in (_dtype_of(from_), to):
        return promoted(_dtype_of(from_), to) is dtype_of(to)
    return np.can_cast(_dtype_of(from_), to)


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a type of float, or of an array's."""
    info = np.finfo(host_type(_dtype_of(type)))
    if bfloat16 == _dtype_of(type):
        largest = (2 - 2.0**-7) * 2.0**127
        return FloatInfo(16, 2.0**-7, largest, -largest, float(info.tiny), bfloat16)
    return FloatInfo(
        info.bits, float(info.eps), float(info.max), float(info.min), float(info.tiny), info.dtype
    )


def iinfo(type: Any, /) -> np.iinfo[Any]:
    """The limits of a type of integer, or of an array's."""
    return np.iinfo(_dtype_of(type))


def isdtype(dtype: DType, kind: Any) -> bool:
    """Whether a type is this one, of this kind (such as "integral"), or any of these."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if isinstance(kind, str) and kind not in _KINDS:
        raise ValueError(f"kind must be one of {list(_KINDS)}, not {kind!r}")
    if isinstance(kind, str):
        return np.dtype(host_type(dtype)).kind in _KINDS[kind]
    return bool(dtype == kind)


class __array_namespace_info__:
    """The array API standard's inspection of this namespace."""

    def capabilities(self) -> dict[str, Any]:
        """Which of the standard's optional features are supported."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> Runtime:
        """Where arrays are made unless another runtime is named."""
        return Runtime.shared()

    def devices(self) -> tuple[Runtime, ...]:
        """Lists only the default device, though any other runtime is a device too."""
        return (Runtime.shared(),)

    def default_dtypes(self, *, device: Runtime | None = None) -> dict[str, DType]:
        """The types that Python's numbers take."""
        names = {
            "real floating": float,
            "complex floating": complex,
            "integral": int,
            "indexing": int,
        }
        return {name: dtype_of(number) for name, number in names.items()}

    def dtypes(self, *, device: Runtime | None = None, kind: Any = None) -> dict[str, DType]:
        """The standard's types of this kind, or all. It has no 16-bit floats."""
        return {
            name: dtype
            for name, dtype in DTYPES.items()
            if "float16" not in name and (kind is None or isdtype(dtype, kind))
        }
