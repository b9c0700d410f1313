"""The snapshot of a Delta table: the one version of it that an update sees."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from dbt.adapters.lakeflow.checkpoint.positions import TablePosition
from dbt.adapters.lakeflow.delta.description import CHANGE_FEED, FORMER_IDS, Description
from dbt.adapters.lakeflow.delta.history import Commit
from dbt.adapters.lakeflow.delta.log import read_log
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, TableName, with_file_metadata
from dbt.adapters.lakeflow.sql.quoting import identifiers, literals
from dbt.adapters.lakeflow.sql.tokens import fingerprint
from dbt.adapters.lakeflow.sql.uris import URI_ROOT, path_of

_COMMITS_WORTH_READING = 16


@dataclass(frozen=True)
class TableSnapshot:
    """One version of a table, which is all that an update sees of it."""

    name: TableName
    location: str
    columns: Sequence[Column]
    position: TablePosition
    # Known only if the table's id had to be looked up.
    bytes: int | None = None
    # Its ids from before it was retyped.
    former_ids: Sequence[str] = ()
    # Whether the commit that was read last is another one now, as when the table's folder is put back from a backup.
    has_diverged: bool = False

    def is_table_of(self, position: TablePosition) -> bool:
        """Return whether a position was taken in this same table, and not in an earlier one of its name."""
        return not self.has_diverged and position.table_id in (self.position.table_id, *self.former_ids)

    def at(self, version: int | None = None) -> str:
        """Return SQL that names the table at this version, by default the snapshot's."""
        return f"{self.name.sql} VERSION AS OF {self.position.version if version is None else version}"

    def rows_in(self, files: Iterable[str], version: int, columns: Sequence[Column], holds: bool = True) -> str:
        """Return a query for the rows of a version that are in these files, or without `holds`, in its other files.

        The paths are as Delta's log has them.
        """
        table, file = with_file_metadata(self.at(version), columns)
        whole = (path if re.match(r"\w+:/|/", path) else f"{self.location.rstrip('/')}/{path}" for path in files)
        paths = (re.sub(URI_ROOT, "", path) for path in whole)
        path = path_of(f"{file}.file_path")
        return f"SELECT * FROM {table} WHERE {path} {'IN' if holds else 'NOT IN'} ({literals(paths)})"

    @property
    def column_list(self) -> str:
        return identifiers(column.name for column in self.columns)


def snapshot_of_table(
    spark: Spark, name: TableName, description: Description, since: TablePosition | None, needs_id: bool = True
) -> TableSnapshot:
    """Take the table's latest version. `since` is where the model stopped reading it, which may save a slow look-up."""
    table = Table(spark, name)
    commits = table.history()
    latest = next(commits)
    if not needs_id:
        table_id, size, has_diverged = "", None, False
    elif since is not None and _continues(chain([latest], commits), since, latest.version):
        table_id, size, has_diverged = since.table_id, None, False
    else:
        # The id is read after the version, so that a replacement in between is noticed as one.
        detail = table.detail_after(latest.version)
        table_id, size = detail["id"], detail["sizeInBytes"]
        is_rewritten = since is not None and is_other_commit(spark, description.location, since)
        has_diverged = since is not None and is_rewritten and not has_commit(spark, name, since)
    columns = table.columns_at(latest.version)
    change_feed = description.plain_properties.get(CHANGE_FEED, "").lower() == "true"
    position = TablePosition(table_id, latest.version, latest.time, change_feed, fingerprint(columns))
    former_ids = description.plain_properties.get(FORMER_IDS, "").split()
    return TableSnapshot(name, description.location, columns, position, size, former_ids, has_diverged)


def is_other_commit(spark: Spark, location: str, at: TablePosition) -> bool:
    """Return whether the commit of that version was made after it was read. A copy of a log keeps the times in it."""
    entries = read_log(spark, location, at.version, at.version) if at.read_at else None
    return bool(entries and at.read_at and entries[0].timestamp > at.read_at)


def _continues(commits: Iterable[Commit], since: TablePosition, latest: int) -> bool:
    """Return whether the history shows the same table as before. Asking for its id makes Delta rebuild its state."""
    if not 0 <= latest - since.version < _COMMITS_WORTH_READING:
        return False
    for commit in commits:
        if commit.version <= since.version:
            return (commit.version, commit.time) == (since.version, since.commit_time)
        if commit.starts_over:
            break
    return False


def has_commit(spark: Spark, name: TableName, at: TablePosition) -> bool:
    """Return whether the table's history has the commit of this position, with the same time."""
    found = Table(spark, name).commit_at(at.version)
    return found is not None and found.time == at.commit_time
