"""Make sure that a model's quarantine exists and can take its rows, before the commit that promises them."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.checkpoint.checkpoint import Outbox, SideTable
from dbt.adapters.lakeflow.checkpoint.outbox import outbox_query
from dbt.adapters.lakeflow.checkpoint.side_tables import (
    QUARANTINE,
    create_side_table,
    read_stamp,
    remember_repairs,
    rewrite_side_table,
)
from dbt.adapters.lakeflow.config.rules import casts_of
from dbt.adapters.lakeflow.errors import StateError
from dbt.adapters.lakeflow.expectations.casts import as_text
from dbt.adapters.lakeflow.expectations.evaluation import routed
from dbt.adapters.lakeflow.expectations.quarantine import (
    QUARANTINE_COLUMNS,
    held_as,
    quarantine_of,
    with_quarantine_columns,
)
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.quoting import identifiers
from dbt.adapters.lakeflow.update.columns import cast_columns
from dbt.adapters.lakeflow.update.schema_evolution import Growth, grow_side_table, loses_values
from dbt.adapters.lakeflow.update.transaction import Attempt


def quarantines(attempt: Attempt) -> bool:
    """A rebuild also empties a quarantine that no rule uses any more."""
    before = attempt.progress.last_seen
    had_one = bool(attempt.rebuild) and before is not None and QUARANTINE in before.sides
    return had_one or any(rule.action == "quarantine" for rule in attempt.model.rules)


def quarantined_rows(attempt: Attempt, routed_rows: TableName, columns: Sequence[Column], count: int) -> Outbox:
    held = [*held_as(columns, attempt.model.judging_rules), *((name, name) for name in QUARANTINE_COLUMNS)]
    return Outbox(count, routed_rows.parts, "quarantine", columns=held)


def owe_quarantine(attempt: Attempt, rows: Outbox) -> None:
    name = quarantine_of(attempt.model.table)
    if attempt.rebuild:
        stamp = read_stamp(attempt.spark, name)
        if stamp is not None and (stamp.kind != QUARANTINE or (stamp.sequence or 0) >= attempt.sequence):
            raise _in_the_way(name)
        attempt.owe(QUARANTINE, rows, name)
        return
    _ensure(attempt, outbox_query(rows))
    attempt.owe(QUARANTINE, rows, even_none=_make_room(attempt, outbox_query(rows)))
    # Our write will hide the edit from later runs, and log clean-up will take it in the end.
    if attempt.progress.is_quarantine_edited and attempt.sides[QUARANTINE].outbox:
        remember_repairs(attempt.spark, name)


def ensure_quarantine(attempt: Attempt, rows: TypedRows) -> None:
    """Create it, empty, for a rule that was added to a model which has no new input."""
    if quarantines(attempt):
        own = f"SELECT {identifiers(column.name for column in rows.columns)} FROM (\n{rows.query}\n) WHERE false"
        texts = dict.fromkeys(casts_of(attempt.model.rules), "string")
        unjudged = routed(cast_columns(own, rows.columns, texts), (), {})
        shaped = with_quarantine_columns(unjudged, rows.columns, attempt.clock, attempt.invocation)
        names = (*(column.name for column in rows.columns), *QUARANTINE_COLUMNS)
        _ensure(attempt, f"SELECT {identifiers(names)} FROM ({shaped})")


def _ensure(attempt: Attempt, shape: str) -> None:
    if QUARANTINE in attempt.sides:
        return
    name = quarantine_of(attempt.model.table)
    stamp = read_stamp(attempt.spark, name)
    if stamp is None or (stamp.kind == QUARANTINE and stamp.tampering):
        # Below the sequence of this update, whose rows are appended afterwards.
        side = SideTable(name.parts, attempt.id, attempt.sequence - 1)
        create_side_table(attempt.spark, QUARANTINE, side, f"SELECT * FROM ({shape}) WHERE false")
        stamp = read_stamp(attempt.spark, name)
    if stamp is None or stamp.identity is None or stamp.kind != QUARANTINE or stamp.tampering:
        raise _in_the_way(name)
    if (stamp.sequence or 0) >= attempt.sequence:
        raise _in_the_way(name)
    attempt.sides[QUARANTINE] = SideTable(name.parts, stamp.identity, stamp.sequence or 0)


def _make_room(attempt: Attempt, rows: str) -> bool:
    """True if the rows bring new columns."""
    spark, side = attempt.spark, attempt.sides[QUARANTINE]
    table, casts = TableName(side.name), casts_of(attempt.model.rules)
    held = spark.columns_of(f"SELECT * FROM {table.sql}")
    if retyped := [column for column in held if column.name.lower() in casts and column.type != "string"]:
        items = ", ".join(f"{as_text(c)} AS {c.sql}" if c in retyped else c.sql for c in held)
        rewrite_side_table(spark, side, f"SELECT {items} FROM {table.sql}")
        held = spark.columns_of(f"SELECT * FROM {table.sql}")
    incoming = spark.columns_of(rows)
    # A column that holds text takes any plain value, as it must once its expect_type is removed.
    texts = [
        each.incoming
        for each in Growth.of(held, incoming).retyped
        if each.stored.type == "string" and isinstance(each.type, str) and loses_values(spark, table, each)
    ]
    return bool(grow_side_table(spark, side, held, [column for column in incoming if column not in texts]).added)


def _in_the_way(name: TableName) -> StateError:
    return StateError(f"{name} exists, but is not this model's quarantine.", "Rename it, or drop it.")
