"""Choose between doing nothing, a refresh and a recompute."""

from dataclasses import dataclass

from dbt.adapters.lakeflow.errors import StateError
from dbt.adapters.lakeflow.ivm.cost import Estimate, estimate
from dbt.adapters.lakeflow.ivm.statistics import rehearse
from dbt.adapters.lakeflow.materializations.materialized_view.stages import stored_stages
from dbt.adapters.lakeflow.materializations.materialized_view.view import View
from dbt.adapters.lakeflow.sources.delta.changes import Unreadable
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood
from dbt.adapters.lakeflow.update.outcome import RECOMPUTE

# Lakeflow's names for why a view is recomputed.
NO_CHANGE_SET = "CHANGE_SET_MISSING"
NO_PLAN = "PLAN_NOT_INCREMENTALIZABLE"


@dataclass(frozen=True)
class Choice:
    refresh: str
    technique: str
    reason: str
    # Before any correction by past timings.
    estimate: Estimate | None = None
    issue: str | None = None

    @classmethod
    def full(cls, reason: str, issue: str, estimate: Estimate | None = None) -> "Choice":
        return cls("full", RECOMPUTE, reason, estimate, issue)


def choose(view: View) -> Choice:
    """Raises where the policy forbids the only way."""
    attempt, model, before = view.attempt, view.attempt.model, view.attempt.progress.record
    if attempt.rebuild:
        redefined = before is not None and before.fixed_settings != model.fixed_settings
        asked_for = attempt.progress.last_seen is None or attempt.progress.is_trial or model.full_refresh or redefined
        return Choice.full(attempt.rebuild, NO_CHANGE_SET) if asked_for else forced(view, Unreadable(attempt.rebuild))
    if edit := view.redefinition():
        if not (view.is_redefined or view.has_grown_source):
            return forced(view, Unreadable(edit))
        return Choice.full(edit, "QUERY_FINGERPRINT_CHANGED")
    try:
        if not (view.pinned.unpinned or view.changed_inputs):
            return Choice("no_op", "no_op", "its sources are unchanged")
        if obstacle := standing_obstacle(view):
            return forced(view, obstacle)
        return _cheaper(view)
    except (NotUnderstood, Unreadable) as why:
        return forced(view, why)


def standing_obstacle(view: View) -> str | None:
    """What rules out a refresh whatever the sources do, short of compiling the query."""
    return view.pinned.unpinned or ("refresh_policy is full" if view.attempt.model.refresh_policy == "full" else None)


def as_reason(error: NotUnderstood | Unreadable | str) -> str:
    return f"no incremental rule for {error}" if isinstance(error, NotUnderstood) else str(error)


def forced(view: View, why: NotUnderstood | Unreadable | str) -> Choice:
    reason = as_reason(why)
    if view.attempt.model.refresh_policy == "incremental_strict":
        raise StateError(
            f"It would have to be recomputed, which incremental_strict forbids: {reason}.",
            "Run it with --full-refresh to recompute it this once, or set `refresh_policy: auto`.",
        )
    return Choice.full(reason, NO_CHANGE_SET if isinstance(why, Unreadable) else NO_PLAN)


def _cheaper(view: View) -> Choice:
    attempt, model = view.attempt, view.attempt.model
    stage_bytes = {name: stage.bytes for name, stage in stored_stages(attempt, view.plan).items()}
    work = rehearse(view.plan, view.reads, stage_bytes, view.computed)
    costs = estimate(work, attempt.stored_bytes, model.followers)
    if model.refresh_policy == "auto" and (costs.in_doubt or costs.favours_full):
        expected = costs.corrected(attempt.log.recent_timings(attempt.spark, model.table))
        if expected.favours_full:
            return Choice.full(f"a recompute is cheaper ({expected})", "INCREMENTAL_PLAN_REJECTED_BY_COST_MODEL", costs)
    return Choice("incremental", work.technique, describe_changes(view, work.sweeping), costs)


def describe_changes(view: View, sweeping: str | None) -> str:
    return f"changes in {', '.join(view.changed_inputs)}" + (f"; {sweeping}" if sweeping else "")
