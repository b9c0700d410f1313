"""pyspark's rows as plain values."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timezone
from typing import Any

from pyspark.sql.types import Row, StructType, TimestampType

from dbt.adapters.lakeflow.spark.transport import Result


def result_of(schema: StructType, rows: Iterable[Sequence[Any]]) -> Result:
    zoned = [isinstance(field.dataType, TimestampType) for field in schema]
    return Result(
        [(field.name, field.dataType.simpleString()) for field in schema],
        [tuple(_plain(value, utc) for value, utc in zip(row, zoned, strict=True)) for row in rows],
        is_in_utc=True,
    )


def _plain(value: Any, utc: bool) -> Any:
    if utc and isinstance(value, datetime):
        # pyspark gives the client's local time.
        return value.astimezone(timezone.utc).replace(tzinfo=None)
    if isinstance(value, Row):
        return value.asDict(recursive=True)
    return value
