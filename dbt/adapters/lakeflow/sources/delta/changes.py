"""What is new in a Delta table."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from dbt.adapters.lakeflow.checkpoint.checkpoint import TablePosition
from dbt.adapters.lakeflow.config.paths import URI_ROOT
from dbt.adapters.lakeflow.delta.history import Commit, history, latest_version
from dbt.adapters.lakeflow.delta.log import LogEntry, read_log
from dbt.adapters.lakeflow.delta.table import CHANGE_FEED, FORMER_IDS, Description, detail_of
from dbt.adapters.lakeflow.errors import Superseded
from dbt.adapters.lakeflow.sources.files.formats.raw import decoded
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, TableName, by_name, with_file_metadata
from dbt.adapters.lakeflow.sql.quoting import identifiers, literal, literals
from dbt.adapters.lakeflow.sql.tokens import fingerprint
from dbt.adapters.lakeflow.sql.values import conformed

_DAY_MILLISECONDS = 24 * 60 * 60 * 1000
_COMMITS_WORTH_READING = 16
# These change what rows mean without touching a data file, or put back rows that were read before.
_REINTERPRETS = ("DROP COLUMNS", "RENAME COLUMN", "REPLACE COLUMNS", "RESTORE", "CLONE")
_RESTARTS = ("RESTORE", "CLONE", "REPLACE TABLE", "CREATE OR REPLACE")
# Delta refuses a feed across any change of type, though it reads the files of before a widening correctly. The changes
# that it would misread are among the operations above.
_FEED_ACROSS_WIDENING = {
    "spark.databricks.delta.changeDataFeed.unsafeBatchReadOnIncompatibleSchemaChanges.enabled": "true"
}


class Unreadable(Exception):
    """What a table gained or lost cannot be told; the message says why."""


@dataclass(frozen=True)
class Pin:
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
        return not self.has_diverged and position.table_id in (self.position.table_id, *self.former_ids)

    def at(self, version: int | None = None) -> str:
        return f"{self.name.sql} VERSION AS OF {self.position.version if version is None else version}"

    def rows_in(self, files: Iterable[str], version: int, columns: Sequence[Column], holds: bool = True) -> str:
        """A query for the rows of a version that are in these files of the log's, or else in its other files."""
        table, file = with_file_metadata(self.at(version), columns)
        whole = (path if re.match(r"\w+:/|/", path) else f"{self.location.rstrip('/')}/{path}" for path in files)
        paths = (re.sub(URI_ROOT, "", path) for path in whole)
        path = f"regexp_replace({decoded(f'{file}.file_path')}, {literal(URI_ROOT)}, '')"
        return f"SELECT * FROM {table} WHERE {path} {'IN' if holds else 'NOT IN'} ({literals(paths)})"

    @property
    def column_list(self) -> str:
        return identifiers(column.name for column in self.columns)


@dataclass(frozen=True)
class Change:
    """The commits after a recorded position, up to a pin."""

    pin: Pin
    since: TablePosition
    entries: Sequence[LogEntry]
    # The versions that are passed over. Their entries show no rows.
    skipped: Sequence[int] = ()
    # The table's last version that retyped it. Delta gives no feed of what came before.
    retyped_at: int = -1

    def without_changes(self) -> "Change":
        """Skip each commit that changed or deleted rows, with the rows that it added."""
        skipped = [
            e.version for e in self.entries if e.removes_rows or (e.version and e.operation.startswith(_RESTARTS))
        ]
        entries = [replace(e, new_files=[], removes_rows=False) if e.version in skipped else e for e in self.entries]
        return replace(self, entries=entries, skipped=skipped)

    def up_to(self, spark: Spark, count: int) -> "Change":
        """Its first commits, pinned at the last of them."""
        if count == len(self.entries):
            return self
        entries, version = self.entries[:count], self.since.version + count
        columns = spark.columns_of(f"SELECT * FROM {self.pin.at(version)}")
        position = replace(
            self.pin.position, version=version, commit_time="", change_feed=self.after(count).since.change_feed
        )
        pin = replace(self.pin, columns=columns, position=position)
        return replace(self, pin=pin, entries=entries, skipped=[each for each in self.skipped if each <= version])

    def after(self, count: int) -> "Change":
        """All but its first commits."""
        switches = [self.since.change_feed, *(e.change_feed for e in self.entries[:count] if e.change_feed is not None)]
        since = replace(self.since, version=self.since.version + count, change_feed=switches[-1])
        return replace(self, since=since, entries=self.entries[count:])

    @property
    def has_rows(self) -> bool:
        return any(entry.changes_rows for entry in self.entries)

    @property
    def first_removal(self) -> LogEntry | None:
        return next((entry for entry in self.entries if entry.removes_rows), None)

    @property
    def bytes(self) -> int:
        return sum(entry.change_bytes for entry in self.entries)

    @property
    def rewritten_bytes(self) -> int:
        return sum(entry.rewritten_bytes for entry in self.entries)

    @property
    def growth(self) -> int:
        return sum(entry.growth for entry in self.entries)

    def overdue(self, clock: int) -> bool:
        """Whether the position should move past commits with no rows, before log clean-up takes them."""
        return any(entry.timestamp < clock - _DAY_MILLISECONDS for entry in self.entries)

    def feed(self) -> str | None:
        """The change data feed of these commits, if it was on for all that matter."""
        enabled, first = self.since.change_feed, None
        for entry in self.entries:
            enabled = enabled if entry.change_feed is None else entry.change_feed
            first = entry.version if first is None and entry.changes_rows else first
            if first is not None and (first < self.retyped_at or not enabled):
                return None
        # By name, Spark would confuse this with any other use of the table in the same statement.
        return f"table_changes_by_path({literal(self.pin.location)}, {first}, {self.pin.position.version})"


def pin_table(spark: Spark, name: TableName, description: Description, since: TablePosition | None) -> Pin:
    change_feed = description.plain_properties.get(CHANGE_FEED, "").lower() == "true"
    with spark.recalling():
        commits = history(spark, name.sql)
        pinned = next(commits)
        # The id is read after the version, so that a replacement in between is noticed as one.
        if since is not None and _continues(chain([pinned], commits), since, pinned.version):
            table_id, size, has_diverged = since.table_id, None, False
        else:
            detail = detail_of(spark, name)
            table_id, size = detail["id"], detail["sizeInBytes"]
            is_rewritten = since is not None and is_other_commit(spark, description.location, since)
            has_diverged = since is not None and is_rewritten and not _has_commit(spark, name, since)
        columns = spark.columns_of(f"SELECT * FROM {name.sql} VERSION AS OF {pinned.version}")
    position = TablePosition(table_id, pinned.version, pinned.time, change_feed, fingerprint(columns))
    former_ids = description.plain_properties.get(FORMER_IDS, "").split()
    return Pin(name, description.location, columns, position, size, former_ids, has_diverged)


def is_other_commit(spark: Spark, location: str, at: TablePosition) -> bool:
    """Whether the commit of that version was made after it was read. A copy of a log keeps the times in it."""
    entries = read_log(spark, location, at.version, at.version) if at.read_at else None
    return bool(entries and at.read_at and entries[0].timestamp > at.read_at)


def can_pass_over(spark: Spark, pin: Pin, since: TablePosition) -> bool:
    """Whether skipChangeCommits would get a stream past what the table has had."""
    try:
        read_change(spark, pin, since, passes_restarts=True)
    except Unreadable:
        return False
    return True


def _continues(commits: Iterable[Commit], since: TablePosition, latest: int) -> bool:
    """Whether the history shows the same table as before. Asking for its id makes Delta rebuild its state."""
    for commit in commits if 0 <= latest - since.version < _COMMITS_WORTH_READING else ():
        if commit.version <= since.version:
            return (commit.version, commit.time) == (since.version, since.commit_time)
        if commit.starts_over:
            break
    return False


def read_change(spark: Spark, pin: Pin, since: TablePosition, passes_restarts: bool = False) -> Change:
    """With `passes_restarts`, a table may have been replaced or restored, as long as its history goes on."""
    name, version = pin.name, pin.position.version
    if not pin.is_table_of(since) and not (passes_restarts and _has_commit(spark, name, since)):
        is_put_back = pin.has_diverged and pin.position.table_id == since.table_id
        raise Unreadable(f"{name} was {'put back from a copy, and has other commits' if is_put_back else 'replaced'}")
    if version < since.version:
        if latest_version(spark, name.sql) >= since.version:
            raise Superseded(f"Another run has read further in {name}.")
        raise Unreadable(f"{name} went back from version {since.version} to {version}")
    with spark.recalling():
        entries = read_log(spark, pin.location, since.version + 1, version) if version > since.version else []
    if entries is None:
        raise Unreadable(f"the log of {name} no longer holds every commit after version {since.version}")
    for entry in entries:
        if entry.operation.startswith(_REINTERPRETS) and not (
            passes_restarts and entry.operation.startswith(_RESTARTS)
        ):
            raise Unreadable(f"{name} had a {entry}")
    if any(entry.shows_widening for entry in entries):
        spark.configure(_FEED_ACROSS_WIDENING)
    return Change(pin, since, entries, retyped_at=max((e.version for e in entries if e.retypes), default=-1))


def _has_commit(spark: Spark, name: TableName, at: TablePosition) -> bool:
    found = next((commit for commit in history(spark, name.sql) if commit.version <= at.version), None)
    return found is not None and (found.version, found.time) == (at.version, at.commit_time)


def padded(spark: Spark, query: str, columns: Sequence[Column], more_items: str = "") -> str:
    """The rows of an earlier version, in the types of a later one and with NULL in the columns that came since."""
    then = {name: column.tree for name, column in by_name(spark.columns_of(query)).items()}
    items = ", ".join(f"{conformed(c.sql, then.get(c.name.lower()), c.tree)} AS {c.sql}" for c in columns)
    return f"SELECT {items}{more_items} FROM ({query})"


def appended_rows(spark: Spark, change: Change) -> str:
    """A query for the rows of a change that removed none."""
    pin = change.pin
    if not change.has_rows:
        return f"SELECT {pin.column_list} FROM {pin.at()} WHERE false"
    # Delta's feed cannot be read across a change of the table's whole definition.
    if (feed := change.feed()) and not any(
        entry.operation.startswith(_RESTARTS) for entry in change.entries if change.skipped
    ):
        skipped = f" WHERE _commit_version NOT IN ({', '.join(map(str, change.skipped))})" if change.skipped else ""
        return f"SELECT {pin.column_list} FROM {feed}{skipped}"
    # Each new file is read from a version that still has it: the last one before a compaction.
    reads: list[str] = []
    files: list[str] = []
    for entry, following in zip(change.entries, [*change.entries[1:], None], strict=True):
        files += entry.new_files
        if files and (following is None or following.removes_files):
            table = pin.at(entry.version)
            then = pin.columns if entry.version == pin.position.version else spark.columns_of(f"SELECT * FROM {table}")
            reads.append(padded(spark, pin.rows_in(files, entry.version, then), pin.columns))
            files = []
    return "\nUNION ALL\n".join(reads)
