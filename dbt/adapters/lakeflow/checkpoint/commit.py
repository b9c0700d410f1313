"""Guarded writes: a compare-and-swap on the table's sequence number."""

import json
from collections.abc import Mapping
from itertools import takewhile

from dbt.adapters.lakeflow.checkpoint.checkpoint import RECORD_KEY, Record
from dbt.adapters.lakeflow.delta.history import Commit, history
from dbt.adapters.lakeflow.delta.table import NOT_FOUND
from dbt.adapters.lakeflow.errors import ConnectionLost, SparkError, Superseded
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName

APPLICATION_ID = "dbt-lakeflow"
_DELTA = "spark.databricks.delta."
_CONFLICTS = (
    "DELTA_CONCURRENT_",
    "DELTA_METADATA_CHANGED",
    "DELTA_PROTOCOL_CHANGED",
    "DELTA_TABLE_ALREADY_EXISTS",
    "TABLE_OR_VIEW_ALREADY_EXISTS",
)


def is_conflict(error: SparkError) -> bool:
    return any(condition.startswith(_CONFLICTS) for condition in error.conditions)


def note_setting(key: str, note: object) -> Mapping[str, str]:
    """The setting under which writes carry a note that `Commit.note` reads back."""
    return {_DELTA + "commitInfo.userMetadata": json.dumps({key: note}, separators=(",", ":"))}


def guarded_write(spark: Spark, statement: str, sequence: int, key: str, note: object, light: bool = False) -> None:
    """Delta silently skips the write if the table has seen this sequence number, or a higher one."""
    guard = {_DELTA + "write.txnAppId": APPLICATION_ID, _DELTA + "write.txnVersion": str(sequence)}
    with spark.settings({**guard, **note_setting(key, note)}):
        spark.execute(statement, light)


def commit(
    spark: Spark, table: TableName, statement: str, record: Record, seen_version: int, light: bool = False
) -> Commit:
    """Write rows and record in one commit. Only the history can tell whether that happened."""
    failure: SparkError | ConnectionLost | None = None
    try:
        guarded_write(spark, statement, record.sequence, RECORD_KEY, record.to_dict(), light)
    except (SparkError, ConnectionLost) as error:
        failure = error
    if landed := _find_attempt(spark, table, record.attempt, seen_version):
        return landed
    if failure is None or (isinstance(failure, SparkError) and is_conflict(failure)):
        raise Superseded(f"Another writer committed to {table} first.", "Run the model again.")
    raise failure


def _find_attempt(spark: Spark, table: TableName, attempt: str, seen_version: int) -> Commit | None:
    try:
        for candidate in takewhile(lambda c: c.version > seen_version, history(spark, table.sql)):
            if (candidate.note(RECORD_KEY) or {}).get("attempt") == attempt:
                return candidate
    except SparkError as error:
        if not error.is_any(*NOT_FOUND):
            raise
    return None
