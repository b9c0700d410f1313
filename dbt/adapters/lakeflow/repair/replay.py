"""Judge the rows of a quarantine again, and move those that pass into the model.

It is an update like any other: the model's commit promises the quarantine its verdicts, so they follow exactly once.
"""

from collections.abc import Sequence
from dataclasses import replace

from dbt.adapters.lakeflow.cdc.retention import is_below
from dbt.adapters.lakeflow.checkpoint import outbox
from dbt.adapters.lakeflow.checkpoint.checkpoint import Counts, Outbox
from dbt.adapters.lakeflow.checkpoint.quarantine import MOVED, ROW_ID, with_row_ids
from dbt.adapters.lakeflow.checkpoint.side_tables import QUARANTINE, remember_repairs
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.rules import Cast, Rule, casts_of
from dbt.adapters.lakeflow.delta.history import latest_version
from dbt.adapters.lakeflow.expectations.casts import typed
from dbt.adapters.lakeflow.expectations.enforcement import Batch
from dbt.adapters.lakeflow.expectations.evaluation import BROKEN, KEPT, ROUTE, added_by_routing, routed
from dbt.adapters.lakeflow.expectations.quarantine import FAILED_EXPECTATIONS, QUARANTINE_COLUMNS
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.materializations.append import append
from dbt.adapters.lakeflow.materializations.apply_changes.from_events import apply_batch
from dbt.adapters.lakeflow.materializations.apply_changes.journal import Journal
from dbt.adapters.lakeflow.sql.names import Column, TableName, by_name
from dbt.adapters.lakeflow.sql.quoting import identifiers, literal
from dbt.adapters.lakeflow.streaming.micro_batch import Feed
from dbt.adapters.lakeflow.update.outcome import Outcome, RowChanges
from dbt.adapters.lakeflow.update.schema_evolution import Growth
from dbt.adapters.lakeflow.update.transaction import Attempt

_LABELS_BEFORE = "__lakeflow_labels"


def needs_no_replay(model: ModelSpec) -> str | None:
    if model.changes and model.changes.from_snapshot:
        return "a snapshot applies whole and in its turn, so a row comes back with the next one that has it right"
    if model.kind in ("materialized_view", "table"):
        return "its quarantine holds the rows that fail now, so `dbt run` takes in those whose source or rule is fixed"
    return None


def replay(attempt: Attempt) -> Outcome:
    spark, side = attempt.spark, attempt.sides.get(QUARANTINE)
    if side is None:
        return Outcome.idle("it has no quarantine")
    quarantine = TableName(side.name)
    pinned = f"{quarantine.sql} VERSION AS OF {latest_version(spark, quarantine.sql)}"
    held = spark.columns_of(f"SELECT * FROM {pinned}")
    own = [column for column in held if column.name not in QUARANTINE_COLUMNS]
    listed = identifiers(column.name for column in own)
    attempt.model = replace(attempt.model, rules=(*attempt.model.rules, *_type_rules(attempt, own)))
    rules, plain = attempt.model.rules, f"SELECT {listed} FROM {pinned}"

    waiting = (
        f"SELECT {listed}, {ROW_ID}, {FAILED_EXPECTATIONS} AS {_LABELS_BEFORE} FROM ({with_row_ids(pinned, held)})"
    )
    rows = typed(waiting, [*own, Column(ROW_ID, "bigint"), Column(_LABELS_BEFORE, "array<string>")], rules)
    if attempt.model.changes:
        journal = Journal.of(attempt, Feed([plain]))
        new, horizon = journal.new, journal.horizon
        verdicts = routed(new.events_of(rows), rules, new.exemptions, horizon and is_below(new.shape, horizon))
    else:
        attempt.columns = TypedRows.of(spark, plain, rules).columns
        growth = Growth.of(attempt.stored_columns, attempt.columns)
        verdicts = routed(rows, rules, {})

    kept, judged, has_news = _store(attempt, verdicts)
    left = judged.count - kept.count
    reason = f"{kept.count:,} moved from quarantine, {left:,} left" if judged.count else "its quarantine is empty"
    if not has_news:
        attempt.discard_outboxes()
        return Outcome("no_op", "replay", reason)
    remember_repairs(spark, quarantine)
    attempt.owe(QUARANTINE, judged)
    progress = attempt.unchanged_progress | {"cause": "replay"}
    if not kept.count:
        attempt.write_no_rows(**progress)
        written = RowChanges()
    elif attempt.model.changes:
        written = apply_batch(journal, Batch(outbox.outbox_query(kept), outbox=kept), lambda: progress, Feed()).rows
    else:
        written = append(attempt, outbox.outbox_query(kept), growth, progress)
    return Outcome("incremental", "replay", reason, written, Counts(replayed=kept.count))


def _type_rules(attempt: Attempt, held: Sequence[Column]) -> list[Rule]:
    """A column stays text in the quarantine after its expect_type is removed, and must still fit the table."""
    stored, casts = by_name(attempt.stored_columns), casts_of(attempt.model.rules)
    return [
        Rule.casting(
            f"type_of_{column.name}", Cast(column.name, str(stored[name].tree)), {"on_violation": "quarantine"}
        )
        for name, column in by_name(held).items()
        if column.type == "string" and name in stored and stored[name].type != "string" and name not in casts
    ]


def _store(attempt: Attempt, verdicts: str) -> tuple[Outbox, Outbox, bool]:
    """The rows that pass, the verdicts on all rows, and whether any of those is new."""
    table, told = attempt.new_outbox("outbox"), (ROW_ID, MOVED, FAILED_EXPECTATIONS)
    items = f"{ROUTE} = {literal(KEPT)} AS {MOVED}, coalesce({BROKEN}, array()) AS {FAILED_EXPECTATIONS}"
    outbox.store(attempt.spark, table, f"SELECT *, {items} FROM ({verdicts})")
    total, moved, relabelled = attempt.spark.row(
        f"SELECT count(*), count_if({MOVED}), count_if(NOT {FAILED_EXPECTATIONS} <=> {_LABELS_BEFORE}) FROM {table.sql}"
    )
    return (
        Outbox(moved, table.parts, KEPT, (*added_by_routing(attempt.model.rules), _LABELS_BEFORE, *told)),
        Outbox(total, table.parts, columns=[(name, name) for name in told], holds="verdicts"),
        bool(moved or relabelled),
    )
