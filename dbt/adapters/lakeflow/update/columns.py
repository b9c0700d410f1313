"""The columns of a query's result."""

from collections.abc import Mapping, Sequence

from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.quoting import subquery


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
