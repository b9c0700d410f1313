"""Keep empty text out of partition columns, where Spark and Delta would store NULL in its place."""

from collections.abc import Iterable, Sequence

from dbt.adapters.lakeflow.errors import DataError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.quoting import identifier, literal, opaque, subquery


def text_partitions(names: Iterable[str], columns: Sequence[Column]) -> list[str]:
    """Return those of the partition columns that can be empty."""
    wanted = {name.lower() for name in names}
    return [c.name for c in columns if c.name.lower() in wanted and str(c.tree).startswith(("string", "binary"))]


def without_empty_partitions(query: str, partitions: Sequence[str]) -> str:
    """Wrap a query so that it fails at a row with an empty value in these columns."""
    if not partitions:
        return query
    cases = "".join(f"WHEN {_is_empty(name)} THEN raise_error({literal(_complaint(name))}) " for name in partitions)
    return f"SELECT * FROM {subquery(query)} WHERE {opaque(f'CASE {cases}ELSE true END')}"


def refuse_empty_partitions(spark: Spark, rows: str, partitions: Sequence[str]) -> None:
    """Refuse rows with an empty value in these columns.

    It is for a MERGE, whose rows cannot be tested as they are written.
    """
    if name := empty_partition(spark, rows, partitions):
        raise DataError(_complaint(name))


def empty_partition(spark: Spark, rows: str, partitions: Sequence[str]) -> str | None:
    """Return the first of these columns in which a row has an empty value."""
    return next((n for n in partitions if spark.has_rows(f"SELECT 1 FROM {subquery(rows)} WHERE {_is_empty(n)}")), None)


def _is_empty(name: str) -> str:
    return f"length({identifier(name)}) = 0"


def _complaint(name: str) -> str:
    return (
        f"The partition column `{name}` has an empty value, which would be stored as NULL. Nothing was written. "
        f"Give it another value in the query, or NULL with nullif({name}, '')."
    )
