"""NumPy's everyday functions that the array API standard lacks."""

import cuready.array as xp
import numpy as np
import pytest
from samples import COMPLEX, DTYPES, FLOATS, Sample, assert_same, call, named, table

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def alike(t, x):
    return call([x, t.array(x.shape)])


def padded(t, x):
    x = t.array(t.shape(1, 3))
    widths = t.pick(0, 2, (1, 7), [(t.number(0, 3), t.number(0, 3)) for _ in x.shape])
    if t.flag():
        return call(x, widths, constant_values=t.pick(0, 1, (2, 3)))
    return call(x, widths, t.pick("constant", "edge", "reflect", "symmetric", "wrap"))


def along_axis(t, x):
    x = t.array((3, 4), is_written=True)
    indices, values = t.array((3, 1), "int64", range(-4, 4)), t.array((3, 1), x.dtype)
    return call(x, indices, values=values, axis=1)


def nearly(t, x):
    x = t.array(None, t.pick(*FLOATS, "int16", *COMPLEX), "holed")
    with np.errstate(all="ignore"):
        other = np.asarray(x.host * t.pick(1, 1 + 1e-6, 1.01))
    return call(x, Sample(other), equal_nan=t.flag())


def reduced(t, x):
    x = t.array(None, t.pick(*DTYPES[1:]), "holed")
    # NumPy's median fails to reshape an empty array for several axes.
    return call(x, t.axes(x.ndim) if x.size else None, keepdims=t.flag())


def filled_with_nan(t, x):
    x = t.array(t.shape(1, 3), t.pick(*FLOATS, "int8"), "whole")
    if x.dtype.kind == "f":
        x.base[t.rng.random(x.base.shape) < 0.3] = np.nan
    return call(x, t.axes(x.ndim), keepdims=t.flag())


def quantiles(scale):
    def case(t, x):
        x = t.array(
            [t.number(1, 6) for _ in range(t.number(1, 3))], t.pick(*FLOATS, "int32"), "tame"
        )
        if x.dtype.kind == "f" and t.flag():
            x.base.flat[0] = np.nan
        q = t.pick(0.0, 1.0 * scale, scale / 4, [0, scale / 2, scale * 0.7])
        # NumPy gives float64 for a list, but has by then rounded a difference to float32.
        q = scale * 0.7 if x.dtype == np.float32 else q
        method = t.pick("linear", "linear", "lower", "higher", "nearest", "midpoint")
        return call(
            x,
            q,
            t.pick(None, t.axis(x.ndim), t.order(x.ndim)[:2]),
            method=method,
            keepdims=t.flag(),
        )

    return case


def observed(t, x):
    shape, dtype = t.pick((7,), (3, 7), (7, 2)), t.pick(*FLOATS, "int64", COMPLEX[1])
    first, second = (Sample(t.values(shape, dtype, "tame")) for _ in "ab")
    return call(first, t.pick(None, second), t.flag())


def weighted(t, x):
    x = t.array((3, 4), None, "tame")
    weights = t.pick(None, t.array((4,), None, range(1, 4)), t.array((3, 4), None, range(1, 4)))
    return call(x, 1, weights, keepdims=t.flag())


EXACT = table(
    {
        "hstack vstack dstack column_stack": alike,
        "atleast_1d atleast_2d atleast_3d fliplr flipud shape ndim nan_to_num": lambda t, x: call(
            x
        ),
        "copy": lambda t, x: call(x),
        "hsplit vsplit dsplit": lambda t, x: call(x, t.pick(1, 2, [1, 3])),
        "append": lambda t, x: call(x, t.array(x.shape), t.pick(None, 0)),
        "pad": padded,
        "diag": lambda t, x: call(t.array(t.shape(1, 2)), t.number(-2, 2)),
        "diagonal .diagonal": lambda t, x: call(x, t.number(-2, 2), *t.order(x.ndim)[:2]),
        "trace .trace": lambda t, x: call(t.array(t.shape(2, 3), None, "whole"), t.number(-1, 1)),
        "fill_diagonal": lambda t, x: call(t.array(t.shape(2, 2), is_written=True), 1),
        "identity": lambda t, x: call(t.number(0, 4), t.dtype()),
        "indices": lambda t, x: call(t.shape(0, 3), t.pick(int, "float32")),
        "fromfunction": lambda t, x: call(
            lambda i, j: i * 10 + j, t.shape(2, 2), dtype=t.pick(int, float)
        ),
        "put_along_axis": along_axis,
        "unravel_index": lambda t, x: call(
            t.array((t.number(1, 5),), "int64", range(26)), (2, 3, 4)
        ),
        "isclose allclose array_equal": nearly,
        "kron": lambda t, x: call(*(t.array(t.shape(0, 2), None, "whole") for _ in "ab")),
        "vdot": lambda t, x: call(
            *(t.array((2, 3), t.pick("int32", *COMPLEX), "whole") for _ in "ab")
        ),
        "cross": lambda t, x: call(*(t.array(it, "float32", "whole") for it in ((2, 3), (3,)))),
        ".repeat": lambda t, x: call(t.array((3, 2)), t.array((3,), "int64", range(3)), 0),
        "cumprod .cumprod .cumsum": lambda t, x: call(
            t.array(t.shape(1, 2), "int32"), t.pick(None, 0)
        ),
        "ptp": reduced,
        "nanmin nanmax nansum": filled_with_nan,
    }
)
ROUNDED = table(
    {
        "median": reduced,
        "quantile": quantiles(1),
        "percentile": quantiles(100),
        "logspace": lambda t, x: call(
            t.number(-3, 0), 2.5, t.number(0, 6), t.flag(), t.pick(2, 10)
        ),
        "average": weighted,
        "cov corrcoef": observed,
        "nanmean nanvar nanstd": filled_with_nan,
    }
)
NAMES = [*EXACT, *ROUNDED, "einsum", "mgrid", "ogrid"]


@pytest.mark.parametrize("name", [*EXACT, *ROUNDED])
def test_functions(t, name):
    def function(lib, *args, **options):
        is_new = lib is xp and name in ("identity", "indices", "fromfunction", "logspace")
        return named(name)(lib, *args, **options, **({"device": t.device} if is_new else {}))

    cases = [{**EXACT, **ROUNDED}[name](t, t.array()) for _ in t.rounds(2)]
    closeness = {"ulps": 64, "scale": 4} if name in ROUNDED else {}
    found = [t.compare(function, *case, signed_zeros=False, **closeness) for case in cases]
    assert any(found) or not t.is_cpu


SUMS = """
ij,jk->ik 3x4 4x5; ij,jk 3x4 4x5; ba 3x4; ii 4x4; ii->i 4x4; iij->j 3x3x2; ij-> 3x4; i,i 5 5
i,j 3 4
bij,bkj->bik 2x3x4 2x5x4; ij,ij->ij 3x4 3x4; ij,ij->j 3x4 1x4; ,i->i - 3; ij,jk,kl->il 2x9 9x8 8x3
...ij,...jk->...ik 2x1x3x4 5x4x2; i...,...->... 3x2 2; a...b 2x3x4; ij,jk->ik 3x0 0x2; i,i,i-> 4 4 4
abc,cd,be,e->da 2x3x4 4x5 3x2 2
"""


@pytest.mark.parametrize("case", [it.strip() for it in SUMS.strip().replace("\n", ";").split(";")])
def test_einsum(t, case):
    subscripts, *shapes = case.split()
    for dtype in t.some(["int32", "float32", "complex128"], 1):
        given = [
            t.array([int(n) for n in it.split("x") if n != "-"], dtype, "whole") for it in shapes
        ]
        assert t.compare(
            lambda lib, *args: lib.einsum(*args) + 0, [subscripts, *given], signed_zeros=False
        )


@pytest.mark.parametrize(
    "subscripts", ["ij,jk->ik", "ij->ij", "i,ij", "ij,ij->k", "ij,ij->ii", "ii,jk", "i1,ij"]
)
def test_wrong_subscripts(t, subscripts):
    assert not t.compare(named("einsum"), [subscripts, t.array((2, 3)), t.array((2, 3))])


@pytest.mark.filterwarnings("ignore::cuready.FindingWarning")
def test_grids():
    for key in (np.s_[:3], np.s_[1:4, -2:2:2], np.s_[0:1:5j, :2], np.s_[0:1:0.25]):
        assert_same([xp.mgrid[key], xp.ogrid[key]], [np.mgrid[key], np.ogrid[key]])


def test_the_methods_of_ufuncs(t):
    x, y = t.array((2, 3), "int32"), t.array((4,), "int32")
    for name, args in [
        ("add.outer", [x, y]), ("minimum.outer", [y, x]), ("add.reduce", [x]),
        ("maximum.reduce", [x, 1]),
        ("logical_or.reduce", [x, None]), ("add.accumulate", [x]), ("multiply.accumulate", [x, 1]),
    ]:  # fmt: skip
        assert t.compare(named(name), args)


def test_a_list_of_arrays_and_a_new_shape(t):
    def work(lib, x):
        joined = lib.array([[x[0], x[1]], [x[1] + 0.5, [1, 2, 3]]])
        joined.shape = 3, -1
        return joined, x[[x[0, 0] * 0, 1]]

    assert t.compare(work, [t.array((2, 3), "int64", "whole")])


@pytest.mark.parametrize(
    ("work", "name"),
    [
        (lambda x: xp.polyfit, "polyfit"),
        (lambda x: xp.linalg.tensorinv, "tensorinv"),
        (lambda x: xp.random.gamma, "gamma"),
        (lambda x: xp.pad(x, 1, "median"), "median"),
        (lambda x: xp.quantile(x, 0.5, method="hazen"), "hazen"),
        (lambda x: xp.histogram(x, "auto"), "auto"),
        (lambda x: xp.divide.reduce(x), "divide.reduce"),
        (lambda x: xp.divide.at(x, [0], 2), "divide.at"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(t, work, name):
    with pytest.raises((AttributeError, ValueError), match=f"support.*{name}|{name}.*support"):
        work(t.put(np.ones(3)))
