"""The rows of `dbt docs generate`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from dbt.adapters.base import BaseRelation

from dbt.adapters.lakeflow.connections import Handle
from dbt.adapters.lakeflow.delta.table import describe, detail_of
from dbt.adapters.lakeflow.relation import LakeflowRelation
from dbt.adapters.lakeflow.sources.files.reader import NoSchemaYet
from dbt.adapters.lakeflow.sql.names import Column, TableName

CATALOG_COLUMNS = (
    *("table_database", "table_schema", "table_name", "table_type", "table_comment", "table_owner"),
    *("column_name", "column_index", "column_type", "column_comment"),
    *(f"stats:{name}:{part}" for name in ("rows", "bytes") for part in ("label", "value", "description", "include")),
)
_NO_STATISTICS = ("Rows", None, None, False, "Bytes", None, None, False)


def columns_of(handle: Handle, relation: BaseRelation) -> list[Column]:
    if isinstance(relation, LakeflowRelation) and relation.files:
        return handle.spark.columns_of(handle.plain_sql(f"SELECT * FROM {relation.files}"))
    found = describe(handle.spark, relation.render())
    return found.columns if found else []


def catalog_rows(handle: Handle, relations: Iterable[LakeflowRelation]) -> Iterator[tuple[Any, ...]]:
    for relation in relations:
        name = (relation.database, relation.schema, relation.identifier)
        if relation.files:
            with suppress(NoSchemaYet):
                for index, column in enumerate(columns_of(handle, relation), 1):
                    yield (*name, "external", None, None, column.name, index, column.type, None, *_NO_STATISTICS)
            continue
        found = describe(handle.spark, relation.table_name)
        if found is None:
            continue
        table = (*name, "view" if found.is_view else "table")
        about = (found.details.get("Comment"), found.details.get("Owner"))
        size = _statistics(handle, relation.table_name) if found.is_delta else _NO_STATISTICS
        for index, column in enumerate(found.columns, 1):
            yield (*table, *about, column.name, index, column.type, found.column_comments[column.name], *size)


def _statistics(handle: Handle, table: TableName) -> tuple[Any, ...]:
    """Delta answers both from its log."""
    size = detail_of(handle.spark, table)["sizeInBytes"]
    ((rows,),) = handle.spark.execute(f"SELECT count(*) FROM {table.sql}", light=True).rows
    return "Rows", rows, "The rows in the table", True, "Bytes", size, "The size of its current files", True
