"""When a source last gained or changed rows, for one that has no `loaded_at_field`."""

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
    # Thrift gives times in the session's zone.
    with spark.settings({"spark.sql.session.timeZone": "UTC"}):
        for commit in Table(spark, table).history():
            counts = [commit.metric(name) for name in _ROWS_WRITTEN if name in commit.metrics]
            if commit.may_change_rows and (any(counts) if counts else "COLUMN" not in commit.operation):
                return datetime.fromisoformat(commit.time).replace(tzinfo=timezone.utc)
    return None


def last_arrival(spark: Spark, spec: FilesSpec) -> datetime | None:
    """Return the modification time of a location's newest file."""
    newest = max((file.modified for file in list_files(spark, spec).new), default=None)
    return None if newest is None else datetime.fromtimestamp(newest / 1000, timezone.utc)
