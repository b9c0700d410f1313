"""Hidden tables that belong to one attempt, among them the outbox that side tables are written from."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from dbt.adapters.lakeflow.checkpoint.checkpoint import Outbox, Record
from dbt.adapters.lakeflow.checkpoint.naming import HIDDEN_SUFFIX
from dbt.adapters.lakeflow.delta.table import create_schema, table_names
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.expectations.evaluation import KEPT, ROUTE
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, literal, rows_from_json, subquery

_ROWS_IN_A_RECORD = 20


def store(spark: Spark, table: TableName, query: str, light: bool = False) -> None:
    """Plain Parquet costs a fraction of Delta, and nothing refers to such a table until it is whole."""
    statement = f"CREATE TABLE {table.sql} USING parquet AS SELECT * FROM {subquery(query)}"
    try:
        spark.execute(statement, light)
    except SparkError as error:
        if not error.is_any("SCHEMA_NOT_FOUND"):
            raise
        create_schema(spark, table.schema)
        spark.execute(statement, light)


def outbox_of_rows(spark: Spark, table: TableName, rows: Sequence[Mapping[str, Any]], fields: str) -> Outbox:
    """A few rows travel in the record itself; more are stored in `table`."""
    if len(rows) <= _ROWS_IN_A_RECORD:
        return Outbox(len(rows), rows=[dict(row) for row in rows], fields=fields)
    return outbox_of_query(spark, table, rows_from_json(rows, fields), len(rows))


def outbox_of_query(spark: Spark, table: TableName, query: str, count: int | None = None) -> Outbox:
    store(spark, table, f"SELECT *, {literal(KEPT)} AS {ROUTE} FROM ({query})")
    return Outbox(spark.count(f"SELECT 1 FROM {table.sql}") if count is None else count, table.parts)


def outbox_query(outbox: Outbox) -> str:
    if outbox.table is None:
        return rows_from_json(outbox.rows or [], outbox.fields or "")
    named = ", ".join(f"{identifier(stored)} AS {identifier(name)}" for stored, name in outbox.columns or ())
    items = named or f"* EXCEPT ({identifiers(dict.fromkeys((ROUTE, *outbox.omit)))})"
    condition = f" WHERE {ROUTE} = {literal(outbox.route)}" if outbox.route else ""
    return f"SELECT {items} FROM {TableName(outbox.table).sql}{condition}"


def drop(spark: Spark, table: TableName) -> None:
    spark.execute(f"DROP TABLE IF EXISTS {table.sql}")


def sweep(spark: Spark, model: TableName, record: Record) -> None:
    """Drop the hidden tables that no update can need once this record's side effects are done.

    Those with a higher sequence number may belong to a run that is still at work.
    """
    stages = [*record.stages.values(), *(table for state in record.states for table in state.tables.values())]
    live = {side.name[-1] for side in record.sides.values()} | {stage.name[-1] for stage in stages}
    ours = re.compile(re.escape(model.name) + HIDDEN_SUFFIX)
    for name in table_names(spark, model.state_schema):
        match = ours.fullmatch(name)
        if match and name not in live and int(match[1]) <= record.sequence:
            drop(spark, model.state_schema.child(name))
