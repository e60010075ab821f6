"""What one thread of a Python kernel computes, beside what Python does with the same function."""

import cmath
import collections
import enum
import math
import operator

import numpy as np
import pytest
from cuready import cuda
from random_kernels import load
from samples import DTYPES, edges

pytestmark = pytest.mark.usefixtures("default")


def each(function, dtype, *arrays, **options):
    """The function of each item, computed by a kernel."""

    @cuda.jit(**options)
    def kernel(out, a, b=None):
        i = cuda.grid(1)
        if i < len(out):
            out[i] = function(a[i]) if b is None else function(a[i], b[i])

    out = np.zeros(len(arrays[0]), dtype)
    kernel.forall(len(out))(out, *arrays)
    return out


def pairs(first, second):
    return [grid.ravel() for grid in np.meshgrid(edges(first), edges(second))]


def same_as_python(function, *arguments):
    ours, theirs = (
        [np.copy(a) if isinstance(a, np.ndarray) else a for a in arguments] for _ in range(2)
    )
    cuda.jit(function)[1, 1](*ours)
    function(*theirs)
    np.testing.assert_allclose(ours[0], theirs[0], 1e-14)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint32, np.uint64])
def test_integers_are_computed_in_64_bits(dtype):
    a, b = pairs(dtype, dtype)
    wide = np.uint64 if a.dtype.kind == "u" else np.int64
    names = (
        "add subtract multiply floor_divide remainder left_shift right_shift bitwise_xor maximum"
    )
    for ufunc in map(vars(np).get, names.split()):
        with np.errstate(all="ignore"):
            wanted = ufunc(a.astype(wide), b.astype(wide))
        np.testing.assert_array_equal(each(ufunc, wide, a, b), wanted, ufunc.__name__)


@pytest.mark.parametrize(
    "divisor", [1, 3, 7, 10, 64, 1000003, 2**32 + 1, 2**62 - 1, 2**63 - 1, -1, -7]
)
def test_a_constant_divides_exactly(divisor):
    a = np.append(edges(np.int64), np.random.default_rng(0).integers(-(2**63), 2**63, 50))
    a = np.concatenate([a, a // abs(divisor) * abs(divisor), a // abs(divisor) * abs(divisor) - 1])
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(each(lambda x: x // divisor, np.int64, a), a // divisor)
        np.testing.assert_array_equal(each(lambda x: x % divisor, np.int64, a), a % divisor)


def test_an_integer_keeps_its_sign_when_it_is_widened_shifted_and_added():
    a, b = pairs(np.int64, np.int64)
    for narrow, wide in ((np.uint32, np.int64), (np.int32, np.uint64)):
        got = each(lambda x, y: wide(y) + (wide(narrow(x)) << 11), wide, a, b)  # noqa: B023
        np.testing.assert_array_equal(got, b.astype(wide) + (a.astype(narrow).astype(wide) << 11))


def test_signed_and_unsigned_compare_exactly():
    a, b = pairs(np.int64, np.uint64)
    for relation in (operator.lt, operator.eq, operator.ge):
        wanted = list(map(relation, a.tolist(), b.tolist()))
        assert each(relation, bool, a, b).tolist() == wanted


@pytest.mark.parametrize("source", [*DTYPES, np.dtype("float16")], ids=str)
def test_casts_are_numpys(source):
    values = np.array([0, 1, 2.75, 100, 127]).astype(source)
    values = values if source.kind == "f" else edges(source)
    for target in (np.bool_, np.int8, np.uint16, np.uint64, np.float16, np.float32, np.complex128):
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(each(target, target, values), values.astype(target))


def test_types_follow_numba():
    @cuda.jit
    def sizes(out, single, byte):
        results = single * single, single * 2.0, single * byte, single**2, math.sin(single)
        for index, value in enumerate((*results, byte + byte, byte / byte, cuda.threadIdx.x)):
            out[index] = type(value).itemsize

    out = np.zeros(8, int)
    sizes[1, 1](out, np.float32(1), np.int8(1))
    assert out.tolist() == [4, 8, 4, 4, 4, 8, 8, 4]


MATHS = {
    "exp expm1 sin cos tan atan sinh cosh tanh asinh erf fabs floor ceil trunc degrees": (-20, 20),
    "sqrt log log2 log10 log1p acosh": (1, 1e6),
    "asin acos atanh": (-1, 1),
    "erfc": (-3, 9),
    "gamma": (-9, 33),
    "lgamma": (0, 50),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("names", MATHS)
def test_the_maths_functions_are_within_a_few_ulp(names, dtype):
    x = np.random.default_rng(0).uniform(*MATHS[names], 200).astype(dtype)
    x = np.append(x, [] if names.startswith("sqrt") else x / 64).astype(dtype)
    for name in names.split():
        function, eps = getattr(math, name), np.finfo(dtype).eps
        wanted = list(map(function, x.tolist()))
        # Python's own lgamma is only absolutely accurate near its zeros.
        floor = 8 * eps * (name == "lgamma")
        np.testing.assert_allclose(each(function, dtype, x), wanted, 8 * eps, floor, err_msg=name)


def test_the_maths_functions_at_the_edges():
    a, b = pairs(np.float64, np.float64)
    with np.errstate(all="ignore"):
        for name in ["hypot", "fmod", "nextafter", "copysign"]:
            got = each(getattr(math, name), float, a, b)
            np.testing.assert_allclose(
                got, getattr(np, name)(a, b), 4e-16 * (name == "hypot"), err_msg=name
            )
        for name in [
            "arcsinh",
            "arccosh",
            "arctanh",
            "cbrt",
            "exp2",
            "sign",
            "isinf",
            "isfinite",
            "signbit",
        ]:
            ufunc = getattr(np, name)
            np.testing.assert_allclose(each(ufunc, float, a), ufunc(a), 1e-15, err_msg=name)
        np.testing.assert_array_equal(each(lambda x: math.frexp(x)[0], float, a), np.frexp(a)[0])
        np.testing.assert_array_equal(each(lambda x: math.modf(x)[0], float, a), np.modf(a)[0])
        powers = np.resize([-2200, -1074, -1030, -3, 0, 1023, 2100], len(a))
        np.testing.assert_array_equal(each(math.ldexp, float, a, powers), np.ldexp(a, powers))
    ends = np.array([np.inf, -np.inf, np.nan, 0, 30])
    np.testing.assert_array_equal(each(math.erfc, float, ends), [0, 2, np.nan, 1, 0])
    np.testing.assert_array_equal(
        each(math.gamma, float, np.arange(1, 20)), np.cumprod([1.0, *range(1, 19)])
    )
    x, y = np.arange(-12, 12) / 2, np.full(24, 2.0)
    assert each(math.remainder, float, x, y).tolist() == list(map(math.remainder, x, y))
    halves = [0.125, 0.375, 2.675, 1e300, -0.005]
    assert each(lambda x: round(x, 2), float, np.array(halves)).tolist() == [
        round(x, 2) for x in halves
    ]


def test_complex_numbers():
    a, b = np.random.default_rng(0).normal(size=(2, 40, 2)).view(complex)[..., 0]
    for function in (
        operator.mul,
        operator.truediv,
        operator.pow,
        lambda a, b: a**-3 - b.conjugate() * 2,
    ):
        np.testing.assert_allclose(each(function, complex, a, b), function(a, b), 1e-13)
    for function in (
        abs,
        cmath.exp,
        cmath.log,
        cmath.sqrt,
        cmath.sin,
        cmath.cos,
        cmath.tan,
        np.exp,
    ):
        np.testing.assert_allclose(each(function, complex, a), list(map(function, a)), 1e-13)


def test_fastmath_is_rough_but_near():
    def formula(x):
        return math.exp(math.sin(x)) / math.sqrt(x) + math.log(x) * math.cos(x) + math.log10(x)

    x = np.linspace(1, 3, 50, dtype=np.float32)
    np.testing.assert_allclose(
        each(formula, float, x, fastmath=True), list(map(formula, x)), 1e-4, 1e-5
    )


def test_a_variable_widens_to_hold_all_its_values():
    def kernel(out, a):
        total = 0
        for i, value in enumerate(a):
            total += value / 4
            if i == 0 or value > best:  # noqa: F821
                best = value
        out[0], out[1] = total, best

    same_as_python(kernel, np.zeros(2), np.array([3, 9, 2]))


def test_a_range_ends_even_if_its_next_step_would_overflow():
    def kernel(out, step):
        for i in range(1, len(out), step):
            out[i] += 1
        for _ in range(-2, -9, -step):
            out[0] += 1

    same_as_python(kernel, np.zeros(3), 2**63 - 1)


def test_a_generated_formula_can_be_long(tmp_path):
    path = tmp_path / "long.py"
    path.write_text("def kernel(a):\n    a[0] = " + " - ".join(f"a[1] * {n}" for n in range(600)))
    same_as_python(load(path), np.array([0, 0.5]))


def test_constants_are_pythons():
    def kernel(out, n):
        out[:] = 10**-3, (1 << 63) >> 3, (2**64 - 1) // 2**60, n**-2, -(2**63) // n

    same_as_python(kernel, np.zeros(5), 4)


def test_an_array_with_no_axes_is_a_number():
    def kernel(out, total, index):
        out[index] = max(total * 2, 1) + float(total) if total else 0

    same_as_python(kernel, np.zeros(2), np.array(2.5), np.array(1))


def test_views_of_arrays():
    def kernel(out, a, start):
        out[0] = a[-1, ::-1, 1]
        out[1] = a.T[2, :, 0]
        out[2, start:] = a.reshape(-1, 8)[1, start:3]
        out[3] = a[..., 0].sum(), a[1].max(), a.ravel()[7]
        out[4] += a[0, :, 3]
        np.sqrt(a[1, 1, :3], out[5])
        for row, value in zip(out[6:], reversed(a[0, 0])):  # noqa: B905
            row[None][0, 1] = value + a.strides[1]

    same_as_python(kernel, np.ones((8, 3)), np.arange(24).reshape(2, 3, 4), 1)


def test_arrays_can_be_swapped_whatever_their_memory():
    @cuda.jit
    def kernel(a, rounds):
        source, target = a, cuda.local.array(3, np.int64)
        for _ in range(rounds):
            for i in range(3):
                target[i] = source[i - 1] + 10
            source, target = target, source

    a = np.arange(3)
    kernel[1, 1](a, 2)
    assert a.tolist() == [21, 22, 20]


Point = collections.namedtuple("Point", "x y")
Colour = enum.IntEnum("Colour", "RED GREEN")
WEIGHTS, SETTINGS = np.array([0.5, 0.25]), {"scale": 3}


def scaled(value, by=2, *, plus=0.5):
    if value < 0:
        return -1
    return value * by + plus


def test_globals_tuples_and_device_functions():
    def kernel(out, point, nested, colour, nothing):
        out[0] = scaled(point.x) + scaled(point.y, plus=1) + scaled(-3)
        out[1] = nested[1][0] + len(nested) + np.iinfo(np.int8).max
        out[2] = (colour == Colour.GREEN) + (nothing is None) + (point[0] in (1, 4))
        out[3] = WEIGHTS[1] * SETTINGS["scale"] + divmod(point.y, 4)[1] + sum(point)

    same_as_python(kernel, np.zeros(4), Point(4, 7), (1, (np.float32(2), 3j)), Colour.GREEN, None)


def test_a_global_is_frozen_unless_it_is_on_the_device():
    number, on_host, on_device = 1, np.ones(1), cuda.to_device(np.ones(1))

    @cuda.jit
    def kernel(out):
        out[:] = number, on_host[0], on_device[0]

    out = np.zeros(3)
    kernel[1, 1](out)
    number = on_host[0] = on_device[0] = 5
    kernel[1, 1](out)
    assert out.tolist() == [1, 1, 5]


def test_a_signature_converts_numbers():
    @cuda.jit("int32(float32)", device=True)
    def truncated(x):
        return x * 2

    @cuda.jit(cuda.void(cuda.float64[:], cuda.uint8))
    def kernel(out, byte):
        out[0] = byte + truncated(1.75)

    out = np.zeros(1)
    kernel[1, 1](out, 258)
    assert out[0] == 5


def test_the_bits_of_integers():
    a = edges(np.uint32)
    spelt = [f"{value:032b}" for value in a]
    assert each(cuda.popc, int, a).tolist() == [bits.count("1") for bits in spelt]
    assert each(cuda.clz, int, a).tolist() == [(bits + "1").index("1") for bits in spelt]
    assert each(cuda.ffs, int, a).tolist() == [bits[::-1].find("1") + 1 for bits in spelt]
    assert each(cuda.brev, int, a).tolist() == [int(bits[::-1], 2) for bits in spelt]


def test_print(capsys):
    @cuda.jit
    def kernel(a):
        print("item", cuda.threadIdx.x, a[cuda.threadIdx.x], (True, -1))

    kernel[1, 2](np.array([0.5, np.nan], np.float32))
    lines = sorted(capsys.readouterr().out.splitlines())
    assert lines == ["item 0 0.500000 (True, -1)", "item 1 nan (True, -1)"]


def test_the_generator_gives_numbas_numbers():
    @cuda.jit
    def kernel(out, states):
        i = cuda.grid(1)
        out[i, 0] = cuda.random.xoroshiro128p_uniform_float64(states, i)
        out[i, 1] = cuda.random.xoroshiro128p_normal_float64(states, i)

    out = np.zeros((2, 2))
    kernel[1, 2](out, cuda.random.create_xoroshiro128p_states(2, seed=1, subsequence_start=1))
    np.testing.assert_allclose(
        out,
        [[0.8763487055503916, -1.5425880634848401], [0.8710908939770295, 0.8404561327332348]],
        1e-14,
    )
