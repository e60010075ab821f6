"""Expressions: a value for each row, computed from that row's columns."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np

from . import _native
from ._values import Stored, stored

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Operand: TypeAlias = (
    "Expr | bool | int | float | np.generic | Decimal | dt.date | dt.timedelta | str | None"
)
"""A Python number takes the type of the column it meets. A NumPy scalar keeps its own."""

_DERIVED: dict[str, Callable[..., Expr]] = {
    "true_divide": lambda a, b: a / b,
    "square": lambda a: a**2,
    "isinf": lambda a: abs(a) == np.inf,
    "logical_not": lambda a: a == 0,
    "logical_and": lambda a, b: (a != 0) & (b != 0),
    "logical_or": lambda a, b: (a != 0) | (b != 0),
}


def _unary(operation: str) -> Callable[[Expr], Expr]:
    def method(self: Expr) -> Expr:
        return Expr(operation, None, self)

    method.__doc__ = f"As `numpy.{operation}`."
    return method


def _binary(operation: str) -> Callable[[Expr, Operand], Expr]:
    def method(self: Expr, other: Operand) -> Expr:
        return Expr(operation, None, self, lit(other))

    method.__doc__ = f"As `numpy.{operation}`."
    return method


def _reflected(operation: str) -> Callable[[Expr, Operand], Expr]:
    return lambda self, other: Expr(operation, None, lit(other), self)


class Expr:
    """Made by `col`, `lit` and `where`, and joined by operators, methods and NumPy's functions."""

    __slots__ = ("_native", "_recipe")

    def __init__(self, operation: str, detail: object, *operands: Expr) -> None:
        self._native: _native.Expr = _native.Expr(
            operation, detail, [operand._native for operand in operands]
        )
        self._recipe = (operation, detail, *operands)

    def __reduce__(self) -> tuple[type[Expr], tuple[object, ...]]:
        return Expr, self._recipe

    def __repr__(self) -> str:
        operation, detail, *operands = self._recipe
        return f"<Expr {operation}({'...' if operands else repr(detail)})>"

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "an expression has a value for each row, so it is neither true nor false; "
            "use &, | and ~ instead of `and`, `or` and `not`, as in (a < b) & (b < c)"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if derived := _DERIVED.get(ufunc.__name__):
            return derived(*map(lit, inputs))
        return Expr(ufunc.__name__, None, *map(lit, inputs))

    def __eq__(self, other: Operand) -> Expr:  # type: ignore[override]
        return Expr("equal", None, self, lit(other))

    def __ne__(self, other: Operand) -> Expr:  # type: ignore[override]
        return Expr("not_equal", None, self, lit(other))

    __add__ = _binary("add")
    __radd__ = _reflected("add")
    __sub__ = _binary("subtract")
    __rsub__ = _reflected("subtract")
    __mul__ = _binary("multiply")
    __rmul__ = _reflected("multiply")
    __truediv__ = _binary("divide")
    __rtruediv__ = _reflected("divide")
    __floordiv__ = _binary("floor_divide")
    __rfloordiv__ = _reflected("floor_divide")
    __mod__ = _binary("remainder")
    __rmod__ = _reflected("remainder")
    __pow__ = _binary("power")
    __rpow__ = _reflected("power")
    __and__ = _binary("bitwise_and")
    __rand__ = _reflected("bitwise_and")
    __or__ = _binary("bitwise_or")
    __ror__ = _reflected("bitwise_or")
    __xor__ = _binary("bitwise_xor")
    __rxor__ = _reflected("bitwise_xor")
    __lt__ = _binary("less")
    __le__ = _binary("less_equal")
    __gt__ = _binary("greater")
    __ge__ = _binary("greater_equal")
    __neg__ = _unary("negative")
    __abs__ = _unary("absolute")
    __invert__ = _unary("invert")

    abs = _unary("absolute")
    floor = _unary("floor")
    ceil = _unary("ceil")
    trunc = _unary("trunc")
    round = _unary("rint")
    sqrt = _unary("sqrt")
    exp = _unary("exp")
    expm1 = _unary("expm1")
    log = _unary("log")
    log2 = _unary("log2")
    log10 = _unary("log10")
    log1p = _unary("log1p")
    sin = _unary("sin")
    cos = _unary("cos")
    tan = _unary("tan")
    asin = _unary("arcsin")
    acos = _unary("arccos")
    atan = _unary("arctan")
    sinh = _unary("sinh")
    cosh = _unary("cosh")
    tanh = _unary("tanh")
    is_nan = _unary("isnan")
    is_finite = _unary("isfinite")
    atan2 = _binary("arctan2")
    minimum = _binary("minimum")
    maximum = _binary("maximum")

    def cast(self, dtype: DTypeLike) -> Expr:
        """Converts to another type. Integers wrap, floats truncate and saturate, NaN gives 0.

        A date, a timestamp or a duration gives the number of its units.
        """
        return Expr("cast", np.dtype(dtype).name, self)

    def is_null(self) -> Expr:
        """Whether the value is null. NaN is not."""
        return Expr("is_null", None, self)

    def fill_null(self, value: Operand) -> Expr:
        """`value` in the rows where this is null."""
        return Expr("fill_null", None, self, lit(value))

    def sum(self) -> Aggregate:
        """The sum, for `Dataset.reduce`."""
        return Aggregate("sum", self)

    def product(self) -> Aggregate:
        """The product, for `Dataset.reduce`."""
        return Aggregate("product", self)

    def min(self) -> Aggregate:
        """The minimum, for `Dataset.reduce`."""
        return Aggregate("min", self)

    def max(self) -> Aggregate:
        """The maximum, for `Dataset.reduce`."""
        return Aggregate("max", self)

    def mean(self) -> Aggregate:
        """The mean, for `Dataset.reduce`."""
        return Aggregate("mean", self)

    def count(self) -> Aggregate:
        """The number of values that are not null, for `Dataset.reduce`."""
        return Aggregate("count", self)


class Aggregate(NamedTuple):
    """One value from all the rows, such as `col("x").sum()`. It skips nulls."""

    fold: Literal["sum", "product", "min", "max", "mean", "count"]
    of: Expr


def col(name: str) -> Expr:
    """The column with this name."""
    return Expr("col", name)


def lit(value: Operand) -> Expr:
    """The same value in every row: a number, a time, a decimal, a string, or `None` for null."""
    given: object = value
    if isinstance(given, Expr):
        return given
    if isinstance(given, np.generic | np.ndarray) and given.ndim == 0:
        if given.dtype.kind in "biuf":
            return Expr("lit", given.item()).cast(given.dtype)
        if given.dtype.kind in "Mm":
            return _of_stored(stored(given))
    if isinstance(given, int | float):
        return Expr("lit", given)
    if isinstance(given, str):
        return Expr("text", given)
    if given is None or isinstance(given, Decimal | dt.date | dt.timedelta):
        return _of_stored(None if given is None else stored(given))
    raise TypeError(f"expected an expression or one value, not {type(given).__name__}")


def _of_stored(value: Stored | None) -> Expr:
    return Expr("null" if value is None else "stored", value)


def where(condition: Operand, then: Operand, otherwise: Operand) -> Expr:
    """`then` in the rows where the condition is true, and `otherwise` where it is false or null."""
    return Expr("where", None, lit(condition), lit(then), lit(otherwise))


def expr_of(value: Operand) -> Expr:
    """Converts to an expression. A string is the name of a column."""
    return col(value) if isinstance(value, str) else lit(value)
