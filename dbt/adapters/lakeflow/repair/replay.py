"""Evaluate the rows of a quarantine again, and move those that pass into the model.

It is an update like any other: its commit enqueues the results for the quarantine, which gets them exactly once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.cdc.retention import is_below
from dbt.adapters.lakeflow.checkpoint import side_tables
from dbt.adapters.lakeflow.checkpoint.checkpoint import Cause
from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.checkpoint.outbox import ACTION, KEPT, Content, Outbox
from dbt.adapters.lakeflow.checkpoint.quarantine import (
    FAILED_EXPECTATIONS,
    MOVED,
    QUARANTINE_COLUMNS,
    ROW_ID,
    quarantine_of,
    with_row_ids,
)
from dbt.adapters.lakeflow.checkpoint.side_status import QUARANTINE
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.rules import Cast, Rule, casts_of
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.expectations.casts import typed
from dbt.adapters.lakeflow.expectations.evaluation import BROKEN, DUPLICATE, helper_columns, with_actions
from dbt.adapters.lakeflow.expectations.held_keys import keys_in_update
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.materializations.append import append
from dbt.adapters.lakeflow.materializations.apply_changes.from_events import fold_events
from dbt.adapters.lakeflow.materializations.apply_changes.journal import Journal
from dbt.adapters.lakeflow.sql.names import Column, by_name
from dbt.adapters.lakeflow.sql.quoting import identifiers, literal
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh
from dbt.adapters.lakeflow.update.plan import Plan
from dbt.adapters.lakeflow.update.schema_evolution import SchemaDiff
from dbt.adapters.lakeflow.update.transaction import Transaction

_LABELS_BEFORE = "__lakeflow_labels"


@dataclass(frozen=True, kw_only=True)
class Replay(Plan):
    # With a rule for each column that the quarantine holds as text.
    rules: tuple[Rule, ...]
    # A query for the quarantine's rows, each with its id and its action.
    results: str
    # The columns of the rows that pass, and for `apply_changes`, its journal.
    row_columns: list[Column]
    journal: Journal | None

    def execute(self, transaction: Transaction) -> Outcome:
        context = transaction.context
        assert context.state is not None
        passed, results, has_news = self._store(transaction)
        left = results.count - passed.count
        reason = (
            f"{passed.count:,} moved from quarantine, {left:,} left" if results.count else "its quarantine is empty"
        )
        if not has_news:
            transaction.roll_back()
            return Outcome(Refresh.NO_OP, "replay", reason)
        side_tables.remember_repairs(context.spark, quarantine_of(context.model.table))
        transaction.enqueue(QUARANTINE, results)
        if not passed.count:
            written = transaction.write_no_rows(context.state, Cause.REPLAY)
        elif self.journal:
            versions = fold_events(transaction, self.journal, passed)
            state = replace(context.state, changes=versions.state)
            written = self.journal.new.write(transaction, versions, state, Cause.REPLAY)
        else:
            diff = SchemaDiff.of(context.stored_columns, self.row_columns)
            written = append(transaction, TypedRows(passed.query, self.row_columns), diff, context.state, Cause.REPLAY)
        return Outcome(Refresh.INCREMENTAL, "replay", reason, written, Counts(replayed=passed.count))

    def _store(self, transaction: Transaction) -> tuple[Outbox, Outbox, bool]:
        """Store the results. Return the rows that pass, the results of all rows, and whether any of those is new."""
        told = (ROW_ID, MOVED, FAILED_EXPECTATIONS)
        # One whose key the table has got meanwhile stays, under the name of that config.
        failed = f"if({ACTION} = {literal(DUPLICATE)}, array('deduplicate_by'), coalesce({BROKEN}, array()))"
        items = f"{ACTION} = {literal(KEPT)} AS {MOVED}, {failed} AS {FAILED_EXPECTATIONS}"
        table = transaction.store("outbox", f"SELECT *, {items} FROM ({self.results})")
        is_relabelled = f"NOT {FAILED_EXPECTATIONS} <=> {_LABELS_BEFORE}"
        total, moved, relabelled = transaction.context.spark.row(
            f"SELECT count(*), count_if({MOVED}), count_if({is_relabelled}) FROM {table.sql}"
        )
        return (
            Outbox(moved, table.parts, KEPT, (*helper_columns(self.rules), _LABELS_BEFORE, *told)),
            Outbox(total, table.parts, columns=[(name, name) for name in told], content=Content.RESULTS),
            bool(moved or relabelled),
        )


def needs_no_replay(model: ModelSpec) -> str | None:
    if model.changes and model.changes.from_snapshot:
        return "a snapshot applies whole and in its turn, so a row comes back with the next one that has it right"
    if model.kind in ("materialized_view", "table"):
        return "its quarantine holds the rows that fail now, so `dbt run` takes in those whose source or rule is fixed"
    return None


def plan_replay(context: Context) -> Plan:
    spark, quarantine = context.spark, context.side_table(QUARANTINE)
    if quarantine is None:
        return Plan(refresh=Refresh.NO_OP, reason="it has no quarantine")
    snapshot = f"{quarantine.sql} VERSION AS OF {Table(spark, quarantine).version()}"
    stored = spark.columns_of(f"SELECT * FROM {snapshot}")
    own = [column for column in stored if column.name not in QUARANTINE_COLUMNS]
    listed = identifiers(column.name for column in own)
    rules = (*context.model.rules, *_type_rules(context, own))
    labels = f"{FAILED_EXPECTATIONS} AS {_LABELS_BEFORE}"
    waiting = f"SELECT {listed}, {ROW_ID}, {labels} FROM ({with_row_ids(snapshot, stored)})"
    rows = typed(waiting, [*own, Column(ROW_ID, "bigint"), Column(_LABELS_BEFORE, "array<string>")], rules)
    plain, journal = f"SELECT {listed} FROM {snapshot}", None
    if context.model.changes:
        journal = Journal.of(replace(context, model=replace(context.model, rules=rules)), plain)
        new, horizon = journal.new, journal.horizon
        results = with_actions(new.events_of(rows), rules, new.exemptions, horizon and is_below(new.shape, horizon))
        columns = new.rows.columns
    else:
        columns = TypedRows.of(spark, plain, rules).columns
        results = with_actions(rows, rules, {}, keys=keys_in_update(context, TypedRows(rows, columns)))
    return Replay(
        refresh=Refresh.INCREMENTAL,
        reason="the rows of its quarantine are evaluated again",
        technique="replay",
        rules=rules,
        results=results,
        row_columns=columns,
        journal=journal,
    )


def _type_rules(context: Context, columns: Sequence[Column]) -> list[Rule]:
    """Return a rule for each column that is still text in the quarantine, after its expect_type was removed."""
    stored, casts = by_name(context.stored_columns), casts_of(context.model.rules)
    return [
        Rule.casting(
            f"type_of_{column.name}", Cast(column.name, str(stored[name].tree)), {"on_violation": "quarantine"}
        )
        for name, column in by_name(columns).items()
        if column.type == "string" and name in stored and stored[name].type != "string" and name not in casts
    ]
