"""DLPack and the CUDA array interface."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

from .. import _native
from .._native import Array
from .._report import UsageError
from .._runtime import Runtime
from ._basics import DTYPES, code_of, device_of

_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13
HOST = (_CPU, 0)
_LEGACY_STREAM, _NO_STREAM = 1, -1


def place_of(device: Runtime) -> tuple[int, int]:
    """DLPack's name for where a runtime's arrays are."""
    location = device._native.location()
    return HOST if location is None else (_CUDA, location[0])


@cache
def _runtime_at(place: tuple[int, int]) -> Runtime:
    return Runtime("cpu") if place == HOST else Runtime("cuda", gpus=[place[1]])


def _device_at(place: tuple[int, int], wanted: Runtime | None) -> Runtime:
    """The wanted runtime, or the default one, if its arrays are there; and else one whose are."""
    device = device_of(wanted)
    return device if place_of(device) == place else _runtime_at(place)


def is_on_gpu(value: object) -> bool:
    """Whether it is some library's array in a GPU's memory."""
    if isinstance(value, np.ndarray | int | float | list | tuple | slice):
        return False
    if hasattr(type(value), "__dlpack_device__"):
        return value.__dlpack_device__()[0] in (_CUDA, _MANAGED)  # type: ignore[attr-defined]
    return hasattr(value, "__cuda_array_interface__")


def shared(value: Any, wanted: Runtime | None) -> Array:
    """An array over the memory of one that is on a GPU."""
    if hasattr(type(value), "__dlpack_device__"):
        return from_dlpack(value, wanted)
    facts = value.__cuda_array_interface__
    dtype, shape, strides = np.dtype(facts["typestr"]), facts["shape"], facts.get("strides")
    code, data = code_of(dtype), tuple(facts["data"])
    if facts.get("mask") is not None or not dtype.isnative:
        raise UsageError("an array with a mask or with swapped bytes cannot be shared")
    if strides is not None:
        if any(stride % dtype.itemsize for stride in strides):
            raise UsageError(f"the strides {strides} are not whole values of {dtype}")
        strides = [stride // dtype.itemsize for stride in strides]
    device = device_of(wanted)
    if 0 not in shape:
        device = _device_at((_CUDA, device._native.gpu_at(data[0])), wanted)
    return _native.from_address(device, value, data, code, shape, strides, facts.get("stream"))


def from_dlpack(value: Any, wanted: Runtime | None) -> Array:
    """An array over the memory of one that speaks DLPack."""
    kind, index = map(int, value.__dlpack_device__())
    if kind not in (_CPU, _CUDA, _PINNED, _MANAGED):
        raise BufferError(f"DLPack's device {kind} is neither the host nor a CUDA GPU")
    device = _device_at((_CUDA, index) if kind in (_CUDA, _MANAGED) else HOST, wanted)
    location = device._native.location()
    options = {"stream": location[1]} if location else {}
    try:
        capsule = value.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        capsule = value.__dlpack__(**options)
    return _native.from_capsule(device, capsule, (kind, index))


def capsule(
    array: Array, stream: int | None, max_version: tuple[int, int] | None, copy: bool | None
) -> object:
    """The array for a consumer, whose stream will wait for what is pending on it."""
    place = place_of(array.device)
    if stream is not None and (place == HOST and stream != _NO_STREAM or stream < _NO_STREAM):
        raise BufferError(f"{stream} is no stream for this array")
    waiting = None if stream == _NO_STREAM else stream or _LEGACY_STREAM
    is_versioned = max_version is not None and max_version[0] >= 1
    given = array.cast(array.dtype) if copy else array
    return _native.to_capsule(given, place, waiting, is_versioned, bool(copy))


def interface(array: Array) -> dict[str, Any]:
    """Waits for the array, since not every consumer honours the interface's `stream`."""
    if place_of(array.device) == HOST:
        raise AttributeError("an array on the host has no __cuda_array_interface__")
    dtype, (address, is_read_only) = DTYPES[array.dtype], _native.to_address(array)
    strides = tuple(stride * dtype.itemsize for stride in array.strides)
    packed = (dtype.itemsize * math.prod(array.shape[axis + 1 :]) for axis in range(len(strides)))
    return {
        "version": 3,
        "shape": array.shape,
        "typestr": dtype.str,
        "data": (0 if 0 in array.shape else address, is_read_only),
        "strides": None if strides == tuple(packed) else strides,
        "stream": None,
    }
