"""The ledger, journal and quarantine, which follow a model's commit by way of its outbox."""

import string
from dataclasses import dataclass
from itertools import takewhile

from dbt.adapters.lakeflow.checkpoint.checkpoint import Outbox, SideTable
from dbt.adapters.lakeflow.checkpoint.commit import guarded_write, is_conflict, note_setting
from dbt.adapters.lakeflow.checkpoint.outbox import outbox_query
from dbt.adapters.lakeflow.checkpoint.quarantine import apply_change, apply_verdicts
from dbt.adapters.lakeflow.config.layout import Layout
from dbt.adapters.lakeflow.delta.ddl import append_statement, create_statement, set_properties
from dbt.adapters.lakeflow.delta.history import history
from dbt.adapters.lakeflow.delta.retyping import replacement
from dbt.adapters.lakeflow.delta.table import (
    CHANGE_FEED,
    IDENTITY,
    KIND,
    NOT_FOUND,
    create_schema,
    describe,
    properties,
)
from dbt.adapters.lakeflow.delta.vacuum import KEPT_FOR_READERS
from dbt.adapters.lakeflow.errors import SparkError, Superseded
from dbt.adapters.lakeflow.expectations.quarantine import FAILED_EXPECTATIONS, STAMPS
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName

LEDGER = "ledger"
JOURNAL = "journal"
QUARANTINE = "quarantine"
_STAMP_KEY = "lakeflow_sequence"
# On a quarantine. It outlasts the history, which is otherwise the only sign that users have put work into its rows.
_REPAIRED = "lakeflow.repaired"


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
    # Someone else's change to its rows since our last write.
    edit: str | None


def read_stamp(spark: Spark, table: TableName) -> Stamp | None:
    try:
        marks = properties(spark, table)
    except SparkError as error:
        if error.is_any(*NOT_FOUND):
            return None
        raise
    sequence, tampering, edit, oldest = None, None, None, 0
    for commit in history(spark, table.sql) if IDENTITY in marks else ():
        oldest = commit.version
        if (sequence := commit.note(_STAMP_KEY)) is not None:
            break
        if commit.starts_over:
            tampering = str(commit)
        elif commit.may_change_rows:
            edit = str(commit)
    return Stamp(marks.get(IDENTITY), marks.get(KIND), sequence, sequence is None and oldest > 0, tampering, edit)


def follow(spark: Spark, role: str, side: SideTable) -> None:
    """Write what the side table is owed. The guard makes it harmless to do so twice, or in two runs at once."""
    if side.outbox is None:
        return
    table = TableName(side.name)
    try:
        if side.after is None:
            create_side_table(spark, role, side, outbox_query(side.outbox))
        else:
            statement, light = _statement(spark, table, side.outbox), side.outbox.table is None
            guarded_write(spark, statement, side.sequence, _STAMP_KEY, side.sequence, light)
    except SparkError as error:
        if _reached(read_stamp(spark, table), side):
            return
        if is_conflict(error):
            raise Superseded(f"Another writer changed {table}.", "Run the model again.") from None
        raise


def create_side_table(spark: Spark, role: str, side: SideTable, query: str) -> None:
    table = TableName(side.name)
    create_schema(spark, table.schema)
    # REPLACE also takes over the folder of a table whose creation was cut short.
    replacing = properties(spark, table) if describe(spark, table) else {}
    statement = create_statement(table, query, spark.columns_of(query), Layout(), _marks(role, side), replacing)
    guarded_write(spark, statement, side.sequence, _STAMP_KEY, side.sequence)


def rewrite_side_table(spark: Spark, side: SideTable, query: str) -> None:
    """The same rows in other types. It stays the table that the record knows, at the same sequence."""
    table = TableName(side.name)
    rewritten = replacement(spark, table, query, {_REPAIRED: "true"} if repairs_in(spark, table) else {})
    with spark.settings(note_setting(_STAMP_KEY, side.sequence)):
        spark.execute(rewritten.statement)
    set_properties(spark, table, rewritten.properties, properties(spark, table))


def repairs_in(spark: Spark, quarantine: TableName) -> str | None:
    """Where users' repairs show, if they made any."""
    found = describe(spark, quarantine)
    if found is None or not found.is_delta:
        return None
    for commit in takewhile(lambda commit: not commit.starts_over, history(spark, quarantine.sql)):
        if commit.operation in ("UPDATE", "MERGE", "WRITE") and commit.note(_STAMP_KEY) is None:
            return f"{quarantine} ({commit})"
    return str(quarantine) if _REPAIRED in found.plain_properties else None


def remember_repairs(spark: Spark, quarantine: TableName) -> None:
    if _REPAIRED not in properties(spark, quarantine) and repairs_in(spark, quarantine):
        set_properties(spark, quarantine, {_REPAIRED: "true"}, {})


def recover(spark: Spark, role: str, side: SideTable, stamp: Stamp | None, users_may_edit: bool = False) -> str | None:
    """Bring the side table up to the record. Returns why that cannot be proved, if it cannot."""
    table = TableName(side.name)
    edit = stamp.edit if stamp and not users_may_edit else None
    if side.outbox is not None and _still_owed(stamp, side) and not (edit and side.after is not None):
        if _intact(spark, side.outbox):
            follow(spark, role, side)
        stamp = read_stamp(spark, table)
    role = role.rstrip(string.digits)
    if stamp is None:
        return f"its {role} {table} is missing"
    if stamp.identity != side.identity:
        # A table beside the model may hold the user's own rows, so not even a full refresh replaces it.
        is_in_the_way = role == QUARANTINE and stamp.kind != QUARANTINE
        return f"its {role} {table} was replaced{' by a table that you must first rename or drop' * is_in_the_way}"
    if tampering := stamp.tampering or (None if users_may_edit else stamp.edit):
        return f"the history of its {role} {table} shows {tampering}"
    if not _reached(stamp, side) and not stamp.cleaned:
        return f"its {role} {table} lacks the rows of an update"
    if role != QUARANTINE and (stamp.sequence or 0) > side.sequence:
        return f"its {role} {table} has a later update than it has itself, as after its folder was put back"
    return None


def is_owed(spark: Spark, side: SideTable) -> bool:
    return side.outbox is not None and _still_owed(read_stamp(spark, TableName(side.name)), side)


def _marks(role: str, side: SideTable) -> dict[str, str]:
    # A replay finds a quarantine's rows by their ids.
    switches = {CHANGE_FEED: "true", "delta.enableRowTracking": "true", **KEPT_FOR_READERS}
    switches = switches if role == QUARANTINE else {}
    return {IDENTITY: side.identity, KIND: role, **switches}


def _statement(spark: Spark, table: TableName, outbox: Outbox) -> str:
    query = outbox_query(outbox)
    if outbox.holds == "rows":
        return append_statement(table, query)
    columns = spark.columns_of(f"SELECT * FROM {table.sql}")
    if outbox.holds == "change":
        return apply_change(query, table.sql, columns, STAMPS)
    return apply_verdicts(query, table.sql, columns, FAILED_EXPECTATIONS)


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
