"""The ledger, journal and quarantine, which follow a model's commit by way of its outbox."""

from dataclasses import dataclass

from dbt.adapters.lakeflow.delta.commit import guarded_write, is_conflict
from dbt.adapters.lakeflow.delta.ddl import append_statement, create_statement
from dbt.adapters.lakeflow.delta.history import history
from dbt.adapters.lakeflow.delta.outbox import outbox_query
from dbt.adapters.lakeflow.delta.record import Outbox, SideTable
from dbt.adapters.lakeflow.delta.tables import (
    CHANGE_FEED,
    IDENTITY,
    KIND,
    NOT_FOUND,
    create_schema,
    describe,
    properties,
)
from dbt.adapters.lakeflow.errors import SparkError, Superseded
from dbt.adapters.lakeflow.spec.model import Layout
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.transport.client import Spark

LEDGER = "ledger"
JOURNAL = "journal"
QUARANTINE = "quarantine"
_STAMP_KEY = "lakeflow_sequence"


@dataclass(frozen=True)
class Stamp:
    """What a side table says about itself."""

    identity: str | None
    kind: str | None
    # None when its history shows no write of ours.
    sequence: int | None
    # Whether its history has been cleaned up, so that a write of ours may have been lost from it.
    cleaned: bool
    tampering: str | None


def read_stamp(spark: Spark, table: TableName) -> Stamp | None:
    try:
        marks = properties(spark, table)
    except SparkError as error:
        if error.is_any(*NOT_FOUND):
            return None
        raise
    sequence, tampering, oldest = None, None, 0
    for commit in history(spark, table.sql) if IDENTITY in marks else ():
        oldest = commit.version
        if (sequence := commit.note(_STAMP_KEY)) is not None:
            break
        # Users repair and discard quarantined rows; the other side tables are ours alone.
        if commit.starts_over or (commit.may_change_rows and marks.get(KIND) != QUARANTINE):
            tampering = str(commit)
    return Stamp(marks.get(IDENTITY), marks.get(KIND), sequence, sequence is None and oldest > 0, tampering)


def follow(spark: Spark, role: str, side: SideTable) -> None:
    """Write what the side table is owed. The guard makes it harmless to do so twice, or in two runs at once."""
    if side.outbox is None:
        return
    table = TableName(side.name)
    try:
        query = outbox_query(side.outbox)
        if side.after is None:
            create_side_table(spark, role, side, query)
        else:
            guarded_write(spark, append_statement(table, query), side.sequence, _STAMP_KEY, side.sequence)
    except SparkError as error:
        if _reached(read_stamp(spark, table), side):
            return
        if is_conflict(error):
            raise Superseded(f"Another writer changed {table}.", "Run the model again.") from None
        raise


def create_side_table(spark: Spark, role: str, side: SideTable, query: str) -> None:
    table = TableName(side.name)
    create_schema(spark, table.schema)
    marks = {IDENTITY: side.identity, KIND: role} | ({CHANGE_FEED: "true"} if role == QUARANTINE else {})
    # REPLACE also takes over the folder of a table whose creation was cut short.
    replacing = properties(spark, table) if describe(spark, table) else {}
    statement = create_statement(table, query, spark.columns_of(query), Layout(), marks, replacing)
    guarded_write(spark, statement, side.sequence, _STAMP_KEY, side.sequence)


def recover(spark: Spark, role: str, side: SideTable) -> str | None:
    """Bring the side table up to the record. Returns why that cannot be proved, if it cannot."""
    table = TableName(side.name)
    stamp = read_stamp(spark, table)
    if side.outbox is not None and _still_owed(stamp, side):
        if _intact(spark, side.outbox):
            follow(spark, role, side)
        stamp = read_stamp(spark, table)
    if stamp is None:
        return f"its {role} {table} is missing"
    if stamp.identity != side.identity:
        return f"its {role} {table} was replaced"
    if stamp.tampering:
        return f"the history of its {role} {table} shows {stamp.tampering}"
    if not _reached(stamp, side) and not stamp.cleaned:
        return f"its {role} {table} lacks the rows of an update"
    return None


def is_owed(spark: Spark, side: SideTable) -> bool:
    return side.outbox is not None and _still_owed(read_stamp(spark, TableName(side.name)), side)


def _reached(stamp: Stamp | None, side: SideTable) -> bool:
    return stamp is not None and stamp.sequence is not None and stamp.sequence >= side.sequence


def _still_owed(stamp: Stamp | None, side: SideTable) -> bool:
    if side.after is None:
        return stamp is None or (stamp.identity != side.identity and not _reached(stamp, side))
    if stamp is None or stamp.identity != side.identity or stamp.tampering:
        return False
    return stamp.sequence == side.after or stamp.cleaned


def _intact(spark: Spark, outbox: Outbox) -> bool:
    try:
        return spark.count(outbox_query(outbox)) == outbox.count
    except SparkError as error:
        if error.is_any(*NOT_FOUND, "FAILED_READ_FILE"):
            return False
        raise
