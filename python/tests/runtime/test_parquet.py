"""Tables in several Parquet files."""

import os
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cuready import Dataset, Runtime, UsageError, col


def read(path):
    return Dataset.from_parquet(path, runtime=Runtime("cpu"))


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


@pytest.mark.parametrize("has_statistics", [True, False])
def test_a_query_on_a_folder_with_keys(backend, tmp_path, has_statistics):
    table = pa.table(
        {
            "price": pa.array(
                [Decimal(it) / 4 if it % 7 else None for it in range(60)], pa.decimal128(15, 2)
            ),
            "note": [f"row {it}" for it in range(60)],
            "day": [date(1993 + it % 3, 2, 1) for it in range(60)],
            "mode": [["AIR", "a/b=é", None, "7"][it % 4] for it in range(60)],
            "batch": [it // 30 or None for it in range(60)],
        }
    )
    pq.write_to_dataset(
        table, tmp_path, ["day", "mode", "batch"], write_statistics=has_statistics, row_group_size=2
    )
    (tmp_path / "_temporary").mkdir()
    for name in "_SUCCESS", "_temporary/part-0.parquet", "day=1993-02-01/.part-0.parquet.crc":
        (tmp_path / name).touch()
    rows = Dataset.from_parquet(tmp_path, runtime=Runtime(backend))
    assert rows.to_arrow().sort_by("note") == table.sort_by("note")
    kept = rows.filter((col("day") >= date(1994, 1, 1)) & (col("mode") == "a/b=é"))
    expected = [Decimal(it) / 4 for it in range(60) if it % 7 and it % 3 and it % 4 == 1]
    assert kept.sum("price") == sum(expected)
    assert rows.filter(col("note") != "row 59").reduce(n=col("batch").count()) == {"n": 29}


def test_a_list_keeps_its_order_and_files_may_differ_in_layout(tmp_path):
    last = write(tmp_path / "k=1" / "a.parquet", x=[1], s=pa.array(["p"]).dictionary_encode())
    write(tmp_path / "more" / "000000_0", s=pa.array(["q", "p"], pa.large_string()), x=[None, 3])
    write(tmp_path / "more" / "000001_0", x=pa.array([], pa.int64()), s=pa.array([], pa.string()))
    rows = read(iter([str(tmp_path / "more"), last]))
    assert rows.to_arrow().to_pydict() == {"s": ["q", "p", "p"], "x": [None, 3, 1]}
    assert rows.filter(col("s") == "p").mean("x") == 2


def test_a_column_in_the_files_outranks_their_folders_name(tmp_path):
    write(tmp_path / "k=007" / "0.parquet", k=["007"])
    assert read(tmp_path).to_arrow().to_pydict() == {"k": ["007"]}


def test_sparks_legacy_timestamps_do_not_wrap(tmp_path):
    table = pa.table({"t": [datetime(9999, 12, 31)]}, metadata={"org.apache.spark.version": "4"})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert read(tmp_path).max("t") == datetime(9999, 12, 31)


def write_with_a_wrong_type(path):
    """In the footer, the column's chunk says that it holds doubles."""
    start, _, end = write(path, x=[1]).read_bytes().rpartition(b"\x1c\x15\x04")
    path.write_bytes(start + b"\x1c\x15\x0a" + end)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda it: write(it / "b", x=[1.5]),
            "/b': column 'x' holds double, but in .*/a' it holds int64",
        ),
        (lambda it: write(it / "b", x=[1], y=[1]), "/b': it has a column 'y', which .*/a' lacks"),
        (lambda it: write(it / "b", y=[1]), "/b': it has no column 'x', which .*/a' has"),
        (lambda it: write(it / "k=1" / "b", x=[1]), r'/b: its folders give the columns \["k"\]'),
        (lambda it: (it / "notes.txt").write_text("not a table"), "/notes.txt': .*magic bytes"),
        (lambda it: (it / "b").touch(), "/b': .*0 bytes"),
        (lambda it: write_with_a_wrong_type(it / "b"), "/b': it is damaged"),
        (lambda it: pq.write_table(pa.table([[1], [2]], ["x", "x"]), it / "b"), "/b': two of its"),
        (lambda it: os.mkfifo(it / "b"), "/b': it is not a regular file"),
        (lambda it: (it / "b").symlink_to(it), "/b: it is a link to a folder that has been read"),
        (lambda it: (it / "b").symlink_to("gone"), "/b: No such file"),
        (lambda it: (it / "_delta_log").mkdir(), "it is a Delta or Hudi table"),
        (lambda it: (it / "a").rename(it / "_SUCCESS"), "the folder holds no data files"),
    ],
)
def test_a_bad_folder_is_refused_with_the_file_and_the_cause(tmp_path, spoil, message):
    write(tmp_path / "a", x=[1])
    spoil(tmp_path)
    with pytest.raises(UsageError, match=message):
        read(tmp_path)


def test_an_empty_list_is_refused():
    with pytest.raises(UsageError, match="the list of files is empty"):
        read([])
