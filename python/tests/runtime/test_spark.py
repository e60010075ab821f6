"""On a real cluster of two executors. Each is given one of the double's two GPUs, or none."""

import os
import shutil
import signal
import sys
from contextlib import contextmanager
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from operator import add
from pathlib import Path

import cuready
import numpy as np
import pyarrow as pa
import pytest
from cuready import FindingWarning, Module, NotReadyError, UsageError, col, cuda
from test_keeper import is_running, wait_until

sql = pytest.importorskip("pyspark.sql")
pytestmark = pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java")

SCALE = Path(__file__).with_name("scale.ptx")


def scale(code=SCALE, **options):
    return Module(code).kernel("scale", "x", {"y": "i4"}, args=[3], **options)


OFFSET = np.array([10])


@cuda.jit
def add_offset(x, extra):
    i = cuda.grid(1)
    if i < len(x):
        x[i] += OFFSET[0] + extra


@contextmanager
def cluster(folder, variables, settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        builder = sql.SparkSession.builder.master("local-cluster[2,1,1024]")
        for name, value in {
            "driver.host": "127.0.0.1",
            "ui.enabled": "false",
            "ui.showConsoleProgress": "false",
            "sql.warehouse.dir": folder / "warehouse",
            "scheduler.minRegisteredResourcesRatio": 1,
            "cores.max": 2,
            "task.maxFailures": 2,
            # On a slow machine too, a task waits for the executor that has its partition.
            "locality.wait": "60s",
            **{f"executorEnv.{name}": value for name, value in variables.items()},
            **settings,
        }.items():
            builder = builder.config(f"spark.{name}", str(value))
        spark = builder.getOrCreate()
        try:
            yield spark
        finally:
            spark.stop()


def numbers(spark, rows=100_000, partitions=8):
    frame = spark.range(rows, numPartitions=partitions).selectExpr("cast(id as int) as x")
    return cuready.spark.SparkDataset(frame)


def logged(frame, log):
    """The same rows. Each batch that Spark computes adds its length to the log."""

    def note(batches):
        for batch in batches:
            with open(log, "a") as file:
                print(len(batch), file=file)
            yield batch

    return frame.mapInArrow(note, frame.schema)


def rows_in(log):
    return sum(map(int, log.read_text().split()))


def keepers_of(rows):
    """The ids of the processes that hold a dataset's partitions on the CPU."""
    own_id = scale(cpu=lambda x, by: os.getpid())
    return set(np.atleast_1d(rows.reduce(own_id, np.append)).tolist())


def kill_executor_of(keeper):
    executor = Path(f"/proc/{keeper}/cmdline").read_text().split("\0")[-2]
    os.kill(int(executor), signal.SIGKILL)
    wait_until(lambda: not is_running(keeper))


@pytest.mark.filterwarnings("ignore::cuready.FindingWarning")
class TestWithoutGpus:
    @pytest.fixture(scope="class")
    @classmethod
    def spark(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("spark")
        (folder / "libcuda.so.1").touch()
        with cluster(folder, {"LD_LIBRARY_PATH": folder}, {}) as spark:
            yield spark

    def test_the_fall_back_reaches_the_driver(self, spark):
        with pytest.warns(FindingWarning, match="computing on the CPU, because"):
            assert numbers(spark).map(y=2 * col("x")).filter(col("y") > 1).sum("y") == 9_999_900_000

    def test_preflight_names_the_sick(self, spark):
        report = cuready.spark.preflight(spark)
        assert not report and len(report.executors) == 2 and report.differences == []
        assert all(it.name in report.findings[0].evidence[0] for it in report.executors)
        assert str(report).endswith("0 of 2 executors are ready")

    def test_reductions_with_empty_partitions(self, spark):
        rows, x = numbers(spark, 5, 10).filter(col("x") > 1), col("x")
        found = rows.reduce(a=x.min(), b=x.max(), c=x.product(), d=x.count(), e=(x / 2).sum())
        assert found == {"a": 2, "b": 4, "c": 24, "d": 3, "e": 4.5}
        assert rows.filter(x > 9).sum("x") == 0
        with pytest.raises(UsageError, match="there are no rows"):
            rows.filter(x > 9).min("x")

    def test_a_kernel_reduces_each_partition(self, spark):
        total = scale(cpu=lambda x, by: x.sum() * by)
        assert numbers(spark, 101, 16).map(x=2 * col("x")).reduce(total, add) == 30_300

    def test_a_python_kernel_is_a_step(self, spark):
        assert numbers(spark, 101, 4).map(add_offset.step("x", args=[2])).sum("x") == 5050 + 1212

    def test_columns_pass_with_their_types(self, spark):
        frame = spark.range(6, numPartitions=2).selectExpr(
            "id",
            "string(id) as s",
            "array(id, -id) as v",
            "if(id = 4, null, 0.5d) as gaps",
            "timestamp_seconds(id) as t",
            "decimal(id) as d",
            "named_struct('a', id) as n",
            "collate(string(id), 'UTF8_LCASE') as caseless",
            "cast(id as interval day) as days",
        )
        rows = cuready.spark.SparkDataset(frame).filter(col("id") > 1).map(odd=col("id") % 2 == 1)
        expected = frame.where("id > 1").selectExpr("*", "id % 2 = 1 as odd")
        assert rows.to_spark().dtypes == expected.dtypes
        assert rows.to_spark().collect() == expected.collect()
        assert rows.collect()["v"].tolist() == [[it, -it] for it in range(2, 6)]
        assert rows.map(s=col("days")).select("s").to_spark().dtypes == [("s", "interval day")]
        with pytest.raises(UsageError, match='column "n" holds struct'):
            rows.sum("n")

    def test_tables_give_what_spark_gives(self, spark):
        # Only the last partition has nulls among its numbers, and there it has nothing else.
        frame = spark.range(6, numPartitions=3).selectExpr(
            "if(id < 4, int(id), null) as x",
            "if(id = 1, null, if(id % 2 = 0, 'even', 'odd')) as s",
            "cast(id / 8 as decimal(9, 3)) as d",
            "date_add(date'2020-02-27', int(id)) as day",
            "timestamp_seconds(id) as t",
            "interval 1 month as unread",
        )
        x, rows = col("x"), cuready.spark.SparkDataset(frame)
        found = rows.reduce(
            n=x.count(),
            mean=x.mean(),
            least=x.min(),
            filled=x.fill_null(10).sum(),
            nulls=col("s").is_null().sum(),
            odd=(col("s") == "odd").sum(),
            squares=(col("d") * col("d")).sum(),
            day=col("day").max(),
            t=col("t").max(),
        )
        last = datetime.fromtimestamp(5, timezone.utc)
        expected = [4, 1.5, 0, 26, 1, 2, Decimal("0.859375"), date(2020, 3, 3), last]
        assert list(found.values()) == expected
        nulls = rows.filter(x.is_null())
        assert nulls.reduce(a=x.max(), b=x.mean()) == {"a": None, "b": None}

        made = rows.filter(col("day") > date(2020, 2, 27)).map(
            y=x + 1,
            s=col("s").fill_null("none"),
            d=col("d") + 1,
            gap=col("day") - date(2020, 1, 1),
            t=col("t") + timedelta(hours=1),
        )
        made = made.select("y", "s", "d", "gap", "t")
        same = frame.where("day > '2020-02-27'").selectExpr(
            "x + 1", "nvl(s, 'none')", "d + 1", "day - date'2020-01-01'", "t + interval 1 hour"
        )
        assert made.to_spark().collect() == same.collect()
        assert made.collect()["y"].tolist() == [2, 3, 4, None, None]
        assert made.cache().filter(col("s") != "odd").sum("d") == Decimal("3.875")
        made.uncache()

    def test_tpch_query_6(self, spark):
        frame = spark.range(20_000, numPartitions=2).selectExpr(
            "cast(1 + id % 50 as decimal(15, 2)) as l_quantity",
            "cast(900 + id * 5.17 as decimal(15, 2)) as l_extendedprice",
            "cast(id % 11 / 100 as decimal(15, 2)) as l_discount",
            "date_add(date'1992-01-02', int(id % 2526)) as l_shipdate",
            "string(id) as l_comment",
        )
        expected = frame.where(
            "year(l_shipdate) = 1994 and l_discount between 0.05 and 0.07 and l_quantity < 24"
        ).selectExpr("sum(l_extendedprice * l_discount)")
        day, discount = col("l_shipdate"), col("l_discount")
        rows = cuready.spark.SparkDataset(frame).filter(
            (day >= date(1994, 1, 1))
            & (day < date(1995, 1, 1))
            & (discount >= Decimal("0.05"))
            & (discount <= Decimal("0.07"))
            & (col("l_quantity") < 24)
        )
        assert rows.sum(col("l_extendedprice") * discount) == expected.collect()[0][0] > 0

    def test_integers_overflow_as_sparks_setting_says(self, spark):
        frame = spark.range(2, numPartitions=2).selectExpr("2147483647 as x", f"{2**62} as big")
        checked = cuready.spark.SparkDataset(frame)
        spark.conf.set("spark.sql.ansi.enabled", False)
        wrapping = cuready.spark.SparkDataset(frame)
        spark.conf.unset("spark.sql.ansi.enabled")
        # Each partition's sum fits, and only the driver's total does not.
        wanted = {"y": (col("x") + 1).max(), "total": col("big").sum()}
        assert wrapping.reduce(**wanted) == {"y": -(2**31), "total": -(2**63)}
        with pytest.raises(UsageError, match="overflow"):
            checked.sum("big")
        with pytest.raises(UsageError, match="overflow"):
            checked.map(y=col("x") + 1).collect()

    def test_only_the_columns_that_are_read_are_computed(self, spark):
        # A job fails if Spark computes the last column.
        frame = spark.range(10, numPartitions=2).selectExpr(
            "int(id) as x", "id as `a.b`", "id + 1 as X", "int(raise_error('sent')) as bad"
        )
        rows = cuready.spark.SparkDataset(frame).map(z=col("a.b") + col("X"), unused=col("bad") + 1)
        assert rows.select("x", "z", "bad").filter(col("x") > 7).sum("z") == 36
        assert rows.count() == 10
        assert rows.reduce(scale(cpu=lambda x, by: x.sum()), add) == 45
        replaced = rows.map(scale(cpu=np.multiply)).map(bad=col("y")).select("bad", "a.b")
        assert replaced.to_spark().collect() == [(3 * it, it) for it in range(10)]

    def test_a_cache_serves_every_kind_of_result(self, spark, tmp_path):
        frame = spark.range(3, numPartitions=4).selectExpr(
            "int(id) as x", "string(id) as s", "map(id, id) as m"
        )
        first = cuready.spark.SparkDataset(logged(frame, tmp_path / "log"))
        second = first.map(z=col("x") + 10)
        later = second.filter(col("x") > 0)
        assert first.cache() is first and second.cache() is second
        assert not (tmp_path / "log").exists()
        assert later.reduce(a=col("z").min(), b=col("z").sum()) == {"a": 11, "b": 23}
        assert later.to_spark().collect() == [(1, "1", {1: 1}, 11), (2, "2", {2: 2}, 12)]
        assert first.select("x").collect()["x"].tolist() == [0, 1, 2]
        assert first.uncache().uncache() is first and later.count() == 2
        assert rows_in(tmp_path / "log") == 3
        second.uncache()
        assert later.count() == 2 and rows_in(tmp_path / "log") == 6

    def test_the_users_functions_work_on_a_cache(self, spark, tmp_path, monkeypatch):
        rows = numbers(spark, 10, 2).load()
        # The keepers are running before these files are added.
        (tmp_path / "added_module.py").write_text("def times(x, by): return x * by")
        (tmp_path / "offset").write_text("100")
        monkeypatch.setattr(sys, "path", [*sys.path])
        spark.sparkContext.addPyFile(shutil.make_archive(tmp_path / "added", "zip", tmp_path))
        spark.sparkContext.addFile(str(tmp_path / "offset"))
        from added_module import times
        from pyspark import SparkFiles

        factor, counter = spark.sparkContext.broadcast(7), spark.sparkContext.accumulator(0)

        def twin(x, by):
            return times(x, factor.value) + int(Path(SparkFiles.get("offset")).read_text())

        assert rows.map(scale(cpu=twin)).sum("y") == 7 * 45 + 1000
        with pytest.raises(UsageError, match="cannot use an accumulator"):
            rows.map(scale(cpu=lambda x, by: counter.add(1))).sum("y")
        rows.uncache()

    def test_a_task_that_finds_no_partition_is_run_again(self, spark, tmp_path):
        frame = spark.range(100, numPartitions=4).selectExpr("int(id) as x")
        offset = np.zeros(1, np.int32)
        shift = Module.from_source("").kernel("shift", "x", args=[offset], cpu=np.add)
        rows = cuready.spark.SparkDataset(logged(frame, tmp_path / "log")).map(shift).cache()
        keeper = keepers_of(rows).pop()
        # The partitions that are computed again must not see this.
        offset += 1
        os.kill(keeper, signal.SIGKILL)
        wait_until(lambda: not is_running(keeper))
        # Each partition gives its first row, which shows their order.
        firsts = rows.reduce(scale(cpu=lambda x, by: x[0]), np.append)
        assert firsts.tolist() == [0, 25, 50, 75] and rows_in(tmp_path / "log") == 100
        rows.uncache()

    def test_a_partition_that_comes_back_changed_is_not_mixed_in(self, spark, tmp_path):
        def from_file(batches):
            for batch in batches:
                value = np.int32((tmp_path / "value").read_text())
                yield batch.set_column(0, "x", pa.array(np.full(len(batch), value)))

        (tmp_path / "value").write_text("1")
        frame = spark.range(100, numPartitions=4).mapInArrow(from_file, "x int")
        rows = cuready.spark.SparkDataset(frame).load()
        earlier = rows.to_spark()
        (tmp_path / "value").write_text("2")
        assert rows.sum("x") == 100
        kill_executor_of(keepers_of(rows).pop())
        with pytest.raises(Exception, match="of a cached dataset was computed again"):
            earlier.collect()
        with pytest.warns(RuntimeWarning, match="The whole cache is built again"):
            assert rows.sum("x") == 200
        rows.uncache()

    @pytest.mark.parametrize("victim", ["worker", "executor"])
    def test_spark_retries_after_a_kill(self, spark, tmp_path, victim):
        def twin(x, by):
            from cuready.spark._executor import executor_process

            if x[0] == 50_000 and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                if victim == "executor":
                    os.kill(executor_process(), signal.SIGKILL)
                os.kill(os.getpid(), signal.SIGKILL)
            return x * by

        assert numbers(spark).map(scale(cpu=twin)).sum("y") == 3 * sum(range(100_000))
        assert (tmp_path / "killed").exists()


class TestWithAssignedGpus:
    @pytest.fixture(scope="class")
    @classmethod
    def folder(cls, tmp_path_factory):
        return tmp_path_factory.mktemp("spark")

    @pytest.fixture(scope="class")
    @classmethod
    def spark(cls, folder, double):
        discovery = folder / "discover"
        discovery.write_text("""#!/bin/sh\necho '{"name": "gpu", "addresses": ["1"]}'\n""")
        discovery.chmod(0o755)
        # The second executor to start a Python has an older GPU.
        python = folder / "python"
        python.write_text(
            f"#!/bin/sh\nmkdir {folder}/first 2>/dev/null && mkdir {folder}/$PPID\n"
            f"[ -d {folder}/$PPID ] && export FAKE_GPUS=90,90 || export FAKE_GPUS=90,75\n"
            f'exec {sys.executable} "$@"\n'
        )
        python.chmod(0o755)
        variables = {"LD_LIBRARY_PATH": double, "FAKE_TRACE": folder / "trace"}
        settings = {f"{it}.resource.gpu.amount": 1 for it in ("worker", "executor", "task")}
        settings["worker.resource.gpu.discoveryScript"] = discovery
        with cluster(folder, variables, settings) as spark:
            spark.sparkContext.pythonExec = str(python)
            yield spark

    def test_tasks_use_their_gpu_and_load_a_module_once(self, spark, folder):
        result = numbers(spark).map(scale()).collect()
        assert np.array_equal(result["y"], 3 * np.arange(100_000))
        trace = [line.split() for line in (folder / "trace").read_text().splitlines()]
        launches = [it for it in trace if it[3] == "cuLaunchKernel"]
        assert [it[2] for it in launches] == ["1"] * 8
        loaders = [it[0] for it in trace if it[3] == "cuModuleLoadData"]
        assert sorted(loaders) == sorted({it[0] for it in launches}) and len(loaders) <= 2

    def test_a_python_kernel_is_a_step_on_a_cache(self, spark):
        rows = numbers(spark, 101, 2).cache()
        for extra in (1, 2):
            assert rows.map(add_offset.step("x", args=[extra])).sum("x") == 6060 + 101 * extra
        rows.uncache()

    def test_an_executors_failure_is_its_finding(self, spark):
        broken = numbers(spark).map(scale(SCALE.read_bytes().replace(b"mul.lo", b"mull.lo")))
        with pytest.raises(NotReadyError, match="in a Spark task on") as caught:
            broken.sum("y")
        assert caught.value.finding.cause == "invalid-ptx"
        with pytest.raises(Exception, match=r"error\[invalid-ptx\]") as caught:
            broken.to_spark().count()
        assert cuready.spark.finding_of(caught.value).cause == "invalid-ptx"

    def test_preflight_reports_unlike_executors(self, spark, folder):
        (folder / "k.ptx").write_text(SCALE.read_text().replace("5.0", "7.8").replace("_35", "_90"))
        assert cuready.spark.preflight(spark, [SCALE]).ok
        report = cuready.spark.preflight(spark, Module(folder / "k.ptx"))
        assert [it.split(":")[0] for it in report.differences] == ["GPUs", "verdicts"]
        assert (report.findings[0].cause, report.ok) == ("no-kernel-image", False)
        assert str(report).endswith("1 of 2 executors are ready")

    def test_an_iterative_job_copies_once_and_survives_an_executor(self, spark, folder, tmp_path):
        def calls(name):
            lines = map(str.split, (folder / "trace").read_text().splitlines())
            return [(int(it[0]), int(it[4])) for it in lines if it[3] == name]

        def uploaded():
            return sum(size for _, size in calls("cuMemcpyHtoDAsync_v2"))

        def iterate():
            for k in range(3):
                total = rows.map(scale()).sum(col("y") * k + col("z"))
                assert total == (3 * k + 2) * sum(range(8_000))

        (folder / "trace").write_text("")
        log = tmp_path / "log"
        frame = spark.range(8_000, numPartitions=4).selectExpr("int(id) as x", "id as unread")
        rows = (
            cuready.spark.SparkDataset(logged(frame, log)).select("x").map(z=2 * col("x")).cache()
        )
        iterate()
        assert rows.collect()["z"].tolist() == list(range(0, 16_000, 2))
        assert (rows_in(log), uploaded()) == (8_000, 4 * 8_000)

        victim = calls("cuMemcpyHtoDAsync_v2")[0][0]
        lost = sum(size for keeper, size in calls("cuMemcpyHtoDAsync_v2") if keeper == victim) // 4
        kill_executor_of(victim)
        iterate()
        assert (rows_in(log), uploaded()) == (8_000 + lost, 4 * (8_000 + lost))

        keepers = {keeper for keeper, _ in calls("cuMemcpyHtoDAsync_v2")}
        rows.uncache()
        wait_until(lambda: not any(map(is_running, keepers)))

    def test_no_keeper_outlives_the_application(self, spark, folder):
        """It stops the cluster, so it comes last."""
        (folder / "trace").write_text("")
        rows = numbers(spark, 100, 1).load()
        keepers = {int(line.split()[0]) for line in (folder / "trace").read_text().splitlines()}
        assert keepers and all(map(is_running, keepers))
        spark.stop()
        wait_until(lambda: not any(map(is_running, keepers)))
        assert rows.uncache() is rows
