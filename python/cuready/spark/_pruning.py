"""Finds the columns that a job reads, so that Spark computes and sends no others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .._expr import Expr
from .._kernel import Kernel
from .._steps import Step

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class Pruned(NamedTuple):
    """A job without the columns that its result does not depend on."""

    frame: DataFrame
    """Its columns are named by position, since Spark would parse a name such as `a.b`."""
    names: tuple[str, ...]
    """The names by which the steps know the frame's columns."""
    steps: tuple[Step, ...]


def columns_in(expressions: Iterable[Expr]) -> set[str]:
    """The names of the columns that these expressions read."""
    names: set[str] = set()
    # An expression can be deeper than Python's stack, and can use one operand many times.
    waiting, seen = list(expressions), set()
    while waiting:
        expression = waiting.pop()
        if id(expression) not in seen:
            seen.add(id(expression))
            operation, detail, *operands = expression._recipe
            if operation == "col":
                names.add(str(detail))
            waiting += [operand for operand in operands if isinstance(operand, Expr)]
    return names


def _needed(steps: Sequence[Step], wanted: Iterable[str]) -> tuple[set[str], list[Step]]:
    """The source's columns and the steps that it takes to give the wanted columns."""
    names = set(wanted)
    kept: list[Step] = []
    # A `select` is left out: it was checked when it was written, and may name a dropped column.
    for step in reversed(steps):
        if isinstance(step, Kernel):
            names = names - {name for name, *_ in step._outputs} | set(step._inputs)
            kept.append(step)
        elif isinstance(step, Expr):
            names |= columns_in([step])
            kept.append(step)
        elif isinstance(step, dict):
            used = {name: expression for name, expression in step.items() if name in names}
            names = names - used.keys() | columns_in(used.values())
            kept += [used] if used else []
    return names, kept[::-1]


def pruned(frame: DataFrame, steps: Sequence[Step], wanted: Sequence[str]) -> Pruned:
    """The least job whose result has the wanted columns, and all the rows of these steps."""
    from pyspark.sql import functions

    needed, kept = _needed(steps, wanted)
    if wanted:
        kept.append(tuple(wanted))
    positions = {name: f"c{index}" for index, name in enumerate(frame.columns)}
    names = tuple(name for name in positions if name in needed)
    if not names:
        # The rows must still be counted, and a column of booleans is the smallest to send.
        return Pruned(frame.select(functions.lit(True).alias("c0")), ("row",), tuple(kept))
    sent = frame.toDF(*positions.values()).select(*(positions[name] for name in names))
    return Pruned(sent, names, tuple(kept))
