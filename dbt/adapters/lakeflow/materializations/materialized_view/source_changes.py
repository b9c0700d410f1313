"""A table's change as rows that came and went, which is what a materialized view reads."""

from dbt.adapters.lakeflow.delta.description import CHANGE_FEED
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes, Read, in_one_task
from dbt.adapters.lakeflow.sources.delta.changes import Change, Unreadable, appended_rows
from dbt.adapters.lakeflow.spark.client import Spark

_BROADCAST_BYTES = 32 * 1024 * 1024
_TINY_BYTES = 1024 * 1024
_FILES_WORTH_NAMING = 10


def read_signed(spark: Spark, change: Change, table_bytes: int) -> Read:
    snapshot = change.snapshot
    new = f"SELECT * FROM {snapshot.at()}"
    if not change.has_rows:
        return Read(new, new, bytes=table_bytes)
    if change.first_removal is None:
        rows = f"SELECT *, 1 AS {WEIGHT} FROM ({appended_rows(spark, change)})"
    elif feed := change.feed():
        weight = "if(_change_type IN ('insert', 'update_postimage'), 1, -1)"
        rows = f"SELECT {snapshot.column_list}, {weight} AS {WEIGHT} FROM {feed}"
    else:
        remedy = f"ALTER TABLE {snapshot.name} SET TBLPROPERTIES ({CHANGE_FEED} = true)"
        raise Unreadable(
            f"{snapshot.name} had rows changed ({change.first_removal}) with its change data feed off"
            + ("" if snapshot.position.change_feed else f"; to refresh incrementally, run {remedy}")
        )
    # Without a feed, the new rows are picked out of a scan of the table.
    tiny = change.bytes < _TINY_BYTES and change.feed() is not None
    changes = Changes(
        in_one_task(rows) if tiny else rows,
        only_inserts=change.first_removal is None,
        small=change.bytes < _BROADCAST_BYTES,
        tiny=tiny,
        bytes=change.bytes,
    )
    return Read(new, _rows_before(change), changes, table_bytes, change.rewritten_bytes)


def _rows_before(change: Change) -> str:
    """Return a query for the table's rows before the change, from its latest version if possible.

    Delta keeps the state of a table's latest version, and rebuilds that of any other for each statement.
    """
    snapshot, files = change.snapshot, [file for entry in change.entries for file in entry.new_files]
    only_added = not any(entry.removes_files for entry in change.entries)
    if only_added and len(files) <= _FILES_WORTH_NAMING:
        return snapshot.rows_in(files, snapshot.position.version, snapshot.columns, holds=False)
    return f"SELECT * FROM {snapshot.at(change.since.version)}"
