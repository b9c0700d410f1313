"""The commit that builds a model's table, for the first time or anew."""

import re
import time
from collections.abc import Callable, Mapping
from itertools import islice

from dbt.adapters.lakeflow.checkpoint.checkpoint import RECORD_KEY, Record
from dbt.adapters.lakeflow.checkpoint.commit import commit
from dbt.adapters.lakeflow.checkpoint.stored_table import Progress
from dbt.adapters.lakeflow.delta.history import Commit, history
from dbt.adapters.lakeflow.delta.table import describe
from dbt.adapters.lakeflow.errors import SparkError, StateError, Superseded
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import identifier, literal

# Delta commits a new table before the catalog lists it. A live run gets this long to do the second.
_REGISTRATION_SECONDS = 3


def commit_build(
    spark: Spark,
    table: TableName,
    statement: Callable[[Mapping[str, str] | None], str],
    record: Record,
    progress: Progress,
) -> Commit:
    """`statement` is given the properties of the table that it must replace, or None."""
    if progress.description is not None and progress.description.is_delta:
        try:
            return commit(spark, table, statement(progress.properties), record, progress.version)
        except SparkError as error:
            if not error.is_any("DELTA_CLUSTERING_REPLACE_TABLE_WITH_PARTITIONED_TABLE"):
                raise
            raise StateError(
                "Delta cannot partition a table that has been clustered, even by replacing it.",
                f"Remove `partition_by`, or run DROP TABLE {table} if its rows can be built again.",
            ) from None
    if progress.description is not None:
        spark.execute(f"DROP {'VIEW' if progress.description.is_view else 'TABLE'} IF EXISTS {table.sql}")
    try:
        return commit(spark, table, statement(None), record, -1)
    except SparkError as error:
        if not error.is_any("DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION"):
            raise
        folder = re.findall(r"location \('(.*)'\) is not empty", error.cause)[0]
    time.sleep(_REGISTRATION_SECONDS)
    if describe(spark, table) is not None:
        raise Superseded(f"Another run created {table} first.")
    if not _holds_unfinished_builds(spark, folder):
        raise StateError(
            f"{table} is not in the catalog, but its folder {folder} holds files.",
            f"To use them, run CREATE TABLE {table} USING delta LOCATION {literal(folder)}. Or move the folder away.",
        )
    return commit(spark, table, statement({}), record, -1)


def _holds_unfinished_builds(spark: Spark, folder: str) -> bool:
    """Whether the folder has nothing but a first build of ours that was cut short."""
    try:
        commits = list(islice(history(spark, f"delta.{identifier(folder)}"), 2))
    except SparkError:
        return False
    return len(commits) == 1 and commits[0].version == 0 and commits[0].note(RECORD_KEY) is not None
