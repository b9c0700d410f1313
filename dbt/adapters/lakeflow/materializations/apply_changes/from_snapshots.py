"""`apply_changes` with `from_snapshot`. Snapshots apply in order, so the table is all the past that they need."""

from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.cdc.events import END_AT, SEQUENCE, START_AT
from dbt.adapters.lakeflow.cdc.scd import Versions, versions
from dbt.adapters.lakeflow.cdc.sequences import as_text, constant
from dbt.adapters.lakeflow.cdc.snapshots import differences, repeated_key_query
from dbt.adapters.lakeflow.checkpoint.checkpoint import EventsSeen
from dbt.adapters.lakeflow.checkpoint.outbox import outbox_of_query, outbox_query
from dbt.adapters.lakeflow.errors import ConfigError, DataError
from dbt.adapters.lakeflow.expectations.enforcement import Batch
from dbt.adapters.lakeflow.materializations.apply_changes.new_events import NewEvents, Survey
from dbt.adapters.lakeflow.materializations.apply_changes.rescued_events import (
    refuse_lost_event_values,
    refuse_rescued_keys,
)
from dbt.adapters.lakeflow.sources.batch import batch_sql
from dbt.adapters.lakeflow.sources.files.listing import list_files, oldest_first
from dbt.adapters.lakeflow.sources.files.spec import read_files_spec
from dbt.adapters.lakeflow.sources.query.snapshot import pin_query
from dbt.adapters.lakeflow.sql.extensions.flows import split_flows
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall, find_forms, replace_forms
from dbt.adapters.lakeflow.sql.quoting import timestamp
from dbt.adapters.lakeflow.sql.tokens import fingerprint
from dbt.adapters.lakeflow.streaming import commit as streamed
from dbt.adapters.lakeflow.streaming.micro_batch import Feed
from dbt.adapters.lakeflow.update.guard import allow_data_loss, refusal
from dbt.adapters.lakeflow.update.outcome import Outcome
from dbt.adapters.lakeflow.update.retyping import retype
from dbt.adapters.lakeflow.update.transaction import Attempt


@dataclass(frozen=True)
class Snapshots:
    feed: Feed
    new: NewEvents
    is_streamed: bool
    # A hash of all that decides the query's rows, if that is known.
    inputs: str | None
    # The version, where the query has none.
    run_time: str | None

    @classmethod
    def inspect(cls, attempt: Attempt) -> "Snapshots":
        spec, seen = attempt.model.changes, attempt.last and attempt.last.events
        assert spec is not None
        is_streamed = any(form.streamed for form in find_forms(attempt.model.sql))
        feed, inputs = (_streamed(attempt), None) if is_streamed else _whole(attempt)
        run_time = None if spec.sequence_by else timestamp(attempt.clock)
        if run_time and seen and seen.highest:
            # Another machine's clock may have been ahead.
            run_time = f"greatest({run_time}, {constant(seen.highest, 'timestamp')} + INTERVAL '0.001' SECOND)"
        before = [c for c in attempt.stored_columns if spec.scd_type == 1 or c.name not in (START_AT, END_AT)]
        return cls(feed, NewEvents.of(attempt, feed, before, run_time), is_streamed, inputs, run_time)

    @property
    def is_applied(self) -> str:
        highest = self.new.seen.highest
        return f"({SEQUENCE} <= {self.new.constant(highest)}) IS TRUE" if highest and not self.run_time else "false"

    @property
    def pending(self) -> str:
        return f"SELECT * FROM ({self.new.query}) WHERE NOT ({self.is_applied})"

    def differences(self, accepted: str, refused: str | None = None) -> str:
        new = self.new
        return differences(
            new.shape, new.shaped(accepted), refused and new.shaped(refused), new.current_rows(), self.run_time
        )

    def versions(self, events: str) -> Versions:
        shape, current = self.new.shape, self.new.current_rows()
        if current and shape.spec.scd_type == 2:
            events = f"{events}\nUNION ALL\n{shape.sharing(shape.spec.keys, current, events)}"
        return versions(shape, events, None, only_open=True)


def update_from_snapshots(attempt: Attempt) -> Outcome:
    snapshots = Snapshots.inspect(attempt)
    return streamed.update(attempt, snapshots.feed, lambda *_: _apply(attempt, snapshots))


def _streamed(attempt: Attempt) -> Feed:
    feed = streamed.inspect(attempt)
    if len(split_flows(attempt.model.sql)) > 1 or sum(not stream.removed for stream in feed.streams) > 1:
        raise ConfigError(
            "`from_snapshot` reads only one stream. With several, part of a snapshot could come alone, and its other "
            "keys would count as deleted.",
            "Remove `stream`, or give each flow a model of its own.",
        )
    if feed.has_state:
        raise ConfigError(
            "A snapshot must be whole, so its stream cannot be aggregated, joined to another or made DISTINCT.",
            "Remove `stream`, or do that in a model of its own.",
        )
    if feed.backlog or any(new.spec.intake.max_files or new.spec.intake.max_bytes for new in feed.files):
        raise ConfigError(
            "`from_snapshot` cannot load in steps. One could hold part of a snapshot, whose other keys would count as "
            "deleted.",
            "Remove maxFilesPerTrigger, maxBytesPerTrigger and maxOffsetsPerTrigger.",
        )
    return feed


def _whole(attempt: Attempt) -> tuple[Feed, str | None]:
    spark, model, last = attempt.spark, attempt.model, attempt.last
    # Streams that it once had keep their positions.
    feed = Feed(has_input=True).continuing(last)
    forms = find_forms(model.sql)
    # Inputs are noted before they are read, so that one which changes in between is read again.
    listings = [
        list_files(spark, read_files_spec(f.source, attempt.places).excluding(model.excluded_files)).new
        for f in forms
        if isinstance(f.source, FileCall)
    ]
    pinned = pin_query(spark, replace_forms(model.sql, dict.fromkeys(forms, "SELECT 1")), {})
    whole = batch_sql(spark, model.sql, attempt.places, attempt.warnings, model, rescues=feed.rescues)
    feed.flows = [whole if forms else pinned.pinned_sql]
    if pinned.unpinned or pinned.moment or len(listings) < len(forms):
        attempt.is_volatile = True
        return feed, None
    tables = sorted((str(name), pin.position.table_id) for name, pin in pinned.pins.items())
    inputs = fingerprint(pinned.pinned_sql, tables, listings, pinned.settings, model.data_hash)
    feed.has_input = not (last and last.events and last.events.snapshot_inputs == inputs)
    return feed, inputs


def _apply(attempt: Attempt, snapshots: Snapshots) -> Outcome:
    spark, feed, new = attempt.spark, snapshots.feed, snapshots.new
    new.settle_columns()
    if not (attempt.rebuild or feed.has_input):
        return streamed.idle(attempt, feed, new.rows)
    if new.growth.retyped:
        return retype(attempt, new.growth)

    refuse_lost_event_values(new, feed)
    batch = new.evaluate(snapshots.pending)
    survey = new.survey(batch.kept)
    if survey.null_in_key:
        refuse_rescued_keys(new, feed)
    _refuse_repeated_keys(snapshots, batch)
    _refuse_emptiness(snapshots, batch)
    _refuse_to_forget_versions(snapshots, batch)
    applied, late = _count_applied_rows(snapshots)
    if not (snapshots.run_time or attempt.rebuild or applied or batch.counts.evaluated):
        attempt.warnings.append("The query gave no rows, and so no snapshot version. Every key stays as it was.")
    changes = outbox_of_query(spark, attempt.new_outbox("changes"), snapshots.differences(batch.kept, batch.refused))
    has_new_version = not snapshots.run_time and survey.count
    has_news = changes.count or has_new_version or batch.counts.quarantined or new.growth.added or new.growth.widened
    counts = replace(batch.counts, late=late)
    if not (has_news or attempt.rebuild or snapshots.is_streamed or _verdicts_differ(attempt, batch)):
        attempt.discard_outboxes()
        return replace(
            Outcome.idle("the snapshot is as before" if snapshots.run_time else "no new snapshot"), counts=counts
        )

    seen = _seen_after(snapshots, survey, bool(changes.count), applied + (batch.counts.evaluated or 0))
    progress = streamed.prepare_commit(attempt, feed, counts)
    events = outbox_query(changes)
    return new.write(
        snapshots.versions(events),
        survey,
        new.sieve(events, changes.count),
        "new snapshot",
        {**progress, "events": seen},
    )


def _seen_after(snapshots: Snapshots, survey: Survey, has_changes: bool, rows: int) -> EventsSeen:
    seen, spark, run_time = snapshots.new.seen, snapshots.new.attempt.spark, snapshots.run_time
    spans_snapshots = has_changes and (seen.highest or survey.lowest != survey.highest)
    return replace(
        seen,
        highest=spark.row(f"SELECT {as_text(run_time, 'timestamp')}")[0] if run_time else survey.highest,
        holds_snapshot_history=seen.holds_snapshot_history or bool(spans_snapshots and seen.scd_type == 2),
        snapshot_rows=rows,
        snapshot_inputs=snapshots.inputs,
    )


def _verdicts_differ(attempt: Attempt, batch: Batch) -> bool:
    """`dbt test` reads the counts of the last commit."""
    return bool(batch.counts.evaluated and attempt.last and batch.counts.violations != attempt.last.counts.violations)


def _count_applied_rows(snapshots: Snapshots) -> tuple[int, int]:
    """The query's rows that are no newer than the table, and how many of them came too late to be applied."""
    new = snapshots.new
    if snapshots.run_time or new.seen.highest is None:
        return 0, 0
    applied = new.attempt.spark.count(f"SELECT 1 FROM ({new.query}) WHERE {snapshots.is_applied}")
    late = applied if snapshots.is_streamed else max(applied - new.seen.snapshot_rows, 0)
    if late:
        new.attempt.warnings.append(
            f"Rows came for snapshots no newer than the last one applied, and were skipped ({late:,}). "
            "A snapshot must arrive whole, and in its turn."
        )
    return applied, late


def _refuse_repeated_keys(snapshots: Snapshots, batch: Batch) -> None:
    for key, version, count in snapshots.new.attempt.spark.execute(
        repeated_key_query(snapshots.new.shape, batch.kept)
    ).rows:
        remedy = "Correct the input or `keys`."
        if snapshots.run_time and len(files := [f for new in snapshots.feed.files for f in new.read.files]) > 1:
            later = ", ".join(file.name for file in oldest_first(files)[1:])
            remedy = (
                "If each file is a snapshot, apply them one at a time: list all but the oldest in `exclude_files` "
                f"({later}), run, take the next one off that list, and so on. Otherwise correct the input or `keys`."
            )
        elif snapshots.run_time:
            remedy += (
                " If the query gives several snapshots, have it give one on each run. To name their version in "
                "`sequence_by` takes a full refresh, which keeps only the history that the query still gives."
            )
        raise DataError(
            f"The key {key} is in the snapshot{'' if snapshots.run_time else f' {version}'} {count:,} times. "
            "Nothing was written.",
            remedy,
        )


def _refuse_emptiness(snapshots: Snapshots, batch: Batch) -> None:
    """An extract that failed looks just like a table with no rows."""
    attempt, current = snapshots.new.attempt, snapshots.new.current_rows()
    allowed = snapshots.new.shape.spec.allows_empty_snapshot or attempt.model.allow_data_loss
    is_empty = snapshots.run_time and batch.outbox and not batch.outbox.count
    if is_empty and current and not allowed and (keys := attempt.spark.count(current)):
        raise DataError(
            f"The snapshot is empty{' after its rules' if batch.counts.evaluated else ''}, "
            f"which would delete every key ({keys:,}). Nothing was written.",
            f"Deliver the snapshot again. If every key is really gone, {allow_data_loss(attempt.model.name)}, "
            "or set `allow_empty_snapshot: true`.",
        )


def _refuse_to_forget_versions(snapshots: Snapshots, batch: Batch) -> None:
    """A full refresh rebuilds the history only from the snapshots that the query still gives."""
    attempt = snapshots.new.attempt
    before = attempt.progress.last_seen and attempt.progress.last_seen.events
    if not (attempt.rebuild and before and before.holds_snapshot_history) or attempt.model.allow_data_loss:
        return
    gone = attempt.spark.execute(
        f"SELECT CAST(at AS string) FROM {attempt.model.table.sql} LATERAL VIEW explode(array({START_AT}, {END_AT})) "
        f"AS at WHERE at IS NOT NULL EXCEPT SELECT CAST({SEQUENCE} AS string) FROM ({batch.kept}) ORDER BY 1 LIMIT 1"
    ).rows
    if gone:
        loss = f"would lose the history of snapshots that the query no longer gives, such as {gone[0][0]}"
        raise refusal(attempt.spark, attempt.model.name, attempt.model.table, [loss])
