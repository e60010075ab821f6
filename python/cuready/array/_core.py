"""The array, and how other things become one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

import numpy as np

from .. import _native
from .._native import apply
from .._report import UsageError
from .._runtime import Runtime
from . import _exchange, _index
from ._basics import DTYPES, Axes, DType, Like, Shape, code_of, device_of, numbers
from ._readable import Readable

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
# Exactly these, since NumPy's float64 is a float too and keeps its type.
_BARE = (int, float, bool)


def wrap(native: _native.Array) -> ndarray:
    """The array for a native one."""
    array = object.__new__(ndarray)
    array._native = native
    return array


def device_among(*values: object) -> Runtime | None:
    """That of the first which is an array."""
    for value in values:
        if type(value) is ndarray:
            return value.device
    return None


def operands(*values: Like, out: ndarray | None = None) -> list[Any]:
    """Native arrays on one device, and bare numbers. At least one is an array."""
    device = device_among(*values, out)
    found: list[Any] = [it if type(it) in _BARE else native_of(it, device) for it in values]
    if all(type(it) in _BARE for it in found):
        found[-1] = native_of(found[-1], device)
    return found


def native_of(value: Like, device: Runtime | None = None) -> _native.Array:
    """The native array for a value. One that is not an array yet goes to the device."""
    if type(value) is ndarray:
        return value._native
    return asarray(value, device=device)._native


def beside(other: object, value: Like, dtype: DType = None) -> ndarray:
    """The value as an array. One that is not an array yet goes where `other` is, if that is one."""
    return asarray(value, dtype, device=device_among(value, other))


def arrays(*values: Like, out: ndarray | None = None) -> list[ndarray]:
    """The values as arrays, each beside the first that already is one."""
    device = device_among(*values, out)
    return [it if type(it) is ndarray else asarray(it, device=device) for it in values]


def checked_out(out: object) -> ndarray:
    """An `out` argument."""
    if not isinstance(out, ndarray):
        raise TypeError(f"out must be one of cuready's arrays, and not {type(out).__name__}")
    return out


def elementwise(name: str, out: ndarray | None, *values: Like) -> ndarray:
    """Applies the operation that NumPy calls `name`."""
    if out is None:
        return wrap(apply(name, None, *operands(*values)))
    apply(name, checked_out(out)._native, *operands(*values, out=out))
    return out


def into(out: ndarray | None, result: ndarray, *, may_spread: bool = False) -> ndarray:
    """The result, stored in `out` if that is given."""
    if out is None:
        return result
    if checked_out(out).shape != result.shape and not may_spread:
        raise UsageError(f"the result's shape is {result.shape}, and that of out {out.shape}")
    out._native.receive(result._native)
    return out


def _is_operand(value: object) -> bool:
    protocols = ("__array__", "__dlpack__", "__cuda_array_interface__")
    return isinstance(value, int | float | list | tuple | range) or any(
        hasattr(type(value), it) or it in getattr(value, "__dict__", ()) for it in protocols
    )


_Operator = Callable[["ndarray", Like], "ndarray"]


def _operators(name: str) -> tuple[_Operator, _Operator, _Operator]:
    """An operator, its reflection and its form in place."""

    def forward(self: ndarray, other: Like) -> Any:
        if type(other) is ndarray:
            return wrap(apply(name, None, self._native, other._native))
        if type(other) in _BARE:
            return wrap(apply(name, None, self._native, other))
        return elementwise(name, None, self, other) if _is_operand(other) else NotImplemented

    def reflected(self: ndarray, other: Like) -> Any:
        if type(other) in _BARE:
            return wrap(apply(name, None, other, self._native))
        return elementwise(name, None, other, self) if _is_operand(other) else NotImplemented

    def in_place(self: ndarray, other: Like) -> Any:
        if type(other) is ndarray:
            apply(name, self._native, self._native, other._native)
            return self
        return elementwise(name, self, self, other) if _is_operand(other) else NotImplemented

    return forward, reflected, in_place


def _equality(name: str) -> _Operator:
    """As in NumPy, no value equals None or a text."""
    compare = _operators(name)[0]

    def method(self: ndarray, other: Like) -> Any:
        result: Any = compare(self, other)
        if result is NotImplemented and isinstance(other, str | bytes | None):
            return filled(self.device, list(self.shape), name == "not_equal", code_of(bool))
        return result

    return method


# For the function behind each of NumPy's operators, the method of its right operand.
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
    return value.__array__() if type(value) is ndarray else value


def _function(name: str) -> Callable[..., ndarray]:
    """A method that is the package's function of that name."""

    def method(self: ndarray, *args: Any, **options: Any) -> Any:
        return getattr(_package, name)(self, *args, **options)

    method.__name__, method.__doc__ = name, f"See `cuready.array.{name}`."
    return method


class ndarray(Readable):
    """Values of one type along any number of axes, on a GPU or the host. `asarray` makes one."""

    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError("make an array with asarray, zeros or another function")

    @property
    def T(self) -> ndarray:
        """A view with its axes reversed."""
        return wrap(self._native.transpose())

    @property
    def mT(self) -> ndarray:
        """A view with its last two axes exchanged."""
        if self.ndim < 2:
            raise UsageError(f"an array of shape {self.shape} holds no matrix")
        return self.transpose(*range(self.ndim - 2), -1, -2)

    def view(self) -> ndarray:
        """Another array of the same values."""
        return self[...]

    def copy(self) -> ndarray:
        """Its values, in an array of their own."""
        return wrap(self._native.cast(self._native.dtype))

    def astype(self, dtype: DType, *, copy: bool = True) -> ndarray:
        """Converts. Integers wrap; floats go toward zero, and NaN gives 0."""
        code = code_of(dtype)
        return wrap(self._native.cast(code)) if copy or code != self._native.dtype else self

    def to_device(self, device: Runtime, /, *, stream: None = None) -> ndarray:
        """Itself if it is there, and otherwise a copy."""
        if stream is not None:
            raise UsageError("a copy between devices takes no stream")
        return asarray(self, device=device)

    def reshape(self, *shape: Shape) -> ndarray:
        """Its values in another shape, one size of which may be -1. It is a view if it can be."""
        if not shape:
            raise TypeError("reshape needs a shape")
        return wrap(self._native.reshape(numbers(shape[0] if len(shape) == 1 else shape), True))

    def transpose(self, *axes: Axes) -> ndarray:
        """A view with its axes in this order, or else reversed."""
        order: Any = axes[0] if len(axes) == 1 else axes or None
        return self.T if order is None else wrap(self._native.permute(numbers(order)))

    def flatten(self) -> ndarray:
        """A copy with one axis."""
        return self.copy().reshape(-1)

    def fill(self, value: Like) -> None:
        """Overwrites every value with this one."""
        if np.ndim(value):
            raise UsageError("an array is filled with one value; assign several to array[...]")
        self[...] = value

    all, any, sum, prod, mean = map(_function, ("all", "any", "sum", "prod", "mean"))
    min, max, argmin, argmax = map(_function, ("min", "max", "argmin", "argmax"))
    std, var, clip, dot, round = map(_function, ("std", "var", "clip", "dot", "round"))
    ravel, squeeze, swapaxes, take = map(_function, ("ravel", "squeeze", "swapaxes", "take"))

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __eq__, __ne__ = _equality("equal"), _equality("not_equal")  # type: ignore[assignment]
    __lt__, __le__ = _operators("less")[0], _operators("less_equal")[0]
    __gt__, __ge__ = _operators("greater")[0], _operators("greater_equal")[0]

    def __neg__(self) -> ndarray:
        return wrap(apply("negative", None, self._native))

    def __pos__(self) -> ndarray:
        if self.dtype.kind == "b":
            raise TypeError("positive is not defined for bool")
        return self.copy()

    def __abs__(self) -> ndarray:
        return wrap(apply("absolute", None, self._native))

    def __invert__(self) -> ndarray:
        return wrap(apply("invert", None, self._native))

    def __divmod__(self, other: Like) -> tuple[ndarray, ndarray]:
        return self // other, self % other

    def __rdivmod__(self, other: Like) -> tuple[ndarray, ndarray]:
        return other // self, other % self

    def __matmul__(self, other: Like) -> ndarray:
        if type(other) is ndarray:
            return wrap(self._native.matmul(other._native))
        return wrap(self._native.matmul(native_of(other, self.device)))

    def __rmatmul__(self, other: Like) -> ndarray:
        return wrap(native_of(other, self.device).matmul(self._native))

    def __imatmul__(self, other: Like) -> ndarray:
        return into(self, self @ other)

    def __getitem__(self, key: Any) -> ndarray:
        key = key if type(key) is tuple else (key,)
        view = self._native.index(key)
        if view is None:
            key = tuple(map(self._entry, key))
            view = self._native.index(key)
        if view is None:
            return wrap(_index.read(self._native, key))
        # NumPy gives a number here, which later writes do not change.
        return wrap(view if view.shape or ... in key else view.cast(view.dtype))

    def __setitem__(self, key: Any, value: Like) -> None:
        key = tuple(map(self._entry, key if type(key) is tuple else (key,)))
        if isinstance(value, list | tuple | str):
            value = np.asarray(value, self.dtype)
        stored = value if type(value) in _BARE else native_of(value, self.device)
        view = self._native.index(key)
        if view is None:
            _index.write(self._native, key, stored)
        else:
            view.assign(stored)

    def __delitem__(self, key: Any) -> None:
        raise UsageError("an array's values cannot be deleted")

    def _entry(self, entry: object) -> Any:
        if type(entry) is ndarray:
            return entry._native
        return native_of(entry, self.device) if _exchange.is_on_gpu(entry) else _index.plain(entry)

    def __iter__(self) -> Iterator[ndarray]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Like) -> bool:
        return bool((self == value).any())

    def __copy__(self) -> ndarray:
        return self.copy()

    def __deepcopy__(self, memo: object) -> ndarray:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _package.asarray, (self.__array__(),)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        # Without this, `host += ours` would rebind the name instead of writing in place.
        if method == "__call__" and not options and ufunc in _REFLECTIONS:
            left, right = inputs
            # Other kinds of array, such as masked ones, hold more than their values.
            is_plain = type(left) in (np.ndarray, np.memmap) or isinstance(left, np.generic)
            if is_plain and left.dtype.newbyteorder("=") in DTYPES:
                return getattr(right, _REFLECTIONS[ufunc])(left)
        written = inputs[:1] if method == "at" else options.get("out", ())
        if any(type(it) is ndarray for it in written):
            return NotImplemented
        options = {name: _on_host(it) for name, it in options.items()}
        return getattr(ufunc, method)(*map(_on_host, inputs), **options)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version not in (None, *API_VERSIONS):
            raise UsageError(f"version {api_version!r} of the array API is none of {API_VERSIONS}")
        return _package


def asarray(
    obj: Like,
    /,
    dtype: DType = None,
    *,
    device: Runtime | None = None,
    copy: bool | None = None,
) -> ndarray:
    """An array of the values. The host's are copied, and another library's on a GPU are shared."""
    if type(obj) is not ndarray and _exchange.is_on_gpu(obj):
        obj = wrap(_exchange.shared(obj, device))
    if type(obj) is ndarray:
        is_as_it_is = dtype is None or code_of(dtype) == obj._native.dtype
        if device is None or device is obj.device:
            if copy is False and not is_as_it_is:
                raise UsageError(f"{obj.dtype} cannot become {np.dtype(dtype)} without a copy")
            return obj.astype(obj.dtype if dtype is None else dtype, copy=bool(copy))
    device = device_of(device)
    if copy is False:
        if type(obj) is ndarray or isinstance(obj, int | float | list | tuple):
            raise UsageError("these values cannot become an array there without a copy")
        return asarray(from_dlpack(np.asarray(obj), device=device, copy=False), dtype, copy=False)
    host = np.asarray(obj, dtype)
    code = code_of(host.dtype)
    if not host.shape:
        return filled(device, [], host.item(), code)
    flat = np.ascontiguousarray(host, DTYPES[code]).reshape(-1)
    return wrap(_native.Array.upload(device, flat, host.shape, code))


def filled(device: Runtime, shape: list[int], value: Like, code: int) -> ndarray:
    """An array of one value, which takes no memory until it must."""
    native = _native.Array.zeros(device, shape, code)
    native.assign(value if type(value) in _BARE else native_of(value, device))
    return wrap(native)


def from_dlpack(x: Any, /, *, device: Runtime | None = None, copy: bool | None = None) -> ndarray:
    """An array that shares another library's memory, on the host or a GPU."""
    array = x[...] if type(x) is ndarray else wrap(_exchange.from_dlpack(x, device))
    return asarray(array, device=device, copy=copy)


_package: Any = import_module(__package__)
