"""The steps that the three materializations which read streams have in common."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import replace
from typing import Any
from urllib.parse import unquote, urlsplit

from dbt.adapters.lakeflow.checkpoint.checkpoint import Counts
from dbt.adapters.lakeflow.checkpoint.outbox import outbox_of_rows
from dbt.adapters.lakeflow.checkpoint.side_tables import LEDGER
from dbt.adapters.lakeflow.errors import FULL_REFRESH, ConfigError, SparkError, StateError
from dbt.adapters.lakeflow.expectations.quarantining import ensure_quarantine
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.sources.files.ledger import LEDGER_FIELDS
from dbt.adapters.lakeflow.sources.kafka.new_records import explained
from dbt.adapters.lakeflow.streaming.micro_batch import Feed, StatefulFlow, read_feed
from dbt.adapters.lakeflow.streaming.stateful import MicroBatch
from dbt.adapters.lakeflow.update.outcome import Outcome
from dbt.adapters.lakeflow.update.samples import refuse_trial_inputs
from dbt.adapters.lakeflow.update.transaction import Attempt


def update(attempt: Attempt, feed: Feed, write: Callable[[Attempt, Feed], Outcome]) -> Outcome:
    """Run `write`, and say what it means when Spark misses a file of the feed."""
    try:
        with ExitStack() as stack:
            for spec in feed.kafka:
                stack.enter_context(explained(spec))
            return write(attempt, feed)
    except SparkError as error:
        if error.is_any("DELTA_MISSING_CHANGE_DATA") and feed.reads_change_feed:
            cause = "The change data feed was off for some of the versions from `startingVersion` on."
            raise ConfigError(cause, "Start at a later version, or remove the option.") from None
        if not error.is_any("FAILED_READ_FILE"):
            raise
        feed.confirm_files(attempt.spark)
        for change in feed.changes:
            if "FILE_NOT_EXIST" in error.cause and f"{urlsplit(change.pin.location).path}/" in unquote(error.cause):
                cause = f"Files of {change.pin.name} were removed, most likely by VACUUM, before they were streamed."
                raise StateError(cause, FULL_REFRESH) from None
        raise


def inspect(attempt: Attempt) -> Feed:
    feed = read_feed(
        attempt.spark,
        attempt.model,
        attempt.places,
        attempt.last,
        attempt.stored_columns,
        attempt.backlog,
        attempt.is_shared,
    )
    attempt.left_over = feed.backlog
    attempt.warnings += feed.warnings
    return feed


def run_stateful_flows(attempt: Attempt, feed: Feed) -> None:
    """Replace each that has new input by a query for the rows that it now adds."""
    for index, flow in enumerate(feed.flows):
        if isinstance(flow, StatefulFlow) and flow.has_input:
            batch = MicroBatch(attempt, flow)
            feed.flows[index], feed.states[feed.states.index(flow.state)] = batch.run()
            feed.late = (feed.late or 0) + batch.late if flow.plan.gauges else feed.late
    if feed.late:
        attempt.warnings.append(
            f"Rows that came after the watermark had passed them, or with no event time, were left out ({feed.late:,})."
        )


def idle(attempt: Attempt, feed: Feed, rows: TypedRows) -> Outcome:
    ensure_quarantine(attempt, rows)
    # Recovery may have written off a lost quarantine, which lasts only once it is recorded.
    written_off = attempt.progress.record != attempt.progress.last_seen
    # A folder that was empty when the stream began has no files to pass over later.
    began = any(not new.spec.intake.existing and new.spec.key not in _known_folders(attempt) for new in feed.files)
    last = attempt.last
    other_flows = last is not None and (feed.streams, feed.backfills) != (last.streams, last.backfills)
    if moved := any(new.step.moves for new in feed.files):
        _owe_ledger(attempt, feed)
    if written_off or began or other_flows or moved or any(change.overdue(attempt.clock) for change in feed.changes):
        attempt.move_position(**feed.positions)
    return Outcome.idle(nothing_new(feed))


def _known_folders(attempt: Attempt) -> Collection[str]:
    return attempt.last.folders if attempt.last else ()


def nothing_new(feed: Feed) -> str:
    return "no new files" if feed.folders and not (feed.changes or feed.kafka) else "no new input"


def prepare_commit(attempt: Attempt, feed: Feed, counts: Counts) -> dict[str, Any]:
    """Owe the new files to the ledger, and give the fields that the record needs."""
    refuse_trial_inputs(attempt.spark, attempt.model)
    if feed.folders:
        _owe_ledger(attempt, feed)
        reads = [new.read for new in feed.files]
        counts = replace(counts, files=sum(len(r.files) for r in reads), rescued=sum(r.rescued for r in reads))
        if dropped := sum(read.dropped for read in reads):
            counts = replace(counts, dropped=(counts.dropped or 0) + dropped)
    if feed.late is not None:
        counts = replace(counts, late=(counts.late or 0) + feed.late)
    if feed.skipped:
        counts = replace(counts, skipped_commits=len(feed.skipped), skipped=sum(entry.rows for entry in feed.skipped))
    feed.confirm_files(attempt.spark)
    if attempt.is_edited:
        attempt.warnings.append(
            "Its SQL or rules were edited. The edit applies to new input only; --full-refresh applies it to all rows."
        )
    return {"definition": attempt.model.data_hash, "counts": counts, **feed.positions}


def _owe_ledger(attempt: Attempt, feed: Feed) -> None:
    files = [row for new in feed.files for row in new.ledger_rows]
    attempt.owe(LEDGER, outbox_of_rows(attempt.spark, attempt.new_outbox("files"), files, LEDGER_FIELDS))
    for new in (new for new in feed.files if new.step.moves):
        first, shown = new.step.moves[0], new.spec.shown
        attempt.remarks.append(
            f"Files that were only moved or packed are not loaded again ({len(new.step.moves):,}), "
            f"such as {shown(first.file.name)}, which was {shown(first.origin.file.name)}."
        )
