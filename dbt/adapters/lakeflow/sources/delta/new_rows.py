"""What a streamed Delta table gives to one update: its new rows, or the rows of its change feed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, takewhile

from dbt.adapters.lakeflow.checkpoint.positions import TablePosition
from dbt.adapters.lakeflow.delta.description import CHANGE_FEED
from dbt.adapters.lakeflow.delta.log import LogEntry, read_log
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.ivm.plan import Changes
from dbt.adapters.lakeflow.ivm.rows import copies_of, netted
from dbt.adapters.lakeflow.sources.delta.change_feed import feed_rows
from dbt.adapters.lakeflow.sources.delta.changes import (
    Change,
    Unreadable,
    appended_rows,
    as_in,
    is_plain_delete,
    passable_change,
    read_change,
    restarts,
)
from dbt.adapters.lakeflow.sources.delta.corrections import Retraction, corrected_rows, difference
from dbt.adapters.lakeflow.sources.delta.growth import gained_rows
from dbt.adapters.lakeflow.sources.delta.snapshot import TableSnapshot, snapshot_of_table
from dbt.adapters.lakeflow.sources.delta.spec import TableStream
from dbt.adapters.lakeflow.sources.delta.starts import first_version
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import with_file_metadata
from dbt.adapters.lakeflow.sql.quoting import literals, timestamp
from dbt.adapters.lakeflow.wording import counted


class ChangedRows(Unreadable):
    """A stream of new rows has met a commit that changed or deleted some."""


@dataclass(frozen=True)
class Remaining:
    """What one step leaves to the next, which stops at the same version however fast the table grows."""

    version: int
    files: int
    bytes: int


@dataclass(frozen=True)
class NewRows:
    query: str
    position: TablePosition
    # None for the rows that the table had when the stream began.
    change: Change | None = None
    later: Remaining | None = None
    warnings: list[str] = field(default_factory=list)
    # The commits that it has read or passed over, and those that it passed over.
    entries: Sequence[LogEntry] = ()
    skipped: Sequence[LogEntry] = ()
    retraction: Retraction | None = None
    renames: Sequence[tuple[str, str]] = ()


def read_new_rows(
    spark: Spark, stream: TableStream, snapshot: TableSnapshot, since: TablePosition | None, until: int | None
) -> NewRows:
    """Read what a table gained after `since`, as far as its snapshot or the version `until`, or raise Unreadable."""
    if since is None:
        return _first_rows(spark, stream, snapshot)
    if since.files_read is not None and snapshot.is_table_of(since):
        return _rows_of_version(spark, stream, snapshot, since)
    change = None if stream.change_feed else _resumed(spark, snapshot, since)
    passes_restarts = stream.skips_changes or bool(since.passes)
    try:
        return _commits(spark, stream, change or read_change(spark, snapshot, since, passes_restarts), until)
    except Unreadable:
        if stream.change_feed or passes_restarts or not (gained := gained_rows(spark, snapshot, since)):
            raise
    query, change = gained
    return NewRows(query, _moved(since, snapshot), change, entries=change.entries)


def _moved(since: TablePosition, snapshot: TableSnapshot) -> TablePosition:
    """Return the position of a snapshot, with what the stream remembers of its past."""
    return replace(
        snapshot.position,
        inexact_through=since.inexact_through,
        began_at=since.began_at,
        began_empty=since.began_empty,
        first_version=since.first_version,
        skipped=since.skipped,
    )


def _resumed(spark: Spark, snapshot: TableSnapshot, since: TablePosition) -> Change | None:
    """Return the change of a model that was restored and then reset, in which what was undone is a correction."""
    change = passable_change(spark, snapshot, since) if snapshot.is_table_of(since) else None
    resets = [entry for entry in change.entries if entry.restored is not None] if change else []
    if change is None or not resets:
        return None
    undone, undoes_skipped = [], False
    for reset in resets:
        restored = reset.restored or 0
        restore = max((e.version for e in change.entries if restarts(e) and e.version < reset.version), default=-1)
        undone += [entry.version for entry in change.obstacles if restored < entry.version <= restore]
        if not since.skipped or restored >= since.version:
            continue
        read = Table(spark, snapshot.name).log(snapshot.location, restored + 1, since.version)
        if restore < 0 and (read is None or any(e.changes_rows and not e.removes_rows for e in read)):
            raise Unreadable(f"{snapshot.name} was restored to version {restored}, and loads some rows a second time")
        undoes_skipped |= read is None or any(entry.removes_rows and not entry.corrects for entry in read)
    # A change that no RESTORE has undone stops the stream as usual.
    return replace(change, undone=undone, undoes_skipped=undoes_skipped and bool(undone))


def as_inserts(table: str, version: int, time: str) -> str:
    """Return a query for a table's rows in the shape of its change feed."""
    return (
        f"SELECT *, 'insert' AS _change_type, {version}L AS _commit_version, {time} AS _commit_timestamp FROM {table}"
    )


def streamed_snapshot(spark: Spark, stream: TableStream, since: TablePosition | None) -> TableSnapshot:
    """Take a snapshot of a table, if it can be streamed with these options."""
    name, description = stream.name, Table(spark, stream.name).describe()
    if description is None:
        raise ConfigError(f"The streamed table {name} does not exist.", "Build it first, or correct the name.")
    if not description.is_delta:
        raise ConfigError(f"{name} is not a Delta table, so it cannot be streamed.", "Stream its files instead.")
    if description.is_catalog_managed:
        raise ConfigError(
            f"{name} is a catalog-managed Delta table, whose log may lack commits, so it cannot be streamed.",
            "Read it in a materialized_view, which is then recomputed.",
        )
    snapshot = snapshot_of_table(spark, name, description, since)
    if stream.change_feed and not snapshot.position.change_feed:
        raise ConfigError(
            f"{name} has no change data feed to read.",
            f"Turn it on with: ALTER TABLE {name} SET TBLPROPERTIES ({CHANGE_FEED} = true)",
        )
    return snapshot


def _first_rows(spark: Spark, stream: TableStream, snapshot: TableSnapshot) -> NewRows:
    first, latest = first_version(spark, stream, snapshot), snapshot.position.version
    if first is None:
        return _rows_of_version(
            spark, stream, snapshot, replace(snapshot.position, began_at=latest if stream.change_feed else None)
        )
    # Whether the feed was on back then is not known. Appends can be read without it, and Spark says if changes cannot.
    since = replace(snapshot.position, version=first - 1, change_feed=stream.change_feed)
    since = replace(since, began_at=latest, began_empty=True) if stream.starts_at_latest else since
    since = replace(since, first_version=first) if stream.change_feed else since
    since = replace(since, inexact_through=first - 1) if first else since
    try:
        new = _commits(spark, stream, read_change(spark, snapshot, since, passes_restarts=stream.skips_changes), None)
    except Unreadable as why:
        raise ConfigError(f"The stream cannot start at version {first}: {why}.", "Choose a later one.") from None
    return replace(new, change=None, retraction=None, renames=())


def rows_read_so_far(spark: Spark, stream: TableStream, snapshot: TableSnapshot, at: TablePosition) -> str:
    """Return a query for what the table still has of all that a stream has read, or raise Unreadable."""
    if at.files_read is not None:
        raise Unreadable(f"it has read only some of the rows that {stream.name} began with")
    if not snapshot.is_table_of(at) or at.version > snapshot.position.version:
        raise Unreadable(f"{stream.name} was replaced")
    if at.began_at is not None:
        first = at.began_at + 1 if at.began_empty else None
    else:
        first = at.first_version or first_version(spark, stream, snapshot)
    if not stream.change_feed:
        # A later version with the same rows still has its files after a compaction and a VACUUM.
        unread = passable_change(spark, snapshot, at)
        version = at.version + len([*takewhile(lambda entry: not entry.changes_rows, unread.entries if unread else ())])
        if not first:
            return as_in(spark, snapshot, version, f"SELECT * FROM {snapshot.at(version)}")
        gained = difference(spark, snapshot, first - 1, version)
        return copies_of(netted(Changes(gained), snapshot.columns), 1)
    start = replace(at, version=(at.began_at or 0) if first is None else first - 1, change_feed=True)
    change = read_change(spark, snapshot, start).up_to(spark, at.version - start.version)
    changes = _rows_of(spark, stream, change, snapshot)
    if first is not None:
        return changes
    unlimited = replace(stream, max_files=None, max_bytes=None)
    return f"{_rows_of_version(spark, unlimited, snapshot, start).query}\nUNION ALL\n{changes}"


def _rows_of_version(spark: Spark, stream: TableStream, snapshot: TableSnapshot, at: TablePosition) -> NewRows:
    """Read the rows of one version, or under a rate limit those of its next files, oldest first."""
    rows, position, later = snapshot.at(at.version), at, None
    if stream.is_limited or at.files_read is not None:
        rows, file = with_file_metadata(rows, spark.columns_of(f"SELECT * FROM {rows}"))
        # The partitions of a table that was converted to Delta share names, and such files are taken together.
        files = spark.execute(
            f"SELECT min({file}.file_modification_time), {file}.file_name, max({file}.file_size) FROM {rows} "
            "GROUP BY 2 ORDER BY 1, 2"
        ).rows[at.files_read or 0 :]
        count = _fitting(stream, [(1, size) for _, _, size in files])
        rows += f" WHERE {file}.file_name IN ({literals(name for _, name, _ in files[:count])})" if files else ""
        position = replace(at, files_read=(at.files_read or 0) + count if files[count:] else None)
        if files[count:] or at.version < snapshot.position.version:
            later = Remaining(snapshot.position.version, len(files[count:]), sum(size for _, _, size in files[count:]))
    query = f"SELECT * FROM {rows}"
    query = query if at.version == snapshot.position.version else as_in(spark, snapshot, at.version, query)
    if stream.change_feed:
        entries = read_log(spark, snapshot.location, at.version, at.version)
        query = as_inserts(f"({query})", at.version, timestamp(entries[0].commit_time if entries else 0))
    return NewRows(query, position, later=later)


def _commits(spark: Spark, stream: TableStream, change: Change, until: int | None) -> NewRows:
    since, warnings = change.since, []
    ignored = {e.version for e in change.obstacles if stream.ignores_deletes and is_plain_delete(e)}
    asked = [entry.version for entry in change.obstacles] if stream.skips_changes else since.passes or ()
    change = change.without({*ignored, *asked} - set(change.undone))
    if (since.passes or change.undone) and (restart := next(filter(restarts, change.obstacles), None)):
        raise Unreadable(f"{stream.name} had a {restart}")
    waiting = [entry for entry in change.entries if until is None or entry.version <= until]
    count = _fitting(
        stream, [(len(entry.new_files), entry.change_bytes if entry.changes_rows else 0) for entry in waiting]
    )
    is_corrected = not stream.change_feed and any(entry in waiting for entry in change.corrections)
    count = _through_corrections(waiting, change.corrections) if is_corrected else count
    part = change.up_to(spark, count)
    reported = set(part.skipped) - ignored
    if skipped := [entry for entry in part.entries if entry.version in reported]:
        rows = counted(sum(entry.rows for entry in skipped), "row")
        warnings.append(f"Commits that changed rows of {stream.name} were skipped ({len(skipped):,}), with {rows}.")
    # The rows that such a commit added were never read.
    missed = [entry.version for entry in skipped if not entry.only_deletes]
    position = replace(
        _moved(since, part.snapshot),
        inexact_through=missed[-1] if missed else since.inexact_through,
        skipped=since.skipped or bool(part.skipped),
        passes=tuple(each for each in since.passes or () if each > part.snapshot.position.version) or None,
    )
    if not stream.change_feed and (removal := next((e for e in part.obstacles if e.removes_rows), None)):
        raise ChangedRows(f"{stream.name} had rows changed or deleted ({removal})")
    if is_corrected:
        query, retraction = corrected_rows(spark, part, change.snapshot)
    else:
        query, retraction = _rows_of(spark, stream, part, change.snapshot), None
    later, renames = _remaining(waiting[count:]), [entry.rename for entry in change.entries if entry.rename]
    return NewRows(query, position, part, later, warnings, part.entries, skipped, retraction, renames)


def _through_corrections(entries: Sequence[LogEntry], corrections: Sequence[LogEntry]) -> int:
    """Count the commits up to the last correction, with any that follow it and change no rows. They make one step."""
    last = max(number for number, entry in enumerate(entries) if entry in corrections)
    later = (number for number, entry in enumerate(entries) if number > last and entry.changes_rows)
    return next(later, len(entries))


def _fitting(stream: TableStream, units: Sequence[tuple[int, int]]) -> int:
    """Return how many units fit the rate limit, given the files and bytes of each.

    The first that has any is always taken.
    """
    totals = accumulate(units, lambda total, unit: (total[0] + unit[0], total[1] + unit[1]))
    taken = (0, 0)
    for count, total in enumerate(totals):
        is_over = total[0] > (stream.max_files or total[0]) or total[1] > (stream.max_bytes or total[1])
        if is_over and any(taken) and total != taken:
            return count
        taken = total
    return len(units)


def _remaining(entries: Sequence[LogEntry]) -> Remaining | None:
    files, size = sum(len(entry.new_files) for entry in entries), sum(entry.change_bytes for entry in entries)
    return Remaining(entries[-1].version, files, size) if entries else None


def _rows_of(spark: Spark, stream: TableStream, change: Change, latest: TableSnapshot) -> str:
    """Return a query for what a change gives the stream, in the columns that the table has now."""
    snapshot = change.snapshot
    if stream.change_feed and not change.has_rows:
        return f"{as_inserts(latest.at(), 0, timestamp(0))} WHERE false"
    if stream.change_feed:
        return feed_rows(spark, change, latest)
    query = appended_rows(spark, change)
    return query if snapshot.columns == latest.columns else as_in(spark, latest, snapshot.position.version, query)
