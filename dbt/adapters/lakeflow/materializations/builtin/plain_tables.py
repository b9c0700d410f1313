"""Replace a table of dbt's own that is not Delta, or is not to be, which takes a DROP and a CREATE."""

from dbt.adapters.lakeflow.checkpoint.hidden_tables import drop_table, store_rows
from dbt.adapters.lakeflow.delta.maintenance import is_at
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import StateError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName


def next_rows_of(table: TableName) -> TableName:
    """Return the name of the hidden table that holds a table's new rows while it is replaced."""
    return table.state_schema.child(f"{table.name}__next")


def make_way(spark: Spark, table: TableName, query: str, file_format: str, location: str | None) -> str:
    """Store the query's rows aside, so that the table stays if it fails, and then drop the table.

    Return a query for the rows. A DROP leaves the files of a table with a location, so the CREATE may overwrite them.
    """
    found, rows = Table(spark, table).describe(), next_rows_of(table)
    was_cut_short = found is None and location is not None and Table(spark, rows).exists()
    if found is None and not was_cut_short:
        return query
    is_in_place = was_cut_short or bool(found and location and not found.is_view and is_at(found, location))
    if is_in_place and file_format == "delta":
        raise StateError(
            f"Delta cannot make {table} in {location}, which holds the files of its earlier format.",
            "Give it another `location_root`, or drop the table and empty that folder.",
        )
    if found and not found.is_view:
        drop_table(spark, rows)
        store_rows(spark, rows, query)
        query = f"SELECT * FROM {rows.sql}"
    if found:
        spark.execute(f"DROP {'VIEW' if found.is_view else 'TABLE'} IF EXISTS {table.sql}")
    if is_in_place:
        spark.configure({"spark.sql.legacy.allowNonEmptyLocationInCTAS": "true"})
    return query
