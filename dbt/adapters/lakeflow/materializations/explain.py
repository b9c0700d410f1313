"""What a model's next update would do, and why. Nothing here writes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from dbt.adapters.lakeflow.cdc.events import is_sequenced
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.delta.ddl import append_statement
from dbt.adapters.lakeflow.errors import DataError, StateError
from dbt.adapters.lakeflow.expectations.evaluation import passing
from dbt.adapters.lakeflow.ivm.operators.clock import Clock
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes, Read, Step
from dbt.adapters.lakeflow.ivm.statistics import rehearse
from dbt.adapters.lakeflow.materializations.append import inspect_appends, new_rows
from dbt.adapters.lakeflow.materializations.apply_changes.from_events import plan_versions
from dbt.adapters.lakeflow.materializations.apply_changes.from_snapshots import Snapshots
from dbt.adapters.lakeflow.materializations.apply_changes.journal import Journal
from dbt.adapters.lakeflow.materializations.materialized_view.choice import as_reason, choose, standing_obstacle
from dbt.adapters.lakeflow.materializations.materialized_view.refresh import last_step
from dbt.adapters.lakeflow.materializations.materialized_view.rules import RoutedChange
from dbt.adapters.lakeflow.materializations.materialized_view.stages import stored_stages
from dbt.adapters.lakeflow.materializations.materialized_view.view import View
from dbt.adapters.lakeflow.materializations.parts import parts_of, superseded_inputs
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood
from dbt.adapters.lakeflow.sql.quoting import timestamp
from dbt.adapters.lakeflow.streaming import commit as streamed
from dbt.adapters.lakeflow.streaming.micro_batch import Feed
from dbt.adapters.lakeflow.streaming.stateful import watermark_of
from dbt.adapters.lakeflow.update.recovery import is_unfinished, next_attempt
from dbt.adapters.lakeflow.update.renames import awaits_rename
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.update.transaction import Attempt
from dbt.adapters.lakeflow.wording import counted


@dataclass(frozen=True)
class Explanation:
    # no_op, incremental or full; or `stop`, `rename`, or `recover` for an update that was cut short.
    refresh: str
    reason: str
    technique: str | None = None
    notes: Sequence[str] = ()
    # Those that compute and write the rows.
    statements: Sequence[str] = ()


def explain(spark: Spark, model: ModelSpec, run: Run) -> Explanation:
    if awaits_rename(spark, model):
        return Explanation("rename", f"its table is still {model.renamed_from}, and is renamed first")
    *inputs, own = parts_of(spark, model, run.places)
    try:
        superseded_inputs(spark, own, inputs, run)
    except StateError as error:
        return Explanation("stop", str(error))
    loads = (found for part in inputs if (found := _explain(spark, part, run)).refresh != "no_op")
    return next(loads, None) or _explain(spark, own, run)


def _explain(spark: Spark, model: ModelSpec, run: Run) -> Explanation:
    progress = run.progress_of(spark, model)
    if is_unfinished(spark, progress):
        return Explanation("recover", "its last update was cut short after the commit, and is finished first")
    try:
        attempt = next_attempt(spark, model, run, progress)
        explanation = (_explain_view if model.kind == "materialized_view" else _explain_stream)(attempt)
    except (StateError, DataError) as error:
        return Explanation("stop", str(error))
    return replace(explanation, notes=[*explanation.notes, *attempt.warnings])


def _explain_stream(attempt: Attempt) -> Explanation:
    model = attempt.model
    plan = _appends if model.changes is None else _snapshots if model.changes.from_snapshot else _events
    if (planned := plan(attempt)) is None:
        return Explanation("no_op", "no files yet")
    feed, technique, statement = planned
    if not (attempt.rebuild or feed.has_input):
        return Explanation("no_op", streamed.nothing_new(feed))
    notes = [f"Rules: {', '.join(f'{rule.name} ({rule.action})' for rule in model.rules)}"] if model.rules else []
    notes += _state_notes(attempt.spark, feed)
    # The statements of a flow with state depend on what the first of them find.
    statements = [] if feed.has_state else [_build(attempt, statement) if attempt.rebuild else statement]
    if attempt.rebuild:
        return Explanation("full", attempt.rebuild, technique, notes, statements)
    if attempt.is_edited:
        notes.append("Its SQL or rules were edited. The edit applies to new input only.")
    return Explanation("incremental", _new_input(feed), technique, notes, statements)


class _Planned(NamedTuple):
    feed: Feed
    technique: str
    # For a build, only its query.
    statement: str


def _appends(attempt: Attempt) -> _Planned | None:
    if not (feed := inspect_appends(attempt)).query:
        return None
    query = passing(new_rows(attempt, feed)[0].query, attempt.model.rules)
    return _Planned(feed, "append", query if attempt.rebuild else append_statement(attempt.model.table, query))


def _snapshots(attempt: Attempt) -> _Planned:
    snapshots = Snapshots.inspect(attempt)
    versions = snapshots.versions(snapshots.differences(snapshots.pending))
    return _Planned(snapshots.feed, snapshots.new.technique, snapshots.new.statement(versions))


def _events(attempt: Attempt) -> _Planned:
    feed = streamed.inspect(attempt)
    journal = Journal.of(attempt, feed)
    new = journal.new
    # A rule may yet remove an event that has no sequence value.
    events = f"SELECT * FROM ({new.query}) WHERE {is_sequenced(new.shape.sequence)}"
    return _Planned(feed, new.technique, new.statement(plan_versions(journal, new.shaped(events), new.survey(events))))


def _state_notes(spark: Spark, feed: Feed) -> list[str]:
    notes = []
    for state in (state for state in feed.states if state.tables):
        reached = watermark_of(state.marks)
        # Python's dates end sooner than Spark's.
        at = "not set yet" if reached is None else spark.row(f"SELECT string({timestamp(reached)})")[0]
        notes.append(f"Its watermark is {at}, and its state holds {sum(t.rows for t in state.tables.values()):,} rows")
    return notes


def _new_input(feed: Feed) -> str:
    files = [
        f"{counted(count, 'new file')} in {new.spec.declared}"
        for new in feed.files
        if (count := len(new.read.files) + len(new.step.later))
    ]
    tables = [f"new rows in {name}" for name in feed.gains if name not in (new.spec.declared for new in feed.files)]
    backfills = [f"the backfill {backfill.label}" for backfill in feed.due]
    return ", ".join([*files, *tables, *backfills]) or ("a new input" if feed.streams else "a snapshot to compare")


def _explain_view(attempt: Attempt) -> Explanation:
    view = View.inspect(attempt)
    choice, notes = choose(view), _plan_notes(view)
    if choice.refresh == "no_op":
        return Explanation("no_op", choice.reason, notes=notes)
    if choice.refresh == "full":
        notes = [note for note in notes if choice.reason not in note]
        statements = [_build(attempt, view.kept_sql)]
    else:
        notes.append(f"Estimate: {choice.estimate}")
        statements = _refresh_statements(view)
    return Explanation(choice.refresh, choice.reason, choice.technique, notes, statements)


def _plan_notes(view: View) -> list[str]:
    """How it follows a change to any of its inputs, or why it cannot."""
    if obstacle := standing_obstacle(view):
        return [f"It is always recomputed: {obstacle}"]
    try:
        steps = [*(stage.description for stage in view.plan.stages.values()), view.plan.description]
    except NotUnderstood as construct:
        return [f"It is always recomputed: {as_reason(construct)}"]
    notes = [f"Step {number} {step}" for number, step in enumerate(steps, 1)] if steps[1:] else [f"It {steps[0]}"]
    try:
        for clock in map(Clock, view.pinned.moment):
            rehearse(view.plan, view.current.including(clock.table, clock.read(1, 0)), {}, view.computed)
    except NotUnderstood as construct:
        notes.append(f"It is recomputed whenever the clock has moved: {as_reason(construct)}")
    return notes


def _refresh_statements(view: View) -> list[str]:
    """A stage is taken to change if its inputs do, which only running it can tell."""
    statements: list[str] = []

    def store(_: TableName, step: Step) -> Read:
        table = view.attempt.hidden(f"stage{len(statements)}").sql
        statements.append(f"CREATE TABLE {table} USING parquet AS\n{step.sql}")
        new, old = (f"SELECT * EXCEPT ({WEIGHT}) FROM {table} WHERE {WEIGHT} {test}" for test in (">= 0", "<= 0"))
        return Read(new, old, Changes(f"SELECT * FROM {table} WHERE {WEIGHT} <> 0"))

    stored = {name: stage.read for name, stage in stored_stages(view.attempt, view.plan).items()}
    reads = view.plan.refresh_stages(replace(view.reads, probe=None), stored, store)
    if not view.rules:
        return [*statements, last_step(view, reads).sql]
    change, table = RoutedChange.of(view, reads), view.attempt.hidden("outbox")
    return [*statements, f"CREATE TABLE {table.sql} USING parquet AS\n{change.query}", change.step(table).sql]


def _build(attempt: Attempt, query: str) -> str:
    return f"CREATE OR REPLACE TABLE {attempt.model.table.sql} USING delta AS\n{query}"
