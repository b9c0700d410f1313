"""Write the constants of a pyspark Column as SQL that has the same value and type."""

import math
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from dbt.adapters.lakeflow.sql.quoting import literal

_EPOCH = datetime(1970, 1, 1)
# What Spark Connect makes of numpy's numbers. Python's own need no cast.
_SIZED_NUMBERS = ("tinyint", "smallint", "bigint", "float")


def of_jvm(value: Any) -> str | None:
    """Return the SQL for a value that stays an object in the JVM, such as a date, or None if it has none."""
    from pyspark import SparkContext

    catalyst = SparkContext._jvm.org.apache.spark.sql.catalyst  # type: ignore[union-attr]
    converted = getattr(getattr(catalyst.expressions, "Literal$"), "MODULE$").apply(value)
    return _temporal(converted.value(), converted.dataType().catalogString())


def of_connect(value: Any, type_: str) -> str | None:
    """Return the SQL for the value of Spark Connect's literal, or None if it has none."""
    if value is None or type_ in ("string", "boolean", "int", "double", "binary") or type_.startswith("decimal"):
        return of_python(value)
    if type_ == "bigint" and not -(2**31) <= value < 2**31:
        return of_python(value)
    return f"CAST({of_python(value)} AS {type_})" if type_ in _SIZED_NUMBERS else _temporal(value, type_)


def of_python(value: object) -> str | None:
    """Return the SQL for a value whose Python type says what it is, or None if it has none."""
    match value:
        case None:
            return "NULL"
        case str():
            return literal(value)
        case int():
            return str(value).lower()
        case float():
            return f"{value!r}D" if math.isfinite(value) else f"double('{value!r}')"
        case Decimal() if value.is_finite():
            return f"{value:f}BD"
        case bytes() | bytearray():
            return f"X'{value.hex()}'"
    return None


def _temporal(count: Any, type_: str) -> str | None:
    """Spark holds a date as a count of days, and the others as counts of microseconds."""
    match type_:
        case "date":
            return f"DATE '{date.fromordinal(_EPOCH.toordinal() + count)}'"
        case "timestamp":
            return f"timestamp_micros({count})"
        case "timestamp_ntz":
            return f"TIMESTAMP_NTZ '{_EPOCH + timedelta(microseconds=count)}'"
        case "interval day to second":
            # With its days, it has the type that a timedelta has.
            return f"INTERVAL '0 days {count} microseconds'"
    return None
