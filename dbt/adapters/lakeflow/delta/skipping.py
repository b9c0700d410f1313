"""Conditions by which a MERGE skips the files that cannot have its rows."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column

_MOST_COLUMNS = 4
# How a value becomes a whole number, and how that becomes a constant.
_NUMBERED = {"date": ("unix_date", "date_from_unix_date"), "timestamp": ("unix_micros", "timestamp_micros")}


def numbering(column: Column) -> tuple[str, str]:
    return _NUMBERED.get(column.type, ("bigint", ""))


def ranges_of(spark: Spark, rows: str, columns: Sequence[Column]) -> list[str]:
    """Return conditions on `target` that these rows all meet. Delta logs them, so their ends are rounded."""
    ordered = [column for column in columns if column.is_numbered][:_MOST_COLUMNS]
    if not ordered:
        return []
    functions = [numbering(column) for column in ordered]
    ends = (
        f"if(bool_or({column.sql} IS NULL), NULL, {to_number}({end}({column.sql})))"
        for column, (to_number, _) in zip(ordered, functions, strict=True)
        for end in ("min", "max")
    )
    found = spark.row(f"SELECT {', '.join(ends)} FROM ({rows})")
    conditions = []
    for column, (_, constant), low, high in zip(ordered, functions, found[::2], found[1::2], strict=True):
        if low is not None:
            first, last = column.rounded_range(low, high)
            conditions.append(f"target.{column.sql} BETWEEN {constant}({first}) AND {constant}({last})")
    return conditions
