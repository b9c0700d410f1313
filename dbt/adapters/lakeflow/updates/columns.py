"""How the columns of new rows may differ from those of the table that stores them."""

from collections.abc import Collection, Mapping, Sequence

from dbt.adapters.lakeflow.delta.ddl import allow_column_names
from dbt.adapters.lakeflow.delta.tables import describe
from dbt.adapters.lakeflow.errors import FULL_REFRESH, ConfigError, StateError
from dbt.adapters.lakeflow.sql.names import Column, TableName, by_name
from dbt.adapters.lakeflow.sql.quoting import subquery
from dbt.adapters.lakeflow.transport.client import Spark


def output_columns(spark: Spark, query: str) -> list[Column]:
    columns = spark.columns_of(query)
    names = [column.name.lower() for column in columns]
    for column in columns:
        if names.count(column.name.lower()) > 1:
            raise ConfigError(f"The query selects two columns named `{column.name}`.", "Rename one of them.")
    return columns


def cast_columns(query: str, columns: Sequence[Column], types: Mapping[str, str | None]) -> str:
    wanted = {name.lower(): type_ for name, type_ in types.items() if type_}
    items = [
        f"CAST({c.sql} AS {wanted[c.name.lower()]}) AS {c.sql}" if c.name.lower() in wanted else c.sql for c in columns
    ]
    return f"SELECT {', '.join(items)} FROM {subquery(query)}"


def added_columns(stored: Sequence[Column], incoming: Sequence[Column], castable: Collection[str] = ()) -> list[Column]:
    """Raises if a column has another type than before. `castable` holds the types that may be converted."""
    known = by_name(stored)
    for column in incoming:
        before = known.get(column.name.lower(), column)
        if column.type not in (before.type, "void", *castable):
            raise StateError(
                f"The column `{column.name}` is stored as {before.type}, and the query now gives {column.type}.",
                f"Cast it to {before.type} in the model. Or: {FULL_REFRESH}",
            )
    return [column for column in incoming if column.name.lower() not in known]


def accept_columns(spark: Spark, side_table: TableName, incoming: Sequence[Column]) -> None:
    """Make sure before the commit that a side table can take the rows that it will be owed after it."""
    description = describe(spark, side_table)
    allow_column_names(spark, side_table, added_columns(description.columns if description else [], incoming))
