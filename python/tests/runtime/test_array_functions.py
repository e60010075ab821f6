"""Every function, method and operator of cuready.array gives what NumPy's does.

The intended differences are in `ufunc_reference` and in the tests named `test_unlike_numpy_…`.
Also, a single value is an array without axes, and float sums round in another order.
"""

import copy
import functools
import itertools
import math
import operator
import pickle

import cuready.array as xp
import numpy as np
import pytest
import test_array_fft
import test_array_numpy_names
import test_array_primitives
import test_array_sorting
import test_array_types
from cuready import Runtime
from samples import (
    COMPLEX,
    DEVICE,
    DTYPES,
    FLOATS,
    HALF,
    INTEGERS,
    Sample,
    assert_same,
    call,
    edges,
    named,
    table,
)

# NumPy warns of empty means and the like.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

PAIRS = list(itertools.product(DTYPES, DTYPES))


# Functions of each value

UFUNCS = [it for it in xp.__all__ if isinstance(getattr(np, it, None), np.ufunc)]
UFUNCS = [it for it in UFUNCS if not getattr(np, it).signature]
ALIASES = [it for it in UFUNCS if getattr(np, it).__name__ != it]
UNARY = [it for it in UFUNCS if it not in ALIASES and getattr(np, it).nin == 1]
BINARY = [it for it in UFUNCS if it not in ALIASES and getattr(np, it).nin == 2]
MATHS = {
    *("exp", "expm1", "log", "log2", "log10", "log1p", "power", "arctan2", "hypot", "logaddexp"),
    *("exp2", "deg2rad", "rad2deg", "degrees", "radians"),
    *map("".join, itertools.product(["", "arc"], ["sin", "cos", "tan"], ["", "h"])),
}
COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "left_shift",
    "rshift": "right_shift",
}
PREFIXES = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
NUMBERS = [True, False, 0, 2, 3, -1, 200, -200, 2**31, 2**40, 2.0, -2.5, -0.0, math.inf, math.nan]
SCALARS = [*NUMBERS, *(it.type(3) for it in DTYPES)]


def ufunc_reference(name):
    """NumPy's function, with the intended differences."""
    ufunc = getattr(np, name)

    def reference(lib, *args, out=None):
        dtypes = {getattr(it, "dtype", None) for it in args}
        if name in COMPARISONS.values() and dtypes == {np.dtype("int64"), np.dtype("uint64")}:
            # They are compared through float64.
            result = ufunc(*(it.astype(float) for it in args))
        elif name == "power" and np.result_type(*args).kind == "i" and type(args[1]) is not int:
            # NumPy raises for an array of negative powers. We round toward 0, which leaves only ±1.
            base, power = (np.asarray(it, np.result_type(*args)) for it in args)
            result = ufunc(base, np.where(power < 0, power % 2, power))
            result = np.where((power < 0) & (abs(base) != 1), 0, result)
        elif name == "reciprocal" and args[0].dtype.kind != "f":
            # NumPy leaves that of 0 to the processor.
            result = np.where(args[0] == 0, 0, ufunc(args[0]))
        else:
            result = ufunc(*args)
        if result.dtype == np.float16 or name in MATHS and result.dtype.kind == "f":
            # Small integers give float32, and the 4 ulp are counted from the true value.
            dtype = np.promote_types(result.dtype, np.float32)
            wide, precise = np.longdouble if name in MATHS else dtype, ufunc
            if name == "power":
                # The C library's powl is wrong for -inf to the power -2**63.
                wide, precise = np.float64, np.float_power
            result = precise(*(np.asarray(it, dtype).astype(wide) for it in args)).astype(dtype)
        if out is None:
            return result
        if np.broadcast_shapes(result.shape, out.shape) != out.shape:
            raise ValueError
        np.copyto(out, result)
        return out

    return reference


def closeness(name):
    return {
        "ulps": 4 if name in MATHS else 0,
        # Near 0 its two terms cancel.
        "scale": 1 if name == "logaddexp" else 0,
        # Which of two zeros NumPy takes depends on the processor.
        "signed_zeros": name not in ("minimum", "maximum", "logaddexp"),
    }


def compare_ufunc(t, name, *args, function=None, **options):
    function = function or named(name)
    return t.compare(function, args, options, ufunc_reference(name), **closeness(name))


def operands(t, dtypes):
    shape = t.shape()
    return t.shuffled([t.array(shape, dtypes[0]), t.array(t.narrower(shape), dtypes[1])])


@pytest.mark.parametrize("name", UNARY)
def test_unary(t, name):
    for dtype in [*FLOATS, *t.some(DTYPES[:9], 3)]:
        values = np.concatenate([edges(dtype), t.values(5000 if t.is_cpu else 200, dtype, "wild")])
        compare_ufunc(t, name, Sample(values))
    for _ in t.rounds(2):
        compare_ufunc(t, name, t.array())


@pytest.mark.parametrize("name", BINARY)
def test_binary_on_every_pair_of_edges(t, name):
    for dtype in [*FLOATS, *t.some(DTYPES[:9], 5)]:
        values = np.concatenate([edges(dtype), t.values(60 if t.is_cpu else 6, dtype, "wild")])
        compare_ufunc(t, name, Sample(values[:, None]), Sample(values))


@pytest.mark.parametrize("name", BINARY)
def test_binary_on_mixed_types(t, name):
    for a, b in t.some(PAIRS, 3):
        compare_ufunc(t, name, Sample(edges(a)[:, None]), Sample(edges(b)))
        compare_ufunc(t, name, *operands(t, (a, b)))


@pytest.mark.parametrize("name", BINARY)
def test_binary_with_a_scalar_on_either_side(t, name):
    for dtype, scalar, step in t.some(itertools.product(DTYPES, SCALARS, [1, -1]), 4):
        compare_ufunc(t, name, *[Sample(edges(dtype)), scalar][::step])


@pytest.mark.parametrize("name", ["add", "divide", "maximum", "less", "equal", "hypot"])
def test_whole_numbers_beyond_int64(t, name):
    numbers = [2**63 + 2**20, 2**64 - 2**20, 2**70, -(2**70)]
    for dtype, number, step in t.some(itertools.product(DTYPES[1:], numbers, [1, -1]), 3):
        compare_ufunc(t, name, *[Sample(edges(dtype)), number][::step])


@pytest.mark.parametrize("name", UNARY + BINARY)
def test_out(t, name):
    count, reference = getattr(np, name).nin, ufunc_reference(name)
    for _ in t.rounds(1):
        shape, dtype = t.shape(), t.dtype()
        args = [t.array(t.narrower(shape), dtype) for _ in range(count)]
        # What is not on the device yet goes to that of `out`.
        args = [t.pick(it, it, it.host) for it in args]
        wanted = t.dtype()
        if name in MATHS:
            wanted = t.pick(np.int8, np.float32)
        compare_ufunc(t, name, *args, out=t.array(shape, wanted, is_written=True))

    def aliased(function):
        def run(lib, x):
            out = x[1:]
            assert function(lib, *[x[:-1], x[:0:-1]][:count], out=out) is out

        return run

    for dtype in t.some([np.int32, np.float64], 1):
        x = t.array((6, 3), dtype, is_written=True)
        t.compare(aliased(named(name)), [x], None, aliased(reference), **closeness(name))


@pytest.mark.parametrize("name", ALIASES)
def test_other_names(name):
    assert getattr(xp, name) is getattr(xp, getattr(np, name).__name__)


@pytest.mark.parametrize("short", [*ARITHMETIC, *COMPARISONS])
def test_operators(t, short):
    name = {**ARITHMETIC, **COMPARISONS}[short]

    def function(lib, a, b):
        return getattr(operator, f"__{short}__")(a, b)

    for _ in t.rounds(2):
        a, b = operands(t, t.pick(*PAIRS))
        compare_ufunc(t, name, a, b, function=function)
        other, x = t.pick(t.pick(*SCALARS), b.host), a if a.size else Sample(edges(a.dtype))
        if np.ndim(other) == 0 or a.size:
            compare_ufunc(t, name, *t.shuffled([x, other]), function=function)


@pytest.mark.parametrize("short", ARITHMETIC)
def test_operators_in_place(t, short):
    name = ARITHMETIC[short]

    def function(lib, a, b):
        assert getattr(operator, f"__i{short}__")(a, b) is a

    def reference(lib, a, b):
        ufunc_reference(name)(lib, a, b, out=a)

    for _ in t.rounds(4):
        a = t.array(is_written=True)
        b = t.array(t.narrower(a.shape), t.pick(a.dtype, t.dtype()))
        b = t.pick(b, b, b.host, t.pick(*SCALARS) if a.size else b)
        t.compare(function, [a, b], None, reference, **closeness(name))


@pytest.mark.parametrize("short", PREFIXES)
def test_prefix_operators(t, short):
    for dtype in t.some(DTYPES, 3):
        compare_ufunc(t, PREFIXES[short], t.array(None, dtype), function=named(f".__{short}__"))


# Reductions

FOLDS = ["sum", "prod", "mean", "min", "max", "amin", "amax", "any", "all", "var", "std"]
FOLDS += ["argmin", "argmax", "count_nonzero"]
FOLDS += [f".{it}" for it in FOLDS if it not in ("amin", "amax", "count_nonzero")]
ROUNDING = ("sum", "prod", "mean", "var", "std")


def count_nonzero(lib, x, **options):
    """Before 2.3, NumPy's can give an int."""
    return np.asarray(np.count_nonzero(x, **options))


@pytest.mark.parametrize("name", FOLDS)
def test_reductions(t, name):
    fold = name.lstrip(".")
    for _ in t.rounds(2 if name[0] == "." or name[:2] == "am" else 12):
        dtype = t.pick(t.dtype(), t.pick(*FLOATS))
        is_rounded = fold in ROUNDING[2:] or fold in ROUNDING and dtype.kind == "f"
        x = t.array(None, dtype, "holed" if is_rounded else t.pick("wild", "holed"))
        if fold == "prod" and is_rounded and x.size > 30:
            # Which partial product overflows depends on the order.
            x = t.array(x.shape, dtype, range(-1, 2))
        options = {"axis": t.axes(x.ndim), "keepdims": t.flag()}
        if fold.startswith("arg"):
            options["axis"] = t.pick(None, *t.order(x.ndim))
        if fold in ("var", "std"):
            options[t.pick("ddof", "ddof" if name[0] == "." else "correction")] = t.pick(0, 1, 2.5)
        scale = {"sum": x.size, "prod": 0}.get(fold, 1) * is_rounded
        close = {"ulps": 32 * is_rounded, "scale": scale, "signed_zeros": False}
        if fold == "count_nonzero":
            t.compare(named(name), [x], options, count_nonzero)
        elif t.compare(named(name), [x], options, **close):
            like = named(name)(np, x.host, **options)
            if t.number(0, 3) == 0:
                options["out"] = t.array(like.shape, like.dtype, is_written=True)
                t.compare(
                    named(name), [t.pick(x, x if name[0] == "." else x.host)], options, **close
                )


@pytest.mark.parametrize("name", ROUNDING)
def test_reductions_in_another_type(t, name):
    for given, wanted in t.some(PAIRS, 4):
        if name in ("sum", "prod") or wanted.kind == "f" or name == "mean" and wanted.kind != "b":
            x = t.array((3, 5), given, range(100 if name == "mean" else 4))
            options = {"axis": t.axes(2), "dtype": wanted}
            t.compare(named(name), [x], options, ulps=8, scale=1, signed_zeros=False)


LONG = [(8193,), (200_003,), (3, 9001), (9001, 3), (2, 210_000), (210_000, 2), (515, 517)]


@pytest.mark.parametrize("shape", [*LONG, (3, 8200, 5)], ids=str)
def test_long_reductions(t, is_double, shape):
    if is_double:
        pytest.skip("too slow")
    names = ["sum", "prod", "mean", "var", "min", "max", "argmin", "argmax", "any", "all"]
    for name in names:
        dtype = t.pick(t.dtype(), t.pick(*FLOATS))
        x = t.array(shape, dtype, "whole" if name in ROUNDING else "holed")
        if name in ("prod", "all", "any"):
            x.base[...] = name != "any"
            x.base.flat[t.rng.integers(x.base.size, size=3)] = 0 if name == "all" else 3
        # NumPy adds the rows of a float32 array one by one, which loses more than we do.
        wide = x.host.astype(float)
        for axis in t.some([None, *range(len(shape))], 2):
            if name == "var":
                expected = wide.var(axis).astype(np.float32 if dtype == np.float32 else float)
                ulps = 200 if dtype == np.float32 else max(shape)
                assert_same(t.put(x).var(axis), expected, ulps)
            else:
                t.compare(named(name), [x, axis], ulps=name == "mean", signed_zeros=False)


# Products


def factors(t, *shapes):
    """Integers wrap alike in any order, and whole floats have exact sums."""
    dtypes = t.pick(t.pick(*PAIRS), [t.dtype()] * 2, [t.pick(*FLOATS)] * 2)
    kind = t.pick("whole", "holed") if np.result_type(*dtypes).kind == "f" else "wild"
    return [t.array(shape, dtype, kind) for shape, dtype in zip(shapes, dtypes, strict=True)]


def matrices(t):
    stack, (rows, inner, columns) = (
        t.shape(0, 2)[:2],
        (t.pick(0, *[1, 2, 3, 9, 17] * 3) for _ in "mkn"),
    )
    stack = [min(it, 3) for it in stack]
    a, b = (*t.narrower(stack), rows, inner), (*t.narrower(stack), inner, columns)
    return factors(t, t.pick(a, a, a, (inner,)), t.pick(b, b, b, (inner,)))


def contracted(t):
    summed, a, b = (tuple(min(it, 4) for it in t.shape(0, 2)) for _ in range(3))
    if t.flag():
        return call(*factors(t, a + summed, summed + b), len(summed))
    shapes = [summed + a, summed + b]
    orders = [t.shuffled(range(len(it))) for it in shapes]
    shapes = [[shape[it] for it in order] for shape, order in zip(shapes, orders, strict=True)]
    return call(*factors(t, *shapes), [[it.index(n) for n in range(len(summed))] for it in orders])


def along_last(t):
    shape = t.shape(1, 3)
    return factors(t, shape, (*t.narrower(shape[:-1]), shape[-1]))


def square_factor(t):
    shape, dtype = t.shape(2, 3), t.dtype()
    a = t.array(shape, dtype, "whole", is_written=True)
    return call(a, t.array(shape[-1:] * 2, t.pick(dtype, t.dtype()), "whole"))


def with_out(t, name, args):
    like = getattr(np, name)(*(it.host for it in args))
    out = t.array(like.shape, like.dtype, is_written=True)
    if t.flag():
        return call(*args)
    return call(*(t.pick(it, it.host) for it in args), out=out)


PRODUCTS = table(
    {
        "matmul": lambda t: with_out(t, "matmul", matrices(t)),
        ".__matmul__": lambda t: call(*matrices(t)),
        ".__rmatmul__": lambda t: call((it := matrices(t))[1], it[0].host),
        ".__imatmul__": square_factor,
        "dot": lambda t: with_out(t, "dot", matrices(t)),
        ".dot": lambda t: call(*t.pick(matrices(t), t.shuffled(factors(t, (), t.shape())))),
        "inner": lambda t: call(*t.pick(along_last(t), factors(t, t.shape(), ()))),
        "outer": lambda t: with_out(t, "outer", factors(t, t.shape(0, 1), t.shape(3, 3))),
        "tensordot": contracted,
        "vecdot": lambda t: t.pick(
            call(*along_last(t)),
            call(*factors(t, it := t.shape(1, 3), it), axis=t.axis(len(it))),
        ),
    }
)


@pytest.mark.parametrize("name", PRODUCTS)
def test_products(t, name):
    def reference(lib, *args, out=None, **options):
        # NumPy's dot refuses a strided `out`, and its matmul in 2.5 leaves some unwritten.
        result = named(name)(lib, *args, **options)
        if out is not None:
            out[...] = result
        return result if out is None else out

    close = {"ulps": 8, "scale": 64, "signed_zeros": False}
    cases = [PRODUCTS[name](t) for _ in t.rounds(24 if name == "matmul" else 6)]
    assert any([t.compare(named(name), *it, reference, **close) for it in cases])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize(
    "shapes",
    [
        [(129, 130), (130, 131)],
        [(128, 256), (256, 128)],
        [(3, 1, 65, 140), (2, 140, 133)],
        [(5, 133, 70), (70, 129)],
        [(1001, 997), (997, 131)],
        [(130, 1000), (1000, 1003)],
        [(997, 67), (67, 1024)],
        [(7, 9001), (9001, 5)],
        [(999, 1001), (1001,)],
        [(1001,), (1001, 999)],
        [(200_003,), (200_003,)],
    ],
    ids=str,
)
def test_large_products(t, is_double, shapes, dtype):
    if is_double:
        pytest.skip("too slow")
    a, b = (t.array(it, dtype, "whole") for it in shapes)
    expected = (a.host.astype(float) @ b.host.astype(float)).astype(dtype)
    assert_same(t.put(a) @ t.put(b), expected, signed_zeros=False)
    if dtype != "int32":
        # Whole numbers would hide factors that are rounded to fewer bits.
        a, b = (t.array(it, dtype, "tame") for it in shapes)
        expected = (a.host.astype(float) @ b.host.astype(float)).astype(dtype)
        assert_same(t.put(a) @ t.put(b), expected, 4, a.shape[-1], signed_zeros=False)


# All the rest: each case draws the arguments of a call, given a random array.


def regrouped(t, x):
    """Another shape of the same size."""
    sizes = t.pick(list(x.shape), t.shuffled(x.shape))
    cut = t.number(0, len(sizes))
    shape = [*sizes[:cut], *t.pick([], [1]), t.pick(-1, math.prod(sizes[cut:]))]
    return t.pick(tuple(shape), shape, -1, x.shape)


def with_axes(t, least=1):
    return t.array(t.shape(least))


def joined(t, x):
    x = with_axes(t)
    axis = t.axis(x.ndim)
    shapes = [list(x.shape) for _ in range(t.number(0, 2))]
    for shape in shapes:
        shape[axis] = t.number(0, 3)
    others = [t.array(it, t.pick(x.dtype, None)) for it in shapes]
    return call(t.shuffled([x, *(t.pick(it, it.host) for it in others)]), t.pick(axis, axis, None))


def stacked(t, x):
    parts, axis = [x, t.array(x.shape)], t.axis(x.ndim + 1)
    out = t.array(np.stack([x.host] * 2, axis).shape, is_written=True)
    return t.pick(call(parts, axis), call(parts, axis), call([it.host for it in parts], axis, out))


def cut(t, x):
    x = with_axes(t)
    return call(
        x, t.pick(1, 2, 3, [t.number(-6, 6) for _ in range(t.number(0, 3))]), t.axis(x.ndim)
    )


def moved(t, x):
    count = t.number(0, x.ndim)
    return call(x, t.order(x.ndim)[:count], t.order(x.ndim)[:count])


def squeezed(t, x):
    ones = tuple(it for it in t.order(x.ndim) if x.shape[it] == 1 and t.flag())
    return call(x, t.pick(None, ones, *ones))


def rolled(t, x):
    x = with_axes(t)
    axes, shifts = (t.axis(x.ndim), t.axis(x.ndim)), (t.number(-9, 9), t.number(-9, 9))
    return call(x, t.pick(shifts, shifts[0]), t.pick(None, axes, axes[0]))


def line(t, x):
    """An axis or None, and the number of values along it."""
    axis = t.pick(None, *t.order(x.ndim))
    return axis, x.size if axis is None else x.shape[axis]


def repeated(t, x):
    axis, size = line(t, x)
    counts = t.array(t.pick((), (1,), (size,)), np.int32, range(3))
    return call(x, t.pick(t.number(0, 3), counts, counts.host.tolist()), axis)


def indexes(t, shape, size):
    if not size:
        return t.array([0] * len(shape) or [0], np.int64)
    return t.array(shape, t.pick(np.int32, np.int64), range(-size, size))


def taken(t, x):
    axis, size = line(t, x)
    at = indexes(t, t.shape(0, 1), size)
    truths = t.array((3,), bool) if size > 1 else at
    return call(x, t.pick(at, at.host, at.host[()], at.host.tolist(), truths), axis)


def taken_along(t, x):
    axis, size = line(t, x)
    shape = [1] if axis is None else [t.pick(it, it, 1) for it in x.shape]
    shape[axis or 0] = t.number(0, 4) if size else 0
    return call(x, t.array(shape, np.int64, range(-size, max(size, 1))), axis)


def differenced(t, x):
    x = with_axes(t)
    axis, edge = t.axis(x.ndim), list(x.shape)
    edge[axis] = 2
    ends = {it: t.pick(1, t.array(edge)) for it in ("prepend", "append") if t.number(0, 2) == 0}
    return call(x, t.number(0, 3), axis, **ends)


def scanned(t, x, **options):
    """Floats whose sums and products are exact."""
    x = t.array(x.shape, x.dtype, range(-1, 2) if x.dtype.kind == "f" else "wild")
    dtype = t.pick(None, None, np.int16 if x.dtype.kind != "f" else np.float64)
    return call(x, axis=t.pick(None, *t.order(x.ndim) * 3), dtype=dtype, **options)


def clipped(t, x):
    bounds = [None, 1, -300, 300, 2.5, math.nan, t.array(t.narrower(x.shape), x.dtype)]
    return call(x, t.pick(*bounds), t.pick(*bounds[1:], t.array(t.narrower(x.shape))))


def rounded(t, x):
    """Of integers, some versions of NumPy give a view, and of truth values float16."""
    decimals = t.number(-2, 3)
    if decimals < 0 and t.flag():
        return call(t.array(x.shape, t.pick(*INTEGERS), range(100)), decimals)
    x = t.array(x.shape, t.pick(*FLOATS))
    return call(x, decimals, t.pick(None, t.array(x.shape, x.dtype, is_written=True)))


def chosen(t, x):
    a, b = (t.pick(t.array(t.narrower(x.shape)), t.array(x.shape), 3, 2.5, True) for _ in "ab")
    return call(x, a, b)


def converted(t, x):
    """Floats stay within the range of any integer, beyond which NumPy's cast is undefined."""
    dtype = t.pick(x.dtype, t.dtype())
    is_cut = x.dtype.kind == "f" and dtype.kind in "iu"
    return t.array(x.shape, x.dtype, range(100)) if is_cut else x, dtype


def imported(t, x):
    x, dtype = converted(t, x)
    nested = t.array(x.shape, x.dtype, range(100)).host.tolist()
    swapped = x.host.astype(x.dtype.newbyteorder()) if x.ndim else x.host
    return t.pick(
        call(x, t.pick(None, dtype), copy=t.pick(None, True, False)),
        call(t.pick(x.host, x.host[()], nested, range(3)), t.pick(None, dtype), device=DEVICE),
        call(swapped, dtype, device=DEVICE),
    )


def spaced(t, x):
    whole = [t.number(-9, 9), t.number(-20, 40), t.pick(1, 2, 7, -1, -3)]
    broken = [t.pick(0, -1.5, 0.1), t.pick(5, -7.3, 2.0), t.pick(0.1, 0.25, -0.7, 1.5)]
    dtype = t.pick(None, None, np.int8, np.int64, *FLOATS)
    args = t.pick(whole, broken, [np.int16(it) for it in whole], [np.float32(0.5), 4, 1])
    return call(*args[: t.number(1, 3)], dtype=dtype, device=DEVICE)


def copied(t, x):
    x = t.array(is_written=True)
    source = t.array((*t.pick((), (), (1,)), *t.narrower(x.shape)), t.pick(x.dtype, None))
    return t.pick(call(x, t.pick(source, source.host, t.pick(*SCALARS))), call(x, source))


def filling(t):
    return t.pick(0, 7, True, 2.5, np.float32(3), np.uint8(200))


def any_type(t):
    return t.pick(None, t.dtype(), t.dtype().name, t.dtype().type, t.pick(bool, int, float))


def single(t, x):
    return call(t.array(t.pick((), (), (), (2,), (0, 1)), x.dtype))


OTHERS = table(
    {
        "reshape": lambda t, x: call(x, regrouped(t, x), copy=t.pick(None, None, True, False)),
        ".reshape": lambda t, x: t.pick(call(x, regrouped(t, x)), call(x, 1, -1, *x.shape[1:])),
        "ravel .ravel .flatten .copy .view .T .mT matrix_transpose nonzero ascontiguousarray"
        " .shape .ndim .size .dtype .itemsize .nbytes .tolist .__len__ .__repr__ .__str__": (
            lambda t, x: call(x)
        ),
        ".strides": lambda t, x: call(t.array((2, 3, 4), is_written=True)),
        ".item .__bool__ .__int__ .__float__ .__complex__ .__index__": single,
        ".__format__": lambda t, x: t.pick(call(x, ""), call(t.array(()), ".2f")),
        ".__contains__": lambda t, x: call(x, t.pick(0, 1, 3, 2.5, math.nan)),
        "transpose permute_dims": lambda t, x: call(x, t.pick(None, t.order(x.ndim))),
        ".transpose": lambda t, x: call(x, *t.pick((), t.order(x.ndim), [t.order(x.ndim)])),
        "swapaxes .swapaxes": lambda t, x: call(x := with_axes(t), t.axis(x.ndim), t.axis(x.ndim)),
        "moveaxis": moved,
        "expand_dims": lambda t, x: call(x, t.pick(t.axis(x.ndim + 1), t.order(x.ndim + 2)[:2])),
        "squeeze .squeeze": squeezed,
        "flip": lambda t, x: call(x, t.axes(x.ndim)),
        "broadcast_to": lambda t, x: call(t.array(t.narrower(x.shape)), x.shape),
        "broadcast_arrays": lambda t, x: call(*(t.array(t.narrower(x.shape)) for _ in "abc")),
        "concatenate concat": joined,
        "stack": stacked,
        "unstack": lambda t, x: call(
            x := t.array(t.shape(3)[t.number(0, 2) :]), axis=t.axis(x.ndim)
        ),
        "split array_split": cut,
        "roll": rolled,
        "tile": lambda t, x: call(x, t.pick(2, [t.pick(0, 1, 1, 2, 2) for _ in t.shape(0, 3)])),
        "repeat": repeated,
        "take .take": taken,
        "take_along_axis": taken_along,
        "tril triu": lambda t, x: call(with_axes(t), t.number(-3, 3)),
        "meshgrid": lambda t, x: call(
            *(t.array([t.number(0, 4)]) for _ in t.shape(1, 3)), indexing=t.pick("xy", "ij")
        ),
        "diff": differenced,
        "cumsum": scanned,
        "cumulative_sum cumulative_prod": lambda t, x: scanned(t, x, include_initial=t.flag()),
        "clip .clip": clipped,
        "round .round": rounded,
        "where": chosen,
        "astype .astype": lambda t, x: call(*converted(t, x), copy=t.flag()),
        "asarray": imported,
        "array": lambda t, x: call(*converted(t, x), **t.pick({}, {"copy": None})),
        ".to_device": lambda t, x: call(x, DEVICE),
        "zeros ones": lambda t, x: call(t.pick(x.shape, 3, [2]), any_type(t), device=DEVICE),
        "full": lambda t, x: call(
            x.shape,
            t.pick(
                filling(t), t.array(t.narrower(x.shape), None, range(9)), [1] * sum(x.shape[-1:])
            ),
            any_type(t),
            device=DEVICE,
        ),
        "zeros_like ones_like": lambda t, x: t.pick(
            call(x, any_type(t)), call(t.pick(x.host, [1, 2], 2.5), device=DEVICE)
        ),
        "full_like": lambda t, x: call(x, filling(t), any_type(t)),
        "arange": spaced,
        "linspace": lambda t, x: call(
            *(t.pick(0, 7, -2.5, 0.1, 100) for _ in "ab"),
            t.pick(0, 1, 2, 7, 50),
            t.flag(),
            dtype=t.pick(None, np.float32, np.int32),
            device=DEVICE,
        ),
        "eye": lambda t, x: call(
            t.number(0, 5), t.pick(None, 0, 3), t.number(-3, 3), t.dtype(), device=DEVICE
        ),
        "copyto": copied,
        ".fill": lambda t, x: call(t.array(is_written=True), t.pick(*NUMBERS)),
    }
)
# Which zero these give depends on the processor, or on the order of a sum.
ANY_ZERO = ("clip", ".clip", "cumsum", "cumulative_sum")


@pytest.mark.parametrize("name", OTHERS)
def test_others(t, name):
    cases = [OTHERS[name](t, t.array()) for _ in t.rounds(5)]
    found = [t.compare(named(name), *it, signed_zeros=name not in ANY_ZERO) for it in cases]
    assert any(found) or not t.is_cpu


# Each of these takes a library and an array, and names what it compares.
USES = table(
    {
        "empty": lambda lib, x: lib.zeros_like(lib.empty(x.shape, x.dtype, device=x.device)),
        "empty_like": lambda lib, x: lib.zeros_like(lib.empty_like(x)),
        ".device": lambda lib, x: lib.zeros(2, device=x.device),
        ".__iter__": lambda lib, x: list(x)[:3],
        ".__array__": lambda lib, x: [np.array(x).tolist(), np.array(x, float).tolist()],
        ".__copy__": lambda lib, x: copy.copy(x),
        ".__deepcopy__": lambda lib, x: copy.deepcopy([x]),
        ".__divmod__": lambda lib, x: divmod(x, 3),
        ".__rdivmod__": lambda lib, x: divmod(7, x),
        ".__array_namespace__": lambda lib, x: x.__array_namespace__() is lib,
        "ndarray": lambda lib, x: isinstance(x, lib.ndarray),
        "result_type": lambda lib, x: [lib.result_type(x, it) for it in (*DTYPES, 1, 1.0, True)],
        "can_cast": lambda lib, x: [lib.can_cast(x, it) for it in DTYPES],
        "isdtype": lambda lib, x: [lib.isdtype(x.dtype, it) for it in KINDS],
        "iinfo": lambda lib, x: [getattr(lib.iinfo(x.dtype), it) for it in ("bits", "min", "max")],
        "finfo": lambda lib, x: [
            float(getattr(lib.finfo(x.dtype), it))
            for it in ("bits", "eps", "min", "max", "smallest_normal")
        ],
    }
)
KINDS = ["bool", "signed integer", "unsigned integer", "integral", "real floating", "numeric"]
KINDS += ["complex floating", ("bool", "integral"), np.float32, (np.int8, "real floating")]
CONSTANTS = ["e", "pi", "inf", "nan", "newaxis", "bool_", "dtype", "intp"]
CONSTANTS += [it.name for it in (*DTYPES, HALF, *COMPLEX)]


@pytest.mark.parametrize("name", USES)
def test_uses(t, name):
    for dtype in t.some(DTYPES, 3):
        t.compare(USES[name], [t.array(None, dtype)])


@pytest.mark.parametrize("name", CONSTANTS)
def test_constants(name):
    assert repr(getattr(xp, name)) == repr(getattr(np, name))


def test_the_namespace_describes_itself():
    ours, theirs = xp.__array_namespace_info__(), np.__array_namespace_info__()
    for kind in (None, *KINDS[:6]):
        assert ours.dtypes(kind=kind) == theirs.dtypes(kind=kind)
    assert ours.default_dtypes() == theirs.default_dtypes()
    assert ours.capabilities()["max dimensions"] == 32
    assert ours.devices() == (ours.default_device(),) == (Runtime.shared(),)


def test_an_empty_mask_suits_an_axis_of_any_size(t):
    x, mask = np.ones((2, 3, 4)), np.zeros((2, 0), bool)
    assert t.put(x)[t.put(mask)].shape == x[mask].shape == (0, 4)


@pytest.mark.filterwarnings("ignore::cuready.FindingWarning")
def test_arrays_move_between_devices_and_processes(t):
    for dtype in t.some(DTYPES, 3):
        x, other = t.array(None, dtype), Runtime("cpu")
        there = t.put(x).to_device(other)
        assert there.device is other
        assert_same([there, there.to_device(t.device)], [x.host] * 2)
        assert_same(pickle.loads(pickle.dumps(t.put(x))), x.host)


def test_every_cast(t):
    for given, wanted in t.some(PAIRS, 40):
        if given.kind != "f" or wanted.kind not in "iu":
            t.compare(named("astype"), [Sample(edges(given)), wanted])


def test_long_scans(t, is_double):
    x = t.array((70 if is_double else 9001, 2), np.float32, "holed")
    t.compare(named("cumsum"), [x, 0], ulps=16, scale=x.size, signed_zeros=False)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_product_stays_zero_and_a_sum_of_positives_never_falls(t, dtype):
    for values in [
        [0] + [10] * 70,
        [0] + [-1e30] * 40,
        [1e-30, 1, 1e30, 1e30],
        [0, 2, np.inf, 3, 4],
        [2, np.nan, 0, 1],
    ]:
        x = np.array(values, dtype)
        with np.errstate(invalid="ignore"):
            assert_same(xp.cumulative_prod(t.put(x)), np.cumprod(x), 4)
    rng = np.random.default_rng(0)
    x = (rng.random(300) ** 30 * rng.integers(2, size=300)).astype(dtype)
    steps = np.diff(np.asarray(xp.cumsum(t.put(x))))
    assert (steps >= 0).all() and not steps[x[1:] == 0].any()


def test_a_reduction_is_taken_in_the_type_of_a_wider_out(t):
    x, out = np.float32([2**24, 1, 2**100, 2**100]), t.put(np.zeros(()))
    for name, part in [("sum", x[:2]), ("mean", x[:2]), ("prod", x), ("var", x), ("std", x)]:
        found = getattr(xp, name)(t.put(part), out=out)
        assert float(found) == pytest.approx(getattr(np, name)(part.astype(float)), 1e-14)
    assert float(xp.sum(t.put(np.int64([2**62] * 4)), out=out)) == 2.0**64


def test_numpys_operators_give_ours_and_write_in_place(t):
    ours, host = t.put(np.int64([[1, 2], [3, 4]])), np.int64([[5, 2], [7, 1]])
    theirs = np.asarray(ours)
    for name in [*ARITHMETIC, "matmul"]:
        found = getattr(operator, f"__{name}__")(host, ours)
        assert type(found) is xp.ndarray
        assert_same(found, getattr(operator, f"__{name}__")(host, theirs))
        target, change = host.astype(found.dtype), getattr(operator, f"i{name}")
        assert change(target, ours) is target
        assert target.tolist() == found.tolist()
    for name, left in itertools.product([*COMPARISONS, "mul", "pow"], [host, host[0, 1]]):
        # A capture would refuse a read of the values.
        function = functools.partial(getattr(operator, name), left)
        assert_same(xp.capture(function)(ours), function(theirs))
    assert [it.tolist() for it in divmod(host, ours)] == np.array(divmod(host, theirs)).tolist()


def test_numpys_functions_work_on_a_copy_and_never_write_to_it(t):
    ours = t.put(np.float64([1, 2]))
    for found, expected in [
        (np.sin(ours), np.sin([1, 2])),
        (np.maximum(np.ones(2), ours), [1, 2]),
        (np.add.reduce(np.ones(2), where=ours > 1, keepdims=True), [1]),
    ]:
        assert type(found) is np.ndarray and found.tolist() == list(expected)
    assert np.add(np.ma.array([1, 2], mask=[0, 1]), ours).tolist() == [2, None]
    for write in (lambda: np.sin(ours, out=ours), lambda: np.add.at(ours, [0], 1)):
        with pytest.raises(TypeError):
            write()


def test_no_value_equals_none_or_a_text(t):
    for other in (None, "a"):
        assert_same(t.put([1, 2]) == other, np.zeros(2, bool))
        assert_same(other != t.put([1, 2]), np.ones(2, bool))


def test_many_axes_can_be_tiled_repeated_and_scanned(t):
    x = np.arange(6).reshape(2, *[1] * 30, 3)
    assert_same(xp.tile(t.put(x), (2, 2)), np.tile(x, (2, 2)))
    assert_same(xp.repeat(t.put(x), 2, 0), np.repeat(x, 2, 0))
    assert_same(xp.cumsum(t.put(x), -1), np.cumsum(x, -1))


def test_a_product_that_no_array_could_hold_is_refused(t):
    one = t.put(np.ones(1))
    with pytest.raises(ValueError, match="too large"):
        xp.broadcast_to(one, (2**40, 2)) @ xp.broadcast_to(one, (2, 2**40))


def test_unlike_numpys_scalar_an_index_without_axes_gives_a_copy(t):
    x, at = t.put(np.zeros((2, 2))), t.put(np.int64([0, 5])).argmax()
    x[at][0], x[int(at)][1], x[at - 1, 0] = 7, 8, 9
    assert x.tolist() == [[9, 0], [0, 8]]


# Mistakes, in expressions of a float32 matrix x, an int8 vector i and a bool vector b.
MISTAKES = """
x + lib.ones(2, device=x.device); x + 'a'; x + None; x < object(); x & x; ~x; -b; +b; b - b; x << 1
i + 128; i * -129; i ** -1; i.astype('uint8') + -1; lib.sign(b); lib.add(x); divmod(x, None)
i.__iadd__(1.5); i.__itruediv__(i); b.__iadd__(1); i.__iadd__(x); x[0].__iadd__(x)
lib.add(x, x, out=x[0]); lib.exp(x, out=x.astype(int)); lib.exp(x, out=[]); lib.sign(x, out=x.T)
lib.broadcast_to(i, (2, 3)).__iadd__(1); lib.exp(x, out=lib.broadcast_to(x[0], (2, 3)))
lib.broadcast_to(i, (2, 3))[0].fill(5); lib.broadcast_to(x, (2, 3)).T.__setitem__([0], 5)
lib.hypot(x, x.T); lib.where(b, x, x.T); lib.clip(x, x.T, 1); lib.round(x, 1.5)
x.sum(2); x.sum(-3); x.sum((0, 0)); x.sum(1.0); x.sum(0, out=x); x[:0].max(); x[:0].argmin(0)
x.var(2); x.mean((1, -1)); lib.var(x, ddof=1, correction=1); lib.count_nonzero(x, 5)
lib.cumsum(x, 2); lib.cumulative_sum(x); lib.diff(x, -1); lib.diff(x[0, 0]); lib.diff(x, 1, 2)
x @ x; x @ 2; 2 @ x; x[0, 0] @ x; x.__imatmul__(x.T); lib.matmul(x, x.T, out=x)
lib.dot(x, x); lib.inner(x, x.T); lib.tensordot(x, x, 1); lib.vecdot(x, x.T)
lib.stack([x, x])[..., None] @ lib.stack([x] * 3)[..., None, :]; lib.vecdot(x, 2)
lib.vecdot(x, x[:, :1]); lib.copyto(x, x.T); lib.tril(x[0, 0]); i.astype('uint8') ** -1
x.reshape(4); x.reshape(-1, -1); x.reshape(4, -1); x.reshape(2.0, 3); x[:0].reshape(0, -1)
lib.reshape(x.T, 6, copy=False); x.transpose(0); x.transpose(0, 0); x.transpose(0, 2); i.mT
x.reshape(); x.swapaxes(0, 2); x.squeeze(0); lib.moveaxis(x, (0, 1), 0); lib.flip(x, 2)
lib.expand_dims(x, 3); lib.expand_dims(x, (0, 0)); lib.broadcast_to(x, 3); lib.broadcast_to(i, -1)
lib.broadcast_arrays(x, x.T); lib.concatenate([]); lib.concatenate([x, x.T]); lib.stack([])
lib.concatenate([x, i]); lib.concatenate([x], 2); lib.concatenate([x[0, 0]]); lib.stack([x, x.T])
lib.concatenate([x, x], out=x); lib.unstack(x[0, 0]); lib.split(x, 2, 1); lib.array_split(x, 0)
lib.roll(x, 1, 2); lib.roll(x, (1, 2, 3), (0, 1)); lib.tile(x, -1); lib.repeat(x, -1)
lib.repeat(x, [1, 2], 1); lib.repeat(i, [1, -1, 1]); lib.repeat(i, x[0]); lib.nonzero(x[0, 0])
x.take(6); x.take([3], 1); x.take(i + 9); x.take(x); x.take(0, 2); x[:0].take([0])
lib.take_along_axis(x, i, 1); lib.take_along_axis(x, x, 1); lib.take_along_axis(i, i + 9, 0)
lib.take_along_axis(i, b, 0); lib.meshgrid(i, indexing='yx'); lib.copyto(i, x[0])
lib.copyto(i, 300); lib.copyto(i, 1.5); lib.copyto([], x); i.fill(300); x.fill([1, 2, 3])
lib.zeros(-1); lib.zeros(2.5); lib.zeros(2, 'nothing'); lib.eye(-1); lib.linspace(0, 1, -1)
lib.zeros((2**40, 2**40), device=x.device); lib.full(2, [1, 2, 3], device=x.device)
lib.full_like(i, 300); lib.arange(0, lib.inf); lib.arange(lib.nan); lib.zeros(2, device='tpu')
lib.asarray([[1], [1, 2]]); lib.asarray([300], 'int8'); lib.asarray(x, int, copy=False)
lib.asarray([1], copy=False); x.astype('nothing'); lib.isdtype(x.dtype, 'odd'); lib.iinfo(x.dtype)
bool(x); int(x); float(i); x.item(); len(x[0, 0, ...]); iter(x[0, 0, ...]); [1][x[0, 0]]; hash(x)
int(x[0, 0] * lib.nan); int(x[0, 0] + lib.inf); x.__array_namespace__(api_version='1999.12')
"""


@pytest.mark.parametrize(
    "code", [it.strip() for it in MISTAKES.strip().replace("\n", ";").split(";")]
)
def test_mistakes(t, code):
    def function(lib, x, i, b):
        return eval(code)

    given = [np.ones((2, 3), np.float32), np.arange(3, dtype=np.int8), np.ones(3, bool)]
    assert not t.compare(function, map(Sample, given))


@pytest.mark.parametrize("dtype", ["longdouble", "datetime64[s]", "object", "U3"])
def test_unlike_numpy_it_holds_only_numbers_of_up_to_64_bits(t, dtype):
    with pytest.raises(TypeError, match="cannot hold"):
        t.put(np.zeros(2, dtype))
    with pytest.raises(TypeError, match="cannot hold"):
        t.put([1]).astype(dtype)


@pytest.mark.parametrize("wanted", INTEGERS, ids=str)
def test_unlike_numpy_casts_of_floats_saturate_in_32_or_64_bits(t, wanted):
    wide = "int32" if wanted.itemsize < 4 else "int64" if wanted == "uint32" else wanted
    for given in FLOATS:
        values, limits = np.append(edges(given), given.type([200.7, -200.7, 7e4])), np.iinfo(wide)
        cut = [
            0 if it != it else int(min(max(it, limits.min), limits.max)) for it in values.tolist()
        ]
        assert_same(t.put(values).astype(wanted), np.array(cut, wide).astype(wanted))


def test_a_number_beyond_64_bits_is_compared_exactly(t):
    for dtype, number in itertools.product(["int64", "uint64"], [2**63, 2**64, -(2**63) - 1]):
        for name in ("equal", "less"):
            assert t.compare(named(name), [Sample(edges(dtype)), number])


def test_unlike_numpy_it_has_at_most_32_axes(t):
    x = t.put(np.ones([1] * 31 + [2]))
    assert_same((x + x).sum(-1), np.full([1] * 31, 4.0))
    for grow in (lambda: x[None], lambda: x.reshape([1] * 32 + [2]), lambda: xp.stack([x])):
        with pytest.raises(ValueError):
            grow()


def test_unlike_numpy_rounding_keeps_whole_types_and_always_copies(t):
    for dtype in t.some(DTYPES[:9], 3):
        t.compare(named("round"), [t.array(None, dtype), 1], None, lambda lib, x, _: x.copy())


def test_every_name_is_compared():
    methods = {
        f".{name}"
        for owner in xp.ndarray.__mro__[:-1]
        for name, it in vars(owner).items()
        if not name.startswith("_")
        or name.endswith("__")
        and (callable(it) or isinstance(it, property))
    }
    operators = [*COMPARISONS, *PREFIXES, *(a + b for a in ("", "r", "i") for b in ARITHMETIC)]
    compared = {*UFUNCS, *FOLDS, *PRODUCTS, *OTHERS, *USES, *CONSTANTS}
    compared |= {f".__{it}__" for it in operators} | {"__array_namespace_info__", ".__reduce__"}
    elsewhere = {"nnet", "random", "capture", "start", "wait", "from_dlpack"}
    for tests in (
        test_array_numpy_names,
        test_array_primitives,
        test_array_sorting,
        test_array_types,
    ):
        elsewhere |= set(tests.NAMES)
    elsewhere |= {"fft", "linalg", ".__new__", ".__hash__"} & {*xp.__all__, *methods}
    assert {*xp.fft.__all__} == {
        *test_array_fft.ONE_AXIS,
        *test_array_fft.SEVERAL,
        *test_array_fft.OTHERS,
    }
    assert xp.broadcast_shapes is np.broadcast_shapes
    compared.add("broadcast_shapes")
    elsewhere |= {".__array_ufunc__", ".__getitem__", ".__setitem__", ".__delitem__"}
    elsewhere |= {".__dlpack__", ".__dlpack_device__", ".__cuda_array_interface__"}
    assert {*xp.__all__, *methods} == compared | elsewhere
