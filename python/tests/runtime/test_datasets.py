"""Partitions, filters, reductions, caches and sources."""

import itertools
import math
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cuready import Dataset, Module, NotReadyError, Runtime, UsageError, col, lit

MIB = 1 << 20


def noise(rows, dtype=np.float32):
    return np.random.default_rng(rows).normal(size=rows).astype(dtype)


@pytest.mark.parametrize("partitions", [1, 16])
@pytest.mark.parametrize("rows", [0, 1, 255, 8192, 8193, 70_001])
def test_map_filter_and_reduce_at_every_edge(dataset, rows, partitions):
    x = noise(rows)
    others = {
        "b": x > 0,
        "h": np.arange(rows).astype("i2"),
        "v": np.arange(3 * rows).reshape(-1, 3),
    }
    mapped = dataset({"x": x, **others}, partitions).map(y=2 * col("x"))
    assert np.array_equal(mapped.collect()["y"], 2 * x)
    kept, is_kept = mapped.filter(col("y") > 1), 2 * x > 1
    result = kept.collect()
    for name, values in {"x": x, **others, "y": 2 * x}.items():
        assert result[name].dtype == values.dtype
        assert np.array_equal(result[name], values[is_kept])
    assert kept.count() == is_kept.sum()
    assert kept.sum("y") == pytest.approx(math.fsum(2 * x[is_kept]), rel=1e-13)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_each_aggregate_in_one_pass(dataset, dtype):
    x = (noise(20_000) * 1000).astype(dtype)
    rows, negative = dataset({"x": x}, 3).filter(col("x") < -5), x[x < -5]
    value = col("x")
    found = rows.reduce(least=value.min(), n=value.count(), most=value.max(), total=value.sum())
    total = pytest.approx(math.fsum(negative))
    assert found == {"least": x.min(), "n": len(negative), "most": negative.max(), "total": total}
    assert type(found["total"]) is (int if "int" in dtype else float)
    assert dataset({"x": np.arange(1, 30, dtype=dtype)}, 4).filter(value < 16).product(
        "x"
    ) == math.factorial(15)


def test_nan_spreads_unless_it_is_filtered(dataset):
    x = noise(20_000)
    x[12_345] = np.nan
    rows = dataset({"x": x}, 2)
    assert all(math.isnan(fold("x")) for fold in (rows.sum, rows.product, rows.min, rows.max))
    assert rows.filter(~col("x").is_nan()).max("x") == np.nanmax(x)


def test_no_rows(dataset):
    for rows in dataset({"x": noise(0)}), dataset({"x": noise(9)}).filter(col("x") > 99).cache():
        assert (rows.sum("x"), rows.product("x"), rows.count()) == (0, 1, 0)
        assert rows.map(y=col("x") + 1).collect()["y"].dtype == np.float32
        with pytest.raises(UsageError, match="there are no rows"):
            rows.min("x")


def test_a_sum_has_the_same_bits_on_every_run_back_end_and_budget(backend):
    x = noise(700_001, np.float64) * 10.0 ** (np.arange(700_001) % 17)
    runtimes = [Runtime("cpu"), Runtime(backend), Runtime(backend, memory_budget=2 * MIB)]
    datasets = [Dataset({"x": x}, 3, runtime=runtime) for runtime in runtimes]
    cached = Dataset({"x": x}, 3, runtime=runtimes[1]).load()
    assert len({rows.sum(col("x") * 1.1) for rows in [*datasets, cached, cached]}) == 1


def test_columns_are_replaced_renamed_and_selected(dataset):
    rows = dataset({"a": [1, 2], "b": [3, 4], "s": ["p", "q"]}).map(
        a="b", b=col("a") * 10, t="s", k=7
    )
    assert rows.fields == {"a": "int64", "b": "int64", "s": "carried", "t": "carried", "k": "int64"}
    result = rows.map(c=col("a") + col("b")).select("t", "c", "k").collect()
    assert [(k, v.tolist()) for k, v in result.items()] == [
        ("t", ["p", "q"]),
        ("c", [13, 24]),
        ("k", [7, 7]),
    ]


def test_odd_arrays_are_read_and_results_are_the_callers_own(dataset):
    x = np.arange(12, dtype=np.int32)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.int32, offset=1)
    for odd in x[::-2], x.astype(">i4"), unaligned, np.asfortranarray(x.reshape(4, 3)), x:
        result = dataset({"x": odd}).filter(lit(True)).collect()["x"]
        assert np.array_equal(result, odd)
        assert result.flags.writeable and not np.shares_memory(result, odd)


def test_an_untouched_input_is_a_read_only_view(dataset):
    x, other = np.arange(12), np.ones(12)
    result = dataset({"x": x, "y": other}, 5).map(x="y", y="x").map(x=col("y") + 1).collect()
    assert np.shares_memory(result["y"], x) and not result["y"].flags.writeable
    assert result["x"].tolist() == [*range(1, 13)] and result["x"].flags.writeable
    assert not np.shares_memory(dataset({"x": x}).cache().collect()["x"], x)


def test_a_cache_is_used_until_it_is_freed(backend):
    x, runtime = np.ones(100_000), Runtime(backend)
    doubled = Dataset({"x": x}, 4, runtime=runtime).map(y=2 * col("x")).load()
    x[:] = 5
    assert (doubled.sum("x"), doubled.map(z=col("y") + 1).sum("z")) == (100_000, 300_000)
    assert runtime.usage().cached == 2 * x.nbytes
    assert doubled.uncache().sum("y") == 1_000_000
    doubled.load()
    del doubled
    assert runtime.usage().cached == runtime.usage().device == 0


def test_cached_partitions_are_reduced_in_order_with_few_copies(simulate):
    script = """
values = np.random.default_rng(0).normal(size=len(x)) * 10.0 ** (x % 17)
def kept(backend):
    rows = Dataset({"x": x, "v": values}, 40, runtime=Runtime(backend))
    return rows.filter(col("x") // 5000 % 3 > 0)
cached = kept("cuda").load()
before = len(calls("cuMemcpyDtoHAsync_v2"))
assert cached.sum("v") == kept("cpu").cache().sum("v")
assert len(calls("cuMemcpyDtoHAsync_v2")) - before == 8
"""
    simulate(script, FAKE_GPUS="90,90")


def test_ten_times_the_budget_streams_through(cuda):
    x, runtime = np.arange(20 * MIB // 8), Runtime(cuda, memory_budget=2 * MIB)
    rows = Dataset({"x": x}, 1, runtime=runtime).map(y=col("x") * 3)
    assert np.array_equal(rows.filter(col("x") % 7 == 0).collect()["y"], x[::7] * 3)
    cached = Dataset({"x": x}, 40, runtime=runtime).cache()
    assert [cached.sum("x") for _ in range(2)] == [x.sum()] * 2
    usage = runtime.usage()
    assert 0 < usage.cached <= usage.device_peak <= 2 * MIB


def test_running_out_of_memory_is_a_finding_and_loses_nothing(cuda):
    x, runtime = np.arange(MIB), Runtime(cuda, memory_budget=2 * MIB)
    rows = Dataset({"x": x}, 1, runtime=runtime)
    with pytest.raises(NotReadyError, match="the memory budget is 2 MiB") as caught:
        rows.load()
    assert caught.value.finding.cause == "out-of-memory"
    assert rows.uncache().sum("x") == x.sum()


def test_more_rows_than_31_bits_count(dataset, is_double):
    if is_double:
        pytest.skip("the double would take minutes")
    x = np.zeros(2**31 + 9, np.uint8)
    x[[5, 2**31 - 1, -1]] = 1, 2, 3
    rows = dataset({"x": x}, 1)
    assert rows.reduce(n=col("x").count(), total=col("x").sum()) == {"n": len(x), "total": 6}
    assert rows.load().filter(col("x") > 0).collect()["x"].tolist() == [1, 2, 3]


def test_many_threads_share_a_runtime(dataset):
    rows = dataset({"x": np.arange(20_000)}, 5).cache()
    with ThreadPoolExecutor(8) as threads:
        totals = list(threads.map(lambda by: rows.sum(col("x") * by), range(32)))
    assert totals == [by * 199_990_000 for by in range(32)]


def test_ctrl_c_ends_a_job_before_its_last_partition(backend):
    def slow(x, *_):
        if next(started) == 0:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.01)
        return x if backend == "cpu" else (1, 1)

    started, module = itertools.count(), Module(Path(__file__).with_name("scale.ptx"))
    kernel = module.kernel("scale", "x", {"y": "i4"}, args=[1], launch=slow, cpu=slow)
    rows = Dataset({"x": np.ones(20_000, "i4")}, 20_000, runtime=Runtime(backend))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            rows.map(kernel).count()
    finally:
        signal.signal(signal.SIGINT, before)
    assert next(started) < 10_000 and rows.count() == 20_000


TABLE = pa.table(
    {
        "x": pa.array(range(1000), pa.int32()),
        "odd": [it % 2 == 1 for it in range(1000)],
        "v": [[it, -it] for it in range(1000)],
        "name": [f"row {it}" for it in range(1000)],
        "gaps": [None if it == 501 else 0.5 for it in range(1000)],
        "ragged": [[1] * (it % 3) for it in range(1000)],
    }
)


@pytest.mark.parametrize("source", ["arrow", "parquet"])
def test_arrow_and_parquet(backend, source, tmp_path):
    table, runtime = pa.Table.from_batches(TABLE.to_batches(77)).slice(3), Runtime(backend)
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=300)
    rows = Dataset.from_parquet(tmp_path / "t.parquet", runtime=runtime)
    rows = rows if source == "parquet" else Dataset(table, 4, runtime=runtime)
    assert [*rows.fields.values()] == ["int32", "bool", "int64[2]", "carried", "float64", "carried"]
    result = rows.filter("odd").map(x=col("x") + 1).to_arrow().to_pylist()
    assert result == [{**row, "x": row["x"] + 1} for row in table.to_pylist() if row["odd"]]
    assert (rows.partitions, rows.sum("x")) == (4, sum(range(3, 1000)))
    assert rows.sum("gaps") == 498


@pytest.mark.parametrize("library", ["arrow", "pandas"])
def test_integers_with_nulls_stay_exact_and_masked(library):
    values = [2**60 + 1, None]
    if library == "pandas":
        column = pytest.importorskip("pandas").Series(values, dtype="Int64")
    rows = Dataset(
        {"n": column if library == "pandas" else pa.array(values)}, runtime=Runtime("cpu")
    )
    assert rows.collect()["n"].tolist() == rows.to_arrow()["n"].to_pylist() == values
    assert rows.sum("n") == 2**60 + 1


def test_nulls_in_arrays_without_statistics_are_refused_when_they_are_read(tmp_path):
    table = pa.table({"v": [[1], [None]]})
    pq.write_table(table, tmp_path / "t.parquet", write_statistics=False, row_group_size=1)
    with pytest.raises(UsageError, match=r"t\.parquet': column 'v' has nulls"):
        Dataset.from_parquet(tmp_path / "t.parquet", runtime=Runtime("cpu")).collect()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Dataset({}), "at least one column"),
        (lambda: Dataset({"a": [1], "b": [1, 2]}), '"b" has 2 rows, and "a" has 1'),
        (lambda: Dataset({"a": 1}), "'a' is one int"),
        (lambda: Dataset({"a": [[1], [1, 2]]}), "'a' is not an array"),
        (lambda: Dataset({"a": [1]}, 0), "partitions must be a positive"),
        (lambda: Dataset({"a": [1]}, 10**12), "from 1 to 1048576 partitions"),
        (lambda: Dataset({"a": [1]}).filter("a"), "a filter needs a condition"),
        (lambda: Dataset({"a": np.ma.masked_equal([[1, 2]], 2)}).sum("a"), '"a" has nulls'),
        (lambda: Dataset({"a\x1b[2J": [1]}).select("b"), r"a\\u\{1b\}"),
        (lambda: Dataset.from_parquet("missing.parquet"), "missing.parquet': No such file"),
        (lambda: Dataset.from_parquet(__file__), "test_datasets.py': .*magic bytes"),
        (lambda: Runtime("gpu"), '"gpu" is no back end'),
    ],
)
def test_bad_input_is_refused_by_name(make, message):
    with pytest.raises(UsageError, match=message):
        make()
