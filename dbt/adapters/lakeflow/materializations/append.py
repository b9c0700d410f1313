"""Append the result of a micro-batch to a table, which is how `streaming_table` and `copy_into` write."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.checkpoint.checkpoint import Cause
from dbt.adapters.lakeflow.checkpoint.positions import FolderPosition
from dbt.adapters.lakeflow.checkpoint.state import FlowsState, ModelState
from dbt.adapters.lakeflow.delta.ddl import append_statement
from dbt.adapters.lakeflow.delta.partitions import without_empty_partitions
from dbt.adapters.lakeflow.expectations.checks import check_appended, check_table
from dbt.adapters.lakeflow.expectations.enforcement import evaluate, evaluate_repeatable
from dbt.adapters.lakeflow.expectations.evaluation import violation
from dbt.adapters.lakeflow.expectations.held_keys import deduplication_key
from dbt.adapters.lakeflow.expectations.quarantine import ensure_quarantine
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.materializations.corrections.erasures import without_erased, without_erased_state
from dbt.adapters.lakeflow.sources.files.reader import NoSchemaYet
from dbt.adapters.lakeflow.sources.files.source import FolderSource
from dbt.adapters.lakeflow.sources.query.snapshot import is_repeatable
from dbt.adapters.lakeflow.sources.streams import find_streams
from dbt.adapters.lakeflow.spark.sizing import BROADCAST_BYTES, ONE_TASK, SMALL_SHUFFLES
from dbt.adapters.lakeflow.sql.names import by_name, nulls_query
from dbt.adapters.lakeflow.streaming.commit import NoNewInput, batch_notes, state_after
from dbt.adapters.lakeflow.streaming.micro_batch import MicroBatch, is_small_job, read_micro_batch
from dbt.adapters.lakeflow.streaming.stateful import run_stateful_flows
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.contract import check_contract, within_constraints
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh, RowChanges
from dbt.adapters.lakeflow.update.plan import Plan
from dbt.adapters.lakeflow.update.retyping import retype, retype_notes
from dbt.adapters.lakeflow.update.schema_evolution import SchemaDiff
from dbt.adapters.lakeflow.update.transaction import Transaction


@dataclass(frozen=True, kw_only=True)
class Append(Plan):
    context: Context
    batch: MicroBatch
    rows: TypedRows
    diff: SchemaDiff

    def execute(self, transaction: Transaction) -> Outcome:
        context, batch, rows, diff = transaction.context, self.batch, self.rows, self.diff
        spark, model = context.spark, context.model
        if diff.retyped:
            return retype(transaction, diff)
        with batch.explaining_failures(spark):
            if batch.has_state:
                batch = run_stateful_flows(transaction, batch, without_erased_state)
                rows = TypedRows.of(spark, batch.query, model.rules, model.declared_types)
                diff = SchemaDiff.of(context.stored_columns, rows.columns).checked(spark, model.table)
            query, erased = without_erased(transaction, self.wanted(transaction, rows), rows.columns)
            rows = replace(rows, query=query)
            is_checked = model.rules or model.checks or model.deduplicate_by
            can_reread = is_checked and self.batch.is_cheap_to_reread and not batch.traced
            if can_reread and is_repeatable(spark, model, map(violation, model.rules)):
                evaluated = evaluate_repeatable(transaction, rows)
            else:
                hashed = rows.with_hashes(diff.columns) if batch.traced else rows
                evaluated = evaluate(transaction, hashed)
            state = state_after(transaction, batch, replace(evaluated.counts, erased=erased), evaluated.hashes)
            if context.rebuild:
                check_table(transaction, evaluated.kept)
                with within_constraints(transaction, evaluated.kept):
                    written = transaction.build(evaluated.kept, rows.columns, state)
                return Outcome(Refresh.FULL, "append", context.rebuild, written, state.counts)
            written = append(transaction, replace(rows, query=evaluated.kept), diff, state)
            return Outcome(Refresh.INCREMENTAL, "append", "new input", written, state.counts)

    def wanted(self, transaction: Transaction, rows: TypedRows) -> str:
        """Return a query for those of the rows that the table is to get."""
        return rows.query

    def notes(self) -> list[str]:
        return [*batch_notes(self.context, self.batch), *retype_notes(self.diff)]


@dataclass(frozen=True, kw_only=True)
class NoFilesYet(Plan):
    """The table was made from the types in schema.yml, and its folder is still empty."""

    def execute(self, transaction: Transaction) -> Outcome:
        context = transaction.context
        ensure_quarantine(transaction, TypedRows(f"SELECT * FROM {context.model.table.sql}", context.stored_columns))
        return Outcome.idle(self.reason)


NO_FILES_YET = NoFilesYet(refresh=Refresh.NO_OP, reason="no files yet")


def read_batch_to_append(context: Context) -> MicroBatch | None:
    """Read the next micro-batch. Return None if the table exists, and no file has shown any columns yet.

    Before any file arrives, the table can still be built from the types in schema.yml.
    """
    try:
        return read_micro_batch(context)
    except NoSchemaYet:
        positions = context.state.positions.values() if context.state else ()
        if not context.rebuild and not any(position.has_read for position in positions):
            return None
        types = context.model.declared_types
        typed = [(name, type_) for name, type_ in types.items() if type_]
        if not context.rebuild or not typed or len(typed) < len(types):
            raise
    return batch_before_files(context, typed)


def batch_before_files(context: Context, typed: Sequence[tuple[str, str]]) -> MicroBatch:
    """Return a batch with no rows, in these columns."""
    # With these positions, the first files to arrive do not count as existing ones.
    sources = find_streams(context.model, context.run.resolver, []).sources
    begun = [s for s, source in sources.items() if isinstance(source, FolderSource) and not source.spec.policy.existing]
    return MicroBatch(
        flows=[f"{nulls_query(typed)} WHERE false"],
        positions={stream.key: FolderPosition("", []) for stream in begun},
        state=FlowsState(streams=sorted(begun, key=lambda stream: stream.key)),
    )


def plan_append(context: Context, batch: MicroBatch, rows: TypedRows, diff: SchemaDiff) -> Plan:
    """Plan the write of a batch whose query has these `rows`. `diff` is what they change in the table's columns."""
    check_contract(context, rows.columns)
    deduplication_key(context.model, rows.columns)
    if not (context.rebuild or batch.has_input):
        return NoNewInput.of(batch, rows, rows.columns)
    # A retyping writes all the stored rows again.
    is_small = is_small_job(context.model, batch) and not diff.retyped
    sizing = ONE_TASK if is_small else {}
    # The search for keys may read the whole table, though it shuffles none of it.
    if context.model.has_keys and not (is_small and context.has_few_rows):
        are_few = is_small_job(context.model, batch, BROADCAST_BYTES) and not diff.retyped
        rows, sizing = replace(rows, are_few=are_few), SMALL_SHUFFLES if are_few else {}
    return Append(
        refresh=Refresh.FULL if context.rebuild else Refresh.INCREMENTAL,
        reason=context.rebuild or batch.summary,
        technique="append",
        columns=rows.columns,
        backlog=batch.backlog,
        sizing={**context.sizing_of_own_tables, **sizing} if sizing else {},
        follows_only_tables=batch.follows_only_tables,
        context=context,
        batch=batch,
        rows=rows,
        diff=diff,
    )


def append(
    transaction: Transaction,
    rows: TypedRows,
    diff: SchemaDiff,
    state: ModelState,
    cause: Cause = Cause.INPUT,
) -> RowChanges:
    """Commit rows to the stored table, once its columns can take them."""
    context = transaction.context
    check_appended(transaction, rows.query, rows.columns, diff.columns)
    with within_constraints(transaction, rows.query):
        diff.prepare(context.spark, context.model.table, context.model.layout.properties)
        partitions = [name for name in context.text_partitions if name.lower() in by_name(rows.columns)]
        statement = append_statement(context.model.table, without_empty_partitions(rows.query, partitions))
        return transaction.write(statement, state, cause)
