"""Sharing arrays with other libraries, through DLPack and the CUDA array interface."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _native
from .._report import UsageError
from .._runtime import Runtime
from ._basics import device_of
from ._dtypes import bfloat16, type_name

if TYPE_CHECKING:
    from ._core import ndarray

_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13
HOST = (_CPU, 0)
_LEGACY_STREAM, _NO_STREAM = 1, -1


def dlpack_device(device: Runtime) -> tuple[int, int]:
    """DLPack's device type and index for the place where a runtime's arrays are."""
    location = device._native.location()
    return HOST if location is None else (_CUDA, location[0])


@cache
def _runtime_at(place: tuple[int, int]) -> Runtime:
    return Runtime("cpu") if place == HOST else Runtime("cuda", gpus=[place[1]])


def _device_at(place: tuple[int, int], wanted: Runtime | None) -> Runtime:
    """A runtime whose arrays are at this place: the wanted or the default one, if possible."""
    device = device_of(wanted)
    return device if dlpack_device(device) == place else _runtime_at(place)


def device_on_gpu(index: int) -> Runtime:
    """A runtime whose arrays are on this GPU: the default one, if possible."""
    return _device_at((_CUDA, index), None)


def is_packed(array: ndarray) -> bool:
    """Whether the array is contiguous, in C's order."""
    sizes = array.shape
    strides = enumerate(_native.strides(array))
    return all(
        stride == math.prod(sizes[axis + 1 :]) or sizes[axis] == 1 for axis, stride in strides
    )


def is_on_gpu(value: object) -> bool:
    """Whether the value is any library's array in a GPU's memory."""
    if isinstance(value, np.ndarray | int | float | list | tuple | slice):
        return False
    if hasattr(type(value), "__dlpack_device__"):
        return value.__dlpack_device__()[0] in (_CUDA, _MANAGED)  # type: ignore[attr-defined]
    return hasattr(value, "__cuda_array_interface__")


def shared(value: Any, wanted: Runtime | None) -> ndarray:
    """An array that shares the memory of another library's GPU array."""
    if hasattr(type(value), "__dlpack_device__"):
        return from_dlpack(value, wanted)
    described = value.__cuda_array_interface__
    dtype, shape, strides = (
        np.dtype(described["typestr"]),
        described["shape"],
        described.get("strides"),
    )
    name, data = type_name(dtype), tuple(described["data"])
    if described.get("mask") is not None or not dtype.isnative:
        raise UsageError("an array with a mask or a foreign byte order cannot be shared")
    if strides is not None:
        if any(stride % dtype.itemsize for stride in strides):
            raise UsageError(f"the strides {strides} are not multiples of the size of {dtype}")
        strides = [stride // dtype.itemsize for stride in strides]
    device = device_of(wanted)
    if 0 not in shape:
        device = _device_at((_CUDA, device._native.gpu_at(data[0])), wanted)
    return _native.from_address(device, value, data, name, shape, strides, described.get("stream"))


def from_dlpack(value: Any, wanted: Runtime | None) -> ndarray:
    """An array that shares the memory of an object that supports DLPack."""
    kind, index = map(int, value.__dlpack_device__())
    if kind not in (_CPU, _CUDA, _PINNED, _MANAGED):
        raise BufferError(f"DLPack's device type {kind} is neither the host nor a CUDA GPU")
    device = _device_at((_CUDA, index) if kind in (_CUDA, _MANAGED) else HOST, wanted)
    location = device._native.location()
    options = {"stream": location[1]} if location else {}
    try:
        capsule = value.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        capsule = value.__dlpack__(**options)
    return _native.from_capsule(device, capsule, (kind, index))


def capsule(
    array: ndarray, stream: int | None, max_version: tuple[int, int] | None, copy: bool | None
) -> object:
    """Exports an array as a DLPack capsule. The consumer's stream waits for our pending work."""
    place = dlpack_device(array.device)
    if stream is not None and (place == HOST and stream != _NO_STREAM or stream < _NO_STREAM):
        raise BufferError(f"{stream} is not a valid stream for this array's device")
    waiting = None if stream == _NO_STREAM else stream or _LEGACY_STREAM
    is_versioned = max_version is not None and max_version[0] >= 1
    given = array.copy() if copy else array
    return _native.to_capsule(given, place, waiting, is_versioned, bool(copy))


def interface(array: ndarray) -> dict[str, Any]:
    """The CUDA array interface. It waits for the array, since some consumers ignore `stream`."""
    if dlpack_device(array.device) == HOST:
        raise AttributeError("an array on the host has no __cuda_array_interface__")
    if array.dtype is bfloat16:
        raise AttributeError("__cuda_array_interface__ has no name for bfloat16; DLPack has")
    dtype, (address, is_read_only) = array.dtype, _native.to_address(array)
    return {
        "version": 3,
        "shape": array.shape,
        "typestr": dtype.str,
        "data": (0 if 0 in array.shape else address, is_read_only),
        "strides": None if is_packed(array) else array.strides,
        "stream": None,
    }
