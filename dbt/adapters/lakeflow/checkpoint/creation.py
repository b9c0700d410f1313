"""The commit that builds a model's table, for the first time or anew."""

import time
from collections.abc import Callable, Mapping
from itertools import islice

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint
from dbt.adapters.lakeflow.checkpoint.commit import commit_with_checkpoint
from dbt.adapters.lakeflow.checkpoint.stored_table import StoredTable
from dbt.adapters.lakeflow.delta.history import CHECKPOINT_KEY, Commit
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import SparkError, StateError, Superseded
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.errors import occupied_folder
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import literal

# Delta commits a new table before the catalog lists it. A live run gets this long to do the second.
_REGISTRATION_SECONDS = 3


def commit_build(
    spark: Spark,
    table: TableName,
    statement: Callable[[Mapping[str, str] | None], str],
    checkpoint: Checkpoint,
    stored: StoredTable,
) -> Commit:
    """Create or replace the table. `statement` is given the properties of the table that it must replace, or None."""
    if stored.description is not None and stored.description.is_delta:
        try:
            return commit_with_checkpoint(spark, table, statement(stored.properties), checkpoint, stored.version)
        except SparkError as error:
            if not error.is_any("DELTA_CLUSTERING_REPLACE_TABLE_WITH_PARTITIONED_TABLE"):
                raise
            raise StateError(
                "Delta cannot partition a table that has been clustered, even by replacing it.",
                f"Remove `partition_by`, or run DROP TABLE {table} if its rows can be built again.",
            ) from None
    if stored.description is not None:
        spark.execute(f"DROP {'VIEW' if stored.description.is_view else 'TABLE'} IF EXISTS {table.sql}")
    try:
        return commit_with_checkpoint(spark, table, statement(None), checkpoint, -1)
    except SparkError as error:
        if (folder := occupied_folder(error)) is None:
            raise
    time.sleep(_REGISTRATION_SECONDS)
    if Table(spark, table).exists():
        raise Superseded(f"Another run created {table} first.")
    if not _holds_unfinished_builds(spark, folder):
        raise StateError(
            f"{table} is not in the catalog, but its folder {folder} holds files.",
            f"To use them, run CREATE TABLE {table} USING delta LOCATION {literal(folder)}. Or move the folder away.",
        )
    return commit_with_checkpoint(spark, table, statement({}), checkpoint, -1)


def _holds_unfinished_builds(spark: Spark, folder: str) -> bool:
    """Whether the folder has nothing but a first build of ours that was cut short."""
    try:
        commits = list(islice(Table(spark, TableName(("delta", folder))).history(), 2))
    except SparkError:
        return False
    return len(commits) == 1 and commits[0].version == 0 and commits[0].note(CHECKPOINT_KEY) is not None
