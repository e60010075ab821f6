"""The CPU's loops, on arrays that are too large to be computed at once as most tests' are."""

import operator

import cuready.array as xp
import numpy as np
import pytest
from samples import COMPLEX, FLOATS, assert_same, named

pytestmark = pytest.mark.parametrize("backend", ["cpu"], indirect=True)
# Short lines, lines with blocks of their own, lines of several blocks, and several tasks.
SHAPES = [(300, 7), (9, 255), (9, 256), (3, 1025), (2, 3, 700), (5000,), (70, 4100)]


def dtype_of(t):
    return t.pick("int8", "int16", "int32", *FLOATS, *COMPLEX)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_maps_through_any_strides(t, shape):
    def work(lib, out, a, b):
        out += a
        out[...] = lib.where(a == b, out, b) * a
        out[..., 1:] -= out[..., :-1]
        return a * b + b, out

    for _ in range(12):
        dtype = dtype_of(t)
        given = [t.array(it, dtype, "whole") for it in (shape, t.narrower(shape))]
        out = t.array(shape, dtype, "whole", is_written=True)
        assert t.compare(work, [out, *given], signed_zeros=False)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_sums_of_products_have_the_same_bits_fused_or_not(t, shape):
    for _ in range(12):
        dtype, axes = t.pick("float32", "float64"), t.axes(len(shape))
        a, b = (t.array(it, dtype, "tame") for it in (shape, t.narrower(shape)))
        xp.wait(stored := t.put(a) * t.put(b))
        fused = (t.put(a) * t.put(b)).sum(axes)
        assert_same(fused, np.asarray(stored.sum(axes)))
        np.testing.assert_allclose(fused, (a.host * b.host).sum(axes, float), 1e-5, 1e-5)


@pytest.mark.parametrize(
    "shapes",
    [
        ((3, 5000), (5000, 1100)),
        ((1100, 90), (90, 1030)),
        ((5, 130, 300), (5, 300, 129)),
        ((7, 40, 1, 33), (33, 20)),
    ],
    ids=str,
)
def test_products_that_are_cut_into_tiles(t, shapes):
    factors = [t.array(it, "float32", "whole") for it in shapes]
    assert t.compare(named("matmul"), factors, signed_zeros=False)


def test_reused_memory_shows_nothing_of_the_array_that_had_it(t):
    for size in (50_000, 45_000, 41_000):
        xp.wait(xp.full(size, 7, device=t.device))
        assert not xp.bincount(t.put([0]), minlength=size)[1:].any()
        assert xp.arange(size, device=t.device)[t.put([-1])].tolist() == [size - 1]


@pytest.mark.parametrize("dtype", ["int32", *FLOATS, *COMPLEX])
def test_numpys_float64_keeps_its_type_on_either_side(t, dtype):
    x = t.array((3,), dtype, "whole")
    for work in (operator.mul, operator.sub, lambda a, b: a == b):
        for given in ([x, np.float64(0.1)], [np.float64(0.1), x]):
            assert t.compare(lambda lib, a, b, work=work: work(a, b), given, signed_zeros=False)
