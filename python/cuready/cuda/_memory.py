"""Arrays on the device, with Numba's names for making and copying them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._report import UsageError
from ..array import _exchange, asarray, empty, ndarray
from ..array._basics import DType, Shape, numbers
from ._device import current_runtime
from ._signatures import number_name

Host = np.ndarray[Any, Any]


class DeviceNDArray(ndarray):
    """A `cuready.array.ndarray` that also has Numba's methods. One item of it is a NumPy number."""

    @classmethod
    def _of(cls, array: ndarray) -> DeviceNDArray:
        return cls((), _view_of=array)

    def copy_to_host(self, ary: Host | None = None, stream: object = 0) -> Host:
        """Waits for its values, and gives them in `ary` or in a new array."""
        if ary is None:
            return self.__array__()
        self._check_match(ary)
        ary[...] = self.__array__().reshape(ary.shape)
        return ary

    def copy_to_device(self, ary: Any, stream: object = 0) -> None:
        """Overwrites its values with those of another array, on the host or the device."""
        values = asarray(ary, device=self.device)
        self._check_match(values)
        self[...] = values.reshape(self.shape)

    def _check_match(self, other: Any) -> None:
        if other.dtype != self.dtype:
            raise TypeError(f"{other.dtype} cannot be copied to or from an array of {self.dtype}")
        if [size for size in other.shape if size != 1] != [
            size for size in self.shape if size != 1
        ]:
            raise UsageError(f"the shapes {other.shape} and {self.shape} differ")

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        return self._of(part) if part.ndim or key is Ellipsis else part.__array__()[()]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__array__()) if self.ndim == 1 else super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self.__array__(),)

    def reshape(self, *shape: Shape) -> DeviceNDArray:
        """The same values in another shape."""
        return self._of(super().reshape(*shape))

    def ravel(self, order: str = "C", stream: object = 0) -> DeviceNDArray:
        """The same values along one axis."""
        return (self.T if order == "F" else self).reshape(-1)

    def transpose(self, *axes: Any) -> DeviceNDArray:
        """A view with its axes in this order, or else reversed."""
        return self._of(asarray(self).transpose(*axes))

    def view(self, dtype: DType = None) -> DeviceNDArray:
        """A view of the same bytes as another type."""
        return self._of(super().view(dtype))

    T: Any = property(transpose)

    def is_c_contiguous(self) -> bool:
        """Whether its values lie one after another, with the last axis changing fastest."""
        return _exchange.is_packed(self)

    def is_f_contiguous(self) -> bool:
        """The same, with the first axis changing fastest."""
        return _exchange.is_packed(self.T)

    @property
    def flags(self) -> dict[str, bool]:
        """Both of those, under NumPy's names."""
        return {"C_CONTIGUOUS": self.is_c_contiguous(), "F_CONTIGUOUS": self.is_f_contiguous()}


def device_array(
    shape: Shape,
    dtype: DType = np.float64,
    strides: None = None,
    order: str = "C",
    stream: object = 0,
) -> DeviceNDArray:
    """A new array, whose values are not set."""
    if strides is not None or order not in ("C", "F"):
        raise UsageError('device_array takes the order "C" or "F", and no strides')
    sizes, dtype = numbers(shape), number_name(dtype) or dtype
    array = empty(sizes[::-1] if order == "F" else sizes, dtype, device=current_runtime())
    return DeviceNDArray._of(array.T if order == "F" else array)


def _order_of(array: Any) -> str:
    is_ours = isinstance(array, np.ndarray | DeviceNDArray)
    return "F" if is_ours and array.flags["F_CONTIGUOUS"] > array.flags["C_CONTIGUOUS"] else "C"


def device_array_like(ary: Any, stream: object = 0) -> DeviceNDArray:
    """A new array with another's shape and type."""
    ary = to_device(ary) if is_cuda_array(ary) else ary
    return device_array(ary.shape, ary.dtype, order=_order_of(ary))


def to_device(
    obj: Any, stream: object = 0, copy: bool = True, to: DeviceNDArray | None = None
) -> DeviceNDArray:
    """Copies values to a new array, or to `to`. An array that is on a device already is shared."""
    if to is None and not copy:
        return device_array_like(obj)
    if to is not None:
        if copy:
            to.copy_to_device(obj)
        return to
    if isinstance(obj, np.ndarray) and _order_of(obj) == "F":
        return to_device(obj.T).transpose()
    return DeviceNDArray._of(asarray(obj, device=None if is_cuda_array(obj) else current_runtime()))


def is_cuda_array(obj: object) -> bool:
    """Whether a kernel can take the object as an array without a copy."""
    return isinstance(obj, ndarray) or _exchange.is_on_gpu(obj)


def as_cuda_array(obj: Any, sync: bool = True) -> DeviceNDArray:
    """An array that shares the memory of another library's."""
    if not is_cuda_array(obj):
        raise TypeError(f"a {type(obj).__name__} is not an array on a GPU")
    return to_device(obj)


def pinned_array(
    shape: Shape, dtype: DType = np.float64, strides: None = None, order: Any = "C"
) -> Host:
    """An ordinary NumPy array, since every copy goes through pinned memory of the runtime's own."""
    return np.empty(shape, number_name(dtype) or dtype, order)


def pinned_array_like(ary: Any) -> Host:
    """The same, with another array's shape and type."""
    return pinned_array(ary.shape, ary.dtype, order=_order_of(ary))
