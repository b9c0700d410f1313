"""Carry out a view's plan: its stages in order, then its own table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dbt.adapters.lakeflow.checkpoint.checkpoint import Counts, StageTable
from dbt.adapters.lakeflow.checkpoint.commit import is_conflict
from dbt.adapters.lakeflow.delta.compaction import SMALL_FILE
from dbt.adapters.lakeflow.delta.partitions import refuse_empty_partitions
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.expectations.enforcement import evaluate, evaluate_routed
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.ivm.cost import recompute_seconds
from dbt.adapters.lakeflow.ivm.plan import FEW_ROWS, Read, Reads, Step
from dbt.adapters.lakeflow.ivm.view import refresh_settings, technique_of
from dbt.adapters.lakeflow.materializations.materialized_view.choice import (
    Choice,
    as_reason,
    describe_changes,
    standing_obstacle,
)
from dbt.adapters.lakeflow.materializations.materialized_view.rules import RoutedChange
from dbt.adapters.lakeflow.materializations.materialized_view.stages import (
    Stage,
    build_stage,
    guarded,
    refresh_stage,
    stored_stages,
)
from dbt.adapters.lakeflow.materializations.materialized_view.view import View
from dbt.adapters.lakeflow.spark.errors import is_storage_failure
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood
from dbt.adapters.lakeflow.sql.quoting import identifiers
from dbt.adapters.lakeflow.update.contract import within_constraints
from dbt.adapters.lakeflow.update.outcome import Outcome, RowChanges
from dbt.adapters.lakeflow.update.transaction import Attempt

Stages = dict[TableName, Stage]


def refresh(view: View, choice: Choice) -> Outcome:
    assert view.pinned.query is not None
    with view.attempt.spark.settings(refresh_settings(view.pinned.query)):
        return _refresh(view, choice)


def _refresh(view: View, choice: Choice) -> Outcome:
    attempt, plan = view.attempt, view.plan
    stages, steps = stored_stages(attempt, plan), list[Step]()

    def store(name: TableName, step: Step) -> Read:
        steps.append(step)
        stages[name] = refresh_stage(attempt, stages[name], step)
        return stages[name].read

    with guarded(attempt, stages):
        reads = plan.refresh_stages(view.reads, {name: stage.read for name, stage in stages.items()}, store)
    assert attempt.last is not None
    counts = attempt.last.counts
    if not reads.changed(plan.tables):
        rows = attempt.write_no_rows(**view.progress, stages=_recorded(stages), counts=counts)
    else:
        step, counts = RoutedChange.of(view, reads).evaluate() if view.rules else (last_step(view, reads), counts)
        steps.append(step)
        refuse_empty_partitions(attempt.spark, view.kept_sql, attempt.text_partitions)
        with within_constraints(attempt, view.kept_sql):
            rows = _write(view, step, reads, stages, counts)
    sweeping = next((step.changes.sweeping for step in steps if step.changes.sweeping), None)
    seconds = choice.estimate.incremental if choice.estimate else None
    return Outcome("incremental", technique_of(steps), describe_changes(view, sweeping), rows, counts, seconds)


def may_be_of_the_plan(error: SparkError) -> bool:
    """Whether the user's own query might pass where the generated SQL has failed."""
    return not (is_conflict(error) or is_storage_failure(error))


def last_step(view: View, reads: Reads) -> Step:
    return view.plan.write(reads, view.attempt.model.table.sql, view.stored, view.columns)


def recompute(view: View, choice: Choice) -> Outcome:
    attempt, progress = view.attempt, view.progress
    obstacle = standing_obstacle(view)
    try:
        if not obstacle and view.plan.stages:
            return _build(view, choice, progress, *_built_stages(view))
    except NotUnderstood as construct:
        obstacle = as_reason(construct)
    except SparkError as error:
        if not may_be_of_the_plan(error):
            raise
        # If the fault lies in the query itself, that fails too, and in the user's own words.
        obstacle = f"its stages could not be built ({error.summary})"
    if obstacle and obstacle != choice.reason and attempt.model.refresh_policy.startswith("incremental"):
        attempt.warnings.append(f"It cannot be refreshed incrementally: {obstacle}.")
    return _build(view, choice, progress, view.exact_sql, {})


def _built_stages(view: View) -> tuple[str, Stages]:
    """Also a query over them for all the view's rows."""
    stages: Stages = {}

    def store(name: TableName, rows: str) -> Read:
        stages[name] = build_stage(view.attempt, rows, view.plan.stages[name].width)
        return stages[name].read

    rows = view.plan.built(view.current, store)
    return f"SELECT * FROM ({rows}) AS result({identifiers(c.name for c in view.computed)})", stages


def _build(view: View, choice: Choice, progress: dict[str, Any], query: str, stages: Stages) -> Outcome:
    attempt = view.attempt
    attempt.rebuild, attempt.sides = choice.reason, {}
    columns = view.columns
    batch = evaluate_routed(attempt, query, columns) if view.rules else evaluate(attempt, TypedRows(query, columns))
    with within_constraints(attempt, batch.kept):
        rows = attempt.build(batch.kept, columns, counts=batch.counts, stages=_recorded(stages), **progress)
    assert attempt.landed is not None
    sizes = sum(view.sizes.values()), len(stages), sum(stage.bytes for stage in stages.values()), attempt.landed.growth
    seconds = choice.estimate.full if choice.estimate else recompute_seconds(*sizes)
    return Outcome("full", choice.technique, choice.reason, rows, batch.counts, seconds, issue=choice.issue)


def _write(view: View, step: Step, reads: Reads, stages: Stages, counts: Counts) -> RowChanges:
    attempt, plan = view.attempt, view.plan
    progress = {**view.progress, "stages": _recorded(stages), "counts": counts}
    light = attempt.stored_rows is not None and attempt.stored_rows < FEW_ROWS and step.changes.tiny
    if _is_better_overwritten(attempt, [stages.get(name) for name in plan.tables], light):
        statement = f"INSERT OVERWRITE {attempt.model.table.sql} {plan.rows(reads)}"
        written = attempt.write(statement, light, **progress, rows_before=0, bytes_before=0)
        return replace(written, deleted=attempt.stored_rows or 0)
    return attempt.write(step.sql, light, **progress)


def _is_better_overwritten(attempt: Attempt, inputs: Sequence[Stage | None], light: bool) -> bool:
    """That is cheaper than a merge, but shows every row as changed."""
    model, stages = attempt.model, [stage for stage in inputs if stage]
    # Under dynamic partition overwrite, a partition with no rows left would be kept.
    if len(stages) < len(inputs) or model.layout.partition_by or model.judging_rules or attempt.stored_rows is None:
        return False
    if model.refresh_policy != "auto" or model.followers:
        return False
    if light and all(stage.mostly_changed for stage in stages):
        return True
    # A merge would rewrite its few files whole as well.
    return attempt.stored_bytes < SMALL_FILE and any(stage.went for stage in stages)


def _recorded(stages: Stages) -> dict[str, StageTable]:
    return {name.name: stage.table for name, stage in stages.items()}
