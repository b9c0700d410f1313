"""What a model would make of a unit test's rows: its first build, run with every write held back."""

from collections.abc import Sequence
from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint.outbox import ACTION, KEPT
from dbt.adapters.lakeflow.checkpoint.quarantine import FAILED_EXPECTATIONS
from dbt.adapters.lakeflow.checkpoint.state import ModelState
from dbt.adapters.lakeflow.checkpoint.stored_table import StoredTable
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.expectations.evaluation import BROKEN, with_actions
from dbt.adapters.lakeflow.expectations.held_keys import keys_in_update
from dbt.adapters.lakeflow.expectations.quarantine import quarantined_as
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.materializations.append import plan_append
from dbt.adapters.lakeflow.materializations.apply_changes.from_events import plan_events
from dbt.adapters.lakeflow.materializations.apply_changes.from_snapshots import plan_from_snapshots
from dbt.adapters.lakeflow.materializations.apply_changes.new_events import NewEvents
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.quoting import identifier, literal, timestamp
from dbt.adapters.lakeflow.streaming.micro_batch import MicroBatch
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.outcome import RowChanges
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.update.schema_evolution import SchemaDiff
from dbt.adapters.lakeflow.update.transaction import Transaction


class _Rehearsal(Transaction):
    """It keeps the query that the table would be built from."""

    rows: str | None = None

    def build(self, query: str, columns: Sequence[Column], state: ModelState, origin: str | None = None) -> RowChanges:
        self.rows = f"SELECT * FROM {self.context.spark.temporary_view(f'AS {query}')}"
        return RowChanges()


def resulting_table(spark: Spark, model: ModelSpec, run: Run) -> str:
    """Return a query for the table's rows. The model's SQL must read no stream, and its table must not exist."""
    context, batch = _first_build(spark, model, run), MicroBatch([model.sql], has_input=True)
    with spark.dry_run():
        if model.changes is None:
            rows = TypedRows.of(spark, model.sql, model.rules, model.declared_types)
            plan = plan_append(context, batch, rows, SchemaDiff.of([], rows.columns))
        else:
            plan = plan_from_snapshots(context) if model.changes.from_snapshot else plan_events(context, batch)
        plan.execute(rehearsal := _Rehearsal(context))
    assert rehearsal.rows is not None
    return rehearsal.rows


def rows_kept_out(spark: Spark, model: ModelSpec, run: Run) -> str:
    """Return a query for the rows that the table would not get, as a quarantine has them, with each one's action."""
    context, rules = _first_build(spark, model, run), model.rules
    if model.changes:
        new = NewEvents.of(context, model.sql, [], None if model.changes.sequence_by else timestamp(context.clock))
        rows, results = new.rows, with_actions(new.query, rules, new.exemptions)
    else:
        rows = TypedRows.of(spark, model.sql, rules, model.declared_types)
        results = with_actions(rows.query, rules, {}, keys=keys_in_update(context, rows))
    items = [f"{identifier(raw)} AS {identifier(name)}" for raw, name in quarantined_as(rows.columns, rules)]
    # Text is easier to write in a test than an array.
    items += [f"array_join({BROKEN}, ', ') AS {FAILED_EXPECTATIONS}", f"{ACTION} AS _action"]
    return f"SELECT {', '.join(items)} FROM ({results}) WHERE {ACTION} <> {literal(KEPT)}"


def _first_build(spark: Spark, model: ModelSpec, run: Run) -> Context:
    return Context(spark, replace(model, parents=()), run, StoredTable(), rebuild="a unit test")
