"""Create Delta tables, append to them, and keep their comments and properties as declared."""

import re
from collections.abc import Iterable, Mapping, Sequence

from dbt.adapters.lakeflow.config.layout import Layout
from dbt.adapters.lakeflow.config.model import Docs
from dbt.adapters.lakeflow.delta.description import CHANGE_FEED, Description
from dbt.adapters.lakeflow.delta.partitions import text_partitions, without_empty_partitions
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import ConfigError, SparkError, choose_from
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, TableName, by_name
from dbt.adapters.lakeflow.sql.quoting import assignments, identifier, identifiers, literal, subquery
from dbt.adapters.lakeflow.sql.types import field_names

MAPPING = "delta.columnMapping.mode"
_MAPPED_BY_NAME = {MAPPING: "name"}
_NOT_IN_PARQUET_NAMES = re.compile(r"[ ,;{}()\n\t=]")


def create_statement(
    table: TableName,
    query: str,
    columns: Sequence[Column],
    layout: Layout,
    own_properties: Mapping[str, str],
    replacing: Mapping[str, str] | None,
    comment: str | None = None,
    cluster_by: tuple[str, ...] = (),
) -> str:
    """Return the CREATE TABLE AS statement for a query.

    `replacing` holds the properties of the table to replace; with None, an existing table is an error.
    """
    for name in layout.partition_by:
        if name.lower() not in by_name(columns):
            names = [column.name for column in columns]
            raise ConfigError(f"`partition_by` names `{name}`, which is no column.", choose_from(name, names))
    wanted = {**own_properties, **layout.properties}
    # Delta cannot take column mapping off a table by replacing it.
    if needs_mapping(columns) or is_mapped(replacing or {}):
        wanted.setdefault(MAPPING, "name")
    # Nor will it write rows in the commit that maps the columns of a table with a change feed.
    if is_mapped(wanted) or not can_have_change_feed(columns):
        wanted.pop(CHANGE_FEED, None)
    clauses = [
        f"CREATE {'' if replacing is None else 'OR REPLACE '}TABLE {table.sql} USING delta",
        layout.partition_by and f"PARTITIONED BY ({identifiers(layout.partition_by)})",
        cluster_by and f"CLUSTER BY ({identifiers(cluster_by)})",
        # A table is replaced where it is.
        layout.location and not replacing and f"LOCATION {literal(layout.location)}",
        comment and f"COMMENT {literal(comment)}",
        wanted and f"TBLPROPERTIES {assignments(wanted)}",
        f"AS SELECT * FROM {subquery(without_empty_partitions(query, text_partitions(layout.partition_by, columns)))}",
    ]
    return "\n".join(clause for clause in clauses if clause)


def append_statement(table: TableName, query: str) -> str:
    """Return the INSERT statement for a query.

    New columns arrive in the same commit as their rows, and missing ones get NULL.
    """
    return f"INSERT WITH SCHEMA EVOLUTION INTO {table.sql} BY NAME SELECT * FROM {subquery(query)}"


def can_have_change_feed(columns: Iterable[Column]) -> bool:
    """Return whether a table with these columns can have a change feed: not if it stores another feed's columns."""
    return by_name(columns).keys().isdisjoint(("_change_type", "_commit_version", "_commit_timestamp"))


def is_mapped(table_properties: Mapping[str, str]) -> bool:
    return table_properties.get(MAPPING, "none") != "none"


def needs_mapping(columns: Iterable[Column]) -> bool:
    """Return whether a column or field has a name that Delta allows only with column mapping."""
    return any(_NOT_IN_PARQUET_NAMES.search(name) for c in columns for name in (c.name, *field_names(c.tree)))


def properties_for_names(spark: Spark, table: TableName, query: str) -> dict[str, str]:
    """Return the properties that a table needs in order to be created, or replaced, with this query's column names."""
    try:
        columns = spark.columns_of(query)
    except SparkError:
        # It may need the model's `sql_header`. If it is wrong, the statement that makes the table says so.
        columns = []
    found = Table(spark, table).describe()
    if needs_mapping(columns) or (found is not None and is_mapped(found.plain_properties)):
        return _MAPPED_BY_NAME
    return {} if can_have_change_feed(columns) else {CHANGE_FEED: "false"}


def allow_column_names(spark: Spark, table: TableName, columns: Iterable[Column]) -> None:
    """Get a table ready for new columns whose names hold spaces or punctuation."""
    if needs_mapping(columns) and not is_mapped(Table(spark, table).properties()):
        set_properties(spark, table, _MAPPED_BY_NAME, {})


def set_properties(spark: Spark, table: TableName, wanted: Mapping[str, str], current: Mapping[str, str]) -> None:
    """Set those of the `wanted` properties that differ from the `current` ones."""
    if differing := {key: value for key, value in wanted.items() if current.get(key) != value}:
        spark.execute(f"ALTER TABLE {table.sql} SET TBLPROPERTIES {assignments(differing)}")


def store_docs(spark: Spark, table: TableName, docs: Docs, known: Description | None = None) -> None:
    """Change only the comments that differ, so that an unchanged model makes no commit."""
    current = (docs.table is not None or docs.columns) and (known or Table(spark, table).describe())
    if not current:
        return
    if docs.table is not None and docs.table != current.details.get("Comment", ""):
        spark.execute(f"COMMENT ON TABLE {table.sql} IS {literal(docs.table)}")
    wanted = {name.lower(): text for name, text in docs.columns.items()}
    changes = [
        f"{identifier(name)} COMMENT {literal(wanted[name.lower()])}"
        for name, comment in current.column_comments.items()
        if wanted.get(name.lower(), comment or "") != (comment or "")
    ]
    if changes:
        spark.execute(f"ALTER TABLE {table.sql} ALTER COLUMN {', '.join(changes)}")
