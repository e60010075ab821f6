"""Sums of products in Einstein's notation, as matrix products of two operands at a time."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from typing import Any, NamedTuple

from .._report import UsageError
from ._basics import DType
from ._core import arrays, ndarray, store_result
from ._dtypes import promoted
from ._shape import diagonal

# A letter, or the negative place from the right of one of the axes that `...` stands for.
Label = str | int


class _Operand(NamedTuple):
    array: ndarray
    labels: list[Label]

    def arranged(self, *groups: list[Label]) -> ndarray:
        """The array with one axis for each group of labels."""
        sizes = dict(zip(self.labels, self.array.shape, strict=True))
        order = [self.labels.index(label) for group in groups for label in group]
        return self.array.transpose(order).reshape(
            [math.prod(map(sizes.__getitem__, group)) for group in groups]
        )

    def keeping(self, wanted: set[Label]) -> _Operand:
        """Sums over the axes whose labels are not wanted."""
        gone = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        summed = self.array.sum(gone, self.array.dtype) if gone else self.array
        return _Operand(summed, [label for label in self.labels if label in wanted])


def _labels(term: str, ndim: int) -> list[Label]:
    """The label of each axis. `ndim` says how many `...` stands for."""
    before, dots, after = term.partition("...")
    spare = ndim - len(before + after)
    if not re.fullmatch("[A-Za-z]*", before + after) or spare < 0 or spare and not dots:
        raise UsageError(f"the subscripts {term!r} do not fit an array of {ndim} axes")
    return [*before, *range(-spare, 0), *after]


def _without_repeats(array: ndarray, labels: list[Label]) -> _Operand:
    """Takes the diagonal of each two axes that have one label."""
    for first, second in itertools.combinations(range(len(labels)), 2):
        if labels[first] == labels[second]:
            if array.shape[first] != array.shape[second]:
                raise UsageError(
                    f"the axes {labels[first]!r} of shape {array.shape} differ in size"
                )
            rest = [label for axis, label in enumerate(labels) if axis not in (first, second)]
            return _without_repeats(diagonal(array, 0, first, second), [*rest, labels[first]])
    return _Operand(array, labels)


def _without_broadcasts(operand: _Operand, sizes: dict[Label, int]) -> _Operand:
    """Drops each axis of size 1 that is longer in another operand."""
    axes = list(zip(operand.labels, operand.array.shape, strict=True))
    if any(size not in (1, sizes[label]) for label, size in axes):
        raise UsageError(f"the shape {operand.array.shape} does not match the other operands")
    return operand.keeping({label for label, size in axes if size == sizes[label]})


def _contracted(a: _Operand, b: _Operand, wanted: set[Label], sizes: dict[Label, int]) -> _Operand:
    a, b = a.keeping(wanted | set(b.labels)), b.keeping(wanted | set(a.labels))
    shared = [label for label in a.labels if label in b.labels]
    batch, inner = ([it for it in shared if (it in wanted) == is_kept] for is_kept in (True, False))
    rows, columns = ([it for it in own.labels if it not in shared] for own in (a, b))
    product = a.arranged(batch, rows, inner) @ b.arranged(batch, inner, columns)
    labels = batch + rows + columns
    return _Operand(product.reshape([sizes[label] for label in labels]), labels)


def einsum(
    subscripts: str,
    /,
    *operands: Any,
    out: ndarray | None = None,
    dtype: DType = None,
    optimize: Any = True,
) -> ndarray:
    """As in `einsum("ij,jk->ik", a, b)`. The order of the products is always optimised."""
    if not isinstance(subscripts, str):
        raise UsageError(
            "einsum needs its subscripts as one string; lists of axes are not supported"
        )
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    given, terms = arrays(*operands, out=out), inputs.split(",")
    if len(terms) != len(given):
        raise UsageError(f"{subscripts!r} names {len(terms)} operands, but {len(given)} were given")
    joint = promoted(*(array.dtype for array in given)) if dtype is None else dtype
    labelled = [
        (it.astype(joint, copy=False), _labels(term, it.ndim))
        for it, term in zip(given, terms, strict=True)
    ]
    counts = Counter(label for _, labels in labelled for label in labels)
    spare = sum(type(label) is int for label in counts)
    if not arrow:
        output = "..." + "".join(
            sorted(it for it in counts if isinstance(it, str) and counts[it] == 1)
        )
    result = _labels(output, len(output.replace("...", "")) + spare)
    if len(set(result)) < len(result) or not set(result) <= set(counts):
        raise UsageError(
            f"the output of {subscripts!r} repeats a label, or has one that no input has"
        )

    rest, sizes = [_without_repeats(*pair) for pair in labelled], dict.fromkeys(counts, 1)
    for array, labels in rest:
        sizes.update(
            (label, size) for label, size in zip(labels, array.shape, strict=True) if size != 1
        )
    rest = [_without_broadcasts(operand, sizes) for operand in rest]

    def needed_after(pair: tuple[int, int]) -> set[Label]:
        return set(result).union(*(it.labels for index, it in enumerate(rest) if index not in pair))

    def growth(pair: tuple[int, int]) -> int:
        labels = {label for index in pair for label in rest[index].labels} & needed_after(pair)
        return math.prod(sizes[label] for label in labels) - sum(
            rest[index].array.size for index in pair
        )

    while len(rest) > 1:
        pair = min(itertools.combinations(range(len(rest)), 2), key=growth)
        product = _contracted(rest[pair[0]], rest[pair[1]], needed_after(pair), sizes)
        rest = [it for index, it in enumerate(rest) if index not in pair] + [product]
    return store_result(out, rest[0].keeping(set(result)).arranged(*([label] for label in result)))
