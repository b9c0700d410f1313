"""What dbt asks about relations: their columns, the rows of `dbt docs generate`, and their freshness."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from dbt.adapters.base import BaseRelation

from dbt.adapters.lakeflow.bridge.session import Session
from dbt.adapters.lakeflow.config.values import unquoted
from dbt.adapters.lakeflow.delta.description import read_description
from dbt.adapters.lakeflow.delta.schemas import table_names
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.relation import LakeflowRelation
from dbt.adapters.lakeflow.sources.files.reader import NoSchemaYet
from dbt.adapters.lakeflow.sources.files.spec import read_files_spec
from dbt.adapters.lakeflow.sources.freshness import last_arrival, last_write
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall, find_forms
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.quoting import identifier, literal, rows_from_json

CATALOG_COLUMNS = (
    *("table_database", "table_schema", "table_name", "table_type", "table_comment", "table_owner"),
    *("column_name", "column_index", "column_type", "column_comment"),
    *(f"stats:{name}:{part}" for name in ("rows", "bytes") for part in ("label", "value", "description", "include")),
)
_NO_STATISTICS = ("Rows", None, None, False, "Bytes", None, None, False)


def columns_of(session: Session, relation: BaseRelation) -> list[Column]:
    if isinstance(relation, LakeflowRelation) and relation.files:
        return session.spark.columns_of(session.plain_sql(f"SELECT * FROM {relation.files}"))
    found = read_description(session.spark, relation.render())
    return found.columns if found else []


def tables_query(spark: Spark, catalog: str | None, schema_pattern: str) -> str:
    """Return a query like one of information_schema.tables, for the schemas whose names are ILIKE the pattern."""
    listed = spark.execute(f"SHOW SCHEMAS IN {identifier(catalog or 'spark_catalog')}").rows
    schemas = rows_from_json([{"name": unquoted(name)} for (name,) in listed], "name: string")
    rows = []
    for (name,) in spark.execute(f"SELECT name FROM ({schemas}) WHERE name ILIKE {literal(schema_pattern)}").rows:
        schema = TableName.in_catalog(catalog, name)
        views = set(table_names(spark, schema, views_only=True))
        rows += [
            {"table_schema": name, "table_name": table, "table_type": "view" if table in views else "table"}
            for table in table_names(spark, schema)
        ]
    return rows_from_json(rows, "table_schema: string, table_name: string, table_type: string")


def catalog_rows(session: Session, relations: Iterable[LakeflowRelation]) -> Iterator[tuple[Any, ...]]:
    for relation in relations:
        name = (relation.database, relation.schema, relation.identifier)
        if relation.files:
            with suppress(NoSchemaYet):
                for index, column in enumerate(columns_of(session, relation), 1):
                    yield (*name, "external", None, None, column.name, index, column.type, None, *_NO_STATISTICS)
            continue
        found = Table(session.spark, relation.table_name).describe()
        if found is None:
            continue
        table = (*name, "view" if found.is_view else "table")
        about = (found.details.get("Comment"), found.details.get("Owner"))
        size = _statistics(session, relation.table_name) if found.is_delta else _NO_STATISTICS
        for index, column in enumerate(found.columns, 1):
            yield (*table, *about, column.name, index, column.type, found.column_comments[column.name], *size)


def _statistics(session: Session, table: TableName) -> tuple[Any, ...]:
    """Return a table's number of rows and its size. Delta answers both from its log."""
    size = Table(session.spark, table).detail()["sizeInBytes"]
    ((rows,),) = session.spark.execute(f"SELECT count(*) FROM {table.sql}", no_codegen=True).rows
    return "Rows", rows, "The rows in the table", True, "Bytes", size, "The size of its current files", True


def last_change(session: Session, source: LakeflowRelation) -> datetime | None:
    """Return when a source's table was last written, or when its latest file arrived."""
    call = find_forms(f"SELECT * FROM {source.files}")[0].source if source.files else None
    if isinstance(call, FileCall):
        return last_arrival(session.spark, read_files_spec(call, session.resolver))
    return last_write(session.spark, source.table_name)
