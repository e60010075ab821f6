"""Scans, compaction, histograms and scatter-add against NumPy, at sizes where methods change."""

import cuready.array as xp
import numpy as np
import pytest
from cuready import Runtime
from samples import COMPLEX, DTYPES, HALF, INTEGERS, assert_same, call, named

ALL = [*DTYPES, HALF, *COMPLEX]
NAMES = ["bincount", "histogram", "digitize", "interp", "flatnonzero", "argwhere", ".nonzero"]
SCANS = [((50, 16), 1), ((9, 17), 1), ((3, 1920), 1), ((2, 1921), 1), ((3840,), 0), ((11_521,), 0)]
SCANS += [((256, 5), 0), ((257, 3), 0), ((2, 300, 2), 1)]
LARGE_SCANS = [((5_000_011,), 0), ((7, 300_001), 1), ((300, 16_384), 0), ((100_000, 3), 0)]


@pytest.mark.parametrize(("shape", "axis"), SCANS + LARGE_SCANS, ids=str)
def test_scans(t, is_double, shape, axis):
    if is_double and (shape, axis) in LARGE_SCANS:
        pytest.skip("it is too large for the double")
    for dtype in t.shuffled([*DTYPES, *COMPLEX])[
        : 2 if is_double or np.prod(shape) > 1e6 else None
    ]:
        # Sums of small whole numbers are exact in any order.
        x = t.array(shape, dtype, "whole" if dtype.kind in "fc" else "wild")
        assert t.compare(named("cumsum"), [x, axis], signed_zeros=False)
    odd = t.rng.integers(-9, 9, shape) * 2 + 1
    assert_same(xp.cumprod(t.put(odd), axis), np.cumprod(odd, axis))


def test_a_long_sum_is_the_same_on_every_run(t, is_double):
    x = t.put(t.rng.random(20_000 if is_double else 20_000_000, "float32"))
    first = xp.cumsum(x)
    assert all((xp.cumsum(x) == first).all() for _ in range(1 if is_double else 10))
    assert (xp.diff(first) >= 0).all()
    assert float(first[-1]) == pytest.approx(np.asarray(x).sum(dtype=float), rel=1e-5)


@pytest.mark.parametrize("count", [0, 1, 511, 512, 513, 5000, 262_145, 3_000_001])
def test_masks(t, is_double, count):
    if is_double and count > 5000:
        pytest.skip("it is too large for the double")
    for share in (0, 0.02, 0.5, 1):
        x, mask = t.values((count,), t.pick(*ALL), "tame"), t.rng.random(count) < share
        assert_same(t.put(x)[t.put(mask)], x[mask])
        assert_same(xp.flatnonzero(t.put(mask)), np.flatnonzero(mask))


@pytest.mark.parametrize("name", ["flatnonzero", "argwhere", "where", ".nonzero"])
def test_the_indexes_of_what_is_not_zero(t, name):
    for _ in t.rounds(2):
        assert t.compare(
            named(name), [t.array(t.shape(1, 4), t.pick(*ALL), t.pick("holed", "whole"))]
        )


def test_only_the_count_of_a_masks_picks_comes_to_the_host(simulate):
    simulate(
        """
import cuready.array as xp
a = xp.asarray(np.arange(6000.0).reshape(60, 100))
xp.wait(a[a > 7], a[a[:, 0] > 7], *xp.nonzero(a), xp.unique(a))
xp.wait(xp.repeat(a, a[0] < 9, 1), xp.asarray([a, a]))
a[a > 7] = a[a > 7] + 1
sizes = [int(it[4]) for it in map(str.split, open("trace")) if "DtoH" in it[3]]
assert sizes and max(sizes) <= 8, sizes
"""
    )


def test_indexes_are_checked_again_only_after_they_change(simulate):
    simulate(
        """
import cuready.array as xp
a, at = xp.asarray(np.arange(9.0)), xp.asarray([8, 0, 3])
waits = lambda: sum("DtoH" in line for line in open("trace"))
a[at]
before = waits()
xp.wait(a[at], a[at[1:]], a[xp.argsort(a)])
assert waits() == before
with pytest.raises(IndexError):
    a[:8][at]
at[1] = 9
with pytest.raises(IndexError):
    a[at]
at[1] = -1
assert a[at].tolist() == [8, 8, 3]
"""
    )


def test_an_index_that_another_library_changes_is_checked_again():
    host = Runtime("cpu")
    x, at = (xp.asarray(it, device=host) for it in ([5, 6], [0, 1]))
    assert x[at].tolist() == [5, 6]
    for _ in range(2):
        shared = np.from_dlpack(at)
        assert x[at[:1]].tolist() == [5]
        shared[1] = 2
        del shared
        with pytest.raises(IndexError):
            x[at]


@pytest.mark.parametrize("bins", [1, 100, 4096, 8192, 8193, 50_000])
def test_bincount(t, is_double, bins):
    for count in (0, 3000, 3000 if is_double else 2_000_000):
        dtype = t.pick(*(it for it in INTEGERS if np.iinfo(it).max >= bins and it != "uint64"))
        x = t.array((count,), dtype, range(bins))
        weights = t.pick(None, t.array((count,), None, "whole"))
        assert t.compare(
            named("bincount"), [x, weights, t.pick(0, 7, bins + 2)], signed_zeros=False
        )


def test_histogram(t):
    for _ in t.rounds(4):
        x = t.array(t.shape(0, 2), t.pick(*DTYPES[1:]), t.pick("tame", "whole"))
        bins, ends = t.pick(
            (7, None), (1, None), (16, (-2, 2)), (5, (0.1, 0.7)), ([-1, 0, 0, 2.5, 4], None)
        )
        weights = t.pick(None, t.array(x.shape, t.pick("int64", "float64", "float32"), range(1, 5)))
        assert t.compare(
            named("histogram"), [x, bins, ends, t.flag() and x.size > 50, weights], ulps=8
        )
    holed = t.array((200,), "float64", "wild")
    assert t.compare(named("histogram"), [holed, 10, (-3, 3)])
    assert not t.compare(named("histogram"), [np.array([1, np.nan]).tolist()])


def test_values_on_the_edges_of_a_histograms_bins(t):
    for dtype in ("float32", "float64"):
        edges = np.linspace(-0.3, 0.7, 101, dtype=dtype)
        x = np.concatenate([edges, np.nextafter(edges[1:], -1), np.nextafter(edges[:-1], 1)])
        assert_same(xp.histogram(t.put(x), 100), np.histogram(x, 100))


def test_digitize_and_interp(t):
    for _ in t.rounds(1):
        x, knots = t.array(None, None, t.pick("holed", "whole")), np.arange(-2, 3) * 1.5
        assert t.compare(named("digitize"), [x, t.pick(knots, knots[::-1]), t.flag()])
        assert t.compare(
            named("interp"),
            [x, knots, t.array((5,), "float64", "tame"), t.pick(None, 9)],
            ulps=4,
            scale=4,
        )


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "minimum", "maximum"])
def test_at_applies_every_value(t, name):
    def function(lib, x, key, values):
        getattr(lib, name).at(x, key, values)

    for dtype in t.some(ALL[1:] if name in ("add", "subtract") else DTYPES, 3):
        x = t.array((t.pick(3, 5000), 2), dtype, range(1, 3), is_written=True)
        rows = t.array((t.pick(0, 9),), "int32", range(-3, 3))
        key, shape = t.pick(
            (rows, (*rows.shape, 2)),
            ((rows, 1), rows.shape),
            ((slice(2), [0, 0]), (2,)),
            (slice(2), (2,)),
        )
        assert t.compare(
            function, [x, key, t.pick(t.array(shape, dtype, range(1, 3)), dtype.type(1))]
        )
    assert not t.compare(
        function, [t.array((3,), "int64", is_written=True), t.array((1,), "int64", range(3, 4)), 1]
    )


def test_many_values_at_few_or_many_places(t, is_double):
    count = 5000 if is_double else 3_000_000
    for size, dtype in ((3, "float64"), (3, "int32"), (20_000, "float32"), (20_000, "uint64")):
        at, values = t.rng.integers(size, size=count), t.values((count,), dtype, "whole")
        for name in ("add", "maximum"):
            ours, theirs = t.put(np.ones(size, dtype)), np.ones(size, dtype)
            getattr(xp, name).at(ours, t.put(at), t.put(values))
            getattr(np, name).at(theirs, at, values)
            assert_same(ours, theirs, signed_zeros=False)


def test_values_may_come_from_the_array_that_they_are_added_to(t):
    x = t.put(np.array([1, 2, 0]))
    doubled = x * 2
    xp.add.at(x, x, x)
    assert (x.tolist(), doubled.tolist()) == ([1, 3, 2], [2, 4, 0])


@pytest.mark.parametrize("name", ["argmin", "argmax"])
def test_the_first_extreme_of_a_long_axis(t, name):
    for dtype in t.some([*DTYPES, HALF], 4):
        x = t.array((2, 8200), dtype, t.pick("wild", "holed", "whole"))
        assert t.compare(named(name), *call(x, t.pick(None, 0, 1), keepdims=t.flag()))


def test_primitives_can_be_captured(t):
    def work(lib, x):
        return (
            lib.cumsum(lib.sort(x)),
            lib.argsort(x, stable=True),
            lib.searchsorted(lib.sort(x), x),
        )

    captured = xp.capture(lambda x: work(xp, x))
    for _ in range(2):
        x = t.rng.integers(-99, 99, 4200, "int16")
        assert_same(captured(t.put(x)), work(np, x))
    with pytest.raises(ValueError, match="their number is not known"):
        xp.capture(lambda x: x[x > 0])(t.put(x))


def test_a_kepler_gets_the_same_results_from_its_own_instructions(simulate):
    simulate(
        """
import cuready.array as xp
x = np.random.default_rng(0).integers(50, size=4200).astype("float32")
ours = xp.asarray(x)
for work in [
    lambda lib, x: lib.argsort(x, stable=True),
    lambda lib, x: lib.sort(x[:100]),
    lambda lib, x: lib.cumsum(x),
    lambda lib, x: lib.cumsum(x[:100].astype(float)),
    lambda lib, x: x[x > 9],
    lambda lib, x: lib.bincount(x.astype(int), x),
]:
    assert work(xp, ours).tolist() == work(np, x).tolist()
""",
        FAKE_GPUS="30",
        FAKE_CUDA="7050",
    )


@pytest.mark.parametrize(
    ("shape", "filters", "window", "padding", "strides"),
    [((3, 2, 56, 52), 17, (3, 3), 1, 1), ((2, 3, 131, 127), 70, (2, 5), (0, 3), (1, 2))],
)
def test_a_convolution_that_is_large_enough_for_its_own_kernel(
    t, is_double, shape, filters, window, padding, strides
):
    if is_double and filters > 17:
        pytest.skip("it is too large for the double")
    images, weights = (
        t.values(it, "float32", "whole") for it in (shape, (filters, shape[1], *window))
    )
    layer = xp.nnet.ConvBC01(padding=padding, strides=strides)
    expected = layer.fprop(xp.asarray(images, "float64", device=Runtime("cpu")), weights)
    found = layer.fprop(t.put(images), t.put(weights))
    assert_same(found, np.asarray(expected, "float32"), signed_zeros=False)
