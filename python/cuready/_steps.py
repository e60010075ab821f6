"""The steps and the reductions, which are the same on one machine and on Spark."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, overload

from . import _native
from ._expr import Aggregate, Expr, Operand, expr_of, lit
from ._kernel import Kernel
from ._report import UsageError

if TYPE_CHECKING:
    from .cuda._jit import Dispatcher

Number: TypeAlias = Any
"""A reduction's result: a number, or a time, a decimal or `None`, according to the column."""
_Self = TypeVar("_Self", bound="Steps")

Step = dict[str, Expr] | Kernel | Expr | tuple[str, ...]
"""What `map`, `map` with a kernel, `filter` and `select` were given."""


def applied(dataset: _native.Dataset, step: Step) -> _native.Dataset:
    """Checks the step against the dataset's columns, and adds it."""
    if isinstance(step, Kernel):
        return dataset.map_kernel(step._built(dataset))
    if isinstance(step, Expr):
        return dataset.filter(step._native)
    if isinstance(step, tuple):
        return dataset.select(step)
    return dataset.map([(name, expr._native) for name, expr in step.items()])


class Steps(ABC):
    """A step is checked at once, and done only when a result is asked for."""

    @abstractmethod
    def _then(self: _Self, step: Step) -> _Self: ...

    @abstractmethod
    def _aggregate(self, wanted: list[Aggregate]) -> list[Number]: ...

    @abstractmethod
    def _partial_rows(self, kernel: Kernel) -> list[tuple[Any, ...]]:
        """Has the kernel fold each non-empty partition to one row, and returns those rows."""

    def map(self: _Self, kernel: Kernel | Dispatcher | None = None, /, **columns: Operand) -> _Self:
        """Adds or replaces columns: a kernel's outputs, or expressions of the columns before."""
        if kernel is not None and hasattr(kernel, "_in_place"):
            kernel = kernel._in_place()
        if isinstance(kernel, Kernel) and not columns:
            return self._then(kernel)
        if kernel is not None or not columns:
            raise TypeError('map takes a kernel, or expressions by name, as in map(y=col("x") + 1)')
        return self._then({name: expr_of(value) for name, value in columns.items()})

    def filter(self: _Self, condition: Expr | str) -> _Self:
        """Keeps the rows for which the condition is true, and so not null, in order."""
        return self._then(expr_of(condition))

    def select(self: _Self, *names: str) -> _Self:
        """Keeps only these columns. What no result needs is never read or computed."""
        return self._then(names)

    @overload
    def reduce(self, kernel: Kernel, merge: Callable[[Any, Any], Any], /) -> Any: ...

    @overload
    def reduce(self, /, **aggregates: Aggregate) -> dict[str, Number]: ...

    def reduce(
        self,
        kernel: Kernel | None = None,
        merge: Callable[[Any, Any], Any] | None = None,
        /,
        **aggregates: Aggregate,
    ) -> Any:
        """Computes aggregates in one pass, as in `reduce(least=col("x").min())`.

        Alternatively, a kernel folds each partition to one row, and `merge(a, b)` folds those
        from first to last.
        A row is the value of the kernel's output, or a tuple if it has several.
        """
        if isinstance(kernel, Kernel) and callable(merge) and not aggregates:
            rows = [row if len(row) > 1 else row[0] for row in self._partial_rows(kernel)]
            if not rows:
                raise UsageError(f"there are no rows for kernel {kernel._name!r} to reduce")
            return functools.reduce(merge, rows)
        wanted = list(aggregates.values())
        if (
            kernel is not None
            or not wanted
            or not all(isinstance(given, Aggregate) for given in wanted)
        ):
            raise TypeError('reduce takes (kernel, merge), or aggregates like n=col("x").sum()')
        return dict(zip(aggregates, self._aggregate(wanted), strict=True))

    def sum(self, of: Expr | str) -> Number:
        """The sum of a column or an expression. Floats add as float64, and integers as int64."""
        return self._aggregate([expr_of(of).sum()])[0]

    def product(self, of: Expr | str) -> Number:
        """The product of a column or an expression."""
        return self._aggregate([expr_of(of).product()])[0]

    def min(self, of: Expr | str) -> Number:
        """The least value: NaN if any is, and `None` if all are null. There must be a row."""
        return self._aggregate([expr_of(of).min()])[0]

    def max(self, of: Expr | str) -> Number:
        """The greatest value: NaN if any is, and `None` if all are null. There must be a row."""
        return self._aggregate([expr_of(of).max()])[0]

    def mean(self, of: Expr | str) -> Number:
        """The mean, which is a float except for times. It is `None` if there are no values."""
        return self._aggregate([expr_of(of).mean()])[0]

    def count(self) -> int:
        """The number of rows."""
        return int(self._aggregate([lit(1).count()])[0])
