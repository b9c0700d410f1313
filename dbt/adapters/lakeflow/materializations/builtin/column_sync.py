"""`on_schema_change` on a Delta table."""

from collections.abc import Mapping, Sequence

from dbt.adapters.lakeflow.delta.ddl import MAPPING, allow_column_names, is_mapped, set_properties
from dbt.adapters.lakeflow.delta.description import TYPE_WIDENING
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import SparkError, StateError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers

# The adapter does not know an `incremental` model's input, so it cannot check that a rebuild loses nothing.
_REBUILD = "Cast it back, or run it with --full-refresh, which keeps only the rows that its query gives now."


def sync_columns(
    spark: Spark,
    table: TableName,
    added: Sequence[Column],
    removed: Sequence[str],
    retyped: Mapping[str, str],
    declared: Mapping[str, str],
) -> None:
    """Retype, add and drop columns. What Delta may refuse comes first. `declared` has the model's `tblproperties`."""
    current = Table(spark, table).properties()
    if retyped and TYPE_WIDENING in declared:
        set_properties(spark, table, {TYPE_WIDENING: declared[TYPE_WIDENING]}, current)
        current[TYPE_WIDENING] = declared[TYPE_WIDENING]
    for name, type_ in retyped.items():
        _retype(spark, table, name, type_, current)
    if added:
        allow_column_names(spark, table, added)
        spark.execute(f"ALTER TABLE {table.sql} ADD COLUMNS ({', '.join(f'{c.sql} {c.tree}' for c in added)})")
    if removed:
        set_properties(spark, table, {} if is_mapped(current) else {MAPPING: "name"}, {})
        spark.execute(f"ALTER TABLE {table.sql} DROP COLUMNS ({identifiers(removed)})")


def _retype(spark: Spark, table: TableName, name: str, type_: str, current: Mapping[str, str]) -> None:
    try:
        spark.execute(f"ALTER TABLE {table.sql} ALTER COLUMN {identifier(name)} TYPE {Column(name, type_).tree}")
    except SparkError as error:
        if not error.is_any("DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP", "NOT_SUPPORTED_CHANGE_COLUMN"):
            raise
        widening = f"If the new type is wider, add `{TYPE_WIDENING}: true` to `tblproperties`. Or: "
        hint = "" if TYPE_WIDENING in current else widening
        raise StateError(f"Delta cannot change the column `{name}` to {type_} in place.", hint + _REBUILD) from None
