"""`apply_changes` from change events: recompute the keys that new events touch, and merge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.cdc.events import SEQUENCE, EventShape, ties_query
from dbt.adapters.lakeflow.cdc.retention import is_below
from dbt.adapters.lakeflow.cdc.scd import Versions, versions
from dbt.adapters.lakeflow.cdc.timeline import truncates_among
from dbt.adapters.lakeflow.checkpoint.outbox import Outbox
from dbt.adapters.lakeflow.ivm.plan import FEW_ROWS
from dbt.adapters.lakeflow.materializations.apply_changes.journal import Journal
from dbt.adapters.lakeflow.materializations.apply_changes.new_events import BatchStatistics, VersionsToWrite
from dbt.adapters.lakeflow.materializations.apply_changes.overwrites import without_undone_deletes
from dbt.adapters.lakeflow.materializations.apply_changes.rescued_events import (
    refuse_lost_event_values,
    refuse_rescued_keys,
)
from dbt.adapters.lakeflow.materializations.corrections.erasures import without_erased_state
from dbt.adapters.lakeflow.sources.rescues import Rescue
from dbt.adapters.lakeflow.spark.sizing import FEW_FILES, REPEATABLE_SOURCE, SMALL_MERGE
from dbt.adapters.lakeflow.streaming.commit import NoNewInput, batch_notes, state_after
from dbt.adapters.lakeflow.streaming.micro_batch import MicroBatch, is_small_job, read_micro_batch
from dbt.adapters.lakeflow.streaming.stateful import run_stateful_flows
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh
from dbt.adapters.lakeflow.update.plan import Plan
from dbt.adapters.lakeflow.update.retyping import retype, retype_notes
from dbt.adapters.lakeflow.update.transaction import Transaction


@dataclass(frozen=True, kw_only=True)
class ApplyEvents(Plan):
    batch: MicroBatch
    journal: Journal
    # Whether batch, table and journal all have few rows.
    is_small: bool

    def execute(self, transaction: Transaction) -> Outcome:
        context, batch, journal = transaction.context, self.batch, self.journal
        if journal.new.diff.retyped:
            return retype(transaction, journal.new.diff)
        with batch.explaining_failures(context.spark):
            if batch.has_state:
                batch = run_stateful_flows(transaction, batch, without_erased_state)
                journal = Journal.of(context, batch.query)
            new, horizon = journal.new, journal.horizon
            refuse_lost_event_values(new, batch.rescues)
            is_late = horizon and is_below(new.shape, horizon)
            evaluated = new.evaluate(transaction, without_undone_deletes(new, batch), is_late, bool(batch.traced))
            if late := evaluated.counts.late:
                context.warn(f"Events older than `history_retention` allows were not applied ({late:,}).")
            assert evaluated.outbox is not None
            result = fold_events(transaction, journal, evaluated.outbox, batch.upstream_rescues, self.is_small)
            state = state_after(transaction, batch, replace(evaluated.counts, late=late or 0), evaluated.hashes)
            rows = new.write(transaction, result, replace(state, changes=result.state))
        reason = "new events" if result.statistics.in_order else "new events, some of them out of order"
        return new.outcome(reason, rows, state.counts)

    def notes(self) -> list[str]:
        return [*batch_notes(self.journal.new.context, self.batch), *retype_notes(self.journal.new.diff)]


def plan_from_events(context: Context) -> Plan:
    return plan_events(context, read_micro_batch(context))


def plan_events(context: Context, batch: MicroBatch) -> Plan:
    with batch.explaining_failures(context.spark):
        journal = Journal.of(context, batch.query)
        journal.new.check_contract()
    if not (context.rebuild or batch.has_input):
        return NoNewInput.of(batch, journal.new.rows, journal.new.columns)
    has_few_rows = context.has_few_rows and journal.new.state.journaled < FEW_ROWS and not journal.new.diff.retyped
    is_small = has_few_rows and is_small_job(context.model, batch)
    return ApplyEvents(
        refresh=Refresh.FULL if context.rebuild else Refresh.INCREMENTAL,
        reason=context.rebuild or batch.summary,
        technique=journal.new.technique,
        columns=journal.new.columns,
        backlog=batch.backlog,
        sizing={**FEW_FILES, **SMALL_MERGE, **REPEATABLE_SOURCE} if is_small else {},
        follows_only_tables=batch.follows_only_tables,
        is_small=is_small,
        batch=batch,
        journal=journal,
    )


def fold_events(
    transaction: Transaction,
    journal: Journal,
    batch: Outbox,
    upstream_rescues: Sequence[Rescue] = (),
    is_small: bool = False,
) -> VersionsToWrite:
    """Enqueue a stored batch of events for the journal, and work out the rows that its keys must have."""
    new = journal.new
    statistics, events = new.statistics(batch.query, counts_repeats=is_small), new.shaped(batch.query)
    if statistics.null_in_key:
        refuse_rescued_keys(new, upstream_rescues)
    journal = journal.with_room()
    _warn_of_ties(journal, events, statistics)
    journaled, frontier = journal.stored_part(batch), journal.frontier_after(events)
    if new.context.is_shared and not (statistics.in_order and _last_event_decides(new.shape, statistics)):
        journaled, events = journal.with_tombstones(transaction, journaled, events, statistics)
    state = journal.enqueue(transaction, journaled, events, statistics, frontier)
    bloom_filter = None if statistics.truncates or is_small else new.bloom_filter(events, journaled.count)
    return VersionsToWrite(_versions(journal, events, statistics), statistics, bloom_filter, state)


def _versions(journal: Journal, batch: str, statistics: BatchStatistics) -> Versions:
    """Fold the batch together with no more of the past than can bear on it."""
    new, shape = journal.new, journal.new.shape
    truncates = [truncates_among(batch)] if statistics.truncates else []
    last_event_decides = _last_event_decides(shape, statistics)
    # After someone else's write, the table no longer stands for its events.
    goes_on = statistics.in_order and (last_event_decides or not new.context.is_shared)
    if goes_on:
        earlier = None if last_event_decides else new.current_rows()
    else:
        earlier = journal.events(statistics.lowest if last_event_decides else None)
        truncates += [truncates_among(earlier)] if new.state.truncates else []
    if earlier and not statistics.truncates:
        earlier = shape.sharing(shape.spec.keys, earlier, batch)
    events = f"{batch}\nUNION ALL\n{earlier}" if earlier else batch
    if new.context.is_shared and not goes_on:
        events = journal.with_updates_by_others(events, batch, statistics)
    return versions(shape, events, "\nUNION ALL\n".join(truncates) or None, only_open=goes_on)


def _last_event_decides(shape: EventShape, statistics: BatchStatistics) -> bool:
    return shape.spec.scd_type == 1 and shape.spec.partial is None and not statistics.truncates


def _warn_of_ties(journal: Journal, batch: str, statistics: BatchStatistics) -> None:
    if statistics.in_order and not statistics.may_repeat:
        return
    shape, context, events = journal.new.shape, journal.new.context, batch
    if not statistics.in_order:
        events += (
            f"\nUNION ALL\n{shape.sharing((*shape.spec.keys, SEQUENCE), journal.events(statistics.lowest), batch)}"
        )
    count, example = context.spark.row(ties_query(shape, events))
    if count:
        context.warn(
            f"Events that differ share a key and a sequence value ({count:,}), as at {example}. "
            "The event with the greater values wins, with columns compared in alphabetical order. "
            "Add a column to `sequence_by` to order them yourself."
        )
