"""The types of values. They are NumPy's, but for bfloat16, which NumPy lacks."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._native import array_types
from ._basics import DType


class BFloat16:
    """The type of `bfloat16`, which has the range of a float32 and 8 bits of precision."""

    name, kind, itemsize = "bfloat16", "f", 2

    def __eq__(self, other: object) -> bool:
        return _is_bfloat16(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


def _is_bfloat16(dtype: Any) -> bool:
    """It may be ours, its name, or the type from the package ml_dtypes."""
    kind = dtype.type if isinstance(dtype, np.dtype) else dtype
    name = getattr(kind, "__name__", None) or getattr(kind, "name", kind)
    return isinstance(name, str) and name == BFloat16.name


bfloat16: Any = BFloat16()

DTYPES: dict[str, np.dtype[Any]] = {
    name: bfloat16 if name == bfloat16 else np.dtype(name) for name in array_types()
}
"""The types that an array can hold, by the names under which the native module knows them."""
# A lookup is much quicker than NumPy's own `dtype.name`.
_NAMES: dict[object, str] = {dtype: name for name, dtype in DTYPES.items() if dtype is not bfloat16}
_NAMES_OF_CLASSES: dict[object, str] = {DTYPES[name].type: name for name in _NAMES.values()}


def type_name(dtype: DType) -> str:
    """The name of a type for the native module. It is an error if an array cannot hold it."""
    name = None
    if isinstance(dtype, np.dtype):
        name = _NAMES.get(dtype)
    elif dtype is None or isinstance(dtype, type):
        name = _NAMES_OF_CLASSES.get(dtype or np.float64)
    if name is None:
        name = (
            BFloat16.name if _is_bfloat16(dtype) else _NAMES.get(np.dtype(dtype).newbyteorder("="))
        )
    if name is None:
        supported = ", ".join(DTYPES)
        raise TypeError(f"arrays cannot hold {np.dtype(dtype)}; convert it to one of: {supported}")
    return name


def dtype_of(dtype: DType) -> np.dtype[Any]:
    """The object that `x.dtype` gives for a type. None means float64."""
    return DTYPES[type_name(dtype)]


def host_type(dtype: DType) -> Any:
    """The type in which NumPy can hold the values of this one."""
    return np.float32 if _is_bfloat16(dtype) else dtype


def promoted(*given: Any) -> np.dtype[Any]:
    """The type that these types and Python numbers have together."""
    if not any(map(_is_bfloat16, given)):
        return dtype_of(np.result_type(*given))
    # It combines as float16 does, except with float16 itself.
    others = [value for value in given if not _is_bfloat16(value)]
    joint = np.result_type(np.float16, *others)
    if joint != np.float16:
        return joint
    has_half = any(np.result_type(value) == np.float16 for value in others)
    return dtype_of(np.float32 if has_half else bfloat16)


def floating(dtype: DType) -> np.dtype[Any]:
    """The type to which a function such as `sin` converts this one."""
    own = dtype_of(dtype)
    return own if own.kind in "fc" else promoted(own, np.float32)
