"""Makes functions that behave as NumPy's ufuncs do: they broadcast, and take `out`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from .._native import apply
from .._report import UsageError
from . import _index
from ._basics import Axes, DType, Like
from ._core import (
    PYTHON_NUMBERS,
    arrays,
    asarray_near,
    elementwise,
    ndarray,
    operands,
    package,
    store_result,
)

_F = TypeVar("_F", bound=Callable[..., ndarray])

# The package's functions that do `reduce` and `accumulate` for a ufunc.
_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "minimum": "min",
    "maximum": "max",
    "logical_and": "all",
    "logical_or": "any",
}
_SCANS = {"add": "cumsum", "multiply": "cumprod"}


class Unary(Protocol):
    """A function of each value."""

    def __call__(self, x: Like, /, out: ndarray | None = None) -> ndarray: ...


class Binary(Protocol):
    """A function of each pair of values. It also has `outer`, `reduce`, `accumulate` and `at`."""

    def __call__(self, x1: Like, x2: Like, /, out: ndarray | None = None) -> ndarray: ...
    def outer(self, x1: Like, x2: Like, /) -> ndarray: ...
    def reduce(
        self, x: Like, /, axis: Axes = 0, dtype: DType = None, *, keepdims: bool = False
    ) -> ndarray: ...
    def accumulate(self, x: Like, /, axis: int = 0, dtype: DType = None) -> ndarray: ...
    def at(self, x: ndarray, indices: Any, values: Like, /) -> None: ...


def _named(function: _F, name: str, doc: str | None) -> _F:
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = __package__, doc
    return function


def _with_methods(function: Any) -> Binary:
    name = function.__name__

    def helper(method: str, names: dict[str, str]) -> Any:
        if name not in names:
            raise UsageError(f"{name}.{method} is not supported; it is for {', '.join(names)}")
        return getattr(package, names[name])

    def outer(x1: Like, x2: Like, /) -> Any:
        a, b = arrays(x1, x2)
        return function(a[(..., *[None] * b.ndim)], b)

    def reduce(x: Like, /, axis: Axes = 0, dtype: DType = None, *, keepdims: bool = False) -> Any:
        result = helper("reduce", _REDUCTIONS)(package.asarray(x, dtype), axis, keepdims=keepdims)
        return package.asarray(result, dtype)

    def accumulate(x: Like, /, axis: int = 0, dtype: DType = None) -> Any:
        return helper("accumulate", _SCANS)(x, axis, dtype)

    def at(x: ndarray, indices: Any, values: Like, /) -> None:
        if not isinstance(x, ndarray):
            raise TypeError(f"{name}.at needs a cuready array, not {type(x).__name__}")
        is_number = type(values) in PYTHON_NUMBERS
        given = asarray_near(x, values, package.result_type(x, values) if is_number else None)
        if name == "subtract":
            return _index.fold_at(
                "add", x, x._entries(indices), -given.astype(package.result_type(x, given))
            )
        _index.fold_at(name, x, x._entries(indices), given)

    vars(function).update(outer=outer, reduce=reduce, accumulate=accumulate, at=at)
    return function  # type: ignore[no-any-return]


def native_unary(name: str) -> Unary:
    """The native module's operation that NumPy calls `name`."""

    def function(x: Like, /, out: ndarray | None = None) -> ndarray:
        if out is None and type(x) is ndarray:
            return apply(name, None, x)
        return elementwise(name, out, x)

    return _named(function, name, f"NumPy's `{name}`.")


def native_binary(name: str) -> Binary:
    """Like `native_unary`, for two operands."""

    def function(x1: Like, x2: Like, /, out: ndarray | None = None) -> ndarray:
        if out is None and type(x1) is ndarray:
            return apply(name, None, x1, x2)
        return elementwise(name, out, x1, x2)

    return _with_methods(_named(function, name, f"NumPy's `{name}`."))


def unary(formula: Callable[[ndarray], ndarray]) -> Unary:
    """Wraps a formula on one array, so that it takes anything like an array, and `out`."""

    def function(x: Like, /, out: ndarray | None = None) -> ndarray:
        array = x if type(x) is ndarray else asarray_near(out, x)
        return store_result(out, formula(array), may_broadcast=True)

    return _copy_metadata(function, formula)


def binary(formula: Callable[[Any, Any], ndarray]) -> Binary:
    """Like `unary`, for a formula with two operands, one of which can be a Python number."""

    def function(x1: Like, x2: Like, /, out: ndarray | None = None) -> ndarray:
        return store_result(out, formula(*operands(x1, x2, out=out)), may_broadcast=True)

    return _with_methods(_copy_metadata(function, formula))


def _copy_metadata(function: _F, formula: Callable[..., ndarray]) -> _F:
    """`functools.wraps`, but the function keeps its own signature."""
    _named(function, formula.__name__, formula.__doc__).__module__ = formula.__module__
    return function
