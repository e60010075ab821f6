"""Operations on whole arrays, which one thread does item by item."""

from __future__ import annotations

from typing import Any

import numpy as np

REDUCTIONS = ("sum", "prod", "min", "max", "mean", "any", "all")


def _row(value: Any, out: Any, index: int) -> Any:
    """An operand's part for one row of the result, with NumPy's broadcasting."""
    if np.ndim(value) < out.ndim:
        return value
    if len(value) != len(out) and len(value) != 1:
        raise ValueError("the arrays have shapes that do not match")
    return value[min(index, len(value) - 1)]


def apply(function: Any, out: Any, first: Any, second: Any = None) -> Any:
    """Stores a function's result for each item of one or two operands."""
    for index in range(len(out)):
        a, b = _row(first, out, index), _row(second, out, index)
        if out.ndim > 1:
            apply(function, out[index], a, b)
        else:
            out[index] = function(a) if b is None else function(a, b)
    return out


def _itself(value: Any) -> Any:
    return value


def array_fill(array: Any, value: Any) -> None:
    apply(_itself, array, value)


def _fold(function: Any, total: Any, values: Any) -> Any:
    for value in values:
        total = _fold(function, total, value) if np.ndim(value) else function(total, value)
    return total


def _first(array: Any) -> Any:
    return _first(array[0]) if np.ndim(array) else array


def sum_(values: Any, start: Any = 0) -> Any:
    for value in values:
        start += value
    return start


def array_sum(array: Any) -> Any:
    return _fold(np.add, array.dtype.type(0), array)


def array_prod(array: Any) -> Any:
    return _fold(np.multiply, array.dtype.type(1), array)


def array_min(array: Any) -> Any:
    return _fold(np.minimum, _first(array), array)


def array_max(array: Any) -> Any:
    return _fold(np.maximum, _first(array), array)


def array_mean(array: Any) -> Any:
    return _fold(np.add, 0.0, array) / array.size


def array_any(array: Any) -> Any:
    return _fold(np.logical_or, False, array)


def array_all(array: Any) -> Any:
    return _fold(np.logical_and, True, array)
