"""Complex numbers and 16-bit floats, against NumPy."""

import itertools
import pickle

import cuready.array as xp
import numpy as np
import pytest
from cuready import Runtime
from samples import COMPLEX, DTYPES, HALF, Sample, assert_same, edges, from_parts, named

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NEW = [HALF, *COMPLEX]
NAMES = ["real", "imag", "angle", ".real", ".imag", ".conj", ".conjugate", "bfloat16"]
FUNCTIONS = ["sqrt", "exp", "expm1", "log", "log2", "log10", "log1p", "absolute", "sign", "square"]
FUNCTIONS += map("".join, itertools.product(["", "arc"], ["sin", "cos", "tan"], ["", "h"]))
EXACT = ["negative", "positive", "conjugate", "rint", "isnan", "isinf", "isfinite", "logical_not"]
# Annex G of the C standard, which NumPy follows, has these at infinities and NaN.
IN_C = [it for it in FUNCTIONS if it not in ("expm1", "log1p", "sign", "square")]


def precisely(name):
    """NumPy's function, computed with more digits."""

    def reference(lib, *args):
        dtype = getattr(np, name)(*args).dtype
        wide = [it.astype(np.result_type(it, np.longdouble)) for it in args]
        return getattr(np, name)(*wide).astype(dtype)

    return reference


@pytest.mark.parametrize("name", [*FUNCTIONS, "reciprocal"])
def test_complex_functions(t, is_double, name):
    for dtype in t.some(COMPLEX, 1):
        z = t.values((50 if is_double else 5000,), dtype, "tame")
        z = z * (10 ** t.rng.uniform(-3, 1.3, z.shape)).astype(z.real.dtype)
        # NumPy's log1p adds the 1, and so loses digits near 0 even with more of them.
        scale = 2e-3 if name == "log1p" else 0
        assert t.compare(named(name), [Sample(z)], None, precisely(name), ulps=12, scale=scale)


@pytest.mark.parametrize("name", IN_C)
def test_complex_functions_at_zeros_infinities_and_cuts(t, name):
    for dtype in t.some(COMPLEX, 1):
        info = np.finfo(dtype)
        sizes = np.array(
            [0, info.tiny * 4, 0.5, 1, 2, 1e12, info.max / 2, np.inf, np.nan], info.dtype
        )
        z = from_parts(*np.meshgrid(*[np.concatenate([sizes, -sizes[:-1]])] * 2)).ravel()
        found, expected = np.asarray(named(name)(xp, t.put(z))), precisely(name)(np, z)
        # Beside a NaN, the standard leaves the sign of an infinity open.
        is_open = np.isnan(expected) & np.isinf(expected)
        for values in (found, expected):
            values.real[is_open] = abs(values.real[is_open])
            if values.dtype.kind == "c":
                values.imag[is_open] = abs(values.imag[is_open])
        assert_same(t.put(found), expected, ulps=12)


@pytest.mark.parametrize("name", [*EXACT, *NAMES[:-1]])
def test_exact_functions(t, name):
    for dtype in t.some([*NEW, *DTYPES[9:]], 2):
        assert t.compare(named(name), [t.array(None, dtype)], ulps=4 if name == "angle" else 0)


@pytest.mark.parametrize(
    "name", ["add", "subtract", "multiply", "divide", "equal", "not_equal", "less"]
)
def test_mixed_types_and_numbers(t, name):
    others = [*DTYPES, *NEW, True, 3, -2.5, 1.5 - 2j, np.complex64(2j)]
    for dtype, other in t.some(itertools.product(NEW, others), 4):
        a = t.array(None, dtype, "whole")
        b = (
            t.array(t.narrower(a.shape), other, range(1, 5))
            if isinstance(other, np.dtype)
            else other
        )
        assert t.compare(named(name), [a, b] if name == "divide" else t.shuffled([a, b]), ulps=2)


def test_complex_division_neither_overflows_nor_hides_a_zero(t):
    a = np.array([1e300 + 1e300j, 1e-300j, 1 - 1j, 0, 4 + 2j])
    b = np.array([2e300 - 1e300j, 3e-300 + 1e-300j, 0, 0, 2j])
    assert t.compare(named("divide"), [Sample(a), Sample(b)], ulps=2)


def test_complex_powers(t):
    for dtype in t.some(COMPLEX, 1):
        z = t.array((9,), dtype, range(1, 5))
        for power in t.some([0, 1, 2, 5, -1, -3.0, 0.5, 1 - 2j, t.array((9,), dtype, "tame")], 4):
            assert t.compare(named("power"), [z, power], ulps=40)
    assert (t.put(np.array([1 + 1j, 0])) ** 8).tolist() == [16, 0]
    assert (0 ** t.put(np.array([0j, 2 + 1j]))).tolist() == [1, 0]


@pytest.mark.parametrize(
    "name", [*FUNCTIONS, "floor", "hypot", "maximum", "remainder", "nextafter"]
)
def test_functions_of_float16(t, name):
    values = edges(HALF)
    args = map(Sample, np.meshgrid(values, values) if getattr(np, name).nin == 2 else [values])
    reference = None if name == "nextafter" else precisely(name)
    assert t.compare(
        named(name),
        args,
        None,
        reference,
        ulps=int(name != "nextafter"),
        signed_zeros=name not in ("maximum", "nextafter"),
    )


@pytest.mark.filterwarnings("ignore:.*imaginary")
def test_casts(t):
    for pair in t.some(itertools.product(NEW, [*DTYPES, *NEW]), 8):
        for given, wanted in (pair, pair[::-1]):
            kind = range(100) if wanted.kind in "iu" else "wild"
            assert t.compare(named(".astype"), [t.array(None, given, kind), wanted])


def test_a_float64_is_rounded_to_float16_once(t):
    ties = (np.arange(1024, 1100) + 0.5) / 1024
    x = np.concatenate(
        [ties, ties + 2.0**-40, ties - 2.0**-40, [65519.999, 65520, 2.0**-25, 1e-300]]
    )
    assert_same(t.put(x).astype(HALF), x.astype(HALF))
    assert_same(t.put(np.float16(1)) * float(x[77]), np.float16(x[77]))


def test_imaginary_parts_are_not_lost_silently(t):
    z, x = t.put(np.array([1 + 2j])), t.put(np.zeros(1))
    with pytest.warns(Warning, match="imaginary"):
        z.astype(float)
    for lose in (
        lambda: x.fill(z[0]),
        lambda: x.fill(1j),
        lambda: x.__iadd__(z),
        lambda: float(z[0]),
    ):
        with pytest.raises(TypeError):
            lose()
    for undefined in (xp.floor, xp.max, xp.signbit, lambda z: z // 2, lambda z: xp.hypot(z, 1)):
        with pytest.raises(TypeError, match="not defined"):
            undefined(z)


@pytest.mark.parametrize(
    "name", ["sum", "prod", "mean", "var", "std", "any", "all", "cumsum", "cumprod"]
)
def test_reductions(t, name):
    for dtype in t.some(NEW * 10, 3):
        x = t.array(
            t.shape(1, 3) if "prod" not in name else (3, t.pick(0, 1, 2, 5)), dtype, "whole"
        )
        axis = t.axis(x.ndim) if name.startswith("cum") else t.axes(x.ndim)
        assert t.compare(named(name), [x, axis], ulps=8, scale=1, signed_zeros=False)


def test_a_long_sum_of_float16_does_not_stall(t):
    x = t.put(np.ones((5000, 2), HALF))
    assert (x.sum(0).tolist(), x.mean().item(), xp.cumsum(x, 0)[-1, 0].item()) == (
        [5000] * 2,
        1,
        5000,
    )


def test_products(t):
    shapes = [
        ((5,), (5,)),
        ((3, 5), (5,)),
        ((2, 3, 5), (5, 4)),
        ((3, 0), (0, 2)),
        ((33, 9), (9, 40)),
    ]
    for dtype, (left, right) in t.some(itertools.product(NEW, shapes), 5):
        factors = [t.array(left, dtype, "whole"), t.array(right, t.pick(dtype, "int8"), "whole")]
        assert t.compare(named("matmul"), factors, signed_zeros=False)
    assert t.compare(named("vecdot"), [t.array((2, 3), COMPLEX[1], "whole") for _ in "ab"])


@pytest.mark.parametrize("dtype", ["float16", xp.bfloat16], ids=str)
def test_a_large_product_of_16_bit_floats_is_summed_in_32(gpu, dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-4, 5, shape) for shape in ((3, 200, 900), (900, 160)))
    device = Runtime(gpu)
    left, right, product = (xp.asarray(it, dtype, device=device) for it in (a, b.T.copy(), a @ b))
    assert (left @ right.T == product).all()


def test_indexes_joins_and_writes_move_whole_numbers(t):
    def work(lib, x, at):
        picked = lib.where(x[at] == 1, x[at], -x[at])
        x[at[:1], ::-1] = picked[:1]
        x[1:] += x[:-1]
        return lib.concatenate([picked, x]).T[::-1] * 2

    for dtype in NEW:
        x = t.array((4, t.pick(3, 300)), dtype, "whole", is_written=True)
        assert t.compare(work, [x, t.array((3,), "int64", range(-4, 4))], signed_zeros=False)


def test_the_parts_are_views(t):
    def work(lib, z):
        doubled, turned = z * 2, z * 1j
        z.real, z.imag = z.imag.copy(), z.real + 1
        turned.imag[...] = 7
        z.real[1:] = z.imag[:-1]
        return doubled.imag[::-1] + doubled.real, turned

    for dtype, size in itertools.product(COMPLEX, (5, 2000)):
        assert t.compare(work, [t.array((size,), dtype, range(1, 9), is_written=True)])


def test_bytes_can_be_viewed_as_another_type(t):
    for given, wanted in t.some(
        itertools.product([*DTYPES[1:], *NEW], [*DTYPES[1:9], COMPLEX[0]]), 6
    ):
        x = Sample(t.values((3, 16), given, "tame"))
        assert t.compare(lambda lib, x, to: (x.view(to)[1:], (x + x).view(to)), [x, wanted])
    assert not t.compare(named(".view"), [Sample(np.zeros((4, 3), "int8")), "int16"])
    assert not t.compare(lambda lib, x: x.T.view("int16"), [Sample(np.zeros((4, 4), "int8"))])


@pytest.mark.parametrize("dtype", NEW, ids=str)
def test_single_values_and_other_libraries(t, dtype):
    value = dtype.type(1.5 if dtype == HALF else 1.5 - 2j)
    x = xp.full(3, value, device=t.device)
    assert (x.dtype, x[0].item(), complex(x[0]), bool(x[0])) == (dtype, value, value, True)
    assert_same(pickle.loads(pickle.dumps(x)).to_device(t.device), np.full(3, value))
    host = np.full(3, value)
    shared = xp.from_dlpack(host, device=Runtime("cpu"))
    shared += 1
    assert np.from_dlpack(shared).tolist() == host.tolist() == [value + 1] * 3


def test_bfloat16_rounds_as_pytorchs_does(t):
    torch = pytest.importorskip("torch")
    ties = ((np.arange(128, 140) + 0.5) / 128).astype("float32")
    host = np.concatenate([edges("float32"), ties, t.values((200,), "float32", "wild")])
    ours, theirs = t.put(host).astype(xp.bfloat16), torch.from_numpy(host).bfloat16()
    for work in (lambda x: x, lambda x: x * x + x, lambda x: x / (x + 1), abs):
        assert work(ours).dtype == xp.bfloat16
        np.testing.assert_array_equal(work(ours), work(theirs).float().numpy())
    np.testing.assert_array_equal(xp.sort(ours), np.sort(theirs.float().numpy()))
    shared = xp.from_dlpack(theirs, device=Runtime("cpu"))
    assert shared.dtype == xp.bfloat16 and torch.from_dlpack(shared).data_ptr() == theirs.data_ptr()
    assert xp.finfo(xp.bfloat16)[:3] == (
        16,
        *map(torch.finfo(torch.bfloat16).__getattribute__, ("eps", "max")),
    )


def test_bfloat16_among_the_other_types(t):
    x = xp.asarray([1, 2.5, 257], xp.bfloat16, device=t.device)
    assert (x.tolist(), x.nbytes, x.sum().item(), x.max().item()) == ([1, 2.5, 256], 6, 260, 256)
    assert "dtype=bfloat16" in repr(x) and x.dtype != np.dtype("float32") != x.dtype
    assert pickle.loads(pickle.dumps(x)).dtype is xp.zeros_like(x).dtype is xp.bfloat16
    joint = {"bool": xp.bfloat16, "int8": xp.bfloat16, "int16": "float32", "float16": "float32"}
    for other, expected in {**joint, "int64": "float64", "complex64": "complex64"}.items():
        found = x + xp.ones(3, other, device=t.device)
        assert found.dtype == xp.result_type(x, other) == expected
    assert (x * 2.0).dtype == xp.result_type(x, 2.0) == xp.bfloat16
    assert xp.isdtype(x.dtype, "real floating") and xp.can_cast(x, "float32")
    assert not xp.can_cast(x, "float16")


def test_the_listed_types_hash_as_an_arrays_type_does():
    listed = xp.__array_namespace_info__().dtypes()
    assert {xp.zeros(1, it, device=Runtime("cpu")).dtype for it in listed} == set(listed.values())
