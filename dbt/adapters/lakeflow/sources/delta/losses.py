"""Show that a Delta table still holds all that a model has read from it.

Each loss is the rest of a sentence about a rebuild, as in "would lose the rows ...".
"""

from collections.abc import Iterator
from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint
from dbt.adapters.lakeflow.checkpoint.positions import TablePosition
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.delta.log import LogEntry, read_log
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.sources.delta.change_feed import feed_rows
from dbt.adapters.lakeflow.sources.delta.changes import Unreadable, read_change
from dbt.adapters.lakeflow.sources.delta.snapshot import TableSnapshot, is_other_commit, snapshot_of_table
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.tokens import names_in
from dbt.adapters.lakeflow.sql.values import comparable

_TAKES_VALUES = ("DROP COLUMNS", "REPLACE COLUMNS", "CREATE OR REPLACE", "REPLACE TABLE", "CLONE")


def certain_loss(name: str, at: TablePosition, is_mirror: bool) -> str | None:
    """Return a loss that the position alone shows."""
    if at.began_at not in (None, at.version) and (at.began_empty or not is_mirror):
        return f"would lose the changes that it has read from {name} since version {at.began_at}"
    if at.skipped:
        return f"would lose rows that have been changed or deleted in {name} since it read them"
    return None


def mirrors_its_source(checkpoint: Checkpoint, model: ModelSpec | None) -> bool:
    """Return whether the table is, and is to be, a plain copy of one table, which that table's rows can give again."""
    changes, state = model.changes if model else None, checkpoint.state
    if changes is None or state.changes is None:
        return False
    # Where deletes are told by a column of the source, that is a log of events, whose old rows still count.
    follows_deletes = "_change_type" in names_in(changes.deletes or "")
    has_one_flow = len(state.flows.streams) + len(state.flows.backfills) == 1
    keeps_latest = changes.scd_type == state.changes.scd_type == 1 and not changes.partial
    return follows_deletes and has_one_flow and keeps_latest


def lost_rows(spark: Spark, name: str, at: TablePosition) -> Iterator[str]:
    """Yield a loss unless the table still holds the rows that were read from it.

    It holds them if it has only gained rows, was rebuilt with no loss, or is found to have each of them.
    """
    if (snapshot := _snapshot_of(spark, name, at)) is None:
        yield f"would lose the rows that it has read from {name}, which is gone"
        return
    latest = snapshot.position.version
    is_same_log = latest >= at.version and (
        snapshot.is_table_of(at) or not is_other_commit(spark, snapshot.location, at)
    )
    entries = read_log(spark, snapshot.location, at.version + 1, latest) if is_same_log and latest > at.version else []
    if not is_same_log or entries is None or not (snapshot.is_table_of(at) or entries):
        yield f"may lose rows that it has read from {name}, which was made anew or no longer has its log of that time"
    elif (removal := _first_removal(entries)) and not _has_every_row(spark, snapshot, at.version):
        yield f"would lose rows that have been changed or deleted in {name} since it read them ({removal})"


def lost_changes(spark: Spark, name: str, at: TablePosition, first: int) -> Iterator[str]:
    """Yield a loss unless the change feed can still be read from the version `first` on.

    It is read again to find out.
    """
    try:
        if (snapshot := _snapshot_of(spark, name, at)) is None or not snapshot.is_table_of(at):
            raise Unreadable(f"{name} is gone or was replaced")
        change = read_change(spark, snapshot, replace(snapshot.position, version=first - 1, change_feed=True))
        if change.has_rows:
            spark.execute(f"SELECT count(to_json(struct(*))) FROM ({feed_rows(spark, change, snapshot)})")
    except (Unreadable, SparkError):
        yield f"would lose changes that it has read from {name} since version {first}, which cannot be read again"


def _snapshot_of(spark: Spark, name: str, at: TablePosition) -> TableSnapshot | None:
    table = TableName.from_text(name)
    found = Table(spark, table).describe()
    return snapshot_of_table(spark, table, found, at) if found and found.is_delta else None


def _first_removal(entries: list[LogEntry]) -> LogEntry | None:
    """Return the first commit that took rows or values away.

    A correction does not count, and a full refresh that lost nothing has made up for a RESTORE before it.
    """
    rebuilt = max((entry.version for entry in entries if entry.loses_nothing), default=-1)
    for entry in entries:
        is_made_up_for = (
            entry.loses_nothing or entry.corrects or (entry.operation == "RESTORE" and entry.version < rebuilt)
        )
        if (entry.removes_rows or entry.operation.startswith(_TAKES_VALUES)) and not is_made_up_for:
            return entry
    return None


def _has_every_row(spark: Spark, snapshot: TableSnapshot, version: int) -> bool:
    try:
        columns = spark.columns_of(f"SELECT * FROM {snapshot.at(version)}")
        items = ", ".join(comparable(column.sql, column.tree) for column in columns)
        lacking = f"SELECT {items} FROM {snapshot.at(version)} EXCEPT ALL SELECT {items} FROM {snapshot.at()}"
        return not spark.execute(f"SELECT 1 FROM ({lacking}) LIMIT 1").rows
    except SparkError:
        return False
