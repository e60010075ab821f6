"""Times `SparkDataset` beside Spark itself: a sum of one column of 16, and an iterative job.

Run it with the Python that has `cuready[spark]`. The rows are read from Parquet files, and each
result is checked against Spark's. The executors use a GPU if they have one.
"""

import argparse
import itertools
import math
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import pyarrow as pa
from cuready import FindingWarning, col
from cuready.spark import SparkDataset
from pyspark.sql import DataFrame, SparkSession, functions
from runtime import race

COLUMNS = [f"x{index}" for index in range(16)]
FEATURES = COLUMNS[:8]


def sum_of_one_column(frame: DataFrame, runs: int) -> None:
    def in_spark() -> float:
        return float(frame.agg(functions.sum("x0")).collect()[0][0])

    def in_python() -> float:
        """The least that it costs to bring the column to Python."""

        def add_up(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            total = sum(batch.column(0).sum().as_py() for batch in batches)
            yield pa.record_batch([[float(total)]], ["total"])

        totals = frame.select("x0").mapInArrow(add_up, "total double").collect()
        return float(sum(row[0] for row in totals))

    expected = in_spark()
    race(
        f"the sum of one column of {len(COLUMNS)}",
        {
            "Spark": in_spark,
            "mapInArrow and pyarrow": in_python,
            "cuready": lambda: SparkDataset(frame).sum("x0"),
        },
        runs,
        lambda total: math.isclose(total, expected),
    )


def gradient_in_spark(frame: DataFrame, weight: float) -> list[float]:
    """The gradient of a logistic loss, where all the weights are equal."""
    score = sum((frame[name] * weight for name in FEATURES), functions.lit(0.0))
    error = 1 / (1 + functions.exp(-score)) - frame["label"]
    errors = frame.withColumn("error", error)
    sums = [functions.sum(errors["error"] * errors[name]) for name in FEATURES]
    return list(errors.agg(*sums).collect()[0])


def gradient(rows: SparkDataset, weight: float) -> list[float]:
    score = sum((col(name) * weight for name in FEATURES[1:]), col(FEATURES[0]) * weight)
    error = 1 / (1 + (-score).exp()) - col("label")
    return list(rows.reduce(**{name: (error * col(name)).sum() for name in FEATURES}).values())


def with_new_weights(step: Callable[[float], list[float]]) -> Callable[[], list[float]]:
    weights = itertools.count(0.1, 0.01)
    return lambda: step(next(weights))


def iterations(frame: DataFrame, runs: int) -> None:
    frame = frame.select(*FEATURES, (frame[COLUMNS[-1]] > 0.5).cast("double").alias("label"))
    title = f"an iteration of logistic regression over {len(FEATURES)} features"
    expected = gradient_in_spark(frame, 0.1)

    def is_right(found: list[float]) -> bool:
        return all(map(math.isclose, found, expected))

    def time_all(title: str, steps: dict[str, Callable[[float], list[float]]]) -> None:
        race(title, {name: with_new_weights(step) for name, step in steps.items()}, runs, is_right)

    in_spark, uncached = partial(gradient_in_spark, frame), partial(gradient, SparkDataset(frame))
    time_all(f"{title}, from the files", {"Spark": in_spark, "cuready": uncached})

    start = time.perf_counter()
    rows = SparkDataset(frame).load()
    middle = time.perf_counter()
    frame.cache().count()
    print(f"\nloading a cache: cuready {middle - start:.1f} s", end=", ")
    print(f"Spark {time.perf_counter() - middle:.1f} s")
    time_all(
        f"{title}, cached",
        {
            "Spark, DataFrame cached": in_spark,
            "cuready, DataFrame cached": uncached,
            "cuready, cache()": partial(gradient, rows),
        },
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--master", default="local-cluster[2,1,2048]", help="one on this machine")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--partitions", type=int, default=4)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("once", FindingWarning)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    builder = SparkSession.builder.master(options.master).config(
        map={"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False}
    )
    with tempfile.TemporaryDirectory() as folder, builder.getOrCreate() as spark:
        columns = [functions.rand(seed).alias(name) for seed, name in enumerate(COLUMNS)]
        made = spark.range(options.rows, numPartitions=options.partitions).select(columns)
        made.write.parquet(f"{folder}/rows")
        frame = spark.read.parquet(f"{folder}/rows")
        print(f"{options.rows:,} rows in {frame.rdd.getNumPartitions()} partitions")
        sum_of_one_column(frame, options.runs)
        iterations(frame, options.runs)


if __name__ == "__main__":
    main()
