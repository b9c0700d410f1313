"""Remove the files that a table no longer has, unless a reader still needs them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.delta.history import latest_version
from dbt.adapters.lakeflow.delta.log import read_log
from dbt.adapters.lakeflow.delta.tables import FORMER_IDS, detail_of, properties
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.intervals import microseconds
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.transport.client import Spark

RETENTION = "delta.deletedFileRetentionDuration"
# VACUUM runs this many tasks however small the table is, which takes minutes at the default.
_LISTING_TASKS = "spark.sql.sources.parallelPartitionDiscovery.parallelism"
# VACUUM goes by the age of a change feed's file, which is older than its commit by as long as the write took.
_LONGEST_WRITE_SECONDS = 24 * 60 * 60


@dataclass(frozen=True)
class Reader:
    model: str
    version: int


def lagging_readers(spark: Spark, table: TableName, readers: Mapping[str, Sequence[Reader]]) -> list[str]:
    """Those that a VACUUM could strand. `readers` are by the id of the table that they read.

    A longer RETAIN would not protect them, as Delta forgets a removed file once the table's own retention has passed.
    """
    detail = detail_of(spark, table)
    current = properties(spark, table)
    written = current.get(RETENTION, "7 days")
    if (retention := microseconds(written)) is None:
        raise ConfigError(f"Its {RETENTION} ({written}) is not a length of time in weeks or less.")
    safe_since = (time.time() - retention / 1e6 + _LONGEST_WRITE_SECONDS) * 1000
    latest, lagging = latest_version(spark, table.sql), set()
    ids = (detail["id"], *current.get(FORMER_IDS, "").split())
    for reader in (reader for id_ in ids for reader in readers.get(id_, ()) if reader.version < latest):
        unread = read_log(spark, detail["location"], reader.version + 1, latest)
        if unread is None or any(e.timestamp < safe_since and (e.new_files or e.removes_files) for e in unread):
            lagging.add(reader.model)
    return sorted(lagging)


def vacuum(spark: Spark, table: TableName, dry_run: bool) -> int:
    """Gives the number of files, and of folders that are empty, which it removes."""
    with spark.settings(spark.unless_set({_LISTING_TASKS: (10_000, 16)})):
        count = len(spark.execute(f"VACUUM {table.sql} DRY RUN", repeatable=True).rows)
        if count and not dry_run:
            spark.execute(f"VACUUM {table.sql}", repeatable=True)
    return count
