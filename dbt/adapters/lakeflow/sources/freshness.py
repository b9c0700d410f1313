"""When a source last gained or changed rows, for one that has no `loaded_at_field`."""

from collections.abc import Callable, Iterator
from datetime import datetime, timezone

from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sources.files.listing import list_files
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName

_ROWS_WRITTEN = ("numOutputRows", "numDeletedRows", "numUpdatedRows", "numTargetRowsDeleted", "numRemovedFiles")


def last_write(spark: Spark, table: TableName) -> datetime | None:
    """Return when a table's rows last changed.

    Maintenance does not count, nor does a change of columns or a write of no rows.
    """
    found = Table(spark, table).describe()
    if found is None or not found.is_delta:
        cause = "does not exist" if found is None else "is not a Delta table, so it has no history"
        raise ConfigError(f"{table} {cause}.", "Give the source a `loaded_at_field`." if found else "")
    return next(_writes(spark, table, lambda _: True), None)


def first_write_after(spark: Spark, table: TableName, time: int) -> int | None:
    """Return when a Delta table's rows first changed after a time. Both are in milliseconds since 1970."""
    found = Table(spark, table).describe()
    if found is None or not found.is_delta:
        return None
    later = list(_writes(spark, table, lambda made: made.timestamp() * 1000 > time))
    return round(later[-1].timestamp() * 1000) if later else None


def _writes(spark: Spark, table: TableName, is_wanted: Callable[[datetime], bool]) -> Iterator[datetime]:
    """Yield the times at which a table's rows changed, newest first, for as long as its commits are wanted."""
    commits = Table(spark, table).history()
    while True:
        # Thrift gives times in the session's zone.
        with spark.settings({"spark.sql.session.timeZone": "UTC"}):
            commit = next(commits, None)
        if commit is None or not is_wanted(made := datetime.fromisoformat(commit.time).replace(tzinfo=timezone.utc)):
            return
        counts = [commit.metric(name) for name in _ROWS_WRITTEN if name in commit.metrics]
        if commit.may_change_rows and (any(counts) if counts else "COLUMN" not in commit.operation):
            yield made


def last_arrival(spark: Spark, spec: FilesSpec) -> datetime | None:
    """Return the modification time of a location's newest file."""
    newest = max((file.modified for file in list_files(spark, spec).new), default=None)
    return None if newest is None else datetime.fromtimestamp(newest / 1000, timezone.utc)
