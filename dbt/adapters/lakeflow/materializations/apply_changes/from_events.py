"""`apply_changes` over a feed: recompute the keys that new events touch, and merge."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dbt.adapters.lakeflow.cdc.events import SEQUENCE, EventShape, ties_query
from dbt.adapters.lakeflow.cdc.retention import is_below
from dbt.adapters.lakeflow.cdc.scd import Versions, versions
from dbt.adapters.lakeflow.cdc.timeline import truncates_among
from dbt.adapters.lakeflow.expectations.enforcement import Batch
from dbt.adapters.lakeflow.materializations.apply_changes.from_snapshots import update_from_snapshots
from dbt.adapters.lakeflow.materializations.apply_changes.journal import Journal
from dbt.adapters.lakeflow.materializations.apply_changes.new_events import Survey
from dbt.adapters.lakeflow.materializations.apply_changes.overwrites import without_undone_deletes
from dbt.adapters.lakeflow.materializations.apply_changes.rescued_events import (
    refuse_lost_event_values,
    refuse_rescued_keys,
)
from dbt.adapters.lakeflow.streaming import commit as streamed
from dbt.adapters.lakeflow.streaming.micro_batch import Feed
from dbt.adapters.lakeflow.update.outcome import Outcome
from dbt.adapters.lakeflow.update.retyping import retype
from dbt.adapters.lakeflow.update.transaction import Attempt


def update_by_applying_changes(attempt: Attempt) -> Outcome:
    assert attempt.model.changes is not None
    if attempt.model.changes.from_snapshot:
        return update_from_snapshots(attempt)
    return streamed.update(attempt, streamed.inspect(attempt), _apply)


def _apply(attempt: Attempt, feed: Feed) -> Outcome:
    journal = Journal.of(attempt, feed)
    new, horizon = journal.new, journal.horizon
    new.settle_columns()
    if not (attempt.rebuild or feed.has_input):
        return streamed.idle(attempt, feed, new.rows)
    if new.growth.retyped:
        return retype(attempt, new.growth)

    if feed.has_state:
        streamed.run_stateful_flows(attempt, feed)
        journal = Journal.of(attempt, feed)
        new = journal.new
    refuse_lost_event_values(new, feed)
    batch = new.evaluate(without_undone_deletes(new, feed), late=horizon and is_below(new.shape, horizon))
    if late := batch.counts.late:
        attempt.warnings.append(f"Events older than `history_retention` allows were not applied ({late:,}).")
    counts = replace(batch.counts, late=late or 0)
    return apply_batch(journal, batch, lambda: streamed.prepare_commit(attempt, feed, counts), feed)


def apply_batch(journal: Journal, batch: Batch, prepare_commit: Callable[[], dict[str, Any]], feed: Feed) -> Outcome:
    assert batch.outbox is not None
    new = journal.new
    survey, events = new.survey(batch.kept), new.shaped(batch.kept)
    if survey.null_in_key:
        refuse_rescued_keys(new, feed)
    journal = journal.with_room()
    _warn_of_ties(journal, events, survey)
    owed, frontier = journal.stored_part(batch.outbox), journal.frontier_after(events)
    if new.attempt.is_shared and not (survey.in_order and _last_event_decides(new.shape, survey)):
        owed, events = journal.with_tombstones(owed, events, survey)
    seen = journal.owe(owed, events, survey, frontier)
    progress = {**prepare_commit(), "events": seen}
    reason = "new events" if survey.in_order else "new events, some of them out of order"
    sieve = None if survey.truncates else new.sieve(events, owed.count)
    return new.write(plan_versions(journal, events, survey), survey, sieve, reason, progress)


def plan_versions(journal: Journal, batch: str, survey: Survey) -> Versions:
    """Read no more of the past than can bear on the batch."""
    new, shape = journal.new, journal.new.shape
    truncates = [truncates_among(batch)] if survey.truncates else []
    last_event_decides = _last_event_decides(shape, survey)
    # After someone else's write, the table no longer stands for its events.
    goes_on = survey.in_order and (last_event_decides or not new.attempt.is_shared)
    if goes_on:
        earlier = None if last_event_decides else new.current_rows()
    else:
        earlier = journal.events(survey.lowest if last_event_decides else None)
        truncates += [truncates_among(earlier)] if new.seen.truncates else []
    if earlier and not survey.truncates:
        earlier = shape.sharing(shape.spec.keys, earlier, batch)
    events = f"{batch}\nUNION ALL\n{earlier}" if earlier else batch
    return versions(shape, events, "\nUNION ALL\n".join(truncates) or None, only_open=goes_on)


def _last_event_decides(shape: EventShape, survey: Survey) -> bool:
    return shape.spec.scd_type == 1 and shape.spec.partial is None and not survey.truncates


def _warn_of_ties(journal: Journal, batch: str, survey: Survey) -> None:
    shape, attempt, events = journal.new.shape, journal.new.attempt, batch
    if not survey.in_order:
        events += f"\nUNION ALL\n{shape.sharing((*shape.spec.keys, SEQUENCE), journal.events(survey.lowest), batch)}"
    count, example = attempt.spark.row(ties_query(shape, events))
    if count:
        attempt.warnings.append(
            f"Events that differ share a key and a sequence value ({count:,}), as at {example}. "
            "The event with the greater values wins, with columns compared in alphabetical order. "
            "Add a column to `sequence_by` to order them yourself."
        )
