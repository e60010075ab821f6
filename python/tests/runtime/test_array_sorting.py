"""Sorting, searching and sets, against NumPy."""

import cuready.array as xp
import numpy as np
import pytest
from cuready import Runtime
from samples import COMPLEX, DTYPES, HALF, assert_same, call, named

REAL = [*DTYPES, HALF]
# Around the lengths at which a GPU, and then the host, changes its method.
SHAPES = [(70, 32), (130, 33), (3, 2049), (4096,), (2, 4097), (12_289,)]
LARGE_SHAPES = [(300, 1000), (131_073,), (3, 400_001), (3_000_017,)]
NAMES = ["sort", ".sort", "argsort", ".argsort", "lexsort", "partition", "argpartition", "top_k"]
NAMES += ["searchsorted", ".searchsorted", "isin", "unique"]
NAMES += [f"unique_{it}" for it in ("all", "counts", "inverse", "values")]


def descending_order(x, axis=-1):
    return np.flip(x.shape[axis] - 1 - np.argsort(np.flip(x, axis), axis, stable=True), axis)


@pytest.mark.parametrize("name", ["sort", "argsort", ".sort", ".argsort"])
def test_sorting_is_stable_along_any_axis(t, name):
    for _ in t.rounds(3):
        x = t.array(t.shape(1, 3), t.pick(*REAL), is_written=name == ".sort")
        axis = t.pick(t.axis(x.ndim), *[None] * (name != ".sort"))
        assert t.compare(named(name), *call(x, axis=axis, kind="stable"))


@pytest.mark.parametrize("shape", SHAPES + LARGE_SHAPES, ids=str)
def test_every_method_keeps_ties_zeros_and_nan_in_order(t, is_double, shape):
    if is_double and shape in LARGE_SHAPES:
        pytest.skip("it is too large for the double")
    is_large = np.prod(shape) > 1e6
    for dtype in t.shuffled(REAL)[: 2 if is_double or is_large else None]:
        x = t.values(shape, dtype, t.pick("wild", "wild", "holed"))
        ours = t.put(x) if t.flag() else t.put(x.T.copy()).T
        for is_descending in t.shuffled([False, True])[: 1 if is_double else 2]:
            order = descending_order(x) if is_descending else np.argsort(x, stable=True)
            assert_same(xp.argsort(ours, descending=is_descending), order)
            found = np.asarray(xp.sort(ours, descending=is_descending))
            assert_same(t.put(found), np.take_along_axis(x, order, -1))
        assert_same(ours, x)


def test_rows_of_equal_or_ordered_values(t, is_double):
    count = 9000 if is_double else 500_000
    for x in (np.zeros(count), np.arange(count), -np.arange(count, dtype="int32") // 3):
        assert_same(xp.argsort(t.put(x)), np.argsort(x, stable=True))


def test_complex_numbers_are_sorted_by_their_parts(t):
    for _ in t.rounds(1):
        x = t.array(t.shape(1, 2), t.pick(*COMPLEX), "whole")
        for name in ("sort", "argsort"):
            assert t.compare(named(name), *call(x, t.axis(x.ndim), "stable"))


def test_lexsort(t):
    for _ in t.rounds(1):
        shape = t.shape(1, 2)
        keys = [t.array(shape, None, "whole") for _ in range(t.number(1, 3))]
        assert t.compare(named("lexsort"), [keys, t.axis(len(shape))])


def test_partition(t):
    x = t.values((3, 50), "float32", "holed")
    values, order = xp.partition(t.put(x), 7), np.asarray(xp.argpartition(t.put(x), [7, -1]))
    assert_same(values[:, 7], np.partition(x, 7)[:, 7], signed_zeros=False)
    assert_same(values, np.take_along_axis(x, order, -1))
    assert not t.compare(named("partition"), [t.array((5,)), 5])


@pytest.mark.parametrize(
    ("shape", "k"), [((0, 9), 2), ((4, 9), 0), ((4, 9), 9), ((2, 2100), 3), ((40_000,), 1)]
)
def test_top_k_is_the_start_of_a_stable_sort(t, shape, k):
    for dtype in t.some(["float32", "float64", "int8", "bool", "uint64"], 1):
        x = t.values(shape, dtype, t.pick("wild", "holed"))
        for mode, order in (
            ("largest", descending_order(x)),
            ("smallest", np.argsort(x, stable=True)),
        ):
            values, indexes = xp.top_k(t.put(x).T, k, axis=0, mode=mode)
            assert_same(
                [values.T, indexes.T], [np.take_along_axis(x, order[..., :k], -1), order[..., :k]]
            )
    with pytest.raises(ValueError, match="k from 0"):
        xp.top_k(t.put(x), shape[-1] + 1)


@pytest.mark.parametrize("name", ["searchsorted", ".searchsorted"])
def test_searchsorted(t, name):
    for _ in t.rounds(2):
        dtype, side = t.pick(*REAL), t.pick("left", "right")
        table, values = t.array(t.shape(1, 1), dtype), t.array(None, dtype)
        order = np.argsort(table.host)
        assert t.compare(named(name), *call(table, values, side, order))


def test_isin(t):
    for _ in t.rounds(3):
        x1, x2 = (
            t.array(t.shape(0, 2), t.pick(*DTYPES, *COMPLEX), t.pick("holed", "whole"))
            for _ in "ab"
        )
        assert t.compare(named("isin"), *call(x1, x2, invert=t.flag()))


def test_the_standards_unique_functions(t):
    for _ in t.rounds(2):
        x = t.array(t.shape(0, 2), None, "holed")
        theirs = np.unique_all(x.host)
        for name in ("unique_all", "unique_counts", "unique_inverse"):
            for field, ours in getattr(xp, name)(t.put(x))._asdict().items():
                assert_same(ours, getattr(theirs, field), signed_zeros=False)
        assert_same(xp.unique_values(t.put(x)), theirs.values, signed_zeros=False)


def test_unique(t):
    for _ in t.rounds(2):
        flags = [t.flag(), t.flag(), True]
        x = t.array(t.shape(0, 2), None, "holed")
        assert t.compare(named("unique"), *call(x, *flags, equal_nan=t.flag()), signed_zeros=False)
        x = t.array((t.number(1, 30), 2), None, range(2))
        assert t.compare(named("unique"), [x, *flags, t.axis(2)])


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
def test_a_sort_needs_at_most_two_and_a_half_times_its_input(cuda, dtype):
    for view in (lambda x: x, lambda x: x[::-1]):
        device = Runtime(cuda)
        x = xp.asarray(np.ones(1 << 15, dtype), device=device)
        xp.wait(xp.sort(view(x)))
        assert device.usage().device_peak - x.nbytes <= 2.5 * x.nbytes


def test_more_values_than_30_bits_can_count(gpu):
    count, device = (1 << 30) + 12_345, Runtime(gpu)
    x = (xp.arange(count, device=device) * 7919 % 65521).astype("uint16")
    order = xp.argsort(x)
    ordered = x[order]
    assert (ordered == xp.sort(x)).all()
    is_tie = ordered[1:] == ordered[:-1]
    assert xp.where(is_tie, order[1:] > order[:-1], ordered[1:] > ordered[:-1]).all()
