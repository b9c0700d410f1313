"""Plan the update of a materialized view: do nothing, apply its sources' changes, or recompute and say why."""

from contextlib import suppress
from dataclasses import dataclass

from dbt.adapters.lakeflow.checkpoint.checkpoint import Cause
from dbt.adapters.lakeflow.errors import SparkError, without_values
from dbt.adapters.lakeflow.expectations.counting import with_stored_counts
from dbt.adapters.lakeflow.ivm.operators.clock import Clock
from dbt.adapters.lakeflow.ivm.statistics import plan_statistics
from dbt.adapters.lakeflow.materializations.materialized_view.choice import (
    TOO_COSTLY,
    Choice,
    as_reason,
    choose,
    forced,
    may_be_of_the_plan,
    standing_obstacle,
)
from dbt.adapters.lakeflow.materializations.materialized_view.differences import MostlyDifferent, stored_difference
from dbt.adapters.lakeflow.materializations.materialized_view.python import python_view_with_work
from dbt.adapters.lakeflow.materializations.materialized_view.recompute import recompute
from dbt.adapters.lakeflow.materializations.materialized_view.refresh import refresh
from dbt.adapters.lakeflow.materializations.materialized_view.sizing import sizing_of_refresh
from dbt.adapters.lakeflow.materializations.materialized_view.view import View
from dbt.adapters.lakeflow.sources.delta.changes import Unreadable
from dbt.adapters.lakeflow.spark.errors import misses_file_in
from dbt.adapters.lakeflow.sql.clock import NOW
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.contract import check_contract
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh
from dbt.adapters.lakeflow.update.plan import Plan
from dbt.adapters.lakeflow.update.transaction import Transaction


@dataclass(frozen=True, kw_only=True)
class ViewUpdate(Plan):
    view: View
    choice: Choice

    def execute(self, transaction: Transaction) -> Outcome:
        view, choice, context = self.view, self.choice, transaction.context
        if choice.refresh is Refresh.INCREMENTAL and view.awaiting_comparison:
            choice = self._choice_after_comparison(transaction)
        if choice.refresh is Refresh.NO_OP:
            # Versions that have been compared are not to be compared again.
            if view.differences or any(change.overdue(context.clock) for change in view.commits):
                transaction.write_no_rows(view.idle_state(), Cause.POSITION)
            return Outcome.idle(choice.reason)
        if choice.refresh is Refresh.INCREMENTAL:
            try:
                return refresh(transaction, view, choice)
            except (NotUnderstood, Unreadable) as why:
                choice = forced(view, why)
            except SparkError as error:
                # Rows that never coexisted are joined on the way, and can fail a cast that the query passes.
                if not may_be_of_the_plan(error):
                    raise
                choice = forced(view, f"the incremental refresh failed ({without_values(error)})")
        # The plan's sizing is that of a refresh.
        with context.spark.sized({}):
            return recompute(transaction, view, choice)

    def _choice_after_comparison(self, transaction: Transaction) -> Choice:
        view = self.view
        for name, source in view.awaiting_comparison.items():
            try:
                view.differences[name] = stored_difference(transaction, source)
            except MostlyDifferent as why:
                return Choice.full(str(why), TOO_COSTLY)
            except SparkError as error:
                if not (may_be_of_the_plan(error) or misses_file_in(error, source.snapshot.location)):
                    raise
                cause = f"version {source.since.version} of {name} could not be read ({without_values(error)})"
                return forced(view, Unreadable(cause))
        return choose(view)

    def review(self, transaction: Transaction, outcome: Outcome) -> Outcome:
        return outcome if outcome.refresh is Refresh.NO_OP else with_stored_counts(transaction, outcome)

    def notes(self) -> list[str]:
        notes = _notes_on(self.view)
        if self.refresh is Refresh.INCREMENTAL:
            waiting = self.view.awaiting_comparison
            notes += [f"It first compares {name} with the version that it has read" for name in waiting]
            return [*notes, f"Estimate: {self.choice.estimate}"]
        return [note for note in notes if self.reason not in note]


def plan_materialized_view(context: Context) -> Plan:
    view = python_view_with_work(context) if context.model.python else View.inspect(context)
    if view is None:
        return Plan(refresh=Refresh.NO_OP, reason="its sources are unchanged", columns=context.stored_columns)
    check_contract(context, view.columns)
    choice = choose(view)
    return ViewUpdate(
        refresh=choice.refresh,
        reason=choice.reason,
        technique=None if choice.refresh is Refresh.NO_OP else choice.technique,
        columns=view.columns,
        is_volatile=bool(view.snapshot.volatile_because) or NOW in view.snapshot.evaluation_time,
        sizing=sizing_of_refresh(view, choice.work) if choice.work else {},
        follows_only_tables=view.follows_only_tables,
        view=view,
        choice=choice,
    )


def _notes_on(view: View) -> list[str]:
    """Say how the view follows a change to any of its inputs, or why it cannot."""
    if obstacle := standing_obstacle(view):
        return [f"It is always recomputed: {obstacle}"]
    try:
        return how_it_is_maintained(view)
    except NotUnderstood as construct:
        return [f"It is always recomputed: {as_reason(construct)}"]


def how_it_is_maintained(view: View) -> list[str]:
    """List the steps of a refresh, or raise NotUnderstood."""
    steps = [*(stage.description for stage in view.plan.stages.values()), view.plan.description]
    notes = [f"Step {number} {step}" for number, step in enumerate(steps, 1)] if steps[1:] else [f"It {steps[0]}"]
    for clock in map(Clock, view.snapshot.evaluation_time):
        moved = view.current.including(clock.table, clock.read(1, 0))
        with suppress(NotUnderstood):
            if sweeping := plan_statistics(view.plan, moved, {}, view.computed).sweeping:
                return [*notes, f"When the clock has moved, {sweeping}"]
    return notes
