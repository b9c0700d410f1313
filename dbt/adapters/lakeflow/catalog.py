"""The rows of `dbt docs generate`."""

from collections.abc import Iterable, Iterator
from typing import Any

from dbt.adapters.lakeflow.delta.tables import describe
from dbt.adapters.lakeflow.relation import LakeflowRelation
from dbt.adapters.lakeflow.transport.client import Spark

CATALOG_COLUMNS = (
    *("table_database", "table_schema", "table_name", "table_type", "table_comment", "table_owner"),
    *("column_name", "column_index", "column_type", "column_comment"),
)


def catalog_rows(spark: Spark, relations: Iterable[LakeflowRelation]) -> Iterator[tuple[Any, ...]]:
    for relation in relations:
        found = describe(spark, relation.table_name)
        if found is None:
            continue
        table = (relation.database, relation.schema, relation.identifier, "view" if found.is_view else "table")
        about = (found.details.get("Comment"), found.details.get("Owner"))
        for index, column in enumerate(found.columns):
            yield (*table, *about, column.name, index, column.type, found.column_comments[column.name])
