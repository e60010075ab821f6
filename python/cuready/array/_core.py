"""The methods of `ndarray` that are written in Python, and the conversion of other values to it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

import numpy as np

from .. import _native
from .._native import apply
from .._report import UsageError
from .._runtime import Runtime, warn
from . import _exchange, _index
from ._basics import Axes, DType, Like, Shape, device_of, numbers
from ._dtypes import DTYPES, bfloat16, host_type, type_name
from ._readable import ArrayBase, extends_native

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
# These are compared by exact type, because NumPy's float64 subclasses float but has a dtype.
PYTHON_NUMBERS = (int, float, bool, complex)
# Building a union of types takes longer than a small operation does, so these are tuples.
_NUMPY_NUMBERS = (np.number, np.bool_)
_OPERANDS = (np.generic, int, float, complex, list, tuple, range)
_ComplexWarning = getattr(np, "exceptions", np).ComplexWarning


def device_among(*values: object) -> Runtime | None:
    """The device of the first value that is one of our arrays, if any is."""
    for value in values:
        if isinstance(value, ndarray):
            return value.device
    return None


def operands(*values: Like, out: ndarray | None = None) -> list[Any]:
    """Converts values to arrays on one device.

    Python's numbers are left as they are, but for the last if there is no array.
    """
    device = device_among(*values, out)
    found = [
        value if type(value) in PYTHON_NUMBERS else as_array(value, device) for value in values
    ]
    if all(type(value) in PYTHON_NUMBERS for value in found):
        found[-1] = as_array(found[-1], device)
    return found


def as_array(value: Like, device: Runtime | None = None) -> ndarray:
    """The value as an array. One that is not an array yet goes to the device."""
    return value if type(value) is ndarray else asarray(value, device=device)


def asarray_near(other: object, value: Like, dtype: DType = None) -> ndarray:
    """Converts a value to an array, on the device of `other` unless it is one already."""
    return asarray(value, dtype, device=device_among(value, other))


def arrays(*values: Like, out: ndarray | None = None) -> list[ndarray]:
    """Converts values to arrays, on the device of the first that is one already."""
    device = device_among(*values, out)
    return [as_array(value, device) for value in values]


def check_out(out: object) -> ndarray:
    """Checks that an `out` argument is one of our arrays."""
    if not isinstance(out, ndarray):
        raise TypeError(f"out must be a cuready array, not {type(out).__name__}")
    return out


def elementwise(name: str, out: ndarray | None, *values: Like) -> ndarray:
    """Applies the operation that NumPy calls `name`."""
    if out is None:
        return apply(name, None, *operands(*values))
    apply(name, check_out(out), *operands(*values, out=out))
    return out


def store_result(out: ndarray | None, result: ndarray, *, may_broadcast: bool = False) -> ndarray:
    """The result, stored in `out` if that is given."""
    if out is None:
        return result
    if check_out(out).shape != result.shape and not may_broadcast:
        raise UsageError(f"the result has the shape {result.shape}, but out has {out.shape}")
    _native.assign_result(out, result)
    return out


# For the ufunc behind each of NumPy's operators, the reflected method of the right operand.
_REFLECTIONS: dict[object, str] = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.divmod: "__rdivmod__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__",
    np.left_shift: "__rlshift__",
    np.right_shift: "__rrshift__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
}


def _on_host(value: object) -> object:
    return value.__array__() if isinstance(value, ndarray) else value


def _function(name: str) -> Callable[..., ndarray]:
    """Makes a method that calls the package's function of the same name."""

    def method(self: ndarray, *args: Any, **options: Any) -> Any:
        return getattr(package, name)(self, *args, **options)

    method.__name__, method.__doc__ = name, f"See `cuready.array.{name}`."
    return method


@extends_native
class ndarray(ArrayBase):
    """Values of one type along any number of axes, on a GPU or the host. `asarray` makes one."""

    @property
    def mT(self) -> ndarray:
        """A view with its last two axes exchanged."""
        if self.ndim < 2:
            raise UsageError(f"mT needs at least 2 axes, but the shape is {self.shape}")
        return _native.permute(self, (*range(self.ndim - 2), -1, -2))

    @property
    def real(self) -> ndarray:
        """A view of the real parts."""
        return _native.real(self)

    @real.setter
    def real(self, values: Like) -> None:
        self.real[...] = values

    @property
    def imag(self) -> ndarray:
        """A view of the imaginary parts. Those of a real array are zeros that cannot be changed."""
        return _native.imag(self)

    @imag.setter
    def imag(self, values: Like) -> None:
        if self.dtype.kind != "c":
            raise TypeError(f"an array of {self.dtype} has no imaginary parts to set")
        self.imag[...] = values

    def view(self, dtype: DType = None) -> ndarray:
        """A new view of the same values, or of their bytes as another type."""
        return self[...] if dtype is None else _native.reinterpret(self, type_name(dtype))

    def astype(self, dtype: DType, *, copy: bool = True) -> ndarray:
        """Converts to another type. Integers wrap, floats are truncated, and NaN gives 0."""
        name = type_name(dtype)
        if name == self._type_name:
            return self.copy() if copy else self
        if self.dtype.kind == "c" and DTYPES[name].kind in "iuf":
            warn(_ComplexWarning(f"converting {self.dtype} to {name} drops the imaginary parts"))
        return _native.cast(self, name)

    def to_device(self, device: Runtime, /, *, stream: None = None) -> ndarray:
        """The array itself if it is on that device, and otherwise a copy there."""
        if stream is not None:
            raise UsageError("to_device does not support a stream; leave it as None")
        return asarray(self, device=device)

    def reshape(self, *shape: Shape) -> ndarray:
        """The same values in another shape, as a view if possible. One size may be -1."""
        if not shape:
            raise TypeError("reshape needs a shape")
        wanted = numbers(shape[0] if len(shape) == 1 else shape)
        view = _native.reshape_view(self, wanted)
        return self.copy().reshape(wanted) if view is None else view

    def transpose(self, *axes: Axes) -> ndarray:
        """A view with its axes in this order, or else reversed."""
        order: Any = axes[0] if len(axes) == 1 else axes or None
        return self.T if order is None else _native.permute(self, numbers(order))

    def flatten(self) -> ndarray:
        """A copy with one axis."""
        return self.copy().reshape(-1)

    def fill(self, value: Like) -> None:
        """Overwrites every value with this one."""
        if np.ndim(value):
            raise UsageError("fill takes one value; to store several, write array[...] = values")
        self[...] = value

    def sort(self, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        """Sorts the values in place along an axis. The sort is always stable."""
        self[...] = package.sort(self, numbers(axis)[0], kind)

    all, any, sum, prod, mean = map(_function, ("all", "any", "sum", "prod", "mean"))
    min, max, argmin, argmax = map(_function, ("min", "max", "argmin", "argmax"))
    std, var, clip, dot, round = map(_function, ("std", "var", "clip", "dot", "round"))
    ravel, squeeze, swapaxes, take = map(_function, ("ravel", "squeeze", "swapaxes", "take"))
    argsort, searchsorted, nonzero = map(_function, ("argsort", "searchsorted", "nonzero"))
    cumsum, cumprod, repeat = map(_function, ("cumsum", "cumprod", "repeat"))
    diagonal, trace = map(_function, ("diagonal", "trace"))

    def conjugate(self) -> ndarray:
        """The complex conjugates. As in NumPy, a real array is returned itself."""
        return _native.conj(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def __pos__(self) -> ndarray:
        if self.dtype.kind == "b":
            raise TypeError("positive is not defined for bool")
        return self.copy()

    def __divmod__(self, other: Like) -> tuple[ndarray, ndarray]:
        return self // other, self % other

    def __rdivmod__(self, other: Like) -> tuple[ndarray, ndarray]:
        return other // self, other % self

    def __imatmul__(self, other: Like) -> ndarray:
        return store_result(self, self @ other)

    # The native methods call these four for what they cannot do themselves.

    @staticmethod
    def _is_operand(value: object) -> bool:
        protocols = ("__array__", "__dlpack__", "__cuda_array_interface__")
        return isinstance(value, _OPERANDS) or any(
            hasattr(type(value), protocol) or protocol in getattr(value, "__dict__", ())
            for protocol in protocols
        )

    _convert = staticmethod(as_array)

    def _read(self, key: Any) -> ndarray:
        return _index.read(self, self._entries(key))

    def _write(self, key: Any, value: Like) -> None:
        if isinstance(value, list | tuple | str):
            value = asarray(value, self.dtype, device=self.device)
        stored = value if type(value) in PYTHON_NUMBERS else as_array(value, self.device)
        _index.write(self, self._entries(key), stored)

    def _entries(self, key: Any) -> tuple[Any, ...]:
        """Converts each entry of an index to one of our arrays or to a plain one on the host."""
        if type(key) is ndarray:
            return (key,)
        return tuple(
            as_array(entry, self.device)
            if isinstance(entry, ndarray) or _exchange.is_on_gpu(entry) or _holds_arrays(entry)
            else _index.plain(entry)
            for entry in (key if isinstance(key, tuple) else (key,))
        )

    def __iter__(self) -> Iterator[ndarray]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Like) -> bool:
        return bool((self == value).any())

    def __copy__(self) -> ndarray:
        return self.copy()

    def __deepcopy__(self, memo: object) -> ndarray:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return package.asarray, (self.__array__(), self._type_name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        # Without this, `host += ours` would rebind the name instead of writing in place.
        if method == "__call__" and not options and ufunc in _REFLECTIONS:
            left, right = inputs
            # Other kinds of array, such as masked ones, hold more than their values.
            is_plain = type(left) in (np.ndarray, np.memmap) or isinstance(left, np.generic)
            if is_plain and left.dtype.kind in "biufc" and left.dtype.char not in "gG":
                return getattr(right, _REFLECTIONS[ufunc])(left)
        written = inputs[:1] if method == "at" else options.get("out", ())
        if any(isinstance(array, ndarray) for array in written):
            return NotImplemented
        options = {name: _on_host(option) for name, option in options.items()}
        return getattr(ufunc, method)(*map(_on_host, inputs), **options)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version not in (None, *API_VERSIONS):
            raise UsageError(f"api_version must be one of {API_VERSIONS}, not {api_version!r}")
        return package


def _first_array(value: object) -> ndarray | None:
    """The first of our arrays in a nested list, if it holds any."""
    if isinstance(value, ndarray):
        return value
    if not isinstance(value, list | tuple):
        return None
    if not any(issubclass(kind, (ndarray, list, tuple)) for kind in set(map(type, value))):
        return None
    return next((found for found in map(_first_array, value) if found is not None), None)


def _holds_arrays(value: object) -> bool:
    return _first_array(value) is not None


def asarray(
    obj: Like,
    /,
    dtype: DType = None,
    *,
    device: Runtime | None = None,
    copy: bool | None = None,
) -> ndarray:
    """Converts to an array. Host data is copied, and another library's GPU array is shared."""
    if type(obj) is not ndarray:
        if isinstance(obj, _NUMPY_NUMBERS) and dtype is None and copy is not False:
            return filled(device_of(device), [], obj.item(), type_name(obj.dtype))
        if isinstance(obj, ndarray):
            obj = ndarray((), _view_of=obj)
        elif _exchange.is_on_gpu(obj):
            obj = _exchange.shared(obj, device)
    if type(obj) is ndarray:
        is_same_type = dtype is None or type_name(dtype) == obj._type_name
        if device is None or device is obj.device:
            if is_same_type:
                return obj.copy() if copy else obj
            if copy is False:
                raise UsageError(f"{obj.dtype} cannot be cast to {type_name(dtype)} without a copy")
            return obj.astype(dtype)
        dtype = obj.dtype if dtype is None else dtype
    if copy is False:
        if type(obj) is ndarray or isinstance(obj, int | float | complex | list | tuple):
            raise UsageError("copy=False was given, but these values need a copy to be put there")
        shared = from_dlpack(np.asarray(obj), device=device_of(device), copy=False)
        return asarray(shared, dtype, copy=False)
    if type(obj) is not ndarray and (inner := _first_array(obj)) is not None:
        # NumPy would copy each of the arrays in the list to the host.
        parts = [asarray(part, dtype, device=device or inner.device) for part in obj]
        stacked: ndarray = package.stack(parts)
        return stacked
    host, device = np.asarray(obj, host_type(dtype)), device_of(device)
    name = type_name(host.dtype)
    if not host.shape and name != bfloat16.name:
        array = filled(device, [], host.item(), name)
    else:
        flat = np.ascontiguousarray(host, None if name == bfloat16.name else DTYPES[name])
        array = _native.upload(device, flat.reshape(-1).view(np.uint8), host.shape, name)
    return array.astype(dtype, copy=False) if bfloat16 == dtype else array


def filled(device: Runtime, shape: list[int], value: Like, dtype: str) -> ndarray:
    """An array filled with one value. Unless it is small, it takes no memory until it is needed."""
    array = _native.zeros(device, shape, dtype)
    array[...] = value if type(value) in PYTHON_NUMBERS else as_array(value, device)
    return array


def from_dlpack(x: Any, /, *, device: Runtime | None = None, copy: bool | None = None) -> ndarray:
    """An array that shares another library's memory, on the host or a GPU."""
    array = x[...] if type(x) is ndarray else _exchange.from_dlpack(x, device)
    return asarray(array, device=device, copy=copy)


package: Any = import_module(__package__)
"""`cuready.array`, for the functions that are defined in modules which import this one."""
