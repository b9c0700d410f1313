"""Replace some of a model's rows by what today's SQL and rules give for the input that it has read."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from dbt.adapters.lakeflow.cdc.events import SEQUENCE, START_AT
from dbt.adapters.lakeflow.checkpoint import side_tables
from dbt.adapters.lakeflow.checkpoint.checkpoint import Cause, Correction
from dbt.adapters.lakeflow.checkpoint.outbox import ACTION, KEPT
from dbt.adapters.lakeflow.checkpoint.positions import Position, TablePosition
from dbt.adapters.lakeflow.checkpoint.quarantine import quarantine_of
from dbt.adapters.lakeflow.checkpoint.side_status import LEDGER
from dbt.adapters.lakeflow.checkpoint.state import ModelState, Stream
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.values import unquoted
from dbt.adapters.lakeflow.errors import ConfigError, StateError
from dbt.adapters.lakeflow.expectations.enforcement import Evaluated
from dbt.adapters.lakeflow.materializations.corrections.change import Change, store_fresh
from dbt.adapters.lakeflow.materializations.corrections.erasures import Erasures, Scope, without_erased_state
from dbt.adapters.lakeflow.materializations.corrections.file_rows import relist
from dbt.adapters.lakeflow.materializations.corrections.first_rows import FirstRows
from dbt.adapters.lakeflow.materializations.corrections.holdings import Holdings
from dbt.adapters.lakeflow.materializations.corrections.plan import erasure_of, incoming_rows
from dbt.adapters.lakeflow.materializations.corrections.rereading import gaps_in, reading_again
from dbt.adapters.lakeflow.materializations.corrections.successors import Succession
from dbt.adapters.lakeflow.materializations.corrections.upstream import Upstream, retractions_in
from dbt.adapters.lakeflow.repair.conditions import Condition, values_of
from dbt.adapters.lakeflow.repair.restatable import Restatable
from dbt.adapters.lakeflow.repair.targets import accumulating_parts, built_state, plan_over_input
from dbt.adapters.lakeflow.sources.base import NewInput, ReadContext, Source
from dbt.adapters.lakeflow.sources.delta.source import TableSource
from dbt.adapters.lakeflow.sources.files.ledger import Ledger
from dbt.adapters.lakeflow.sources.files.source import NewFiles
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.streaming.commit import state_after
from dbt.adapters.lakeflow.streaming.micro_batch import MicroBatch, read_micro_batch
from dbt.adapters.lakeflow.streaming.stateful import run_anew
from dbt.adapters.lakeflow.update.context import Context, Messages
from dbt.adapters.lakeflow.update.guard import allow_data_loss
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh
from dbt.adapters.lakeflow.update.plan import Plan
from dbt.adapters.lakeflow.update.retyping import retype
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.update.transaction import Transaction
from dbt.adapters.lakeflow.wording import counted

_IS_HELD = f"{ACTION} IN ('{KEPT}', 'quarantine')"


@dataclass(frozen=True, kw_only=True)
class Restate(Plan):
    technique: str
    # All the input.
    batch: MicroBatch
    holdings: Holdings
    condition: Condition
    # The corrections upstream that it takes in, and whether it leaves any to a run.
    covered: Sequence[Upstream] = ()
    leaves_corrections: bool = False
    # Whether files go or come with it, so that the ledger must take its files in place of all others.
    relists_all: bool = False
    # The model's query over the files that come with it.
    reloaded: Holdings | None = None

    def execute(self, transaction: Transaction) -> Outcome:
        context, batch, holdings = transaction.context, self.batch, self.holdings
        if holdings.diff.retyped:
            return retype(transaction, holdings.diff)
        with batch.explaining_failures(context.spark):
            gaps = list(gaps_in(context, batch))
            if batch.has_state:
                batch = self._with_new_state(transaction, gaps)
                holdings = Holdings.of(context, batch.query)
            self._erasures.refuse_blindness(context, holdings.incoming_columns)
            restatable = Restatable(self.condition, self.holdings, holdings, self._erasures, has_gaps=bool(gaps))
            gone = f"SELECT * FROM {transaction.store('work', restatable.old_rows()).sql}"
            incoming = restatable.new_rows(incoming_rows(holdings, batch))
            fresh = store_fresh(
                transaction, holdings, incoming, gone, bool(batch.traced), corrected=self._corrected(holdings)
            )
            change = Change.of(transaction, holdings, gone, fresh, None if self._is_total else lambda: self.batch)
            left = self._leave_lookalikes(restatable)
            if not (change.kept_gone or change.quarantined_gone or fresh.counts.evaluated or self._moves_on):
                raise ConfigError("--where matches none of its rows, and none that its SQL gives.", "Check the values.")
            self._refuse_losses(restatable, gone, fresh, gaps)
            context.approve(self.reason, [*change.effects, *left, *self._notes()])
            state = self._state_after(transaction, batch, gone, fresh)
            written = change.commit(transaction, state, Cause.REPAIR, self._correction)
        return Outcome(self.refresh, self.technique, self.reason, written)

    @property
    def _is_total(self) -> bool:
        """Whether it leaves no row as it was. Erased rows and folded events are left alone."""
        journal = self.holdings.journal
        return (
            self.condition.is_true
            and not (journal and journal.folded_below)
            and not self._erasures.has(Scope.CONDITION)
        )

    @property
    def _moves_on(self) -> bool:
        return bool(self.covered) or self.condition.is_true

    @cached_property
    def _erasures(self) -> Erasures:
        return Erasures.of(self.holdings.context)

    @property
    def _correction(self) -> Correction:
        erasure = erasure_of([upstream.retraction for upstream in self.covered])
        return Correction(self.technique, erasure, is_total=self.condition.is_true)

    def _corrected(self, holdings: Holdings) -> list[str]:
        """Return queries for the rows that corrections of its input bring, if those may have duplicates."""
        if not holdings.context.model.keeps_first_rows:
            return []
        rows = [holdings.shaped(upstream.new_rows, upstream.holdings.columns) for upstream in self.covered]
        if self.reloaded:
            rows.append(holdings.shaped(self.reloaded.incoming, self.reloaded.incoming_columns))
        return rows

    def _with_new_state(self, transaction: Transaction, gaps: Sequence[str]) -> MicroBatch:
        model = transaction.context.model
        if gaps and not model.allow_data_loss:
            raise StateError(
                f"Its state must be computed again from all its input, but {gaps[0]}. Nothing was changed.",
                f"To go on with the input that is left, {allow_data_loss(model.name)}.",
            )
        batch = run_anew(transaction, self.batch, without_erased_state)
        before, now = ([flow.watermarks for flow in each.state.stateful] for each in (self.batch, batch))
        if before != now and not self.condition.is_true:
            raise ConfigError("Its input now gives another watermark, which bears on all rows.", "Give --where true.")
        return batch

    def _leave_lookalikes(self, restatable: Restatable) -> list[str]:
        """Stop if some matching rows cannot be restated, as their input cannot be told from erased rows."""
        context, count = self.holdings.context, restatable.count_lookalikes()
        rows = f"{counted(count, self.holdings.noun)} whose input cannot be told from that of erased rows"
        if count and not context.model.allow_data_loss:
            raise StateError(
                f"It cannot restate {rows}. Nothing was changed.",
                "Erase those from its input too, or narrow --where. To leave these as they are, "
                f"{allow_data_loss(context.model.name)}.",
            )
        return [f"It leaves alone {rows}."] if count else []

    def _refuse_losses(self, restatable: Restatable, gone: str, fresh: Evaluated, gaps: Sequence[str]) -> None:
        holdings = restatable.new
        context, spark = holdings.context, holdings.context.spark
        assert fresh.outbox is not None
        stored = f"SELECT * FROM {TableName(fresh.outbox.table or ()).sql}"
        new, dropped = (holdings.shaped(f"{stored} WHERE {test}") for test in (_IS_HELD, f"NOT {_IS_HELD}"))
        losses = []
        if fresh.counts.quarantined and (where := side_tables.repairs_in(spark, quarantine_of(context.model.table))):
            losses.append(f"may undo the repairs made in {where}")
        if gaps or not self.condition.is_true:
            excused = [dropped, *(upstream.rows for upstream in self.covered)]
            rows = Succession.of(spark, holdings.columns, gone, new, excused, self.condition.names)
            if not self.condition.is_true and (rows.lost or rows.gained):
                self._refuse_moves(restatable, rows, (gone, new))
            if gaps and rows.lost:
                losses.append(f"would lose {counted(rows.lost, holdings.noun)} whose input may be gone, as {gaps[0]}")
            if context.is_shared and rows.gained:
                losses.append(f"would add {counted(rows.gained, holdings.noun)} that others may have deleted")
        if context.model.keeps_first_rows:
            losses += self._losses_of_first_rows(FirstRows(holdings, holdings.kept_among(gone)), stored, gaps)
        if losses and not context.model.allow_data_loss:
            raise StateError(
                f"It {'. It '.join(losses)}. Nothing was changed.",
                f"Narrow --where, or put the input back. To go on all the same, {allow_data_loss(context.model.name)}.",
            )

    def _losses_of_first_rows(self, first: FirstRows, fresh: str, gaps: Sequence[str]) -> Iterator[str]:
        """Say where a later duplicate could pass for the successor of a stored row."""
        known = " UNION ALL ".join(map(first.holdings.shaped, (fresh, *(upstream.rows for upstream in self.covered))))
        if gaps and (missing := first.count_missing(known)):
            rows = counted(missing, "row")
            yield f"could put later duplicates in the place of {rows} whose input may be gone, as {gaps[0]}"
        # Where input has been taken back, a key's stored row may rightly be gone.
        elif not (self.covered or self.relists_all) and (keys := first.count_undecided(fresh)):
            yield f"cannot tell which row came first for {counted(keys, 'key')}, and would take the least by its values"

    def _refuse_moves(self, restatable: Restatable, rows: Succession, inside: tuple[str, str]) -> None:
        """Stop if a row meets the condition only before or only after, as it would be lost or be there twice."""
        holdings = restatable.new
        others = holdings.with_actions(restatable.new_rows(holdings.incoming, holds=False))
        outside = restatable.old_rows(holds=False), holdings.shaped(f"SELECT * FROM ({others}) WHERE {_IS_HELD}")
        if rows.has_moved(holdings.context.spark, inside, outside):
            raise ConfigError(
                "Some rows meet --where only with their old values, or only with their new ones, so they would be lost "
                "or be there twice. Nothing was changed.",
                "Pick the rows by columns whose values stay the same.",
            )

    def _notes(self) -> list[str]:
        notes = [f"It takes in the corrections of {upstream.stream.input}." for upstream in self.covered]
        if self.leaves_corrections:
            notes.append("It does not cover all that a correction upstream bears on, so that is left to the next run.")
        if self.holdings.context.is_shared:
            notes.append("Others have written to its table. Their edits of these rows are replaced too.")
        return notes

    def _state_after(self, transaction: Transaction, batch: MicroBatch, gone: str, fresh: Evaluated) -> ModelState:
        context, before = transaction.context, built_state(transaction.context)
        if self._is_total or self.relists_all:
            batch = replace(
                batch, inputs={stream: _as_loaded_anew(context, new) for stream, new in batch.inputs.items()}
            )
            state = state_after(transaction, batch, fresh.counts, fresh.hashes, has_all_input=True)
        else:
            for new in batch.inputs.values():
                new.confirm(context.spark)
            relist(transaction, self.holdings, gone, batch.files, fresh.hashes)
            state = replace(before, positions=dict(batch.positions), flows=batch.state)
        if not self.condition.is_true:
            return state
        exact = {key: replace(position, inexact_through=None) for key, position in state.table_positions.items()}
        return replace(state, positions={**state.positions, **exact})


def part_to_restate(spark: Spark, model: ModelSpec, run: Run) -> ModelSpec:
    if accumulating_parts(spark, model, run)[-1].table != model.table:
        raise ConfigError("It is kept equal to its query, so `dbt run` applies an edit to all its rows.")
    return accumulating_parts(spark, model, run)[-1]


def plan_restate(text: str, context: Context) -> Plan:
    positions, covered, pending = dict(built_state(context).positions), [], _pending_corrections(context)
    for upstream in pending:
        if _covers(_condition(text, upstream.holdings), upstream):
            covered.append(upstream)
            positions[upstream.stream.key] = upstream.batch.inputs[upstream.stream].position
    plan = restating(reading_again(context, positions), text)
    return replace(plan, covered=covered, leaves_corrections=len(covered) < len(pending))


def restating(context: Context, text: str) -> Restate:
    """Plan a restate over the input that the context's reader gives."""
    update = plan_over_input(context)
    condition = _condition(text, update.holdings)
    return Restate(
        refresh=Refresh.INCREMENTAL,
        reason="compute all rows again" if condition.is_true else "compute the matching rows again",
        technique="restate",
        columns=update.columns,
        batch=update.batch,
        holdings=update.holdings,
        condition=condition,
    )


def _condition(text: str, holdings: Holdings) -> Condition:
    """Check a condition on the held rows. It may call an event's sequence value as the table or `sequence_by` does."""
    values, spec = values_of(holdings.columns), holdings.context.model.changes
    if spec:
        names = [START_AT, *(map(unquoted, spec.sequence_by) if len(spec.sequence_by) == 1 else ())]
        values = {name.lower(): SEQUENCE for name in names if name.isidentifier()} | values
    return Condition.checked(holdings.context.spark, text, values, holdings.held)


def _pending_corrections(context: Context) -> list[Upstream]:
    """Return the corrections of its streamed tables that the model has yet to follow."""

    def read(source: Source, reading: ReadContext, stream: Stream, since: Position) -> NewInput:
        # A stream that something else has stopped can be restated where it stands.
        with suppress(StateError):
            if isinstance(source, TableSource) and isinstance(since, TablePosition):
                new = source.read_new(reading, stream, since)
                if new.retraction:
                    return new
        return source.read_none(reading, stream, since)

    peeking = replace(context, reader=read, messages=Messages())
    if not built_state(context).table_positions or not retractions_in(read_micro_batch(peeking)):
        return []
    update = plan_over_input(peeking)
    return [Upstream(update.holdings, update.batch, *each) for each in retractions_in(update.batch).items()]


def _covers(condition: Condition, upstream: Upstream) -> bool:
    """Return whether a condition holds for all the rows that a correction may bear on."""
    if condition.is_true or upstream.batch.has_state:
        return condition.is_true
    holdings = upstream.holdings
    rows = (
        f"SELECT {holdings.listed} FROM ({holdings.held}) UNION ALL SELECT {holdings.listed} FROM ({upstream.new_rows})"
    )
    borne_on = Condition(upstream.condition, condition.values).matching(rows)
    return not holdings.context.spark.has_rows(condition.matching(borne_on, holds=False))


def _as_loaded_anew(context: Context, new: NewInput) -> NewInput:
    """Have the ledger take the files that were read in place of all that it had as loaded."""
    ledger = context.side_table(LEDGER)
    if not isinstance(new, NewFiles) or ledger is None:
        return new
    loaded = [entry for entry in Ledger(context.spark, new.spec, ledger).history_of() if entry.loaded]
    others = [entry for entry in new.selection.replaced if not entry.loaded]
    return replace(new, selection=replace(new.selection, replaced=[*loaded, *others]))
