"""Sorting, searching and sets, against NumPy."""

import cuready.array as xp
import numpy as np
import pytest
from samples import DTYPES, assert_same, call, named


@pytest.mark.parametrize("name", ["sort", "argsort"])
def test_sorting_is_stable_along_any_axis(t, name):
    for _ in t.rounds(3):
        x = t.array(t.shape(1, 3))
        assert t.compare(named(name), *call(x, axis=t.pick(None, t.axis(x.ndim)), stable=True))


def test_a_descending_sort_keeps_ties_in_order(t, is_double):
    for count in (1, 2, 37, 37 if is_double else 100_003):
        x = t.rng.integers(9, size=count).astype("float32")
        assert_same(xp.argsort(t.put(x), descending=True), np.argsort(-x, stable=True))
        assert_same(xp.sort(t.put(x), descending=True), -np.sort(-x))


def test_searchsorted(t):
    for _ in t.rounds(3):
        dtype, side = t.dtype(), t.pick("left", "right")
        table, values = t.array(t.shape(1, 1), dtype), t.array(None, dtype)
        order = np.argsort(table.host)
        assert t.compare(named("searchsorted"), *call(table, values, side, order))


def test_isin(t):
    for _ in t.rounds(3):
        x1, x2 = (t.array(t.shape(0, 2), t.pick(*DTYPES), "holed") for _ in range(2))
        assert t.compare(named("isin"), *call(x1, x2, invert=t.flag()))


def test_unique(t):
    for _ in t.rounds(2):
        x = t.array(t.shape(0, 2), None, "holed")
        theirs = np.unique_all(x.host)
        for name in ("unique_all", "unique_counts", "unique_inverse"):
            for field, ours in getattr(xp, name)(t.put(x))._asdict().items():
                assert_same(ours, getattr(theirs, field), signed_zeros=False)
        assert_same(xp.unique_values(t.put(x)), theirs.values, signed_zeros=False)
