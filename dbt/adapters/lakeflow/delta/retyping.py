"""Write a table anew with other column types, where Delta cannot change them in place. Its rows stay the same."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from dbt.adapters.lakeflow.config.layout import Layout
from dbt.adapters.lakeflow.delta.ddl import create_statement
from dbt.adapters.lakeflow.delta.description import FORMER_IDS
from dbt.adapters.lakeflow.delta.layout import CLUSTERING, clustering_of
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.types import Type
from dbt.adapters.lakeflow.sql.values import conformed

# Delta keeps these itself.
_NOT_RESTATED = (
    CLUSTERING,
    "delta.minReaderVersion",
    "delta.minWriterVersion",
    "delta.feature.",
    "delta.columnMapping.maxColumnId",
    "delta.rowTracking.",
    "delta.inCommitTimestampEnablement",
)


@dataclass(frozen=True)
class Replacement:
    statement: str
    # All that the table must have afterwards. The statement cannot set every one.
    properties: Mapping[str, str]


def retyped_rows(spark: Spark, table: TableName, types: Mapping[str, Type]) -> str:
    """Return a query for the table's rows, with some columns in these types."""
    items = (
        f"{conformed(c.sql, c.tree, types[c.name])} AS {c.sql}" if c.name in types else c.sql
        for c in spark.columns_of(f"SELECT * FROM {table.sql}")
    )
    # With no version named, Delta notices a write that comes in between.
    return f"SELECT {', '.join(items)} FROM {table.sql}"


def replacement(spark: Spark, table: TableName, rows: str, more: Mapping[str, str] | None = None) -> Replacement:
    """Return a statement that replaces the table's rows and types.

    It keeps the layout, comment, constraints and properties.
    """
    current, detail, description = (
        Table(spark, table).properties(),
        Table(spark, table).detail(),
        Table(spark, table).describe(),
    )
    assert description is not None
    kept = {key: value for key, value in current.items() if not key.startswith(_NOT_RESTATED)} | dict(more or {})
    kept[FORMER_IDS] = f"{current.get(FORMER_IDS, '')} {detail['id']}".strip()
    partitions = detail["partitionColumns"]
    layout = Layout(partition_by=tuple(json.loads(partitions) if isinstance(partitions, str) else partitions))
    comment, columns = description.details.get("Comment"), spark.columns_of(rows)
    return Replacement(
        create_statement(table, rows, columns, layout, kept, current, comment, tuple(clustering_of(current))), kept
    )
