"""Show that an input still holds all that a model has read from it.

Each function gives what a rebuild would lose, as the rest of a sentence about it, or nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint.checkpoint import Backfill, TablePosition
from dbt.adapters.lakeflow.config.paths import Places
from dbt.adapters.lakeflow.delta.log import LogEntry, read_log
from dbt.adapters.lakeflow.delta.table import describe
from dbt.adapters.lakeflow.errors import SparkError, StateError
from dbt.adapters.lakeflow.sources.delta.change_feed import feed_rows
from dbt.adapters.lakeflow.sources.delta.changes import Pin, Unreadable, is_other_commit, pin_table, read_change
from dbt.adapters.lakeflow.sources.files.digests import digests_of
from dbt.adapters.lakeflow.sources.files.ledger import Ledger
from dbt.adapters.lakeflow.sources.files.listing import list_files
from dbt.adapters.lakeflow.sources.files.moves import find_moves, unpacked
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec, read_files_spec
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.values import comparable

_TAKES_VALUES = ("DROP COLUMNS", "REPLACE COLUMNS", "CREATE OR REPLACE", "REPLACE TABLE", "CLONE")


def lost_files(ledger: Ledger, selections: Sequence[FilesSpec]) -> Iterator[str]:
    """Each loaded version of a file must be there, or a file with the same content that one of `selections` reads."""
    spec = ledger.spec
    present = {file.name: file for file in list_files(ledger.spark, spec).new}
    loaded = ledger.loaded()
    kept = {e for e in loaded if e.file.name in present and e.file.is_same_version(present[e.file.name])}
    missing = [entry for entry in loaded if entry not in kept]
    if not missing:
        return
    selected = {file for each in selections for file in list_files(ledger.spark, each).new}
    others = sorted(selected - {present[entry.file.name] for entry in kept})
    moved = {move.origin.file for move in find_moves(ledger, others)} if others else set()
    # By name, as each of two files with the same content has rows of its own.
    contents = {(unpacked(entry.file.name), entry.digest) for entry in kept}
    for kind in {entry.digest[0] for entry in missing if entry.digest and entry.file.name in present}:
        touched = [present[entry.file.name] for entry in missing if entry.file.name in present]
        digests = digests_of(ledger.spark, spec, sorted(set(touched)), kind)
        contents |= {(unpacked(name), digest) for name, digest in digests.items()}
    unmoved = (entry for entry in missing if entry.file not in moved)
    lost = [e.file.name for e in unmoved if not (e.digest and (unpacked(e.file.name), e.digest) in contents)]
    if gone := [name for name in lost if name not in present]:
        yield f"would lose the rows of loaded files that are gone ({len(gone):,}), such as {spec.shown(gone[0])}"
    if overwritten := [name for name in lost if name in present]:
        yield (
            f"would lose the rows of earlier versions of files ({len(overwritten):,}), "
            f"such as {spec.shown(overwritten[0])}"
        )


def lost_rows(spark: Spark, name: str, at: TablePosition) -> Iterator[str]:
    """A table holds them if it has only gained rows, was rebuilt with no loss, or is found to have each of them."""
    if (pin := _pin(spark, name, at)) is None:
        yield f"would lose the rows that it has read from {name}, which is gone"
        return
    latest = pin.position.version
    is_same_log = latest >= at.version and (pin.is_table_of(at) or not is_other_commit(spark, pin.location, at))
    entries = read_log(spark, pin.location, at.version + 1, latest) if is_same_log and latest > at.version else []
    if not is_same_log or entries is None or not (pin.is_table_of(at) or entries):
        yield f"may lose rows that it has read from {name}, which was made anew or no longer has its log of that time"
    elif (removal := _first_removal(entries)) and not _has_every_row(spark, pin, at.version):
        yield f"would lose rows that have been changed or deleted in {name} since it read them ({removal})"


def lost_changes(spark: Spark, name: str, at: TablePosition, first: int) -> Iterator[str]:
    """For a change feed that was read from the version `first` on, which is read again to find out."""
    try:
        if (pin := _pin(spark, name, at)) is None or not pin.is_table_of(at):
            raise Unreadable(f"{name} is gone or was replaced")
        change = read_change(spark, pin, replace(pin.position, version=first - 1, change_feed=True))
        if change.has_rows:
            spark.execute(f"SELECT count(to_json(struct(*))) FROM ({feed_rows(spark, change, pin)})")
    except (Unreadable, StateError, SparkError):
        yield f"would lose changes that it has read from {name} since version {first}, which cannot be read again"


def lost_backfill(spark: Spark, backfill: Backfill, places: Places) -> Iterator[str]:
    if backfill.tables is None:
        yield f"may lose the rows of the backfill {backfill.label}, as nothing shows that its input is still the same"
        return
    for name, at in backfill.tables.items():
        yield from lost_rows(spark, name, at)
    for location, (size, newest) in backfill.listings.items():
        listed = list_files(spark, read_files_spec(FileCall(location, ()), places)).new
        old = [file for file in listed if file.modified <= newest]
        if (len(old), sum(file.size for file in old)) != (backfill.files[location], size):
            yield f"would lose the rows of files that a backfill loaded from {location}, which are gone or changed"


def exists(spark: Spark, name: str) -> bool:
    return describe(spark, TableName(tuple(name.split(".")))) is not None


def _pin(spark: Spark, name: str, at: TablePosition) -> Pin | None:
    table = TableName(tuple(name.split(".")))
    found = describe(spark, table)
    return pin_table(spark, table, found, at) if found and found.is_delta else None


def _first_removal(entries: list[LogEntry]) -> LogEntry | None:
    """A full refresh that lost nothing has made up for a RESTORE before it."""
    rebuilt = max((entry.version for entry in entries if entry.loses_nothing), default=-1)
    for entry in entries:
        is_made_up_for = entry.loses_nothing or (entry.operation == "RESTORE" and entry.version < rebuilt)
        if (entry.removes_rows or entry.operation.startswith(_TAKES_VALUES)) and not is_made_up_for:
            return entry
    return None


def _has_every_row(spark: Spark, pin: Pin, version: int) -> bool:
    try:
        columns = spark.columns_of(f"SELECT * FROM {pin.at(version)}")
        items = ", ".join(comparable(column.sql, column.tree) for column in columns)
        lacking = f"SELECT {items} FROM {pin.at(version)} EXCEPT ALL SELECT {items} FROM {pin.at()}"
        return not spark.execute(f"SELECT 1 FROM ({lacking}) LIMIT 1").rows
    except SparkError:
        return False
