"""An array's attributes, and its conversion to Python's values and other libraries' arrays."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from .. import _native
from .._report import UsageError
from . import _exchange
from ._basics import DType
from ._dtypes import DTYPES, bfloat16

_C = TypeVar("_C", bound=type)
_is_tracing = _native.Captured.is_tracing


def extends_native(extension: _C) -> _C:
    """Adds a class's members to the native `ndarray`, and gives that in its place.

    The native module makes each result, and it can make only its own class.
    """
    for name, member in vars(extension).items():
        if callable(member) or isinstance(member, property | staticmethod):
            setattr(_native.ndarray, name, member)
    return _native.ndarray  # type: ignore[return-value]


@extends_native
class ArrayBase(_native.ndarray):
    """The methods of `ndarray` that make no new array."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its values, as NumPy names it."""
        return DTYPES[self._type_name]

    @property
    def itemsize(self) -> int:
        """The size of one value in bytes."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The size of all the values in bytes."""
        return self.size * self.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """The distance in bytes from one index to the next, on each axis."""
        return tuple(stride * self.itemsize for stride in _native.strides(self))

    def tolist(self) -> Any:
        """Its values, as nested lists."""
        return self.__array__().tolist()

    def __complex__(self) -> complex:
        if self.size != 1:
            raise TypeError(f"an array of shape {self.shape} cannot be converted to one number")
        return complex(self.item())

    def __array__(self, dtype: DType = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise UsageError("this conversion always copies; numpy.from_dlpack shares host memory")
        array = _native.cast(self, "float32") if self.dtype is bfloat16 else self
        host = np.empty(array.shape, array.dtype)
        _native.download(array, host)
        return host if dtype is None else host.astype(dtype, copy=False)

    def __repr__(self) -> str:
        if _is_tracing():
            return f"array(<being captured>, shape={self.shape}, dtype={self.dtype})"
        text = repr(self.__array__())
        return text.replace("float32", bfloat16.name) if self.dtype is bfloat16 else text

    def __str__(self) -> str:
        return repr(self) if _is_tracing() else str(self.__array__())

    def __format__(self, spec: str) -> str:
        return format(self.__array__(), spec) if spec or not _is_tracing() else repr(self)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _exchange.dlpack_device(self.device)

    def __dlpack__(
        self,
        /,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is None or tuple(dl_device) == self.__dlpack_device__():
            return _exchange.capsule(self, stream, max_version, copy)  # type: ignore[arg-type]
        if copy is False or tuple(dl_device) != _exchange.HOST:
            raise BufferError(f"the array is not on DLPack's device {dl_device}")
        options: Any = {"max_version": max_version} if max_version else {}
        return self.__array__().__dlpack__(**options)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return _exchange.interface(self)  # type: ignore[arg-type]
