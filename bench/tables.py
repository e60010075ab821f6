"""Times TPC-H's query 6 on a cached `lineitem`: on the GPU, on the CPU back end and in Polars.

Run it with the Python that has cuready and pyarrow. The table is made up, with TPC-H's schema and
distributions, unless `--parquet` names a real one. Polars is left out if it is not installed, and
the GPU if there is none. Every result is checked against pyarrow's.
"""

import argparse
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from cuready import Dataset, FindingWarning, Runtime, col
from runtime import Work, peer, race

CHUNK_ROWS = 1 << 20
MODES = ["REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB"]
INSTRUCTIONS = ["DELIVER IN PERSON", "COLLECT COD", "NONE", "TAKE BACK RETURN"]


def made_up_chunk(first: int, rows: int) -> pa.Table:
    random = np.random.default_rng(first)

    def between(least: int, most: int, dtype: str = "int64") -> Any:
        return random.integers(least, most + 1, rows).astype(dtype)

    def money(cents: Any) -> pa.Array:
        words = pa.py_buffer(np.stack([cents, np.zeros_like(cents)], axis=1))
        return pa.Array.from_buffers(pa.decimal128(15, 2), rows, [None, words])

    def one_of(words: list[str]) -> pa.Array:
        return pa.array(words).take(between(0, len(words) - 1))

    quantity = between(1, 50)
    ordered = np.datetime64("1992-01-01") + between(0, 2405)
    shipped = ordered + between(1, 121)
    columns = {
        "l_orderkey": np.arange(first, first + rows) // 4,
        "l_partkey": between(1, 2_000_000),
        "l_suppkey": between(1, 100_000),
        "l_linenumber": between(1, 7, "int32"),
        "l_quantity": money(quantity * 100),
        "l_extendedprice": money(quantity * between(90_000, 210_000)),
        "l_discount": money(between(0, 10)),
        "l_tax": money(between(0, 8)),
        "l_returnflag": one_of(["R", "A", "N"]),
        "l_linestatus": one_of(["O", "F"]),
        "l_shipdate": shipped,
        "l_commitdate": ordered + between(30, 90),
        "l_receiptdate": shipped + between(1, 30),
        "l_shipinstruct": one_of(INSTRUCTIONS),
        "l_shipmode": one_of(MODES),
        "l_comment": one_of([f"a comment with the number {number}" for number in range(1000)]),
    }
    return pa.table(columns)


def made_up(rows: int) -> pa.Table:
    def chunk(first: int) -> pa.Table:
        return made_up_chunk(first, min(CHUNK_ROWS, rows - first))

    with ThreadPoolExecutor() as threads:
        return pa.concat_tables(threads.map(chunk, range(0, rows, CHUNK_ROWS)))


def condition(column: Any) -> Any:
    """The query's condition, which cuready, Polars and pyarrow all spell in this way."""
    shipped, discount = column("l_shipdate"), column("l_discount")
    return (
        (shipped >= date(1994, 1, 1))
        & (shipped < date(1995, 1, 1))
        & (discount >= Decimal("0.05"))
        & (discount <= Decimal("0.07"))
        & (column("l_quantity") < Decimal(24))
    )


def revenue(rows: Dataset) -> Any:
    return rows.filter(condition(col)).sum(col("l_extendedprice") * col("l_discount"))


def in_polars(table: pa.Table) -> Work:
    if (pl := peer("polars")) is None:
        return {}
    # Polars rounds a product to the larger scale of its factors, so one is given the exact scale.
    product = pl.col("l_extendedprice") * pl.col("l_discount").cast(pl.Decimal(38, 4))
    query = pl.from_arrow(table).lazy().filter(condition(pl.col)).select(product.sum())
    return {"Polars": lambda: query.collect().item()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=60_000_000)
    parser.add_argument("--parquet", help="a file or a folder that holds lineitem")
    parser.add_argument("--runs", type=int, default=15)
    options = parser.parse_args()
    table = pq.read_table(options.parquet) if options.parquet else made_up(options.rows)
    print(f"{len(table):,} rows on {len(os.sched_getaffinity(0))} cores")
    factors = table.select(["l_extendedprice", "l_discount", "l_shipdate", "l_quantity"])
    expected = pc.sum(pc.multiply(*factors.filter(condition(pc.field)).columns[:2])).as_py()

    warnings.simplefilter("ignore", FindingWarning)
    sources = {"cuready, CPU": Dataset(table, runtime=Runtime("cpu"))}
    if Runtime().backend() == "cuda":
        sources["cuready, GPU"] = Dataset(table, runtime=Runtime("cuda"))
    work: Work = {name: partial(revenue, rows) for name, rows in sources.items()}
    race("from Arrow's memory", work, options.runs, lambda result: result == expected)

    for rows in sources.values():
        rows.load()
    times = race("cached", work | in_polars(table), options.runs, lambda result: result == expected)
    print(f"  the revenue is {expected}")
    if gpu := times.pop("cuready, GPU", None):
        for name, time in times.items():
            print(f"  the GPU's {gpu:.2f} ms are {time / gpu:.1f} times as fast as {name}")


if __name__ == "__main__":
    main()
