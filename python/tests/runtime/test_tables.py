"""Nulls, times, decimals and strings, against pyarrow and against Python's own arithmetic."""

import decimal
import operator
import pickle
import random
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from cuready import Dataset, Module, Runtime, UsageError, col, lit, where

a, b, x = col("a"), col("b"), col("x")
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
UTC = timezone.utc


def on_cpu(columns, partitions=None):
    return Dataset(columns, partitions, runtime=Runtime("cpu"))


def computed(rows, *exprs):
    """The values of each expression, from one job."""
    named = {f"result {index}": expr for index, expr in enumerate(exprs)}
    table = rows.map(**named).select(*named).to_arrow()
    table.validate(full=True)
    return [column.to_pylist() for column in table.columns]


def row_by_row(function, *columns):
    return [None if None in row else function(*row) for row in zip(*columns, strict=True)]


def all_pairs(first, second):
    return [it for it in first for _ in second], list(second) * len(first)


def random_pair(draw, table, depth, is_bool):
    """The same random expression for cuready, and computed by pyarrow."""

    def inner(is_bool=False):
        return random_pair(draw, table, depth - 1, is_bool)

    if depth == 0:
        name = draw.choice("pq" if is_bool else "ijf")
        return col(name), table[name]
    kind = draw.randrange(5)
    if kind == 0:
        (c, c_values), (p, p_values), (q, q_values) = inner(True), inner(is_bool), inner(is_bool)
        return where(c, p, q), pc.if_else(c_values.fill_null(False), p_values, q_values)
    if kind == 1:
        (p, p_values), (q, q_values) = inner(is_bool), inner(is_bool)
        return p.fill_null(q), pc.if_else(p_values.is_null(), q_values, p_values)
    if kind == 2:
        p, values = inner(is_bool and draw.random() < 0.5)
        return (p.is_null(), values.is_null()) if is_bool else (-p, pc.negate(values))
    if not is_bool:
        choices = [(operator.add, pc.add), (operator.sub, pc.subtract), (operator.mul, pc.multiply)]
    elif kind == 3:
        choices = [(operator.lt, pc.less), (operator.eq, pc.equal)]
    else:
        choices = [
            (operator.and_, pc.and_kleene),
            (operator.or_, pc.or_kleene),
            (operator.xor, pc.xor),
        ]
    ours, theirs = draw.choice(choices)
    (p, p_values), (q, q_values) = (inner(is_bool and kind == 4) for _ in range(2))
    return ours(p, q), theirs(p_values, q_values)


def test_random_expressions_treat_nulls_as_arrow_does(dataset):
    numbers, draw = np.random.default_rng(1), random.Random(1)
    types = {"i": "int64", "j": "int32", "f": "float64", "p": "bool", "q": "bool"}
    columns = {
        name: pa.array(numbers.integers(-1, 3, 300).astype(dtype), mask=numbers.random(300) < 0.3)
        for name, dtype in types.items()
    }
    table = pa.Table.from_batches(pa.table(columns).to_batches(101)).slice(5)
    rows = dataset(table, 2)
    exprs, expected = zip(*(random_pair(draw, table, 3, it % 2) for it in range(40)), strict=True)
    assert computed(rows, *exprs) == [values.to_pylist() for values in expected]
    for value, condition, values, mask in zip(
        exprs[:8:2], exprs[1::2], expected[::2], expected[1::2], strict=False
    ):
        kept = rows.map(x=value).cache().filter(condition | col("p"))
        values = values.filter(pc.or_kleene(mask, table["p"]))
        assert kept.to_arrow()["x"].to_pylist() == values.to_pylist()
        found = kept.reduce(sum=x.sum(), min=x.min(), max=x.max(), mean=x.mean(), count=x.count())
        assert found == {name: getattr(pc, name)(values).as_py() for name in found}
        assert kept.count() == len(values)


def test_nulls_are_found_at_any_offset_in_any_chunk(dataset):
    whole = pa.array([None if it % 3 == 0 or it % 7 == 0 else it for it in range(200)])
    chunks = [whole[3:4], whole[4:6], whole[9:9], whole[13:90], pa.array([1, 2]), whole[64:199]]
    column = pa.chunked_array(chunks)
    assert dataset({"x": column}, 11).to_arrow()["x"].to_pylist() == column.to_pylist()


def test_a_time_that_is_too_far_to_read_is_an_error():
    for unit in "D", "h":
        with pytest.raises(UsageError, match="too far from 1970"):
            on_cpu({"x": np.array([2**62], f"M8[{unit}]")}).max("x")


def test_reductions_of_no_values(dataset):
    rows = dataset({"x": pa.array([None, None], pa.int32())})
    found = rows.reduce(a=x.sum(), b=x.product(), c=x.min(), d=x.max(), e=x.mean(), f=x.count())
    assert [*found.values()] == [0, 1, None, None, None, 0]
    assert rows.filter(x > 0).mean("x") is None
    with pytest.raises(UsageError, match="there are no rows"):
        rows.filter(x > 0).max("x")


def test_a_mean_of_integers_does_not_wrap(dataset):
    assert dataset({"x": [2**63 - 1] * 3 + [-(2**62)]}, 2).mean("x") == 2.5 * 2**63 / 4


def test_nan_is_not_null_and_none_can_be_chosen(dataset):
    rows = dataset({"x": np.ma.masked_array([1.0, np.nan, 3.0], [0, 0, 1])})
    assert computed(
        rows, x.is_null(), x.is_nan(), where(x > 0, None, 7), where(x > 0, x, None)
    ) == [
        [False, False, True],
        [False, True, None],
        [None, 7, 7],
        [1.0, None, None],
    ]
    result = rows.map(y=x + 1, z=x.fill_null(0)).collect()
    assert result["y"].mask.tolist() == [False, False, True] and type(result["z"]) is np.ndarray


def test_a_kernel_refuses_only_the_nulls_that_reach_it(dataset):
    module = Module(Path(__file__).with_name("scale.ptx"))
    kernel = module.kernel("scale", "x", {"y": "i4"}, args=[3], cpu=operator.mul)
    rows = dataset({"x": pa.array([1, None, 2], pa.int32()), "s": ["p", "q", "r"]})
    assert rows.filter(~x.is_null()).map(kernel).filter(col("s") == "r").sum("y") == 6
    assert rows.map(x=x.fill_null(5)).map(kernel).sum("y") == 24
    with pytest.raises(UsageError, match='column "x" has nulls'):
        rows.map(kernel).sum("y")
    with pytest.raises(UsageError, match='"x" holds date, but a kernel reads only plain numbers'):
        rows.map(x=lit(date(2020, 1, 1))).map(kernel)


def decimals(draw, precision, scale):
    """The extremes, the edges of 64 bits, and random values of every length."""
    units = [0, 1, 10**precision - 1, 2**63 - 1, 2**63, 2**64, 5 * 10**scale // 2]
    units += [draw.randrange(10 ** draw.randint(1, precision)) for _ in range(4)]
    fitting = [it for it in units if it < 10**precision]
    return [Decimal(f"{sign}{it}e-{scale}") for it in fitting for sign in "+-"] + [None]


@pytest.fixture
def exact_context():
    with decimal.localcontext() as context:
        context.prec = 100
        yield


@pytest.mark.usefixtures("exact_context")
@pytest.mark.parametrize(
    "types", [[(15, 2), (15, 2)], [(9, 4), (5, 0)], [(18, 0), (18, 18)], [(25, 10), (12, 3)]]
)
def test_decimal_arithmetic_is_exact(dataset, types):
    draw = random.Random(2)
    first, second = all_pairs(*(decimals(draw, *it) for it in types))
    columns = [
        pa.array(values, pa.decimal128(*it))
        for values, it in zip([first, second], types, strict=True)
    ]
    rows = dataset(pa.table(columns, ["a", "b"]), 2)
    same = [
        operator.add,
        operator.sub,
        operator.mul,
        *COMPARISONS,
        lambda p, q: abs(p) - -q * 3 + Decimal("0.5"),
    ]
    expected = [row_by_row(it, first, second) for it in [*same, min, max]]
    assert computed(rows, *(it(a, b) for it in same), a.minimum(b), a.maximum(b)) == expected
    assert rows.map(x=a * b).to_arrow()["x"].type == pc.multiply(*columns).type
    (quotients,) = computed(rows.filter(b != 0), a / b)
    pairs = [(p, q) for p, q in zip(first, second, strict=True) if q]
    assert quotients == [p and pytest.approx(float(p / q), rel=1e-15) for p, q in pairs]
    products = [it for it, p in zip(expected[2], first, strict=True) if it is not None and p != 0]
    for kept in rows.filter(a != 0).map(x=a * b), rows.map(x=a * b).cache().filter(a != 0):
        assert (kept.min("x"), kept.max("x")) == (min(products), max(products))
        assert kept.filter(x > 0).sum("x") == sum(it for it in products if it > 0)
        assert kept.sum("x") == 0


@pytest.mark.usefixtures("exact_context")
def test_decimals_of_38_digits_are_exact_or_raise(dataset):
    values = decimals(random.Random(3), 38, 0)
    first, second = all_pairs(values[:-1], values[:-1])
    kind = pa.decimal128(38, 0)
    rows = dataset(
        {"a": pa.array(first, kind), "b": pa.array(second, kind), "x": np.arange(len(first))}
    )
    for function in operator.add, operator.sub, operator.mul:
        results = row_by_row(function, first, second)
        fits = np.array([abs(it) < 10**38 for it in results])
        kept = dataset({"a": pa.array(first, kind), "b": pa.array(second, kind), "fits": fits})
        assert computed(kept.filter("fits"), function(a, b)) == [
            [it for it in results if abs(it) < 10**38]
        ]
        for row in random.Random(4).sample(np.flatnonzero(~fits).tolist(), 4):
            with pytest.raises(UsageError, match=r"overflow: .* does not fit in decimal\(38, 0\)"):
                rows.filter(x == row).max(function(a, b))
    with pytest.raises(UsageError, match=r"the sum does not fit in decimal\(38, 0\)"):
        rows.filter(a > 0).sum("a")


def test_decimals_round_and_meet_other_numbers(dataset):
    values = [
        Decimal(it) for it in ["-2.50", "-1.50", "-0.01", "0.05", "0.07", "2.50", "2.51", "3.00"]
    ]
    rows = dataset({"x": pa.array(values, pa.decimal128(15, 2)), "a": np.arange(8, dtype=np.int32)})
    ways = [decimal.ROUND_FLOOR, decimal.ROUND_CEILING, decimal.ROUND_DOWN, decimal.ROUND_HALF_EVEN]
    expected = [[it.to_integral_value(way) for it in values] for way in ways]
    assert computed(rows, x.floor(), x.ceil(), x.trunc(), x.round()) == expected
    assert computed(rows, x.cast("int8"), x * 0.5, x**2, a + Decimal("1E+2"), 1 - x) == [
        [int(it) for it in values],
        [float(it) * 0.5 for it in values],
        [it**2 for it in values],
        [*range(100, 108)],
        [1 - it for it in values],
    ]
    assert (
        rows.filter((x >= 0.05) & (x <= 0.07) & (x < np.inf)).collect()["x"].tolist() == values[3:5]
    )
    assert (str(rows.sum("x")), rows.mean("x")) == ("4.12", 0.515)


def test_a_decimal_beyond_its_precision_is_refused_unless_it_is_null():
    words = pa.py_buffer(np.array([1, 0, 1000, 0]))
    rows = [
        pa.Array.from_buffers(pa.decimal128(3, 1), 2, [it, words])
        for it in (pa.py_buffer(b"\1"), None)
    ]
    assert on_cpu({"x": rows[0]}).sum("x") == Decimal("0.1")
    with pytest.raises(
        UsageError, match=r'"x" has a value with more digits than .*decimal\(3, 1\)'
    ):
        on_cpu({"x": rows[1]}).sum("x")


MOMENTS = [
    datetime(1969, 12, 31, 23, 59, 59),
    datetime(1994, 1, 1),
    datetime(2024, 2, 29, 12),
    None,
]
SPANS = [timedelta(days=-1), timedelta(seconds=7), timedelta(days=400), None]


@pytest.mark.parametrize("units", [("s", "ns"), ("us", "ms"), ("ns", "ns")])
def test_times_of_different_units(dataset, units):
    first, second = all_pairs(MOMENTS, MOMENTS)
    spans = SPANS * len(MOMENTS)
    kinds = [*map(pa.timestamp, units), pa.duration(units[1])]
    rows = dataset(pa.table([*map(pa.array, [first, second, spans], kinds)], ["a", "b", "x"]))
    functions = [lambda p, q, _, op=op: op(p, q) for op in [*COMPARISONS, operator.sub]]
    functions += [
        lambda p, q, d: p + d > q - 2 * abs(d),
        lambda p, q, d: (p - q) // d + (p - q) / d,
        lambda p, q, d: (p - q) % d - d / 2,
        lambda p, q, d: d + q + timedelta(microseconds=1) - p > p - datetime(2000, 1, 1),
    ]
    expected = [row_by_row(it, first, second, spans) for it in functions]
    assert computed(rows, *(it(a, b, x) for it in functions)) == expected
    assert rows.reduce(a=a.min(), b=b.max(), c=x.sum(), d=(3 * x).mean()) == {
        "a": MOMENTS[0],
        "b": MOMENTS[2],
        "c": 4 * sum(SPANS[:3], timedelta()),
        "d": sum(SPANS[:3], timedelta()),
    }


def test_dates(dataset):
    days = [date(1, 1, 1), date(1994, 1, 1), date(9999, 12, 30), None]
    rows = dataset({"x": pa.array(days), "a": pa.array([0] * 4, pa.timestamp("ns"))})
    new_year = [
        date(1994, 1, 1),
        datetime(1994, 1, 1),
        np.datetime64("1994"),
        np.datetime64("1994-01-01T00", "ns"),
    ]
    assert computed(rows, *(it <= x for it in new_year)) == [[False, True, True, None]] * 4
    assert computed(rows, x >= datetime(1994, 1, 1, 1), x < a, a < x, a < date.max) == [
        [False, False, True, None],
        [True, False, False, None],
        [False, True, True, None],
        [True] * 4,
    ]
    assert computed(rows, x + timedelta(1), x - days[1], x.fill_null(days[1]), x.cast("int32")) == [
        row_by_row(lambda it: it + timedelta(1), days),
        row_by_row(lambda it: it - days[1], days),
        [*days[:3], days[1]],
        [-719_162, 8766, 2_932_895, None],
    ]
    assert rows.max(x + timedelta(hours=1)) == datetime(9999, 12, 30, 1)
    assert rows.max(x + timedelta(2)) == np.datetime64("10000-01-01")
    assert rows.max(a + np.timedelta64(1, "ns")) == np.datetime64(1, "ns")
    assert rows.filter(x > days[0]).mean(x.minimum(date(1994, 1, 2))) == datetime(1994, 1, 1, 12)
    with pytest.raises(UsageError, match="overflow: a date that is converted does not fit"):
        rows.max(x - a)


def test_time_zones_name_instants(dataset):
    noon = datetime(2024, 6, 1, 12, tzinfo=UTC)
    kinds = [pa.timestamp("ms", "+05:30"), pa.timestamp("us", "UTC")]
    rows = dataset(pa.table([pa.array([noon, None], kind) for kind in kinds], ["a", "b"]))
    elsewhere = noon.astimezone(timezone(timedelta(hours=-7)))
    assert computed(rows, a == b, a.fill_null(elsewhere) == noon) == [[True, None], [True, True]]
    assert rows.max(a + timedelta(hours=1)).isoformat() == "2024-06-01T18:30:00+05:30"
    assert rows.map(a=a - timedelta(1)).to_arrow().schema.types == kinds


@pytest.mark.parametrize("unit", ["M", "D", "h", "s", "10ms", "ns"])
def test_numpys_times_keep_their_unit_and_nat_is_null(unit):
    times = np.array(["2020-01-01", "NaT", "2021-03-01"], f"M8[{unit}]")
    rows = on_cpu({"x": times, "a": np.ma.masked_array(times, [1, 0, 0])})
    result = rows.filter((x > date(2020, 6, 1)) | x.is_null()).collect()["x"]
    assert result.dtype == times.dtype and np.array_equal(result, times[1:], equal_nan=True)
    assert rows.reduce(x=x.count(), a=a.count(), b=(x - a).max()) == {
        "x": 2,
        "a": 1,
        "b": timedelta(),
    }


@pytest.mark.parametrize("kind", ["date64", "decimal64", "decimal256", "objects", "pandas"])
def test_other_layouts_are_read_and_come_back_unchanged(kind):
    values = (
        [date(2020, 1, 1), None, date(2021, 1, 1)]
        if kind == "date64"
        else [Decimal("1.5"), None, Decimal("22.25")]
    )
    if kind == "pandas":
        times = ["2020-01-01 00:00:00.000000000", None, "2020-01-01 00:00:00.000000001"]
        pandas = pytest.importorskip("pandas")
        column = pandas.Series(pandas.to_datetime(times).tz_localize("UTC"))
        values = [column[0], None, column[2]]
    elif kind == "objects":
        column = np.array(values)
    else:
        column = pa.array(values, getattr(pa, kind)(*([] if kind == "date64" else [9, 2])))
    rows = on_cpu({"x": column, "a": [0, 1, 2]})
    for source in rows, rows.filter(a > 0).cache():
        assert source.filter(x == values[2]).collect()["a"].tolist() == [2]
        assert source.filter(x.is_null()).sum("a") == 1
    assert (
        not isinstance(column, pa.Array) or rows.filter(a >= 0).to_arrow()["x"].chunk(0) == column
    )


WORDS = ["AIR", "", None, "a string too long to be kept inside a view", "AIR", "né"]
TEXT_TYPES = [pa.string(), pa.large_string(), pa.string_view()]


def strings_of(kind, words):
    if kind == "numpy":
        return np.ma.masked_array([it or "" for it in words], [it is None for it in words])
    if kind == "objects":
        return np.array([np.nan if it is None else it for it in words], object)
    if isinstance(kind, tuple):
        encoded = pa.array(words).dictionary_encode()
        return pa.DictionaryArray.from_arrays(
            encoded.indices.cast("uint32"), encoded.dictionary.cast(*kind)
        )
    return pa.chunked_array([words[:7], words[7:]], kind)


@pytest.mark.parametrize(
    "kind", [*TEXT_TYPES, (pa.string(),), (pa.string_view(),), "numpy", "objects"], ids=str
)
def test_strings_are_compared_and_pass_through(dataset, kind):
    first, second = all_pairs(WORDS, WORDS)
    columns = {"s": strings_of(kind, first), "b": pa.array(second), "x": np.arange(36)}
    rows = dataset(columns, 3).map(a="s").filter(x % 5 > 0)
    first, second = ([it for row, it in enumerate(words) if row % 5] for words in (first, second))
    filled = ["AIR" if it is None else it for it in first]
    for source in rows, rows.select("a", "b", "x").cache():
        assert computed(
            source, a == "né", a != b, a.is_null(), a.fill_null("AIR") == b, a.fill_null("AIR")
        ) == [
            row_by_row(lambda it: it == "né", first),
            row_by_row(operator.ne, first, second),
            [it is None for it in first],
            row_by_row(operator.eq, filled, second),
            filled,
        ]
        assert source.reduce(n=a.count())["n"] == len(first) - first.count(None)
        assert source.filter(a == "AIR").collect()["a"].tolist() == ["AIR"] * first.count("AIR")
        assert source.filter(a == "none").to_arrow().num_rows == 0
    result = rows.to_arrow()["a"]
    assert result.to_pylist() == first and result.type == getattr(columns["s"], "type", pa.string())


def test_the_columns_of_pandas():
    pandas = pytest.importorskip("pandas")
    words = ["p", None, "q"]
    frame = pandas.DataFrame(
        {
            "objects": words,
            "strings": pandas.array(words, "string"),
            "categories": pandas.Categorical(words),
            "views": pandas.arrays.ArrowExtensionArray(pa.array(words, pa.string_view())),
        }
    )
    for name in frame:
        kept = on_cpu(frame).filter((col(name) != "p").fill_null(True)).select(name)
        assert kept.to_arrow()[name].to_pylist() == [None, "q"]


def test_objects_of_mixed_types_are_only_carried():
    for values in ["p", None, 1], [date(2020, 1, 1), None, datetime(2020, 1, 1, 5)]:
        rows = on_cpu({"x": np.array(values, object)})
        assert rows.filter(~x.is_null()).collect()["x"].tolist() == values[::2]
        with pytest.raises(UsageError, match='"x" holds object'):
            rows.max("x")


def test_views_pass_through_inside_other_types():
    view = pa.string_view()
    columns = {
        "x": [0, 1],
        "list": pa.array([["p"], ["q", None]], pa.large_list(view)),
        "struct": pa.array([None, {"s": "q"}], pa.struct({"s": view})),
        "bytes": pa.array([b"p", b"q"], pa.binary_view()),
    }
    kept = on_cpu(pa.table(columns)).filter(x > 0)
    assert kept.to_arrow() == pa.table(columns).slice(1)
    assert kept.collect()["struct"].tolist() == [{"s": "q"}]
    assert on_cpu(columns).reduce(n=col("struct").count()) == {"n": 1}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: col("day") > 5, "greater is not defined for date and int64"),
        (lambda: col("day") + col("day"), "add is not defined for date and date"),
        (lambda: col("day") >= "1994-01-01", 'the string "1994-01-01" can only be tested'),
        (lambda: col("day") < datetime(2020, 1, 1, tzinfo=UTC), "only one of them has a time zone"),
        (lambda: col("day") + np.timedelta64(1, "M"), "no type that holds"),
        (lambda: col("day").fill_null(0), "fill_null is not defined for date and int64"),
        (lambda: col("day"), "a sum is not defined for date"),
        (lambda: col("s") < "b", '"s" holds string.*only be tested for equality'),
        (lambda: col("s") == 1, '"s" holds string'),
        (lambda: x == None, "to test for nulls, use is_null"),  # noqa: E711
        (lambda: x % 2, "remainder is not defined for decimal"),
        (lambda: x * x, "more than 38 digits after the point"),
        (lambda: x + Decimal("NaN"), "must be finite"),
        (lambda: x + Decimal("1e99"), "at most 38 digits"),
        (lambda: (col("day") - col("day")) // 0, "divided by zero"),
    ],
)
def test_a_mistake_names_the_types(make, message):
    table = pa.table(
        {"day": [date(2020, 1, 1)], "s": ["a"], "x": pa.array([1], pa.decimal128(38, 20))}
    )
    with pytest.raises(UsageError, match=message):
        on_cpu(table).sum(make())


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_checked_integers_raise_exactly_where_they_would_wrap(dataset, is_double, dtype):
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    root = int(most**0.5)
    edges = [least, least + 1, -root - 1, -2, -1, 0, 1, 2, root, root + 1, most // 2 + 1, most]
    first, second = all_pairs(edges, edges)
    functions = [
        operator.add,
        operator.sub,
        operator.mul,
        lambda p, _: -p,
        lambda p, _: abs(p),
        lambda p, _: p**3,
    ]
    for function in functions:
        results = row_by_row(function, first, second)
        fits = np.array([least <= it <= most for it in results])
        columns = {"a": np.array(first, dtype), "b": np.array(second, dtype), "fits": fits}
        plain = dataset({**columns, "x": np.arange(len(fits))})
        rows = plain._checking_overflow()
        assert computed(rows, where(col("fits"), function(a, b), 0)) == [
            [it * (least <= it <= most) for it in results]
        ]
        assert least <= plain.max(function(a, b)) <= most
        for row in np.flatnonzero(~fits)[:: 9 if is_double else 1]:
            with pytest.raises(
                UsageError, match=f"overflow: the result of .* does not fit in {dtype}"
            ):
                rows.filter(x == int(row)).max(function(a, b))


def test_checked_casts_sums_and_the_rows_that_do_not_count(dataset):
    big = pa.array(np.array([2**62, 2**62, -128, 2**63 - 1]), mask=np.array([0, 0, 0, 1], bool))
    rows = dataset({"x": big, "a": [0.5, np.nan, -128.9, 128.0]}, 2)._checking_overflow()
    assert rows.filter(x < 0).map(y=x.cast("int8") + a.cast("int8")).cache().sum("y") == -256
    assert (rows.sum(x + 1), rows.product(x * 0)) == (2**63 - 125, 0)
    assert rows.map(unused=x * x).filter((x < 0) & (x * x > 0)).count() == 1
    failing = [
        lambda: rows.filter(x > 0).sum("x"),
        lambda: rows.product("x"),
        lambda: rows.filter(x * x > 0).count(),
        lambda: rows.map(y=x * x).collect(),
        lambda: rows.map(y=x * x).load(),
        lambda: rows.max(x.cast("int32")),
        lambda: rows.filter(a > 1).max(a.cast("int8")),
        lambda: rows.filter(a.is_nan()).max(a.cast("int64")),
    ]
    for job in failing:
        with pytest.raises(UsageError, match="overflow: "):
            job()


def test_a_table_is_aggregated_in_parts_that_hold_only_what_is_read():
    table = pa.table(
        {
            "a": pa.array([None, None, Decimal("1.25"), Decimal(10**20)], pa.decimal128(30, 2)),
            "b": [None, None, date(2021, 1, 1), date(2020, 1, 1)],
            "s": ["p", "p", "p", "p"],
            "unread": ["u", "v", "w", "x"],
            "x": [2**62, 2**62, 1, None],
        }
    )

    def steps(rows):
        return rows.map(t="unread", y=a * 2).filter(col("s") == "p")

    model, wanted = (
        steps(Dataset._of_schema(table.schema)),
        [col("y").sum(), b.min(), x.mean(), x.count(), x.sum()],
    )
    assert model.select("y", "t").to_arrow().schema == pa.schema(
        {"y": pa.decimal128(32, 2), "t": pa.string()}
    )
    assert model._source_columns(wanted) == ["a", "b", "s", "x"]
    assert model.select("t")._source_columns() == ["s", "unread"]

    def merged(prepare):
        parts = [table.drop_columns("unread").slice(*it) for it in [(0, 1), (1, 1), (2, 0), (2, 2)]]
        totals = [
            prepare(steps(Dataset._of_schema(table.schema, it)))._totals(wanted) for it in parts
        ]
        return prepare(model)._merged(wanted, pickle.loads(pickle.dumps(totals)))

    whole = steps(on_cpu(table))._aggregate(wanted)
    assert merged(lambda rows: rows) == whole
    assert whole == [2 * 10**20 + Decimal("2.5"), date(2020, 1, 1), 2**63 / 3, 3, 1 - 2**63]
    with pytest.raises(UsageError, match="the sum does not fit in int64"):
        merged(Dataset._checking_overflow)
    with pytest.raises(UsageError, match='the values of column "x" were left out'):
        Dataset._of_schema(table.schema, table.select(["a"])).sum("x")
