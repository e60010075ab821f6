"""Converts between Spark's types and Arrow's, on the way to the tasks and back."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from .._kernel import Kernel
from .._steps import Step

if TYPE_CHECKING:
    from pyspark.sql.types import DataType, StructType


def _arrow_type(kind: DataType) -> pa.DataType:
    from pyspark.sql.pandas.types import to_arrow_type

    # Spark 4.0 has no such parameter, and always gives UTC.
    has_zone = "timezone" in inspect.signature(to_arrow_type).parameters
    try:
        return to_arrow_type(kind, timezone="UTC") if has_zone else to_arrow_type(kind)
    except TypeError:
        # PySpark converts every type but the intervals of months. No step can read this one either.
        return pa.month_day_nano_interval()


def arrow_schema(schema: StructType) -> pa.Schema:
    """The columns as a task gets them."""
    return pa.schema([(field.name, _arrow_type(field.dataType)) for field in schema])


def _for_spark(kind: pa.DataType) -> pa.DataType:
    """Spark has no lists of a fixed size and no unsigned type, and counts time in microseconds."""
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(pa.field("element", _for_spark(kind.value_type)))
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    if pa.types.is_duration(kind):
        return pa.duration("us")
    return pa.int16() if pa.types.is_uint8(kind) else kind


def batches_for_spark(table: pa.Table) -> Iterator[pa.RecordBatch]:
    """A result in the types and sizes that Spark takes."""
    columns = [column.cast(_for_spark(column.type)) for column in table.columns]
    # The JVM refuses a batch of 2 GiB.
    rows = max(1, (64 << 20) * len(table) // max(1, table.nbytes))
    yield from pa.table(columns, table.column_names).to_batches(rows)


def spark_schema(source: StructType, steps: Iterable[Step], result: pa.Schema) -> StructType:
    """Spark's types for the result of these steps.

    A column that is only passed on or renamed keeps its type, since Arrow's does not tell of a
    collation or a user-defined type.
    """
    from pyspark.sql.pandas.types import from_arrow_type
    from pyspark.sql.types import StructType

    passed: dict[object, DataType | None] = {field.name: field.dataType for field in source}
    for step in steps:
        if isinstance(step, Kernel):
            passed |= {name: None for name, *_ in step._outputs}
        elif isinstance(step, dict):
            recipes = {name: expression._recipe for name, expression in step.items()}
            passed |= {
                name: passed[detail] if operation == "col" else None
                for name, (operation, detail, *_) in recipes.items()
            }
    schema = StructType()
    for field in result:
        kind = passed[field.name]
        if kind is None:
            kind = from_arrow_type(_for_spark(field.type), prefer_timestamp_ntz=True)
        schema.add(field.name, kind)
    return schema
