"""Choose between doing nothing, a refresh and a recompute."""

from dataclasses import dataclass, replace
from functools import partial

from dbt.adapters.lakeflow.errors import SparkError, StateError
from dbt.adapters.lakeflow.ivm.bounds import has_narrow_change
from dbt.adapters.lakeflow.ivm.cost import Estimate, estimate
from dbt.adapters.lakeflow.ivm.plan import Node, Reads
from dbt.adapters.lakeflow.ivm.statistics import PlanStatistics, plan_statistics
from dbt.adapters.lakeflow.materializations.materialized_view.several_keys import NEEDS_ROUNDS, was_decided_in_rounds
from dbt.adapters.lakeflow.materializations.materialized_view.stages import patchable, stored_stages
from dbt.adapters.lakeflow.materializations.materialized_view.view import View
from dbt.adapters.lakeflow.sources.delta.changes import Unreadable
from dbt.adapters.lakeflow.spark.errors import is_conflict, is_storage_failure
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood
from dbt.adapters.lakeflow.update.outcome import RECOMPUTE, Refresh

# Lakeflow's names for why a view is recomputed.
NO_CHANGE_SET = "CHANGE_SET_MISSING"
NO_PLAN = "PLAN_NOT_INCREMENTALIZABLE"
TOO_COSTLY = "INCREMENTAL_PLAN_REJECTED_BY_COST_MODEL"


@dataclass(frozen=True)
class Choice:
    refresh: Refresh
    technique: str
    reason: str
    # Before any correction by past timings.
    estimate: Estimate | None = None
    issue: str | None = None
    # Of a refresh.
    work: PlanStatistics | None = None

    @classmethod
    def full(cls, reason: str, issue: str, estimate: Estimate | None = None) -> "Choice":
        return cls(Refresh.FULL, RECOMPUTE, reason, estimate, issue)


def choose(view: View) -> Choice:
    """Pick the cheapest way that is right. Raise where `refresh_policy` forbids the only one."""
    context, model, before = view.context, view.context.model, view.context.stored.checkpoint
    if context.rebuild:
        redefined = before is not None and before.fixed_settings != model.fixed_settings
        asked_for = (
            context.stored.last_checkpoint is None or context.stored.is_sample or model.full_refresh or redefined
        )
        return Choice.full(context.rebuild, NO_CHANGE_SET) if asked_for else forced(view, Unreadable(context.rebuild))
    if edit := view.redefinition():
        if not (view.is_redefined or view.has_grown_source):
            return forced(view, Unreadable(edit))
        return Choice.full(edit, "QUERY_FINGERPRINT_CHANGED")
    try:
        if not (view.snapshot.volatile_because or view.changed_inputs):
            reason = "its sources give the same rows" if view.differences else "its sources are unchanged"
            return Choice(Refresh.NO_OP, "no_op", reason)
        if obstacle := standing_obstacle(view):
            return forced(view, obstacle)
        return _cheaper(view)
    except (NotUnderstood, Unreadable) as why:
        return forced(view, why)


def standing_obstacle(view: View) -> str | None:
    """Say what rules out a refresh whatever the sources do, short of compiling the query."""
    model = view.context.model
    if view.snapshot.volatile_because:
        return view.snapshot.volatile_because
    if model.python:
        return "it is written in Python"
    return "refresh_policy is full" if model.refresh_policy == "full" else None


def as_reason(error: NotUnderstood | Unreadable | str) -> str:
    return f"no incremental rule for {error}" if isinstance(error, NotUnderstood) else str(error)


def forced(view: View, why: NotUnderstood | Unreadable | str) -> Choice:
    reason = as_reason(why)
    if view.context.model.refresh_policy == "incremental_strict":
        raise StateError(
            f"It would have to be recomputed, which incremental_strict forbids: {reason}.",
            "Run it with --full-refresh to recompute it this once, or set `refresh_policy: auto`.",
        )
    return Choice.full(reason, NO_CHANGE_SET if isinstance(why, Unreadable) else NO_PLAN)


def _cheaper(view: View) -> Choice:
    context, model = view.context, view.context.model
    if view.plan.stages and was_decided_in_rounds(view):
        raise NotUnderstood(NEEDS_ROUNDS)
    stages = stored_stages(context, view.plan)
    stage_bytes = {name: stage.bytes for name, stage in stages.items()}
    reads = view.reads
    if model.refresh_policy == "auto" and not view.awaiting_comparison:
        reads = replace(reads, has_narrow_change=partial(_has_narrow_change, reads))
    work = plan_statistics(view.plan, reads, stage_bytes, view.computed, patchable(stages))
    costs = estimate(work, context.stored_bytes, model.downstream_models)
    if model.refresh_policy == "auto" and (costs.is_close or costs.favours_full):
        expected = costs.corrected(context.run.log.recent_timings(context.spark, model.table))
        if expected.favours_full:
            return Choice.full(f"a recompute is cheaper ({expected})", TOO_COSTLY, costs)
    return Choice(Refresh.INCREMENTAL, work.technique, describe_changes(view, work.sweeping), costs, work=work)


def _has_narrow_change(reads: Reads, node: Node, column: str) -> bool:
    try:
        return has_narrow_change(reads, node, column)
    except SparkError:
        # It reads rows that the query never sees, such as one that came and went.
        return False


def describe_changes(view: View, sweeping: str | None) -> str:
    return f"changes in {', '.join(view.changed_inputs)}" + (f"; {sweeping}" if sweeping else "")


def may_be_of_the_plan(error: SparkError) -> bool:
    """Whether the user's own query might pass where the generated SQL has failed."""
    return not (is_conflict(error) or is_storage_failure(error))
