"""The one path that every update takes: recover, update, follow, report."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count

from dbt.adapters.lakeflow.checkpoint import outbox, side_tables
from dbt.adapters.lakeflow.checkpoint.checkpoint import RETYPE, Counts, Record
from dbt.adapters.lakeflow.checkpoint.commit import is_conflict
from dbt.adapters.lakeflow.checkpoint.stored_table import Progress
from dbt.adapters.lakeflow.config.model import ACCUMULATING_KINDS, ModelSpec
from dbt.adapters.lakeflow.delta import constraints
from dbt.adapters.lakeflow.delta.ddl import can_have_change_feed, set_properties, store_docs
from dbt.adapters.lakeflow.delta.table import CHANGE_FEED, IDENTITY, create_schema, properties
from dbt.adapters.lakeflow.errors import (
    Cancelled,
    ConfigError,
    ConnectionLost,
    DataError,
    EngineError,
    LakeflowError,
    SparkError,
    Superseded,
)
from dbt.adapters.lakeflow.inputs.backlog import Backlog
from dbt.adapters.lakeflow.materializations.append import update_by_appending
from dbt.adapters.lakeflow.materializations.apply_changes.from_events import update_by_applying_changes
from dbt.adapters.lakeflow.materializations.builtin.table import rebuild_table
from dbt.adapters.lakeflow.materializations.materialized_view.plan import update_view
from dbt.adapters.lakeflow.materializations.parts import parts_of, superseded_inputs
from dbt.adapters.lakeflow.spark.capabilities import require_usual_dialect
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.waits import growing_waits
from dbt.adapters.lakeflow.update import reporting, upkeep
from dbt.adapters.lakeflow.update.guard import losses_of_rebuild, refusal
from dbt.adapters.lakeflow.update.outcome import Outcome
from dbt.adapters.lakeflow.update.recovery import next_attempt, recover_side_tables
from dbt.adapters.lakeflow.update.renames import awaits_rename, rename
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.update.samples import is_real, only_check
from dbt.adapters.lakeflow.update.transaction import Attempt, own_marks

Runner = Callable[[Attempt], Outcome]
_RUNNERS: dict[str, Runner] = {
    "copy_into": update_by_appending,
    "streaming_table": update_by_appending,
    "apply_changes": update_by_applying_changes,
    "materialized_view": update_view,
    "table": rebuild_table,
}
_RETRIES_AGAINST_OTHER_WRITERS = 5


def update_model(
    spark: Spark,
    model: ModelSpec,
    run: Run,
    warn: Callable[[str], None],
    tell: Callable[[str], None],
    runner: Runner | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Outcome:
    """`runner` takes the place of the model's own. `should_stop` is asked between the steps of a backlog."""

    def in_steps(part: ModelSpec) -> Outcome:
        total, before = Outcome.idle(""), None
        for number in count(1):
            outcome, attempt = _one_update(_Update(spark, part, run, runner or _RUNNERS[part.kind], before))
            total = total.then(outcome)
            for warning in attempt.warnings:
                warn(warning)
            for remark in attempt.remarks:
                tell(remark)
            if attempt.committed and attempt.committed.cause == RETYPE:
                before = None
                continue
            if not attempt.left_over or part.trial or should_stop():
                break
            tell(f"Step {number}, {outcome}. {attempt.left_over}".strip())
            part, before = replace(part, full_refresh=False), attempt
        return total

    try:
        if spark.has_own_settings:
            require_usual_dialect(spark)
        *inputs, own = [model] if runner else parts_of(spark, model, run.places)
        if model.trial and (awaits_rename(spark, model) or any(is_real(spark, part.table) for part in (*inputs, own))):
            return only_check(spark, model, run.places)
        rename(spark, model, tell)
        if runner is None and _is_held_back(spark, own, run, warn):
            return Outcome.idle("its configuration changed")
        superseded = superseded_inputs(spark, own, inputs, run)
    except LakeflowError as error:
        run.log.add(reporting.failure(model, None, error, 0))
        raise
    loaded = Counts()
    for part in inputs:
        create_schema(spark, part.table.schema)
        loaded = loaded.plus(in_steps(part).counts)
    outcome = in_steps(own)
    for table in superseded:
        outbox.drop(spark, table)
    return replace(outcome, counts=loaded.plus(outcome.counts))


def _is_held_back(spark: Spark, model: ModelSpec, run: Run, warn: Callable[[str], None]) -> bool:
    if model.layout.on_change == "apply" or model.full_refresh or model.kind == "table":
        return False
    progress = run.progress_of(spark, model)
    before = progress.record.fixed_settings if progress.record else model.fixed_settings
    others = ["`partition_by`"] * (before.get("partition_by") != model.fixed_settings["partition_by"])
    return upkeep.is_held_back(spark, model.table, model.layout, progress.description, warn, others)


def _one_update(update: "_Update") -> tuple[Outcome, Attempt]:
    model, run, started = update.model, update.run, time.monotonic()
    try:
        with update.spark.updating(model.table):
            outcome, attempt = update.until_done()
    except LakeflowError as error:
        run.log.define(reporting.definition(model, ()))
        run.log.add(reporting.failure(model, update.attempt, error, time.monotonic() - started))
        raise
    if model.rules and not model.judging_rules and outcome.refresh != "no_op":
        try:
            outcome = replace(outcome, counts=reporting.count_stored(update.spark, model, attempt.version))
        except SparkError as error:
            attempt.warnings.append(f"Its rules could not be counted: {error.summary}")
    if attempt.committed or run.logs_idle:
        run.log.define(reporting.definition(model, attempt.columns))
        reporting.report(attempt, outcome, time.monotonic() - started)
    run.reported.extend(filter(None, [attempt.committed]))
    record = attempt.committed or attempt.progress.record
    tables = frozenset(record.tables) if record and record.tables and not (record.folders or record.topics) else None
    is_volatile = attempt.is_volatile or bool(model.copy and model.copy.force)
    return replace(outcome, tables_read=tables, is_volatile=is_volatile), attempt


@dataclass
class _Update:
    spark: Spark
    model: ModelSpec
    run: Run
    runner: Runner
    step_before: Attempt | None
    # The latest.
    attempt: Attempt | None = None
    tried: set[str] = field(default_factory=set)
    # Kept across tries, so that a retry after the commit only finishes its side effects.
    done: tuple[Outcome, Attempt] | None = None

    def until_done(self) -> tuple[Outcome, Attempt]:
        after_losses, after_races = growing_waits(self.spark.retries), growing_waits(_RETRIES_AGAINST_OTHER_WRITERS)
        while True:
            try:
                self._try()
                break
            except (ConnectionLost, Superseded, SparkError) as error:
                if isinstance(error, SparkError) and not is_conflict(error):
                    raise
                if (wait := next(after_losses if isinstance(error, ConnectionLost) else after_races, None)) is None:
                    raise
                time.sleep(wait)
                self.spark.forget_answers()
        assert self.done is not None
        return self.done

    def _try(self) -> None:
        progress = self._read_progress()
        if self.done is not None:
            recover_side_tables(self.spark, self.model, progress)
            self._tidy(self.done[1])
            return
        if self.model.copy and progress.last_seen and progress.last_seen.attempt in self.tried:
            # It landed after its connection was lost, and must not be forced in again.
            self.model = replace(self.model, copy=replace(self.model.copy, force=False))
        attempt = self._update(progress)
        for role, side in attempt.committed.sides.items() if attempt.committed else ():
            side_tables.follow(self.spark, role, side)
        self._tidy(attempt)

    def _update(self, progress: Progress) -> Attempt:
        attempt = None
        if progress.last_seen is not None:
            self.run.found.append((self.model, progress.last_seen))
        try:
            attempt = next_attempt(self.spark, self.model, self.run, progress)
            recovered = attempt.progress
            if attempt.rebuild:
                self._guard(attempt)
            self.attempt = attempt
            self.tried.add(attempt.id)
            attempt.backlog = self._backlog(recovered)
            upkeep.warn_of_location(self.model.layout, progress.description, attempt.warnings.append)
            self.done = self.runner(attempt), attempt
        except (Cancelled, ConnectionLost, EngineError):
            raise
        except LakeflowError as error:
            if attempt is not None and (not attempt.commit_sent or isinstance(error, Superseded)):
                attempt.discard_outboxes()
            # A run that got there first may have removed or replaced what this one was reading.
            if not isinstance(error, Superseded) and self._read_progress().sequence != progress.sequence:
                raise Superseded(f"Another run updated {self.model.table} first.", "Run the model again.") from error
            raise
        return attempt

    def _guard(self, attempt: Attempt) -> None:
        model, progress = self.model, attempt.progress
        # As in dbt, a `table` replaces whatever is not ours.
        if model.kind == "table" and progress.kind not in ACCUMULATING_KINDS:
            return
        try:
            losses = losses_of_rebuild(self.spark, self.run, model.table, progress, model)
        except (SparkError, ConfigError, DataError):
            if not model.allow_data_loss:
                raise
            return
        if losses and not model.allow_data_loss:
            raise refusal(self.spark, model.name, model.table, losses, "A full refresh" if model.full_refresh else "It")
        attempt.loses_nothing = not losses and progress.kind in ACCUMULATING_KINDS

    def _backlog(self, progress: Progress) -> Backlog | None:
        """It serves the first try only, and only if no other run has loaded anything since."""
        before, self.step_before = self.step_before, None
        if before is None or progress.record is None:
            return None
        last = before.committed or before.progress.record
        return before.left_over if last and last.attempt == progress.record.attempt else None

    def _tidy(self, attempt: Attempt) -> None:
        """Remove what is no longer needed, and bring comments and properties in line with the model."""
        table, record = self.model.table, attempt.committed or attempt.progress.record
        if record is None:
            return
        if attempt.committed or _has_outbox_table(record):
            outbox.sweep(self.spark, table, record)
        if attempt.committed and attempt.unenforced:
            constraints.store(self.spark, table, self.model.constraints)
        if self.model.is_operation:
            set_properties(self.spark, table, {IDENTITY: record.identity}, attempt.progress.properties)
            return
        current = properties(self.spark, table) if attempt.rebuild else attempt.progress.properties
        is_reclustered = upkeep.arrange(self.spark, table, self.model.layout, current, attempt.remarks.append)
        # A table that we adopted is not ours to give a change feed.
        lacks_feed = not record.shared and CHANGE_FEED not in {**current, **self.model.layout.properties}
        can_have = lacks_feed and can_have_change_feed(self.spark.columns_of(f"SELECT * FROM {table.sql}"))
        feed = {CHANGE_FEED: "true"} if can_have else {}
        marks = {} if IDENTITY in current else own_marks(record)
        set_properties(self.spark, table, {**feed, **marks}, current)
        store_docs(self.spark, table, self.model.docs, None if attempt.committed else attempt.progress.description)
        upkeep.compact_after(attempt, is_reclustered)

    def _read_progress(self) -> Progress:
        return self.run.progress_of(self.spark, self.model)


def _has_outbox_table(record: Record) -> bool:
    return any(side.outbox and side.outbox.table for side in record.sides.values())
